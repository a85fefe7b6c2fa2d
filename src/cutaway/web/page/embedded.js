// Answers the page's questions in an exported file, from the tables that it carries.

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
  if (!answers.byId.has(current)) throw new Error("this function is too light to be in the export");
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
  const [sort, direction] = (asked.sort ?? usual).split(":");
  const word = (asked.search ?? "").toLowerCase();
  /** @type {Row[]} */
  const rows = (isFlat ? [...answers.byId.values()] : callerCallee(answers, asked))
    .filter((row) => `${row.function_name} ${row.location}`.toLowerCase().includes(word))
    .sort((a, b) =>
      a[sort] === b[sort] ? 0 : a[sort] < b[sort] === (direction === "asc") ? -1 : 1,
    );
  const start = Number(asked.start ?? 0);
  const window = rows.slice(start, start + Number(asked.count ?? 1));
  return { ...answers.functions, sort: usual, count: rows.length, rows: window };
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
  if (question === "labels")
    return { function: answers.byId.get(Number(asked.function?.slice(1)))?.function_name };
  return { about: contents.about, summary: answers.summary, flame: answers.flame, columns: {} }[
    /** @type {string} */ (question)
  ];
}
