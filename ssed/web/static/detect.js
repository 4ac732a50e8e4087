// The Detect tab: choosing a detector and recordings, running it, and downloading the results.

import { postJson, sendRequest } from "./api.js";
import { choosePath } from "./dialogs.js";
import { $, $$, createBar, createElement, createRow } from "./dom.js";
import { formatCount, formatDuration, formatNumber } from "./format.js";
import { bindJobPanel } from "./jobs.js";
import { findClass, getColor, getSessionPath, on, postToSession, state } from "./state.js";

const audioNames = new Map(); // by path
const setup = await postJson("setup");

export function selectDetector({ path, name }) {
  if (!$$("#detector option").some((option) => option.value === path)) $("#detector").add(new Option(name, path));
  $("#detector").value = path;
}

function addAudio(...entries) {
  for (const { path, name } of entries) audioNames.set(path, name);
  const listItems = [...audioNames].map(([path, name]) => {
    const onclick = () => audioNames.delete(path) && addAudio();
    const removeButton = createElement("button", { ariaLabel: `Remove ${name}`, onclick }, "×");
    return createElement("li", { className: "row" }, createElement("span", { className: "grow" }, name), removeButton);
  });
  $("#audio-list").replaceChildren(...listItems);
}

async function uploadFiles(files) {
  const errors = [];
  for (const [index, file] of files.entries()) {
    $("#uploading").textContent = `Copying ${file.name} (${index + 1} of ${files.length})…`;
    try {
      if (file.size > setup.upload_limit) throw new Error(`${file.name} is too large to drop; choose it from a folder`);
      const query = new URLSearchParams({ name: file.name });
      const response = await sendRequest(`uploads?${query}`, { method: "PUT", body: file });
      (file.name.endsWith(".ssed") ? selectDetector : addAudio)(await response.json());
    } catch (error) {
      errors.push(error.message);
    }
  }
  $("#uploading").textContent = "";
  if (errors.length) throw new Error(errors[0] + (errors.length > 1 ? `; and ${errors.length - 1} more` : ""));
}

function buildRequest() {
  if (!$("#detector").value) throw new Error("Choose a detector first, or train one.");
  if (!audioNames.size) throw new Error("Choose some recordings first.");
  if ($("#uploading").textContent) throw new Error("Wait until the files have been copied.");
  return { detector: $("#detector").value, audio: [...audioNames.keys()] };
}

async function renderResults() {
  if (!state.session || state.tab !== "detect") return;
  const classes = (await postToSession("classes")).sort((first, second) => second.detection_count - first.detection_count);
  const { recordings, detector } = state.session;
  const sumField = (rows, field) => rows.reduce((sum, row) => sum + row[field], 0);
  const audio = `${formatCount(recordings.length, "recording")} (${formatDuration(sumField(recordings, "duration"))})`;
  const detections = formatCount(sumField(classes, "detection_count"), "detection");
  $("#summary").textContent = `${detections} in ${audio}, by ${detector.name}.`;
  const rows = classes.map(({ label, threshold, detection_count }) => {
    const name = createElement("div", { className: "name", cssVariables: { color: getColor(label) } }, label);
    if (!findClass(label).validated) name.append(createElement("span", { className: "badge unsure" }, "not validated"));
    const bar = createBar(0, detection_count / Math.max(classes[0].detection_count, 1), getColor(label));
    return createRow({}, name, threshold.toFixed(2), formatNumber(detection_count), bar);
  });
  $("#totals").replaceChildren(...rows);
  $("#results").hidden = false;
}

/** Through fetch, so that the server's error is shown. */
async function downloadLabels(format) {
  const response = await sendRequest(`${getSessionPath(`download/${format}`)}?reviewed=${$("#apply-reviews").checked}`);
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: `detections-${format}.zip` }).click();
  URL.revokeObjectURL(href);
}

$("#upload-limit").textContent = setup.upload_limit / 1e9;
$("#saved").title = setup.reviews_path;
$("#detector").append(...setup.detectors.map(({ name, path }) => new Option(name, path)));
$("#browse-detector").onclick = () => choosePath("Choose a detector", ["detector"], selectDetector);
$("#browse-audio").onclick = () => choosePath("Choose a folder or a recording", ["directory", "recording"], addAudio);
$("#add-files").onclick = () => $("#files").click();
$("#files").onchange = ({ target }) => uploadFiles([...target.files]).finally(() => (target.value = ""));
for (const link of $$("[data-format]")) {
  link.onclick = (event) => {
    event.preventDefault();
    return downloadLabels(link.dataset.format);
  };
}

// On the window, because the browser navigates to a file that is dropped outside the drop zone.
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, async (event) => {
    event.preventDefault();
    $("#drop").classList.toggle("over", name === "dragover");
    if (name !== "drop" || state.tab !== "detect") return;
    const hasDirectory = [...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory);
    if (hasDirectory) throw new Error("A folder cannot be dropped. Choose it, or drop the files in it.");
    await uploadFiles([...event.dataTransfer.files]);
  });
}

bindJobPanel("detection", buildRequest, {
  done: "Done.",
  cancelled: "Cancelled. Finished recordings will not be run again.",
});
on("status", () => {
  const { failures = [], failure_count = 0 } = state.status.jobs.detection ?? {};
  const omittedCount = failure_count - failures.length;
  const lines = omittedCount ? [...failures, `and ${formatNumber(omittedCount)} more`] : failures;
  $("#failures").replaceChildren(...lines.map((line) => createElement("li", {}, line)));
});
on("session", () => {
  selectDetector(state.session.detector);
  if (!audioNames.size) addAudio(...state.session.audio);
});
for (const name of ["session", "tab", "focus"]) on(name, renderResults);
