// Which columns each view shows, and the menu that changes that.
import { ask } from "./ask.js";
import { button, element, showMenu } from "./dom.js";
import { state } from "./state.js";

/** @type {Asked} */
let remembered = {};

export async function recallColumns() {
  remembered = await ask("columns");
}

/** @param {Description} table */
const keyOf = (table) =>
  [table.method, state().view, state().top, state().asm].filter(Boolean).join(" ");

/** @param {Description} table */
export function shownColumns(table) {
  const among = (/** @type {string[]} */ names) =>
    names.flatMap((name) => table.columns.filter((column) => column.name === name));
  const chosen = among(remembered[keyOf(table)]?.split(",") ?? []);
  return chosen.length ? chosen : among(table.screen_columns);
}

/**
 * @param {Description} table
 * @param {string[]} names
 */
function remember(table, names) {
  remembered[keyOf(table)] = names.join(",");
  ask("columns", { [keyOf(table)]: names.join(",") }, "PUT");
  dispatchEvent(new Event("columns"));
}

/**
 * @param {Description} table
 * @param {string} name
 * @param {number} position
 */
export function moveColumn(table, name, position) {
  const others = shownColumns(table).flatMap((column) =>
    column.name === name ? [] : [column.name],
  );
  remember(table, others.toSpliced(position, 0, name));
}

/**
 * @param {{ clientX: number, clientY: number }} place
 * @param {Description} table
 * @param {Column} [clicked]
 */
export function showColumnMenu(place, table, clicked) {
  const names = () => shownColumns(table).map((column) => column.name);
  const position = names().indexOf(clicked?.name ?? "");
  /** @param {Column} column */
  const toggle = (column) => {
    const without = names().filter((name) => name !== column.name);
    const firstText = shownColumns(table).findIndex((each) => each.unit === "text");
    if (names().includes(column.name)) remember(table, without);
    else
      moveColumn(
        table,
        column.name,
        column.unit === "text" || firstText < 0 ? Infinity : firstText,
      );
  };
  showMenu(
    place,
    clicked &&
      button("Move left", () => moveColumn(table, clicked.name, position - 1), {
        disabled: !position,
      }),
    clicked && button("Move right", () => moveColumn(table, clicked.name, position + 1)),
    clicked && button("Remove column", () => toggle(clicked), { disabled: names().length === 1 }),
    button("Reset columns", () => remember(table, [])),
    element("hr"),
    ...table.columns.map((column) =>
      element(
        "label",
        { title: column.meaning },
        element("input", {
          type: "checkbox",
          checked: names().includes(column.name),
          onchange: () => toggle(column),
        }),
        column.title,
      ),
    ),
  );
}
