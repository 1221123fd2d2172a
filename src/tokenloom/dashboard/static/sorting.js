"use strict";

// A column's first click puts the worst rows first, and the next one the best.
for (const header of document.querySelectorAll("th[data-first]")) {
  header.addEventListener("click", () => {
    const order = { ascending: "descending", descending: "ascending" }[header.ariaSort] ?? header.dataset.first;
    const body = header.closest("table").tBodies[0];
    const compare = (one, other) =>
      one.dataset.value ? one.dataset.value - other.dataset.value : one.textContent.localeCompare(other.textContent);
    const sign = order === "ascending" ? 1 : -1;
    body.append(...[...body.rows].sort((...rows) => sign * compare(...rows.map((row) => row.cells[header.cellIndex]))));
    for (const other of header.parentElement.cells) other.ariaSort = other === header ? order : null;
  });
}
