// The keys, and the start. This script comes last.

function onKey(event) {
  const isTyping =
    event.target.matches("select, input:not([type=checkbox])") || byId("relabel").open;
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const card = event.target.closest(".card");
  // In a layout such as Cyrillic, a key stands for the Latin letter in its place.
  const key = /[^ -~]/.test(event.key) ? event.code.replace("Key", "") : event.key.toUpperCase();
  const commands = { J: () => step(1), K: () => step(-1), U: undo, S: save };
  if (card) {
    const columns = getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;
    const steps = { ARROWRIGHT: 1, ARROWLEFT: -1, ARROWDOWN: columns, ARROWUP: -columns };
    if (key in steps) commands[key] = () => step(steps[key]);
    if (event.target === card) commands[" "] = () => toggle(current);
    // A key that is held down must not decide on clips that nobody has heard.
    for (const action of event.repeat ? [] : actionsFor(current))
      commands[action.key] = () => action.act(current);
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
