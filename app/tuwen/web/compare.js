// Two versions side by side: in figures, and on the admin's own query.
import { api } from "./api.js";
import { THINKING, answerList } from "./ask.js";
import { count, fill, h } from "./dom.js";
import { grid, tile } from "./gallery.js";
import { activateButton } from "./models.js";
import { acceptFiles, fileButton, hold, photoIn, picture } from "./photos.js";
import { link } from "./route.js";
import { badge, empty, form, loaded, row, show, submit, table, warning } from "./widgets.js";

const NAMES = {
  single_caption_map: "Same label ranked high (mAP)",
  mrr: "Exact pair ranked high (MRR)",
  text_to_image_r1: "Text finds its photo first",
  image_to_text_r1: "Photo finds its caption first",
  accuracy: "Right answers",
};

const signed = (value) => value.toLocaleString("en", { signDisplay: "exceptZero", minimumFractionDigits: 3 });

export function figures(gate, candidate) {
  const rows = Object.entries(gate.figures).map(([name, { live, candidate, low, high }]) => [
    NAMES[name] ?? name,
    live.toFixed(3),
    candidate.toFixed(3),
    badge(signed(candidate - live), low > 0 ? "good" : high < 0 ? "bad" : "neutral"),
    `${signed(low)} to ${signed(high)}`,
  ]);
  if (!rows.length) return warning(gate.reason);
  return [
    table(["Figure", gate.live_model, candidate, "Change", "95% interval"], rows),
    h("p.muted.small", {}, `On ${count(gate.photos, "held-out photo")} that neither model has seen. Higher is better.`),
  ];
}

export const compareView = (options, signal) =>
  loaded("Loading…", async () => {
    const { items } = await api("GET", "v1/admin/models", { signal });
    const named = (option) => items.find((model) => model.id === options.get(option));
    const candidate = named("model");
    if (!candidate) return empty("That model is not here", h("a", { href: link("admin", { show: "models" }) }, "See all models"));
    const live = items.find((model) => model.active && model.task === candidate.task);
    const other = (live === candidate && named("with")) || live;
    const metrics = Object.entries(candidate.metrics).map(([name, value]) => [NAMES[name] ?? name, value?.toLocaleString("en")]);
    return [
      h("div.row.spread", {}, h("h2", {}, `${candidate.id} beside ${other.id}`), !candidate.active && activateButton(candidate.id, "Activate", "primary")),
      candidate.gate ? figures(candidate.gate, candidate.id) : metrics.length > 0 && table(["Figure", "On its validation photos"], metrics),
      (candidate.task === "vqa" ? questionTrial : searchTrial)([other, candidate], signal),
    ];
  });

function sides(models, waiting, load) {
  const places = models.map(() => h("div.stack"));
  const cards = models.map((model, n) =>
    h("section.card.stack", { "aria-label": model.id }, row(h("h3", {}, model.id), model.active && badge("live", "good")), places[n]),
  );
  places.forEach((place) => fill(place, h("p.muted", {}, "Try your own above.")));
  return [h("div.pair.sides", {}, cards), () => models.forEach((model, n) => show(places[n], waiting, () => load(model.id)))];
}

function searchTrial(models, signal) {
  const input = h("input", { type: "search", "aria-label": "Your query", placeholder: "Describe a photo", required: true, dir: "auto" });
  const [pair, run] = sides(models, "Searching…", async (model) => {
    const found = await api("GET", "v1/search/images", { query: { q: input.value, k: 12, model }, signal });
    return [found.warnings.map(warning), grid(found.results.map((photo) => tile(photo)), `Results of ${model}`)];
  });
  return [form(run, h("div.box", {}, input, submit("Compare"))), pair];
}

function questionTrial(models, signal) {
  let photo;
  const preview = h("div.preview");
  const take = async ([file]) => {
    photo = await photoIn(new URLSearchParams(hold(file)));
    fill(preview, picture(photo));
  };
  acceptFiles((data) => take(data.files), signal);
  const input = h("input", { "aria-label": "Your question", placeholder: "Ask about it", required: true, dir: "auto" });
  const [pair, run] = sides(models, THINKING, async (model) => {
    const reply = await api("POST", "v1/answers", { form: { ...photo.form, question: input.value, model }, signal });
    return [reply.warnings.map(warning), answerList(reply)];
  });
  const ask = () => {
    if (!photo) throw new Error("First drop, paste or choose a photo.");
    run();
  };
  return [row(preview, fileButton("Choose a photo", take)), form(ask, h("div.box", {}, input, submit("Compare"))), pair];
}
