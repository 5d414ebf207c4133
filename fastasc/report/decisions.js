// The reader's decisions: how they are kept, and the table that they are saved in.

// By the table's row: its new `labels`, which are null if it is rejected, and its `review` in a
// word. A detection that `isMarked` already, if with another start, must not be saved a second time.
// They are stored under the table's hash, so all reports on one data set share them.
const decisions = new Map();
const STORED = `fastasc/${page.id}/`;
const undoable = [];
let hasStorage = true;
let isSaved = true;

/** What Confirm gives an item: its labels, or for a detection that nobody marked, the model's. */
const claimOf = (item) =>
  page.task === "events" && !item.labels.length ? item.answers : item.labels;

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    hasStorage = false;
    byId("no-storage").hidden = false;
  }
}

function loadDecisions() {
  withStorage((storage) => {
    const stored = Object.entries(storage).filter(([key]) => key.startsWith(STORED));
    if (hasStorage) decisions.clear();
    for (const [key, value] of stored) decisions.set(+key.slice(STORED.length), JSON.parse(value));
  });
  cards.forEach((_, item) => showDecision(item));
  showProgress();
}

/** Each decision is stored alone, so that two tabs never overwrite each other's. */
function record(item, decision) {
  if (decision) decisions.set(item.row, decision);
  else decisions.delete(item.row);
  withStorage((storage) => {
    if (decision) storage.setItem(STORED + item.row, JSON.stringify(decision));
    else storage.removeItem(STORED + item.row);
  });
  isSaved = false;
  showDecision(item);
  showProgress();
}

function decide(item, labels) {
  const review = !labels ? "rejected" : same(labels, claimOf(item)) ? "confirmed" : "relabelled";
  undoable.push([item, decisions.get(item.row)]);
  const isMarked = !item.labels.length && item.overlaps.some(([, label]) => labels?.includes(label));
  record(item, { labels, review, isMarked });
  moveTo(listed[listed.indexOf(item) + 1] ?? item);
}

/** The last decision since the page was opened, or else that on the current item. */
function undo() {
  const [item, decision] = undoable.pop() ?? [current];
  if (!item) return;
  record(item, decision);
  if (listed.includes(item)) moveTo(item);
  else say(`Undone for ${placeOf(item)}.`);
}

function showProgress() {
  const changed = [...decisions.values()].filter(({ review }) => review !== "confirmed");
  byId("progress").textContent = decisions.size
    ? `${number(decisions.size)} reviewed, ${number(changed.length)} changed`
    : "";
}

// ---- The saved table

async function readTable() {
  const bytes = Uint8Array.from(atob(TABLE), (character) => character.charCodeAt(0));
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

/** The table with the decisions made, and a last column that says which rows were reviewed. */
function reviewed({ headings, rows }) {
  const at = headings.indexOf(page.task === "tags" ? "tags" : "label");
  // If no clip has two tags, only a last ";" shows that "Child speech, kid speaking" is one.
  const end = page.task === "tags" && knownLabels().some((tag) => /[,|+]/.test(tag)) ? ";" : "";
  const lines = rows.flatMap((row, index) => {
    const unchanged = { labels: row[at], review: row.at(-1) };
    const { labels, review, isMarked } = decisions.get(index) ?? unchanged;
    if (isMarked || (labels === null && page.task !== "events")) return [];
    return [row.with(-1, review).with(at, (labels ?? []).join(";") + end)];
  });
  return [headings, ...(page.task === "events" ? withoutEmptyEvents(lines, headings) : lines)];
}

/** A recording that is left with no event keeps one blank row, which marks it all as background. */
function withoutEmptyEvents(lines, headings) {
  const [file, label] = ["filename", "label"].map((heading) => headings.indexOf(heading));
  const blanks = ["start", "end", "review"].map((heading) => headings.indexOf(heading));
  const named = new Set(lines.filter((line) => line[label]).map((line) => line[file]));
  return lines.flatMap((line) => {
    if (line[label]) return [line];
    if (named.has(line[file])) return [];
    named.add(line[file]);
    return [line.map((cell, column) => (blanks.includes(column) ? "" : cell))];
  });
}

/** As table.py's as_record: an apostrophe keeps a spreadsheet from running a cell. */
function asCell(text) {
  const inert = /^'*[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  return /[",;|\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

async function save() {
  if (typeof TABLE === "undefined") {
    return say("The list of clips has not loaded. Keep any fastasc-table file beside this page.");
  }
  const lines = reviewed(await readTable()).map((cells) => `${cells.map(asCell).join(",")}\r\n`);
  const stem = decodeURIComponent(location.pathname).match(/([^/]*?)(\.html?)?$/i)[1] || "report";
  const download = `${stem}-reviewed.csv`;
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  html("a", { href, download }).click();
  isSaved = true;
  const use = page.has_files
    ? "Give it to fastasc train, wherever it lies."
    : "It names the arrays by their positions.";
  const unheard = page.has_truth ? 0 : page.total - decisions.size;
  const among = unheard ? `, with ${counted(unheard, "detection")} that you did not review` : "";
  say(`${download} has ${counted(lines.length - 1, "row")}${among}. ${use}`);
}
