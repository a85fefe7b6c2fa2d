// What the profile on the page has to offer.

/** Filled in at the start. */
export const about = /** @type {About} */ ({});

/** @param {unknown} name */
export const viewNamed = (name) => about.views.find((view) => view.name === name);

/** @param {Asked} asked */
export const methodFor = (asked) =>
  viewNamed(asked.view)?.method ??
  about.methods.find((name) => name === asked.method) ??
  about.methods[0];

/** @param {Asked} asked */
export const filtersIn = (asked) =>
  Object.fromEntries(Object.entries(asked).filter(([key]) => about.filters.includes(key)));

/** The address has one value for each key, and several labels may have to match. */
export const BETWEEN_LABELS = "\x1f";

/** @param {Asked} asked */
export const labelsIn = (asked) => asked.label?.split(BETWEEN_LABELS) ?? [];

/**
 * @param {Asked} asked
 * @param {string} key
 */
export const labelsBut = (asked, key) =>
  labelsIn(asked).filter((each) => each.split("=")[0] !== key);

/**
 * Whether this page has the view and the filters that a link leads to.
 * @param {Changes} step
 */
export const isOffered = (step) =>
  (!step.view || Boolean(viewNamed(step.view))) && !about.lacked_filters.some((key) => key in step);

/**
 * What stands in place of a view with no rows.
 * @param {Asked} asked
 */
export function whyEmpty(asked) {
  if (asked.search) return "Nothing matches this search.";
  const filters = { ...about.fixed_filters, ...filtersIn(asked) };
  if (Object.keys(filters).length) return "Nothing matches these filters.";
  if (asked.view === "instructions" && asked.function) return "No cost is this function's own.";
  return "Nothing was recorded for this view.";
}

/**
 * A thread's id, if it takes that to tell it from others of its name.
 * @param {string} name
 * @param {number | null | undefined} id
 */
export const threadSuffix = (name, id) =>
  typeof id === "number" && about.shared_thread_names.includes(name) ? ` (${id})` : "";
