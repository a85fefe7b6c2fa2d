// The page's whole state is in its address, so the browser's history is Previous and Next.

/** These name rows or boxes of one table, so they mean nothing once that has changed. */
const OF_THE_TABLE = ["open", "rows", "zoom", "scroll"];
/** These only say how a store's chart is shown. */
export const OF_THE_CHART = ["shown", "by", "amount", "drag"];
/** These leave the table as it is. */
const KEEP_THE_TABLE = [...OF_THE_TABLE, "sort", "wait", "window", "zone", ...OF_THE_CHART];
/** These belong to one tab, and no other tab gets them. */
const OF_THE_TAB = ["sort", "search", "line", "within", "top", "lines", "asm"];

/** @type {string | undefined} */
let shownAddress;

/** @returns {Asked} */
export const state = (address = location.hash) =>
  Object.fromEntries(new URLSearchParams(address.slice(1)));

/**
 * @param {Asked} asked
 * @param {string[]} keys
 */
export const without = (asked, ...keys) =>
  Object.fromEntries(Object.entries(asked).filter(([key]) => !keys.includes(key)));

/** @param {Changes} changes */
export function addressWith(changes) {
  const before = state();
  const isOtherTab = "view" in changes && changes.view !== before.view;
  const isOtherTable = Object.keys(changes).some((key) => !KEEP_THE_TABLE.includes(key));
  const dropped = [...(isOtherTable ? OF_THE_TABLE : []), ...(isOtherTab ? OF_THE_TAB : [])];
  // The timeline goes to a span that is chosen, wherever it was.
  if ("span" in changes) dropped.push("window");
  const asked = new URLSearchParams(without(before, ...dropped));
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === undefined || value === false || value === "") asked.delete(key);
    else asked.set(key, value === true ? "1" : String(value));
  }
  return `#${asked}`;
}

/**
 * With no step in the history, and nothing drawn.
 * @param {Asked} asked
 */
export const setAddress = (asked) =>
  history.replaceState(null, "", `#${new URLSearchParams(asked)}`);

/** The pane on the page is now the one that the address names. */
export function markShown() {
  shownAddress = location.hash;
}

/**
 * Whether the pane on the page is the one that the address names, these keys aside.
 * @param {string[]} keys
 */
export function isShownBut(...keys) {
  const rest = (/** @type {string} */ address) => JSON.stringify(without(state(address), ...keys));
  return shownAddress !== undefined && rest(shownAddress) === rest(location.hash);
}

/**
 * Changes the address without a step in the history, and without drawing anew. A pane that is
 * about to be replaced has no say in the next one's address.
 * @param {Changes} changes
 */
export function note(changes) {
  if (location.hash !== shownAddress) return;
  history.replaceState(null, "", addressWith(changes));
  markShown();
}

/** @param {Changes} changes */
export function go(changes) {
  location.hash = addressWith(changes);
}
