// As turns.c. Run it with inlining off.
let sink = 0;
function a3() { sink = (sink + 1) & 255; }
function a2() { a3(); sink++; }
function a1() { a2(); sink++; }
function a0() { a1(); sink++; }
function b3() { for (let i = 0; i < 3; i++) sink ^= i; }
function b2() { b3(); sink++; }
function b1() { b2(); sink++; }
function b0() { b1(); sink++; }

const end = process.cpuUsage().user + 1000 * Number(process.argv[2]);
while (process.cpuUsage().user < end) for (let i = 0; i < 100000; i++) { a0(); b0(); }
