// Questions about one photo, and corrections of the answers.
import { api, may } from "./api.js";
import { attentionMap } from "./attention.js";
import { fill, h } from "./dom.js";
import { grid, tile } from "./gallery.js";
import { LOST_FILE, acceptFiles, fileButton, hold, photoIn } from "./photos.js";
import { go } from "./route.js";
import { button, empty, field, form, loaded, row, submit, warning } from "./widgets.js";

export const THINKING = "Thinking… The first question also loads the model, which can take minutes.";

export function askView(options, signal) {
  const take = ([file]) => go("ask", hold(file));
  acceptFiles((data) => take(data.files), signal);
  const chosen = options.has("file") || options.has("image");
  const load = async () => {
    const photo = chosen && (await photoIn(options, signal));
    if (photo) return conversation(photo, signal);
    const advice = chosen ? LOST_FILE : ["Which photo?", "Drop or paste one here, choose one, or open one from a search."];
    return [empty(...advice, fileButton("Choose a photo", take, "primary")), may("write") && (await recent(signal))];
  };
  return h(
    "div.stack",
    {},
    h("div.row.spread", {}, h("h1", {}, "Ask about a photo"), chosen && fileButton("Another photo", take)),
    loaded("Loading…", load),
  );
}

async function recent(signal) {
  const { items } = await api("GET", "v1/images", { query: { order: "newest", limit: 12 }, signal });
  const tiles = items.map((photo) => tile(photo, { open: () => go("ask", { image: photo.id }) }));
  return items.length > 0 && [h("h2", {}, "Or one of the newest"), grid(tiles)];
}

function conversation(photo, signal) {
  const [figure, display] = attentionMap(photo);
  const input = h("input", { "aria-label": "Question", placeholder: "What is happening here?", required: true, pattern: ".*\\S.*", dir: "auto" });
  const thread = h("div.stack", { "aria-live": "polite" }, h("p.muted", {}, "Ask what, where, how many or which colour, or a yes-or-no question."));

  const ask = () => {
    const question = input.value.trim();
    const load = async () => {
      const reply = await api("POST", "v1/answers", { form: { ...photo.form, question }, signal });
      const look = () => display(question, reply.attention);
      look();
      const actions = row(button("Show attention", look, "quiet"));
      if (may("write")) actions.append(button("Correct the answer", () => correct(actions, photo, question), "quiet"));
      return [reply.warnings.map(warning), answerList(reply), actions];
    };
    thread.querySelector(":scope > p")?.remove();
    thread.prepend(h("article.card.stack", {}, h("h2", { dir: "auto" }, question), loaded(THINKING, load)));
    input.select();
  };
  setTimeout(() => input.focus({ preventScroll: true }));
  return h("div.conversation", {}, figure, h("div.stack", {}, form(ask, h("div.box", {}, input, submit("Ask"))), thread));
}

export const answerList = ({ answers }) =>
  h(
    "ol.answers",
    { "aria-label": "Answers" },
    answers.map(({ answer, confidence }) =>
      h(
        "li",
        {},
        h("span", { dir: "auto" }, answer),
        h("progress", { value: confidence, "aria-label": "Confidence" }),
        h("span.muted", {}, `${Math.round(100 * confidence)}%`),
      ),
    ),
  );

function correct(actions, photo, question) {
  const input = h("input", { required: true, dir: "auto", autocomplete: "off" });
  const save = async () => {
    await store(photo, question, input.value);
    const saved = h("p.notice.good", { tabindex: -1 }, "Saved “", h("bdi", {}, input.value.trim()), "”. The next retrain for questions uses it.");
    fill(place, saved);
    saved.focus();
  };
  const note = photo.form.image && h("p.muted.small", {}, "This also adds the photo to the catalogue, unless it is there already.");
  const place = h("div", {}, form(save, h("div.row.bottom", {}, field("The right answer", input), submit("Save")), note));
  actions.nextSibling?.remove();
  actions.after(place);
  input.focus();
}

/** The catalogue's copy of an uploaded file, under whatever name, or else a new one. */
async function stored(form) {
  const { results } = await api("POST", "v1/search/images", { form: { ...form, min_score: 0.999 } });
  const original = (id) => api("GET", `v1/images/${id}/original`);
  const [own, ...others] = await Promise.all([form.image, ...results.map(({ id }) => original(id))].map(async (file) => new Uint8Array(await (await file).arrayBuffer())));
  const same = others.findIndex((bytes) => bytes.length === own.length && bytes.every((byte, n) => byte === own[n]));
  return results[same] ?? api("POST", "v1/images", { form });
}

/** A stored answer to the same question is replaced, so that the two do not contradict. */
async function store(photo, question, answer) {
  const image_id = Number(photo.form.image_id ?? (await stored(photo.form)).id);
  const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/[\s?.!。¿¡]+/g, " ").trim();
  const { items } = await api("GET", "v1/questions", { query: { image_id, limit: 1000 } });
  const same = items.filter((item) => plain(item.question) === plain(question));
  if (same.length) await api("PATCH", "v1/questions", { json: { items: same.map(({ id }) => ({ id, answer })) } });
  else await api("POST", "v1/questions", { json: { image_id, question, answer } });
}
