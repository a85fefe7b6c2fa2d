// Draws the page for the state in its address.
import { about, methodFor, viewNamed, whyEmpty } from "./about.js";
import { ask, isExported } from "./ask.js";
import { inThisZone } from "./clock.js";
import { recallColumns } from "./columns.js";
import { drawCrumbs } from "./crumbs.js";
import { box, byId, fill } from "./dom.js";
import { flamePane } from "./flame.js";
import { describeTotals } from "./format.js";
import { drawHeader, drawTabs } from "./header.js";
import { showLatencies } from "./latencies.js";
import { showLatencyRange } from "./latency_range.js";
import { follow, isInUse, keepingPlace } from "./live.js";
import { problem } from "./problems.js";
import { showRange } from "./range.js";
import { isShownBut, markShown, OF_THE_CHART, setAddress, state, without } from "./state.js";
import { enterStretch, showStore } from "./store.js";
import { summaryPane } from "./summary.js";
import { tablePane } from "./tables.js";
import { showTimeline } from "./timeline.js";
import { showWait } from "./wait.js";

const OF_ONE_FUNCTION = ["source", "caller-callee"];

let latest = 0;

/**
 * The address counts too: it changes at once, but the next turn begins only with a later event.
 * @returns {() => boolean} whether nothing has overtaken the turn since this call
 */
function watchTurn() {
  const [address, turn] = [location.hash, latest];
  return () => address === location.hash && turn === latest;
}

/** @returns {Asked} the address, with the defaults */
function completed(asked = state()) {
  const view = viewNamed(asked.view) ?? about.views[0];
  const method = methodFor({ ...asked, view: view.name });
  return { frames: about.frames[0], ...asked, view: view.name, method };
}

/**
 * @param {Asked} whole
 * @param {Scope} scope
 * @returns {Promise<Pane>}
 */
async function loadPane(whole, scope) {
  const asked = without(whole, ...scope.unused, "rows", "wait", "window", ...OF_THE_CHART);
  if (OF_ONE_FUNCTION.includes(asked.view)) {
    if (!scope.function) return { children: [box("notice", whyEmpty(asked))] };
    asked.function = scope.function;
  }
  return ({ summary: summaryPane, flame: flamePane }[asked.view] ?? tablePane)(asked);
}

/** @param {Asked} asked */
async function load(asked) {
  /** @type {Scope} */
  let scope = { labels: {}, unused: [] };
  /** @type {Pane} */
  let pane;
  try {
    if (about.trouble) return { scope, pane: { children: [box("notice", about.trouble)] } };
    scope = await ask("scope", asked);
    pane = await loadPane(asked, scope);
  } catch (error) {
    pane = { children: [problem(error)] };
  }
  return { scope, pane };
}

/**
 * @param {Asked} asked
 * @param {{ scope: Scope, pane: Pane }} loaded
 */
function showPane(asked, { scope, pane }) {
  const hasDefault = OF_ONE_FUNCTION.includes(asked.view) && scope.function;
  drawCrumbs({ ...(hasDefault && { function: hasDefault }), ...asked }, scope);
  fill(byId("selection"));
  fill(byId("totals"), pane.table && `Total: ${describeTotals(pane.table)}`);
  const hadFocus = byId("pane").contains(document.activeElement);
  const warnings = pane.table?.warnings.map((text) => box("warning", inThisZone(text))) ?? [];
  const scaling = pane.table?.facts.scaling?.text;
  fill(byId("pane"), scaling && box("scaling", scaling), ...pane.children, ...warnings);
  markShown();
  pane.show?.();
  if (hadFocus && document.activeElement === document.body)
    /** @type {HTMLElement | null} */ (document.querySelector(".grid"))?.focus();
}

/**
 * Goes over to a later reading in one step, unless the user has done something meanwhile.
 * @param {string} edition
 */
async function renew(edition) {
  const isCurrent = watchTurn();
  const carried = await ask("carried", { ...state(), to_edition: edition });
  const asked = completed(carried);
  const [renewed, loaded] = await Promise.all([ask("about", { edition }), load(asked)]);
  if (!isCurrent() || !isShownBut() || isInUse()) return;
  Object.assign(about, renewed);
  setAddress(carried);
  drawTabs(viewNamed(asked.view) ?? about.views[0]);
  keepingPlace(() => showPane(asked, loaded));
  await Promise.all([showWait(asked), showLatencies(asked), showTimeline(asked)]);
}

async function draw() {
  latest++;
  if (about.store) {
    if (!state().stretch) setAddress({ ...about.store.start, ...state() });
    // A tab that is clicked during the reading must lead to this stretch, and not to the last.
    drawHeader(completed());
    if (!(await enterStretch(watchTurn()))) return;
  } else if (about.edition && state().edition !== about.edition) {
    // The history holds addresses of earlier readings.
    const isCurrent = watchTurn();
    const carried = await ask("carried", { ...state(), to_edition: about.edition });
    if (!isCurrent()) return;
    setAddress(carried);
  }
  const asked = completed();
  document.querySelector(".tip")?.remove();
  drawHeader(asked);
  showRange();
  showLatencyRange();
  if (about.store) showStore();
  if (!isExported) showWait(asked);
  if (isShownBut("wait", "window", ...OF_THE_CHART)) markShown();
  else {
    const isCurrent = watchTurn();
    const loaded = await load(asked);
    if (!isCurrent()) return;
    showPane(asked, loaded);
  }
  if (isExported) return;
  document.body.classList.remove("outdated");
  showLatencies(asked);
  if (!about.is_diff && !about.store) showTimeline(asked);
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
  if (about.edition && !about.store) follow(renew);
} catch (error) {
  fill(byId("pane"), problem(error));
}
