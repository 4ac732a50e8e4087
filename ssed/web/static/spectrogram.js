// The spectrogram with its axes and items, and its pointer handlers.

import { coalesceCalls } from "./api.js";
import { $, resetCanvas, trackDrag } from "./dom.js";
import { addEvent, isSelected, moveEdge, selectClickedItem } from "./editor.js";
import { clamp, computeFrequencyTicks, computeTimeTicks } from "./format.js";
import { checkSaved, getColor, getRecording, isInViewedRecording, isViewerOpen, on, postToSession, state } from "./state.js";
import { getRequestWidth, getViewData, setView, toPixel, toSeconds, zoomView } from "./view.js";

const [AXIS_HEIGHT, TAG_HEIGHT, TAG_ROW_COUNT, EDGE_HIT_RADIUS] = [20, 17, 4, 6];
const STATUS_MARKS = { accepted: "✓ ", rejected: "✗ ", unsure: "? " };
const canvas = $("#spectrogram");
let spectrogram = null; // the latest response, which is rescaled to the view until the next arrives
let tags = [];

function getFrequencyRange() {
  const [nyquist, [minHz, maxHz]] = [getRecording().sample_rate / 2, state.session.frequency_range];
  return $("#band").value === "all" || minHz + 1 >= nyquist ? [0, nyquist] : [minHz, Math.min(maxHz, nyquist)];
}

export const fetchSpectrogram = coalesceCalls(async () => {
  if (!isViewerOpen() || !state.view) return;
  const [{ view }, [min_hz, max_hz]] = [state, getFrequencyRange()];
  const [width, height] = [getRequestWidth(), clamp(canvas.clientHeight - AXIS_HEIGHT, 1, 400)];
  const levels = new Uint8Array(await postToSession("spectrogram", { ...view, min_hz, max_hz, width, height }));
  const pixels = new ImageData(width, height);
  for (let index = 0; index < levels.length; index++) pixels.data[4 * index + 3] = levels[index]; // the alpha of black
  spectrogram = { ...view, image: await createImageBitmap(pixels) };
  canvas.ariaBusy = view !== state.view;
  drawSpectrogram();
});

function drawSpectrogram() {
  if (!isViewerOpen() || !state.view) return;
  const { context, width, height } = resetCanvas(canvas);
  const bottom = height - AXIS_HEIGHT;
  if (isInViewedRecording(spectrogram)) {
    const { image, start, end } = spectrogram;
    context.drawImage(image, toPixel(start), 0, toPixel(end) - toPixel(start), bottom);
  }
  const items = getViewData().items.filter((item) => !isSelected(item));
  if (isInViewedRecording(state.selected)) items.unshift(state.selected);
  tags = [];
  for (const item of items) drawBox(context, item, bottom);
  for (const item of items) drawTag(context, item);
  drawAxes(context, width, bottom);
  context.fillStyle = "#e0281b";
  if (state.playhead !== null) context.fillRect(toPixel(state.playhead) - 1, 0, 2, bottom);
}

const getItemColor = (item) => (item.status === "rejected" && !item.isEdited ? "#79828e" : getColor(item.label));

function drawBox(context, item, bottom) {
  const [left, right, isCurrent] = [toPixel(item.onset), toPixel(item.offset), item === state.selected];
  if (right - left < 1 && !isCurrent) return; // thousands of subpixel boxes would hide the image; the lanes show them
  context.fillStyle = getItemColor(item) + (isCurrent ? "24" : "14");
  context.fillRect(left, 0, right - left, bottom);
  context.fillStyle = getItemColor(item) + (isCurrent ? "" : "66");
  for (const edge of [left, right]) {
    context.fillRect(Math.round(edge) - isCurrent, 0, 1 + isCurrent, bottom);
    if (isCurrent) context.fillRect(Math.round(edge) - 3, bottom - 44, 6, 28);
  }
}

function drawTag(context, item) {
  const text = (STATUS_MARKS[!item.isEdited && item.status] ?? "") + item.label.slice(0, 40);
  const [onsetX, offsetX] = [toPixel(item.onset), toPixel(item.offset)];
  if (offsetX < 0 || (offsetX - onsetX < 2 && item !== state.selected)) return;
  const left = Math.max(onsetX, 0);
  const right = left + context.measureText(text).width + 10;
  const isFree = (row) => tags.every((tag) => tag.row !== row || tag.right + 2 < left || right + 2 < tag.left);
  const row = [...Array(TAG_ROW_COUNT).keys()].find(isFree);
  if (row === undefined) return;
  tags.push({ item, row, left, right });
  context.fillStyle = getItemColor(item);
  context.fillRect(left, row * TAG_HEIGHT, right - left, TAG_HEIGHT - 1);
  context.fillStyle = "#fff";
  context.fillText(text, left + 5, (row + 0.5) * TAG_HEIGHT);
}

function drawAxes(context, width, bottom) {
  const [minHz, maxHz] = getFrequencyRange();
  for (const [frequencyHz, text] of computeFrequencyTicks(minHz, maxHz, bottom)) {
    const y = (bottom * (maxHz - frequencyHz)) / (maxHz - minHz);
    const isUnderTag = tags.some(({ row, left }) => left < 60 && Math.abs((row + 0.5) * TAG_HEIGHT - y) < TAG_HEIGHT);
    if (y < 8 || y > bottom - 8 || isUnderTag) continue;
    context.fillStyle = "#ffffffd0";
    context.fillRect(0, y - 7, context.measureText(text).width + 11, 14);
    context.fillStyle = "#3d4755";
    context.fillRect(0, y, 4, 1);
    context.fillText(text, 7, y + 0.5);
  }
  context.fillStyle = "#5d6877";
  context.fillRect(0, bottom, width, 0.5);
  for (const [seconds, text] of computeTimeTicks(state.view.start, state.view.end, width)) {
    const x = toPixel(seconds);
    context.fillRect(Math.round(x), bottom, 1, 6);
    if (x + context.measureText(text).width + 4 < width) context.fillText(text, x + 4, bottom + 11);
  }
}

/** Returns the shortest item at `x`, so that a nested one can be selected. */
export function findItemAt(x, items = getViewData().items) {
  const hits = items.filter((item) => toPixel(item.onset) - 2 <= x && x <= toPixel(item.offset) + 2);
  return hits.sort((first, second) => first.offset - first.onset - (second.offset - second.onset))[0] ?? null;
}

function findEdgeAt(x) {
  if (!isInViewedRecording(state.selected)) return undefined;
  const getDistance = (edge) => Math.abs(toPixel(state.selected[edge]) - x);
  const nearestEdge = getDistance("onset") < getDistance("offset") ? "onset" : "offset";
  return getDistance(nearestEdge) <= EDGE_HIT_RADIUS ? nearestEdge : undefined;
}

canvas.onpointerdown = (event) => {
  const { offsetX: x, offsetY: y } = event;
  const [edge, time, { start }] = [findEdgeAt(x), toSeconds(x), state.view];
  if (event.shiftKey && !checkSaved()) return;
  if (event.shiftKey) return trackDrag(canvas, event, (toX) => addEvent(...[time, toSeconds(toX)].sort((a, b) => a - b)));
  if (edge) return trackDrag(canvas, event, (toX) => moveEdge(edge, toSeconds(toX)));
  let hasMoved = false;
  const panView = (toX) => (hasMoved ||= Math.abs(toX - x) > 3) && setView(start - (toSeconds(toX) - toSeconds(x)));
  const tag = tags.find(({ row, left, right }) => row === Math.floor(y / TAG_HEIGHT) && left <= x && x <= right);
  const item = tag?.item ?? findItemAt(x);
  trackDrag(canvas, event, panView, () => hasMoved || selectClickedItem(item));
};

canvas.onpointermove = ({ offsetX, shiftKey }) => {
  canvas.style.cursor = shiftKey ? "crosshair" : findEdgeAt(offsetX) ? "ew-resize" : findItemAt(offsetX) ? "pointer" : "";
};

canvas.onwheel = (event) => {
  event.preventDefault();
  const { deltaX, deltaY, ctrlKey: isPinch } = event;
  if (Math.abs(deltaX) > Math.abs(deltaY)) setView(toSeconds(deltaX));
  else zoomView(Math.exp(clamp(deltaY * (isPinch ? 0.01 : 0.003), -1, 1)), toSeconds(event.offsetX));
};

$("#band").onchange = fetchSpectrogram;
on("session", () => (spectrogram = null));
on("view", () => {
  canvas.ariaBusy = true;
  return fetchSpectrogram();
});
for (const name of ["view", "viewData", "selected", "playhead"]) on(name, drawSpectrogram);
