import { compareView } from "./compare.js";
import { fill, h } from "./dom.js";
import { keysView } from "./keys.js";
import { modelList } from "./models.js";
import { jobCard, retrainingView } from "./retraining.js";
import { link } from "./route.js";
import { tabs } from "./widgets.js";

const TABS = [
  ["retrain", "Retrain", link("admin")],
  ["models", "Models", link("admin", { show: "models" })],
  ["keys", "Keys", link("admin", { show: "keys" })],
];

function modelsView(options, signal) {
  const list = h("div", {}, modelList(signal));
  const job = Number(options.get("job"));
  return [job > 0 && jobCard(job, signal, () => fill(list, modelList(signal))), list];
}

const VIEWS = new Map([
  ["models", modelsView],
  ["compare", compareView],
  ["keys", (_, signal) => keysView(signal)],
]);

export function adminView(options, signal) {
  const shown = VIEWS.has(options.get("show")) ? options.get("show") : "retrain";
  return h(
    "div.stack",
    {},
    h("div.row.spread", {}, h("h1", {}, "Admin"), tabs("Admin", TABS, shown === "compare" ? "models" : shown)),
    (VIEWS.get(shown) ?? retrainingView)(options, signal),
  );
}
