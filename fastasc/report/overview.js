// The scores, the classes, the confusion matrix and the loss curves.

const MOST_MATRIX_CLASSES = 50;
const MOST_PAIRS = 100;
const NOTHING = ""; // in place of a label, which is never empty

function showScores() {
  document.title = `${page.title} · fastasc ${page.command}`;
  byId("title").textContent = page.title;
  byId("facts").textContent = [page.command, ...page.facts].join(" · ");
  for (const { name, value, note } of page.scores) {
    const values = [
      html("dd", { class: "value" }, value),
      html("dd", { class: "note" }, note.replace(" %", "\u00a0%")),
    ];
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
  const cells = page.cells.map(([label, answer, count]) => ({ label, answer, count }));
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
  const labels = page.task === "label" ? page.labels : [...page.labels, NOTHING];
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
  fillTable(
    byId("confusion"),
    "matrix",
    [html("td", { style: "background: none" }), ...headings],
    rows,
  );
}

function showPairs(cells) {
  byId("confusion-hint").textContent = "The most confused pairs. Open a count to listen.";
  const pairs = cells
    .filter((cell) => cell.label !== cell.answer)
    .sort((a, b) => b.count - a.count);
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
      ? "Validation is on clips that were held out. Training loss may be the higher, since training makes its examples harder."
      : "No clips were held out for a validation curve.");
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
      : svg("polyline", {
          class: kind,
          points: curve.map(([s, l]) => `${x(s)},${y(l)}`).join(" "),
        });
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
