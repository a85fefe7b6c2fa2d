// A table of any length, of which the page holds only the rows in sight.
import { ask } from "./ask.js";
import { cellOf, widthOf } from "./cells.js";
import { moveColumn, showColumnMenu, shownColumns } from "./columns.js";
import { box, element, fill, problem } from "./dom.js";
import { drill, showRowMenu } from "./drill.js";
import { packed, unpacked } from "./format.js";
import { copyRows, showSelection } from "./selection.js";
import { go, note, state } from "./state.js";

const ROW_HEIGHT = 24;
const PAGE_ROWS = 100;
const MOST_PAGES = 8;

export class Grid {
  /** @type {Map<number, Row[]>} */
  #pages = new Map();
  /** @type {Set<number>} */
  #selected = new Set();
  #cursor = 0;
  #anchor = 0;
  #head = element("div", { className: "head", role: "row" });
  #body = box("rows");

  /** @param {Asked} asked */
  static async load(asked) {
    const { rows: _, wait: __, ...question } = asked;
    return new Grid(question, await ask("table", { ...question, count: String(PAGE_ROWS) }));
  }

  /**
   * @param {Asked} asked
   * @param {Table} table
   */
  constructor(asked, table) {
    this.asked = asked;
    this.table = table;
    this.#pages.set(0, table.rows);
    const properties = { id: `grid${asked.part ?? ""}`, className: "grid", tabIndex: 0 };
    this.element = element(
      "div",
      { ...properties, role: table.is_tree ? "treegrid" : "grid" },
      this.#head,
      this.#body,
    );
    this.element.ariaMultiSelectable = "true";
    this.element.onscroll = () => this.#drawRows();
    this.element.onkeydown = (event) => {
      if (event.target === this.element) this.#onKey(event);
    };
    this.#body.onclick = (event) => this.#onRow(event, (index) => this.#onClick(event, index));
    this.#body.ondblclick = (event) =>
      this.#onRow(event, (index) => this.#isTwisty(event) || this.#drill(index));
    this.#body.oncontextmenu = (event) =>
      this.#onRow(event, (index) => showRowMenu(event, this.#row(index) ?? {}));
    if (state().part === asked.part) this.#selected = new Set(unpacked(state().rows, table.count));
    this.#cursor = this.#anchor = [...this.#selected][0] ?? 0;
    const redraw = () =>
      this.element.isConnected ? this.#draw() : removeEventListener("columns", redraw);
    addEventListener("columns", redraw);
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  /** Once it is on the page. */
  show() {
    this.#draw();
    if (!this.#selected.size) return;
    this.#scrollTo(this.#cursor);
    showSelection(this, this.#selected);
  }

  get selected() {
    return this.#selected;
  }

  /** @param {number} index */
  #row(index) {
    return this.#pages.get(Math.floor(index / PAGE_ROWS))?.[index % PAGE_ROWS];
  }

  #draw() {
    const columns = shownColumns(this.table);
    this.element.style.setProperty("--columns", columns.map(widthOf).join(" "));
    fill(this.#head, ...columns.map((column, position) => this.#heading(column, position)));
    this.#body.replaceChildren();
    this.#drawRows();
  }

  /**
   * @param {Column} column
   * @param {number} position
   */
  #heading(column, position) {
    const [sorted, direction] = (this.asked.sort ?? this.table.sort ?? "").split(":");
    const isText = column.unit === "text";
    const ascends = sorted === column.name ? direction !== "asc" : isText;
    const heading = element(
      "button",
      {
        id: `${this.element.id}-${column.name}`,
        className: isText ? "text" : "number",
        role: "columnheader",
        title: `${column.meaning}.\nColumn name: ${column.name}`,
        ariaSort: sorted !== column.name ? null : direction === "asc" ? "ascending" : "descending",
        draggable: true,
      },
      column.title,
    );
    heading.onclick = () => go({ sort: column.name + (ascends ? ":asc" : "") });
    heading.oncontextmenu = (event) => {
      event.preventDefault();
      showColumnMenu(event, this.table, column);
    };
    heading.ondragstart = (event) => event.dataTransfer?.setData("column", column.name);
    heading.ondragover = (event) => event.preventDefault();
    heading.ondrop = (event) =>
      moveColumn(this.table, event.dataTransfer?.getData("column") ?? "", position);
    return heading;
  }

  #drawRows() {
    const { count } = this.table;
    this.element.ariaRowCount = String(count);
    this.#body.style.height = `${Math.max(count, 1) * ROW_HEIGHT}px`;
    if (!count)
      return fill(
        this.#body,
        box("empty", this.asked.part ? "None" : "Nothing matches these filters."),
      );
    const first = Math.max(Math.floor(this.element.scrollTop / ROW_HEIGHT) - 4, 0);
    const end = Math.min(first + Math.ceil(this.element.clientHeight / ROW_HEIGHT) + 8, count);
    // Rows that stay are kept, or the second click of a double-click would land on a new element.
    const drawn = new Map(
      [...this.#body.children].map((row) => [Number(row.ariaRowIndex) - 1, row]),
    );
    for (const [index, row] of drawn) if (index < first || index >= end) row.remove();
    const columns = shownColumns(this.table);
    for (let index = first; index < end; index++) {
      const cells = this.#row(index);
      if (!cells) this.#fetch(Math.floor(index / PAGE_ROWS));
      const row =
        drawn.get(index) ??
        (cells && this.#body.appendChild(this.#rowElement(index, cells, columns)));
      if (!row) continue;
      row.ariaSelected = String(this.#selected.has(index));
      row.classList.toggle("cursor", index === this.#cursor);
    }
    this.element.setAttribute("aria-activedescendant", `${this.element.id}-${this.#cursor}`);
  }

  /**
   * @param {number} index
   * @param {Row} cells
   * @param {Column[]} columns
   */
  #rowElement(index, cells, columns) {
    const properties = {
      id: `${this.element.id}-${index}`,
      className: "row",
      role: "row",
      ariaRowIndex: index + 1,
    };
    const row = element("div", properties, ...columns.map((column) => cellOf(cells, column)));
    row.style.top = `${index * ROW_HEIGHT}px`;
    if (typeof cells.is_open === "boolean") row.ariaExpanded = String(cells.is_open);
    if (cells.tokens) {
      const share = `inclusive_${Object.keys(this.table.totals)[0]}_pct`;
      const hottest = Math.max(...this.table.rows.map((each) => each[share]), cells[share], 1e-9);
      row.style.setProperty("--heat", `${Math.sqrt(cells[share] / hottest) * 100}%`);
    }
    return row;
  }

  /** @param {number} page */
  async #fetch(page) {
    if (this.#pages.has(page)) return;
    this.#pages.set(page, []);
    if (this.#pages.size > MOST_PAGES) this.#pages.delete([...this.#pages.keys()][0]);
    try {
      const window = { start: String(page * PAGE_ROWS), count: String(PAGE_ROWS) };
      this.#pages.set(page, (await ask("table", { ...this.asked, ...window })).rows);
      this.#drawRows();
    } catch (error) {
      this.element.replaceWith(problem(error));
    }
  }

  /**
   * @param {MouseEvent} event
   * @param {(index: number) => unknown} act
   */
  #onRow(event, act) {
    const row = /** @type {Element} */ (event.target).closest(".row");
    event.preventDefault();
    if (row) act(Number(row.ariaRowIndex) - 1);
  }

  /** @param {MouseEvent} event */
  #isTwisty(event) {
    return /** @type {Element} */ (event.target).matches(".twisty");
  }

  /**
   * @param {MouseEvent} event
   * @param {number} index
   */
  #onClick(event, index) {
    this.#moveTo(
      index,
      event.shiftKey ? "extend" : event.ctrlKey || event.metaKey ? "toggle" : "only",
    );
    if (this.#isTwisty(event)) this.#setOpen(!this.#row(index)?.is_open);
  }

  /** @param {number} index */
  #drill(index) {
    const row = this.#row(index);
    if (row) drill(this.asked.view, row);
  }

  /**
   * @param {number} index
   * @param {"only" | "extend" | "toggle" | "none"} selecting
   */
  #moveTo(index, selecting) {
    this.#cursor = Math.max(Math.min(index, this.table.count - 1), 0);
    if (selecting !== "extend") this.#anchor = this.#cursor;
    if (selecting === "toggle")
      this.#selected.delete(this.#cursor) || this.#selected.add(this.#cursor);
    const ends = [this.#anchor, this.#cursor].sort((a, b) => a - b);
    if (selecting === "only" || selecting === "extend")
      this.#selected = new Set(unpacked(ends.join("-")));
    this.#scrollTo(this.#cursor);
    this.#announce();
  }

  #announce() {
    note({ rows: packed(this.#selected), part: this.asked.part });
    this.#drawRows();
    showSelection(this, this.#selected);
  }

  /** @param {number} index */
  #scrollTo(index) {
    const lowest = (index + 1) * ROW_HEIGHT + this.#head.offsetHeight - this.element.clientHeight;
    this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, lowest), index * ROW_HEIGHT);
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    const row = this.#row(this.#cursor);
    if (row?.is_open !== !isOpen) return;
    const others = unpacked(this.asked.open).filter((each) => each !== row.row);
    this.reopen(isOpen ? [...others, row.row] : others);
  }

  /** @param {number[]} open */
  async reopen(open) {
    this.asked = { ...this.asked, open: packed(open) };
    note({ open: this.asked.open });
    const page = Math.floor(this.#cursor / PAGE_ROWS);
    this.table = await ask("table", {
      ...this.asked,
      start: String(page * PAGE_ROWS),
      count: String(PAGE_ROWS),
    });
    this.#pages = new Map([[page, this.table.rows]]);
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const sight = Math.floor(this.element.clientHeight / ROW_HEIGHT) - 2;
    const isCommand = event.ctrlKey || event.metaKey;
    /** @param {number} step */
    const move = (step) =>
      this.#moveTo(this.#cursor + step, event.shiftKey ? "extend" : isCommand ? "none" : "only");
    const menu = () => {
      const { left, bottom } = (
        this.#body.querySelector(".cursor") ?? this.element
      ).getBoundingClientRect();
      showRowMenu({ clientX: left + 300, clientY: bottom }, this.#row(this.#cursor) ?? {});
    };
    /** @type {Record<string, false | (() => unknown)>} */
    const actions = {
      ArrowDown: () => move(this.#selected.size ? 1 : 0),
      ArrowUp: () => move(-1),
      PageDown: () => move(sight),
      PageUp: () => move(-sight),
      Home: () => move(-this.table.count),
      End: () => move(this.table.count),
      ArrowRight: this.table.is_tree && (() => this.#setOpen(true)),
      ArrowLeft: this.table.is_tree && (() => this.#setOpen(false)),
      Enter: () => this.#drill(this.#cursor),
      " ": () => this.#moveTo(this.#cursor, "toggle"),
      ContextMenu: menu,
      F10: event.shiftKey && menu,
      c: isCommand && (() => copyRows(this)),
      a:
        isCommand &&
        (() => {
          this.#selected = new Set(unpacked(`0-${this.table.count - 1}`));
          this.#announce();
        }),
    };
    const action = !event.altKey && actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
