// The list of clips or events, with its filters and its sound.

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
    a.name.localeCompare(b.name, "en", { numeric: true }) ||
    (a.event ? a.event[0] - b.event[0] : 0),
};
const KINDS = {
  "": () => true,
  wrong: isWrong,
  right: (item) => !isWrong(item),
  open: (item) => !decisions.has(item.row),
  reviewed: (item) => decisions.has(item.row),
};
const ACTIONS = [
  { key: "C", name: "Confirm", act: (item) => decide(item, claimOf(item)) },
  {
    key: "A",
    name: "Take answer",
    act: (item) => decide(item, item.answers),
    suits: (item) =>
      !same(item.answers, claimOf(item)) && (item.answers.length || page.task === "tags"),
  },
  { key: "L", name: "Relabel", act: (item) => relabel(item) },
  { key: "X", name: "Reject", act: (item) => decide(item, null) },
];
const actionsFor = (item) => ACTIONS.filter(({ suits }) => !suits || suits(item));

// The values of the filters' options are positions in this list, and "" is any label.
const filterLabels =
  page.task === "label" || !page.has_truth ? page.labels : [...page.labels, NOTHING];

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
  byId("filters").addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    step(current ? 0 : 1);
  });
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

function isChosenCell([label, answer]) {
  const allows = ({ value }, name) => !value || filterLabels[value] === name;
  return allows(filters.label, label) && allows(filters.answer, answer);
}

function list() {
  const isChosen = (item) => item.cells.some(isChosenCell);
  const [least, most] = [(filters.least.value || 0) / 100, (filters.most.value || 100) / 100];
  listed = page.items
    .filter((item) => isChosen(item) && KINDS[filters.kind.value](item))
    .filter((item) => least <= confidenceOf(item) && confidenceOf(item) <= most)
    .sort(ORDERS[filters.order.value]);

  const total = page.cells.filter(isChosenCell).reduce((sum, cell) => sum + cell[2], 0);
  const absent = total - page.items.filter(isChosen).length;
  // A clip with tags may be in several cells of a row or a column, so only one cell counts clips.
  const chosen = [filters.label.value, filters.answer.value];
  const isNarrowed = page.task === "tags" ? chosen.every(Boolean) : chosen.some(Boolean);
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
    ? "they are a random sample of each class"
    : mistakes
      ? `it lacks ${number(mistakes)} of the less confident mistakes`
      : "every mistake is among them";
  byId("left-out").hidden = !absent;
  byId("left-out").textContent =
    `To stay small, this page holds ${number(page.items.length)} of the ${counted(page.total, noun)}: ` +
    `${which}. The scores count them all, and the saved table keeps the other ${number(absent)} as they are.`;
}

/** Folders that all names share say nothing, so the cards leave them out. */
const sharedFolder = page.items.reduce(
  (shared, { name }) => {
    while (!name.startsWith(shared)) shared = shared.replace(/[^/\\]*[/\\]$/, "");
    return shared;
  },
  page.items[0]?.name.replace(/[^/\\]*$/, ""),
);

function clock(seconds) {
  const time = new Date(Math.round(seconds * 100) * 10).toISOString().slice(14, 22);
  return seconds < 3600 ? time : `${Math.floor(seconds / 3600)}:${time}`;
}

function placeOf({ name, event }) {
  const when = event
    ? ` at ${clock(event[0])}, for ${+(event[1] - event[0]).toPrecision(3)} s`
    : "";
  return name.slice(sharedFolder.length) + when;
}

/** A false alarm is often a marked event whose start is missed by more than the collar. */
function overlapsOf({ overlaps, labels }) {
  const names = overlaps.slice(0, 3).map(([start, label]) => `${label} at ${clock(start)}`);
  const kind = labels.length ? "Detected" : "Marked";
  const more = overlaps.length > names.length ? ", and more" : "";
  return names.length > 0 && html("p", { class: "overlaps" }, `${kind} here: ${names.join(", ")}${more}`);
}

function figureOf(item) {
  const decision = html("span", { class: "decision" });
  if (!item.picture)
    return html("figure", {}, html("span", { class: "caption" }, "unreadable"), decision);
  const image = html("img", { src: `data:image/png;base64,${item.picture}`, alt: "Spectrogram" });
  if (!item.sound)
    return html(
      "figure",
      {},
      image,
      html("span", { class: "caption" }, "features, with no sound"),
      decision,
    );

  const [start, end] = item.span;
  const across = (time) => (100 * (time - start)) / (end - start);
  const length = item.is_part
    ? `${clock(start)} to ${clock(end)}`
    : `${+(end - start).toPrecision(2)} s`;
  const ticks = item.ticks.map(([height, hertz]) => {
    return html(
      "span",
      { class: "tick", style: `bottom: ${100 * height}%` },
      `${hertz / 1000} kHz`,
    );
  });
  const [from, to] = (item.event ?? []).map(across);
  return html(
    "figure",
    {},
    image,
    item.event && html("span", { class: "event", style: `left: ${from}%; right: ${100 - to}%` }),
    ticks,
    html(
      "span",
      { class: "caption" },
      length,
      item.slowing > 1 && `, played ${item.slowing}× slower`,
    ),
    html("span", { class: "playhead" }),
    html("button", { class: "play", "aria-label": "Play or stop", click: () => toggle(item) }),
    decision,
  );
}

function cardOf(item) {
  const fact = (name, text, kind = "") =>
    html(
      "div",
      {},
      html("dt", {}, name),
      html("dd", { class: text ? kind : "nothing" }, text || "nothing"),
    );
  const facts = [
    page.has_truth && fact("Label", item.labels.join(", ")),
    fact(page.has_truth ? "Model's answer" : "Detected", item.answers.join(", "), "answer"),
    fact("Confidence", item.confidence === null ? "–" : percent(item.confidence)),
  ];
  const buttons = actionsFor(item).map(({ key, name, act }) => {
    return html(
      "button",
      { click: () => act(item), "aria-keyshortcuts": key },
      name,
      html("kbd", {}, key),
    );
  });
  return html(
    "article",
    { tabindex: 0, "aria-label": placeOf(item), focusin: () => (current = item) },
    figureOf(item),
    html("dl", { class: "verdict" }, facts),
    overlapsOf(item),
    html("p", { class: "place", title: item.name }, placeOf(item)),
    html("div", { class: "actions" }, buttons),
  );
}

function showDecision(item) {
  const card = cards.get(item);
  if (!card) return;
  const { labels, review = "" } = decisions.get(item.row) ?? {};
  const words = {
    confirmed: "Confirmed",
    relabelled: `Now ${labels?.join(", ") || "nothing"}`,
    rejected: "Rejected",
  };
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
  const first = listed.find((item) => !decisions.has(item.row)) ?? listed[0];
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
