// Builds elements. Text only ever enters as text nodes, so no name can become markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Row} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement?.id : "";
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  if (focused) document.getElementById(focused)?.focus();
}

/**
 * @param {string} className
 * @param {Child[]} children
 */
export const box = (className, ...children) => element("div", { className }, ...children);

/**
 * @param {string} className
 * @param {Child[]} children
 */
export const span = (className, ...children) => element("span", { className }, ...children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Row} properties
 */
export const button = (label, onclick, properties = {}) =>
  element("button", { type: "button", id: `button-${label}`, onclick, ...properties }, label);

/** @param {string} name */
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/**
 * Sizes a canvas for the screen's pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 */
export function pen(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

/**
 * Draws now, and again when the size or the theme changes.
 * @param {HTMLElement} target
 * @param {() => void} draw
 */
export function keepDrawn(target, draw) {
  new ResizeObserver(() => target.isConnected && draw()).observe(target);
  target.classList.add("drawn");
  target.addEventListener("redraw", draw);
}

/**
 * @param {{ clientX: number, clientY: number }} place
 * @param {HTMLElement} floating
 */
function keepOnScreen(place, floating) {
  const left = Math.min(place.clientX, innerWidth - floating.offsetWidth - 8);
  const top = Math.min(place.clientY, innerHeight - floating.offsetHeight - 8);
  Object.assign(floating.style, { left: `${Math.max(left, 0)}px`, top: `${Math.max(top, 0)}px` });
}

/**
 * @param {{ clientX: number, clientY: number }} place
 * @param {Child[]} items
 */
export function showMenu(place, ...items) {
  const menu = element("div", { className: "menu", popover: "auto", role: "menu" }, ...items);
  const opener = /** @type {HTMLElement} */ (document.activeElement);
  menu.addEventListener("toggle", () => {
    if (menu.matches(":popover-open")) return;
    menu.remove();
    if (document.activeElement === document.body) opener.focus();
  });
  menu.onclick = (event) => {
    if (event.target instanceof HTMLButtonElement) menu.hidePopover();
  };
  menu.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const stops = [...menu.querySelectorAll("button:enabled, input")];
    const next =
      step &&
      stops.at((stops.indexOf(/** @type {Element} */ (event.target)) + step) % stops.length);
    if (next instanceof HTMLElement) next.focus();
    if (step) event.preventDefault();
  };
  document.body.append(menu);
  // Opened while a mouse button is down, it would be dismissed by the release.
  const open = () => {
    menu.showPopover();
    keepOnScreen(place, menu);
    /** @type {HTMLElement | null} */ (menu.querySelector("button:enabled, input"))?.focus();
  };
  if ("buttons" in place && place.buttons)
    addEventListener("pointerup", () => setTimeout(open), { once: true });
  else open();
}

/**
 * @param {MouseEvent} event
 * @param {Child[]} lines none hides it
 */
export function showTip(event, ...lines) {
  document.querySelector(".tip")?.remove();
  if (!lines.length) return;
  const tip = box("tip", ...lines.map((line) => line && box("", line)));
  document.body.append(tip);
  keepOnScreen({ clientX: event.clientX + 14, clientY: event.clientY + 18 }, tip);
}
