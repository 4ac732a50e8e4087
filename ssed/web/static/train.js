// The Train tab.

import { selectDetector } from "./detect.js";
import { choosePath } from "./dialogs.js";
import { $ } from "./dom.js";
import { formatCount } from "./format.js";
import { bindJobPanel, postJobRequest } from "./jobs.js";
import { on, setState, state } from "./state.js";

let dataDirectory = null;
let unconfirmedRequest = null; // the latest request, until its directories are confirmed or declined as classes

function buildRequest() {
  if (!dataDirectory) throw new Error("Choose a folder of annotated recordings first.");
  const isChecked = (checkbox) => checkbox.checked && !checkbox.disabled;
  unconfirmedRequest = {
    data_directory: dataDirectory.path,
    name: $("#run-name").value.trim(),
    settings: $("#settings").value,
    with_reviews: isChecked($("#with-reviews")),
    same_classes: isChecked($("#same-classes")),
  };
  return unconfirmedRequest;
}

async function answerClassQuestion(areClasses) {
  const body = { ...unconfirmedRequest, class_directories: true };
  unconfirmedRequest = null;
  $("#class-question").hidden = true;
  if (areClasses) await postJobRequest("training", body);
}

$("#browse-data").onclick = () =>
  choosePath("Choose a folder of annotated recordings", ["directory"], (directory) => {
    dataDirectory = directory;
    $("#data").textContent = directory.name;
  });
$("#use-detector").onclick = () => {
  selectDetector(state.status.jobs.training.detector);
  setState({ tab: "detect" });
};
$("#confirm-classes").onclick = () => answerClassQuestion(true);
$("#decline-classes").onclick = () => answerClassQuestion(false);

bindJobPanel("training", buildRequest, {
  done: "The detector is ready.",
  cancelled: "Cancelled. Train again under the same name to go on from the last epoch.",
});

on("status", () => {
  const { review_count, session_key, jobs: { training: job } } = state.status;
  $("#reviews-offer").textContent = `Learn from my ${review_count ? formatCount(review_count, "review") : "reviews"} too`;
  $("#with-reviews").disabled = !review_count;
  $("#same-classes").disabled = !session_key;
  if (!job) return;
  $("#use-detector").hidden = job.state !== "done";
  $("#class-question").hidden = !(job.needs_confirmation && unconfirmedRequest && job.state === "failed");
  $("#class-question").scrollIntoView({ block: "nearest" });
  $("#directory-classes").textContent = job.directory_classes.length
    ? `Directory names were taken as classes, and each recording as one event: ${job.directory_classes.join(", ")}.`
    : "";
  if (job.log === $("#log").textContent) return;
  $("#log").textContent = job.log;
  $("#log").scrollTop = $("#log").scrollHeight;
});
