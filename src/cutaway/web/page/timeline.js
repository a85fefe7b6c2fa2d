// Tracks along time. A drag filters every view, and a click on a wait shows it.
import { ask } from "./ask.js";
import { box, button, byId, colour, element, fill, keepDrawn, pen, showTip, span } from "./dom.js";
import { counted, format, titleOf } from "./format.js";
import { FILTERS, go, state, stateOf } from "./state.js";

const SHORTEST_DRAG = 4;

/** @type {{ question: string, timeline: Timeline } | undefined} */
let shown;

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
    context.fillStyle = colour(name) || colour("python-solid");
    values.forEach((value, index) => {
      const [left, right] = [Math.round(index * step), Math.round((index + 1) * step)];
      if (name === "waits") {
        const thickness = stacked(track).length ? height / 3 : height - 4;
        context.globalAlpha = value > 0 ? 0.25 + 0.75 * Math.min(value / stretch, 1) : 0;
        context.fillRect(left, stacked(track).length ? 0 : 2, right - left, thickness);
        return;
      }
      const rise = (value / highest) * height;
      if (name === "resident_bytes") {
        context.fillRect(left, height - rise - 1, right - left, value ? 2 : 0);
        return;
      }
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
  if (track.kind === "memory") return Math.max(...Object.values(track.layers).flat(), 1);
  if (track.unit === "nanoseconds") return (end - start) / values.length;
  const threads = tracks.filter((each) => each.kind === "thread");
  return Math.max(...threads.map((each) => Math.max(...(each.layers[stacked(each)[0]] ?? []))), 1);
}

/**
 * @param {Timeline} timeline
 * @param {Track} track
 */
function trackRow(timeline, track) {
  const count = Object.values(track.layers)[0].length;
  const stretch = (timeline.end - timeline.start) / count;
  const canvas = element("canvas", { className: track.kind });
  keepDrawn(canvas, () => drawTrack(canvas, track, stretch, highestOf(timeline, track)));
  const indexAt = (/** @type {MouseEvent} */ event) =>
    Math.min(Math.floor((event.offsetX / canvas.clientWidth) * count), count - 1);
  canvas.onmousemove = (event) => {
    const amounts = Object.entries(track.layers).flatMap(([name, values]) => {
      const value = values[indexAt(event)];
      return value
        ? [`${titleOf(name)}: ${format(value, name === "waits" ? "nanoseconds" : track.unit)}`]
        : [];
    });
    showTip(
      event,
      element(
        "b",
        {},
        `${track.name} at ${format(timeline.start + indexAt(event) * stretch, "nanoseconds")}`,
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
  const label = element(
    track.kind === "memory" ? "span" : "button",
    { className: "label", title: `${track.name} ${track.detail}` },
    track.name,
    " ",
    span("dim", track.detail),
  );
  if (track.kind !== "memory")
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
    if (down.button || down.target instanceof HTMLButtonElement || down.target === tracks) return;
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
      if (tracks.hasPointerCapture(up.pointerId)) go({ from, to });
    };
  };
}

function rangeControls() {
  const { from, to, span: zoomed } = state();
  const edges = Object.entries({ from, to }).map(([key, value = ""]) => {
    const input = element("input", {
      id: key,
      type: "number",
      min: 0,
      step: "any",
      placeholder: key,
      ariaLabel: `${titleOf(key)}, in seconds`,
      value,
    });
    input.onchange = () => go({ [key]: input.value });
    return input;
  });
  const zoom = () => go({ span: !zoomed && `${from}_${to}` });
  return [
    ...edges,
    button("Zoom", zoom, {
      ariaPressed: String(Boolean(zoomed)),
      disabled: !zoomed && !(from && to),
    }),
  ];
}

/** @param {Timeline} timeline */
function build(timeline) {
  const inSight = timeline.marks.filter(([time]) => time >= timeline.start && time <= timeline.end);
  const marks = inSight.slice(0, 200);
  const overlay = box(
    "overlay",
    ...marks.map(([time, name]) => placed(span("mark", name), timeline, time)),
  );
  const leftOut = [
    timeline.threads_left_out && counted(timeline.threads_left_out, "lighter thread"),
    timeline.locks_left_out && counted(timeline.locks_left_out, "lighter lock"),
    inSight.length > marks.length && counted(inSight.length - marks.length, "later mark"),
  ].filter(Boolean);
  const more = leftOut.length > 0 && box("dim", `and ${leftOut.join(", ")}`);
  const tracks = box(
    "tracks",
    box(
      "all",
      box("track top", element("span", { id: "range" }), ruler(timeline)),
      ...timeline.tracks.map((track) => trackRow(timeline, track)),
      more,
      overlay,
    ),
  );
  listenForDrags(tracks, overlay, timeline);
  fill(byId("timeline"), timeline.tracks.length > 0 && tracks);
}

/** @param {string} method */
export async function showTimeline(method) {
  const { from, to, ...others } = stateOf(...FILTERS, "event", "waits", "span", "frames");
  const question = JSON.stringify([method, others]);
  if (shown?.question !== question) {
    const mine = {
      question,
      timeline: { start: 0, end: 0, tracks: [], marks: [], threads_left_out: 0, locks_left_out: 0 },
    };
    shown = mine;
    // The view under it reports a filter that cannot apply.
    Object.assign(mine.timeline, await ask("timeline", { ...others, method }).catch(() => ({})));
    if (shown !== mine) return;
    build(mine.timeline);
  }
  if (!shown.timeline.tracks.length) return;
  fill(byId("range"), ...rangeControls());
  shadeOutside(shown.timeline, [Number(from ?? 0) * 1e9, Number(to ?? Infinity) * 1e9]);
}
