// The controls that choose a store's stretch, and what its chart shows.
import { ask } from "./ask.js";
import { DAY, HOUR, LOCAL_ZONE, MINUTE, momentOf, written, zone } from "./clock.js";
import { box, button, element, fill, span } from "./dom.js";
import { go, state } from "./state.js";
import {
  chooseStretch,
  chosenStretches,
  inAddress,
  inWholeSeconds,
  shownStretch,
  stretchAt,
} from "./stretches.js";
import { chooser, selector } from "./toolbar.js";

const ZOOM_FACTOR = 4;
/** @type {[string, number, string][]} */
const PRESETS = [
  ["15 min", 15 * MINUTE, "The store's last 15 minutes"],
  ["Hour", HOUR, "The store's last hour"],
  ["Day", DAY, "The store's last 24 hours"],
  ["All", Infinity, "Every slice in the store"],
];

/** Made once, so that no redraw takes a keystroke. */
export class StretchBoxes {
  #key;
  #edges;
  #side = span("dim side");

  /** @param {string} key */
  constructor(key) {
    this.#key = key;
    this.#edges = ["from", "to"].map((edge) =>
      element("input", {
        id: `${key}-${edge}`,
        placeholder: edge,
        spellcheck: false,
        autocomplete: "off",
      }),
    );
    for (const edge of this.#edges) {
      edge.oninput = () => edge.setCustomValidity("");
      edge.onchange = () => this.#take(edge);
      edge.onkeydown = (event) => {
        if (event.key === "Enter") this.#take(edge);
      };
    }
    this.element = span("stretch", this.#side, this.#edges[0], span("dim", "to"), this.#edges[1]);
  }

  /** @param {HTMLInputElement} edge */
  #take(edge) {
    const [moment, before] = [momentOf(edge.value), stretchAt(this.#key)];
    if (Number.isNaN(moment)) {
      edge.setCustomValidity("Write a date and time such as 2027-01-31 14:05.");
      edge.reportValidity();
      return;
    }
    const [begin, end] = before ?? [moment, moment + HOUR];
    // An edge that passes the other one takes it along.
    const length = end - begin;
    const isBegin = edge === this.#edges[0];
    const stretch = isBegin
      ? [moment, moment < end ? end : moment + length]
      : [moment > begin ? begin : moment - length, moment];
    const shown = shownStretch();
    if (shown && stretch[0] >= shown[0] && stretch[1] <= shown[1])
      chooseStretch(this.#key, stretch);
    else go({ [this.#key]: inAddress(stretch), shown: null });
  }

  /** @param {string} side its name in a comparison */
  show(side) {
    fill(this.#side, side);
    const values = stretchAt(this.#key)?.map(written) ?? ["", ""];
    this.#edges.forEach((edge, index) => {
      edge.ariaLabel = `${side} ${edge.placeholder}`.trim();
      // What is being typed stays, unless the address has changed this edge.
      if (edge.dataset.shown === values[index]) return;
      edge.value = edge.dataset.shown = values[index];
      edge.setCustomValidity("");
    });
  }
}

export const zoneChooser = () =>
  LOCAL_ZONE === "UTC"
    ? element("span", { id: "zone", className: "dim" }, "UTC")
    : chooser("", "zone", [LOCAL_ZONE, "UTC"], zone());

/**
 * What reached the store's end goes on to its new end. It grows if it was all of the store.
 * @param {Stretch | undefined} stretch
 * @param {Stretch} extent
 * @param {number} endBefore
 */
function movedOn(stretch, [first, last], endBefore) {
  if (!stretch || stretch[1] < endBefore || stretch[1] >= last) return stretch;
  return [stretch[0] <= first ? stretch[0] : stretch[0] + last - stretch[1], last];
}

/** @param {() => void} forgetAnswers */
export function presets(forgetAnswers) {
  /** @param {(extent: Stretch, endBefore: number) => Changes} changesFor */
  const lookAgain = async (changesFor) => {
    const { extent, end_before: endBefore } = await ask("refresh");
    const changes = changesFor(inWholeSeconds(extent), endBefore);
    const isSame = Object.entries(changes).every(
      ([key, value]) => (state()[key] ?? null) === value,
    );
    forgetAnswers();
    if (!isSame) return go(changes);
    dispatchEvent(new HashChangeEvent("hashchange"));
  };
  const buttons = PRESETS.map(([label, length, title]) => {
    const choose = () =>
      lookAgain(([first, last]) => ({
        stretch: inAddress([Math.max(first, last - length), last]),
        shown: null,
      }));
    return button(label, choose, { title });
  });
  const refresh = () =>
    lookAgain((extent, endBefore) =>
      Object.fromEntries(
        ["stretch", "shown"].map((key) => {
          const moved = movedOn(stretchAt(key), extent, endBefore);
          return [key, moved ? inAddress(moved) : null];
        }),
      ),
    );
  return box("joined", ...buttons, button("Refresh", refresh, { title: "Look for new slices" }));
}

export function chartButtons() {
  const [shown, chosen] = [shownStretch(), chosenStretches()];
  if (!shown) return null;
  const [begin, end] = shown;
  const margin = ((end - begin) * (ZOOM_FACTOR - 1)) / 2;
  const zoomOut = async () => {
    const [first, last] = inWholeSeconds((await ask("extent")).extent);
    // What one side cannot use goes to the other.
    const from = Math.max(first, Math.min(begin - margin, last - (end - begin) * ZOOM_FACTOR));
    const to = Math.min(last, from + (end - begin) * ZOOM_FACTOR);
    go({ shown: inAddress(inWholeSeconds([Math.min(from, begin), Math.max(to, end)])) });
  };
  return box(
    "joined",
    button("Zoom in", () => go({ shown: null }), {
      title: "Fit the chart to what is chosen",
      disabled: String(shown) === String(chosen),
    }),
    button("Zoom out", zoomOut, { title: "Chart a longer time, and keep what is chosen" }),
  );
}

/** @param {StoreChart} chart */
export function keyChooser({ key, keys }) {
  const choices = [...new Set([...Object.keys(keys), key, "host"])];
  return choices.length > 1 ? chooser("By", "by", choices, key) : span("dim", `By ${key}`);
}

/** @param {StoreChart} chart */
export function amountChooser({ amounts = {}, column = "" }) {
  const choices = new Map(Object.entries(amounts));
  return (
    choices.size > 1 && selector("Show", "amount", choices, column, (amount) => go({ amount }))
  );
}
