// The from and to boxes. They are made once, so that no redraw takes a keystroke.
import { button, element } from "./dom.js";
import { titleOf } from "./format.js";
import { go, state } from "./state.js";

const [from, to] = ["from", "to"].map((key) =>
  element("input", {
    id: key,
    type: "number",
    min: 0,
    step: "any",
    placeholder: key,
    ariaLabel: `${titleOf(key)}, in seconds`,
  }),
);
const isZoomed = () => ![undefined, "all"].includes(state().window);
const zoom = button("Zoom", () => {
  const asked = state();
  go({ window: !isZoomed() && `${asked.from}_${asked.to}` });
});

for (const [edge, other] of [
  [from, to],
  [to, from],
]) {
  edge.onchange = () => {
    if (edge.valueAsNumber < 0) edge.value = "0";
    // An edge that passes the other one lets go of it.
    if (from.valueAsNumber >= to.valueAsNumber) other.value = "";
    go({ from: from.value, to: to.value });
    for (const each of [from, to]) each.dataset.shown = each.value;
  };
}

export const rangeControls = element("span", { id: "range" }, from, to, zoom);

export function showRange() {
  const asked = state();
  for (const edge of [from, to]) {
    const value = asked[edge.id] ?? "";
    // What is being typed stays, unless the address has changed this edge.
    if (edge.dataset.shown !== value) edge.value = edge.dataset.shown = value;
  }
  zoom.ariaPressed = String(isZoomed());
  zoom.disabled = !isZoomed() && !(Number(asked.from) < Number(asked.to));
}
