// The model versions: which is live, and switching among them.
import { api } from "./api.js";
import { h, when } from "./dom.js";
import { go, link } from "./route.js";
import { badge, button, confirm, loaded, row, table } from "./widgets.js";

export const TASKS = { retrieval: "Search", vqa: "Questions" };

export const activateButton = (model, verb = "Activate", kind = "plain", text = verb) =>
  button(
    text,
    () =>
      confirm(
        `Switch to ${model}?`,
        "The live model answers until this one is ready. You can switch back at any time.",
        verb,
        async () => {
          const job = await api("POST", `v1/admin/models/${encodeURIComponent(model)}/activate`);
          go("admin", { show: "models", job: job.id });
        },
        "primary",
      ),
    kind,
  );

export function modelList(signal) {
  return loaded("Loading…", async () => {
    const [models, jobs] = await Promise.all([
      api("GET", "v1/admin/models", { signal }),
      api("GET", "v1/admin/jobs", { query: { limit: 100 }, signal }),
    ]);
    return Object.entries(TASKS).map(([task, title]) => section(title, models.items.filter((model) => model.task === task), jobs.items));
  });
}

function section(title, models, jobs) {
  const live = models.find((model) => model.active);
  const replaced = jobs.find(({ result }) => result?.activated && result.model === live.id && result.previous !== live.id)?.result.previous;
  const before = models.find((model) => model.id === replaced) ?? models.find((model) => model.recipe === "pretrained" && model !== live);
  const rows = models.toReversed().map((model) => [
    row(h("strong", {}, model.id), model.active && badge("live", "good")),
    when(model.created_at) || "Built in",
    model.gate && `${model.gate.passed ? "Better" : "Not clearly better"} than ${model.gate.live_model}`,
    !model.active && row(h("a.button", { href: link("admin", { show: "compare", model: model.id }) }, "Compare"), activateButton(model.id)),
  ]);
  return h(
    "section.stack.models",
    { "aria-label": `Models for ${title.toLowerCase()}` },
    h("div.row.spread", {}, h("h2", {}, title), before && activateButton(before.id, "Roll back", "plain", `Roll back to ${before.id}`)),
    table(["Model", "Added", "On held-out photos", "Actions"], rows),
  );
}
