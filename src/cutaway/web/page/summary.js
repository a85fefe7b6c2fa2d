// Draws the summary. views/summary.py decides what it says.
import { about, isOffered } from "./about.js";
import { ask } from "./ask.js";
import { cellOf } from "./cells.js";
import { inThisZone } from "./clock.js";
import { box, element, span } from "./dom.js";
import { showRowMenu, stepFrom } from "./drill.js";
import { onScreen, titleOf } from "./format.js";
import { addressWith } from "./state.js";

/** @type {Record<string, string>} */
const STYLES = { failure: "error", problem: "problem" };
const NO_SOURCES = " · export with --embed-sources to see their text";

/**
 * @param {Section} section
 * @param {Row} row
 * @param {string} method
 */
function linkedRow({ name, columns }, { level: _, ...row }, method) {
  const step = name === "types" ? stepFrom("types", { type_name: row.name }) : stepFrom(name, row);
  const callee = row.heaviest_callee && `→ ${onScreen(row, "heaviest_callee")}`;
  const shown = { ...row, short: { ...row.short, heaviest_callee: callee } };
  const cells = columns.map((column) => cellOf(shown, column));
  for (const cell of cells) cell.role = null;
  const link = element("a", step ? { href: addressWith({ ...step, method }) } : {}, ...cells);
  link.oncontextmenu = (event) => {
    event.preventDefault();
    showRowMenu(event, name, row);
  };
  return link;
}

/**
 * The room that is left goes to names and source text.
 * @param {Column} column
 * @param {number} index
 * @param {Column[]} columns
 */
function trackOf({ name, unit }, index, columns) {
  if (unit !== "text") return index < 2 ? "minmax(88px, max-content)" : "max-content";
  const isInner = index < columns.length - 1;
  return name === "location" && isInner ? "fit-content(240px)" : "minmax(80px, auto)";
}

/**
 * @param {Section} section
 * @param {string} method
 */
function card(section, method) {
  const { columns } = section;
  const titles = columns.map(({ title, unit }) =>
    box(`cell ${unit === "text" ? "text" : "number"}`, title),
  );
  const list = box(
    "list",
    section.needs_titles && box("titles", ...titles),
    ...section.rows.map((row) => linkedRow(section, row, method)),
  );
  list.style.gridTemplateColumns = columns.map(trackOf).join(" ");
  const className = `card ${section.name}${section.needs_titles ? " wide" : ""}`;
  const lacksText = section.name === "lines" && !columns.some(({ name }) => name === "source_text");
  const hint = lacksText && document.getElementById("embedded") && NO_SOURCES;
  const title = element("h2", {}, section.title, hint && span("dim", hint));
  return element("section", { className }, title, list);
}

/** @param {Step} step */
function linkTo({ method, view: given, options }) {
  // A tree opens closed, and a span's own code lies many rows down.
  const view = given === "call-tree" && "span" in options ? "flame" : given;
  if (!view || !isOffered({ view, ...options })) return null;
  const changes = Object.entries(options).map(([name, value]) => [name, value || true]);
  const href = addressWith({ view, method, ...Object.fromEntries(changes) });
  return element("a", { href }, titleOf(view));
}

/** @param {Finding} finding */
function item(finding) {
  const pieces = finding.text
    .split("`")
    .map((piece, index) => (index % 2 ? element("code", {}, piece) : inThisZone(piece)));
  const className = STYLES[finding.severity] ?? "";
  return element("li", { className }, ...pieces, " ", linkTo(finding));
}

/** @param {Finding[]} findings */
function findingList(findings) {
  // The timeline shows what the charts do.
  const items = findings.filter((finding) => !finding.is_chart).map(item);
  return items.length > 0 && element("ul", { className: "card findings" }, ...items);
}

/** @param {Part} part */
function partOf({ method, title, findings, sections }) {
  return box(
    "method",
    title && element("h2", {}, title),
    findingList(findings),
    box("cards", ...sections.map((section) => card(section, method))),
  );
}

/** @param {Summary} summary */
function headline({ headline: figures, self_check: check }) {
  // A store's chart says when, and in the page's zone.
  const shown = figures.filter(({ label }) => !about.store || label !== "from");
  return box(
    "figures",
    ...shown.map(({ value, label }) => box("figure", element("b", {}, value), span("dim", label))),
    check && box("check", element("b", {}, "Self-check: "), check),
  );
}

/**
 * @param {Asked} asked
 * @returns {Promise<Pane>}
 */
export async function summaryPane(asked) {
  const summary = await ask("summary", asked);
  const next = summary.next_step && linkTo(summary.next_step);
  const page = box(
    "summary",
    headline(summary),
    findingList(summary.findings),
    ...summary.parts.map(partOf),
    summary.notice && box("notice", summary.notice),
    next && box("next", "Next: ", next),
  );
  return { table: summary, children: [page] };
}
