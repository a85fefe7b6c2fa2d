// Light or dark: the system's choice, until the user makes one.

function redrawCanvases() {
  for (const target of document.querySelectorAll(".drawn"))
    target.dispatchEvent(new Event("redraw"));
}

/** A page in a sandbox, as in some tickets, is denied its storage. */
function storage() {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

export function switchTheme() {
  const isDark = getComputedStyle(document.body).getPropertyValue("--is-dark") === "1";
  document.documentElement.dataset.theme = isDark ? "light" : "dark";
  storage()?.setItem("cutaway-theme", document.documentElement.dataset.theme);
  redrawCanvases();
}

document.documentElement.dataset.theme = storage()?.getItem("cutaway-theme") ?? "";
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawCanvases);
