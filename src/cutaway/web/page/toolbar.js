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
  if (isExported || (about.is_diff && !about.store)) return [];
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
 * @param {string} id
 * @param {Map<string, string>} choices the text for each value
 * @param {string} current
 * @param {(value: string) => void} onChange
 */
export function selector(label, id, choices, current, onChange) {
  const options = [...choices].map(([value, text]) =>
    element("option", { value, selected: value === current }, text),
  );
  const select = element("select", { id, disabled: choices.size < 2 }, ...options);
  if (!label) select.ariaLabel = id;
  select.onchange = () => onChange(select.value);
  return element("label", { className: "chooser" }, label, select);
}

/**
 * @param {string} label
 * @param {string} key
 * @param {string[]} choices
 * @param {string} current
 * @param {Changes} alsoChanged
 */
export function chooser(label, key, choices, current, alsoChanged = {}) {
  const texts = new Map(choices.map((value) => [value, value || "all"]));
  return selector(label, key, texts, current, (value) => go({ [key]: value, ...alsoChanged }));
}
