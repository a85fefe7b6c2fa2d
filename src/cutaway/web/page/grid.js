// A table of any length, of which the page holds only the rows in sight.
import { whyEmpty } from "./about.js";
import { ask } from "./ask.js";
import { cellOf, pinnedAmong, widthOf } from "./cells.js";
import { moveColumn, showColumnMenu, shownColumns } from "./columns.js";
import { box, element, fill } from "./dom.js";
import { drill, showRowMenu } from "./drill.js";
import { packed, unpacked } from "./format.js";
import { go, note } from "./state.js";

/** @typedef {import("./selection.js").Selection} Selection */

const ROW_HEIGHT = 24;
const PAGE_ROWS = 100;
const MOST_PAGES = 8;

/** An index is a row's place on the page. Whatever outlasts a redraw goes by its id. */
export class Grid {
  /** @type {Map<number, Row[]>} */
  #pages = new Map();
  /** @type {number[]} */
  ids = [];
  #cursor = 0;
  #anchor = 0;
  #head = element("div", { className: "head", role: "row" });
  #body = box("rows");
  #selection;
  /** Each change of the open rows begins where the last one ended. */
  #reopening = Promise.resolve();

  /**
   * @param {Asked} asked
   * @param {Selection} selection
   */
  static async load(asked, selection) {
    return new Grid(asked, await ask("table", { ...asked, count: String(PAGE_ROWS) }), selection);
  }

  /**
   * @param {Asked} asked
   * @param {Table} table
   * @param {Selection} selection
   */
  constructor(asked, table, selection) {
    this.asked = asked;
    this.table = table;
    this.#selection = selection;
    this.#list(table);
    const properties = { id: `grid${asked.part ?? ""}`, className: "grid", tabIndex: 0 };
    this.element = element(
      "div",
      { ...properties, role: table.is_tree ? "treegrid" : "grid" },
      this.#head,
      this.#body,
    );
    this.element.ariaMultiSelectable = "true";
    this.element.onscroll = () => this.drawRows();
    this.element.onkeydown = (event) => {
      if (event.target === this.element) this.#onKey(event);
    };
    this.#body.onclick = (event) => this.#onRow(event, (index) => this.#onClick(event, index));
    this.#body.ondblclick = (event) =>
      this.#onRow(event, (index) => this.#isTwisty(event) || this.#drill(index));
    this.#body.oncontextmenu = (event) =>
      this.#onRow(event, (index) => showRowMenu(event, asked.view, this.#row(index) ?? {}));
    const redraw = () =>
      this.element.isConnected ? this.#draw() : removeEventListener("columns", redraw);
    addEventListener("columns", redraw);
    new ResizeObserver(() => this.drawRows()).observe(this.element);
  }

  /** @param {Table} table */
  #list(table) {
    this.table = table;
    this.ids = unpacked(table.listed);
    this.#pages = new Map([[0, table.rows]]);
  }

  /** Once it is on the page. */
  show() {
    const selected = this.ids.findIndex((id) => this.#selection.ids.has(id));
    this.#cursor = this.#anchor = Math.max(selected, 0);
    this.#draw();
    this.element.scrollTop = this.#cursor * ROW_HEIGHT - this.element.clientHeight / 2;
  }

  /** Takes the keyboard, on its first row if none is selected. */
  enter() {
    this.element.focus();
    if (!this.#selection.ids.size) this.#moveTo(0, "only");
  }

  /** @param {number} index */
  #row(index) {
    return this.#pages.get(Math.floor(index / PAGE_ROWS))?.[index % PAGE_ROWS];
  }

  #draw() {
    const columns = shownColumns(this.table);
    const widths = columns.map((column) => widthOf(column, this.table.view));
    this.element.style.setProperty("--columns", widths.join(" "));
    fill(this.#head, ...this.#pinned(columns, (column, place) => this.#heading(column, place)));
    this.#body.replaceChildren();
    this.drawRows();
  }

  /**
   * An element for each column. The name's stays in sight as the others scroll.
   * @param {Column[]} columns
   * @param {(column: Column, position: number) => HTMLElement} make
   */
  #pinned(columns, make) {
    const [made, pinned] = [columns.map(make), pinnedAmong(columns)];
    made[columns.findIndex((column) => column.name === pinned)]?.classList.add("pinned");
    return made;
  }

  /**
   * @param {Column} column
   * @param {number} position
   */
  #heading(column, position) {
    const [sorted, direction] = (this.table.sort ?? "").split(":");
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
    heading.onclick = () =>
      go({
        sort: column.name + (ascends ? ":asc" : ""),
        ...(this.table.is_cut_by_sort && { rows: null }),
      });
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

  drawRows() {
    const count = this.ids.length;
    this.element.ariaRowCount = String(count);
    this.#body.style.height = `${Math.max(count, 1) * ROW_HEIGHT}px`;
    if (!count)
      return fill(this.#body, box("empty", this.asked.part ? "None" : whyEmpty(this.asked)));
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
      row.ariaSelected = String(this.#selection.ids.has(this.ids[index]));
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
    const row = element(
      "div",
      properties,
      ...this.#pinned(columns, (column) => cellOf(cells, column)),
    );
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
    const pages = this.#pages;
    if (pages.has(page)) return;
    pages.set(page, []);
    if (pages.size > MOST_PAGES) pages.delete([...pages.keys()][0]);
    const window = { start: String(page * PAGE_ROWS), count: String(PAGE_ROWS) };
    pages.set(page, (await ask("table", { ...this.asked, ...window })).rows);
    this.drawRows();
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
    if (!this.ids.length) return;
    this.#cursor = Math.max(Math.min(index, this.ids.length - 1), 0);
    if (selecting !== "extend") this.#anchor = this.#cursor;
    this.#scrollTo(this.#cursor);
    const [first, last] = [this.#anchor, this.#cursor].sort((a, b) => a - b);
    const isSelected = (/** @type {number} */ id) =>
      this.#selection.ids.has(id) !== (id === this.ids[this.#cursor]);
    if (selecting === "none") this.drawRows();
    else if (selecting === "toggle") this.#selection.set(this, this.ids.filter(isSelected));
    else this.#selection.set(this, this.ids.slice(first, last + 1));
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
    this.#reopen(async () => {
      const turned = new Set(unpacked(this.asked.open));
      if (!turned.delete(row.row)) turned.add(row.row);
      return packed(turned);
    });
  }

  expandHotPath() {
    this.element.focus();
    const rows = packed(this.#selection.ids);
    this.#reopen(async () => (await ask("hot_path", { ...this.asked, rows })).open);
  }

  /** @param {() => Promise<string>} findOpen */
  async #reopen(findOpen) {
    const done = this.#reopening.then(async () => {
      const asked = { ...this.asked, open: await findOpen() };
      const table = await ask("table", { ...asked, count: String(PAGE_ROWS) });
      if (!this.element.isConnected) return;
      const cursor = this.ids[this.#cursor];
      this.asked = asked;
      this.#list(table);
      this.#cursor = this.#anchor = Math.max(this.ids.indexOf(cursor), 0);
      note({ open: asked.open });
      this.#draw();
      this.#selection.set(
        this,
        this.ids.filter((id) => this.#selection.ids.has(id)),
      );
    });
    this.#reopening = done.catch(() => {});
    await done;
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
      showRowMenu(
        { clientX: left + 300, clientY: bottom },
        this.asked.view,
        this.#row(this.#cursor) ?? {},
      );
    };
    /** @type {Record<string, false | (() => unknown)>} */
    const actions = {
      ArrowDown: () => move(this.ids.some((id) => this.#selection.ids.has(id)) ? 1 : 0),
      ArrowUp: () => move(-1),
      PageDown: () => move(sight),
      PageUp: () => move(-sight),
      Home: () => move(-this.ids.length),
      End: () => move(this.ids.length),
      ArrowRight: this.table.is_tree && (() => this.#setOpen(true)),
      ArrowLeft: this.table.is_tree && (() => this.#setOpen(false)),
      Enter: () => this.#drill(this.#cursor),
      " ": () => this.#moveTo(this.#cursor, "toggle"),
      ContextMenu: menu,
      F10: event.shiftKey && menu,
      c: isCommand && (() => this.#selection.copy()),
      a: isCommand && (() => this.#selection.set(this, this.ids)),
    };
    const action = !event.altKey && actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
