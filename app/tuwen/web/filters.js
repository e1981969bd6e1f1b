// The options `label`, `filter` and `min_score`, as a form.
import { h } from "./dom.js";
import { labelInput } from "./labels.js";
import { button, field, iconButton, select, submit } from "./widgets.js";

const OPERATORS = { eq: "is", ne: "is not", lt: "<", lte: "≤", gt: ">", gte: "≥", in: "is one of" };
// Not "007", nor an id too long for a double.
const NUMBER = /^-?(0|[1-9]\d{0,14})(\.\d+)?$/;

export const filtersIn = (options) => ({
  label: options.getAll("label"),
  filter: options.get("filter"),
  min_score: options.get("min_score"),
});

export const anyOf = ({ label, filter, min_score }) => Boolean(label.length || filter || min_score);

function conditionsOf(filter) {
  try {
    return Object.entries(JSON.parse(filter ?? "{}")).flatMap(([name, wanted]) => {
      const tests = Array.isArray(wanted) ? { in: wanted } : wanted instanceof Object ? wanted : { eq: wanted };
      return Object.entries(tests).map(([operator, value]) => [name, operator, [value].flat().join(", ")]);
    });
  } catch {
    return []; // The server says what is wrong with it.
  }
}

function filterOf(conditions) {
  const typed = (text) => (NUMBER.test(text.trim()) ? Number(text) : text.trim());
  const filter = Object.create(null);
  for (const [name, operator, text] of conditions) {
    const tests = (filter[name.trim()] ??= {});
    if (operator in tests) throw new Error(`${name} has “${OPERATORS[operator]}” twice. Remove one, or use “is one of”.`);
    tests[operator] = operator === "in" ? text.split(",").map(typed) : typed(text);
  }
  return conditions.length ? JSON.stringify(filter) : null;
}

function conditionRow([name, operator, value] = []) {
  const element = h(
    "div.condition",
    {},
    h("input", { "aria-label": "Metadata field", placeholder: "Field", value: name }),
    select(OPERATORS, operator, { "aria-label": "Comparison" }),
    h("input", { "aria-label": "Value", placeholder: "Value", value }),
    iconButton("close", "Remove condition", () => element.remove()),
  );
  return element;
}

/** Gives the element, for use inside a form, and a function that reads the options. */
export function filterPanel(given, { scored, clear }) {
  const [labels, readLabels] = labelInput("Any of these labels", given.label);
  const least = h("input", { type: "number", min: -1, max: 1, step: "any", placeholder: "None", value: given.min_score });
  const rows = h("div.stack", {}, conditionsOf(given.filter).map(conditionRow));
  const addRow = () => rows.appendChild(conditionRow()).firstChild.focus();
  const read = () => {
    const conditions = [...rows.children].map((each) => [...each.querySelectorAll("input, select")].map((c) => c.value));
    const filter = filterOf(conditions.filter(([name]) => name.trim()));
    return { label: readLabels(), filter, min_score: least.value };
  };
  const inUse = [...given.label, ...conditionsOf(given.filter), given.min_score].filter(Boolean).length;
  const element = h(
    "details.filters",
    {},
    h("summary", {}, "Filters", inUse > 0 && h("span.badge.accent", {}, `${inUse} on`)),
    h(
      "div.card.stack",
      {},
      h("div.fields", {}, labels, scored && field("Lowest score", least)),
      rows,
      h("div.row", {}, submit("Apply"), button("Add a metadata condition", addRow), anyOf(given) && h("a.button.quiet", { href: clear }, "Clear filters")),
    ),
  );
  return [element, read];
}
