// The controls above the list: progress, and the file of decisions.

function progressText() {
  const count = (rows) => rows.length - rows.filter(isUndecided).length;
  const [rows, where] = round.length ? [round, "in this round"] : [data.rows, "rows"];
  const more = decisions.byKey.size - count(rows);
  const text = `${number(count(rows))} of ${number(rows.length)} ${where} decided`;
  return [count(rows), rows.length, more ? `${text}, and ${number(more)} more` : text];
}

function showDecisions() {
  for (const row of data.rows) {
    const { kind, text } = decisionOf(row);
    const cell = row.line.cells[DECISION_COLUMN];
    if (cell.textContent !== text) Object.assign(cell, { textContent: text, className: kind });
  }
  const [value, max, text] = progressText();
  for (const bar of document.querySelectorAll("progress")) {
    Object.assign(bar, { max: max || 1, value });
    bar.nextElementSibling.textContent = text;
  }
  const hasAny = decisions.byKey.size > 0;
  const isRoundDone = hasAny && value === max;
  byId("start").textContent = data.rows.every(isUndecided)
    ? "Start reviewing"
    : "Continue reviewing";
  byId("start").disabled = !data.rows.some(isUndecided);
  byId("start").classList.toggle("primary", !isRoundDone);
  byId("download").classList.toggle("primary", isRoundDone);
  byId("download").disabled = byId("clear").disabled = !hasAny;
  for (const each of document.querySelectorAll(".undo")) each.disabled = !decisions.steps.length;
  for (const each of document.querySelectorAll(".no-storage")) each.hidden = decisions.isStored;
  const earlier = [...decisions.byKey].filter(([key, { label }]) => label && !rowsByKey.has(key));
  byId("earlier").hidden = earlier.length >= data.nReviewed;
  if (view.open) markChoice();
  else filter();
}

decisions.addEventListener("change", showDecisions);
for (const each of document.querySelectorAll(".undo")) each.onclick = undo;
byId("start").onclick = () => openRow(shownRows().find(isUndecided) ?? data.rows.find(isUndecided));

list.tBodies[0].addEventListener("click", (event) => {
  const isSelecting = !event.target.closest("button") && !getSelection().isCollapsed;
  if (!isSelecting) openRow(rowOfLine.get(event.target.closest("tr")));
});

byId("go").addEventListener("keydown", (event) => {
  const name = event.target.value.trim();
  if (event.key !== "Enter" || !name) return;
  event.preventDefault();
  const row = rowsByKey.get(name) ?? rowsByKey.get(name.replace(/[,\s]/g, ""));
  if (row) openRow(row);
  else say(`Row ${short(name)} is not among the ${counted(data.rows.length, "row")} on this page.`);
});

byId("download").onclick = () => {
  const href = URL.createObjectURL(
    new Blob([decisions.asFile()], { type: "text/csv;charset=utf-8" }),
  );
  Object.assign(element("a"), { href, download: data.file }).click();
  decisions.isDownloaded = true;
  say(
    `Downloaded ${counted(decisions.byKey.size, "decision")} as ${data.file}. If the browser added a number to that name, rename it.`,
  );
};

byId("load").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  const [file] = target.files;
  try {
    say(`Loaded ${counted(decisions.load(await file.text()), "decision")} from ${file.name}.`);
  } catch (error) {
    say(`Nothing was loaded from ${file.name}: ${error.message}.`);
  }
  target.value = "";
};

byId("clear").onclick = () => {
  if (!confirm(`Clear ${counted(decisions.byKey.size, "decision")} on this table?`)) return;
  decisions.clear();
  say("All decisions are cleared. Undo brings them back.");
};

window.addEventListener("beforeunload", (event) => {
  if (!decisions.isStored && !decisions.isDownloaded) event.preventDefault();
});
// Going back to the page restores the filters without an input event.
window.addEventListener("pageshow", filter);
byId("controls").hidden = !data.rows.length;
showDecisions();
