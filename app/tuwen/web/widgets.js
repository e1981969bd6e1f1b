// Controls, and the loading, empty and failed states that every view shares.
import { pause } from "./api.js";
import { count, fill, h, icon } from "./dom.js";

export const button = (text, onclick, kind = "plain", attributes = {}) =>
  h(`button.${kind}`, { type: "button", onclick, ...attributes }, text);

export const iconButton = (name, label, onclick) =>
  button(icon(name), onclick, "quiet.round", { "aria-label": label, title: label });

// The second half of a double click may land on a form that has just been drawn anew.
export const submit = (text, kind = "primary") =>
  h(`button.${kind}`, { type: "submit", onclick: (event) => event.detail > 1 && event.preventDefault() }, text);

export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

export const select = (choices, chosen, attributes) =>
  h("select", attributes, Object.entries(choices).map(([value, text]) => h("option", { value, selected: value === chosen }, text)));

export const row = (...children) => h("div.row", {}, children);

export const badge = (text, kind = "neutral") => h(`span.badge.${kind}`, {}, text);

export const warning = (text) => h("p.notice", {}, text);

export const empty = (title, ...advice) =>
  h("div.empty", {}, typeof title === "string" ? h("h2", {}, title) : title, advice.map((each) => h("p", {}, each)));

export const failure = (error, retry) =>
  h("div.notice.bad", { role: "alert" }, h("p", {}, error.message), retry && button("Try again", retry));

export const loading = (text) => h("p.loading", { role: "status" }, text);

export const tabs = (label, links, chosen) =>
  h("nav.tabs", { "aria-label": label }, links.map(([name, text, href]) => h("a", { href, "aria-current": name === chosen && "page" }, text)));

/** On a phone, each row becomes a card whose cells carry their headings. */
export const table = (headings, rows) =>
  h(
    "table",
    {},
    h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell, n) => h("td", { "data-heading": headings[n] }, cell))))),
  );

let toastTimer;

export function toast(text) {
  const element = document.querySelector("#toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 6000);
}

/** Fills `place` with what `load` gives. It waits out an index that is still being built. */
export async function show(place, waiting, load) {
  const mine = loading(waiting);
  fill(place, mine);
  const wanted = () => mine.parentNode === place;
  while (wanted()) {
    try {
      const content = await load();
      return wanted() && (fill(place, content), true);
    } catch (error) {
      if (error.name === "AbortError" || !wanted()) return false;
      if (error.code !== "indexing") return fill(place, failure(error, () => show(place, waiting, load)));
      mine.textContent = error.message.replace(/ Try again.*/, "");
      await pause(1000);
    }
  }
}

export function loaded(waiting, load) {
  const place = h("div.stack");
  show(place, waiting, load);
  return place;
}

/** It is sent once at a time, and keeps its values if `act` fails. */
export function form(act, ...children) {
  const problem = h("div");
  const onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(problem);
    try {
      await act();
    } catch (error) {
      if (error.name !== "AbortError") fill(problem, failure(error));
    }
    element.ariaBusy = null;
  };
  const element = h("form.stack", { onsubmit }, children, problem);
  return element;
}

/** `content` is given a function that closes the dialog. */
export function dialog(title, content, kind = "narrow") {
  const close = () => element.close();
  const element = h(
    `dialog.${kind}`,
    { "aria-label": title, onclose: () => element.remove() },
    h("div.row.spread", {}, h("h2", { dir: "auto" }, title), iconButton("close", "Close", close)),
    content(close),
  );
  document.body.append(element);
  element.showModal();
}

export function confirm(title, consequence, verb, act, kind = "danger") {
  dialog(title, (close) =>
    form(
      async () => {
        await act();
        close();
      },
      h("p", {}, consequence),
      h("div.row.end", {}, button("Cancel", close, "plain", { autofocus: true }), submit(verb, kind)),
    ),
  );
}

/** Saves at once unless that would delete something. */
export const confirmLoss = (lost, noun, save) =>
  lost ? confirm(`Delete ${count(lost, noun)}?`, "This cannot be undone.", "Delete and save", save) : save();

/** A button that adds a further page to a list. `load` tells whether there is yet another. */
export function more(text, list, load) {
  const element = form(async () => {
    const before = list.children.length;
    element.hidden = !(await load());
    list.children[before]?.querySelector("button, textarea")?.focus({ preventScroll: true });
  }, submit(text, "plain"));
  element.classList.add("more");
  return element;
}
