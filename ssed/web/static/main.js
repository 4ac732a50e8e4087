// The entry point: tabs, status polling and the global error handler.

import { coalesceCalls, postJson } from "./api.js";
import "./detect.js";
import { $, $$, showAlert } from "./dom.js";
import { capitalize, formatCount } from "./format.js";
import "./keys.js";
import "./lanes.js";
import "./review.js";
import "./spectrogram.js";
import { checkSaved, emit, on, setState, state } from "./state.js";
import "./train.js";

const POLL_MILLISECONDS = 300;

addEventListener("unhandledrejection", ({ reason }) => {
  $$("dialog[open]").forEach((dialog) => dialog.close());
  showAlert(capitalize(reason.message));
});
for (const name of ["pointerdown", "keydown"]) addEventListener(name, () => ($("#alert").hidden = true), true);

for (const button of $$("nav button")) button.onclick = () => checkSaved() && setState({ tab: button.dataset.tab });
on("tab", () => {
  document.body.dataset.tab = state.tab;
  for (const button of $$("nav button")) button.ariaCurrent = button.dataset.tab === state.tab;
});

let pollTimer = 0;
const refreshStatus = coalesceCalls(async () => {
  const status = await postJson("status");
  if (status.session_key && status.session_key !== state.session?.key) {
    const session = await postJson(`sessions/${status.session_key}/info`);
    if (state.selected?.isEdited) showAlert("Other results were opened, so the unsaved changes were discarded.");
    setState({ session, view: null, viewData: null, selected: null });
    for (const button of $$("nav button")) button.disabled = false;
  }
  $("#saved").textContent = status.review_count ? `${formatCount(status.review_count, "review")} saved` : "";
  setState({ status });
  clearTimeout(pollTimer);
  const isBusy = Object.values(status.jobs).some((job) => job.state === "running");
  if (isBusy) pollTimer = setTimeout(refreshStatus, POLL_MILLISECONDS);
});
for (const name of ["job", "decision"]) on(name, refreshStatus);
addEventListener("beforeunload", (event) => state.selected?.isEdited && event.preventDefault());
addEventListener("focus", async () => {
  await refreshStatus();
  if (state.session) emit("focus"); // another tab may have changed the reviews or the thresholds
});

setState({ tab: "detect" });
refreshStatus();
