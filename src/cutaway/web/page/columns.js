// Which columns each view shows, and the menu that changes that.
import { ask } from "./ask.js";
import { button, element, showMenu } from "./dom.js";

/** @type {Asked} */
let remembered = {};
/** @type {Promise<unknown>} One choice at a time, or an older one could arrive last. */
let saving = Promise.resolve();

export async function recallColumns() {
  remembered = await ask("columns");
}

/** @param {Description} table */
const keyOf = (table) =>
  [table.facts.is_diff && "diff", table.method, table.view].filter(Boolean).join(" ");

/**
 * A choice is kept as its difference from the usual columns, which vary with the event and the
 * toggles: `+name` was added, `-name` removed, and a plain name only gives the order.
 * @param {Description} table
 */
const wordsOf = (table) => remembered[keyOf(table)]?.split(",").filter(Boolean) ?? [];

/** @param {string} word */
const nameIn = (word) => word.replace(/^[+-]/, "");

/** @param {Description} table */
export function shownColumns(table) {
  const [words, usual] = [wordsOf(table), table.screen_columns];
  const names = words.filter((word) => word[0] === "+" || usual.includes(word)).map(nameIn);
  usual.forEach((name, index) => {
    if (words.map(nameIn).includes(name)) return;
    const before = usual.slice(0, index).findLast((each) => names.includes(each)) ?? "";
    names.splice(names.indexOf(before) + 1, 0, name);
  });
  const among = (/** @type {string[]} */ wanted) =>
    wanted.flatMap((name) => table.columns.filter((column) => column.name === name));
  return among(names).length ? among(names) : among(usual);
}

/**
 * @param {Description} table
 * @param {string[]} words
 */
function keep(table, words) {
  // An empty value would not reach the server.
  remembered[keyOf(table)] = words.join(",") || ",";
  dispatchEvent(new Event("columns"));
  const choice = { [keyOf(table)]: remembered[keyOf(table)] };
  saving = saving.catch(() => {}).then(() => ask("columns", choice));
}

/**
 * @param {Description} table
 * @param {string[]} names
 */
function remember(table, names) {
  const [before, usual] = [wordsOf(table), table.screen_columns];
  const isAdded = (/** @type {string} */ name) =>
    !usual.includes(name) || before.includes(`+${name}`);
  const decided = [...names, ...usual, ...shownColumns(table).map((column) => column.name)];
  keep(table, [
    ...names.map((name) => (isAdded(name) ? `+${name}` : name)),
    ...usual.filter((name) => !names.includes(name)).map((name) => `-${name}`),
    ...before.filter((word) => word !== nameIn(word) && !decided.includes(nameIn(word))),
  ]);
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
    button("Reset columns", () => keep(table, [])),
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
