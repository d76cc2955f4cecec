// The view of one row, in which a key records a decision and moves on.

const view = byId("view");
const other = { panel: byId("other"), text: byId("other-text"), labels: byId("other-labels") };
const MAX_OFFERED = 30;
// The rows that the view steps through, fixed when it opens, and the one that it shows.
let queue = [];
let current = null;

function say(text) {
  byId("message").textContent = view.open ? "" : text;
  byId("view-message").textContent = view.open ? text : "";
}

function showRow(row) {
  current = row;
  byId("view-name").textContent = `Row ${short(row.name)}`;
  const parts = { assessment, texts, evidence, cells };
  for (const [id, part] of Object.entries(parts)) byId(id).replaceChildren(...part(row));
  for (const side of ["given", "suggested"]) {
    byId(`choose-${side}`).querySelector("bdi").textContent = short(data.labels[row[side]]);
  }
  byId("previous").disabled = row === queue[0];
  byId("following").disabled = row === queue.at(-1);
  other.panel.hidden = true;
  markChoice();
  if (!view.open) view.showModal();
  byId("view-body").focus();
  byId("view-body").scrollTop = 0;
}

function openRow(row) {
  queue = row.line.hidden ? data.rows : shownRows();
  showRow(row);
  say("");
}

function step(by) {
  const row = queue[queue.indexOf(current) + by];
  if (row) showRow(row);
}

// The label that each button records, apart from the one that asks for another label.
const CHOICES = {
  "choose-given": () => data.labels[current.given],
  "choose-suggested": () => data.labels[current.suggested],
  "choose-wrong": () => WRONG,
  "choose-unsure": () => "",
};

function markChoice() {
  const label = decisions.labelOf(current);
  const chosen = Object.keys(CHOICES).find((id) => CHOICES[id]() === label) ?? "choose-other";
  for (const choice of byId("choices").children) {
    choice.setAttribute("aria-pressed", label !== undefined && choice.id === chosen);
  }
}

function decide(label) {
  const row = current;
  const endsRound = row.next && isUndecided(row) && round.filter(isUndecided).length === 1;
  decisions.decide(row, label);
  const place = queue.indexOf(row);
  const following = [...queue.slice(place + 1), ...queue.slice(0, place)].find(isUndecided);
  if (following && !endsRound) {
    showRow(following);
    say(`Row ${short(row.name)}: ${decisionOf(row).text}. Now row ${short(following.name)}.`);
    return;
  }
  current = null;
  view.close();
  say(
    `${endsRound ? "This round is done" : "These rows are all decided"}. Download your decisions, then run the command.`,
  );
  byId("download").focus();
}

function undo() {
  const keys = decisions.undo();
  const row = keys.length === 1 && rowsByKey.get(keys[0]);
  if (row && view.open) {
    if (!queue.includes(row)) queue = data.rows;
    showRow(row);
  }
  if (keys.length) say(`Undone: ${row ? `row ${short(row.name)}` : counted(keys.length, "row")}.`);
}

// Enter takes the first label that is offered. A new class is offered last, and named as new.
function offerLabels() {
  const typed = other.text.value.trim();
  const made = [...decisions.byKey.values()].map(({ label }) => label);
  const added = made.filter((label) => label.startsWith(NEW_CLASS));
  const labels = [...new Set([...Object.values(data.labels), ...added])];
  const closeness = (label) => 2 * (label === typed) + folded(label).startsWith(folded(typed));
  const matches = labels.filter((label) => folded(label).includes(folded(typed)));
  matches.sort((a, b) => closeness(b) - closeness(a));
  const offers = matches
    .slice(0, MAX_OFFERED)
    .map((label) => button(() => decide(label), short(label)));
  if (matches.length > MAX_OFFERED) offers.push(element("span.faint", "Type to see more."));
  if (typed && !labels.includes(typed) && !labels.includes(NEW_CLASS + typed)) {
    offers.push(button(() => decide(NEW_CLASS + typed), element("i", "New class: "), short(typed)));
  }
  other.labels.replaceChildren(...offers);
}

function askForLabel() {
  other.text.value = "";
  other.panel.hidden = false;
  offerLabels();
  other.text.focus();
}

other.text.addEventListener("input", offerLabels);
other.text.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !other.text.value.trim()) return;
  event.preventDefault();
  const first = other.labels.firstChild;
  // A slip of the finger should not add a class, so that takes a second Enter.
  if (first.querySelector("i")) first.focus();
  else first.click();
});

for (const [id, label] of Object.entries(CHOICES)) byId(id).onclick = () => decide(label());
byId("choose-other").onclick = askForLabel;
byId("previous").onclick = () => step(-1);
byId("following").onclick = () => step(1);
byId("close").onclick = () => view.close();

window.addEventListener("keydown", (event) => {
  if (!view.open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape" && !other.panel.hidden) {
    event.preventDefault();
    other.panel.hidden = true;
    byId("view-body").focus();
  }
  const scrollsSideways = event.key.startsWith("Arrow") && event.target.matches(".scroll");
  if (event.target === other.text || scrollsSideways || event.key === "Escape") return;
  // Some keyboards need Shift for a digit, so the place of the key counts too.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key;
  const control = [...view.querySelectorAll("[aria-keyshortcuts]")].find(
    (each) => each.getAttribute("aria-keyshortcuts").toLowerCase() === key.toLowerCase(),
  );
  if (!control) return;
  event.preventDefault();
  // A key that is held down must not decide rows unseen.
  if (!event.repeat || key.startsWith("Arrow")) control.click();
});

view.addEventListener("close", () => {
  if (view.open) return;
  filter();
  if (current && !current.line.hidden) focusOn(current);
});
