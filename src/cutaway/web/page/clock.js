// Dates and times, in the browser's zone or in UTC. A moment is in milliseconds since 1970.
import { about } from "./about.js";
import { format } from "./format.js";
import { state } from "./state.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const TICK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 28, 91, 364].map((count) => count * DAY),
];
const TYPED = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:\d\d)?)?$/;
const IN_A_SENTENCE = /(?<=(?:at|from) )\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d)/g;

export const LOCAL_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const zone = () => (state().zone === "UTC" ? "UTC" : LOCAL_ZONE);

/**
 * How far the zone's clocks are ahead of UTC.
 * @param {number} moment
 */
const offsetAt = (moment) =>
  zone() === "UTC" ? 0 : -new Date(moment).getTimezoneOffset() * MINUTE;

/** @param {number} moment */
export const inUtc = (moment) => new Date(moment).toISOString().replace(".000", "");

/**
 * Such as 2027-01-02 14:05:00.
 * @param {number} moment
 */
export const written = (moment) =>
  inUtc(moment + offsetAt(moment))
    .replace("T", " ")
    .replace("Z", "");

/**
 * On the clock for a store, and otherwise as the time since the start.
 * @param {number} nanoseconds since the profile's start
 */
export function momentInWords(nanoseconds) {
  const origin = about.covered?.[0]?.[0];
  if (origin === undefined) return format(nanoseconds, "nanoseconds");
  return written(origin + nanoseconds / 1e6).split(".")[0];
}

/** @param {string} time */
const rewritten = (time) => (Number.isNaN(Date.parse(time)) ? time : written(Date.parse(time)));

/**
 * The server writes times in its own zone, and a store's page has one zone for all.
 * @param {string} sentence
 */
export const inThisZone = (sentence) =>
  about.store ? sentence.replaceAll(IN_A_SENTENCE, rewritten) : sentence;

/** @param {number} moment */
export const toTheSecond = (moment) => Math.round(moment / SECOND) * SECOND;

/**
 * NaN if the text is no date.
 * @param {string} text
 */
export function momentOf(text) {
  const [, date, time = "00:00", offset] = TYPED.exec(text.trim()) ?? [];
  // Browsers take the 30th of February for a day in March.
  const day = Date.parse(date);
  if (Number.isNaN(day) || !inUtc(day).startsWith(date)) return NaN;
  return Date.parse(`${date}T${time}${offset ?? (zone() === "UTC" ? "Z" : "")}`);
}

/**
 * The date is said once if it is the same.
 * @param {Stretch} stretch
 */
export function inWords(stretch) {
  const [begin, end] = stretch.map(written);
  return `${begin} to ${end.replace(`${begin.split(" ")[0]} `, "")}`;
}

/**
 * Round times on the zone's clocks. Midnight is named by its date.
 * @param {Stretch} stretch
 * @param {number} most
 */
export function ticksIn([begin, end], most) {
  const rough = (end - begin) / most;
  const step = TICK_STEPS.find((each) => each >= rough) ?? Math.ceil(rough / DAY) * DAY;
  const ticks = [];
  const first = Math.ceil((begin + offsetAt(begin)) / step) * step;
  for (let shown = first; shown < end + offsetAt(end); shown += step) {
    const moment = shown - offsetAt(shown - offsetAt(shown));
    // The clocks skip an hour when summer time begins.
    if (moment + offsetAt(moment) !== shown) continue;
    const [date, time] = written(moment).split(" ");
    const isDate = shown % DAY === 0;
    ticks.push({ moment, isDate, text: isDate ? date : time.slice(0, step < MINUTE ? 8 : 5) });
  }
  return ticks;
}
