// What stands above every view: the choosers, the tabs and the filters.
import { about, viewNamed } from "./about.js";
import { box, button, byId, element, fill, span } from "./dom.js";
import { format, titleOf } from "./format.js";
import { addressWith, go } from "./state.js";
import { switchTheme } from "./theme.js";
import { chooser } from "./toolbar.js";

const MOST_UNGROUPED_TABS = 7;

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
 * The view that each group showed last.
 * @type {Map<string, View>}
 */
const lastOf = new Map();

/** @param {Asked} asked */
export function drawHeader(asked) {
  const command = about.command.join(" ");
  document.title = `${titleOf(asked.view)} · ${command} · Cutaway`;
  fill(
    byId("header"),
    element("h1", {}, "Cutaway"),
    button("←", () => history.back(), { ariaLabel: "Previous", title: "Previous" }),
    button("→", () => history.forward(), { ariaLabel: "Next", title: "Next" }),
    element("code", { title: command }, command),
    chooser("Method", "method", about.methods, asked.method, {
      ...(viewNamed(asked.view)?.method && {
        view: (viewNamed("summary") ?? { name: "functions" }).name,
      }),
    }),
    about.events.length > 0 && chooser("Event", "event", ["", ...about.events], asked.event ?? ""),
    chooser("Frames", "frames", about.frames, asked.frames),
    button("◐", switchTheme, { ariaLabel: "Light or dark", title: "Light or dark" }),
  );
  drawTabs(viewNamed(asked.view) ?? about.views[0]);
}

/** @param {View} current */
function drawTabs(current) {
  /** @param {View} view */
  const addressOf = ({ name, method }) => addressWith({ view: name, ...(method && { method }) });
  /** @param {View} view */
  const tab = (view) => {
    const ariaCurrent = view === current ? "page" : null;
    const properties = { id: `tab-${view.name}`, href: addressOf(view), title: view.meaning };
    return element("a", { ...properties, ariaCurrent }, titleOf(view.name));
  };
  if (about.views.length <= MOST_UNGROUPED_TABS) return fill(byId("tabs"), ...about.views.map(tab));
  lastOf.set(current.group, current);
  const groups = Map.groupBy(about.views, (view) => view.group);
  const links = [...groups].map(([group, views]) => {
    const properties = {
      id: `group-${group.toLowerCase()}`,
      href: addressOf(lastOf.get(group) ?? views[0]),
      title: views.map((view) => titleOf(view.name)).join(", "),
      className: group === current.group ? "chosen" : "",
    };
    const link = element("a", properties, group);
    link.dataset.views = views.map((view) => view.name).join(" ");
    return link;
  });
  const views = groups.get(current.group) ?? [];
  fill(byId("tabs"), box("groups", ...links), ...(views.length > 1 ? views.map(tab) : []));
}

/**
 * @param {string} key
 * @param {string} value
 */
function crumb(key, value) {
  const isTime = (key === "from" || key === "to") && Number.isFinite(Number(value));
  const label = isTime ? format(Number(value) * 1e9, "nanoseconds") : value;
  const made = span("crumb", span("dim", `${key} `), element("span", { title: label }, label));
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
    const remove = () =>
      go({
        [key]: null,
        ...(key === "function" && { line: null }),
        ...(isAboutIt && { view: "functions" }),
      });
    const made = crumb(key, labels[key] ?? asked[key]);
    if (key === "module" && asked.package) made.children[0].textContent = "package ";
    made.append(button("×", remove, { id: "", ariaLabel: `Remove the ${key} filter` }));
    return [made];
  });
  for (const each of [...fixed, ...chosen]) {
    if (!unused.includes(each.dataset.key ?? "")) continue;
    each.classList.add("unused");
    each.children[1].after(element("i", {}, "does not apply here"));
  }
  const cleared = [...about.filters, "root", "line", "within", "span"];
  const clear = () => go(Object.fromEntries(cleared.map((key) => [key, null])));
  fill(byId("crumbs"), ...fixed, ...chosen, chosen.length > 1 && button("Clear filters", clear));
}
