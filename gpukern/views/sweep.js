/* Makes a sweep's table sortable. The page comes from Python, already escaped. */

const words = new Intl.Collator("en", { numeric: true });

/* Null where a variant has its error in place of this figure. */
function keyOf(row, column) {
  const cell = row.cells[column];
  if (!cell || cell.matches(".gk-wrong")) return null;
  const text = cell.dataset.key ?? cell.textContent;
  const number = Number(text.replaceAll(",", ""));
  return Number.isNaN(number) ? text : number;
}

function order(a, b) {
  const areNumbers = typeof a === "number" && typeof b === "number";
  return areNumbers ? a - b : words.compare(String(a), String(b));
}

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const each of heading.parentNode.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const rows = [...table.tBodies[0].rows].map((row) => [keyOf(row, heading.cellIndex), row]);
  rows.sort(([a], [b]) => (a === null) - (b === null) || sign * order(a, b));
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

function enliven(host) {
  for (const heading of host.querySelectorAll("th")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    button.title = "Sort by this column";
    heading.append(button);
    heading.addEventListener("click", () => sortBy(heading));
  }
}
