// The filters, as chips under the tabs.
import { about, BETWEEN_LABELS } from "./about.js";
import { button, byId, element, fill, span } from "./dom.js";
import { counted, format } from "./format.js";
import { go } from "./state.js";

/**
 * What narrows only some views, and those views.
 * @type {Record<string, string[]>}
 */
const VIEWS_OF = {
  function: ["source", "caller-callee", "instructions"],
  line: ["instructions"],
  within: ["functions"],
  root: ["call-tree", "flame"],
};

/**
 * @param {string} key
 * @param {string} value
 * @returns {string[]} what is filtered by, and how
 */
function wordsOf(key, value) {
  const isNumber = Number.isFinite(Number(value));
  const time = isNumber ? format(Number(value) * 1e9, "nanoseconds") : value;
  /** @type {Record<string, string[]>} */
  const special = {
    from: [key, time],
    to: [key, time],
    "min-latency": ["latency", `at least ${time}`],
    "max-latency": ["latency", `under ${time}`],
    slowest: [key, isNumber ? counted(Number(value), "span") : value],
    waits: [key, value === "all" ? "for work too" : value],
    "own-stacks": ["pools", "on their own stacks"],
  };
  return special[key] ?? [key, value];
}

/**
 * @param {string} key
 * @param {string} value
 */
function crumb(key, value) {
  const [what, how] = wordsOf(key, value);
  const made = span("crumb", span("dim", `${what} `), element("span", { title: how }, how));
  made.dataset.key = key;
  return made;
}

/**
 * @param {Asked} asked
 * @param {Scope} scope
 */
export function drawCrumbs(asked, { labels, unused }) {
  const ofTheView = Object.keys(VIEWS_OF).filter((key) => VIEWS_OF[key].includes(asked.view));
  const fixed = Object.entries(about.fixed_filters).flatMap(([key, value]) => {
    const title = "Given on the command line";
    return key in asked ? [] : [Object.assign(crumb(key, value), { title })];
  });
  const chosen = [...about.filters, ...ofTheView].flatMap((key) => {
    if (!(key in asked)) return [];
    const isAboutIt = key === "function" && asked.view !== "instructions";
    const values = key === "label" ? asked[key].split(BETWEEN_LABELS) : [asked[key]];
    return values.map((value) => {
      const remove = () =>
        go({
          [key]: values.filter((each) => each !== value).join(BETWEEN_LABELS),
          ...(key === "function" && { line: null }),
          ...(isAboutIt && { view: "functions" }),
        });
      const made = crumb(key, labels[key] ?? value);
      if (key === "module" && asked.package) made.children[0].textContent = "package ";
      made.append(button("×", remove, { id: "", ariaLabel: `Remove the ${key} filter` }));
      return made;
    });
  });
  for (const each of [...fixed, ...chosen]) {
    if (!unused.includes(each.dataset.key ?? "")) continue;
    each.classList.add("unused");
    each.children[1].after(element("i", {}, "does not apply here"));
  }
  const cleared = [...about.filters, "root", "line", "within", "window"];
  const clear = () => go(Object.fromEntries(cleared.map((key) => [key, null])));
  fill(byId("crumbs"), ...fixed, ...chosen, chosen.length > 1 && button("Clear filters", clear));
}
