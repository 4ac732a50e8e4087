// The key bindings of the Explore and Review tabs. A button with `data-key` triggers that key's action.

import { $, $$ } from "./dom.js";
import { addEvent, changeClass, dismissSelection, moveEdge, recordDecision, stepSelection, undoChange } from "./editor.js";
import { togglePlayback } from "./player.js";
import { checkSaved, isInViewedRecording, isViewerOpen, state } from "./state.js";
import { getViewDuration, setView, zoomView } from "./view.js";

const stepEdge = (edge, direction) => moveEdge(edge, state.selected?.[edge] + (direction * getViewDuration()) / 250);

function getZoomAnchor() {
  const { selected, view } = state;
  const center = isInViewedRecording(selected) ? (selected.onset + selected.offset) / 2 : NaN;
  return center > view.start && center < view.end ? center : view.start + getViewDuration() / 2;
}

const REPEATABLE_ACTIONS = {
  q: () => stepEdge("onset", -1),
  w: () => stepEdge("onset", 1),
  o: () => stepEdge("offset", -1),
  p: () => stepEdge("offset", 1),
  arrowleft: () => stepSelection(-1),
  arrowright: () => stepSelection(1),
  pageup: () => setView(state.view.start - 0.9 * getViewDuration()),
  pagedown: () => setView(state.view.start + 0.9 * getViewDuration()),
  "+": () => zoomView(0.5, getZoomAnchor()),
  "=": () => zoomView(0.5, getZoomAnchor()),
  "-": () => zoomView(2, getZoomAnchor()),
  0: () => setView(0, Infinity),
};

// The others ignore auto-repeat, so that a held key does not decide on many items.
const ACTIONS = {
  ...REPEATABLE_ACTIONS,
  a: () => recordDecision("accepted"),
  r: () => recordDecision("rejected"),
  s: () => recordDecision("unsure"),
  c: changeClass,
  n: () => checkSaved() && addEvent(),
  z: undoChange,
  escape: dismissSelection,
  " ": togglePlayback,
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isBrowserShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const isControlInput = event.target.matches("input, select") && key.startsWith("arrow");
  if (!isViewerOpen() || !ACTIONS[key] || isBrowserShortcut || isControlInput || $("dialog[open]")) return;
  event.preventDefault();
  if (!event.repeat || key in REPEATABLE_ACTIONS) ACTIONS[key]();
});

for (const button of $$("[data-key]")) {
  const { key } = button.dataset;
  // The second click of a double click would apply to the next item.
  button.onclick = ({ detail: clickCount }) => (clickCount < 2 || key in REPEATABLE_ACTIONS) && ACTIONS[key]();
}

// A control loses focus after mouse input, so that it does not capture the keys.
addEventListener("click", ({ detail: clickCount }) => {
  if (clickCount && isViewerOpen() && !document.activeElement.matches("select, dialog *")) document.activeElement.blur();
});
$("#tools").addEventListener("change", ({ target }) => target.blur());
