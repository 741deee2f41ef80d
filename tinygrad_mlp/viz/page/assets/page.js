"use strict";

// lesson.py writes the steps and nodes. Their text reaches the page through textContent only.
const { steps, nodes } = JSON.parse(document.getElementById("lesson").textContent);
const byId = (id) => document.getElementById(id);
const canvas = byId("canvas");
const svg = canvas.querySelector("svg");

// The panel

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function termElement({ label, forms, rows, statistics, gradient, missing }) {
  const parts = forms.map((form, index) => {
    const isResult = index === forms.length - 1 && index > 0 && !rows && !missing;
    return element("span", isResult ? "result" : "", index ? `= ${form}` : form);
  });
  if (rows) {
    const lines = rows.map((row) => element("tr", "", ...row.map((x) => element("td", "", x))));
    if (parts.length) parts.push(element("span", "", statistics ? ":" : "="));
    const table = element("table", "", ...lines);
    parts.push(element("div", statistics ? "matrix statistics" : "matrix", table));
  }
  if (missing) parts.push(element("span", "missing", "(the graph has not kept these numbers)"));
  const equation = element("div", "equation", ...parts);
  return element("div", gradient ? "term gradient" : "term", element("div", "label", label), equation);
}

function showPanel(phase, { title, sections }) {
  const blocks = sections
    .filter(({ terms }) => terms.length)
    .map(({ heading, terms }) =>
      element("section", "", ...(heading ? [element("h2", "", heading)] : []), ...terms.map(termElement)));
  byId("panel").replaceChildren(element("div", "phase", phase), element("h1", "", title), ...blocks);
  byId("panel").scrollTop = 0;
}

// Stepping

const PHASES = { start: "START", forward: "FORWARD PASS", backward: "BACKWARD PASS" };
const PAUSE_MS = { start: 600, forward: 1000, backward: 2200 };
let current = 0;
let timer = null;

function show(index) {
  current = Math.max(0, Math.min(steps.length - 1, index));
  const step = steps[current];
  const soFar = (key) => new Set(steps.slice(0, current + 1).flatMap((each) => each[key] ?? []));
  const [values, gradients] = [soFar("values"), soFar("gradients")];
  for (const part of svg.querySelectorAll(".node:not(.tag), .edge")) {
    const ids = [part.id, ...part.classList]; // The line into a fork has its branches' ids as classes.
    part.classList.toggle("no-value", !ids.some((id) => values.has(id)));
    part.classList.toggle("no-gradient", !ids.some((id) => gradients.has(id)));
    part.classList.toggle("active", ids.some((id) => step.active?.includes(id)));
    part.classList.remove("inspected");
  }
  document.body.dataset.phase = step.phase;
  byId("slider").value = current;
  byId("counter").value = `${current} / ${steps.length - 1}`;
  byId("first").disabled = byId("previous").disabled = current === 0;
  byId("last").disabled = byId("next").disabled = current === steps.length - 1;
  showPanel(PHASES[step.phase], step);
  if (step.active) bringIntoView(byId(step.active[0]));
}

function pause() {
  clearTimeout(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function play() {
  show(current === steps.length - 1 ? 0 : current + 1);
  if (current === steps.length - 1) return pause();
  byId("play").textContent = "Pause";
  timer = setTimeout(play, PAUSE_MS[steps[current].phase]);
}

function goTo(index) {
  pause();
  show(index);
}

function inspect(node) {
  pause();
  svg.querySelector(".inspected")?.classList.remove("inspected");
  node.classList.add("inspected");
  showPanel("NODE · Esc returns to the step", nodes[node.id]);
}

// Panning and zooming, by moving the viewBox

const view = svg.viewBox.baseVal;
const whole = { x: view.x, y: view.y, width: view.width, height: view.height };
const READABLE_SCALE = 0.9;
const scale = () => svg.getScreenCTM().a;
const toPicture = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
const middleOf = (box) => toPicture(box.x + box.width / 2, box.y + box.height / 2);
let userHasZoomed = false;

function zoom(factor, around = middleOf(canvas.getBoundingClientRect())) {
  factor = Math.max(Math.min(factor, 12 / scale()), view.width / whole.width / 4);
  view.x = around.x - (around.x - view.x) / factor;
  view.y = around.y - (around.y - view.y) / factor;
  view.width /= factor;
  view.height /= factor;
}

function zoomByHand(factor, around) {
  userHasZoomed = true;
  zoom(factor, around);
}

function fit() {
  Object.assign(view, whole);
  if (scale() > 2) zoom(2 / scale());
}

function bringIntoView(node) {
  if (!userHasZoomed && scale() < READABLE_SCALE) zoom(1.3 / scale());
  const [box, frame] = [node.getBoundingClientRect(), canvas.getBoundingClientRect()];
  if (box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom) {
    const [from, to] = [middleOf(frame), middleOf(box)];
    view.x += to.x - from.x;
    view.y += to.y - from.y;
  }
}

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomByHand(Math.exp(-event.deltaY / 500), toPicture(event.clientX, event.clientY));
}, { passive: false });

let drag = null;
canvas.addEventListener("pointerdown", (event) => {
  const grabbed = toPicture(event.clientX, event.clientY);
  drag = { grabbed, x: event.clientX, y: event.clientY, node: event.target.closest(".node:not(.tag)") };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  const under = toPicture(event.clientX, event.clientY);
  view.x += drag.grabbed.x - under.x;
  view.y += drag.grabbed.y - under.y;
});
canvas.addEventListener("pointerup", (event) => {
  const isClick = drag && Math.hypot(event.clientX - drag.x, event.clientY - drag.y) < 4;
  if (isClick && steps.length) drag.node ? inspect(drag.node) : goTo(current);
  drag = null;
});
canvas.addEventListener("pointercancel", () => (drag = null));

// Buttons and keys

const actions = [
  ["zoom-in", ["+", "="], () => zoomByHand(1.3)],
  ["zoom-out", ["-"], () => zoomByHand(1 / 1.3)],
  ["fit", ["0"], () => { userHasZoomed = true; fit(); }],
];
if (steps.length) {
  actions.push(
    ["first", ["Home"], () => goTo(0)],
    ["previous", ["ArrowLeft"], () => goTo(current - 1)],
    ["play", [" "], () => (timer === null ? play() : pause())],
    ["next", ["ArrowRight"], () => goTo(current + 1)],
    ["last", ["End"], () => goTo(Infinity)],
    [null, ["Escape"], () => goTo(current)],
  );
}
for (const [id, , action] of actions) byId(id)?.addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  const action = actions.find(([, keys]) => keys.includes(event.key))?.[2];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
byId("slider").addEventListener("input", (event) => goTo(Number(event.target.value)));
for (const id of Object.keys(nodes)) {
  byId(id).tabIndex = 0;
  byId(id).addEventListener("keydown", (event) => event.key === "Enter" && inspect(byId(id)));
}

svg.querySelectorAll("title").forEach((title) => title.remove()); // Graphviz's ids, as tooltips.
document.body.classList.toggle("picture-only", !steps.length);
fit();
if (steps.length) {
  byId("slider").max = steps.length - 1;
  show(0);
}
