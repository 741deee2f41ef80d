// The explorer. It sends edits to the notebook's kernel, and shows the views that come back.
const inputs = element("div", "");
const status = element("output", "");
const rate = numberCell("Learning rate");
const controls = new Map(); // By name: an input's cells, its slider if it has one, and its tick.
let request = null; // The edits that are waiting to be sent.
let isWaiting = false; // One request at a time, so that a drag builds up no queue.

function field(type, label) {
  return Object.assign(element("input", ""), { type, ariaLabel: label });
}

function numberCell(label) {
  return Object.assign(field("number", label), { step: "any", required: true });
}

function button(id, text, action) {
  return Object.assign(element("button", "", text), { id, onclick: action });
}

function ask(change) {
  request ??= { edits: [], descents: 0, resets: false };
  change(request);
  if (isWaiting) return;
  const trained = [...controls].filter(([, { tick }]) => tick.checked).map(([name]) => name);
  parent.postMessage({ ...request, trained, rate: rate.valueAsNumber || 0 }, "*");
  [request, isWaiting] = [null, true];
}

function edit(name, index, value) {
  if (Number.isFinite(value)) ask(({ edits }) => edits.push([name, index, value]));
}

function addControl({ name, elements, columns, is_scalar: isScalar }) {
  const tick = Object.assign(field("checkbox", `Train ${name}`), { title: "Gradient descent changes it" });
  tick.onchange = () => ask(() => {});
  const cells = elements.map((_, index) => numberCell(isScalar ? name : `${name}, element ${index}`));
  cells.forEach((cell, index) => (cell.oninput = () => edit(name, index, cell.valueAsNumber)));
  const slider = isScalar ? field("range", `${name}, slider`) : null;
  if (slider) slider.oninput = () => edit(name, 0, (cells[0].value = slider.valueAsNumber));
  const rows = Array.from({ length: cells.length / columns }, (_, row) =>
    element("tr", "", ...cells.slice(row * columns, (row + 1) * columns).map((x) => element("td", "", x))));
  const parts = [element("label", "", tick, name), slider ?? [], element("table", "", ...rows)];
  inputs.append(element("div", "input", ...parts.flat()));
  controls.set(name, { cells, slider, tick });
}

function showInput({ name, elements, is_trained: isTrained }) {
  const { cells, slider, tick } = controls.get(name);
  tick.checked = isTrained;
  cells.forEach((cell, index) => {
    const isBeingTyped = cell === document.activeElement && cell.valueAsNumber === elements[index];
    if (!isBeingTyped) cell.value = Number(elements[index].toPrecision(4));
  });
  if (!slider) return;
  // Its range follows a value that was typed, reset or descended to, but holds still while it is dragged.
  if (slider !== document.activeElement) {
    const decade = 10 ** Math.floor(Math.log10(Math.max(Math.abs(elements[0]) * 2, 1)));
    const reach = Math.max(3, Math.ceil((Math.abs(elements[0]) * 2) / decade) * decade);
    Object.assign(slider, { min: -reach, max: reach, step: decade / 100 });
  }
  slider.value = elements[0];
}

function show(view) {
  if (view.lesson) {
    const [inspected, wasAtEnd] = [svg.querySelector(".inspected")?.id, player.current === player.last];
    picture.innerHTML = view.picture;
    load(view.lesson);
    player.setCount(steps.length);
    if (isFitted) fit();
    player.current = wasAtEnd ? player.last : Math.min(player.current, player.last);
    showStill();
    if (inspected in nodes) inspect(inspected);
  }
  status.value = view.status;
  status.className = view.lesson ? "" : "failed";
  document.body.classList.toggle("failed-run", !view.lesson);
  if (!controls.size) view.inputs.forEach(addControl);
  isWaiting = false;
  if (request) return ask(() => {}); // The controls are ahead of this view.
  view.inputs.forEach(showInput);
  if (rate !== document.activeElement) rate.value = view.rate;
}

// Unless the reader is stepping, every number shows and nothing is highlighted.
function showStill() {
  const isStepping = document.body.classList.contains("stepping");
  player.moveTo(isStepping ? player.current : player.last, false);
  if (!isStepping) svg.querySelectorAll(".active").forEach((part) => part.classList.remove("active"));
}

function setStepping(isOn) {
  document.body.classList.toggle("stepping", isOn);
  byId("toggle").textContent = isOn ? "Hide steps" : "Show steps";
}

const toggle = button("toggle", "Show steps", () => {
  setStepping(!document.body.classList.contains("stepping"));
  player.pause();
  player.current = 0;
  showStill();
});
const descend = button("descend", "Descend", () => ask((each) => each.descents++));
descend.title = "One step of gradient descent, on the ticked inputs";
const reset = button("reset", "Reset", () => ask((each) => Object.assign(each, { edits: [], descents: 0, resets: true })));
const actions = element("nav", "", descend, element("label", "", "rate ", rate), reset, toggle, status);
document.body.append(Object.assign(element("div", "", inputs, actions), { id: "controls" }));
[inputs.id, status.id] = ["inputs", "status"];
rate.onchange = () => ask(() => {});
canvas.addEventListener("pointerup", () => (svg.querySelector(".inspected") ? setStepping(true) : showStill()));

fit();
showStill();
addEventListener("message", ({ source, data: view }) => source === parent && show(view));
parent.postMessage("ready", "*");
