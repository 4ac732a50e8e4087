// A lane for each class under the spectrogram: its threshold, its score curve and its events.

import { coalesceCalls } from "./api.js";
import { $, createElement, resetCanvas } from "./dom.js";
import { selectClickedItem } from "./editor.js";
import { formatCount } from "./format.js";
import { findItemAt } from "./spectrogram.js";
import { emit, getColor, isViewerOpen, on, postToSession, setState, state } from "./state.js";
import { getViewData, toPixel } from "./view.js";

const EVENT_STRIP_HEIGHT = 7;
let lanes = [];
let sortedRecordingIndex = null;

const getLaneData = (label) => getViewData().lanes.find((data) => data.label === label);
const getLaneItems = (label) => getViewData().items.filter((item) => item.label === label);

function createLane(classInfo) {
  const { label, default_threshold: defaultThreshold } = classInfo;
  const saveThreshold = coalesceCalls(async () => {
    const threshold = slider.valueAsNumber;
    await postToSession("threshold", { label, threshold });
    classInfo.threshold = threshold;
    emit("threshold");
  });
  const showThreshold = (threshold) => {
    slider.value = threshold;
    resetButton.textContent = `≥ ${slider.valueAsNumber.toFixed(2)}${slider.valueAsNumber === defaultThreshold ? "" : " ↺"}`;
  };
  const setThreshold = (threshold) => {
    showThreshold(threshold);
    return saveThreshold();
  };
  const range = { type: "range", step: "any", min: state.session.min_threshold, max: 1, ariaLabel: `Threshold of ${label}` };
  const slider = createElement("input", { ...range, oninput: () => setThreshold(Math.round(100 * slider.value) / 100) });
  const title = `The threshold. Click to go back to the detector’s own, ${defaultThreshold}.`;
  const resetButton = createElement("button", { className: "threshold", title });
  resetButton.onclick = () => setThreshold(defaultThreshold);
  const checkbox = createElement("input", { type: "checkbox", checked: true, ariaLabel: `Show ${label}` });
  checkbox.onchange = applyCheckboxes;
  const counter = createElement("span", { className: "count", title: "In this recording" });
  const canvas = createElement("canvas");
  canvas.onclick = ({ offsetX }) => selectClickedItem(findItemAt(offsetX, getLaneItems(label)));
  const nameButton = createElement("button", { className: "title", title: `Show only ${label}, or all again` }, label);
  nameButton.onclick = () => toggleSolo(label);
  const header = createElement("div", {}, checkbox, nameButton, counter, slider, resetButton);
  showThreshold(classInfo.threshold);
  const element = createElement("div", { className: "lane", cssVariables: { color: getColor(label) } }, header, canvas);
  return { label, classInfo, element, checkbox, counter, canvas, slider, showThreshold };
}

function toggleSolo(label) {
  if (state.tab !== "explore") return;
  const wasSolo = state.labels.length === 1 && state.labels[0] === label;
  for (const lane of lanes) lane.checkbox.checked = wasSolo || lane.label === label;
  applyCheckboxes();
}

function applyCheckboxes() {
  if (state.tab === "explore") setState({ labels: lanes.filter((lane) => lane.checkbox.checked).map((lane) => lane.label) });
}

function drawLane({ label, classInfo, canvas }) {
  const { context, width, height } = resetCanvas(canvas);
  const [{ start, end }, data] = [getViewData(), getLaneData(label)];
  if (!data) return;
  const [color, baseline, left] = [getColor(label), height - EVENT_STRIP_HEIGHT, toPixel(start)];
  const binWidth = (toPixel(end) - left) / data.curve.length;
  const toY = (score) => baseline - score * (baseline - 4);

  // As rectangles, since a path with the many direction changes of a day's scores is much slower to rasterize.
  const tops = data.curve.map((score) => toY(score / 100));
  context.fillStyle = `${color}30`;
  tops.forEach((top, bin) => top < baseline && context.fillRect(left + bin * binWidth, top, binWidth, baseline - top));
  context.fillStyle = color;
  tops.forEach((top, bin) => {
    const previous = tops[bin - 1] ?? top;
    context.fillRect(left + bin * binWidth, Math.min(top, previous) - 0.5, binWidth, Math.abs(top - previous) + 1);
  });

  context.fillStyle = "#5d6877";
  for (let x = 0; x < width; x += 7) context.fillRect(x, Math.round(toY(classInfo.threshold)), 3, 1);
  context.fillStyle = color;
  for (const bin of data.ticks) context.fillRect(left + bin * binWidth, baseline + 2, 1, EVENT_STRIP_HEIGHT - 3);
  for (const { onset, offset, status } of getLaneItems(label)) {
    context.fillStyle = status === "rejected" ? "#b9c0c9" : color;
    context.fillRect(toPixel(onset), baseline + 2, Math.max(toPixel(offset) - toPixel(onset), 1), EVENT_STRIP_HEIGHT - 3);
  }
}

/** Puts lanes with detections first, once for each recording, so that no lane moves while its slider is dragged. */
function sortLanes() {
  if (!state.viewData || state.tab !== "explore" || state.viewData.recording_index === sortedRecordingIndex) return;
  sortedRecordingIndex = state.viewData.recording_index;
  for (const { label, element } of lanes) element.style.order = getLaneData(label)?.detection_count ? 0 : 1;
}

function drawLanes() {
  if (!isViewerOpen() || !state.view) return;
  for (const { label, element, counter } of lanes) {
    element.hidden = state.tab === "review" && !state.labels.includes(label);
    counter.textContent = getLaneData(label) ? formatCount(getLaneData(label).detection_count, "event") : "";
  }
  const { top, bottom } = $("#lanes").getBoundingClientRect();
  for (const lane of lanes) {
    const bounds = lane.element.getBoundingClientRect();
    if (bounds.bottom > top && bounds.top < bottom) drawLane(lane);
  }
}

on("session", () => {
  [lanes, sortedRecordingIndex] = [state.session.classes.map(createLane), null];
  $("#lanes").replaceChildren(...lanes.map(({ element }) => element));
  applyCheckboxes();
});
on("focus", async () => {
  const classes = await postToSession("classes");
  for (const { classInfo, slider, showThreshold } of lanes) {
    const { threshold } = classes.find(({ label }) => label === classInfo.label);
    if (threshold !== classInfo.threshold && !slider.matches(":active")) showThreshold((classInfo.threshold = threshold));
  }
  drawLanes();
});
on("tab", applyCheckboxes);
on("viewData", sortLanes);
on("selected", () => {
  lanes.find(({ label }) => label === state.selected?.label)?.element.scrollIntoView({ block: "nearest" });
});
$("#lanes").onscroll = drawLanes;
for (const name of ["view", "viewData", "labels"]) on(name, drawLanes);
