// All photos and captions, to add to, edit and delete.
import { api } from "./api.js";
import { count, fill, h } from "./dom.js";
import { deletePhotos, editPhoto, editPhotos } from "./editing.js";
import { anyOf, filterPanel, filtersIn } from "./filters.js";
import { grid, tile } from "./gallery.js";
import { labelInput } from "./labels.js";
import { acceptFiles, fileButton } from "./photos.js";
import { go, guardLeaving, link, remember, scrollBack, shownBefore } from "./route.js";
import { textList } from "./texts.js";
import { chosenFiles, droppedFiles, upload, uploadPanel } from "./upload.js";
import { badge, button, confirmLoss, empty, form, more, row, show, submit, tabs, toast } from "./widgets.js";

const PAGE = 60;
const TABS = [
  ["images", "Photos", link("catalogue")],
  ["captions", "Captions", link("catalogue", { show: "captions" })],
];

export function catalogueView(options, signal) {
  const kind = options.get("show") === "captions" ? "captions" : "images";
  const filters = { ...filtersIn(options), min_score: null };
  const tab = { show: options.get("show") };
  const [panel, readFilters] = filterPanel(filters, { clear: link("catalogue", tab) });
  const [summary, listing] = [h("p.muted"), h("div.stack")];

  const recount = async () => {
    const stats = await api("GET", "v1/stats", { signal }).catch(() => null); // The list says why.
    if (!stats) return;
    const nouns = { images: "photo", captions: "caption", questions: "question", labels: "label" };
    summary.textContent = Object.entries(nouns).map(([key, noun]) => count(stats[key], noun).replace(" ", "\u00a0")).join(" · ");
  };
  const page = (cursor) => {
    const limit = cursor ? PAGE : shownBefore(PAGE);
    return api("GET", `v1/${kind}`, { query: { ...filters, order: "newest", limit, cursor }, signal });
  };
  const load = async () => {
    const first = await page();
    if (!first.total && anyOf(filters)) return empty("Nothing passes the filters", h("a", { href: link("catalogue", tab) }, "Show everything"));
    return kind === "images" ? photoList(first, page, reload) : captionList(first, page, recount, signal);
  };
  const reload = () => show(listing, "Loading…", load);
  addEventListener("photos", recount, { signal });
  const onUploaded = () => {
    recount();
    if (kind === "images" && !listing.querySelector(":checked")) reload();
  };
  addEventListener("uploaded", onUploaded, { signal });
  recount();
  scrollBack(reload);

  return h(
    "div.stack",
    {},
    h("div.row.spread", {}, h("div", {}, h("h1", {}, "Catalogue"), summary), tabs("Catalogue", TABS, kind)),
    kind === "images" && [uploader(signal), uploadPanel],
    form(() => go("catalogue", { ...tab, ...readFilters() }), panel),
    listing,
  );
}

function uploader(signal) {
  const [labels, readLabels] = labelInput("Labels for new photos (optional)");
  const take = (files) => upload(chosenFiles(files), readLabels());
  acceptFiles(async (data) => upload(await droppedFiles(data), readLabels()), signal);
  return h(
    "section.uploader",
    { "aria-label": "Add photos" },
    h(
      "div.stack",
      {},
      h("p", {}, h("strong", {}, "Drop photos or folders here. "), h("span.muted", {}, "A zip file can bring a captions.csv too.")),
      row(fileButton("Choose files", take, "primary", { multiple: true }), fileButton("Choose a folder", take, "plain", { webkitdirectory: true })),
    ),
    labels,
  );
}

function paged(first, page, list, add) {
  let cursor = first.next_cursor;
  first.items.forEach((item) => add(item));
  const next = async () => {
    const { items, next_cursor } = await page(cursor);
    items.forEach((item) => add(item));
    remember({ shown: list.children.length });
    return (cursor = next_cursor);
  };
  return cursor && more("Show more", list, next);
}

function photoList(first, page, reload) {
  if (!first.total) return empty("No photos yet", "Add some above. They can be searched as soon as they arrive.");
  const [list, chosen, bar] = [grid(), new Set(), h("div.row.selection")];
  const shown = new Map();
  let lastTicked;

  const all = h("input", { type: "checkbox", onchange: () => pick([...shown.keys()], all.checked) });
  const pick = (ids, on) => {
    for (const id of ids) chosen[on ? "add" : "delete"](id);
    list.querySelectorAll("input").forEach((box) => (box.checked = chosen.has(Number(box.value))));
    all.checked = chosen.size > 0 && chosen.size === shown.size;
    const act = (work) => () => work([...chosen].map((id) => shown.get(id)));
    const actions = [h("strong", {}, `${chosen.size} selected`), button("Edit", act(editPhotos)), button("Delete", act(deletePhotos), "plain.bad")];
    fill(bar, chosen.size > 0 && actions);
  };
  // With Shift, a tick reaches back to the one before it.
  const tick = (id, event) => {
    const ids = [...shown.keys()];
    const ends = [id, event.shiftKey && shown.has(lastTicked) ? lastTicked : id].map((each) => ids.indexOf(each));
    pick(ids.slice(Math.min(...ends), Math.max(...ends) + 1), event.target.checked);
    lastTicked = id;
  };
  const extra = ({ id, name, labels }) => [
    h("input", { type: "checkbox", value: id, checked: chosen.has(id), "aria-label": `Select ${name}`, onclick: (event) => tick(id, event) }),
    h("div.chips", {}, labels.map((label) => badge(label))),
  ];
  const add = (photo) => {
    shown.set(photo.id, photo);
    const onchange = (fresh) => {
      if (fresh) return shown.set(photo.id, fresh);
      shown.delete(photo.id);
      pick([photo.id], false);
      if (!shown.size) reload();
    };
    list.append(tile(photo, { open: () => editPhoto(photo.id), extra, onchange }));
    all.checked = false;
  };
  return [h("div.row.spread.toolbar", {}, h("label.check", {}, all, "Select all shown"), bar), list, paged(first, page, list, add)];
}

function captionList(first, page, recount, signal) {
  const stored = textList("captions");
  guardLeaving(() => stored.changed().length > 0, signal);
  const write = async () => {
    await stored.save();
    recount();
    toast("Saved.");
  };
  return [
    form(
      () => confirmLoss(stored.removed().length, "caption", write),
      h("div.row.spread.toolbar", {}, button("Add a caption", () => stored.add({}, "prepend").focus()), submit("Save changes")),
      !first.total && h("p.muted", {}, "A search by photo picks its captions from this list. Add the sentences that it should choose among."),
      stored.element,
    ),
    paged(first, page, stored.element, stored.add),
  ];
}
