// A store's cost over time, stacked by the values of a label. A drag chooses a stretch.
import { listenForChoices } from "./bar_choice.js";
import { inWords, ticksIn, written } from "./clock.js";
import { box, colour, element, fill, keepDrawn, pen, showTip, span } from "./dom.js";
import { format } from "./format.js";
import { go } from "./state.js";
import { dotOf, recordedBars } from "./store_legend.js";
import { chooseStretch, draggedKey, inAddress, shownStretch, stretchAt } from "./stretches.js";

/** @typedef {import("./store_legend.js").Band} Band */

const PIXELS_FOR_A_TICK = 84;
const MOST_IN_A_TIP = 8;

/**
 * The least of 1, 1.5, 2, 3… times a power of ten that is no lower.
 * @param {number} value
 */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 1.5, 2, 3, 4, 6, 8].find((each) => each * power >= value) ?? 10) * power;
}

export class OverTime {
  #chart;
  #bands;
  #totals;
  #isRecorded;
  #highest;
  #whole;
  #canvas = element("canvas");
  #ruler = box("ruler");
  #marks = box("marks");
  #said = element("div", { className: "said", role: "status" });
  #holder = element("div", { id: "over-time", className: "bars", tabIndex: 0, role: "group" });

  /**
   * @param {StoreChart} chart
   * @param {Band[]} bands
   */
  constructor(chart, bands) {
    this.#chart = chart;
    this.#bands = bands;
    this.#whole = [chart.edges[0], chart.edges[chart.edges.length - 1]];
    this.#isRecorded = recordedBars(chart);
    this.#totals = this.#isRecorded.map((_, bar) =>
      bands.reduce((sum, band) => sum + (band.rates[bar] ?? 0), 0),
    );
    const most = Math.max(...this.#totals);
    this.#highest = most && roundedUp(most);
    this.#holder.ariaLabel = `${chart.title ?? "Cost"} by ${chart.key}. Arrows, Shift and Enter choose.`;
    this.#holder.append(...this.#gaps(), this.#canvas, this.#marks, this.#said);
    keepDrawn(this.#canvas, () => this.#draw());
    this.#listen();
    const scale = box(
      "scale dim",
      span("", most > 0 && this.#inWords(this.#highest)),
      element("b", {}, chart.title),
      span("", "0"),
    );
    const date = box("date dim", written(this.#whole[0]).split(" ")[0]);
    this.parts = [scale, this.#holder, date, this.#ruler];
  }

  /** @param {number} rate */
  #inWords(rate) {
    const { unit = "count", method, is_level: isLevel } = this.#chart;
    if (isLevel) return format(rate, unit);
    if (method !== "cpu") return `${format(rate, unit)}${unit === "nanoseconds" ? " per s" : "/s"}`;
    const cores = Number((rate / 1e9).toPrecision(3));
    return `${cores.toLocaleString("en-US", { maximumFractionDigits: 6 })} core${cores === 1 ? "" : "s"}`;
  }

  /** @param {number} moment */
  #shareAt(moment) {
    const [begin, end] = this.#whole;
    return Math.min(Math.max((moment - begin) / (end - begin), 0), 1);
  }

  /**
   * @param {HTMLElement} part
   * @param {Stretch} stretch
   */
  #placed(part, [begin, end]) {
    part.style.left = `${100 * this.#shareAt(begin)}%`;
    part.style.right = `${100 - 100 * this.#shareAt(end)}%`;
    return part;
  }

  #gaps() {
    const [{ edges }, isRecorded] = [this.#chart, this.#isRecorded];
    return isRecorded.flatMap((is, bar) => {
      if (is || isRecorded[bar - 1] === false) return [];
      return [this.#placed(box("gap"), [edges[bar], edges.at(isRecorded.indexOf(true, bar)) ?? 0])];
    });
  }

  #draw() {
    const context = pen(this.#canvas);
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const lefts = this.#chart.edges.map((edge) => Math.round(this.#shareAt(edge) * width));
    const floor = this.#totals.map(() => 0);
    // Whole pixels, so that thin bands leave no seams; and the least cost shows.
    const top = (/** @type {number} */ rate) => height - Math.ceil((rate / this.#highest) * height);
    for (const band of this.#bands) {
      context.fillStyle = colour(band.colour);
      band.rates.forEach((rate, bar) => {
        if (!rate) return;
        const [lower, upper] = [top(floor[bar]), top(floor[bar] + rate)];
        context.fillRect(lefts[bar], upper, lefts[bar + 1] - lefts[bar], lower - upper);
        floor[bar] += rate;
      });
    }
    const ticks = ticksIn(this.#whole, width / PIXELS_FOR_A_TICK).flatMap((tick) => {
      const share = this.#shareAt(tick.moment);
      if ((1 - share) * width < tick.text.length * 7) return [];
      const made = span(tick.isDate ? "tick day" : "tick", tick.text);
      made.style.left = `${100 * share}%`;
      return [made];
    });
    fill(this.#ruler, ...ticks);
  }

  /**
   * Marks the address's stretches.
   * @param {Record<string, Stretch>} instead by their keys, during a drag
   */
  shade(instead = {}) {
    const [now, base] = ["stretch", "base-stretch"].map((key) => instead[key] ?? stretchAt(key));
    const sides = [base, now].flatMap((each) => (each ? [each] : [])).sort((a, b) => a[0] - b[0]);
    const isAll = !base && String(now) === String(shownStretch());
    const shades = [];
    let from = this.#whole[0];
    for (const [begin, end] of [...sides, [Infinity, Infinity]]) {
      if (begin > from && !isAll) shades.push(this.#placed(box("shade"), [from, begin]));
      from = Math.max(from, end);
    }
    /**
     * @param {Stretch | undefined} stretch
     * @param {string} name
     */
    const frame = (stretch, name) =>
      stretch &&
      this.#shareAt(stretch[0]) < this.#shareAt(stretch[1]) &&
      this.#placed(box(`frame ${name.toLowerCase()}`, base && span("", name)), stretch);
    fill(this.#marks, ...shades, frame(base, "Base"), !isAll && frame(now, "New"));
  }

  /**
   * At least a slice's length, since a shorter stretch may hold the middle of none.
   * @param {number[]} bars the first and the last
   */
  #stretchOf([first, last]) {
    const { edges, slice_time: least = 0 } = this.#chart;
    const [begin, end] = [edges[first], edges[last + 1]];
    const step = edges[1] - edges[0];
    const margin = Math.ceil(Math.max(least - (end - begin), 0) / 2 / step) * step;
    return [begin - margin, end + margin];
  }

  /** @param {number} bar */
  #figuresAt(bar) {
    const [{ edges, title }, isRecorded] = [this.#chart, this.#isRecorded];
    const heading = element("b", {}, inWords(edges.slice(bar, bar + 2)));
    if (!isRecorded[bar]) return [heading, "No slices"];
    const bands = this.#bands
      .map((band) => ({ ...band, rate: band.rates[bar] ?? 0 }))
      .filter((band) => band.rate)
      .sort((a, b) => b.rate - a.rate);
    const lines = bands
      .slice(0, MOST_IN_A_TIP)
      .map((band) => span("", dotOf(band.colour), `${band.name}: ${this.#inWords(band.rate)}`));
    const more = bands.length > MOST_IN_A_TIP && span("dim", "and lighter ones");
    return [heading, `${title}: ${this.#inWords(this.#totals[bar])}`, ...lines, more];
  }

  #listen() {
    const [{ edges, title }, isRecorded] = [this.#chart, this.#isRecorded];
    const holder = this.#holder;
    const indexAt = (/** @type {MouseEvent} */ { clientX }) => {
      const { left, width } = holder.getBoundingClientRect();
      const bar = Math.floor(((clientX - left) / width) * isRecorded.length);
      return Math.min(Math.max(bar, 0), isRecorded.length - 1);
    };
    listenForChoices(holder, {
      filled: [...isRecorded.keys()].filter((bar) => isRecorded[bar]),
      indexAt,
      mark: (cursor, bars) => {
        const stretch = this.#stretchOf(bars);
        this.shade({ [draggedKey()]: stretch });
        const amount = `${title} at ${written(edges[cursor])}: ${this.#inWords(this.#totals[cursor])}`;
        fill(this.#said, bars[0] === bars[1] ? amount : inWords(stretch));
      },
      choose: (bars) => {
        fill(this.#said);
        chooseStretch(draggedKey(), this.#stretchOf(bars));
      },
      clear: () => {
        fill(this.#said);
        this.shade();
        const shown = shownStretch();
        if (shown && !stretchAt("base-stretch")) go({ stretch: inAddress(shown), shown: null });
      },
    });
    holder.onblur = () => {
      fill(this.#said);
      this.shade();
    };
    holder.onmousemove = (event) =>
      showTip(event, ...(event.buttons ? [] : this.#figuresAt(indexAt(event))));
    holder.onmouseleave = (event) => showTip(event);
  }
}
