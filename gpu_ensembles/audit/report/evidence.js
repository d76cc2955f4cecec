// What a row's view shows: its long texts, the evidence, and all its cells.

// A column with a longer cell than this, or with telling words, is shown as text above the others.
const TEXT_LENGTH = 80;
const COMPARED_ROWS = 3;
const listedCells = new Map(data.rows.map((row) => [row.position, row.cells]));
const cellsAt = (position) => listedCells.get(position) ?? data.similarCells[position];
const textColumns = new Set(
  data.rows.flatMap((row) => [
    ...[...row.cells.keys()].filter((j) => row.cells[j].length > TEXT_LENGTH),
    ...[...row.wordsForSuggested, ...row.wordsForGiven].map(({ column }) => column),
  ]),
);

// A label, in the colour of its side: the given one, the suggested one, or neither.
function chip(code, row) {
  const side = code === row.given ? ".given" : code === row.suggested ? ".suggested" : "";
  return element(`bdi.chip${side}`, short(data.labels[code]));
}

// A similar row's label counts for less if it is in doubt too.
function labelOf({ label, flagged }, row) {
  return [chip(label, row), flagged && element("small", " flagged")];
}

function assessment(row) {
  const listedAs = row.flagged ? "" : " Not flagged.";
  return [
    element("span", "Given ", chip(row.given, row)),
    element("span", row.flagged ? "Suggested " : "Next likeliest ", chip(row.suggested, row)),
    element("span", element("b", row.chance), ` chance that the given label is wrong.${listedAs}`),
  ];
}

function prose(...parts) {
  return Object.assign(element("p.prose", ...parts), { dir: "auto" });
}

const UNSPACED = /[\u3040-\u30ff\u3400-\u9fff]/;
const LETTER = `(?!${UNSPACED.source})[\\p{L}\\p{M}\\p{N}]`;

// The text in pieces, with the words of `sides` marked. None holds a special character.
function marked(text, sides) {
  if (!sides.size) return [text];
  const whole = (word) => (UNSPACED.test(word) ? word : `(?<!${LETTER})${word}(?!${LETTER})`);
  const pieces = text.split(new RegExp(`(${[...sides.keys()].map(whole).join("|")})`, "iu"));
  const sideOf = (piece, k) => k % 2 && sides.get(piece.toLowerCase());
  return pieces.map((piece, k) =>
    sideOf(piece, k) ? element(`mark.${sideOf(piece, k)}`, piece) : piece,
  );
}

function texts(row) {
  return row.cells.flatMap((cell, j) => {
    const own = (words, side) =>
      words.filter(({ column }) => column === j).map(({ word }) => [word, side]);
    const sides = new Map([
      ...own(row.wordsForSuggested, "suggested"),
      ...own(row.wordsForGiven, "given"),
    ]);
    return textColumns.has(j)
      ? [element("h3", data.columns[j]), prose(...marked(cell || "(blank)", sides))]
      : [];
  });
}

function percent(fraction) {
  if (fraction > 0 && fraction < 0.005) return "<1%";
  return fraction < 1 && fraction >= 0.995 ? ">99%" : `${Math.round(100 * fraction)}%`;
}

function tellingWords(row, words, side) {
  const lines = words.map(({ word, fractions }) =>
    element(
      "tr",
      headerCell("row", element(`mark.${side}`, short(word))),
      ...fractions.map((fraction) => element("td", percent(fraction))),
    ),
  );
  const names = ["word", chip(row.suggested, row), chip(row.given, row)];
  return element(
    "table.telling",
    element("caption", "How many rows of each class have the word"),
    element("thead", element("tr", ...names.map((name) => headerCell("col", name)))),
    element("tbody", ...lines),
  );
}

function fractionBar(fraction, side) {
  const bar = element(`i.${side}`);
  bar.style.width = `${100 * fraction}%`;
  return element("div.fraction", element("span", percent(fraction)), element("div", bar));
}

function tellingColumn(row, { column, value, usual, fractions }) {
  const lines = ["suggested", "given"].map((side, k) =>
    element(
      "tr",
      headerCell("row", chip(row[side], row)),
      element("td", usual[k]),
      element("td", fractionBar(fractions[k], side)),
    ),
  );
  const head = ["class", "usually", "have such a value"].map((name) => headerCell("col", name));
  return element(
    "table.telling",
    element("caption", element("bdi", data.columns[column]), " is ", element("b", value)),
    element("thead", element("tr", ...head)),
    element("tbody", ...lines),
  );
}

function similarRows(row) {
  const lines = row.similar.map((each) =>
    element("li", `Row ${each.name} `, ...labelOf(each, row)),
  );
  return lines.length ? [element("h3", "Most similar rows"), element("ul.similar", ...lines)] : [];
}

function evidence(row) {
  const speaksFor = (side, columns, words) => [
    element("h3", "Speaks for ", chip(row[side], row)),
    ...(words.length ? [tellingWords(row, words, side)] : []),
    ...columns.map((column) => tellingColumn(row, column)),
    ...(columns.length || words.length ? [] : [element("p", "No single value does.")]),
  ];
  if (!row.similar.length || !data.columns.length) return similarRows(row);
  return [
    ...similarRows(row),
    ...speaksFor("suggested", row.forSuggested, row.wordsForSuggested),
    ...speaksFor("given", row.forGiven, row.wordsForGiven),
  ];
}

// A name such as "date_of_birth" may wrap after an underscore.
const breakable = (name) => name.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]);

// Long texts would not read well side by side, so those of the similar rows are listed.
function similarTexts(row, others, columns) {
  const items = others.map((each) =>
    element(
      "li",
      element("div", `Row ${each.name} `, ...labelOf(each, row)),
      ...columns.map((j) => prose(cellsAt(each.position)[j])),
    ),
  );
  if (!items.length || !columns.length) return [];
  return [element("h3", "Texts of the most similar rows"), element("ul.similar-texts", ...items)];
}

function cellTable(row, others, columns) {
  if (!columns.length) return [];
  const sides = new Map([
    ...row.forSuggested.map(({ column }) => [column, ".suggested"]),
    ...row.forGiven.map(({ column }) => [column, ".given"]),
  ]);
  const head = element(
    "tr",
    headerCell("col", "Column"),
    headerCell("col", element("div", "This row"), chip(row.given, row)),
    ...others.map((each) =>
      headerCell("col", element("div", `Row ${each.name}`), ...labelOf(each, row)),
    ),
  );
  const lines = columns.map((j) =>
    element(
      `tr${sides.get(j) ?? ""}`,
      headerCell("row", ...breakable(data.columns[j] || "(no name)")),
      element("td", row.cells[j]),
      ...others.map(({ position }) => element("td", cellsAt(position)[j])),
    ),
  );
  const table = element("table", element("thead", head), element("tbody", ...lines));
  const frame = element("div.scroll", table);
  Object.assign(frame, { tabIndex: 0, role: "group", ariaLabel: "Cells" });
  const beside = others.length ? ", beside the most similar rows" : "";
  return [element("h3", `${counted(columns.length, "column")}${beside}`), frame];
}

function cells(row) {
  if (!data.columns.length)
    return [element("p", "This page was written without the table's cells.")];
  const others = row.similar.slice(0, COMPARED_ROWS).filter(({ position }) => cellsAt(position));
  const columns = [...data.columns.keys()];
  return [
    ...similarTexts(
      row,
      others,
      columns.filter((j) => textColumns.has(j)),
    ),
    ...cellTable(
      row,
      others,
      columns.filter((j) => !textColumns.has(j)),
    ),
  ];
}
