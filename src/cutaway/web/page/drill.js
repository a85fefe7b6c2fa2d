// Where a row leads.
import { about, BETWEEN_LABELS, isOffered, labelsBut } from "./about.js";
import { button, showMenu } from "./dom.js";
import { go, state } from "./state.js";

const VIEWS_OF_LINES = [
  "history",
  "lines",
  "instructions",
  "source",
  "holders",
  "lifetime",
  "retainers",
  "waits",
];

/**
 * In a table with rows for each thread, a row leads to that thread's part.
 * @param {Row} row
 * @returns {Changes}
 */
const ownerOf = (row) =>
  state().top
    ? { process: `#${row.unique_process_id}`, thread: row.thread_id ?? row.thread_name }
    : {};

/**
 * A comparison's rows are of several runs, and so have no ids.
 * @param {Row} row
 */
function functionOf(row) {
  if (!about.is_diff) return row.function_id && `#${row.function_id}`;
  return row.function_name && [row.function_name, row.location].filter(Boolean).join(" at ");
}

/**
 * @param {string} view
 * @param {Row} row
 * @returns {Changes}
 */
function toSource(view, row) {
  const isLine = VIEWS_OF_LINES.includes(view) || ["line", "instruction"].includes(row.kind);
  const asm = view === "instructions" || row.kind === "instruction";
  return { view: "source", function: functionOf(row), line: isLine && row.line_number, asm };
}

/**
 * Whether the program was ever executing in a row itself, which is what some filters go by.
 * @param {Row} row
 */
const hasOwnCost = (row) =>
  Object.entries(row).some(([name, value]) => /^(base_|new_)?exclusive_/.test(name) && value);

/** @param {string} view */
const isPackage = (view) => view === "modules" && "package" in state();

/**
 * The labels of other keys stay, so that a row leads to the cost that it shows.
 * @param {string} label
 */
function withLabel(label) {
  return [...labelsBut(state(), label.split("=")[0]), label].join(BETWEEN_LABELS);
}

/**
 * The filter that keeps a row's task, label or spans.
 * @param {string} view
 * @param {Row} row
 * @returns {Changes | undefined}
 */
function workOf(view, row) {
  if (view === "tasks" && row.task_name) return { task: row.task_name };
  if (view === "labels" && row.label) return { label: withLabel(row.label) };
  if (view === "span-list" && about.has_single_spans) return { span: `#${row.span_id}` };
  return row.span_name ? { span: row.span_name } : undefined;
}

/**
 * @param {string} view
 * @param {Row} row
 * @param {Changes} work
 * @returns {[string, unknown, Changes][]}
 */
function menuOfWork(view, row, work) {
  const isOfName = view === "span-list" && !about.has_single_spans;
  const whose = isOfName ? " of all with this name" : "";
  return [
    [`Flame graph${whose}`, true, { view: "flame", ...work }],
    [`Call tree${whose}`, true, { view: "call-tree", ...work }],
    [`Functions${whose}`, true, { view: "functions", ...work }],
    ["List the spans of this name", row.span_name, { view: "span-list", span: row.span_name }],
    ["Source", row.function_id, toSource(view, row)],
  ];
}

/**
 * The best comes first.
 * @param {string} view
 * @param {Row} row
 * @returns {Changes[]}
 */
function stepsFrom(view, row) {
  const stretch = { from: row.begin_time / 1e9, to: row.end_time / 1e9 };
  const work = workOf(view, row);
  if (work) return ["flame", "functions"].map((view) => ({ view, ...work }));
  if (view === "processes") return [{ view: "threads", process: `#${row.unique_process_id}` }];
  if (view === "threads") return [{ view: "modules", thread: `#${row.unique_thread_id}` }];
  if (view === "cpus") return [{ view: "functions", cpu: row.cpu }];
  if (view === "types")
    return ["call-tree", "functions"].map((view) => ({ view, type: row.type_name }));
  if (view === "resources") {
    const resource = row.resource_id ? `#${row.resource_id}` : row.resource_name;
    return ["holders", "functions"].map((view) => ({ view, resource }));
  }
  if (view === "waits")
    return [{ wait: `thread_${row.unique_thread_id}_${row.begin_time + 1}_${row.begin_time + 1}` }];
  if (view === "marks") return row.duration ? [{ view: "summary", ...stretch }] : [];
  if (view === "footprint") return [{ view: "functions", ...stretch }];
  if (!functionOf(row)) {
    const key = hasOwnCost(row) ? "module" : "within";
    return row.module_name && !about.lacked_filters.includes("module")
      ? [{ view: "functions", [key]: row.module_name, package: isPackage(view) }]
      : [];
  }
  const neighbours = { view: "caller-callee", function: functionOf(row) };
  if (view === "caller-callee") return [row.type === 0 ? toSource(view, row) : neighbours];
  if (view !== "source") return [toSource(view, row), neighbours];
  if (row.kind !== "line" || about.is_diff || !isOffered({ view: "instructions" })) return [];
  const listing = { ...toSource(view, row), asm: true };
  return [hasOwnCost(row) ? { ...listing, view: "instructions", asm: false } : listing];
}

/**
 * @param {string} view
 * @param {Row} row
 */
export const stepFrom = (view, row) => stepsFrom(view, row).find(isOffered);

/**
 * @param {string} view
 * @param {Row} row
 */
export function drill(view, row) {
  const step = stepFrom(view, row);
  if (step) go({ ...step, ...ownerOf(row) });
}

/**
 * @param {string} view
 * @param {Row} row
 * @returns {[string, unknown, Changes][]} a label, whether it applies, and where it leads
 */
function menuOf(view, row) {
  const work = workOf(view, row);
  if (work) return menuOfWork(view, row, work);
  const pattern = `^${row.function_name?.replaceAll(/[^\w\s]/g, (/** @type {string} */ sign) => (sign < "\x7f" ? `\\${sign}` : sign))}$`;
  return [
    ["Source", functionOf(row), toSource(view, row)],
    ["Caller/callee", row.function_id, { view: "caller-callee", function: functionOf(row) }],
    [
      "Set as root of the call tree",
      row.function_id,
      { view: view === "flame" ? "flame" : "call-tree", root: `#${row.function_id}` },
    ],
    ["Keep only stacks with it", row.function_id, { focus: pattern }],
    ["Drop stacks with it", row.function_id, { ignore: pattern }],
    [
      "Keep only its module",
      hasOwnCost(row) && row.module_name,
      { module: row.module_name, package: isPackage(view) },
    ],
    [
      "Waiters for this lock",
      row.resource_id,
      { view: "call-tree", resource: `#${row.resource_id}` },
    ],
  ];
}

/**
 * @param {{ clientX: number, clientY: number }} place
 * @param {string} view
 * @param {Row} row
 */
export function showRowMenu(place, view, row) {
  const offered = menuOf(view, row).filter(([, applies, step]) => applies && isOffered(step));
  if (offered.length)
    showMenu(
      place,
      ...offered.map(([label, , step]) => button(label, () => go({ ...step, ...ownerOf(row) }))),
    );
}
