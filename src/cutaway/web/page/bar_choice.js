// Choosing neighbouring bars of a chart, by a drag or with the keyboard.

/**
 * @typedef {object} Bars
 * @property {number[]} filled those that are not empty, where the keyboard stops
 * @property {(event: MouseEvent) => number} indexAt
 * @property {(cursor: number, bars: number[]) => void} mark shows what would be chosen
 * @property {(bars: number[]) => void} choose gets the first and the last
 * @property {() => void} clear
 */

const BARS_IN_A_PAGE = 10;

/**
 * @param {HTMLElement} holder
 * @param {Bars} bars
 */
export function listenForChoices(holder, { filled, indexAt, mark, choose, clear }) {
  let [cursor, anchor] = [0, 0];
  const marked = () => [anchor, cursor].sort((a, b) => a - b);
  /**
   * @param {number} index
   * @param {boolean} extend
   */
  const moveTo = (index, extend) => {
    cursor = index;
    if (!extend) anchor = index;
    mark(cursor, marked());
  };
  holder.onpointerdown = (down) => {
    if (down.button) return;
    holder.setPointerCapture(down.pointerId);
    moveTo(indexAt(down), down.shiftKey);
    holder.onpointermove = (move) => moveTo(indexAt(move), true);
    holder.onpointerup = () => {
      holder.onpointermove = holder.onpointerup = null;
      if (filled.includes(cursor) || cursor !== anchor) choose(marked());
    };
  };
  holder.onkeydown = (event) => {
    const move = (/** @type {number | undefined} */ index) =>
      moveTo(index ?? cursor, event.shiftKey);
    const before = filled.filter((index) => index < cursor).reverse();
    const after = filled.filter((index) => index > cursor);
    const action = {
      ArrowLeft: () => move(before[0]),
      ArrowRight: () => move(after[0]),
      PageUp: () => move(before.slice(0, BARS_IN_A_PAGE).at(-1)),
      PageDown: () => move(after.slice(0, BARS_IN_A_PAGE).at(-1)),
      Home: () => move(filled[0]),
      End: () => move(filled.at(-1)),
      Enter: () => choose(marked()),
      " ": () => choose(marked()),
      Escape: clear,
    }[event.key];
    if (!action || event.altKey) return;
    event.preventDefault();
    action();
  };
}
