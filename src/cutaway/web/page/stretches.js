// A store's stretches, as the address holds them: `stretch` is chosen, `base-stretch` is what it is
// compared with, and the chart has `shown`.
import { inUtc, SECOND } from "./clock.js";
import { go, state } from "./state.js";

/** @param {Stretch} stretch */
export const inAddress = (stretch) => stretch.map(inUtc).join("_");

/**
 * @param {string} key
 * @returns {Stretch | undefined}
 */
export function stretchAt(key) {
  const edges = state()[key]?.split("_").map(Date.parse);
  return edges?.length === 2 && edges[0] < edges[1] ? edges : undefined;
}

/** @param {(Stretch | undefined)[]} stretches */
export function around(...stretches) {
  const edges = stretches.flatMap((each) => each ?? []);
  return edges.length ? [Math.min(...edges), Math.max(...edges)] : undefined;
}

/** @param {Stretch} stretch */
export const inWholeSeconds = ([begin, end]) => [
  Math.floor(begin / SECOND) * SECOND,
  Math.ceil(end / SECOND) * SECOND,
];

export const chosenStretches = () => around(stretchAt("stretch"), stretchAt("base-stretch"));
export const shownStretch = () => stretchAt("shown") ?? chosenStretches();

/** The one that a drag sets. */
export const draggedKey = () =>
  state().drag === "base" && stretchAt("base-stretch") ? "base-stretch" : "stretch";

/**
 * The chart stays where it is, unless the stretch lies outside it.
 * @param {string} key
 * @param {Stretch} stretch
 */
export function chooseStretch(key, stretch) {
  const shown = shownStretch();
  const isInSight = shown && stretch[0] < shown[1] && stretch[1] > shown[0];
  go({ [key]: inAddress(stretch), shown: isInSight && inAddress(shown) });
}
