// Draws the page for the state in its address.
import { about, viewNamed, whyEmpty } from "./about.js";
import { ask, isExported } from "./ask.js";
import { recallColumns } from "./columns.js";
import { drawCrumbs } from "./crumbs.js";
import { box, byId, fill } from "./dom.js";
import { flamePane } from "./flame.js";
import { describeTotals } from "./format.js";
import { drawHeader } from "./header.js";
import { showLatencies } from "./latencies.js";
import { showLatencyRange } from "./latency_range.js";
import { problem } from "./problems.js";
import { showRange } from "./range.js";
import { isShownBut, markShown, state, without } from "./state.js";
import { summaryPane } from "./summary.js";
import { tablePane } from "./tables.js";
import { showTimeline } from "./timeline.js";
import { showWait } from "./wait.js";

const OF_ONE_FUNCTION = ["source", "caller-callee"];

let latest = 0;

/** @returns {Asked} the address, with the defaults */
function completed() {
  const asked = state();
  const view = viewNamed(asked.view) ?? about.views[0];
  const method = view.method ?? about.methods.find((name) => name === asked.method);
  return { frames: about.frames[0], ...asked, view: view.name, method: method ?? about.methods[0] };
}

/**
 * @param {Asked} whole
 * @param {Scope} scope
 * @returns {Promise<Pane>}
 */
async function loadPane(whole, scope) {
  const asked = without(whole, ...scope.unused, "rows", "wait", "window");
  if (OF_ONE_FUNCTION.includes(asked.view)) {
    if (!scope.function) return { children: [box("notice", whyEmpty(asked))] };
    asked.function = scope.function;
  }
  return ({ summary: summaryPane, flame: flamePane }[asked.view] ?? tablePane)(asked);
}

/**
 * @param {Asked} asked
 * @param {number} turn
 */
async function drawPane(asked, turn) {
  /** @type {Scope} */
  let scope = { labels: {}, unused: [] };
  /** @type {Pane} */
  let pane;
  try {
    scope = await ask("scope", asked);
    pane = await loadPane(asked, scope);
  } catch (error) {
    pane = { children: [problem(error)] };
  }
  if (turn !== latest) return;
  const hasDefault = OF_ONE_FUNCTION.includes(asked.view) && scope.function;
  drawCrumbs({ ...(hasDefault && { function: hasDefault }), ...asked }, scope);
  fill(byId("selection"));
  fill(byId("totals"), pane.table && `Total: ${describeTotals(pane.table)}`);
  const hadFocus = byId("pane").contains(document.activeElement);
  const warnings = pane.table?.warnings.map((text) => box("warning", text)) ?? [];
  fill(byId("pane"), ...pane.children, ...warnings);
  markShown();
  pane.show?.();
  if (hadFocus && document.activeElement === document.body)
    /** @type {HTMLElement | null} */ (document.querySelector(".grid"))?.focus();
}

async function draw() {
  const [asked, turn] = [completed(), ++latest];
  document.querySelector(".tip")?.remove();
  drawHeader(asked);
  showRange();
  showLatencyRange();
  if (!isExported) showWait(asked);
  if (isShownBut("wait", "window")) markShown();
  else await drawPane(asked, turn);
  if (isExported || about.is_diff || turn !== latest) return;
  showLatencies(asked);
  showTimeline(asked);
}

try {
  const [answer] = await Promise.all([ask("about"), recallColumns()]);
  Object.assign(about, answer);
  addEventListener("hashchange", draw);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    document.getElementById("search")?.focus();
  });
  await draw();
} catch (error) {
  fill(byId("pane"), problem(error));
}
