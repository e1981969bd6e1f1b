// Thumbnails, and the dialog that shows one photo.
import { may } from "./api.js";
import { fill, h } from "./dom.js";
import { editPhoto } from "./editing.js";
import { keep } from "./photos.js";
import { link } from "./route.js";
import { badge, button, dialog, row } from "./widgets.js";

export const score = (value) => h("span.score", { title: "Score" }, value.toFixed(3));

const describe = (photo) => photo.captions[0] ?? photo.name;

/** It follows edits. `onchange` gets the edited photo, or null once it is deleted. */
export function tile(photo, { open = () => showPhoto(photo), extra, onchange } = {}) {
  const words = h("span.words", { dir: "auto" });
  const image = h("img", { src: photo.thumbnail_url, alt: "", loading: "lazy", draggable: "false" });
  const rest = h("div");
  const draw = () => {
    keep(photo);
    words.textContent = describe(photo);
    fill(rest, photo.score !== undefined && score(photo.score), extra?.(photo));
  };
  const onedited = ({ detail }) => {
    if (detail) {
      photo = { ...photo, ...detail };
      draw();
    } else element.remove();
    onchange?.(detail);
  };
  const opener = h("button", { type: "button", onclick: open, title: photo.name }, image, words);
  const element = h("li.tile", { "data-id": photo.id, onedited }, opener, rest);
  draw();
  return element;
}

addEventListener("photos", ({ detail: { edited, deleted } }) => {
  for (const [id, detail] of [...edited.map((photo) => [photo.id, photo]), ...deleted.map((id) => [id, null])]) {
    for (const element of document.querySelectorAll(`.tile[data-id="${id}"]`)) {
      element.dispatchEvent(new CustomEvent("edited", { detail }));
    }
  }
});

export const grid = (tiles = [], label = "Photos") => h("ul.grid", { "aria-label": label }, tiles);

function showPhoto(photo) {
  const facts = [
    ["Size", `${photo.width} × ${photo.height}`],
    photo.score !== undefined && ["Score", photo.score.toFixed(3)],
    photo.external_id && ["External id", photo.external_id],
    ...Object.entries(photo.metadata).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]),
  ].filter(Boolean);
  const content = (close) => {
    const edit = () => {
      close();
      editPhoto(photo.id);
    };
    return h(
      "div.detail",
      {},
      h("img", { src: photo.url, alt: describe(photo), width: photo.width, height: photo.height }),
      h(
        "div.stack",
        {},
        row(
          h("a.button.primary", { href: link("search", { image: photo.id }), onclick: close }, "More like this"),
          h("a.button", { href: link("ask", { image: photo.id }) }, "Ask about it"),
          may("write") && button("Edit", edit),
        ),
        photo.labels.length > 0 && h("div.chips", {}, photo.labels.map((name) => badge(name))),
        photo.captions.length > 0 && h("ul.lines", {}, photo.captions.map((text) => h("li", { dir: "auto" }, text))),
        h("dl", {}, facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
      ),
    );
  };
  dialog(photo.name, content, "wide");
}
