// Sorting and filtering only move or hide rows, so no cell is ever read as markup.
"use strict";

const collator = new Intl.Collator(undefined, { numeric: true });
const MISSING = /^(|\?|NA|N\/A|NaN|null)$/i;

// The values of a column: numbers if all are, with either decimal mark. Missing ones are null.
function sortKeys(rows, column) {
  const texts = rows.map((row) => {
    const cell = row.cells[column];
    return (cell.dataset.value ?? cell.textContent).trim();
  });
  const readings = [
    (text) => text.replace(/,(?=\d{3}(\D|$))/g, ""),
    (text) => text.replace(/\.(?=\d{3}(\D|$))/g, "").replace(",", "."),
  ];
  for (const read of readings) {
    const numbers = texts.map((text) => (MISSING.test(text) ? null : Number(read(text))));
    if (!numbers.some(Number.isNaN)) return numbers;
  }
  return texts.map((text) => text || null);
}

function compare(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

for (const table of document.querySelectorAll(".sortable")) {
  const body = table.tBodies[0];
  // Ties keep the first order, which is the most suspect first.
  const rows = [...body.rows];
  table.tHead.addEventListener("click", (event) => {
    const heading = event.target.closest("th");
    if (!heading) return;
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    table.querySelector("[aria-sort]").removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keys = sortKeys(rows, heading.cellIndex);
    const order = [...rows.keys()].sort((i, j) => compare(keys[i], keys[j], sign));
    body.replaceChildren();
    body.append(...order.map((i) => rows[i]));
  });
}

const [filters, search, given, suggested, onlyFlagged, count] = [
  "filters", "search", "given", "suggested", "only-flagged", "count",
].map((id) => document.getElementById(id));
const suspects = [...document.querySelectorAll("#suspects tbody tr")].map((row) => ({
  row,
  text: [...row.cells].map((cell) => cell.textContent).join("\n").toLowerCase(),
}));

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const { row, text } of suspects) {
    row.hidden = !(
      words.every((word) => text.includes(word)) &&
      ["", row.dataset.given].includes(given.value) &&
      ["", row.dataset.suggested].includes(suggested.value) &&
      (!onlyFlagged.checked || row.classList.contains("flagged"))
    );
  }
  const shown = suspects.filter(({ row }) => !row.hidden).length;
  count.value = `${shown.toLocaleString("en")} of ${suspects.length.toLocaleString("en")} rows`;
}

filters.hidden = false;
filters.addEventListener("input", filter);
// Going back to the page restores the controls without an input event.
window.addEventListener("pageshow", filter);
