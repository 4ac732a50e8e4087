// DOM and canvas helpers. Strings become text nodes only, so no name is parsed as markup.

export const $ = (selector, parent = document) => parent.querySelector(selector);
export const $$ = (selector, parent = document) => [...parent.querySelectorAll(selector)];

export function createElement(tag, { cssVariables = {}, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const [name, value] of Object.entries(cssVariables)) element.style.setProperty(`--${name}`, value);
  element.append(...children);
  return element;
}

export function createRow(properties, ...cells) {
  return createElement("tr", properties, ...cells.map((cell) => createElement("td", {}, cell)));
}

/** `from` and `to` are fractions of the width. */
export function createBar(from, to, color) {
  const cssVariables = { from: `${100 * from}%`, to: `${100 * to}%`, color };
  return createElement("div", { className: "bar", cssVariables }, createElement("div"));
}

export function showAlert(message) {
  $("#alert span").textContent = message;
  $("#alert").hidden = false;
}

/** Returns a cleared context whose unit is the CSS pixel, and the size of the canvas. */
export function resetCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const size = [width, height].map((pixels) => Math.round(pixels * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  context.textBaseline = "middle";
  return { context, width, height };
}

/** Calls `onMove` with the pointer's x coordinate until its button is released, and then `onEnd`. */
export function trackDrag(canvas, { pointerId }, onMove, onEnd = () => {}) {
  const controller = new AbortController();
  canvas.setPointerCapture(pointerId);
  canvas.addEventListener("pointermove", (event) => onMove(event.offsetX), { signal: controller.signal });
  canvas.addEventListener("lostpointercapture", () => onEnd(controller.abort()), { signal: controller.signal });
}
