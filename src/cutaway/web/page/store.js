// A store: its chart and controls stand above the views, which are of the chosen stretch.
import { about, BETWEEN_LABELS, filtersIn, labelsBut, methodFor } from "./about.js";
import { ask } from "./ask.js";
import { inWords, toTheSecond, zone } from "./clock.js";
import { box, byId, element, fill, span } from "./dom.js";
import { problem, Refusal } from "./problems.js";
import { setAddress, state } from "./state.js";
import { OverTime } from "./store_chart.js";
import { comparisonChooser, sidesRow } from "./store_comparison.js";
import {
  amountChooser,
  chartButtons,
  keyChooser,
  presets,
  StretchBoxes,
  zoneChooser,
} from "./store_controls.js";
import { bandsOf, keptValues, legend } from "./store_legend.js";
import { inAddress, shownStretch } from "./stretches.js";

/** These say which slices the views are of. */
const OF_THE_CHOICE = [
  ...["stretch", "label", "edition"],
  ...["base-stretch", "base-label", "new-label", "per", "span"],
];
const MOST_READINGS = 2;

const boxes = new StretchBoxes("stretch");
const tools = box("tools");
const plot = box("plot");
const keys = box("keys");
const notes = box("");
const covered = element("span", { id: "covered", className: "dim" });

/** @type {{ question?: Asked, chart?: StoreChart, look?: string, drawn?: OverTime }} */
let shown = {};
let entered = "";
/** @type {Set<Promise<unknown>>} */
const readings = new Set();

const choice = () => JSON.stringify(OF_THE_CHOICE.map((key) => state()[key]));

function forgetAnswers() {
  shown = { ...shown, question: undefined };
  entered = "";
}

/**
 * Makes `about` that of the address's stretch, and carries the address over to its numbers.
 * @param {() => boolean} isCurrent
 * @returns {Promise<boolean>} false if the user has gone elsewhere meanwhile
 */
export async function enterStretch(isCurrent) {
  if (entered === choice()) return true;
  document.body.classList.add("outdated");
  showStore();
  // A reading may take seconds. Of the steps that are taken meanwhile, only the last is read.
  while (readings.size >= MOST_READINGS) await Promise.race(readings);
  if (!isCurrent()) return false;
  const reading = ask("enter", state()).catch((error) => ({
    address: state(),
    about: { trouble: error.message, covered: [], skipped: [] },
  }));
  readings.add(reading);
  const entry = await reading;
  readings.delete(reading);
  if (!isCurrent()) return false;
  Object.assign(about, entry.about);
  setAddress(entry.address);
  entered = choice();
  return true;
}

function drawControls() {
  if (byId("store").hidden) {
    fill(byId("store"), box("toolbar", boxes.element, tools), sidesRow.element, plot);
    byId("store").append(box("legend", keys, covered), notes);
    byId("store").hidden = false;
  }
  const { chart } = shown;
  boxes.show(state()["base-stretch"] ? "New" : "");
  fill(
    tools,
    zoneChooser(),
    presets(forgetAnswers),
    chartButtons(),
    chart && comparisonChooser(chart),
  );
  sidesRow.show(chart);
  const sides = entered === choice() ? (about.covered ?? []) : [];
  const names = sides.length > 1 ? ["Base", "New"] : ["Chosen slices"];
  fill(
    covered,
    ...sides.map((each, side) => span("", `${names[side]}: ${inWords(each.map(toTheSecond))} `)),
  );
}

/** @param {StoreChart} chart */
function drawChart(chart) {
  const bands = bandsOf(chart);
  const look = JSON.stringify([zone(), bands.map((band) => band.name)]);
  // The keyboard keeps its place on a chart that stays.
  if (shown.look !== look) {
    shown = { ...shown, look, drawn: new OverTime(chart, bands) };
    fill(plot, ...(shown.drawn?.parts ?? []));
  }
  shown.drawn?.shade();
  fill(keys, amountChooser(chart), keyChooser(chart), ...legend(chart));
  // The views name the files that were skipped in their own stretch.
  const further = chart.warnings.filter((text) => !about.skipped?.includes(text));
  fill(notes, ...further.map((text) => box("warning", text)));
}

/** @returns {Asked | undefined} */
function chartQuestion() {
  const [asked, stretch] = [state(), shownStretch()];
  const [filters, key] = [filtersIn(asked), asked.by ?? "host"];
  const hasNumbers = Object.values(filters).some((value) => /^#\d+$/.test(value));
  // Numbers mean nothing before their stretch is read.
  if (!stretch || (hasNumbers && entered !== choice())) return undefined;
  return {
    ...filters,
    shown: inAddress(stretch),
    by: key,
    amount: asked.amount ?? "",
    method: methodFor(asked) ?? asked.method ?? shown.chart?.method ?? "",
    // The legend chooses among the values of this key, so it needs them all.
    label: labelsBut(asked, key).join(BETWEEN_LABELS),
    values: keptValues(key).join(BETWEEN_LABELS),
    ...(hasNumbers && { edition: asked.edition }),
  };
}

/** @param {Asked} question */
async function loadChart(question) {
  shown.question = question;
  plot.classList.add("outdated");
  try {
    const chart = await ask("chart", question);
    if (shown.question !== question) return;
    shown = { question: { ...question, method: question.method || (chart.method ?? "") }, chart };
    plot.classList.remove("outdated");
    await showStore();
  } catch (error) {
    if (shown.question !== question && error instanceof Refusal) return;
    shown = {};
    plot.classList.remove("outdated");
    fill(plot, problem(error));
    fill(keys);
  }
}

export async function showStore() {
  drawControls();
  const [question, isLoading] = [chartQuestion(), plot.classList.contains("outdated")];
  // The first chart is asked for before the method is known, and mostly has the right one.
  if (!question || (isLoading && shown.question?.method === "")) return;
  if (JSON.stringify(shown.question) !== JSON.stringify(question)) await loadChart(question);
  else if (shown.chart && !isLoading) drawChart(shown.chart);
}
