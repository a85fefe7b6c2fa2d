// What can be done with a grid's selected rows.
import { ask, isExported } from "./ask.js";
import { shownColumns } from "./columns.js";
import { byId, element, fill, span } from "./dom.js";
import { counted, format, packed } from "./format.js";

/** @typedef {import("./grid.js").Grid} Grid */

let latest = 0;

/**
 * @param {Grid} grid
 * @param {Set<number>} rows
 */
export async function showSelection(grid, rows) {
  const turn = ++latest;
  const { parts } =
    rows.size && !isExported
      ? await ask("selected", { ...grid.asked, rows: packed(rows) })
      : { parts: [] };
  if (turn !== latest || !grid.element.isConnected) return;
  const figures = parts.slice(0, 8).map(({ name, title, unit, value }) => {
    const total = grid.table.totals[name.replace(/^(in|ex)clusive_/, "")];
    const share = total ? ` (${format((100 * value) / total, "percent")})` : "";
    return span("", span("dim", `${title} `), format(value, unit) + share);
  });
  fill(
    byId("selection"),
    rows.size > 0 && element("b", {}, `${counted(rows.size, "row")} selected`),
    ...figures,
  );
}

/**
 * @param {Grid} grid
 * @param {Asked} more
 */
async function textOf(grid, more) {
  const columns = shownColumns(grid.table).map((column) => column.name);
  return (await ask("text", { ...grid.asked, columns: columns.join(","), ...more })).text;
}

/**
 * The selected rows, or else all.
 * @param {Grid} grid
 */
export async function copyRows(grid) {
  if (isExported) return;
  const rows = /** @type {Asked} */ (grid.selected.size ? { rows: packed(grid.selected) } : {});
  await navigator.clipboard.writeText(await textOf(grid, { separator: "\t", ...rows }));
  byId("selection").append(span("dim", "Copied."));
}

/** @param {Grid} grid */
export async function saveCsv(grid) {
  const { part: _, ...whole } = grid.asked;
  const columns = grid.table.columns.map((column) => column.name).join(",");
  const href = URL.createObjectURL(new Blob([(await ask("text", { ...whole, columns })).text]));
  element("a", { href, download: `${grid.asked.view}.csv` }).click();
  URL.revokeObjectURL(href);
}
