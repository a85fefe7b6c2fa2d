// What went wrong is always said on the page.
import { byId, element, fill } from "./dom.js";

/** A failure that is no fault of the page's code. */
export class Refusal extends Error {}

/** @param {unknown} error */
export function problem(error, className = "notice error") {
  if (!(error instanceof Refusal)) reportError(error);
  const text = error instanceof Error ? error.message : String(error);
  return element("div", { className, role: "alert" }, text[0].toUpperCase() + text.slice(1));
}

// An action that fails, whichever it is, leaves the view as it was, and says so in the footer.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  fill(byId("selection"), problem(event.reason, "error"));
});
