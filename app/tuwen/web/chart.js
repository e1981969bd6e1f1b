// A line over the batches of a training run, with a mark at each restart of the rate.
import { h, svg } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [400, 170, 48, 392, 10, 148];

const brief = (value) => String(Number(value.toPrecision(3)));

export function chart(title, { batches, restarts }, values) {
  const [last, most] = [batches.at(-1) || 1, Math.max(...values) || 1];
  const x = (batch) => LEFT + ((RIGHT - LEFT) * batch) / last;
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / most;
  const passed = restarts.filter((batch) => batch <= last);
  const summary = `${title}: from ${brief(values[0])} to ${brief(values.at(-1))} over ${last + 1} batches, with ${passed.length} restarts`;
  return h(
    "figure.chart",
    {},
    h("figcaption.row.spread", {}, h("strong", {}, title), h("span.muted", {}, brief(values.at(-1)))),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": summary },
      [0, most / 2, most].map((value) => [
        svg("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
        svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, brief(value)),
      ]),
      passed.map((batch) => svg("line", { class: "restart", x1: x(batch), x2: x(batch), y1: TOP, y2: BOTTOM })),
      svg("text", { x: LEFT, y: HEIGHT - 5 }, passed.length ? "Dashes mark restarts" : ""),
      svg("text", { x: RIGHT, y: HEIGHT - 5, "text-anchor": "end" }, `batch ${last + 1}`),
      svg("polyline", { points: values.map((value, n) => `${x(batches[n])},${y(value)}`).join(" ") }),
    ),
  );
}
