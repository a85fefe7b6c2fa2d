// What the timeline adds when the filters keep just one span.
import { box, button, element, span } from "./dom.js";
import { format, titleOf } from "./format.js";
import { go, state } from "./state.js";

/** @param {Span} only */
export function spanHeading({ id, name, kind, thread, begin_time, end_time, is_open }) {
  const [begin, latency] = [begin_time, end_time - begin_time].map((time) =>
    format(time, "nanoseconds"),
  );
  const outcome = is_open ? "had not ended after" : "took";
  const isWhole = state().window === "all";
  return box(
    "only-span",
    span(
      "",
      `${titleOf(kind)} #${id} of `,
      element("b", {}, name),
      ` began at ${begin} on ${thread}, and ${outcome} `,
      element("b", {}, latency),
      ".",
    ),
    button("Whole run", () => go({ window: !isWhole && "all" }), { ariaPressed: String(isWhole) }),
  );
}

/**
 * A bar from its start to its end.
 * @param {Timeline} timeline
 * @param {Span} only
 */
export function spanRow({ start, end }, { id, kind, begin_time, end_time }) {
  const bar = box("");
  bar.style.left = `${(100 * (begin_time - start)) / (end - start)}%`;
  bar.style.width = `${(100 * (end_time - begin_time)) / (end - start)}%`;
  return box("track", span("label", `${titleOf(kind)} #${id}`), box("extent", bar));
}
