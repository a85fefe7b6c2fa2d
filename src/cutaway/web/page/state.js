// The page's whole state is in its address, so the browser's history is Previous and Next.

/**
 * The keys of the filters, which the server tells at the start.
 * @type {string[]}
 */
export const FILTERS = [];

/** These go by position, so they mean nothing once the rows have changed. */
const OF_THE_ROWS = ["open", "rows", "zoom", "part"];
const KEEP_THE_ROWS = [...OF_THE_ROWS, "wait", "span"];

/** @returns {Asked} */
export const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {Changes} changes */
export function addressWith(changes) {
  const before = state();
  const asked = new URLSearchParams(before);
  const isOtherView = "view" in changes && changes.view !== before.view;
  if (Object.keys(changes).some((key) => !KEEP_THE_ROWS.includes(key))) {
    for (const key of OF_THE_ROWS) asked.delete(key);
  }
  if (isOtherView) asked.delete("search");
  if (isOtherView || "method" in changes || "event" in changes) asked.delete("sort");
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === undefined || value === false || value === "") asked.delete(key);
    else asked.set(key, value === true ? "1" : String(value));
  }
  return `#${asked}`;
}

/**
 * Changes the address without a step in the history, and without drawing anew.
 * @param {Changes} changes
 */
export const note = (changes) => history.replaceState(null, "", addressWith(changes));

/** @param {Changes} changes */
export function go(changes) {
  location.hash = addressWith(changes);
}

/** @param {string[]} keys */
export function stateOf(...keys) {
  return Object.fromEntries(Object.entries(state()).filter(([key]) => keys.includes(key)));
}
