// Live bytes over time, stacked by allocating line. A band or its key leads to the line.
import { box, colour, element, keepDrawn, pen, showTip, span } from "./dom.js";
import { format } from "./format.js";
import { addressWith, go } from "./state.js";

const RESIDENT = "resident_bytes";
const LONGEST_TEXT = 40;
/** In pixels, so that the highest point is not lost in the edge. */
const HEADROOM = 3;

/**
 * From the bottom up.
 * @param {Track} track
 */
const bandsOf = (track) => Object.keys(track.layers).filter((name) => name !== RESIDENT);

/**
 * @param {Track} track
 * @param {number} index
 */
const liveAt = (track, index) =>
  bandsOf(track).reduce((sum, name) => sum + track.layers[name][index], 0);

/**
 * @param {Track} track
 * @param {string} name
 */
const nameOf = (track, name) =>
  track.lines[name]?.location ?? (name === RESIDENT ? "Resident" : "Other lines");

/** @param {string} name */
function dotOf(name) {
  const dot = span(`dot ${name}`);
  if (name !== RESIDENT) dot.style.background = colour(name);
  return dot;
}

/**
 * @param {Line} line
 * @returns {Changes}
 */
const stepTo = (line) => ({
  view: line.line_number ? "source" : "caller-callee",
  method: "memory",
  function: `#${line.function_id}`,
  line: line.line_number,
  asm: false,
});

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Track} track
 * @param {number} highest
 */
function draw(canvas, track, highest) {
  const context = pen(canvas);
  const { clientWidth: width, clientHeight: height } = canvas;
  const count = track.layers.other_lines.length;
  const left = (/** @type {number} */ index) => Math.round((index * width) / count);
  const top = (/** @type {number} */ bytes) => height - (bytes / highest) * (height - HEADROOM);
  const floor = new Array(count).fill(0);
  for (const name of bandsOf(track)) {
    context.fillStyle = colour(name);
    track.layers[name].forEach((value, index) => {
      const below = top(floor[index]);
      floor[index] += value;
      const above = top(floor[index]);
      context.fillRect(left(index), above, left(index + 1) - left(index), below - above);
    });
  }
  context.strokeStyle = getComputedStyle(canvas).color;
  track.layers[RESIDENT]?.forEach((value, index, values) => {
    if (!value) return;
    context[values[index - 1] ? "lineTo" : "moveTo"](left(index), top(value));
    context.lineTo(left(index + 1), top(value));
  });
  context.stroke();
}

/**
 * @param {Track} track
 * @param {number} index
 * @param {string | undefined} pointed
 */
function figuresAt(track, index, pointed) {
  const names = Object.keys(track.layers).filter((name) => track.layers[name][index]);
  return names.reverse().map((name) => {
    const text = track.lines[name]?.source_text;
    const cut = text && text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text;
    return span(
      name === pointed ? "pointed" : "",
      dotOf(name),
      `${nameOf(track, name)}: ${format(track.layers[name][index], "bytes")}`,
      cut && element("code", { className: "dim" }, cut),
    );
  });
}

/**
 * @param {Timeline} timeline
 * @param {Track} track
 */
export function memoryRow({ start, end }, track) {
  const live = track.layers.other_lines.map((_, index) => liveAt(track, index));
  const highest = Math.max(...live, ...(track.layers[RESIDENT] ?? []), 1);
  const canvas = element("canvas", { className: "memory" });
  keepDrawn(canvas, () => draw(canvas, track, highest));
  const indexAt = (/** @type {MouseEvent} */ { offsetX }) =>
    Math.min(
      Math.max(Math.floor((offsetX / canvas.clientWidth) * live.length), 0),
      live.length - 1,
    );
  const bandAt = (/** @type {MouseEvent} */ event) => {
    let bytes =
      ((canvas.clientHeight - event.offsetY) / (canvas.clientHeight - HEADROOM)) * highest;
    return bandsOf(track).find((name) => {
      bytes -= track.layers[name][indexAt(event)];
      return bytes < 0;
    });
  };
  canvas.onmousemove = (event) => {
    const [index, band] = [indexAt(event), bandAt(event)];
    const time = format(start + ((index + 1) * (end - start)) / live.length, "nanoseconds");
    canvas.style.cursor = band && track.lines[band] ? "pointer" : "";
    const heading = element("b", {}, `${format(live[index], "bytes")} live at ${time}`);
    showTip(event, heading, ...figuresAt(track, index, band));
  };
  canvas.onmouseleave = (event) => showTip(event);
  canvas.onclick = (event) => {
    const line = track.lines[bandAt(event) ?? ""];
    if (line) go(stepTo(line));
  };
  const scale = span("dim scale", `0–${format(highest, "bytes")}`);
  const label = span("label", span("name", track.name), span("dim", track.detail), scale);
  return box("track memory", label, canvas);
}

/**
 * For the legend.
 * @param {Track} track
 */
export function memoryKeys(track) {
  const names = Object.keys(track.layers).filter((name) => track.layers[name].some(Boolean));
  return names.map((name) => {
    const line = track.lines[name];
    if (!line) return span("", dotOf(name), nameOf(track, name));
    const link = element("a", { title: line.source_text ?? "" }, dotOf(name), line.location);
    // The legend outlasts changes of the address, such as another tab or stretch.
    const aim = () => {
      link.href = addressWith(stepTo(line));
    };
    link.onpointerdown = link.onfocus = link.onclick = aim;
    aim();
    return link;
  });
}
