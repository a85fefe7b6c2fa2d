// The strip with the spans' latencies. What is chosen on it filters every view.
import { about, filtersIn, viewNamed } from "./about.js";
import { ask } from "./ask.js";
import { box, byId, element, fill } from "./dom.js";
import { counted } from "./format.js";
import { Histogram } from "./histogram.js";
import { latencyControls, latencyRange, onLatencyTyped } from "./latency_range.js";
import { go, without } from "./state.js";

const OF_LATENCY = ["min-latency", "max-latency", "slowest"];
const WHY_FIXED =
  "With calls or memory, a recording has totals for each name of span only. " +
  "Record with wall or cpu to filter by latency.";

/** @type {{ question?: string, latencies?: Latencies, histogram?: Histogram }} */
let shown = {};

const caption = box("");
const chart = box("histogram");

/** @param {number[]} range in nanoseconds; NaN leaves an end open */
function choose(range) {
  const [least, most] = range.map((time) => (Number.isNaN(time) ? null : time / 1e9));
  const name = shown.latencies?.name;
  go({ "min-latency": least, "max-latency": most, ...(name && { span: name }) });
}

onLatencyTyped(choose);

function showStrip() {
  const fixed = element(
    "div",
    { className: "dim", title: WHY_FIXED },
    "Cannot filter this recording",
  );
  const heading = box("", element("h2", {}, "Latency"));
  const side = box("side", heading, caption, about.has_single_spans ? latencyControls : fixed);
  fill(byId("latencies"), side, chart);
  byId("latencies").hidden = false;
}

/** @param {Latencies | undefined} latencies */
function draw(latencies) {
  const count = latencies?.counts.reduce((sum, each) => sum + each, 0) ?? 0;
  caption.title = `${counted(count, "span")}${latencies?.name ? ` of ${latencies.name}` : ""}`;
  fill(caption, latencies && caption.title);
  if (latencies && count)
    shown.histogram = new Histogram(latencies, about.has_single_spans ? choose : undefined);
  const empty = latencies && box("empty", "No span matches these filters.");
  fill(chart, ...(shown.histogram?.parts ?? [empty]));
}

/** @param {Asked} asked */
export async function showLatencies(asked) {
  if (!viewNamed("spans") || about.is_diff || about.trouble) {
    byId("latencies").hidden = true;
    return;
  }
  // Another stretch of a store may have been recorded in another way.
  if (byId("latencies").hidden || latencyControls.isConnected !== about.has_single_spans)
    showStrip();
  const filters = { ...filtersIn(asked), edition: asked.edition ?? "" };
  const question = JSON.stringify(without(filters, ...OF_LATENCY));
  if (shown.question !== question) {
    shown = { question };
    const mine = shown;
    const { method, frames } = asked;
    // The view under it says what is wrong. The next step asks again.
    const latencies = await ask("latencies", { ...filters, method, frames }).catch(() => undefined);
    if (shown !== mine) return;
    shown = latencies ? { question, latencies } : {};
    draw(latencies);
  }
  if (about.has_single_spans) shown.histogram?.shade(latencyRange());
}
