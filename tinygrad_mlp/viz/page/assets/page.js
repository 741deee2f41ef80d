"use strict";

// What both pages share. Text from the data reaches the page as text nodes only.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const panel = byId("panel");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function link(text, action) {
  const button = element("button", "link", text);
  button.addEventListener("click", action);
  return button;
}

// Keys

const keys = new Map();

function bind(id, names, action) {
  if (id) byId(id).addEventListener("click", action);
  for (const name of names) keys.set(name, action);
}

function belongsToTheFocus({ key, target }) {
  if (target.tagName === "INPUT" && target.id !== "slider") return key !== "Escape";
  if (key === " ") return target.tagName === "BUTTON";
  return key.match(/^Arrow(Left|Right)$/) && target.classList.contains("scrolls");
}

document.addEventListener("keydown", (event) => {
  const isShifted = event.shiftKey && event.key.startsWith("Arrow");
  const action = keys.get(isShifted ? `Shift+${event.key}` : event.key);
  if (!action || event.ctrlKey || event.metaKey || event.altKey || belongsToTheFocus(event)) return;
  event.preventDefault();
  action();
});

// A button that was clicked gives up the focus, or it would take Space for another click.
document.addEventListener("click", ({ detail, target }) => detail && target.closest("button")?.blur());

// The panel scrolls by keyboard wherever the focus is, and says when it goes on.

function updateMore() {
  byId("more").hidden = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 36;
}

bind(null, ["ArrowDown"], () => panel.scrollBy(0, 60));
bind(null, ["ArrowUp"], () => panel.scrollBy(0, -60));
bind("more", ["PageDown"], () => panel.scrollBy(0, 0.85 * panel.clientHeight));
bind(null, ["PageUp"], () => panel.scrollBy(0, -0.85 * panel.clientHeight));
panel.addEventListener("scroll", updateMore);
new ResizeObserver(updateMore).observe(panel);

// The player

class Player {
  // `show(index)` draws a step and returns its caption. `delay(index)` is in milliseconds.
  constructor(count, show, delay) {
    Object.assign(this, { show, delay, current: 0, timer: null });
    this.setCount(count);
    byId("slider").addEventListener("input", (event) => this.goTo(Number(event.target.value)));
    bind("first", ["Home"], () => this.goTo(0));
    bind("previous", ["ArrowLeft"], () => this.goTo(this.current - 1));
    bind("play", [" "], () => (this.timer === null ? this.play() : this.pause()));
    bind("next", ["ArrowRight"], () => this.goTo(this.current + 1));
    bind("last", ["End"], () => this.goTo(this.last));
  }

  setCount(count) {
    this.last = byId("slider").max = count - 1;
  }

  moveTo(index, ...how) {
    this.current = byId("slider").value = Math.max(0, Math.min(this.last, index));
    byId("counter").value = byId("slider").ariaValueText = this.show(this.current, ...how);
    // A button that was truly disabled would lose the focus.
    byId("first").ariaDisabled = byId("previous").ariaDisabled = this.current === 0;
    byId("last").ariaDisabled = byId("next").ariaDisabled = this.current === this.last;
  }

  goTo(index) {
    this.pause();
    this.moveTo(index);
  }

  play() {
    this.moveTo(this.current === this.last ? 0 : this.current + 1);
    if (this.current === this.last) return this.pause();
    byId("play").textContent = "Pause";
    this.timer = setTimeout(() => this.play(), this.delay(this.current));
  }

  pause() {
    clearTimeout(this.timer);
    this.timer = null;
    byId("play").textContent = "Play";
  }
}

