// Bars of latencies. Both axes are logarithmic, so that one slow span shows beside thousands.
import { listenForChoices } from "./bar_choice.js";
import { box, element, showTip, span } from "./dom.js";
import { counted, format } from "./format.js";

const LOWEST_BAR_PERCENT = 18;
const MOST_TICKS = 14;
/** As a share of the width. */
const ROOM_FOR_A_LABEL = 0.1;

/** @param {number} time */
const inWords = (time) => format(time, "nanoseconds");

/** @param {number} time */
const logOf = (time) => Math.log10(Math.max(time, 1));

/**
 * Round times from the first to before the second, as many as there is room for.
 * @param {number} first
 * @param {number} last
 */
function ticksBetween(first, last) {
  const within = (/** @type {number[]} */ times) =>
    times.filter((time) => time >= first && time < last);
  if (last < first * 10) {
    const step = 10 ** Math.floor(logOf(last - first));
    const steps = [step / 5, step / 2, step, step * 2].filter((each) => each >= first / 200);
    const chosen = steps.find((each) => (last - first) / each <= 8) ?? last - first;
    return within(Array.from({ length: 9 }, (_, n) => (Math.ceil(first / chosen) + n) * chosen));
  }
  const powers = Array.from({ length: 16 }, (_, power) => 10 ** power);
  const finer = within(powers.flatMap((power) => [power, 2 * power, 5 * power]));
  return finer.length <= MOST_TICKS ? finer : within(powers);
}

export class Histogram {
  #edges;
  #counts;
  #bins;
  #holder = element("div", { id: "histogram", className: "bins", role: "group" });
  #range = [0, Infinity];

  /**
   * @param {Latencies} latencies
   * @param {(range: number[]) => void} [choose] gets nanoseconds, and NaN for an open end
   */
  constructor({ edges, counts, marks }, choose) {
    this.#edges = edges;
    this.#counts = counts;
    this.#bins = counts.map((_, index) => this.#bin(index, choose ? "option" : "img"));
    this.#holder.ariaLabel = "Spans by latency";
    this.#holder.append(...this.#bins);
    if (choose) this.#listen(choose);
    const ticks = ticksBetween(edges[0], edges[counts.length]).map((time) => this.#tick(time));
    this.parts = [this.#holder, ...ticks, ...this.#pointers(marks)];
  }

  /** @param {number} time */
  #placeOf(time) {
    const [first, last] = [this.#edges[0], this.#edges[this.#counts.length]].map(logOf);
    return (logOf(time) - first) / (last - first || 1);
  }

  /**
   * @param {HTMLElement} part
   * @param {number} time
   */
  #placed(part, time) {
    part.style.left = `min(${100 * this.#placeOf(time)}%, 100% - 1px)`;
    return part;
  }

  /** @param {number} time */
  #tick(time) {
    const style = this.#placeOf(time) > 1 - ROOM_FOR_A_LABEL / 2.5 ? "tick last" : "tick";
    return this.#placed(span(style, inWords(time).replace(/\.0+ /, " ")), time);
  }

  /**
   * @param {number} index
   * @param {string} role
   */
  #bin(index, role) {
    const [count, from, to] = [this.#counts[index], this.#edges[index], this.#edges[index + 1]];
    const ariaLabel = `${counted(count, "span")} from ${inWords(from)} to ${inWords(to)}`;
    const bin = element("div", { id: `bin-${index}`, className: "bin", role, ariaLabel });
    const share = Math.log(count) / Math.log(Math.max(...this.#counts, 2));
    const height = count && LOWEST_BAR_PERCENT + (100 - LOWEST_BAR_PERCENT) * share;
    bin.style.setProperty("--height", `${height}%`);
    bin.style.width = `${100 * (this.#placeOf(to) - this.#placeOf(from))}%`;
    bin.onmousemove = (event) => showTip(event, ariaLabel);
    bin.onmouseleave = (event) => showTip(event);
    return this.#placed(bin, from);
  }

  /**
   * A line for each. Lines that are close share one label, so that none hides another.
   * @param {Record<string, number>} marks
   */
  #pointers(marks) {
    /** @type {{ line: HTMLElement, place: number, words: string[] }[]} */
    const labels = [];
    const lines = Object.entries(marks)
      .filter(([, time]) => this.#placeOf(time) >= 0 && this.#placeOf(time) <= 1)
      .sort(([, a], [, b]) => a - b)
      .map(([name, time]) => {
        const [line, place] = [this.#placed(box("pointer"), time), this.#placeOf(time)];
        const [last, words] = [labels.at(-1), `${name} ${inWords(time)}`];
        const start = Math.min(place, 1 - ROOM_FOR_A_LABEL * 2);
        if (last && start < last.place + last.words.length * ROOM_FOR_A_LABEL)
          last.words.push(words);
        else labels.push({ line, place, words: [words] });
        return line;
      });
    for (const { line, place, words } of labels) {
      const label = line.appendChild(span("", words.join(" · ")));
      if (place + words.length * ROOM_FOR_A_LABEL > 1) label.style.right = "0";
    }
    return lines;
  }

  /**
   * Dims the bars that lie outside.
   * @param {number[]} range in nanoseconds
   */
  shade(range) {
    this.#range = range;
    this.#dim(range);
  }

  /** @param {number[]} range */
  #dim([least, most]) {
    this.#bins.forEach((bin, index) => {
      const isOutside = this.#edges[index + 1] <= least || this.#edges[index] >= most;
      bin.classList.toggle("outside", isOutside);
      bin.ariaSelected = String(!isOutside);
    });
  }

  /**
   * At an end of the axis it is open, and gives one filter.
   * @param {number[]} bars the first and the last
   */
  #rangeOf([first, last]) {
    const isLast = last === this.#bins.length - 1;
    return [first ? this.#edges[first] : NaN, isLast ? NaN : this.#edges[last + 1]];
  }

  /**
   * @param {number} cursor
   * @param {number[]} bars
   */
  #mark(cursor, bars) {
    for (const [index, bin] of this.#bins.entries())
      bin.classList.toggle("cursor", index === cursor);
    this.#holder.setAttribute("aria-activedescendant", this.#bins[cursor].id);
    this.#dim(bars[0] === bars[1] ? this.#range : this.#rangeOf(bars));
  }

  /** @param {(range: number[]) => void} choose */
  #listen(choose) {
    const holder = this.#holder;
    Object.assign(holder, { tabIndex: 0, role: "listbox", ariaMultiSelectable: "true" });
    holder.ariaOrientation = "horizontal";
    listenForChoices(holder, {
      filled: [...this.#counts.keys()].filter((index) => this.#counts[index]),
      indexAt: ({ clientX }) =>
        Math.max(
          this.#bins.findLastIndex((bin) => bin.getBoundingClientRect().left <= clientX),
          0,
        ),
      mark: (cursor, bars) => this.#mark(cursor, bars),
      choose: (bars) => choose(this.#rangeOf(bars)),
      clear: () => choose([NaN, NaN]),
    });
    holder.onblur = () => this.#dim(this.#range);
    this.#mark(0, [0, 0]);
  }
}
