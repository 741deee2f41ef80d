// The step-through page. lesson.py writes its data.
const [canvas, picture] = [byId("canvas"), byId("picture")];
let steps, nodes, parameters, origin, whyMissing, svg, size; // `load` sets them.

// Panning and zooming

const READABLE = 0.75;
const view = { x: 0, y: 0, scale: 1 };
let chosenScale = null; // The reader's own, if they have zoomed since the last Fit.
let isFitted = true; // Until the picture is moved, it follows the size of the window.
let resting = null;

const fittingScale = () => Math.min(canvas.clientWidth / size.width, canvas.clientHeight / size.height, 2);

function move(dx, dy) {
  isFitted = false;
  view.x += dx;
  view.y += dy;
  picture.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

// During a gesture the browser moves a bitmap of the picture. Afterwards it draws it sharp again.
function markAsMoving() {
  picture.classList.add("moving");
  clearTimeout(resting);
  resting = setTimeout(() => picture.classList.remove("moving"), 250);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  factor = Math.max(Math.min(factor, 12 / view.scale), fittingScale() / 4 / view.scale);
  view.scale *= factor;
  move((view.x - x) * (factor - 1), (view.y - y) * (factor - 1));
}

function zoomByHand(factor, x, y) {
  zoom(factor, x, y);
  chosenScale = view.scale;
}

function fit() {
  Object.assign(view, { x: 0, y: 0, scale: fittingScale() });
  move((canvas.clientWidth - view.scale * size.width) / 2, (canvas.clientHeight - view.scale * size.height) / 2);
  chosenScale = null;
  isFitted = true;
}

new ResizeObserver(() => isFitted && fit()).observe(canvas);

function bringIntoView(node) {
  if (!canvas.clientWidth) return; // A notebook may load the page before it shows it.
  const wasTooSmall = chosenScale === null && view.scale < READABLE;
  const { width, height } = node.getBBox();
  const whole = 0.95 * Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
  if (chosenScale === null && (wasTooSmall || view.scale > whole)) zoom(Math.min(1.1, whole) / view.scale);
  const [box, frame] = [node.getBoundingClientRect(), canvas.getBoundingClientRect()];
  const isOutside = box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom;
  if (!isOutside && !wasTooSmall) return;
  // Centre it, but leave no more of the canvas empty than the picture's own edge calls for.
  const shift = (start, low, high, room, length) => {
    const centred = start + room / 2 - (low + high) / 2;
    return (length < room ? (room - length) / 2 : Math.max(room - length, Math.min(0, centred))) - start;
  };
  move(
    shift(view.x, box.left - frame.left, box.right - frame.left, frame.width, view.scale * size.width),
    shift(view.y, box.top - frame.top, box.bottom - frame.top, frame.height, view.scale * size.height),
  );
}

const pointers = new Map();
let press = null;

function grip() {
  const [first, second = first] = pointers.values();
  const spread = Math.hypot(first.x - second.x, first.y - second.y);
  return { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2, spread };
}

canvas.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  const node = event.target.closest(".node:not(.tag)");
  press = pointers.size === 1 ? { x: event.clientX, y: event.clientY, node, frame: canvas.getBoundingClientRect() } : { ...press, x: NaN };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!pointers.has(event.pointerId)) return;
  const before = grip();
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  const after = grip();
  markAsMoving();
  move(after.x - before.x, after.y - before.y);
  if (before.spread && after.spread) {
    zoomByHand(after.spread / before.spread, after.x - press.frame.left, after.y - press.frame.top);
  }
});
canvas.addEventListener("pointerup", (event) => {
  const isClick = pointers.delete(event.pointerId) && Math.hypot(event.clientX - press.x, event.clientY - press.y) < 6;
  if (isClick && steps.length) press.node ? inspect(press.node.id) : showStep(player.current, false);
});
canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
canvas.addEventListener("wheel", (event) => {
  if (window.parent !== window && !event.ctrlKey && !event.metaKey) return; // It scrolls the notebook.
  event.preventDefault();
  const frame = canvas.getBoundingClientRect();
  markAsMoving();
  zoomByHand(Math.exp(-event.deltaY / 500), event.clientX - frame.left, event.clientY - frame.top);
}, { passive: false });

bind("zoom-in", ["+", "="], () => zoomByHand(1.3));
bind("zoom-out", ["-"], () => zoomByHand(1 / 1.3));
bind("fit", ["0"], fit);
for (const [name, dx, dy] of [["Left", 1, 0], ["Right", -1, 0], ["Up", 0, 1], ["Down", 0, -1]]) {
  bind(null, [`Shift+Arrow${name}`], () => move(80 * dx, 80 * dy));
}

// The panel

function symbolElement(part) {
  if (typeof part === "string") return part;
  const symbol = element("span", "symbol", part[0]);
  symbol.dataset.shape = part[1];
  return symbol;
}

function sliceElement({ index, rows }) {
  const lines = rows.map((row) => element("tr", "", ...row.map((x) => element("td", "", x))));
  const matrix = element("div", "matrix", element("table", "", ...lines));
  return element("div", "slice", ...(index ? [element("span", "label", index)] : []), matrix);
}

function termElement({ label, forms, matrices, statistics, gradient, missing, alarm, step, latex }) {
  const parts = forms.map((form, index) => {
    const isResult = index === forms.length - 1 && index > 0 && !matrices && !missing;
    return element("span", isResult ? "result" : "", index ? "= " : "", ...form.map(symbolElement));
  });
  if (matrices) parts.push(element("div", "tensor", "=", element("div", "slices", ...matrices.map(sliceElement))));
  if (missing) parts.push(element("span", "missing", `(${whyMissing || "The graph has not kept these numbers."})`));
  const lines = [element("div", "label", step === undefined ? label : link(label, () => goTo(step)))];
  lines.push(element("div", "equation", ...parts));
  if (latex) lines.push(element("code", "latex", latex));
  if (statistics) lines.push(element("div", "label", statistics.map((pair) => pair.join(" ")).join(", ")));
  return element("div", `term${gradient ? " gradient" : ""}${alarm ? " alarm" : ""}`, ...lines);
}

function fillPanel(phase, title, blocks, isAside) {
  const links = isAside ? [link("Back to the step", () => goTo(player.current))] : [];
  if (blocks.some((block) => block.querySelector(".latex"))) {
    links.push(link("LaTeX", () => panel.classList.toggle("with-latex")));
  }
  const hadFocus = panel.contains(document.activeElement);
  panel.replaceChildren(element("div", "phase", element("span", "", phase), ...links), element("h1", "", title), ...blocks);
  if (hadFocus) panel.focus();
  for (const matrix of [...panel.querySelectorAll(".matrix")].filter((x) => x.scrollWidth > x.clientWidth + 1)) {
    matrix.classList.add("scrolls");
    matrix.tabIndex = 0;
  }
  panel.scrollTop = 0;
  updateMore();
}

function showPanel(phase, { title, sections }, isAside) {
  const blocks = sections
    .filter(({ terms }) => terms.length)
    .map(({ heading, terms }) =>
      element("section", "", ...(heading ? [element("h2", "", heading)] : []), ...terms.map(termElement)));
  fillPanel(phase, title, blocks, isAside);
}

// Stepping

const PHASES = { start: "START", forward: "FORWARD PASS", backward: "BACKWARD PASS" };
const PAUSE_MS = { start: 600, forward: 1000, backward: 2200 };

function showStep(index, follows = true) {
  const step = steps[index];
  const soFar = (key) => new Set(steps.slice(0, index + 1).flatMap((each) => each[key] ?? []));
  const [values, gradients] = [soFar("values"), soFar("gradients")];
  for (const part of svg.querySelectorAll(".node:not(.tag), .slope, .edge")) {
    const ids = [part.id, ...part.classList]; // A line that stands for several edges has their ids as classes.
    part.classList.toggle("no-value", !ids.some((id) => values.has(id)));
    part.classList.toggle("no-gradient", !ids.some((id) => gradients.has(id)));
    part.classList.toggle("active", ids.some((id) => step.active?.includes(id)));
    part.classList.remove("inspected");
  }
  document.body.dataset.phase = step.phase;
  showPanel(PHASES[step.phase], step, false);
  const focus = (step.active ?? step.values).map(byId).find(Boolean);
  if (follows && focus) bringIntoView(focus);
  return `${index} / ${steps.length - 1}`;
}

function goTo(index) {
  byId("search").value = "";
  player.goTo(index);
}

// Inspecting and finding

function inspect(id, content = nodes[id]) {
  player.pause();
  svg.querySelector(".inspected")?.classList.remove("inspected");
  byId(id).classList.add("inspected");
  showPanel("NODE", content, true);
}

function reveal(entry) {
  chosenScale = null;
  bringIntoView(byId(entry.node));
  inspect(entry.node, entry.panel);
}

function showList(phase, title, entries) {
  player.pause();
  const rows = entries.map((entry) =>
    element("div", "entry", link(entry.name, () => reveal(entry)), element("span", "label", entry.facts)));
  fillPanel(phase, title, rows.length ? [element("section", "", ...rows)] : [], true);
}

function search(query) {
  const plain = (text) => text.normalize("NFKC").toLowerCase(); // So that t3 finds t₃.
  const has = (text) => plain(query).split(/\s+/).every((word) => plain(text).includes(word));
  const all = Object.entries(nodes)
    .filter(([, { words }]) => words !== null)
    .map(([node, { title, words }]) => ({ node, name: title, facts: words }));
  const folded = parameters.filter((entry) => entry.panel);
  const found = [...all, ...folded].filter(({ name, facts }) => has(`${name} ${facts}`));
  // The very name comes first, then names that hold the query, then all else that does.
  const rank = (name) => (plain(name) === plain(query) ? 0 : has(name) ? 1 : 2);
  return found.sort((a, b) => rank(a.name.split(" = ")[0]) - rank(b.name.split(" = ")[0]));
}

function setUpFinding() {
  const input = byId("search");
  input.addEventListener("input", () => {
    if (!input.value.trim()) return showStep(player.current, false);
    const found = search(input.value.trim());
    showList("SEARCH", `${found.length} found`, found);
  });
  input.addEventListener("keydown", (event) => {
    const [first] = event.key === "Enter" && input.value.trim() ? search(input.value.trim()) : [];
    if (first) reveal(first);
    if (!first && event.key !== "ArrowDown") return;
    event.preventDefault();
    (panel.querySelector(".entry button") ?? panel).focus();
  });
  // In a list, the arrows go from entry to entry, and from the first back to the search.
  for (const [key, by] of [["ArrowDown", 1], ["ArrowUp", -1]]) {
    const scroll = keys.get(key);
    bind(null, [key], () => {
      const entries = [...panel.querySelectorAll(".entry button")];
      const next = entries.indexOf(document.activeElement) + by;
      entries.length ? (next < 0 ? input : entries[next])?.focus() : scroll();
    });
  }
  bind(null, ["/"], () => input.select());
  bind(null, ["Escape"], () => (input.blur(), goTo(player.current)));
  bind("parameters", ["p"], () => {
    showList("PARAMETERS", `${parameters.length} in all`, parameters);
    panel.focus();
  });
  bind("origin", ["n"], () => {
    if (!origin) return;
    chosenScale = null;
    goTo(origin.step);
    bringIntoView(byId(origin.node));
  });
}

// Take up the picture that is in the page now, with its lesson.
function load(lesson) {
  ({ steps, parameters, origin, why_missing: whyMissing } = lesson);
  svg = picture.querySelector("svg");
  size = svg.viewBox.baseVal;
  svg.querySelectorAll("title").forEach((title) => title.remove()); // Graphviz's ids, as tooltips.
  svg.setAttribute("width", size.width);
  svg.setAttribute("height", size.height);
  // A number that stands in a formula has no node.
  nodes = Object.fromEntries(Object.entries(lesson.nodes).filter(([id]) => byId(id)));
  for (const id of Object.keys(nodes)) {
    byId(id).tabIndex = 0;
    byId(id).addEventListener("keydown", (event) => event.key === "Enter" && inspect(id));
    byId(id).addEventListener("keyup", (event) => event.key === "Tab" && bringIntoView(byId(id)));
  }
  byId("parameters").hidden = !parameters.length;
  byId("origin").hidden = !origin;
  byId("origin").textContent = `First ${origin?.fault}`;
}

load(data);
document.body.classList.toggle("picture-only", !steps.length);
const player = steps.length && new Player(steps.length, showStep, (index) => PAUSE_MS[steps[index].phase]);
if (player) setUpFinding();
fit();
if (player) player.moveTo(0);
