// The page of a watched run. history.py writes its data.
const { frames, layers, plane } = data;
const COLOURS = { activations: "#0072b2", weights: "#b87700", gradients: "#5e35b1", idle: "#d55e00", update: "#009e73" };
// The chart of a layer that shows each kind of finding. For other kinds, it is that of the updates.
const EVIDENCE = {
  dead: "idle", saturated: "idle", "equal units": "weights", shrinking: "weights",
  exploding: "gradients", vanishing: "gradients", "not cleared": "gradients", "not finite": "gradients",
};
const painters = []; // Each is called with the present step.

const isKnown = (value) => value !== null && value !== undefined;
const along = (step) => Math.log1p(step / data.evenSteps) / Math.log1p(data.steps / data.evenSteps);
const latest = (steps, step) => Math.max(0, steps.findLastIndex((each) => each <= step));
const seek = (step) => player.goTo(latest(frames, step));

function number(value) {
  if (!isKnown(value)) return "–";
  const size = Math.abs(value);
  const text = size && (size < 1e-3 || size >= 1e5) ? value.toExponential(1) : `${Number(value.toPrecision(3))}`;
  return text.replace(".0e", "e").replace("e+", "e").replaceAll("-", "−");
}
const percent = (share) => (isKnown(share) ? `${Math.round(100 * share)}%` : "–");
const power = (exponent) => number(isKnown(exponent) ? 10 ** exponent : null);
const logs = (values) => values.map((value) => (value > 0 ? Math.log10(value) : null));

// Charts. Their drawings stretch to any width, so their labels are HTML.

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function tick(axis, share, text) {
  const made = element("span", `tick ${axis}`, text);
  made.style[axis.startsWith("x") ? "left" : "top"] = `${100 * share}%`;
  return made;
}

function plot(className, ...shapes) {
  const svg = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true });
  svg.append(...shapes);
  return element("div", `plot ${className}`, svg);
}

function figure(className, title, current, ...children) {
  const value = element("b");
  const isLost = (step) => data.brokeAt && step >= data.brokeAt;
  if (current) painters.push((step) => (value.textContent = current(step).replace("–", isLost(step) ? "not finite" : "–")));
  return element("figure", className, element("figcaption", "", title, value), ...children);
}

// The stretches of a series that have no gap, each as points "x,y".
function stretches(steps, values, height) {
  const found = [[]];
  values.forEach((value, index) => {
    if (isKnown(value)) found.at(-1).push(`${along(steps[index]).toFixed(4)},${height(value).toFixed(4)}`);
    else found.push([]);
  });
  return found.filter((points) => points.length);
}

// `lines` are pairs of values and a colour. `bands` are a low series, a high one and a colour.
function timePlot(steps, { lines, bands = [], format = number, limits }) {
  const values = [...lines.map(([series]) => series), ...bands.flatMap((band) => band.slice(0, 2))].flat().filter(isKnown);
  if (!values.length) return element("div", "label", data.brokeAt ? "No finite value to draw." : "Zero throughout, or not recorded.");
  const [low, high] = limits ?? [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const height = (value) => (high > low ? (high / 2 - value / 2) / (high / 2 - low / 2) : 0.5);
  const areas = bands.map(([below, above, fill]) => {
    const tops = stretches(steps, above, height);
    const outlines = stretches(steps, below, height).map((points, at) => `M${points.join("L")}L${tops[at].reverse().join("L")}Z`);
    return shape("path", { d: outlines.join(""), fill, opacity: 0.2 });
  });
  const curves = lines.map(([series, stroke]) => {
    const d = stretches(steps, series, height).map((points) => `M${points.join("L")}h0`).join("");
    return shape("path", { d, stroke, fill: "none", "stroke-width": 1.6 });
  });
  const made = plot("time", ...areas, ...curves);
  for (const value of new Set([low, low / 2 + high / 2, high])) made.append(tick("y", height(value), format(value)));
  made.append(...data.ticks.map(([step, text]) => tick("x", along(step), text)));
  made.addEventListener("click", (event) => {
    const { left, width } = made.getBoundingClientRect();
    seek(data.evenSteps * Math.expm1(((event.clientX - left) / width) * Math.log1p(data.steps / data.evenSteps)));
  });
  return made;
}

function histogram(samples, fill, format) {
  const bars = shape("path", { fill, opacity: 0.75 });
  const [low, high] = [tick("x", 0, ""), tick("x end", 1, "")];
  const made = plot("bars", bars);
  made.append(low, high);
  painters.push((step) => {
    const [, least, most, digits = ""] = samples[latest(data.sampled, step)] ?? [];
    const bar = (digit, at) => `M${at / digits.length},1v${-parseInt(digit, 36) / 35}h${0.9 / digits.length}V1Z`;
    bars.setAttribute("d", [...digits].map(bar).join(""));
    [low.textContent, high.textContent] = [format(least), format(most)];
  });
  return made;
}

const valueAt = (values, format) => (step) => format(values[latest(data.sampled, step)]);

function distribution(name, { samples, rms }) {
  const [colour, format] = [COLOURS[name], name === "gradients" ? power : number];
  const quantile = (at) => samples.map((sample) => sample?.[0][at]);
  const bands = [[quantile(0), quantile(4), colour], [quantile(1), quantile(3), colour]];
  const curves = timePlot(data.sampled, { lines: [[quantile(2), colour]], bands, format });
  const title = name === "gradients" ? "|gradients|, log scale" : name;
  const bars = samples.some(isKnown) ? [histogram(samples, colour, format)] : [];
  return figure(name, title, valueAt(rms, (x) => `RMS ${number(x)}`), curves, ...bars);
}

// Sections

function showEvidence({ kind, step, layer }) {
  seek(step);
  const section = byId(`layer${layers.findIndex(({ name }) => name === layer)}`);
  const chart = (kind !== "uphill" && section?.querySelector(`.${EVIDENCE[kind] ?? "update"}`)) || panel.querySelector(".loss");
  panel.querySelector(".evidence")?.classList.remove("evidence");
  chart.classList.add("evidence");
  chart.scrollIntoView({ block: "center" });
}

function findingSection(finding) {
  const { headline, evidence, remedy } = finding;
  const show = link("Show", () => showEvidence(finding));
  const lines = [element("p", "", element("b", "", "Evidence: "), `${evidence}.`), element("p", "", element("b", "", "Remedy: "), `${remedy} `, show)];
  return element("section", "finding", element("h2", "", headline), ...lines);
}

function key(entries) {
  return element("div", "key", ...entries.map(([colour, text]) => {
    const dot = element("i");
    dot.style.background = colour;
    return element("span", "", dot, text);
  }));
}

function overviewSection() {
  const { steps, values, isLog } = data.loss;
  const curve = timePlot(steps, { lines: [[isLog ? logs(values) : values, COLOURS.activations]], format: isLog ? power : number });
  const charts = [figure("loss", isLog ? "loss, log scale" : "loss", (step) => number(values[latest(steps, step)]), curve)];
  const shown = layers.filter(({ colour }) => colour);
  const byLayer = { "RMS gradient by layer": (layer) => layer.gradients.rms, "update ÷ weights by layer": (layer) => layer.update };
  for (const [title, series] of Object.entries(byLayer)) {
    const lines = shown.map((layer) => [logs(series(layer)), layer.colour]);
    const named = shown.length > 6 ? [shown[0], shown[shown.length >> 1], shown.at(-1)] : shown;
    const legend = key(named.map(({ colour, name }) => [colour, `layer ${name}`]));
    charts.push(figure("", `${title}, log scale`, null, timePlot(data.sampled, { lines, format: power }), legend));
  }
  return element("section", "charts overview", ...charts);
}

function layerSection(layer, index) {
  const updates = timePlot(data.sampled, { lines: [[logs(layer.update), COLOURS.update]], format: power });
  const last = element("div", "", figure("update", "update ÷ weights, log scale", valueAt(layer.update, number), updates));
  if (layer.idle) {
    const curve = timePlot(data.sampled, { lines: [[layer.idle.shares, COLOURS.idle]], format: percent, limits: [0, 1] });
    curve.style.height = "2rem";
    last.append(figure("idle", `${layer.idle.name} units`, valueAt(layer.idle.shares, percent), curve));
  }
  const charts = ["activations", "weights", "gradients"].map((name) => distribution(name, layer[name]));
  const heading = element("h2", "", `Layer ${layer.name}`, element("span", "label", layer.facts));
  const isFlagged = data.findings.some((finding) => finding.layer === layer.name);
  const section = element("section", isFlagged ? "flagged" : "", heading, element("div", "charts", ...charts, last));
  section.id = `layer${index}`;
  return section;
}

// A model of points in the plane

const planeAt = (step) => plane.frames[latest(plane.frames.map((frame) => frame.step), step)];

function boundaryFigure() {
  const image = shape("image", { width: 1, height: 1, preserveAspectRatio: "none" });
  const dots = plane.points.map(([cx, cy, fill]) =>
    shape("circle", { cx, cy, fill, r: plane.points.length > 50 ? 0.009 : 0.02, stroke: "#1f2933", "stroke-width": 0.0015 }));
  const made = plot("", image, ...dots);
  const [[left, bottom], [right, top]] = plane.limits;
  made.append(tick("x", 0, number(left)), tick("x end", 1, number(right)), tick("y", 0, number(top)), tick("y", 1, number(bottom)));
  const axes = element("div", "axes", element("span", "name y", plane.axes[1]), made, element("span", "name x", plane.axes[0]));
  painters.push((step) => image.setAttribute("href", planeAt(step).picture));
  return figure("boundary", "the model's output", (step) => `at step ${planeAt(step).step.toLocaleString("en")}`, axes, key(plane.key));
}

// The canvas is drawn at the size that it has on the screen. Its titles are HTML, so that they wrap.
function networkFigure() {
  const { columns, neuronSize } = plane;
  const rows = Math.max(...columns.map(({ shown }) => shown));
  const titles = columns.map(({ title, count }) => element("span", "", element("b", "", title), count));
  const canvas = Object.assign(element("canvas"), { role: "img", ariaLabel: "A heat map of each neuron over the plane" });
  const diagram = element("div", "diagram", element("div", "titles", ...titles), canvas);
  diagram.style.cssText = `--columns: ${columns.length}; --rows: ${rows}`;
  const context = canvas.getContext("2d");
  const sheet = new Image();
  let frame, box;

  function corner(column, row) {
    const place = row + (rows - columns[column].shown) / 2;
    return [(canvas.width * (column + 0.5)) / columns.length - box / 2, (canvas.height * (place + 0.5)) / rows - box / 2];
  }

  function drawWeights(matrix, column) {
    matrix?.forEach((weights, to) => weights.forEach((weight, from) => {
      const [[x0, y0], [x1, y1]] = [corner(column - 1, from), corner(column, to)];
      const [middle, strength] = [(x0 + box + x1) / 2, Math.abs(weight) / 99];
      Object.assign(context, { strokeStyle: plane.signs[+(weight > 0)], lineWidth: box * (0.01 + 0.1 * strength), globalAlpha: 0.25 + 0.7 * strength });
      context.stroke(new Path2D(`M${x0 + box},${y0 + box / 2}C${middle},${y0 + box / 2} ${middle},${y1 + box / 2} ${x1},${y1 + box / 2}`));
    }));
  }

  function draw() {
    if (!sheet.complete) return;
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
    box = (0.85 * canvas.height) / rows;
    frame.weights.forEach(drawWeights);
    Object.assign(context, { globalAlpha: 1, lineWidth: devicePixelRatio, strokeStyle: "#616e7c" });
    columns.forEach(({ shown }, column) => {
      for (let row = 0; row < shown; row++) {
        const inSheet = [column * neuronSize + 0.5, row * neuronSize + 0.5, neuronSize - 1, neuronSize - 1];
        context.drawImage(sheet, ...inSheet, ...corner(column, row), box, box);
        context.strokeRect(...corner(column, row), box, box);
      }
    });
  }

  sheet.onload = draw;
  new ResizeObserver(draw).observe(canvas);
  painters.push((step) => {
    frame = planeAt(step);
    sheet.src = frame.neurons;
  });
  const legend = key([[plane.signs[0], "negative"], [plane.signs[1], "positive"]]);
  return figure("network", "what each neuron computes, and the weights between them", null, diagram, legend);
}

panel.append(element("h1", "", data.title), ...data.findings.map(findingSection));
if (!data.findings.length) panel.append(element("section", "healthy", "No findings: none of the rules for faults applies."));
panel.append(overviewSection());
if (plane) panel.append(element("section", "plane", boundaryFigure(), ...(plane.columns.length > 1 ? [networkFigure()] : [])));
panel.append(element("p", "label", data.guide), ...layers.map(layerSection));

const player = new Player(frames.length, (index) => {
  panel.style.setProperty("--now", `${100 * along(frames[index])}%`);
  for (const paint of painters) paint(frames[index]);
  return `step ${frames[index].toLocaleString("en")}`;
}, () => 110);
player.moveTo(frames.length - 1);
updateMore();
