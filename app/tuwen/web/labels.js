// An input for several labels, which suggests those of the catalogue.
import { api, may } from "./api.js";
import { fill, h } from "./dom.js";
import { field, iconButton } from "./widgets.js";

const SUGGESTED = 1000;
let lists = 0;

/** Gives the element, and a function that reads the labels, with any that is still being typed. */
export function labelInput(title, initial = []) {
  const chosen = new Set(initial);
  const suggestions = h("datalist", { id: `labels-${++lists}` });
  const chips = h("div.chips");
  let known = [];

  const read = () => {
    const text = input.value.trim();
    const typed = known.includes(text) ? [text] : text.split(/[,，、]/);
    for (const name of typed) if (name.trim()) chosen.add(name.trim());
    input.value = "";
    draw();
    return [...chosen];
  };
  const remove = (name) => {
    chosen.delete(name);
    draw();
    input.focus();
  };
  const draw = () =>
    fill(chips, [...chosen].map((name) => h("span.chip", {}, name, iconButton("close", `Remove ${name}`, () => remove(name)))));
  const onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing && input.value.trim()) {
      event.preventDefault();
      read();
    }
  };
  const suggest = async () => {
    if (known.length || !may("write")) return;
    const { items } = await api("GET", "v1/labels").catch(() => ({ items: [] })); // Typing still works.
    known = items.map((label) => label.name);
    fill(suggestions, known.slice(0, SUGGESTED).map((value) => h("option", { value })));
  };
  const input = h("input", { list: suggestions.id, placeholder: "Separate with commas", onkeydown, onfocus: suggest });
  draw();
  return [h("div.labels", {}, field(title, input), suggestions, chips), read];
}
