// The start and cancel buttons, the progress bar and the message of a background job.

import { postJson } from "./api.js";
import { $ } from "./dom.js";
import { capitalize, formatPercent } from "./format.js";
import { emit, on, state } from "./state.js";

export const postJobRequest = (path, body) => postJson(path, body).then(() => emit("job"));

/** `buildRequest` returns the body that starts the job. `finalMessages` has the texts for "done" and "cancelled". */
export function bindJobPanel(jobType, buildRequest, finalMessages) {
  const panel = $(`#${jobType}`);
  $(".start", panel).onclick = async () => {
    [panel.dataset.state, $("p", panel).textContent] = ["", ""];
    await postJobRequest(jobType, buildRequest());
  };
  $(".cancel", panel).onclick = () => postJobRequest(`${jobType}/cancel`);

  on("status", () => {
    const job = state.status.jobs[jobType];
    if (!job) return;
    panel.dataset.state = job.state;
    $(".start", panel).disabled = job.state === "running";
    if (job.progress) $("progress", panel).value = job.progress;
    else $("progress", panel).removeAttribute("value");
    const running = job.progress ? `${job.message} · ${formatPercent(job.progress)}` : `${job.message}…`;
    $("p", panel).textContent = { running, failed: capitalize(job.error), ...finalMessages }[job.state];
  });
}
