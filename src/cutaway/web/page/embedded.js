// Answers the page's questions in an exported file, from the tables that it carries.
import { packed } from "./format.js";

/** Of caller/callee, in each of which a function may stand. */
const PARTS = 3;

/**
 * Blanks come last.
 * @param {Row} a
 * @param {Row} b
 * @param {string} name
 * @param {boolean} ascends
 */
function compared(a, b, name, ascends) {
  if (a[name] === b[name]) return 0;
  if (a[name] === null || b[name] === null) return a[name] === null ? 1 : -1;
  return a[name] < b[name] === ascends ? -1 : 1;
}

/**
 * @param {Record<string, unknown[]>} cells
 * @returns {Row[]}
 */
function rowsOf(cells) {
  const columns = Object.entries(cells);
  return columns[0][1].map((_, row) =>
    Object.fromEntries(columns.map(([name, values]) => [name, values[row]])),
  );
}

/**
 * @param {Row} answers
 * @param {Asked} asked
 * @returns {Row[]}
 */
function callerCallee(answers, asked) {
  const current = Number(asked.function.slice(1));
  if (asked.part === "0") return [{ ...answers.byId.get(current), type: 0 }];
  const [own, other] = asked.part === "1" ? ["callee", "caller"] : ["caller", "callee"];
  return answers.pairRows
    .filter((/** @type {Row} */ pair) => pair[own] + 1 === current)
    .map((/** @type {Row} */ pair) => ({
      ...answers.byId.get(pair[other] + 1),
      ...pair,
      type: Number(asked.part),
    }));
}

/**
 * @param {Row} answers
 * @param {Asked} asked
 */
function table(answers, asked) {
  const isFlat = asked.view === "functions";
  const usual = answers.functions.sort.replace("exclusive", isFlat ? "exclusive" : "inclusive");
  const order = asked.sort?.split(":")[0] in answers.cells ? asked.sort : usual;
  const [sort, direction] = order.split(":");
  const word = (asked.search ?? "").toLowerCase();
  /** @type {Row[]} */
  const rows = (isFlat ? [...answers.byId.values()] : callerCallee(answers, asked))
    .filter((row) =>
      `${row.short?.function_name ?? ""}\n${row.function_name} ${row.location}`
        .toLowerCase()
        .includes(word),
    )
    .map((row) => ({ ...row, row: row.function_id * PARTS + (row.type ?? 0) }))
    .sort((a, b) => compared(a, b, sort, direction === "asc"));
  const start = Number(asked.start ?? 0);
  const window = rows.slice(start, start + Number(asked.count ?? 1));
  const listed = packed(rows.map((row) => row.row));
  return { ...answers.functions, view: asked.view, sort: order, listed, rows: window };
}

/**
 * @param {Row} answers
 * @param {Row} about
 * @param {Asked} asked
 */
function scope(answers, about, asked) {
  /** @type {Row[]} */
  const rows = [...answers.byId.values()];
  const wanted = rows.find((row) =>
    [`#${row.function_id}`, row.function_name].includes(asked.function),
  );
  const unfixed = about.filters.filter(
    (/** @type {string} */ key) => !(key in about.fixed_filters),
  );
  const shown = wanted ?? rows.find((row) => row.function_role === "user") ?? rows[0];
  return {
    unused: [...unfixed, "root", ...(wanted ? [] : ["function"])],
    function: shown && `#${shown.function_id}`,
    labels: { function: (asked.function ? wanted : shown)?.function_name },
  };
}

/**
 * @param {Row} contents
 * @param {keyof Answers} question
 * @param {Asked} asked
 */
export function answerAlone(contents, question, asked) {
  const answers = contents.answers[Math.max(contents.about.methods.indexOf(asked.method), 0)];
  answers.byId ??= new Map(rowsOf(answers.cells).map((row) => [row.function_id, row]));
  answers.pairRows ??= rowsOf(answers.pairs);
  if (question === "table") return table(answers, asked);
  if (question === "scope") return scope(answers, contents.about, asked);
  return { about: contents.about, summary: answers.summary, flame: answers.flame, columns: {} }[
    /** @type {string} */ (question)
  ];
}
