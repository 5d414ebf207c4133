// Shows the page that page.py describes, keeps the reader's decisions, and saves the table.
// Users' text only ever enters the document as text nodes and attribute values.
"use strict";

const byId = (id) => document.getElementById(id);
const page = JSON.parse(byId("data").textContent);
const noun = page.task === "events" ? "event" : "clip";

const percent = (share) => `${(100 * share).toFixed(1)} %`;
const number = (count) => count.toLocaleString("en");
const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;
const same = (a, b) => a.length === b.length && a.every((label) => b.includes(label));
const isWrong = (item) => page.has_truth && !same(item.labels, item.answers);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

let messageTimer;
function say(text) {
  byId("message").textContent = text;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => byId("message").replaceChildren(), 8000);
}

// ---- Scores, classes, confusion and curves

const MOST_MATRIX_CLASSES = 50;
const MOST_PAIRS = 100;
const NOTHING = ""; // in place of a label, which is never empty

function showScores() {
  document.title = `${page.title} · fastasc ${page.command}`;
  byId("title").textContent = page.title;
  byId("facts").textContent = [page.command, ...page.facts].join(" · ");
  for (const { name, value, note } of page.scores) {
    const values = [html("dd", { class: "value" }, value), html("dd", { class: "note" }, note.replace(" %", "\u00a0%"))];
    byId("scores").append(html("div", {}, html("dt", {}, name), values));
  }
}

function nameOf(label) {
  const attributes = label ? { class: "name", title: label } : { class: "name nothing" };
  return html("span", attributes, label || "nothing");
}

function fillTable(table, kind, headings, rows) {
  table.className = kind;
  const lines = rows.map((cells) => html("tr", {}, cells));
  table.append(html("thead", {}, html("tr", {}, headings)), html("tbody", {}, lines));
}

function showClasses() {
  const headings = ["Class", ...page.headings].map((name) => html("th", {}, name));
  const rows = page.labels.map((label, index) => {
    const click = () => listenTo(page.has_truth ? { label } : { answer: label });
    const cells = page.classes[index].map((value, column) => {
      if (!column) return html("td", {}, number(value));
      const bar = { class: "bar", style: `--share: ${100 * value}%` };
      return html("td", column === page.headings.length - 1 ? bar : {}, percent(value));
    });
    return [html("th", { scope: "row" }, html("button", { click }, nameOf(label))), ...cells];
  });
  fillTable(byId("classes"), "list", headings, rows);
}

function showConfusion() {
  const cells = page.cells.map(([[label = NOTHING], [answer = NOTHING], count]) => {
    return { label, answer, count };
  });
  byId("confusion-panel").hidden = !page.has_truth || !cells.length;
  if (byId("confusion-panel").hidden) return;
  if (page.labels.length > MOST_MATRIX_CLASSES) showPairs(cells);
  else showMatrix(cells);
}

function cellButton({ label, answer, count }, attributes = {}) {
  const title = `${counted(count, noun)}: ${label || "nothing"} taken for ${answer || "nothing"}`;
  const click = () => listenTo({ label, answer });
  return html("button", { click, title, "aria-label": title, ...attributes }, number(count));
}

function showMatrix(cells) {
  byId("confusion-hint").textContent = "A row is a label. Open a cell to listen.";
  const labels = page.task === "events" ? [...page.labels, NOTHING] : page.labels;
  const headings = labels.map((label) => html("th", { scope: "col" }, nameOf(label)));
  const rows = labels.map((label) => {
    const own = cells.filter((cell) => cell.label === label);
    const total = own.reduce((sum, cell) => sum + cell.count, 0);
    const row = labels.map((answer) => {
      const cell = own.find((cell) => cell.answer === answer);
      if (!cell) return html("td");
      // Middle shades are skipped, as neither dark nor light digits can be read on them.
      const share = cell.count / total;
      const shade = share > 0.5 ? 70 + 30 * share : 14 + 70 * share;
      const style = `--hue: var(--${answer === label ? "right" : "wrong"}); --share: ${shade}%`;
      return html("td", {}, cellButton(cell, { style, class: share > 0.5 ? "dark" : "" }));
    });
    return [html("th", { scope: "row" }, nameOf(label)), ...row];
  });
  fillTable(byId("confusion"), "matrix", [html("td", { style: "background: none" }), ...headings], rows);
}

function showPairs(cells) {
  byId("confusion-hint").textContent = "The most confused pairs. Open a count to listen.";
  const pairs = cells.filter((cell) => cell.label !== cell.answer).sort((a, b) => b.count - a.count);
  const text = (tag, content) => html(tag, { class: "text" }, content);
  const headings = [text("th", "Label"), text("th", "Taken for"), html("th", {}, "Count")];
  const rows = pairs.slice(0, MOST_PAIRS).map((cell) => {
    const names = [cell.label, cell.answer].map((label) => text("td", nameOf(label)));
    return [...names, html("td", {}, cellButton(cell))];
  });
  fillTable(byId("confusion"), "list", headings, rows);
}

function showCurves() {
  const hasValidation = page.curves.some((stage) => stage.validation.length);
  byId("curves-panel").hidden = !page.curves.length;
  byId("curves-panel").querySelector(".validation").hidden = !hasValidation;
  byId("curves").append(...page.curves.map(chartOf));
  byId("curves-hint").textContent =
    (page.command === "crossval" ? "A line is a fold. " : "") +
    (hasValidation
      ? "Training loss is by row, with dropout and mixup. Validation loss is by clip, on unseen clips."
      : "No clips were held out of this training. The report of crossval has validation curves.");
}

function chartOf({ name, training, validation }) {
  const [left, right, top, bottom] = [30, 330, 22, page.curves.length > 1 ? 120 : 220];
  const points = [...training, ...validation].flat();
  const steps = Math.max(...points.map(([step]) => step));
  const highest = Math.max(...points.map(([, loss]) => loss), 1e-3);
  const power = 10 ** Math.floor(Math.log10(highest / 4));
  const spacing = power * [1, 2, 5, 10].find((factor) => 4 * factor * power >= highest);
  const gaps = Math.ceil(highest / spacing);
  const x = (step) => left + ((right - left) * step) / steps;
  const y = (loss) => bottom - ((bottom - top) * loss) / (gaps * spacing);

  const grid = Array.from({ length: gaps + 1 }, (_, gap) => +(gap * spacing).toPrecision(3));
  const text = (x, y, anchor, content) => svg("text", { x, y, "text-anchor": anchor }, content);
  const line = (kind) => (curve) =>
    curve.length === 1
      ? svg("circle", { class: kind, cx: x(curve[0][0]), cy: y(curve[0][1]), r: 3 })
      : svg("polyline", { class: kind, points: curve.map(([s, l]) => `${x(s)},${y(l)}`).join(" ") });
  return svg(
    "svg",
    { viewBox: `0 0 ${right} ${bottom + 20}`, role: "img", "aria-label": `Loss of stage ${name}` },
    grid.map((loss) => svg("line", { x1: left, x2: right, y1: y(loss), y2: y(loss) })),
    grid.map((loss) => text(left - 6, y(loss) + 4, "end", String(loss))),
    text(left, 11, "start", `Stage ${name}`),
    text(left, bottom + 16, "start", "0"),
    text(right, bottom + 16, "end", number(steps)),
    training.map(line("training")),
    validation.map(line("validation")),
  );
}

// ---- Decisions: for each reviewed item, the labels that it is to have, or null if it is rejected

const decisions = new Map();
const undoable = [];
const storageKey = (item) => `fastasc/${page.id}/${item.row}`;
let hasStorage = true;
let isSaved = true;

/** What Confirm gives an item: its labels, or for a detection that nobody marked, the model's. */
const claimOf = (item) => (page.task === "events" && !item.labels.length ? item.answers : item.labels);

function reviewOf(item) {
  const labels = decisions.get(item);
  if (labels === undefined) return "";
  if (labels === null) return "rejected";
  return same(labels, claimOf(item)) ? "confirmed" : "relabelled";
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    hasStorage = byId("no-storage").hidden = false;
  }
}

function loadDecisions() {
  withStorage((storage) => {
    for (const item of page.items) {
      const stored = storage.getItem(storageKey(item));
      if (stored === null) decisions.delete(item);
      else decisions.set(item, JSON.parse(stored));
    }
  });
  cards.forEach((_, item) => showDecision(item));
  showProgress();
}

/** Each decision is stored alone, so that two tabs never overwrite each other's. */
function record(item, labels) {
  if (labels === undefined) decisions.delete(item);
  else decisions.set(item, labels);
  withStorage((storage) => {
    if (labels === undefined) storage.removeItem(storageKey(item));
    else storage.setItem(storageKey(item), JSON.stringify(labels));
  });
  isSaved = false;
  showDecision(item);
  showProgress();
}

function decide(item, labels) {
  undoable.push([item, decisions.get(item)]);
  record(item, labels);
  moveTo(listed[listed.indexOf(item) + 1] ?? item);
}

/** The last decision since the page was opened, or else that on the current item. */
function undo() {
  const [item, labels] = undoable.pop() ?? [current, undefined];
  if (!item) return;
  record(item, labels);
  if (listed.includes(item)) moveTo(item);
  else say(`Undone for ${placeOf(item)}.`);
}

function showProgress() {
  const changed = page.items.filter((item) => ["relabelled", "rejected"].includes(reviewOf(item)));
  byId("progress").textContent = decisions.size
    ? `${number(decisions.size)} reviewed, ${number(changed.length)} changed`
    : "";
}

// ---- The list of clips or events

const CARDS_AT_ONCE = 24;
const filters = byId("filters").elements;
const cards = new Map();
let listed = [];
let current;

const confidenceOf = (item) => item.confidence ?? 0;
const ORDERS = {
  most: (a, b) => isWrong(b) - isWrong(a) || confidenceOf(b) - confidenceOf(a),
  least: (a, b) => confidenceOf(a) - confidenceOf(b),
  place: (a, b) =>
    a.name.localeCompare(b.name, "en", { numeric: true }) || (a.event ? a.event[0] - b.event[0] : 0),
};
const KINDS = {
  "": () => true,
  wrong: isWrong,
  right: (item) => !isWrong(item),
  open: (item) => !decisions.has(item),
  reviewed: (item) => decisions.has(item),
};
const ACTIONS = [
  { key: "C", name: "Confirm", act: (item) => decide(item, claimOf(item)) },
  {
    key: "A",
    name: "Take answer",
    act: (item) => decide(item, item.answers),
    suits: (item) => !same(item.answers, claimOf(item)) && (item.answers.length || page.task === "tags"),
  },
  { key: "L", name: "Relabel", act: (item) => relabel(item) },
  { key: "X", name: "Reject", act: (item) => decide(item, null) },
];
const actionsFor = (item) => ACTIONS.filter(({ suits }) => !suits || suits(item));

// The values of the filters' options are positions in this list, and "" is any label.
const filterLabels = page.task === "label" || !page.has_truth ? page.labels : [...page.labels, NOTHING];

function setUpFilters() {
  for (const select of [filters.label, filters.answer]) {
    const options = filterLabels.map((label, index) => new Option(label || "(nothing)", index));
    select.append(new Option("Any", ""), ...options);
  }
  if (page.has_truth) filters.order.options[0].text = "Mistakes first";
  else {
    filters.label.parentElement.hidden = true;
    filters.answer.previousSibling.textContent = "Class ";
    filters.kind.querySelectorAll("[value=wrong], [value=right]").forEach((kind) => kind.remove());
  }
  byId("meaning").textContent =
    page.task === "events"
      ? "Confirm an event that is real and rightly named. Reject one that is not there."
      : "Confirm keeps the label. Reject leaves the clip out of the table.";
  byId("filters").addEventListener("input", ({ target }) => target !== filters.autoplay && list());
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
}

function listenTo(chosen) {
  for (const name of ["kind", "least", "most"]) filters[name].value = "";
  for (const name of ["label", "answer"]) {
    filters[name].value = name in chosen ? filterLabels.indexOf(chosen[name]) : "";
  }
  list();
  byId("listen").scrollIntoView();
  if (listed.length) moveTo(listed[0]);
  else byId("listen").focus();
}

function hasChosen(labels, select) {
  if (!select.value) return true;
  const label = filterLabels[select.value];
  return label === NOTHING ? !labels.length : labels.includes(label);
}

function list() {
  const isChosen = (item) => hasChosen(item.labels, filters.label) && hasChosen(item.answers, filters.answer);
  const [least, most] = [(filters.least.value || 0) / 100, (filters.most.value || 100) / 100];
  listed = page.items
    .filter((item) => isChosen(item) && KINDS[filters.kind.value](item))
    .filter((item) => least <= confidenceOf(item) && confidenceOf(item) <= most)
    .sort(ORDERS[filters.order.value]);

  const cells = page.cells.filter(([labels, answers]) => isChosen({ labels, answers }));
  const absent = cells.reduce((sum, cell) => sum + cell[2], 0) - page.items.filter(isChosen).length;
  const isNarrowed = filters.label.value || filters.answer.value;
  const more = isNarrowed && absent > 0 ? `; ${number(absent)} more did not fit this page` : "";
  byId("count").textContent = counted(listed.length, noun) + more;

  stop();
  current = undefined;
  cards.clear();
  byId("cards").replaceChildren();
  addCards();
}

function addCards() {
  for (const item of listed.slice(cards.size, cards.size + CARDS_AT_ONCE)) {
    cards.set(item, byId("cards").appendChild(cardOf(item)));
    showDecision(item);
  }
  byId("more").hidden = cards.size === listed.length;
}

function showLeftOut() {
  const absent = page.total - page.items.length;
  const mistakes = page.mistakes - page.items.filter(isWrong).length;
  const which = !page.has_truth
    ? "a random sample of each class"
    : mistakes
      ? `the most confident mistakes and some of each class, but not ${counted(mistakes, "other mistake")}`
      : "every mistake, and the least confident right answers";
  byId("left-out").hidden = !absent;
  byId("left-out").textContent =
    `To stay small, this page holds ${number(page.items.length)} of the ${counted(page.total, noun)}: ` +
    `${which}. The scores count them all, and the saved table keeps the other ${number(absent)} as they are.`;
}

/** Folders that all names share say nothing, so the cards leave them out. */
const sharedFolder = page.items.reduce((shared, { name }) => {
  while (!name.startsWith(shared)) shared = shared.replace(/[^/\\]*[/\\]$/, "");
  return shared;
}, page.items[0]?.name.replace(/[^/\\]*$/, ""));

function clock(seconds) {
  const time = new Date(Math.round(seconds * 100) * 10).toISOString().slice(14, 22);
  return seconds < 3600 ? time : `${Math.floor(seconds / 3600)}:${time}`;
}

function placeOf({ name, event }) {
  const when = event ? ` at ${clock(event[0])}, for ${+(event[1] - event[0]).toPrecision(3)} s` : "";
  return name.slice(sharedFolder.length) + when;
}

function figureOf(item) {
  const decision = html("span", { class: "decision" });
  if (!item.picture) return html("figure", {}, html("span", { class: "caption" }, "unreadable"), decision);
  const image = html("img", { src: `data:image/png;base64,${item.picture}`, alt: "Spectrogram" });
  if (!item.sound) return html("figure", {}, image, html("span", { class: "caption" }, "features, with no sound"), decision);

  const [start, end] = item.span;
  const across = (time) => (100 * (time - start)) / (end - start);
  const length = item.is_part ? `${clock(start)} to ${clock(end)}` : `${+(end - start).toPrecision(2)} s`;
  const ticks = item.ticks.map(([height, hertz]) => {
    return html("span", { class: "tick", style: `bottom: ${100 * height}%` }, `${hertz / 1000} kHz`);
  });
  const [from, to] = (item.event ?? []).map(across);
  return html(
    "figure",
    {},
    image,
    item.event && html("span", { class: "event", style: `left: ${from}%; right: ${100 - to}%` }),
    ticks,
    html("span", { class: "caption" }, length, item.slowing > 1 && `, played ${item.slowing}× slower`),
    html("span", { class: "playhead" }),
    html("button", { class: "play", "aria-label": "Play or stop", click: () => toggle(item) }),
    decision,
  );
}

function cardOf(item) {
  const fact = (name, text, kind = "") =>
    html("div", {}, html("dt", {}, name), html("dd", { class: text ? kind : "nothing" }, text || "nothing"));
  const facts = [
    page.has_truth && fact("Label", item.labels.join(", ")),
    fact(page.has_truth ? "Model's answer" : "Detected", item.answers.join(", "), "answer"),
    fact("Confidence", item.confidence === null ? "–" : percent(item.confidence)),
  ];
  const buttons = actionsFor(item).map(({ key, name, act }) => {
    return html("button", { click: () => act(item), "aria-keyshortcuts": key }, name, html("kbd", {}, key));
  });
  return html(
    "article",
    { tabindex: 0, "aria-label": placeOf(item), focusin: () => (current = item) },
    figureOf(item),
    html("dl", { class: "verdict" }, facts),
    html("p", { class: "place", title: item.name }, placeOf(item)),
    html("div", { class: "actions" }, buttons),
  );
}

function showDecision(item) {
  const card = cards.get(item);
  if (!card) return;
  const review = reviewOf(item);
  const labels = decisions.get(item)?.join(", ") || "nothing";
  const words = { confirmed: "Confirmed", relabelled: `Now ${labels}`, rejected: "Rejected" };
  card.className = `card ${review} ${isWrong(item) ? "wrong" : ""} ${item === playing ? "playing" : ""}`;
  card.querySelector(".decision").textContent = words[review] ?? "";
  const key = { confirmed: "C", relabelled: "L", rejected: "X" }[review];
  for (const button of card.querySelectorAll(".actions button")) {
    button.ariaPressed = button.ariaKeyShortcuts === key;
  }
}

function moveTo(item) {
  while (!cards.has(item)) addCards();
  const hasMoved = item !== current;
  current = item;
  cards.get(item).focus({ preventScroll: true });
  cards.get(item).scrollIntoView({ block: "nearest" });
  if (hasMoved) stop();
  if (hasMoved && filters.autoplay.checked) toggle(item);
}

/** With no current item, as after a reload, the review goes on at the first that is still open. */
function step(by) {
  const first = listed.find((item) => !decisions.has(item)) ?? listed[0];
  const item = current ? listed[listed.indexOf(current) + by] : first;
  if (item) moveTo(item);
}

// ---- Sound

const player = new Audio();
let playing;

function stop() {
  player.pause();
  cards.get(playing)?.classList.remove("playing");
  playing = undefined;
}

function toggle(item) {
  const wasPlaying = playing === item;
  const sound = byId(`sound-${item.row}`);
  stop();
  if (wasPlaying || !sound) return;
  playing = item;
  player.src = `data:audio/ogg;base64,${sound.textContent}`;
  player.play().catch((error) => {
    if (error.name === "AbortError") return; // it was stopped before it began
    stop();
    say("This browser cannot play Ogg Vorbis sound. Open the page in a newer one.");
  });
  cards.get(item).classList.add("playing");
  movePlayhead(item);
}

function movePlayhead(item) {
  if (playing !== item) return;
  const share = player.currentTime / ((item.span[1] - item.span[0]) * item.slowing);
  cards.get(item).querySelector(".playhead").style.left = `${100 * share}%`;
  requestAnimationFrame(() => movePlayhead(item));
}

// ---- Choosing labels

const picker = { item: undefined, chosen: [], choices: [], at: 0 };
const asLabel = (text) => text.normalize("NFC").replace(/\s+/g, " ").trim();
const spelling = (label) => asLabel(label).toUpperCase().toLowerCase(); // by way of SS for ß
const knownLabels = () => [...new Set([...page.labels, ...[...decisions.values()].flatMap((own) => own ?? [])])];

function relabel(item) {
  const isTags = page.task === "tags";
  Object.assign(picker, { item, chosen: decisions.get(item) ?? claimOf(item), at: isTags ? -1 : 0 });
  byId("relabel-title").textContent = isTags ? "Choose the tags" : "Choose the label";
  byId("relabel-hint").textContent = isTags ? "Enter marks a tag, and then ends." : "↑ ↓ and Enter choose.";
  byId("done").hidden = !isTags;
  byId("search").value = "";
  byId("relabel").showModal();
  showChoices();
}

/** A new label is offered last, and never one that differs from a known one only in its case. */
function showChoices() {
  const typed = asLabel(byId("search").value);
  const known = [...new Set([...knownLabels(), ...picker.chosen])];
  const place = (label) => (spelling(label) === spelling(typed) ? -0.5 : spelling(label).indexOf(spelling(typed)));
  picker.choices = known.filter((label) => place(label) > -1).sort((a, b) => place(a) - place(b));
  if (typed && !known.some((label) => spelling(label) === spelling(typed))) picker.choices.push(typed);

  const options = picker.choices.map((label, index) => {
    const attributes = {
      id: `choice-${index}`,
      role: "option",
      class: index === picker.at ? "current" : "",
      "aria-selected": picker.chosen.includes(label),
      click: () => choose(label),
    };
    return html("li", attributes, label, !known.includes(label) && html("span", { class: "hint" }, " (new)"));
  });
  byId("choices").replaceChildren(...options);
  byId("search").setAttribute("aria-activedescendant", options[picker.at]?.id ?? "");
  options[picker.at]?.scrollIntoView({ block: "nearest" });
}

function choose(label) {
  if (page.task !== "tags") return finishChoosing([label]);
  const others = picker.chosen.filter((each) => each !== label);
  Object.assign(picker, { chosen: picker.chosen.includes(label) ? others : [...others, label], at: -1 });
  byId("search").value = "";
  byId("search").focus();
  showChoices();
}

function finishChoosing(labels) {
  byId("relabel").close();
  decide(picker.item, labels);
}

function setUpPicker() {
  byId("cancel").addEventListener("click", () => byId("relabel").close());
  byId("done").addEventListener("click", () => finishChoosing(picker.chosen));
  byId("search").addEventListener("input", () => {
    picker.at = 0;
    showChoices();
  });
  byId("search").addEventListener("keydown", (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(by || event.key === "Enter")) return;
    event.preventDefault();
    if (by) {
      picker.at = Math.min(Math.max(picker.at + by, 0), picker.choices.length - 1);
      showChoices();
    } else if (picker.at < 0) finishChoosing(picker.chosen);
    else choose(picker.choices[picker.at]);
  });
}

// ---- The saved table

async function readTable() {
  const bytes = Uint8Array.from(atob(TABLE), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** The table with the decisions made, and a last column that says which rows were reviewed. */
function reviewed({ headings, rows }) {
  const at = headings.indexOf("label");
  const items = new Map([...decisions.keys()].map((item) => [item.row, item]));
  const lines = rows.flatMap((row, index) => {
    const item = items.get(index);
    const labels = item ? decisions.get(item) : row[at];
    if (labels === null && page.task !== "events") return [];
    const line = item ? row.with(-1, reviewOf(item)) : row;
    return (labels?.length ? labels : [""]).map((label) => line.with(at, label));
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
  say(`${download} has ${counted(lines.length - 1, "row")}. Give it to fastasc train, wherever it lies.`);
}

// ---- Keys

function onKey(event) {
  const isTyping = event.target.matches("select, input:not([type=checkbox])") || byId("relabel").open;
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const card = event.target.closest(".card");
  const key = event.key.toUpperCase();
  const commands = { J: () => step(1), K: () => step(-1), U: undo, S: save };
  if (card) {
    const columns = getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;
    const steps = { ARROWRIGHT: 1, ARROWLEFT: -1, ARROWDOWN: columns, ARROWUP: -columns };
    if (key in steps) commands[key] = () => step(steps[key]);
    if (event.target === card) commands[" "] = () => toggle(current);
    // A key that is held down must not decide on clips that nobody has heard.
    for (const action of event.repeat ? [] : actionsFor(current)) commands[action.key] = () => action.act(current);
  }
  if (!Object.hasOwn(commands, key)) return;
  event.preventDefault();
  commands[key]();
}

showScores();
showClasses();
showConfusion();
showCurves();
showLeftOut();
setUpFilters();
setUpPicker();
loadDecisions();
list();

player.addEventListener("ended", stop);
byId("save").addEventListener("click", save);
byId("more").addEventListener("click", () => moveTo(listed[cards.size]));
addEventListener("keydown", onKey);
addEventListener("storage", loadDecisions);
addEventListener("beforeunload", (event) => hasStorage || isSaved || event.preventDefault());
