// One wait: the waiter's stack beside the holder's.
import { ask } from "./ask.js";
import { box, button, byId, element, fill, problem, span } from "./dom.js";
import { format } from "./format.js";
import { FILTERS, go, state, stateOf } from "./state.js";

/**
 * @param {string} role
 * @param {string | null} thread
 * @param {string | null} place
 * @param {string | null} stack
 */
function party(role, thread, place, stack) {
  const frames = stack?.split(";").reverse() ?? [];
  return element(
    "section",
    { className: role.toLowerCase() },
    element("h2", {}, `${role}: ${thread ?? "unknown"} `, span("dim", place)),
    element("ol", {}, ...frames.map((name) => element("li", { title: name }, name))),
  );
}

export async function showWait() {
  const { wait } = state();
  const panel = byId("wait");
  panel.hidden = !wait;
  if (!wait) return;
  const close = button("Close", () => go({ wait: null }));
  try {
    const [row] = (await ask("wait", stateOf(...FILTERS, "waits", "frames", "wait"))).rows;
    if (wait !== state().wait) return;
    if (!row) return fill(panel, close, box("notice", "No wait here matches the filters."));
    const times = `${format(row.duration, "nanoseconds")} from ${format(row.begin_time, "nanoseconds")}`;
    fill(
      panel,
      close,
      element("h2", {}, `Wait for ${row.resource_name}`),
      box("dim", `${times}, ${row.outcome.replace("_", " ")}`),
      party("Waiter", row.thread_name, row.location, row.stack),
      party("Holder", row.holder_thread_name, row.holder_location, row.holder_stack),
    );
  } catch (error) {
    fill(panel, close, problem(error));
  }
}
