// A view and its options stand after the #, so they reach no server's log.
import { queryString } from "./api.js";

export const link = (view, options = {}) => `#/${view}${queryString(options)}`;

export function current() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { view: view || "search", options: new URLSearchParams(query) };
}

export const refresh = () => dispatchEvent(new Event("hashchange"));

export function go(view, options) {
  const before = location.href;
  location.hash = link(view, options);
  if (location.href === before) refresh();
}

/** Keeps values with the present history entry, for when Back returns to it. */
export const remember = (values) => history.replaceState({ ...history.state, ...values }, "");

const MAX_PAGE = 1000;

export const shownBefore = (least) => Math.min(Math.max(history.state?.shown ?? 0, least), MAX_PAGE);

/** Once `load` has drawn the view, to where this history entry was left. */
export async function scrollBack(load) {
  const { scroll = 0 } = history.state ?? {};
  if (await load()) scrollTo(0, scroll);
}

let hasUnsaved = () => false;

export function guardLeaving(test, signal) {
  hasUnsaved = () => !signal.aborted && test();
}

export const mayLeave = () => !hasUnsaved() || confirm("Leave without saving your changes?");

addEventListener("beforeunload", (event) => hasUnsaved() && event.preventDefault());
