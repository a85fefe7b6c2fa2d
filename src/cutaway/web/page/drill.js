// Where a row leads.
import { isExported } from "./ask.js";
import { button, showMenu } from "./dom.js";
import { go, state } from "./state.js";

/**
 * @param {Row} row
 * @returns {Changes}
 */
const chosen = (row) => ({ function: `#${row.function_id}`, line: null });

/**
 * @param {string} view
 * @param {Row} row
 * @returns {Changes | null}
 */
export function stepFrom(view, row) {
  const module = { view: "functions", module: row.module_name };
  if (row.verdict) return view === "modules" ? module : null;
  if (view === "processes") return { view: "threads", process: `#${row.unique_process_id}` };
  if (view === "threads") return { view: "modules", thread: `#${row.unique_thread_id}` };
  if (view === "cpus") return { view: "functions", cpu: row.cpu };
  if (view === "types") return { view: "call-tree", type: row.type_name };
  if (view === "resources") return { view: "holders", resource: `#${row.resource_id}` };
  if (view === "waits")
    return { wait: `thread_${row.unique_thread_id}_${row.begin_time + 1}_${row.begin_time + 1}` };
  if (view === "marks")
    return { view: "summary", from: row.begin_time / 1e9, to: row.end_time / 1e9 };
  if (view === "footprint")
    return { view: "functions", from: row.begin_time / 1e9, to: row.end_time / 1e9 };
  if (!row.function_id) return row.module_name && !isExported ? module : null;
  if (view === "caller-callee" ? row.type !== 0 : isExported)
    return { view: "caller-callee", ...chosen(row) };
  if (isExported) return null;
  if (view === "source") return { view: "instructions", line: row.line_number };
  return { view: "source", ...chosen(row), asm: view === "instructions" };
}

/**
 * @param {string} view
 * @param {Row} row
 */
export function drill(view, row) {
  const step = stepFrom(view, row);
  if (step) go(step);
}

/**
 * @param {{ clientX: number, clientY: number }} place
 * @param {Row} row
 */
export function showRowMenu(place, row) {
  const pattern = `^${row.function_name?.replaceAll(/[^\w\s]/g, (/** @type {string} */ sign) => (sign < "\x7f" ? `\\${sign}` : sign))}$`;
  /** @type {[string, unknown, Changes][]} */
  const steps = [
    ["Source", row.function_id, { view: "source", ...chosen(row) }],
    ["Caller/callee", row.function_id, { view: "caller-callee", ...chosen(row) }],
    [
      "Set as root of the call tree",
      row.function_id,
      { view: state().view === "flame" ? "flame" : "call-tree", root: `#${row.function_id}` },
    ],
    ["Keep only stacks with it", row.function_id, { focus: pattern }],
    ["Drop stacks with it", row.function_id, { ignore: pattern }],
    ["Keep only its module", row.module_name, { module: row.module_name }],
    [
      "Waiters for this lock",
      row.resource_id,
      { view: "call-tree", resource: `#${row.resource_id}` },
    ],
  ];
  const offered = steps.filter(
    ([, applies, step]) => applies && (!isExported || step.view === "caller-callee"),
  );
  if (offered.length)
    showMenu(place, ...offered.map(([label, , step]) => button(label, () => go(step))));
}
