// Sorting, filtering and printing the tables. Lines are only moved or hidden.

const collator = new Intl.Collator(undefined, { numeric: true });
const list = byId("list");
const PINNED_COLUMNS = 3;
const DECISION_COLUMN = 5;

function compare(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

// `keyOf(line, place, column)` is a number, a text, or null for a missing value, which comes last.
function makeSortable(table, keyOf) {
  const body = table.tBodies[0];
  // Ties keep the first order.
  const lines = [...body.rows];
  table.tHead.addEventListener("click", (event) => {
    const heading = event.target.closest("th");
    if (!heading) return;
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    table.querySelector("[aria-sort]").removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keys = lines.map((line, place) => keyOf(line, place, heading.cellIndex));
    const order = [...lines.keys()].sort((i, j) => compare(keys[i], keys[j], sign));
    body.replaceChildren();
    body.append(...order.map((i) => lines[i]));
    table.parentElement.scrollTop = 0;
    table.dispatchEvent(new Event("sorted"));
  });
}

makeSortable(document.querySelector("#classes table"), (line, place, column) => {
  const { dataset, textContent } = line.cells[column];
  if (dataset.value === undefined) return textContent;
  return dataset.value ? Number(dataset.value) : null;
});

// `data.ranks` has the order of the names, and of each of the user's columns of numbers or dates.
makeSortable(list, (line, place, column) => {
  if (column === 3) return data.rows[place].p;
  if (column === 4) return place;
  const ranks = column === 0 || column > DECISION_COLUMN;
  const own = ranks && data.ranks[Math.max(0, column - DECISION_COLUMN)];
  return own ? own[place] : line.cells[column].textContent || null;
});

const rowOfLine = new Map();
data.rows.forEach((row, place) => {
  row.line = list.tBodies[0].rows[place];
  rowOfLine.set(row.line, row);
  const name = row.line.cells[0];
  row.opener = Object.assign(button(null, name.textContent || "(no name)"), { tabIndex: -1 });
  name.replaceChildren(row.opener);
});

const shownRows = () =>
  [...list.tBodies[0].rows].filter((line) => !line.hidden).map((line) => rowOfLine.get(line));

// The list is one stop for the Tab key, and the arrow keys move within it.
function makeTabStop(row) {
  list.querySelector("tbody [tabindex='0']")?.setAttribute("tabindex", "-1");
  row?.opener.setAttribute("tabindex", "0");
}

function focusOn(row) {
  makeTabStop(row);
  row?.opener.focus();
}

list.addEventListener("sorted", () => makeTabStop(shownRows()[0]));
list.tBodies[0].addEventListener("keydown", (event) => {
  const rows = shownRows();
  const place = rows.indexOf(rowOfLine.get(event.target.closest("tr")));
  const to = { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: rows.length - 1 }[event.key];
  if (!rows[to]) return;
  event.preventDefault();
  focusOn(rows[to]);
});

// Each pinned column sticks where the one before it ends.
const pinned = [...list.tHead.rows[0].cells].slice(0, PINNED_COLUMNS);
const pinning = new ResizeObserver(() => {
  let left = 0;
  pinned.forEach((heading, column) => {
    left += heading.getBoundingClientRect().width;
    list.parentElement.style.setProperty(`--pinned-${column + 1}`, `${left}px`);
  });
});
pinned.forEach((heading) => pinning.observe(heading));

const filters = ["search", "show", "given", "suggested"].map(byId);
const [search, show, givenFilter, suggestedFilter] = filters;
for (const select of [givenFilter, suggestedFilter]) {
  const codes = [...new Set(data.rows.map((row) => row[select.id]))].sort((a, b) => a - b);
  select.append(...codes.map((code) => new Option(short(data.labels[code]), code)));
}

const SHOWN = {
  all: () => true,
  next: (row) => row.next,
  flagged: (row) => row.flagged,
  undecided: isUndecided,
  decided: (row) => !isUndecided(row),
  unsure: (row) => decisions.labelOf(row) === "",
};

function searchedText(row) {
  const labels = [data.labels[row.given], data.labels[row.suggested]];
  return (row.searched ??= folded([row.name, ...labels, ...row.cells].join("\n")));
}

function filter() {
  const words = folded(search.value).split(/\s+/).filter(Boolean);
  for (const row of data.rows) {
    row.line.hidden = !(
      SHOWN[show.value](row) &&
      [givenFilter, suggestedFilter].every(({ id, value }) => ["", `${row[id]}`].includes(value)) &&
      words.every((word) => searchedText(row).includes(word))
    );
  }
  const rows = shownRows();
  byId("count").value = `${number(rows.length)} of ${counted(data.rows.length, "row")}`;
  byId("nothing").hidden = rows.length > 0;
  makeTabStop(rows[0]);
}

function filterFromTop() {
  filter();
  list.parentElement.scrollTop = 0;
}

filters.forEach((control) => control.addEventListener("input", filterFromTop));
byId("reset").addEventListener("click", () => {
  filters.forEach((control) => (control.value = control === show ? "all" : ""));
  filterFromTop();
  search.focus();
});

// Paper cannot scroll, so each row's cells are printed as one paragraph.
function printedTable() {
  const rows = shownRows();
  const chosen = filters.filter((control) => control.value && control.value !== "all");
  const conditions = chosen.map((control) => {
    const text = control === search ? search.value : control.selectedOptions[0].text;
    return `${control.labels[0].firstChild.textContent.trim()}: ${text}`;
  });
  const caption = chosen.length
    ? `Only ${byId("count").value} on the page. ${conditions.join("; ")}.`
    : `All ${counted(rows.length, "row")} on the page.`;
  const own = (line) => [...line.cells].slice(0, DECISION_COLUMN + 1).map((c) => c.textContent);
  const bodies = rows.map((row) => {
    const cells = row.cells.map((cell, j) =>
      element("span", element("b", data.columns[j]), ` ${cell}`),
    );
    const values = Object.assign(element("td.values", ...cells), { colSpan: DECISION_COLUMN + 1 });
    const first = element("tr", ...own(row.line).map((text) => element("td", text)));
    return element("tbody", first, cells.length && element("tr", values));
  });
  const head = element("tr", ...own(list.tHead.rows[0]).map((name) => headerCell("col", name)));
  return element("table", element("caption", caption), element("thead", head), ...bodies);
}

window.addEventListener("beforeprint", () => byId("printed").replaceChildren(printedTable()));
window.addEventListener("afterprint", () => byId("printed").replaceChildren());
