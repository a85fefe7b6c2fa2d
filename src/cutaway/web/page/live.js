// Following a recording that is still running.
import { about } from "./about.js";
import { askQuietly } from "./ask.js";
import { button, element, fill } from "./dom.js";

const LOOK_MILLISECONDS = 300;
const HANDS_OFF_MILLISECONDS = 700;

export const liveControls = element("span", { id: "live" });

let isPaused = false;
let isPressed = false;
let lastUse = -Infinity;

/** A redraw would take a row from under a double-click, a drag or a menu. */
export const isInUse = () =>
  isPaused ||
  isPressed ||
  performance.now() - lastUse < HANDS_OFF_MILLISECONDS ||
  Boolean(document.querySelector(".menu"));

function watchUser() {
  for (const type of ["pointerdown", "pointerup", "pointermove", "keydown", "wheel"])
    addEventListener(
      type,
      (event) => {
        if (event instanceof PointerEvent) isPressed = event.buttons > 0;
        if (type !== "pointermove") lastUse = performance.now();
      },
      { capture: true, passive: true },
    );
}

/**
 * Keeps what the address does not hold: how far the tables are scrolled, and the caret.
 * @param {() => void} redraw
 */
export function keepingPlace(redraw) {
  const scrollers = () => [...document.querySelectorAll("#pane, #pane .summary, #pane .grid")];
  const places = scrollers().map((each) => ({ left: each.scrollLeft, top: each.scrollTop }));
  const typedIn = document.activeElement;
  redraw();
  for (const [index, each] of scrollers().entries()) each.scrollTo(places[index]);
  const focused = document.activeElement;
  if (typedIn instanceof HTMLInputElement && focused instanceof HTMLInputElement)
    if (focused.id === "search")
      focused.setSelectionRange(typedIn.selectionStart, typedIn.selectionEnd);
}

function drawControls(trouble = "") {
  const text = trouble || (!about.is_running ? "Finished" : isPaused ? "Paused" : "Recording");
  if (liveControls.firstChild?.textContent === text) return;
  const onClick = () => {
    isPaused = !isPaused;
    drawControls();
  };
  fill(
    liveControls,
    element("span", { className: "dim" }, text),
    about.is_running && button(isPaused ? "Resume" : "Pause", onClick, { id: "pause" }),
  );
}

/** @param {(edition: string) => Promise<void>} renew */
export async function follow(renew) {
  watchUser();
  drawControls();
  while (about.is_running) {
    await new Promise((done) => setTimeout(done, LOOK_MILLISECONDS));
    if (document.hidden || isInUse()) continue;
    try {
      const { edition } = await askQuietly("news", { edition: about.edition ?? "" });
      if (edition !== about.edition) await renew(edition);
      drawControls();
    } catch (error) {
      drawControls(`Not updated: ${error instanceof Error ? error.message : error}`);
    }
  }
}
