// Tracks along time. A drag filters every view, and a click on a wait shows it.
import { filtersIn } from "./about.js";
import { ask } from "./ask.js";
import { box, byId, colour, element, fill, keepDrawn, pen, showTip, span } from "./dom.js";
import { counted, format, titleOf } from "./format.js";
import { memoryKeys, memoryRow } from "./memory_track.js";
import { spanHeading, spanRow } from "./only_span.js";
import { rangeControls } from "./range.js";
import { go, state } from "./state.js";

const SHORTEST_DRAG = 4;
/** More would hide the tracks that they cross. */
const MOST_MARK_LINES = 12;

/** @type {{ question?: string, timeline?: Timeline }} */
let shown = {};

/** @param {string} layer */
const colourOf = (layer) => colour(layer) || colour("python-solid");

/** @type {Asked} */
const LAYERS = { gil_time: "GIL time", io_time: "I/O time" };

/** @param {string} layer */
const nameOf = (layer) => LAYERS[layer] ?? titleOf(layer);

/** @param {Track} track */
const stacked = (track) => Object.keys(track.layers).filter((name) => name !== "waits");

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Track} track
 * @param {number} stretch nanoseconds for each value
 * @param {number} highest
 */
function drawTrack(canvas, track, stretch, highest) {
  const context = pen(canvas);
  const { clientWidth: width, clientHeight: height } = canvas;
  /** @type {number[]} */
  const floor = [];
  for (const [name, values] of Object.entries(track.layers)) {
    const step = width / values.length;
    context.fillStyle = colourOf(name);
    values.forEach((value, index) => {
      const [left, right] = [Math.round(index * step), Math.round((index + 1) * step)];
      if (name === "waits") {
        const thickness = stacked(track).length ? height / 3 : height - 4;
        context.globalAlpha = value > 0 ? 0.25 + 0.75 * Math.min(value / stretch, 1) : 0;
        context.fillRect(left, stacked(track).length ? 0 : 2, right - left, thickness);
        return;
      }
      const rise = (value / highest) * height;
      floor[index] = (floor[index] ?? 0) + rise;
      context.fillRect(left, height - floor[index], right - left, value ? Math.max(rise, 1) : 0);
    });
  }
}

/**
 * @param {Timeline} timeline
 * @param {Track} track
 */
function highestOf({ tracks, start, end }, track) {
  const values = Object.values(track.layers)[0];
  const stretch = (end - start) / values.length;
  if (track.kind === "tasks")
    return Math.max(Math.round(Math.max(...values) / stretch), 1) * stretch;
  if (track.unit === "nanoseconds") return stretch;
  const threads = tracks.filter((each) => each.kind === "thread");
  return Math.max(...threads.map((each) => Math.max(...(each.layers[stacked(each)[0]] ?? []))), 1);
}

/**
 * @param {Timeline} timeline
 * @param {Track} track
 */
function trackRow(timeline, track) {
  if (track.kind === "memory") return memoryRow(timeline, track);
  const count = Object.values(track.layers)[0].length;
  const stretch = (timeline.end - timeline.start) / count;
  const canvas = element("canvas", { className: track.kind });
  keepDrawn(canvas, () => drawTrack(canvas, track, stretch, highestOf(timeline, track)));
  const indexAt = (/** @type {MouseEvent} */ event) =>
    Math.min(Math.floor((event.offsetX / canvas.clientWidth) * count), count - 1);
  canvas.onmousemove = (event) => {
    const amounts = Object.entries(track.layers).flatMap(([name, values]) => {
      const value = values[indexAt(event)];
      const amount = format(value, name === "waits" ? "nanoseconds" : track.unit);
      const tasks =
        track.kind === "tasks" ? `, or ${(value / stretch).toFixed(1)} tasks at once` : "";
      return value ? [`${nameOf(name)}: ${amount}${tasks}`] : [];
    });
    showTip(
      event,
      element(
        "b",
        {},
        `${track.name} (${track.detail}) at ${format(timeline.start + indexAt(event) * stretch, "nanoseconds")}`,
      ),
      ...amounts,
    );
  };
  canvas.onmouseleave = (event) => showTip(event);
  canvas.onclick = (event) => {
    const from = timeline.start + indexAt(event) * stretch;
    if (track.layers.waits?.[indexAt(event)])
      go({
        wait: [track.kind, track.number, Math.floor(from), Math.ceil(from + stretch)].join("_"),
      });
  };
  if (track.kind === "tasks") {
    const most = format(highestOf(timeline, track) / stretch, "count");
    const label = span("label", span("name", "Awaiting tasks"), span("dim", `0–${most}`));
    return box("track tasks", label, canvas);
  }
  const label = element(
    "button",
    { className: "label", title: `${track.name} ${track.detail}` },
    span("name", track.name),
    span("dim", track.detail),
  );
  label.onclick = () =>
    go({
      [track.kind]: `#${track.number}`,
      ...(track.kind === "resource" && { method: "contention" }),
    });
  return box(`track ${track.kind}`, label, canvas);
}

/**
 * @param {HTMLElement} part
 * @param {Timeline} timeline
 * @param {number} time
 */
function placed(part, { start, end }, time) {
  part.style.left = `${(100 * (time - start)) / (end - start)}%`;
  return part;
}

/** @param {Timeline} timeline */
function ruler(timeline) {
  const rough = (timeline.end - timeline.start) / 12;
  const step =
    [1, 2, 5, 10]
      .map((digit) => digit * 10 ** Math.floor(Math.log10(rough)))
      .find((each) => each >= rough) ?? rough;
  const ticks = [];
  for (let time = Math.ceil(timeline.start / step) * step; time < timeline.end; time += step) {
    const decimals = Math.max(9 - Math.floor(Math.log10(step)), 0);
    ticks.push(placed(span("tick", `${(time / 1e9).toFixed(decimals)} s`), timeline, time));
  }
  return box("ruler", ...ticks);
}

/**
 * @param {Timeline} timeline
 * @param {number[]} range in nanoseconds
 */
function shadeOutside({ start, end }, [from, to]) {
  const share = (/** @type {number} */ time) =>
    `${Math.min(Math.max((100 * (time - start)) / (end - start), 0), 100)}%`;
  byId("timeline").style.setProperty("--from", share(from));
  byId("timeline").style.setProperty("--to", share(to));
}

/**
 * @param {HTMLElement} tracks
 * @param {HTMLElement} overlay
 * @param {Timeline} timeline
 */
function listenForDrags(tracks, overlay, timeline) {
  const timeAt = (/** @type {MouseEvent} */ event) => {
    const { left, width } = overlay.getBoundingClientRect();
    return (
      timeline.start +
      Math.min(Math.max((event.clientX - left) / width, 0), 1) * (timeline.end - timeline.start)
    );
  };
  tracks.onpointerdown = (down) => {
    if (
      down.button ||
      /** @type {Element} */ (down.target).closest("button, input") ||
      down.target === tracks
    )
      return;
    const rangeTo = (/** @type {MouseEvent} */ event) =>
      [timeAt(down), timeAt(event)].sort((a, b) => a - b);
    tracks.onpointermove = (move) => {
      if (Math.abs(move.clientX - down.clientX) < SHORTEST_DRAG) return;
      tracks.setPointerCapture(move.pointerId);
      shadeOutside(timeline, rangeTo(move));
    };
    tracks.onpointerup = (up) => {
      tracks.onpointermove = tracks.onpointerup = null;
      const [from, to] = rangeTo(up).map((time) => Math.round(time / 1e3) / 1e6);
      if (tracks.hasPointerCapture(up.pointerId) && from < to) go({ from, to });
    };
  };
}

/**
 * A tick for each mark, and its name where there is room.
 * @param {Timeline} timeline
 * @param {[number, string][]} marks in order of time
 */
function marksRow({ start, end }, marks) {
  const canvas = element("canvas");
  const placeOf = (/** @type {number} */ time) =>
    ((time - start) / (end - start)) * canvas.clientWidth;
  keepDrawn(canvas, () => {
    const context = pen(canvas);
    const height = canvas.clientHeight;
    context.fillStyle = getComputedStyle(canvas).color;
    let free = 0;
    for (const [time, name] of marks) {
      const left = Math.floor(placeOf(time));
      const top = left < free ? height - 3 : 0;
      context.fillRect(left, top, 1, height - top);
      if (top) continue;
      context.fillText(name, left + 3, height / 2 - 1);
      free = left + context.measureText(name).width + 12;
    }
  });
  canvas.onmousemove = (event) => {
    const near = marks.filter(([time]) => Math.abs(placeOf(time) - event.offsetX) < 4);
    showTip(
      event,
      ...near.slice(0, 8).map(([time, name]) => `${name} at ${format(time, "nanoseconds")}`),
    );
  };
  canvas.onmouseleave = (event) => showTip(event);
  return box("track marks", span("label", counted(marks.length, "mark")), canvas);
}

/** @param {Timeline} timeline */
function legend(timeline) {
  const memory = timeline.tracks.find((track) => track.kind === "memory");
  const layers = timeline.tracks.flatMap((track) =>
    track === memory ? [] : Object.entries(track.layers),
  );
  const names = new Set(layers.filter(([, values]) => values.some(Boolean)).map(([name]) => name));
  const keys = [...names].map((name) => {
    const dot = span("dot");
    dot.style.background = colourOf(name);
    return span("", dot, nameOf(name));
  });
  const leftOut = [
    timeline.threads_left_out && counted(timeline.threads_left_out, "lighter thread"),
    timeline.locks_left_out && counted(timeline.locks_left_out, "lighter lock"),
  ].filter(Boolean);
  return box(
    "legend dim",
    ...(memory ? memoryKeys(memory) : []),
    ...keys,
    leftOut.length > 0 && `${leftOut.join(" and ")} left out`,
  );
}

/** @param {Timeline} timeline */
function build(timeline) {
  const marks = timeline.marks
    .filter(([time]) => time >= timeline.start && time <= timeline.end)
    .sort(([a], [b]) => a - b);
  const lines = marks.length > MOST_MARK_LINES ? [] : marks;
  const overlay = box("overlay", ...lines.map(([time]) => placed(span("mark"), timeline, time)));
  const tracks = box(
    "tracks",
    box(
      "all",
      box("track top", rangeControls, ruler(timeline)),
      timeline.span && spanRow(timeline, timeline.span),
      marks.length > 0 && marksRow(timeline, marks),
      ...timeline.tracks.map((track) => trackRow(timeline, track)),
      overlay,
    ),
  );
  listenForDrags(tracks, overlay, timeline);
  return [timeline.span && spanHeading(timeline.span), tracks, legend(timeline)];
}

/** @param {Asked} asked */
export async function showTimeline(asked) {
  const { from, to, ...filters } = filtersIn(asked);
  const question = {
    ...filters,
    method: asked.method,
    frames: asked.frames,
    window: asked.window ?? "",
    edition: asked.edition ?? "",
    // They decide which spans are the slowest.
    ...(asked.slowest && { from: from ?? "", to: to ?? "" }),
  };
  if (shown.question !== JSON.stringify(question)) {
    shown = { question: JSON.stringify(question) };
    const mine = shown;
    // The view under it says what is wrong. The next step asks again.
    const timeline = await ask("timeline", question).catch(() => undefined);
    if (shown !== mine) return;
    shown = timeline ? { ...mine, timeline } : {};
    const focused = rangeControls.querySelector("input:focus");
    const hasTime =
      timeline?.tracks.length || (timeline?.end && (from || to || asked.window || timeline.span));
    fill(byId("timeline"), ...(timeline && hasTime ? build(timeline) : []));
    if (focused instanceof HTMLElement) focused.focus();
  }
  const { from: start = 0, to: end = Infinity } = state();
  if (shown.timeline) shadeOutside(shown.timeline, [Number(start) * 1e9, Number(end) * 1e9]);
}
