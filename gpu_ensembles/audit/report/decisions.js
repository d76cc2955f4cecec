// The reviewer's decisions: storing them, undoing them, and their file.
//
// A decision is { name, given, label, check, digest }, where a blank label means unsure. Each has
// its own entry in the browser's storage, so that two tabs never overwrite each other's work.

const WRONG = "(wrong)";
// A class that the table lacks is marked, so that it cannot be taken for a misspelling.
const NEW_CLASS = "(new) ";
const FILE_COLUMNS = ["row", "given", "reviewed_label"];
const STORAGE_PREFIX = `gpu-ensembles:${data.table}:`;

// Names repeat only if the table's index does. The later rows are then told apart by position.
const rowsByKey = new Map();
for (const row of data.rows) {
  row.key = rowsByKey.has(row.name) ? `${row.name}\n${row.position}` : row.name;
  rowsByKey.set(row.key, row);
}

// Whether a decision was made on this very row. One from a file has no digest of the cells.
function fits(decision, row) {
  const agree = (one, other) => !one || !other || one === other;
  return (
    decision.given === data.labels[row.given] &&
    // The command's own review file has further checks after a hyphen.
    (agree(decision.check, row.check) || decision.check.startsWith(`${row.check}-`)) &&
    agree(decision.digest, row.digest)
  );
}

class Decisions extends EventTarget {
  byKey = new Map();
  // For each step that can be undone, the keys that it changed and their earlier decisions.
  steps = [];
  isStored = true;
  isDownloaded = true;

  constructor() {
    super();
    this.withStorage((storage) => {
      for (const name of Object.keys(storage)) this.restore(name, storage.getItem(name));
      storage.setItem("gpu-ensembles", "test");
      storage.removeItem("gpu-ensembles");
    });
    window.addEventListener("storage", ({ key, newValue }) => {
      this.restore(key ?? "", newValue);
      this.dispatchEvent(new Event("change"));
    });
  }

  withStorage(action) {
    try {
      action(window.localStorage);
    } catch {
      this.isStored = false;
    }
  }

  restore(name, text) {
    if (!name.startsWith(STORAGE_PREFIX)) return;
    const key = name.slice(STORAGE_PREFIX.length);
    const [decision, row] = [JSON.parse(text), rowsByKey.get(key)];
    if (decision && (!row || fits(decision, row))) this.byKey.set(key, decision);
    else this.byKey.delete(key);
  }

  // The label that was chosen, or undefined if the row has not been decided.
  labelOf(row) {
    return this.byKey.get(row.key)?.label;
  }

  write(changes) {
    for (const [key, decision] of changes) {
      const name = STORAGE_PREFIX + key;
      if (decision) this.byKey.set(key, decision);
      else this.byKey.delete(key);
      this.withStorage((storage) =>
        decision ? storage.setItem(name, JSON.stringify(decision)) : storage.removeItem(name),
      );
    }
    this.isDownloaded = false;
    this.dispatchEvent(new Event("change"));
  }

  change(changes) {
    this.steps.push(changes.map(([key]) => [key, this.byKey.get(key)]));
    this.write(changes);
  }

  decide(row, label) {
    const { name, check, digest } = row;
    this.change([[row.key, { name, given: data.labels[row.given], label, check, digest }]]);
  }

  clear() {
    this.change([...this.byKey.keys()].map((key) => [key, undefined]));
  }

  // Returns the keys that were changed back.
  undo() {
    const changes = this.steps.pop() ?? [];
    if (changes.length) this.write(changes);
    return changes.map(([key]) => key);
  }

  // Decisions from earlier pages of the table are included, so the latest file has all the work.
  asFile() {
    const width = FILE_COLUMNS.length + data.hasChecks;
    const keys = new Set([...rowsByKey.keys(), ...[...this.byKey.keys()].sort()]);
    const made = [...keys].map((key) => this.byKey.get(key)).filter(Boolean);
    const lines = made.map(({ name, given, label, check }) => [name, given, label, check]);
    return writeCsv([[...FILE_COLUMNS, "row_check"], ...lines].map((line) => line.slice(0, width)));
  }

  // Loads the whole file and returns the number of its decisions, or throws and loads none.
  load(text) {
    const [header = [], ...lines] = readCsv(text);
    // Where the table has a column of the same name, the command's own has a prefix. The table's
    // columns stand after the command's, and before `row_check`.
    const plain = header.map((name) => name.replace(/^(audit_)+/, ""));
    const place = (name) => (name === "row_check" ? plain.lastIndexOf(name) : plain.indexOf(name));
    const missing = FILE_COLUMNS.find((name) => place(name) < 0);
    if (missing) throw new Error(`it has no column “${missing}”`);
    const labels = new Set(Object.values(data.labels));
    // In the command's own review file, a blank only means that nobody has looked.
    const blankIsUnsure = !header.includes("p_wrong");
    const changes = [];
    let isOurs = false;
    for (const line of lines) {
      const cell = (name, known) => fromSafeText(line[place(name)] ?? "", known);
      const decision = {
        name: cell("row", rowsByKey),
        given: cell("given", labels),
        label: cell("reviewed_label", labels),
        check: cell("row_check", new Set()),
      };
      const row = rowsByKey.get(decision.name);
      if (row && !fits(decision, row)) {
        throw new Error(`its row ${short(row.name)} differs from this table's`);
      }
      isOurs ||= Boolean(row);
      if (decision.label || (blankIsUnsure && !this.byKey.has(decision.name))) {
        changes.push([decision.name, { ...decision, digest: row?.digest }]);
      }
    }
    // The rows of earlier rounds are no longer listed.
    if (!isOurs && !data.nReviewed) throw new Error("none of its rows is on this page");
    if (changes.length) this.change(changes);
    return changes.length;
  }
}

const decisions = new Decisions();

// A row's decision in words, and its kind, which is also its class in the style sheet.
function decisionOf(row) {
  const label = decisions.labelOf(row);
  if (label === undefined) return { kind: "undecided", text: "" };
  if (label === "") return { kind: "unsure", text: "unsure" };
  if (label === data.labels[row.given]) return { kind: "kept", text: "right" };
  return { kind: "changed", text: label === WRONG ? "wrong" : `→ ${short(label)}` };
}

const isUndecided = (row) => decisions.labelOf(row) === undefined;
const round = data.rows.filter((row) => row.next);
