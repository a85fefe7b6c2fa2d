// The call tree as a flame graph, with its roots at the top.
import { whyEmpty } from "./about.js";
import { ask, isExported } from "./ask.js";
import { box, button, byId, colour, element, fill, keepDrawn, pen, showTip, span } from "./dom.js";
import { drill, showRowMenu } from "./drill.js";
import { format, onScreen } from "./format.js";
import { note, state, without } from "./state.js";
import { chooser, filterToggles, searchBox, toggle } from "./toolbar.js";

const LEVEL_HEIGHT = 20;
const LEVELS_IN_SIGHT = 8;
const KINDS = ["python", "native", "marker"];
const OF_WORK = ["span", "slowest", "min-latency", "max-latency", "task", "label"];

// One that only arguments follow, as in Rust's `reserve::<Global>`, is the function's own name.
const QUALIFIER = /^(\w*<[^:.]*>|\w+)(\.|::(?!<[^:]*$))/;

/**
 * Drops qualifiers from the front, and then letters from the end.
 * @param {string} name
 * @param {number} room
 */
function shortened(name, room) {
  let rest = name;
  while (rest.length > room && QUALIFIER.test(rest)) rest = rest.replace(QUALIFIER, "");
  return rest.length > room ? `${rest.slice(0, room - 1)}…` : rest;
}

class FlameGraph {
  canvas = element("canvas", {
    id: "flame",
    tabIndex: 0,
    role: "application",
    ariaLabel: "Flame graph",
  });
  zoom = -1;
  cursor = -1;
  /** Where it opens. It can be scrolled there, however shallow it is. */
  firstScroll = 0;
  spacer = box("");
  scroller = box("flame", this.canvas, this.spacer);
  /** @type {{ node: number, left: number, width: number }[]} */
  boxes = [];

  /** @param {Flame} flame */
  constructor(flame) {
    this.flame = flame;
    this.measure = flame.measure ?? Object.keys(flame.totals)[0];
    this.total = flame.totals[this.measure];
    /** @type {number[]} */
    this.start = [];
    /** @type {number[]} */
    this.parent = [];
    const [next, path] = [[0], [-1]];
    flame.level.forEach((level, node) => {
      this.start[node] = next[level + 1] = next[level];
      next[level] += flame.inclusive[node];
      this.parent[node] = path[level];
      path[level + 1] = node;
    });
    this.whole = next[0];
    this.#listen();
  }

  /** @param {number} node */
  functionOf(node) {
    return this.flame.functions[this.flame.function[node]];
  }

  matches() {
    const word = state().search?.toLowerCase();
    return this.flame.functions.map(
      (row) =>
        Boolean(word) &&
        `${row.function_name}\n${onScreen(row, "function_name")}`.toLowerCase().includes(word),
    );
  }

  /** The cost of the stacks that hold a match, each counted once. */
  matchedCost() {
    const { flame } = this;
    const matches = this.matches();
    let [cost, coveredTo] = [0, 0];
    flame.function.forEach((each, node) => {
      if (!matches[each] || this.start[node] < coveredTo) return;
      cost += flame.inclusive[node];
      coveredTo = this.start[node] + flame.inclusive[node];
    });
    return cost;
  }

  /** @param {number} node */
  describe(node) {
    const { flame } = this;
    const amount = (/** @type {number} */ value) =>
      `${format(value, flame.units[this.measure])} (${format((100 * value) / this.total, "percent")})`;
    const change = flame.change
      ? ` · Change ${flame.change[node] > 0 ? "+" : ""}${format(flame.change[node], flame.units[this.measure])}${flame.is_real?.[node] ? "" : ", within noise"}`
      : "";
    const { function_name: name, location } = this.functionOf(node);
    return [
      element("b", {}, name),
      span("dim", location),
      span(
        "",
        `Inclusive ${amount(flame.inclusive[node])} · Exclusive ${amount(flame.exclusive[node])}${change}`,
      ),
    ];
  }

  draw() {
    const { flame, canvas, scroller, zoom } = this;
    canvas.style.height = `${scroller.clientHeight}px`;
    const context = pen(canvas);
    const [from, length] = zoom < 0 ? [0, this.whole] : [this.start[zoom], flame.inclusive[zoom]];
    const scale = canvas.clientWidth / (length || 1);
    const colours = Object.fromEntries(
      [...KINDS, "other", "match", "text", "worse", "better"].map((name) => [
        name,
        colour(`flame-${name}`),
      ]),
    );
    const [matches, isSearching] = [this.matches(), "search" in state()];
    let deepest = 0;
    this.boxes = [];
    flame.level.forEach((level, node) => {
      const left = Math.max((this.start[node] - from) * scale, 0);
      const width =
        Math.min((this.start[node] + flame.inclusive[node] - from) * scale, canvas.clientWidth) -
        left;
      if (width < 0.5) return;
      this.boxes.push({ node, left, width });
      deepest = Math.max(deepest, level);
      const top = level * LEVEL_HEIGHT - scroller.scrollTop;
      if (top < -LEVEL_HEIGHT || top > canvas.clientHeight) return;
      const { function_kind: kind } = this.functionOf(node);
      const name = onScreen(this.functionOf(node), "function_name");
      const isMatch = matches[flame.function[node]];
      const change =
        flame.change && flame.is_real?.[node] && flame.change[node] / flame.inclusive[node];
      const paint = (/** @type {string} */ style, /** @type {number} */ alpha) => {
        Object.assign(context, { fillStyle: style, globalAlpha: alpha });
        context.fillRect(left, top, Math.max(width - 1, 0.5), LEVEL_HEIGHT - 1);
      };
      const isFaint = (isSearching && !isMatch) || level < flame.level[zoom];
      paint(colours[isMatch ? "match" : flame.change ? "marker" : kind], isFaint ? 0.45 : 1);
      if (change && !isMatch)
        paint(colours[change > 0 ? "worse" : "better"], Math.min(0.3 + Math.abs(change) * 2, 1));
      Object.assign(context, {
        fillStyle: colours.text,
        strokeStyle: colours.text,
        globalAlpha: 1,
      });
      if (node === this.cursor)
        context.strokeRect(left + 0.5, top + 0.5, width - 2, LEVEL_HEIGHT - 2);
      const room = Math.floor((width - 8) / 6.6);
      if (room > 2)
        context.fillText(shortened(name, room), left + 4, top + LEVEL_HEIGHT / 2, width - 8);
    });
    this.spacer.style.height = `${Math.max((deepest + 1) * LEVEL_HEIGHT - scroller.clientHeight, this.firstScroll)}px`;
  }

  /** The scroll that brings the user's first function on the widest path into sight. */
  scrollToUsersCode() {
    const { flame } = this;
    /** @type {Map<number, number>} */
    const widestUnder = new Map();
    this.parent.forEach((parent, node) => {
      const widest = widestUnder.get(parent) ?? node;
      widestUnder.set(parent, flame.inclusive[node] > flame.inclusive[widest] ? node : widest);
    });
    let node = widestUnder.get(-1);
    while (node !== undefined && this.functionOf(node).function_role !== "user")
      node = widestUnder.get(node);
    const level = node === undefined ? 0 : flame.level[node];
    return level > LEVELS_IN_SIGHT ? (level - 1) * LEVEL_HEIGHT : 0;
  }

  /** @param {MouseEvent} event */
  #nodeAt(event) {
    const level = Math.floor((event.offsetY + this.scroller.scrollTop) / LEVEL_HEIGHT);
    return this.boxes.find(
      ({ node, left, width }) =>
        this.flame.level[node] === level && event.offsetX >= left && event.offsetX < left + width,
    )?.node;
  }

  /** @param {number} node */
  zoomTo(node) {
    this.zoom = node;
    this.#point(node);
    this.#notePlace();
  }

  /**
   * @param {string | undefined} zoom
   * @param {number | undefined} scroll
   */
  showPlace(zoom, scroll) {
    this.zoom = Number(zoom) in this.flame.level ? Number(zoom) : -1;
    this.#point(this.zoom);
    this.scroller.scrollTop = scroll ?? 0;
    this.#notePlace();
  }

  #notePlace() {
    const scroll = Math.round(this.scroller.scrollTop) || null;
    if (this.scroller.isConnected) note({ zoom: this.zoom >= 0 && this.zoom, scroll });
  }

  /** @param {number | undefined} node */
  #point(node) {
    if (node === undefined) return;
    this.cursor = node;
    const top = (this.flame.level[node] ?? 0) * LEVEL_HEIGHT;
    this.scroller.scrollTop = Math.min(
      Math.max(this.scroller.scrollTop, top + LEVEL_HEIGHT - this.scroller.clientHeight),
      top,
    );
    fill(byId("selection"), ...(node < 0 ? [] : this.describe(node)));
    this.draw();
  }

  #listen() {
    const { canvas } = this;
    /** @param {(node: number, event: MouseEvent) => void} act */
    const onNode = (act) => (/** @type {MouseEvent} */ event) => {
      const node = this.#nodeAt(event);
      event.preventDefault();
      showTip(event);
      if (node !== undefined) act(node, event);
    };
    canvas.onmousemove = onNode((node, event) => showTip(event, ...this.describe(node)));
    canvas.onmouseleave = (event) => showTip(event);
    // A double-click's first click zooms, which brings another box under the pointer.
    /** @type {{ node?: number, zoom?: string, scroll?: number }} */
    let first = {};
    canvas.onclick = (event) => {
      if (event.detail > 1) return;
      first = { node: this.#nodeAt(event), zoom: state().zoom, scroll: this.scroller.scrollTop };
      if (first.node !== undefined) this.zoomTo(first.node);
    };
    canvas.ondblclick = () => {
      if (first.node === undefined) return;
      this.showPlace(first.zoom, first.scroll);
      drill("flame", this.functionOf(first.node));
    };
    canvas.oncontextmenu = onNode((node, event) =>
      showRowMenu(event, "flame", this.functionOf(node)),
    );
    canvas.onkeydown = (event) => {
      const nodes = this.boxes.map(({ node }) => node);
      const beside = nodes.filter(
        (node) => this.flame.level[node] === this.flame.level[this.cursor],
      );
      const action = {
        ArrowDown: () => this.#point(nodes.find((node) => this.parent[node] === this.cursor)),
        ArrowUp: () => this.#point(this.parent[this.cursor]),
        ArrowLeft: () => this.#point(beside[beside.indexOf(this.cursor) - 1]),
        ArrowRight: () => this.#point(beside[beside.indexOf(this.cursor) + 1]),
        " ": () => this.zoomTo(this.cursor),
        Escape: () => this.zoomTo(-1),
        Enter: () => this.cursor >= 0 && drill("flame", this.functionOf(this.cursor)),
      }[event.key];
      if (!action || event.altKey) return;
      event.preventDefault();
      action();
    };
    this.scroller.onscroll = () => this.draw();
    this.scroller.onscrollend = () => this.#notePlace();
    keepDrawn(this.scroller, () => this.draw());
  }
}

/**
 * @param {Asked} asked
 * @returns {Promise<Pane>}
 */
export async function flamePane(asked) {
  const flame = await ask("flame", asked);
  if (!flame.level.length) {
    const notice = box("notice", whyEmpty(without(asked, "search")));
    return { table: flame, children: [box("toolbar", ...filterToggles(asked)), notice] };
  }
  const graph = new FlameGraph(flame);
  // A server's frames above a request's handler would fill the pane.
  if (OF_WORK.some((key) => key in asked) && !asked.invert)
    graph.firstScroll = graph.scrollToUsersCode();
  const matched = element("span", { id: "matched" });
  const showMatches = () => {
    const share = format((100 * graph.matchedCost()) / graph.total, "percent");
    fill(matched, "search" in state() && `Matches ${flame.left_out ? "at least " : ""}${share}`);
    graph.draw();
  };
  const keys = flame.change
    ? { worse: "more", better: "less" }
    : { python: "Python", native: "native" };
  const tools = box(
    "toolbar",
    searchBox(showMatches, () => graph.canvas.focus()),
    button("Reset zoom", () => graph.zoomTo(-1)),
    !isExported && !flame.change && toggle("Invert", "invert"),
    flame.measures?.length ? chooser("Widths", "measure", flame.measures, graph.measure) : null,
    ...filterToggles(asked),
    matched,
    span("dim count", flame.left_out > 0 && "The lightest frames are left out"),
    ...Object.entries(keys).map(([kind, label]) => span("dim", span(`dot ${kind}`), label)),
  );
  const show = () => {
    const { zoom, scroll = zoom ? 0 : graph.firstScroll } = state();
    graph.showPlace(zoom, Number(scroll));
    showMatches();
  };
  return { table: flame, children: [tools, graph.scroller], show };
}
