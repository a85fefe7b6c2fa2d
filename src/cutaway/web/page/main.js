// Draws the page for the state in its address.
import { ask, isExported } from "./ask.js";
import { recallColumns } from "./columns.js";
import { box, button, byId, element, fill, problem, span } from "./dom.js";
import { flamePane } from "./flame.js";
import { describeTotals, format, titleOf } from "./format.js";
import { addressWith, FILTERS, go, state } from "./state.js";
import { summaryPane } from "./summary.js";
import { tablePane } from "./tables.js";
import { showTimeline } from "./timeline.js";
import { chooser } from "./toolbar.js";
import { showWait } from "./wait.js";

/** @typedef {{ table: Description, children: HTMLElement[], show?: () => void }} Pane */

const OF_ONE_FUNCTION = ["source", "caller-callee"];
/** @type {Record<string, string[]>} */
const VIEWS_OF = {
  function: [...OF_ONE_FUNCTION, "instructions"],
  line: ["instructions"],
  root: ["call-tree", "flame"],
};

let latest = 0;
let drawnFor = "";

function switchTheme() {
  const isDark = getComputedStyle(document.body).getPropertyValue("--is-dark") === "1";
  document.documentElement.dataset.theme = isDark ? "light" : "dark";
  redrawCanvases();
}

function redrawCanvases() {
  for (const target of document.querySelectorAll(".drawn"))
    target.dispatchEvent(new Event("redraw"));
}

/**
 * @param {About} about
 * @param {Asked} asked
 */
function drawHeader(about, asked) {
  const command = about.command.join(" ");
  const isOfOneMethod = about.views.some(({ name, method }) => name === asked.view && method);
  document.title = `${titleOf(asked.view)} · ${command} · Cutaway`;
  fill(
    byId("header"),
    element("h1", {}, "Cutaway"),
    button("←", () => history.back(), { ariaLabel: "Previous", title: "Previous" }),
    button("→", () => history.forward(), { ariaLabel: "Next", title: "Next" }),
    element("code", { title: command }, command),
    chooser("Method", "method", about.methods, asked.method, {
      resource: null,
      type: null,
      event: null,
      ...(isOfOneMethod && { view: "summary" }),
    }),
    about.events?.length
      ? chooser("Event", "event", ["", ...about.events], asked.event ?? "")
      : null,
    chooser("Frames", "frames", about.frames, asked.frames),
    button("◐", switchTheme, { ariaLabel: "Light or dark", title: "Light or dark" }),
  );
  const flame = { name: "flame", meaning: "The call tree, with widths for cost", method: null };
  const views = about.has_flame ? about.views.toSpliced(1, 0, flame) : about.views;
  const tabs = views.map(({ name, meaning, method }) => {
    const href = addressWith({
      view: name,
      ...(method && method !== asked.method && { method, resource: null, type: null }),
    });
    const ariaCurrent = name === asked.view ? "page" : null;
    return element("a", { id: `tab-${name}`, href, title: meaning, ariaCurrent }, titleOf(name));
  });
  fill(byId("tabs"), ...tabs);
}

/**
 * @param {Asked} asked
 * @param {Asked} labels
 */
function drawCrumbs(asked, labels) {
  const applying = Object.keys(VIEWS_OF).filter((key) => VIEWS_OF[key].includes(asked.view));
  const crumbs = [...FILTERS, ...applying].flatMap((key) => {
    if (!(key in asked)) return [];
    const isTime = key === "from" || key === "to";
    const label = isTime
      ? format(Number(asked[key]) * 1e9, "nanoseconds")
      : (labels[key] ?? asked[key]);
    const remove = () =>
      go({ [key]: null, ...(key === "function" && { view: "functions", line: null }) });
    const close = button("×", remove, { id: "", ariaLabel: `Remove the ${key} filter` });
    return [span("crumb", span("dim", `${key} `), element("span", { title: label }, label), close)];
  });
  const clear = () =>
    go(Object.fromEntries([...FILTERS, "root", "line", "span"].map((key) => [key, null])));
  fill(byId("crumbs"), ...crumbs, crumbs.length > 1 && button("Clear filters", clear));
}

/** @param {Asked} asked */
async function loadPane(asked) {
  if (OF_ONE_FUNCTION.includes(asked.view) && !asked.function) {
    const { sort: _, search: __, top: ___, ...plain } = asked;
    const { rows } = await ask("table", { ...plain, view: "functions", count: "50" });
    const heaviest = rows.find((row) => row.function_role === "user") ?? rows[0];
    if (!heaviest) throw new Error("Nothing matches these filters.");
    asked.function = `#${heaviest.function_id}`;
  }
  return (asked.view === "summary" ? summaryPane : asked.view === "flame" ? flamePane : tablePane)(
    asked,
  );
}

/** @param {About} about */
async function draw(about) {
  /** @type {Asked} */
  const asked = {
    view: about.views[0].name,
    method: about.methods[0],
    frames: about.frames[0],
    ...state(),
  };
  const { wait: _, span: __, rows: ___, ...decisive } = asked;
  const isSamePane =
    drawnFor === JSON.stringify(decisive) && (asked.wait !== undefined || !byId("wait").hidden);
  const turn = ++latest;
  drawnFor = JSON.stringify(decisive);
  document.querySelector(".tip")?.remove();
  drawHeader(about, asked);
  if (!isExported) showWait();
  if (!isSamePane) await drawPane(asked, turn);
  if (!isExported && !about.is_diff && turn === latest) showTimeline(asked.method);
}

/**
 * @param {Asked} asked
 * @param {number} turn
 */
async function drawPane(asked, turn) {
  const pane = await loadPane(asked).catch(problem);
  const labels = await ask("labels", asked).catch(() => ({}));
  if (turn !== latest) return;
  drawCrumbs(asked, labels);
  fill(byId("selection"));
  fill(byId("totals"), !(pane instanceof HTMLElement) && `Total: ${describeTotals(pane.table)}`);
  if (pane instanceof HTMLElement) return fill(byId("pane"), pane);
  const hadFocus = byId("pane").contains(document.activeElement);
  fill(byId("pane"), ...pane.children, ...pane.table.warnings.map((text) => box("warning", text)));
  pane.show?.();
  if (hadFocus && document.activeElement === document.body)
    /** @type {HTMLElement | null} */ (document.querySelector(".grid"))?.focus();
}

try {
  const [about] = await Promise.all([ask("about"), recallColumns()]);
  FILTERS.push(...about.filters);
  addEventListener("hashchange", () => draw(about));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawCanvases);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    document.getElementById("search")?.focus();
  });
  await draw(about);
} catch (error) {
  fill(byId("pane"), problem(error));
}
