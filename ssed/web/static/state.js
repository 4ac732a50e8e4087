// The shared state of the page, and its change events.

import { postJson } from "./api.js";
import { showAlert } from "./dom.js";

const COLORS = "#1f66b3 #d4590f #17864f #9246b8 #c72f6b #0c8791 #987000 #5559d1 #8a5436 #5c7d12".split(" ");
const eventBus = new EventTarget();

export const state = {
  tab: "detect",
  status: null, // of the server and its jobs
  session: null, // the open review session
  view: null, // recording_index, start and end
  labels: [], // the classes that are drawn
  viewData: null, // the curves and items of the latest view response
  selected: null, // an item, with edits that may be unsaved
  isQueueEmpty: false, // whether the Review tab has no further item
  playhead: null,
};

export const on = (name, listener) => eventBus.addEventListener(name, () => listener());
export const emit = (name) => eventBus.dispatchEvent(new Event(name));

/** Assigns all `entries`, and then emits an event for every key. */
export function setState(entries) {
  Object.assign(state, entries);
  Object.keys(entries).forEach(emit);
}

export const getSessionPath = (route) => `sessions/${state.session.key}/${route}`;
export const postToSession = (route, body) => postJson(getSessionPath(route), body);
export const findClass = (label) => state.session.classes.find((classInfo) => classInfo.label === label);
export const getColor = (label) => COLORS[state.session.classes.indexOf(findClass(label)) % COLORS.length] ?? "#3d4755";
export const getRecording = ({ recording_index } = state.view) => state.session.recordings[recording_index];
export const isInViewedRecording = (item) => item?.recording_index === state.view.recording_index;
export const isViewerOpen = () => state.tab === "explore" || state.tab === "review";

/** Returns whether the selection may be replaced. Shows an alert if it has unsaved edits. */
export function checkSaved() {
  if (state.selected?.isEdited) showAlert("This event has unsaved changes. Press A to save them, or Esc to discard them.");
  return !state.selected?.isEdited;
}
