// The views that are one grid, or three.
import { about, viewNamed } from "./about.js";
import { isExported } from "./ask.js";
import { showColumnMenu } from "./columns.js";
import { box, button, element, fill, span } from "./dom.js";
import { counted } from "./format.js";
import { Grid } from "./grid.js";
import { Selection } from "./selection.js";
import { state, without } from "./state.js";
import { filterToggles, searchBox, toggle } from "./toolbar.js";

/** @type {Asked} */
const PARTS = { 1: "Called by", 0: "Current function", 2: "Calls" };

/**
 * @param {Asked} asked
 * @param {Selection} selection
 */
async function loadGrids(asked, selection) {
  if (asked.view !== "caller-callee") return [await Grid.load(asked, selection)];
  const grids = await Promise.all(
    ["1", "0", "2"].map((part) =>
      Grid.load({ ...(part === "0" ? without(asked, "search") : asked), part }, selection),
    ),
  );
  // They share the first one's headings.
  for (const { element: moved } of grids)
    moved.addEventListener("scroll", () => {
      for (const { element: other } of grids)
        if (other.scrollLeft !== moved.scrollLeft) other.scrollLeft = moved.scrollLeft;
    });
  return grids;
}

/** @param {Grid} grid */
function framed({ asked: { part }, element: rows }) {
  return box(`part part-${part}`, part && element("h2", {}, PARTS[part]), rows);
}

/** @param {Grid[]} grids */
function describeCount([{ table, ids }, ...others]) {
  if (table.left_out && table.is_tree) return "The lightest rows are only in the CSV";
  if (table.left_out) return `${counted(table.left_out, "more row")} left out`;
  return !others.length && !table.is_tree && counted(ids.length, "row");
}

/**
 * @param {Asked} asked
 * @returns {Promise<Pane>}
 */
export async function tablePane(asked) {
  const selection = new Selection();
  let grids = await loadGrids(asked, selection);
  const { view } = asked;
  const { table } = grids[0];
  const holder = box("grids", ...grids.map(framed));
  const count = span("dim count");
  const show = () => {
    selection.restore(grids);
    for (const grid of grids) grid.show();
    fill(count, describeCount(grids));
  };
  const search = async () => {
    const { search = "" } = state();
    const found = await loadGrids({ ...without(asked, "open"), search }, selection);
    if (search !== (state().search ?? "") || !holder.isConnected) return;
    grids = found;
    fill(holder, ...grids.map(framed));
    show();
  };
  const columns = button("Columns", () => {
    const { left, bottom } = columns.getBoundingClientRect();
    showColumnMenu({ clientX: left, clientY: bottom }, table);
  });
  const hasThreads = about.has_stacks && viewNamed("threads");
  const serverTools = [
    view === "call-tree" && button("Expand hot path", () => grids[0].expandHotPath()),
    view === "call-tree" && toggle("Invert", "invert"),
    ["functions", "modules"].includes(view) &&
      hasThreads &&
      toggle("Three heaviest threads", "top"),
    view === "modules" && toggle("By package", "package"),
    view === "modules" && viewNamed("lines") && toggle("Lines and instructions", "lines"),
    view === "source" && viewNamed("instructions") && toggle("Instructions", "asm"),
  ];
  const tools = box(
    "toolbar",
    searchBox(search, () => grids.find((grid) => grid.ids.length)?.enter()),
    ...(isExported || about.is_diff ? [] : serverTools),
    ...filterToggles(asked),
    view === "source" &&
      span("heading", `${table.facts.function}  `, span("dim", table.facts.location)),
    count,
    columns,
    !isExported && button("Copy", () => selection.copy()),
    !isExported && button("CSV", () => selection.saveCsv()),
  );
  return { table, children: [tools, holder], show };
}
