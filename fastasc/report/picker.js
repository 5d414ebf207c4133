// The dialog in which labels are chosen.

const picker = { item: undefined, chosen: [], choices: [], at: 0 };
const asLabel = (text) => text.normalize("NFC").replace(/\s+/g, " ").trim();
const spelling = (label) => asLabel(label).toUpperCase().toLowerCase(); // by way of SS for ß
const knownLabels = () => [
  ...new Set([...page.labels, ...[...decisions.values()].flatMap(({ labels }) => labels ?? [])]),
];

function relabel(item) {
  const isTags = page.task === "tags";
  const chosen = decisions.get(item.row)?.labels ?? claimOf(item);
  Object.assign(picker, { item, chosen, at: isTags ? -1 : knownLabels().indexOf(chosen[0]) });
  byId("relabel-title").textContent = isTags ? "Choose the tags" : "Choose the label";
  byId("relabel-hint").textContent = isTags
    ? "Enter marks a tag, and then ends."
    : "↑ ↓ and Enter choose.";
  byId("done").hidden = !isTags;
  byId("search").value = "";
  byId("relabel").showModal();
  showChoices();
}

/** A new label is offered last, and never one that differs from a known one only in its case. */
function showChoices() {
  const typed = asLabel(byId("search").value);
  const known = [...new Set([...knownLabels(), ...picker.chosen])];
  const place = (label) =>
    spelling(label) === spelling(typed) ? -0.5 : spelling(label).indexOf(spelling(typed));
  picker.choices = known.filter((label) => place(label) > -1).sort((a, b) => place(a) - place(b));
  if (typed && !known.some((label) => spelling(label) === spelling(typed)))
    picker.choices.push(typed);

  const options = picker.choices.map((label, index) => {
    const attributes = {
      id: `choice-${index}`,
      role: "option",
      class: index === picker.at ? "current" : "",
      "aria-selected": picker.chosen.includes(label),
      click: () => choose(label),
    };
    return html(
      "li",
      attributes,
      label,
      !known.includes(label) && html("span", { class: "hint" }, " (new)"),
    );
  });
  byId("choices").replaceChildren(...options);
  byId("search").setAttribute("aria-activedescendant", options[picker.at]?.id ?? "");
  options[picker.at]?.scrollIntoView({ block: "nearest" });
}

function choose(label) {
  if (page.task !== "tags") return finishChoosing([label]);
  const others = picker.chosen.filter((each) => each !== label);
  Object.assign(picker, {
    chosen: picker.chosen.includes(label) ? others : [...others, label],
    at: -1,
  });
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
