// Starting a retrain, and watching any job.
import { api, follow, isUnfinished } from "./api.js";
import { chart } from "./chart.js";
import { figures } from "./compare.js";
import { fill, h, when } from "./dom.js";
import { TASKS } from "./models.js";
import { go, link } from "./route.js";
import { badge, button, confirm, empty, failure, field, form, loaded, row, select, submit, table, warning } from "./widgets.js";

const STATES = { queued: "neutral", running: "accent", succeeded: "good", failed: "bad", cancelled: "neutral" };

const titleOf = ({ kind, request }) =>
  ({ retrain: `Retrain ${TASKS[request.task]?.toLowerCase()}, ${request.recipe}`, activate: `Activate ${request.model}`, import: "Import a zip file" })[kind];

export function retrainingView(options, signal) {
  const history = h("div.stack");
  const list = async () => {
    const { items } = await api("GET", "v1/admin/jobs", { signal });
    const rows = items.map((job) => [
      h("a", { href: link("admin", { job: job.id }) }, titleOf(job)),
      badge(job.state, STATES[job.state]),
      when(job.created_at),
    ]);
    fill(history, rows.length > 0 && [h("h2", {}, "Recent jobs"), table(["Job", "State", "Asked for"], rows)]);
    return items;
  };
  const load = async () => {
    const jobs = await list();
    const id = Number(options.get("job")) || (jobs.findLast(isUnfinished) ?? jobs.find((job) => job.kind === "retrain"))?.id;
    if (!id) return empty("Nothing has been trained yet", "Give about 50 photos labels or captions in the catalogue, then start a retrain.");
    return jobCard(id, signal, list);
  };
  return [retrainForm(), loaded("Loading…", load), history];
}

function retrainForm() {
  const task = select(TASKS);
  const recipe = select({ adapt: "Adapt", paper: "Paper's method" });
  const activate = select({ if_better: "If better", never: "When I say", always: "Always" });
  const epochs = h("input", { type: "number", min: 1, placeholder: "Automatic" });
  const start = async () => {
    const hyperparameters = epochs.value ? { epochs: Number(epochs.value) } : {};
    const json = { task: task.value, recipe: recipe.value, activate: activate.value, hyperparameters };
    go("admin", { job: (await api("POST", "v1/admin/retrain", { json })).id });
  };
  const fields = [field("Model for", task), field("Recipe", recipe), field("Go live", activate), field("Epochs", epochs)];
  return h("section.card", { "aria-label": "New retrain" }, form(start, h("div.fields.bottom", {}, fields, submit("Start retrain"))));
}

/** Each part is drawn anew only when it changes, so that focus and scrolling stay. */
function part(draw) {
  const element = h("div.stack");
  let drawn;
  element.update = (...values) => {
    if (drawn !== (drawn = JSON.stringify(values))) fill(element, draw(...values));
  };
  return element;
}

export function jobCard(id, signal, ended) {
  const path = `v1/admin/jobs/${id}`;
  const cancel = () => confirm("Cancel this job?", "It activates nothing, and the live model stays.", "Cancel the job", () => api("POST", `${path}/cancel`));
  const head = part((title, state, unfinished) =>
    h("div.row.spread", {}, h("div.row", { role: "status" }, h("h2", {}, title), badge(state, STATES[state])), unfinished && button("Cancel", cancel)),
  );
  const progress = part((unfinished, state, value, stage) => {
    const step = stage ? `${stage.title}${stage.total ? `: ${stage.done} of ${stage.total}` : ""}` : "Starting…";
    const text = state === "queued" ? "Waiting for a worker. If this lasts, start one with “tuwen worker”." : step;
    return unfinished && [h("progress", { value, "aria-label": "Progress" }), h("p.muted.small", {}, text)];
  });
  const outcome = part(outcomeOf);
  const curves = part((all) =>
    Object.entries(all)
      .filter(([, curve]) => curve.loss.length)
      .map(([title, curve]) => [h("h3", {}, title), h("div.pair", {}, chart("Loss", curve, curve.loss), chart("Learning rate", curve, curve.rate))]),
  );
  const log = h("pre", { tabindex: 0 });
  const details = h("details", {}, h("summary", {}, "Log"), log);
  const card = h("section.card.stack", { "aria-label": "Job" }, head, progress, outcome, curves, details);

  const draw = (job) => {
    head.update(titleOf(job), job.state, isUnfinished(job));
    progress.update(isUnfinished(job), job.state, job.progress, job.stage);
    outcome.update(job.result, job.error);
    curves.update(job.curves);
    log.textContent = job.log.join("\n");
    details.hidden = !job.log.length;
  };
  const watch = () => {
    card.querySelector(":scope > .notice")?.remove();
    follow(path, draw, signal)
      .then(ended)
      .catch((error) => signal.aborted || card.prepend(failure(error, watch)));
  };
  watch();
  return card;
}

function outcomeOf(result, error) {
  if (error) return failure({ message: error.detail });
  if (!result) return null;
  if (result.photos) {
    const { added, updated, unchanged } = result.photos;
    return h("p", {}, `Photos: ${added} added, ${updated} updated, ${unchanged} unchanged, ${result.failed} failed.`);
  }
  const comparison = link("admin", { show: "compare", model: result.model, with: result.previous });
  const verdict = !result.gate ? "" : result.gate.passed ? "It is clearly better on held-out photos." : "It did not prove better on held-out photos.";
  return [
    h(result.activated ? "p.notice.good" : "p.notice", {}, h("strong", {}, result.model), result.activated ? " went live. " : " was kept, but did not go live. ", verdict),
    result.warnings?.map(warning),
    result.gate && [figures(result.gate, result.model), row(h("a.button.primary", { href: comparison }, "Compare on your own query"))],
  ];
}
