// The viewport: which interval of which recording is shown, its data, and the overview strip that navigates it.

import { coalesceCalls } from "./api.js";
import { $, resetCanvas, trackDrag } from "./dom.js";
import { clamp, computeTimeTicks, formatDuration, formatTimestamp } from "./format.js";
import { checkSaved, getRecording, isInViewedRecording, isViewerOpen, on, postToSession, setState, state } from "./state.js";

const [MIN_VIEW_FRAMES, ITEM_VIEW_FRAMES, INITIAL_VIEW_FRAMES] = [8, 250, 750]; // to follow the detector's time scale
const [canvas, overview] = [$("#spectrogram"), $("#overview")];

export const getViewDuration = () => state.view.end - state.view.start;
export const getRequestWidth = () => clamp(canvas.clientWidth, 1, 2000);
export const toPixel = (seconds) => ((seconds - state.view.start) / getViewDuration()) * canvas.clientWidth;
export const toSeconds = (pixel) => state.view.start + (pixel / canvas.clientWidth) * getViewDuration();

/** Empty until a response for the viewed recording has arrived. */
export const getViewData = () =>
  isInViewedRecording(state.viewData) ? state.viewData : { lanes: [], items: [], overview: [] };

export function setView(start, duration = getViewDuration(), recording_index = state.view.recording_index) {
  const maxDuration = getRecording({ recording_index }).duration;
  duration = clamp(duration, MIN_VIEW_FRAMES * state.session.hop_seconds, maxDuration);
  start = clamp(start, 0, maxDuration - duration);
  setState({ view: { recording_index, start, end: start + duration } });
}

/** The time `anchor` keeps its position on the screen. */
export function zoomView(factor, anchor) {
  const duration = clamp(getViewDuration() * factor, MIN_VIEW_FRAMES * state.session.hop_seconds, getRecording().duration);
  setView(anchor - ((anchor - state.view.start) * duration) / getViewDuration(), duration);
}

/** Centers `item` at a suitable zoom. With `preferCurrentView`, a suitable view that contains it is kept. */
export function revealItem(item, preferCurrentView) {
  const [{ onset, offset }, current] = [item, getViewDuration()];
  const preferred = Math.max(4 * (offset - onset), ITEM_VIEW_FRAMES * state.session.hop_seconds);
  const keepsZoom = preferCurrentView && isInViewedRecording(item) && current < 6 * preferred && current > offset - onset;
  if (keepsZoom && onset >= state.view.start && offset <= state.view.end) return;
  const duration = keepsZoom ? current : preferred;
  setView((onset + offset - duration) / 2, duration, item.recording_index);
}

const fetchViewData = coalesceCalls(async () => {
  if (!isViewerOpen() || !state.view) return;
  const { session, view, labels } = state;
  const data = await postToSession("view", { ...view, labels, width: getRequestWidth() });
  if (session === state.session) setState({ viewData: { ...data, recording_index: view.recording_index } });
});

function openRecording(recordingIndex) {
  setState({ selected: null });
  setView(0, INITIAL_VIEW_FRAMES * state.session.hop_seconds, recordingIndex);
}

/** Draws the histogram of detections over the whole recording, and the outline of the view. */
function drawOverview() {
  if (!isViewerOpen() || !state.view) return;
  const { context, width, height } = resetCanvas(overview);
  const [{ duration }, counts] = [getRecording(), getViewData().overview];
  const [maxCount, binWidth, scale] = [Math.max(...counts, 2), width / counts.length, width / duration];
  context.fillStyle = "#a9b8ca";
  counts.forEach((count, index) => {
    if (count) context.fillRect(index * binWidth, height, binWidth - 1, -2 - (count / maxCount) * (height - 17));
  });
  context.fillStyle = "#5d6877";
  for (const [seconds, text] of computeTimeTicks(0, duration * 0.97, width)) {
    context.fillRect(seconds * scale, 0, seconds && 1, 5);
    context.fillText(text, seconds * scale + 4, 8);
  }
  const outline = [state.view.start * scale + 0.5, 0.5, Math.max(getViewDuration() * scale - 1, 2), height - 1];
  [context.fillStyle, context.strokeStyle] = ["#1f66b322", "#1f66b3"];
  context.fillRect(...outline);
  context.strokeRect(...outline);
}

overview.onpointerdown = (event) => {
  const centerView = (x) => setView((x / overview.clientWidth) * getRecording().duration - getViewDuration() / 2);
  centerView(event.offsetX);
  trackDrag(overview, event, centerView);
};
$("#recording").onchange = ({ target }) => {
  if (checkSaved()) openRecording(target.selectedIndex);
  else target.selectedIndex = state.view.recording_index;
};
on("session", () => {
  $("#recording").replaceChildren();
  for (const { name } of state.session.recordings) $("#recording").add(new Option(name));
});
on("view", () => {
  if (!state.view) return openRecording(0);
  const warnings = getRecording().warnings.map((warning) => `⚠ It ${warning}`);
  const details = [formatTimestamp(getRecording(), state.view.start), formatDuration(getViewDuration()), ...warnings];
  $("#recording").selectedIndex = state.view.recording_index;
  $("#clock").textContent = $("#clock").title = details.filter(Boolean).join(" · ");
});
for (const name of ["view", "labels", "decision", "threshold", "focus"]) on(name, fetchViewData);
for (const name of ["view", "viewData"]) on(name, drawOverview);
new ResizeObserver(() => isViewerOpen() && setView(state.view.start)).observe(canvas);
