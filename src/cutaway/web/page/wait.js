// One wait: the waiter's stack beside the holder's.
import { filtersIn, threadSuffix } from "./about.js";
import { ask } from "./ask.js";
import { momentInWords } from "./clock.js";
import { box, button, byId, element, fill, span } from "./dom.js";
import { format } from "./format.js";
import { problem } from "./problems.js";
import { go, state } from "./state.js";

/**
 * @param {string | null} name
 * @param {number | null} id
 */
const named = (name, id) => name && name + threadSuffix(name, id);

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

/** @param {Asked} asked */
export async function showWait(asked) {
  const { wait, frames, edition = "" } = asked;
  const panel = byId("wait");
  panel.hidden = !wait;
  if (!wait) return;
  const close = button("Close", () => go({ wait: null }));
  try {
    const [row] = (await ask("wait", { ...filtersIn(asked), frames, wait, edition })).rows;
    if (wait !== state().wait) return;
    if (!row) return fill(panel, close, box("notice", "No wait here matches the filters."));
    const times = `${format(row.duration, "nanoseconds")} from ${momentInWords(row.begin_time)}`;
    fill(
      panel,
      close,
      element("h2", {}, `Wait for ${row.resource_name}`),
      box("dim", `${times}, ${row.outcome.replace("_", " ")}`),
      party("Waiter", named(row.thread_name, row.thread_id), row.location, row.stack),
      party(
        "Holder",
        named(row.holder_thread_name, row.holder_thread_id),
        row.holder_location,
        row.holder_stack,
      ),
    );
  } catch (error) {
    fill(panel, close, problem(error));
  }
}
