// Which values of a label the store's chart shows, in which colours; and the legend that chooses.
import { BETWEEN_LABELS, labelsIn } from "./about.js";
import { button, span } from "./dom.js";
import { format } from "./format.js";
import { go, state } from "./state.js";
import { selector } from "./toolbar.js";

/** @typedef {{ name: string, colour: string, rates: Rates }} Band */

const COLOURS = ["python-solid", "line_2", "line_1", "line_4", "line_3", "line_5", "line_6"];
const GREY = "other_lines";

/**
 * The values that the filters or a comparison keep. None means all.
 * @param {string} key
 */
export function keptValues(key) {
  const sides = [state()["base-label"], state()["new-label"]];
  return [...labelsIn(state()), ...sides].flatMap((label) =>
    label?.startsWith(`${key}=`) ? [label.slice(key.length + 1)] : [],
  );
}

/**
 * Those that are kept, and as many of the heaviest as there are colours left.
 * @param {StoreChart} chart
 */
function coloured({ key, series }) {
  const kept = [...new Set(keptValues(key))];
  const values = series.flatMap(({ value }) => (value === null ? [] : [value]));
  const heaviest = values.slice(0, COLOURS.length);
  const further = kept.filter((value) => !heaviest.includes(value));
  // A value that is chosen from further down takes the place of the lightest, so others stay.
  const places = heaviest.length < COLOURS.length ? [...heaviest, ...further.splice(0)] : heaviest;
  for (let place = places.length - 1; place >= 0 && further.length; place--)
    if (!kept.includes(places[place])) places[place] = further.shift() ?? "";
  return new Map(
    [...places, ...further].map((value, place) => [value, COLOURS[place % COLOURS.length]]),
  );
}

/**
 * From the bottom up.
 * @param {StoreChart} chart
 * @returns {Band[]}
 */
export function bandsOf(chart) {
  const { key, series, rest } = chart;
  const [kept, colours] = [keptValues(key), coloured(chart)];
  const bands = series
    .filter(({ value }) => !kept.length || (value !== null && kept.includes(value)))
    .map(({ value, rates }) => ({
      name: value ?? `without ${key}`,
      colour: (value !== null && colours.get(value)) || GREY,
      rates,
    }));
  if (rest?.count && !kept.length)
    bands.push({ name: `${format(rest.count, "count")} others`, colour: GREY, rates: rest.rates });
  return bands.sort((a, b) => Number(a.colour === GREY) - Number(b.colour === GREY));
}

/**
 * For each bar, whether any of the bands has a slice there.
 * @param {StoreChart} chart
 */
export function recordedBars(chart) {
  const bands = bandsOf(chart);
  return chart.edges.slice(1).map((_, bar) => bands.some((band) => band.rates[bar] !== null));
}

/** @param {string} colour */
export function dotOf(colour) {
  const dot = span("dot");
  dot.style.background = `var(--${colour})`;
  return dot;
}

/** @param {string} label */
function toggleLabel(label) {
  if (!label) return;
  const labels = labelsIn(state());
  const others = labels.filter((each) => each !== label);
  go({ label: (labels.includes(label) ? others : [...labels, label]).join(BETWEEN_LABELS) });
}

/** @param {StoreChart} chart */
export function legend(chart) {
  const { key, keys, series } = chart;
  const [kept, colours] = [keptValues(key), coloured(chart)];
  const isCompared = state()["base-label"]?.startsWith(`${key}=`);
  const entries = [...colours].map(([value, colour], place) => {
    if (isCompared) return kept.includes(value) && span("", dotOf(colour), value);
    const entry = button("", () => toggleLabel(`${key}=${value}`), {
      id: `legend-${place}`,
      title: `${kept.includes(value) ? "Remove the filter" : "Filter by"} ${key}=${value}`,
      ariaPressed: String(kept.includes(value)),
      className: kept.length && !kept.includes(value) ? "left-out" : "",
    });
    entry.append(dotOf(colour), value);
    return entry;
  });
  const others = (Object.hasOwn(keys, key) ? keys[key] : []).filter((each) => !colours.has(each));
  const choices = new Map([["", `${format(others.length, "count")} more`]]);
  for (const value of others) choices.set(`${key}=${value}`, value);
  const hasUnlabelled = !kept.length && series.some(({ value }) => value === null);
  return [
    ...entries,
    !isCompared &&
      others.length > 0 &&
      span("more", dotOf(GREY), selector("", "others", choices, "", toggleLabel)),
    hasUnlabelled && span("", dotOf(GREY), `without ${key}`),
    recordedBars(chart).includes(false) && span("", span("dot gap"), "no slices"),
  ];
}
