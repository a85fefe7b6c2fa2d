// What stands above every view: the choosers and the tabs.
import { about, viewNamed } from "./about.js";
import { box, button, byId, element, fill } from "./dom.js";
import { titleOf } from "./format.js";
import { liveControls } from "./live.js";
import { addressWith } from "./state.js";
import { switchTheme } from "./theme.js";
import { chooser } from "./toolbar.js";

const MOST_UNGROUPED_TABS = 7;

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
    Boolean(about.edition) && !about.store && liveControls,
    about.methods.length > 0 &&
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
export function drawTabs(current) {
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
