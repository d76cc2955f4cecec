// Writes and reads CSV. As in tables/writer.py, an apostrophe keeps a cell from being a formula.

const FORMULA = /^(\s*[-+=@]|[\t\r])/;
const HARMLESS =
  /^[ \t\n\f\r]*([-+]\p{Sc}?[.,]?\d[\d., ]*([eE][-+]?\d+)?[%\p{Sc}]?|[-+]+|[=@])[ \t\n\f\r]*$/u;

const asSafeText = (text) => (FORMULA.test(text) && !HARMLESS.test(text) ? `'${text}` : text);

// A user's own text may begin with an apostrophe too, so `known` texts are taken as they are.
function fromSafeText(text, known) {
  return !known.has(text) && asSafeText(text.slice(1)) === text ? text.slice(1) : text;
}

function writeCsv(lines) {
  const quoted = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return lines.map((cells) => `${cells.map(asSafeText).map(quoted).join(",")}\n`).join("");
}

// A spreadsheet may have saved the file with semicolons or tabs.
function readCsv(text) {
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const field = `(?:"([^"]*(?:""[^"]*)*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`;
  const lines = [[]];
  for (const [, quoted, bare, end] of text.matchAll(new RegExp(field, "gy"))) {
    lines.at(-1).push(quoted?.replaceAll('""', '"') ?? bare);
    if (end !== separator) lines.push([]);
  }
  return lines.filter((cells) => cells.some(Boolean));
}
