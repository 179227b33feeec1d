/* What every widget does: unpack its page, and take the place of the saved form. */

function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).text();
}

/* JupyterLab has all notebooks in one document, and a copy of this one has the same class. */
function replaceSaved(model, el) {
  const name = model.get("replaces");
  el.classList.add("gk-live", `${name}-live`);
  el.appendChild(document.createElement("style")).textContent =
    `.jp-OutputArea:has(.${name}-live) .${name}, .${name}:not(.jp-OutputArea *) { display: none; }`;
}
