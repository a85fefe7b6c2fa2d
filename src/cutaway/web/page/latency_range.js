// The boxes for the filters on latency. They are made once, so that no redraw takes a keystroke.
import { element, span } from "./dom.js";
import { state } from "./state.js";

/**
 * Spans that took at least the first and less than the second, in nanoseconds.
 * @returns {number[]}
 */
export function latencyRange() {
  const { "min-latency": least = 0, "max-latency": most = Infinity } = state();
  return [least, most].map((seconds) => Math.round(Number(seconds) * 1e9));
}

const boxes = [
  ["min-latency", "at least"],
  ["max-latency", "under"],
].map(([id, placeholder]) =>
  element("input", {
    id,
    type: "number",
    min: 0,
    step: "any",
    placeholder,
    ariaLabel: `Latency ${placeholder}, in milliseconds`,
  }),
);

export const latencyControls = element(
  "span",
  { id: "latency-range" },
  ...boxes,
  span("dim", "ms"),
);

/** @param {(range: number[]) => void} choose gets nanoseconds, and NaN for an empty box */
export function onLatencyTyped(choose) {
  boxes.forEach((edge, index) => {
    edge.onchange = () => {
      if (edge.valueAsNumber < 0) edge.value = "0";
      // An edge that passes the other one lets go of it.
      if (boxes[0].valueAsNumber >= boxes[1].valueAsNumber) boxes[1 - index].value = "";
      choose(boxes.map((each) => Math.round(each.valueAsNumber * 1e6)));
      for (const each of boxes) each.dataset.shown = each.value;
    };
  });
}

export function showLatencyRange() {
  latencyRange().forEach((time, index) => {
    const edge = boxes[index];
    const value = edge.id in state() && Number.isFinite(time) ? String(time / 1e6) : "";
    // What is being typed stays, unless the address has changed this edge.
    if (edge.dataset.shown !== value) edge.value = edge.dataset.shown = value;
  });
}
