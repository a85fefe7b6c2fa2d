// The views that are one grid, or three.
import { ask, isExported } from "./ask.js";
import { showColumnMenu } from "./columns.js";
import { box, button, byId, element, fill, problem, span } from "./dom.js";
import { counted, packed, unpacked } from "./format.js";
import { Grid } from "./grid.js";
import { copyRows, saveCsv } from "./selection.js";
import { state } from "./state.js";
import { searchBox, toggle } from "./toolbar.js";

const PARTS = { 1: "Called by", 0: "Current function", 2: "Calls" };

/** @param {Asked} asked */
function loadGrids(asked) {
  const { part: _, ...whole } = asked;
  const parts = asked.view === "caller-callee" ? ["1", "0", "2"] : [];
  const { search: __, ...unsearched } = whole;
  return Promise.all(
    parts.length
      ? parts.map((part) => Grid.load({ ...(part === "0" ? unsearched : whole), part }))
      : [Grid.load(whole)],
  );
}

/** @param {Grid} grid */
function framed(grid) {
  const part = /** @type {Asked} */ (PARTS)[grid.asked.part];
  return box(`part part-${grid.asked.part}`, part && element("h2", {}, part), grid.element);
}

/** @param {Grid} grid */
async function expandHotPath(grid) {
  const start = /** @type {Asked} */ (grid.selected.size ? { rows: packed(grid.selected) } : {});
  const { rows } = await ask("hot_path", { ...grid.asked, ...start });
  await grid.reopen([...unpacked(grid.asked.open), ...rows.slice(0, -1)]);
  grid.element.focus();
}

/**
 * @param {Asked} asked
 * @returns {Promise<import("./main.js").Pane>}
 */
export async function tablePane(asked) {
  let grids = await loadGrids(asked);
  const { view } = asked;
  const { table } = grids[0];
  const holder = box("grids", ...grids.map(framed));
  const count = span("dim count");
  const active = () => grids.find((grid) => grid.selected.size) ?? grids[grids.length - 1];
  const show = () => {
    for (const grid of grids) grid.show();
    const noun = table.sort ? "lighter row" : "more row";
    const leftOut = table.left_out ? `${counted(table.left_out, noun)} left out` : "";
    fill(
      count,
      leftOut || (grids.length === 1 && !table.is_tree && counted(grids[0].table.count, "row")),
    );
  };
  const search = async () => {
    const word = state().search;
    try {
      const found = await loadGrids({ ...state(), view, function: asked.function ?? "" });
      if (word !== state().search || !holder.isConnected) return;
      grids = found;
      fill(holder, ...grids.map(framed));
      fill(byId("selection"));
      show();
    } catch (error) {
      fill(holder, problem(error));
    }
  };
  const columns = button("Columns", () => {
    const { left, bottom } = columns.getBoundingClientRect();
    showColumnMenu({ clientX: left, clientY: bottom }, table);
  });
  const serverTools = [
    view === "call-tree" && button("Expand hot path", () => expandHotPath(grids[0])),
    view === "call-tree" && toggle("Invert", "invert"),
    ["functions", "modules"].includes(view) && toggle("Three heaviest threads", "top"),
    view === "modules" && toggle("By package", "package"),
    view === "modules" && toggle("Lines and instructions", "lines"),
    view === "source" && toggle("Instructions", "asm"),
    table.method === "contention" && toggle("Waits for work too", "waits"),
  ];
  const tools = box(
    "toolbar",
    searchBox(search),
    ...(isExported || table.facts.is_diff ? [] : serverTools),
    view === "source" &&
      span("heading", `${table.facts.function}  `, span("dim", table.facts.location)),
    count,
    columns,
    !isExported && button("Copy", () => copyRows(active())),
    !isExported && button("CSV", () => saveCsv(active())),
  );
  return { table, children: [tools, holder], show };
}
