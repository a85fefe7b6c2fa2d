// Recursion, built-ins that call back, regular expressions and JSON.
const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));

function tally(count) {
  const rows = Array.from({ length: count }, (_, i) => ({ key: `key${(i * 7919) % count}`, i }));
  rows.sort((a, b) => (a.key < b.key ? -1 : 1));
  return JSON.parse(JSON.stringify(rows)).filter((row) => /y\d*7$/.test(row.key)).length;
}

let sum = 0;
for (let round = 0; round < 30; round++) sum += fib(30) + tally(20000);
console.log(sum);
