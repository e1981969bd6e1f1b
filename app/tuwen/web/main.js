// The frame around the views, and the choice among them.
import { adminView } from "./admin.js";
import { api, forgetKey, holder, may, savedKey, signIn } from "./api.js";
import { askView } from "./ask.js";
import { catalogueView } from "./catalogue.js";
import { fill, h, icon } from "./dom.js";
import { current, link, mayLeave, refresh, remember } from "./route.js";
import { searchView } from "./search.js";
import { signInView } from "./sign-in.js";
import { button, empty, failure, toast } from "./widgets.js";

const VIEWS = new Map([
  ["search", { title: "Search", scope: "search", render: searchView }],
  ["ask", { title: "Ask", scope: "search", render: askView }],
  ["catalogue", { title: "Catalogue", scope: "write", render: catalogueView }],
  ["admin", { title: "Admin", scope: "admin", render: adminView }],
]);

const main = document.querySelector("main");
let leaving = new AbortController();
let signInProblem = "";

async function signOut() {
  // A key from a sign-in link exists only for this browser.
  if (holder.expires_at) await api("DELETE", `v1/admin/keys/${holder.id}`).catch((error) => toast(error.message));
  forgetKey("");
  location.reload(); // It drops the photos and uploads that this tab holds.
}

function header(shown) {
  const tabs = [...VIEWS]
    .filter(([, view]) => may(view.scope))
    .map(([name, { title }]) =>
      h("a", { href: link(name), "aria-current": name === shown && "page" }, icon(name), title),
    );
  return [
    h("a.brand", { href: link("search") }, h("img", { src: "static/icon.svg", alt: "" }), "Tuwen"),
    holder && h("nav", { "aria-label": "Main" }, tabs),
    h("div.account", {}, h("a.button.quiet", { href: "docs" }, "API docs"), holder && button("Sign out", signOut, "quiet")),
  ];
}

async function redeem(code) {
  history.replaceState(null, "", link("search"));
  try {
    await signIn((await api("POST", "v1/sign-in", { json: { code } })).key);
  } catch (error) {
    signInProblem = error.message;
  }
}

function content(name, options, signal) {
  const view = VIEWS.get(name);
  if (!holder) return signInView(signInProblem);
  if (!view) return empty(h("h1", {}, "There is no such page"), h("a", { href: link("search") }, "Go to search"));
  if (!may(view.scope)) {
    const advice = `Yours has the scope ${holder.scope}. Sign out, and sign in with another.`;
    return empty(h("h1", {}, `This needs a key with the scope ${view.scope}`), advice);
  }
  return view.render(options, signal);
}

async function render() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const code = current().view === "sign-in" && current().options.get("code");
  if (code) await redeem(code);
  try {
    if (!holder && savedKey()) await signIn(savedKey());
  } catch (error) {
    if (savedKey()) return fill(main, failure(error, refresh));
  }
  if (signal.aborted) return;

  const { view, options } = current();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  document.title = [holder && options.get("q"), holder ? VIEWS.get(view)?.title : "Sign in", "Tuwen"]
    .filter(Boolean)
    .join(" · ");
  fill(document.querySelector("header"), header(view));
  fill(main, content(view, options, signal));
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

// When the control that has the focus is removed, what held it takes the focus.
addEventListener("focusin", (event) => {
  const dialog = event.target.closest("dialog");
  (dialog ?? main).holders = event.composedPath().filter((node) => node instanceof Element);
});
new MutationObserver(() => {
  const { holders } = [...document.querySelectorAll("dialog[open]")].at(-1) ?? main;
  if (document.activeElement !== document.body || holders?.[0].isConnected !== false) return;
  const nearest = holders.find((node) => node.isConnected && node.checkVisibility());
  nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}).observe(document.body, { childList: true, subtree: true });

history.scrollRestoration = "manual";
addEventListener("scrollend", () => remember({ scroll: scrollY }));
addEventListener("hashchange", ({ oldURL }) => (mayLeave() ? render() : history.replaceState(null, "", oldURL)));
addEventListener("signedout", ({ detail }) => {
  signInProblem = detail;
  render();
});
addEventListener("storage", () => location.reload()); // Another tab signed in or out.
// A file that is dropped where no view takes it must not replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
render();
