// Stored captions or answers, as inputs that are saved together.
import { api, deleteAll } from "./api.js";
import { h } from "./dom.js";
import { iconButton } from "./widgets.js";

const KINDS = {
  captions: { key: "text", label: () => "Caption", noun: "caption" },
  questions: { key: "answer", label: (item) => item.question, noun: "question" },
};

/** `save` writes only what was changed here, so it undoes nobody else's edits. */
export function textList(kind, image_id) {
  const { key, label, noun } = KINDS[kind];
  const element = h("ul.stack.texts");
  const rows = new Set();

  const add = (item = {}, where = "append") => {
    const input = h("textarea", { rows: 1, dir: "auto", "aria-label": label(item), maxlength: 10000 }, item[key]);
    const row = { id: item.id, saved: input.value, input };
    const remove = () => {
      input.value = "";
      line.remove();
    };
    const line = h("li", {}, item.question && h("span.muted.small", { dir: "auto" }, item.question), input, iconButton("close", `Remove ${noun}`, remove));
    rows.add(row);
    element[where](line);
    return input;
  };

  const changed = () => [...rows].filter((row) => row.input.value !== row.saved);
  const removed = () => changed().filter((row) => row.id && !row.input.value.trim());

  // Each step is marked as done, so after a failure a second try does only the rest.
  const step = async (own, send) => {
    const values = own.map((row) => row.input.value);
    if (!own.length) return;
    const ids = await send(own);
    own.forEach((row, n) => Object.assign(row, { saved: values[n], id: ids?.items[n].id }));
  };
  const save = async () => {
    const written = changed().filter((row) => row.input.value.trim());
    const [old, fresh] = [written.filter((row) => row.id), written.filter((row) => !row.id)];
    const items = (own, rest) => ({ json: { items: own.map((row) => ({ ...rest(row), [key]: row.input.value })) } });
    await step(old, (own) => api("PATCH", `v1/${kind}`, items(own, ({ id }) => ({ id }))));
    await step(fresh, (own) => api("POST", `v1/${kind}/batch`, items(own, () => ({ image_id }))));
    // A text that was removed and typed again has been given its old id.
    const kept = new Set([...rows].filter((row) => row.input.value.trim()).map((row) => row.id));
    await step(removed(), async (own) => {
      await deleteAll(kind, own.map((row) => row.id).filter((id) => !kept.has(id)));
    });
  };
  return { element, add, save, changed, removed };
}
