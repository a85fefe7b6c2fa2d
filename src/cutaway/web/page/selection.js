// A pane's selected rows, and what can be done with them. They lie in one of its grids.
import { ask, isExported } from "./ask.js";
import { shownColumns } from "./columns.js";
import { byId, element, fill, span } from "./dom.js";
import { counted, format, packed, unpacked } from "./format.js";
import { Refusal } from "./problems.js";
import { note, state, without } from "./state.js";

/** @typedef {import("./grid.js").Grid} Grid */

const LONGEST_IN_ADDRESS = 4000;

export class Selection {
  /** @type {Set<number>} */
  ids = new Set();
  /** @type {Grid[]} */
  #grids = [];
  /** @type {Grid | undefined} */
  #grid;

  /**
   * Takes up the address's rows, or else the one that a link asked for.
   * @param {Grid[]} grids
   */
  restore(grids) {
    const { wanted_row: wanted } = grids[0].table;
    const asked = new Set(unpacked(state().rows ?? String(wanted ?? "")));
    this.#grids = grids;
    this.#grid = grids.find((grid) => grid.ids.some((id) => asked.has(id)));
    this.ids = new Set(this.#grid?.ids.filter((id) => asked.has(id)));
    this.#showTotals();
  }

  /**
   * @param {Grid} grid
   * @param {number[]} ids
   */
  set(grid, ids) {
    this.#grid = grid;
    this.ids = new Set(ids);
    const rows = packed(ids);
    note({ rows: rows.length <= LONGEST_IN_ADDRESS && rows });
    for (const each of this.#grids) each.drawRows();
    this.#showTotals();
  }

  async #showTotals() {
    const [grid, ids, footer] = [this.#grid, this.ids, byId("selection")];
    const count = element("b", {}, `${counted(ids.size, "row")} selected`);
    fill(footer, ids.size > 0 && count);
    if (!grid || !ids.size || isExported) return;
    const { parts } = await ask("selected", { ...grid.asked, rows: packed(ids) });
    const figures = parts.slice(0, 8).map(({ name, title, unit, value }) => {
      const total = grid.table.totals[name.replace(/^(in|ex)clusive_/, "")];
      const share = total ? ` (${format((100 * value) / total, "percent")})` : "";
      return span("", span("dim", `${title} `), format(value, unit) + share);
    });
    // Anything newer has taken the count out of the footer, and then this adds nothing to it.
    count.after(...figures);
  }

  /** What asks for the rows of all the grids. */
  get #whole() {
    return without(this.#grids[0].asked, "part");
  }

  /** The selected rows, or else all. */
  async copy() {
    if (isExported) return;
    const columns = shownColumns(this.#grids[0].table).map((column) => column.name);
    const asked =
      this.#grid && this.ids.size ? { ...this.#grid.asked, rows: packed(this.ids) } : this.#whole;
    const { text } = await ask("text", { ...asked, columns: columns.join(","), separator: "\t" });
    await navigator.clipboard.writeText(text).catch(() => {
      throw new Refusal("The browser did not allow copying. Try again, or save as CSV.");
    });
    document.getElementById("copied")?.remove();
    byId("selection").append(element("span", { id: "copied", className: "dim" }, "Copied."));
  }

  async saveCsv() {
    const { view, columns } = this.#grids[0].table;
    const names = columns.map((column) => column.name).join(",");
    const { text } = await ask("text", { ...this.#whole, columns: names });
    const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    element("a", { href, download: `${view}.csv` }).click();
    URL.revokeObjectURL(href);
  }
}
