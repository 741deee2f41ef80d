// The explorer's anywidget. It holds the page in a frame, and carries messages to and from it.
function render({ model, el }) {
  el.innerHTML = model.get("_frame");
  const frame = el.querySelector("iframe");
  const show = () => frame.contentWindow?.postMessage(JSON.parse(model.get("_view")), "*");
  const relay = ({ source, data }) => source === frame.contentWindow && (data === "ready" ? show() : model.send(data));
  addEventListener("message", relay);
  model.on("change:_view", show);
  return () => {
    removeEventListener("message", relay);
    model.off("change:_view", show);
  };
}

export default { render };
