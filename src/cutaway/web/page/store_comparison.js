// The controls that compare two stretches of a store, or two values of a label.
import { about, BETWEEN_LABELS, labelsBut } from "./about.js";
import { toTheSecond } from "./clock.js";
import { box, button, element, fill, span } from "./dom.js";
import { go, state } from "./state.js";
import { StretchBoxes } from "./store_controls.js";
import { recordedBars } from "./store_legend.js";
import { around, draggedKey, inAddress, shownStretch, stretchAt } from "./stretches.js";
import { selector } from "./toolbar.js";

const NO_COMPARISON = Object.fromEntries(
  ["base-stretch", "base-label", "new-label", "drag", "per"].map((key) => [key, null]),
);
const SCALES = new Map([
  ["", "automatic"],
  ["spans", "equal numbers of spans"],
  ["cpu", "equal CPU time"],
  ["none", "none"],
]);
/** No key of a label has this sign. */
const STRETCHES = "=";

const comparedKey = () => state()["base-label"]?.split("=")[0];

/**
 * The base is as long as the chosen stretch, and lies before it. If the chart has nothing there,
 * the two are its halves.
 * @param {StoreChart} chart
 * @returns {Changes}
 */
function twoStretches(chart) {
  const [{ edges }, isRecorded] = [chart, recordedBars(chart)];
  const shown = shownStretch() ?? [];
  const [begin, end] = stretchAt("stretch") ?? shown;
  const before = [2 * begin - end, begin];
  const isThere = isRecorded.some(
    (is, index) => is && edges[index] >= before[0] && edges[index + 1] <= begin,
  );
  const middle = toTheSecond((begin + end) / 2);
  const half = middle > begin && middle < end ? middle : Math.round((begin + end) / 2);
  const [base, now] = isThere
    ? [before, [begin, end]]
    : [
        [begin, half],
        [half, end],
      ];
  return {
    "base-stretch": inAddress(base),
    stretch: inAddress(now),
    shown: inAddress(around(shown, base) ?? shown),
    drag: "base",
  };
}

/** @param {Record<string, string[]>} values */
const valuesOf = (values = {}, key = "") => (Object.hasOwn(values, key) ? values[key] : []);

/**
 * The last two are likely to be the newest versions. If the chosen stretch has only one, all of
 * the chart is chosen.
 * @param {StoreChart} chart
 * @param {string} key
 * @returns {Changes}
 */
function twoValues(chart, key) {
  const [chosen, shown] = [valuesOf(about.label_values, key), shownStretch()];
  const values = chosen.length > 1 ? chosen : chart.keys[key];
  return {
    "base-label": `${key}=${values.at(-2)}`,
    "new-label": `${key}=${values.at(-1)}`,
    label: labelsBut(state(), key).join(BETWEEN_LABELS),
    by: key,
    ...(chosen.length < 2 && shown && { stretch: inAddress(shown) }),
  };
}

/** @param {StoreChart} chart */
export function comparisonChooser(chart) {
  const current = comparedKey() ?? (state()["base-stretch"] ? STRETCHES : "");
  const keys = Object.keys(chart.keys).filter((key) => chart.keys[key].length > 1);
  const choices = new Map([
    ["", "nothing"],
    [STRETCHES, "two stretches"],
  ]);
  for (const key of [...keys, comparedKey()]) if (key) choices.set(key, `two values of ${key}`);
  return selector("Compare", "compare", choices, current, (key) => {
    const sides = key === STRETCHES ? twoStretches(chart) : key && twoValues(chart, key);
    go({ ...NO_COMPARISON, ...sides });
  });
}

/**
 * @param {string} base
 * @param {string} now
 */
const swapButton = (base, now) =>
  button("Swap", () => go({ [base]: state()[now], [now]: state()[base] }), {
    title: "Make the base the new side",
  });

/**
 * @param {string} key
 * @param {string[]} values
 */
function valueChoosers(key, values) {
  return Object.entries({ "base-label": "Base", "new-label": "New" }).map(([side, title]) => {
    const current = state()[side] ?? "";
    const labels = [...values.map((value) => `${key}=${value}`), current];
    const choices = new Map(labels.map((label) => [label, label]));
    const other = side === "base-label" ? "new-label" : "base-label";
    // Taking the other side's value swaps the two.
    return selector(title, side, choices, current, (label) =>
      go({ [side]: label, ...(label === state()[other] && { [other]: current }) }),
    );
  });
}

function dragButtons() {
  const isBase = draggedKey() === "base-stretch";
  return [
    span("dim", "A drag sets"),
    box(
      "joined",
      button("Base", () => go({ drag: "base" }), { ariaPressed: String(isBase) }),
      button("New", () => go({ drag: null }), { ariaPressed: String(!isBase) }),
    ),
  ];
}

const baseBoxes = new StretchBoxes("base-stretch");
const others = box("tools");

export const sidesRow = {
  element: element("div", { id: "sides", className: "toolbar" }, baseBoxes.element, others),

  /** @param {StoreChart | undefined} chart */
  show(chart) {
    const [key, hasBase] = [comparedKey(), Boolean(state()["base-stretch"])];
    this.element.hidden = !key && !hasBase;
    baseBoxes.element.hidden = !hasBase;
    baseBoxes.show("Base");
    const values = valuesOf(chart?.keys, key);
    const sides = key
      ? [...valueChoosers(key, values), swapButton("base-label", "new-label")]
      : [...dragButtons(), swapButton("base-stretch", "stretch")];
    const scale = selector("Scale", "per", SCALES, state().per ?? "", (per) => go({ per }));
    fill(others, ...sides, scale);
  },
};
