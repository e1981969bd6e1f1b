// A photo under the grids of where a model looked.
import { fill, h } from "./dom.js";
import { picture } from "./photos.js";

/** Dark where it did not look. The browser stretches the cells over the photo, and smooths them. */
function paint(canvas, cells) {
  const [weights, most] = [cells.flat(), Math.max(...cells.flat())];
  [canvas.width, canvas.height] = [cells[0].length, cells.length];
  const pixels = weights.flatMap((weight) => {
    const level = Math.sqrt(weight / most);
    const glow = Math.max(0, (level - 0.4) / 0.6);
    return [10 + 245 * Math.sqrt(glow), 10 + 150 * Math.sqrt(glow), 30, 140 * Math.max(0, 1 - 2.5 * level) + 130 * glow];
  });
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), canvas.width), 0, 0);
}

/** Gives the element, and a function that takes a question and its `attention`. */
export function attentionMap(photo) {
  const canvas = h("canvas", { role: "img", hidden: true });
  const steps = h("figcaption");

  const display = (question, attention) => {
    const choose = (step) => {
      canvas.hidden = step === 0;
      if (step) paint(canvas, attention[step - 1]);
      canvas.ariaLabel = `Where the model looked in step ${step}`;
    };
    const names = ["Photo only", ...attention.map((_, n) => `Step ${n + 1}`)];
    const choices = names.map((name, step) =>
      h("label", {}, h("input.unseen", { type: "radio", name: "step", checked: step === attention.length, onchange: () => choose(step) }), name),
    );
    fill(
      steps,
      h("div.tabs", { role: "radiogroup", "aria-label": "Attention" }, choices),
      h("span.muted.small", {}, "Bright is where the model looked for “", h("bdi", {}, question), "”"),
    );
    choose(attention.length);
  };
  return [h("figure.attention", {}, h("div", {}, picture(photo), photo.url && canvas), photo.url && steps), display];
}
