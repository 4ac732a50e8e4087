// The Review tab: the queue of one class's detections, and the table of counts and precisions.

import { coalesceCalls } from "./api.js";
import { $, $$, createBar, createElement, createRow } from "./dom.js";
import { runWhileBusy, selectItem, setAdvanceHandler } from "./editor.js";
import { formatNumber, formatPercent } from "./format.js";
import { startPlayback } from "./player.js";
import { fetchSpectrogram } from "./spectrogram.js";
import { checkSaved, getColor, on, postToSession, setState, state } from "./state.js";

let currentLabel = null;
let isMuted = true; // until the user requests an item

const fetchNextItem = coalesceCalls(async () => {
  const item = await postToSession("next", { label: currentLabel, order: $("[name=order]:checked").value });
  if (state.tab !== "review") return;
  state.isQueueEmpty = !item;
  if (!item) return setState({ selected: null });
  selectItem(item, false);
  await fetchSpectrogram(); // keys are ignored until the item has been drawn
  if ($("#autoplay").checked && !isMuted) startPlayback();
});

function advanceQueue(mute = false) {
  isMuted = mute;
  return runWhileBusy(fetchNextItem);
}

const renderClassTable = coalesceCalls(async () => {
  if (state.tab !== "review") return;
  const isEmpty = (summary) => !(summary.detection_count || summary.accepted_count);
  const summaries = (await postToSession("classes")).sort((first, second) => isEmpty(first) - isEmpty(second));
  $("#classes").replaceChildren(...summaries.map(createClassRow));
});

function createClassRow(summary) {
  const [{ label }, color] = [summary, getColor(summary.label)];
  const name = createElement("button", { className: "name", cssVariables: { color } }, label);
  const counts = [summary.detection_count, summary.reviewed_count, summary.accepted_count].map(formatNumber);
  const properties = { ariaCurrent: label === currentLabel, onclick: () => checkSaved() && startQueue(label) };
  return createRow(properties, name, ...counts, ...createPrecisionCells(summary, color));
}

/** Of the sample at the current threshold, or else of the largest sample, with its threshold. */
function createPrecisionCells({ precisions, threshold }, color) {
  const estimates = precisions.filter(({ sample_size }) => sample_size).sort((a, b) => b.sample_size - a.sample_size);
  const estimate = estimates.find((candidate) => candidate.threshold === threshold) ?? estimates[0];
  if (!estimate) return ["–", "–", "–", createBar(0, 0, color)];
  const { true_positives, sample_size, unsure_count, interval } = estimate;
  const suffix = estimate.threshold === threshold ? "" : ` at ≥ ${estimate.threshold}`;
  const precision = formatPercent(true_positives / sample_size) + suffix;
  const counts = `${true_positives} of ${sample_size}${unsure_count ? `, ${unsure_count} not sure` : ""}`;
  return [counts, precision, interval.map(formatPercent).join(" to "), createBar(...interval, color)];
}

function startQueue(label, mute = false) {
  currentLabel = label;
  setState({ labels: [label] });
  return Promise.all([advanceQueue(mute), renderClassTable()]);
}

async function handleTabChange() {
  setAdvanceHandler(state.tab === "review" ? advanceQueue : null);
  if (state.tab === "explore") setState({ selected: state.selected && { ...state.selected, sample: null } });
  if (state.tab !== "review") return;
  const firstDetected = currentLabel ? null : (await postToSession("classes")).find((summary) => summary.detection_count);
  await startQueue(currentLabel ?? (firstDetected ?? state.session.classes[0]).label, true);
}

for (const radio of $$("[name=order]")) {
  radio.onclick = checkSaved; // false cancels the change
  radio.onchange = () => advanceQueue();
}
on("session", () => {
  currentLabel = null;
  return handleTabChange();
});
on("tab", handleTabChange);
for (const name of ["decision", "focus"]) on(name, renderClassTable);
on("threshold", () => {
  if (state.tab === "review") return state.selected?.isEdited ? renderClassTable() : startQueue(currentLabel, true);
});
