// The controls above a view.
import { about, viewNamed } from "./about.js";
import { isExported } from "./ask.js";
import { button, element } from "./dom.js";
import { go, note, state } from "./state.js";

/**
 * @param {string} label
 * @param {string} key
 */
export function toggle(label, key, value = "1", title = "") {
  return button(label, () => go({ [key]: !state()[key] && value }), {
    ariaPressed: String(key in state()),
    title,
  });
}

const WAITS = "Count idle waiting too: an empty pool or queue, accept, a loop with nothing to do";
const OWN_STACKS = "Show a pool's work on the worker's own stack, not under what handed it over";

/**
 * Those of the filters that are only on or off, where they change the view.
 * @param {Asked} asked
 */
export function filterToggles({ view, method }) {
  if (isExported || about.is_diff) return [];
  const hasStacks = ["Stacks", "Code"].includes(viewNamed(view)?.group ?? "");
  return [
    about.methods_with_waits.includes(method) &&
      toggle("Waits for work too", "waits", "all", WAITS),
    about.has_pools && hasStacks && toggle("Own stacks", "own-stacks", "1", OWN_STACKS),
  ];
}

/**
 * One element for as long as the view lasts, so that no keystroke is lost to a redraw.
 * @param {() => unknown} onChange
 * @param {() => void} onEnter hands the keyboard on to what was found
 */
export function searchBox(onChange, onEnter) {
  const input = element("input", {
    id: "search",
    type: "search",
    placeholder: "Search (/)",
    ariaLabel: "Search",
    value: state().search ?? "",
  });
  let timer = 0;
  const search = async () => {
    clearTimeout(timer);
    if (!input.isConnected) return;
    note({ search: input.value, zoom: state().zoom, scroll: state().scroll });
    await onChange();
  };
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(search, 120);
  };
  input.onkeydown = (event) => {
    if (event.key === "Enter" || event.key === "ArrowDown") search().then(onEnter);
  };
  return input;
}

/**
 * @param {string} label
 * @param {string} key
 * @param {string[]} choices
 * @param {string} current
 * @param {Changes} alsoChanged
 */
export function chooser(label, key, choices, current, alsoChanged = {}) {
  const options = choices.map((value) =>
    element("option", { value, selected: value === current }, value || "all"),
  );
  const select = element("select", { id: key, disabled: choices.length < 2 }, ...options);
  select.onchange = () => go({ [key]: select.value, ...alsoChanged });
  return element("label", { className: "chooser" }, label, select);
}
