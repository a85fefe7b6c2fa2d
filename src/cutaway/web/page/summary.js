// The first screen.
import { ask, isExported } from "./ask.js";
import { cellOf } from "./cells.js";
import { box, element, span } from "./dom.js";
import { showRowMenu, stepFrom } from "./drill.js";
import { counted, format, titleOf } from "./format.js";
import { addressWith } from "./state.js";

/** @type {Record<string, string[]>} */
const SECTIONS = {
  lines: ["Your lines, with the library calls they make", "inclusive", "location", "source_text"],
  "hot-path": ["Hot path", "inclusive", "name", "location"],
  functions: ["Functions, by their own cost", "exclusive", "name", "location"],
  modules: ["Modules, by their own cost", "exclusive", "name"],
  types: ["Types and allocators", "exclusive", "name"],
};

/** @type {Record<string, string>} */
const STYLES = { failure: "error", problem: "problem" };

/**
 * @param {Table} table
 * @param {string} section
 */
function card(table, section) {
  const [title, scope, ...texts] = SECTIONS[section];
  const measure = `${scope}_${Object.keys(table.totals)[0]}`;
  const columns = [`${measure}_pct`, measure, ...texts].flatMap((name) =>
    table.columns.filter((each) => each.name === name),
  );
  const rows = table.rows.filter((row) => row.section === section);
  const links = rows.map(({ level: _, ...row }) => {
    const step =
      section === "types" ? stepFrom("types", { type_name: row.name }) : stepFrom("summary", row);
    const cells = columns.map((column) => cellOf(row, column));
    for (const cell of cells) cell.role = null;
    if (row.heaviest_callee) cells.at(-1)?.append(span("dim", `  → ${row.heaviest_callee}`));
    const link = element("a", step ? { href: addressWith(step) } : {}, ...cells);
    link.oncontextmenu = (event) => {
      event.preventDefault();
      showRowMenu(event, row);
    };
    return link;
  });
  return element(
    "section",
    { className: `card ${section}` },
    element("h2", {}, title),
    box("list", ...links),
  );
}

/**
 * @param {string} label
 * @param {string} value
 */
const figure = (label, value) => box("figure", element("b", {}, value), span("dim", label));

/** @param {Row} facts */
function headline({ run, self_check: check }) {
  if (run.wall_time === null) return null;
  return box(
    "figures",
    figure("wall time", format(run.wall_time, "nanoseconds")),
    check.kernel_cpu_time !== null &&
      figure("CPU time", format(check.kernel_cpu_time, "nanoseconds")),
    figure(run.processes === 1 ? "process" : "processes", format(run.processes, "count")),
    figure(run.threads === 1 ? "thread" : "threads", format(run.threads, "count")),
    Boolean(run.exit_status) &&
      figure(
        run.exit_status > 0 ? "exit status" : "ended by signal",
        String(Math.abs(run.exit_status)),
      ),
    box("check", element("b", {}, "Self-check: "), selfCheck(check)),
  );
}

/** @param {Row} check */
function selfCheck({ recorded_cpu_time: recorded, kernel_cpu_time: kernel, ...check }) {
  const parts = [
    recorded !== null &&
      `recorded ${format((100 * recorded) / kernel, "percent")} of the kernel's CPU time`,
    check.estimated_cpu_time > kernel / 100 &&
      `estimated ${format((100 * check.estimated_cpu_time) / kernel, "percent")} more`,
    `${format(check.lost_samples, "count")} lost`,
    `${format(check.cut_stacks, "count")} with cut stacks`,
    `${format(check.unnamed_frames, "count")} in unnamed frames`,
    `${counted(check.unfollowed_processes, "process")} not followed`,
  ];
  return `${parts.filter(Boolean).join(", ")}.`;
}

/** @param {Finding} finding */
function item({ text, severity, method, view, options }) {
  const pieces = text
    .split("`")
    .map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));
  const changes = Object.entries(options).map(([name, value]) => [name, value || true]);
  const href = addressWith({ view, method, ...Object.fromEntries(changes) });
  const more = view && !isExported ? [" ", element("a", { href }, titleOf(view))] : [];
  return element("li", { className: STYLES[severity] ?? "" }, ...pieces, ...more);
}

/**
 * @param {Asked} asked
 * @returns {Promise<import("./main.js").Pane>}
 */
export async function summaryPane(asked) {
  const table = await ask("table", asked);
  const sections = [...new Set(table.rows.map((row) => row.section))];
  const findings = table.findings.filter((finding) => !finding.is_chart);
  const page = box(
    "summary",
    headline(table.facts),
    findings.length > 0 && element("ul", { className: "card findings" }, ...findings.map(item)),
    sections.length
      ? box("cards", ...sections.map((section) => card(table, section)))
      : findings.length === 0 && box("notice", "Nothing was recorded that matches."),
  );
  return { table, children: [page] };
}
