// Values as the terminal shows them.

/** @type {Partial<Record<Unit, [string, number][]>>} */
const SCALES = {
  nanoseconds: [
    ["s", 1e9],
    ["ms", 1e6],
    ["µs", 1e3],
    ["ns", 1],
  ],
  bytes: [
    ["TB", 1e12],
    ["GB", 1e9],
    ["MB", 1e6],
    ["kB", 1e3],
    ["B", 1],
  ],
};

/**
 * As in Python, an exact half goes to the even digit.
 * @param {number} value
 * @param {number} decimals
 */
function fixed(value, decimals) {
  const isHalf = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const scale = 10 ** decimals;
  return (isHalf ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
}

/**
 * @param {string | number | null | undefined} value
 * @param {Unit} unit
 * @returns {string}
 */
export function format(value, unit) {
  if (typeof value !== "number") return value ?? "";
  if (unit === "percent") return `${fixed(value, 1)}%`;
  if (unit === "ratio") return fixed(value, 2);
  if (unit === "count") return Math.round(value).toLocaleString("en-US");
  if (unit === "ticks") return `${format(value, "count")} ticks`;
  for (const [suffix, size] of SCALES[unit] ?? []) {
    const amount = Math.abs(value / size);
    if (amount < 0.9995) continue;
    const decimals = size === 1 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
    return `${fixed(value / size, decimals).replace(/\B(?=(\d{3})+$)/g, ",")} ${suffix}`;
  }
  return String(Math.round(value));
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${format(count, "count")} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/** @param {string} name */
export function titleOf(name) {
  const special = { "caller-callee": "Caller/callee", cpus: "CPUs", flame: "Flame graph" }[name];
  return special ?? name[0].toUpperCase() + name.slice(1).replaceAll(/[-_]/g, " ");
}

/** @param {Description} table */
export function describeTotals(table) {
  if (table.facts.is_diff) {
    const [name, total] = Object.entries(table.totals)[0];
    const [base, now, noise] = [table.facts.base_totals[name], total, table.facts.noise[name]].map(
      (value) => format(value, table.units[name]),
    );
    // Scaled to equal CPU time, they say nothing.
    if (table.facts.scaling?.per === "cpu" && base === now) return `${now} on each side`;
    return `${base} → ${now}, ${table.facts.verdict[name] === "noise" ? "within" : "beyond"} noise of ±${noise}`;
  }
  return Object.entries(table.totals)
    .filter(
      ([name, total], index) =>
        table.units[name] && (index === 0 || (table.units[name] === "count" && total)),
    )
    .slice(0, 3)
    .map(
      ([name, total]) =>
        `${format(total, table.units[name])} ${["bytes", "time"].includes(name) ? "" : name.replaceAll("_", " ")}`,
    )
    .join(" · ");
}

/**
 * Such as 1.4-9.12, which is short in an address. It keeps their order.
 * @param {Iterable<number>} numbers
 */
export function packed(numbers) {
  /** @type {number[][]} */
  const runs = [];
  for (const number of numbers) {
    const last = runs.at(-1);
    if (last?.[1] === number - 1) last[1] = number;
    else runs.push([number, number]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(".");
}

/**
 * @param {string | undefined} text
 * @param {number} limit
 */
export function unpacked(text, limit = 1e7) {
  return (text ? text.split(".") : []).flatMap((run) => {
    const [first, last = first] = run.split("-").map(Number);
    return Array.from({ length: Math.min(last + 1, limit) - first }, (_, index) => first + index);
  });
}

/**
 * A cell's value, with C++ and Rust names shortened.
 * @param {Row} row
 * @param {string} column
 */
export const onScreen = (row, column) => row.short?.[column] ?? row[column];
