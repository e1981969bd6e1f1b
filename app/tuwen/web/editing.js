// Dialogs that edit or delete photos. Each announces what it changed in a `photos` event.
import { api, deleteAll, inParallel, unlessGone } from "./api.js";
import { count, h } from "./dom.js";
import { labelInput } from "./labels.js";
import { link } from "./route.js";
import { textList } from "./texts.js";
import { button, confirm, confirmLoss, dialog, field, form, loaded, row, submit, toast } from "./widgets.js";

const BATCH = 200;

const announce = (detail) => dispatchEvent(new CustomEvent("photos", { detail: { edited: [], deleted: [], ...detail } }));
const read = (id) => api("GET", `v1/images/${id}`);

async function readAll(ids) {
  const photos = [];
  await inParallel(ids, async (id) => photos.push(await unlessGone(read(id))));
  return photos.filter(Boolean);
}

async function inBatches(items, send) {
  for (let start = 0; start < items.length; start += BATCH) await send(items.slice(start, start + BATCH));
}

/** The labels are read afresh, so that those which others have set meanwhile stay. */
async function relabel(ids, added, dropped) {
  if (!added.length && !dropped.length) return;
  await inBatches(ids, async (own) => {
    const changed = (labels) => [...new Set([...labels.filter((name) => !dropped.includes(name)), ...added])];
    const items = (await readAll(own)).map(({ id, labels }) => ({ id, labels: changed(labels) }));
    await api("PATCH", "v1/images", { json: { items } });
  });
}

export function editPhoto(id) {
  const load = async (close) => {
    const texts = (kind) => api("GET", `v1/${kind}`, { query: { image_id: id, limit: 1000 } });
    const [photo, ...stored] = await Promise.all([read(id), texts("captions"), texts("questions")]);
    const [labels, readLabels] = labelInput("Labels", photo.labels);
    const [captions, questions] = [textList("captions", id), textList("questions", id)];
    stored[0].items.forEach((item) => captions.add(item));
    stored[1].items.forEach((item) => questions.add(item));

    const save = async () => {
      const wanted = readLabels();
      const lacking = (these, those) => these.filter((name) => !those.includes(name));
      await relabel([id], lacking(wanted, photo.labels), lacking(photo.labels, wanted));
      await captions.save();
      await questions.save();
      announce({ edited: [await read(id)] });
      close();
      toast("Saved.");
    };
    const about = h(
      "div.stack",
      {},
      h("img", { src: photo.url, alt: "", width: photo.width, height: photo.height }),
      h("p.muted.small", { dir: "auto" }, photo.name),
      row(
        h("a.button", { href: link("search", { image: id }) }, "More like this"),
        h("a.button", { href: link("ask", { image: id }) }, "Ask about it"),
      ),
    );
    const fields = form(
      save,
      labels,
      [h("h3", {}, "Captions"), captions.element, row(button("Add a caption", () => captions.add().focus()))],
      stored[1].total > 0 && [h("h3", {}, "Questions and answers"), questions.element],
      h("div.row.spread.footer", {}, button("Delete photo", () => deletePhotos([photo], close), "quiet.bad"), submit("Save")),
    );
    return h("div.detail", {}, about, fields);
  };
  dialog("Edit photo", (close) => loaded("Loading…", () => load(close)), "wide");
}

export function editPhotos(photos) {
  const ids = photos.map((photo) => photo.id);
  const [labels, readLabels] = labelInput("Add labels");
  const present = [...new Set(photos.flatMap((photo) => photo.labels))].sort();
  const boxes = present.map((value) => h("input", { type: "checkbox", value }));
  const caption = h("textarea", { rows: 2, dir: "auto", maxlength: 10000 });
  const replace = h("input", { type: "checkbox" });

  const save = async () => {
    const left = (await readAll(ids)).map((photo) => photo.id);
    await relabel(left, readLabels(), boxes.filter((box) => box.checked).map((box) => box.value));
    const text = caption.value.trim();
    await inBatches(left, async (own) => {
      const captions = text ? [text] : [];
      if (replace.checked) await api("PATCH", "v1/images", { json: { items: own.map((id) => ({ id, captions })) } });
      else if (text) await api("POST", "v1/captions/batch", { json: { items: own.map((image_id) => ({ image_id, text })) } });
    });
    announce({ edited: await readAll(left), deleted: ids.filter((id) => !left.includes(id)) });
    toast(`Saved ${count(left.length, "photo")}.`);
  };
  const submitted = (close) => {
    const lost = replace.checked ? photos.flatMap((photo) => photo.captions).length : 0;
    return confirmLoss(lost, "caption", () => save().then(close));
  };
  dialog(`Edit ${count(ids.length, "photo")}`, (close) =>
    form(
      () => submitted(close),
      labels,
      boxes.length > 0 && h("fieldset", {}, h("legend", {}, "Remove labels"), row(boxes.map((box) => h("label.check", {}, box, box.value)))),
      field("Add a caption to each", caption),
      h("label.check", {}, replace, "Delete the captions that they have now"),
      h("div.row.end", {}, button("Cancel", close), submit("Save")),
    ),
  );
}

export function deletePhotos(photos, then) {
  const what = count(photos.length, "photo");
  confirm(`Delete ${what}?`, "Files, captions and questions are deleted too. This cannot be undone.", "Delete", async () => {
    await inBatches(photos.map((photo) => photo.id), async (id) => {
      await deleteAll("images", id);
      announce({ deleted: id });
    });
    then?.();
    toast(`Deleted ${what}.`);
  });
}
