// One box for a text or a photo.
import { api, may } from "./api.js";
import { h, icon } from "./dom.js";
import { anyOf, filterPanel, filtersIn } from "./filters.js";
import { grid, score, tile } from "./gallery.js";
import { LOST_FILE, acceptFiles, fileButton, hold, photoIn, photoOption, picture } from "./photos.js";
import { go, link, remember, scrollBack, shownBefore } from "./route.js";
import { empty, form, more, show, submit, warning } from "./widgets.js";

const PAGE = 24;

export function searchView(options, signal) {
  const filters = filtersIn(options);
  const q = options.get("q");
  const byPhoto = options.has("file") || options.has("image");
  const query = byPhoto ? photoOption(options) : { q };
  const unfiltered = link("search", query);
  const [panel, readFilters] = filterPanel(filters, { scored: true, clear: unfiltered });
  const text = h("input", {
    type: "search",
    "aria-label": "Describe a photo",
    placeholder: matchMedia("(width < 44rem)").matches ? "Describe a photo" : "Describe a photo, or drop one here",
    maxlength: 10000,
    dir: "auto",
    value: q,
    autofocus: !q && !byPhoto,
  });
  const searchText = () => go("search", { ...(text.value.trim() ? { q: text.value.trim() } : byPhoto && query), ...readFilters() });
  const searchFile = ([file]) => go("search", { ...hold(file), ...filters });
  acceptFiles((data) => searchFile(data.files), signal);

  const results = h("div.stack");
  const load = async () => {
    if (!q && !byPhoto) return newest(filters, signal);
    const photo = byPhoto && (await photoIn(options, signal));
    if (byPhoto && !photo) return empty(...LOST_FILE);
    const find = (page) =>
      photo
        ? api("POST", "v1/search/images", { form: { ...photo.form, ...filters, ...page }, signal })
        : api("GET", "v1/search/images", { query: { q, ...filters, ...page }, signal });
    const nothing = () =>
      anyOf(filters) ? empty("No photo passes the filters", h("a", { href: unfiltered }, "Search without them")) : noPhotos();
    return Promise.all([photo && captions(photo, options, signal), hits(find, photo ? "Similar photos" : "Best matches", nothing)]);
  };
  scrollBack(() => show(results, "Searching…", load));

  const choose = fileButton([icon("photo"), h("span", {}, "Use a photo")], searchFile, "quiet.choose");
  return h(
    "div.stack",
    {},
    h(q || byPhoto ? "h1.unseen" : "h1.hero", {}, q || byPhoto ? "Search" : "Find photos by what is in them"),
    h("search", {}, form(searchText, h("div.box", {}, icon("search"), text, choose, submit("Search")), panel)),
    results,
  );
}

const noPhotos = () =>
  empty(
    "There are no photos to find yet",
    may("write") ? h("a.button.primary", { href: link("catalogue") }, "Add photos") : "Ask whoever runs this server to add some.",
  );

async function newest({ label, filter }, signal) {
  if (!may("write")) return empty("Type a few words, in any language", "Or drop, paste or choose a photo, for its captions and for photos like it.");
  const { items } = await api("GET", "v1/images", { query: { order: "newest", limit: PAGE, label, filter }, signal });
  if (!items.length) return label.length || filter ? empty("No photo passes the filters", "Loosen or clear them.") : noPhotos();
  return [h("h2", {}, "Newest photos"), grid(items.map((photo) => tile(photo)))];
}

async function hits(find, title, nothing) {
  const list = grid([], "Results");
  const seen = new Set(); // A write between two pages can shift the ranking.
  let offset = 0;
  const next = async (k) => {
    const found = await find({ k, offset });
    offset += found.results.length;
    list.append(...found.results.filter(({ id }) => !seen.has(id) && seen.add(id)).map((photo) => tile(photo)));
    remember({ shown: offset });
    return found;
  };
  const first = await next(shownBefore(PAGE));
  return [
    first.warnings.map(warning),
    offset === 0 ? nothing() : [h("div.row.spread", {}, h("h2", {}, title), h("span.muted.small", {}, `Model: ${first.model}`)), list],
    first.has_more && more("More results", list, async () => (await next(PAGE)).has_more),
  ];
}

async function captions(photo, options, signal) {
  const { results } = await api("POST", "v1/search/captions", { form: photo.form, signal });
  const lines = results.map((hit) => h("li", {}, h("span", { dir: "auto" }, hit.text), score(hit.score)));
  return h(
    "section.card.query",
    {},
    picture(photo),
    h(
      "div.stack",
      {},
      h("h2", {}, "Top captions"),
      lines.length
        ? h("ol.lines", { "aria-label": "Captions" }, lines)
        : h("p.muted", {}, "Captions are picked from the catalogue, which has none yet. Add some there."),
      h("div.row", {}, h("a.button", { href: link("ask", photoOption(options)) }, "Ask about this photo")),
    ),
  );
}
