// The selected item: its panel, edits to it, and decisions on it.

import { clientId } from "./api.js";
import { chooseClass } from "./dialogs.js";
import { $, $$ } from "./dom.js";
import { clamp, formatDuration, formatOffset, formatTimestamp } from "./format.js";
import { checkSaved, emit, getColor, getRecording, isInViewedRecording, on, postToSession, setState, state } from "./state.js";
import { getViewData, getViewDuration, revealItem } from "./view.js";

const STATUS_TEXTS = {
  accepted: "Accepted",
  rejected: "Rejected",
  unsure: "Not sure",
  edited: "Press A to save",
  removed: "Removed. Press A to restore",
};
const MIN_SECONDS = 0.001; // of an event
let [advanceHandler, lastLabel, pendingCount] = [null, null, 0];

/** `handler` selects the next item after a decision or Escape. With null, the selection stays. */
export const setAdvanceHandler = (handler) => (advanceHandler = handler);
const isUnsavedAddition = (item) => !item.detected_event && !item.decision_id;

export function isSelected(item) {
  const { selected } = state;
  if (selected?.recording_index !== item.recording_index) return false;
  if (item === selected || (item.decision_id && item.decision_id === selected.decision_id)) return true;
  const [detection, selectedDetection] = [item.detected_event, selected.detected_event];
  return Boolean(detection) && ["onset", "label"].every((key) => detection[key] === selectedDetection?.[key]);
}

/** Marks the panel as busy during `task`, which changes the selection. */
export async function runWhileBusy(task) {
  $("#event").ariaBusy = ++pendingCount > 0;
  try {
    await task();
  } finally {
    $("#event").ariaBusy = --pendingCount > 0;
  }
}

/** Input is dropped while the panel is busy, since it would apply to an item that has not been displayed. */
const runUnlessBusy = (task) => pendingCount || runWhileBusy(task);

export function recordDecision(status, label = state.selected?.label) {
  const { selected } = state;
  if (!selected) return undefined;
  if (status === "rejected" && isUnsavedAddition(selected)) return dismissSelection();
  return runUnlessBusy(async () => {
    const visibleIds = getViewData().items.flatMap((item) => item.decision_id ?? []);
    const context = { client_id: clientId, visible_labels: state.labels, visible_ids: visibleIds };
    const saved = await postToSession("decide", { ...selected, label, status, ...context });
    setState({ selected: saved.detected_event || status !== "rejected" ? saved : null });
    emit("decision");
    await advanceHandler?.();
  });
}

export const changeClass = () =>
  state.selected && chooseClass(state.selected.label, (label) => recordDecision("accepted", label));
export const dismissSelection = () => (advanceHandler ? runUnlessBusy(advanceHandler) : setState({ selected: null }));

/** Discards unsaved edits or, if there are none, undoes this tab's latest decision and selects its item. */
export function undoChange() {
  if (state.selected?.isEdited) return dismissSelection();
  return runUnlessBusy(async () => {
    selectItem(await postToSession("undo", { client_id: clientId }));
    emit("decision");
  });
}

/** In the Review tab, a click outside all items keeps the selection. */
export function selectClickedItem(item) {
  const keepsSelection = item ? isSelected(item) : state.tab === "review";
  if (!pendingCount && !keepsSelection && checkSaved()) setState({ selected: item });
}

export function selectItem(item, preferCurrentView = true) {
  revealItem(item, preferCurrentView);
  setState({ selected: item });
}

export function moveEdge(edge, seconds) {
  const { selected } = state;
  if (!selected || pendingCount) return;
  const { duration } = getRecording(selected);
  const limits = edge === "onset" ? [0, selected.offset - MIN_SECONDS] : [selected.onset + MIN_SECONDS, duration];
  setState({ selected: { ...selected, [edge]: clamp(seconds, ...limits), isEdited: true } });
}

export function addEvent(onset = state.view.start + 0.45 * getViewDuration(), offset = onset + 0.1 * getViewDuration()) {
  if (pendingCount) return;
  const label = state.labels.length === 1 ? state.labels[0] : (lastLabel ?? state.session.classes[0].label);
  onset = clamp(onset, 0, getRecording().duration - MIN_SECONDS);
  offset = clamp(offset, onset + MIN_SECONDS, getRecording().duration);
  setState({ selected: { recording_index: state.view.recording_index, onset, offset, label, isEdited: true } });
}

/** Selects the next (1) or previous (-1) item. An unsaved addition is moved instead. */
export async function stepSelection(direction) {
  const { selected, view, labels } = state;
  if (selected?.isEdited && isUnsavedAddition(selected)) {
    const onset = clamp(selected.onset + (direction * getViewDuration()) / 50, 0, getRecording().duration);
    const offset = onset + selected.offset - selected.onset;
    if (offset <= getRecording().duration) setState({ selected: { ...selected, onset, offset } });
    return;
  }
  if (!checkSaved()) return;
  await runUnlessBusy(async () => {
    const isInView = isInViewedRecording(selected) && selected.onset <= view.end && selected.offset >= view.start;
    const after = isInView ? [selected.onset, selected.label, selected.offset] : [direction > 0 ? view.start : view.end, "", 0];
    const item = await postToSession("adjacent", { ...view, labels, after, backwards: direction < 0 });
    if (item) selectItem(item);
  });
}

function formatDetails(item) {
  const { onset, offset, label, detected_event: detection } = item;
  const origin = !detection ? "Added by you" : `Confidence ${detection.confidence.toFixed(2)}`;
  return [
    detection && detection.label !== label ? `${origin}, as ${detection.label}` : origin,
    `${formatOffset(onset, 3)} to ${formatOffset(offset, 3)} (${formatDuration(offset - onset)})`,
    formatTimestamp(getRecording(item), onset),
  ].join("\n");
}

on("session", () => (lastLabel = null));
on("selected", () => {
  const { selected } = state;
  const status = selected?.isEdited ? "edited" : selected?.status;
  const [heading, hint] = advanceHandler && state.isQueueEmpty
    ? ["None left", "Choose another class or order below."]
    : ["No event selected", "Click an event, or press → for the next. Scroll to zoom, and drag to move."];
  lastLabel = selected?.label ?? lastLabel;
  Object.assign($("#event-class"), { textContent: selected?.label ?? heading, className: selected ? "name" : "" });
  $("#event-class").style.setProperty("--color", selected && getColor(selected.label));
  $("#event-status").textContent = selected ? (STATUS_TEXTS[status] ?? "Not reviewed") : "";
  $("#event-status").className = `badge ${status ?? ""}`;
  $("#event-details").textContent = selected ? formatDetails(selected) : hint;
  for (const button of $$(".keys button")) button.disabled = !selected && "arsc".includes(button.dataset.key);
});
