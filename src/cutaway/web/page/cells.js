// One cell of a table.
import { about, threadSuffix } from "./about.js";
import { momentInWords } from "./clock.js";
import { box, span } from "./dom.js";
import { format, onScreen } from "./format.js";

const DEEPEST_INDENT = 24;
const WIDE = [
  "name",
  "function_name",
  "source_text",
  "command",
  "stack",
  "holder_stack",
  "type_name",
  "task_name",
];

/** What a row is known by: the first of these that is shown. */
const NAMES = [
  "name",
  "function_name",
  "type_name",
  "resource_name",
  "span_name",
  "task_name",
  "label",
  "source_text",
  "thread_name",
  "process_name",
  "command",
  "module_name",
  "cpu",
];

const MOMENTS = ["begin_time", "end_time"];

/** @param {Column[]} columns */
export const pinnedAmong = (columns) =>
  NAMES.find((name) => columns.some((column) => column.name === name));

/**
 * An hour of cycles has fourteen digits.
 * @param {Column} column
 */
const isEventCount = ({ name, unit }) => unit === "count" && name.includes("_events");

/**
 * @param {Column} column
 * @param {string} view
 */
export function widthOf(column, view) {
  if (WIDE.includes(column.name)) return "minmax(300px, 4fr)";
  if (about.store && MOMENTS.includes(column.name)) return "164px";
  if (column.name === "live_chart") return "320px";
  if (column.name === "span_name") return "minmax(200px, 4fr)";
  if (column.unit === "text") return "minmax(130px, 1fr)";
  if (column.unit === "id") return "72px";
  if (isEventCount(column)) return "136px";
  // Its latencies come after every state, and must not end up under the name.
  return view === "spans" ? "minmax(80px, 100px)" : "100px";
}

/**
 * @param {Row} row
 * @param {Column} column
 */
export function cellOf(row, column) {
  const value = onScreen(row, column.name);
  const isBlank = row.tokens && value === 0;
  const isChange = column.name.endsWith("_change");
  const isMoment = MOMENTS.includes(column.name) && typeof value === "number";
  const words = isMoment ? momentInWords(value) : format(value, column.unit);
  const text = isBlank ? "" : `${isChange && value > 0 ? "+" : ""}${words}`;
  const cell = box(`cell ${column.unit === "text" ? "text" : "number"} ${column.name}`);
  cell.role = "gridcell";
  cell.dataset.column = column.name;
  if (column.unit === "text" && text.length > 16) cell.title = text;
  if (value !== row[column.name]) cell.title = row[column.name];
  if (column.unit === "percent" && value && !isChange) {
    cell.classList.add("bar");
    cell.style.setProperty("--share", `${Math.min(Math.abs(value), 100)}%`);
  }
  if (isChange && value && row.verdict !== "noise")
    cell.classList.add(value > 0 ? "worse" : "better");
  if (column.name === "name" && "is_open" in row && row.level !== null && row.level !== undefined) {
    const mark = span("twisty");
    mark.style.marginLeft = `${Math.min(row.level, DEEPEST_INDENT) * 12}px`;
    cell.append(mark, row.level > DEEPEST_INDENT ? span("dim", `${row.level} `) : "");
  }
  if ((column.name === "name" || column.name === "function_name") && row.function_kind && text) {
    cell.append(span(`dot ${row.function_kind}`));
  }
  if (column.name === "source_text" && row.tokens) {
    cell.append(
      ...row.tokens.map((/** @type {string[]} */ [style, piece]) => span(`token-${style}`, piece)),
    );
  } else {
    cell.append(text);
  }
  const threadId = column.name.endsWith("thread_name") && column.name.replace(/name$/, "id");
  if (threadId) cell.append(span("dim", threadSuffix(value, row[threadId])));
  return cell;
}
