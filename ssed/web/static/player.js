// Playback of the selected item, or else of the view.

import { sendRequest } from "./api.js";
import { $ } from "./dom.js";
import { getSessionPath, isInViewedRecording, on, setState, state } from "./state.js";
import { getViewDuration } from "./view.js";

const [MAX_PLAYBACK_SECONDS, MARGIN_FRAMES] = [60, 40];
const audio = new Audio();
let toRecordingTime = null; // from `audio.currentTime`
let latestRequestId = 0; // a response that arrives after a later request, or after a stop, is dropped
let animationFrameId = 0;

export async function startPlayback() {
  const { selected, view, session } = state;
  const [speed, margin] = [Number($("#speed").value), Math.min(MARGIN_FRAMES * session.hop_seconds, getViewDuration() / 4)];
  const isInView = isInViewedRecording(selected) && selected.onset < view.end && selected.offset > view.start;
  const start = isInView ? Math.max(selected.onset - margin, 0) : view.start;
  const end = Math.min(isInView ? selected.offset + margin : view.end, start + MAX_PLAYBACK_SECONDS * speed);
  // Fetched as a blob, since Safari streams only from a server that supports range requests.
  const [requestId, query] = [++latestRequestId, new URLSearchParams({ ...view, start, end, speed })];
  const blob = await (await sendRequest(`${getSessionPath("audio")}?${query}`)).blob();
  if (requestId !== latestRequestId) return;
  URL.revokeObjectURL(audio.src);
  audio.src = URL.createObjectURL(blob);
  toRecordingTime = (seconds) => start + seconds * speed;
  await audio.play().catch((error) => {
    if (error.name !== "AbortError") throw new Error("This stretch could not be played."); // else a later request began
  });
}

function stopPlayback() {
  latestRequestId++;
  audio.pause();
}

export const togglePlayback = () => (audio.paused ? startPlayback() : stopPlayback());

function updatePlayhead() {
  cancelAnimationFrame(animationFrameId);
  $("#play span").textContent = audio.paused ? "Play" : "Stop";
  setState({ playhead: audio.paused ? null : toRecordingTime(audio.currentTime) });
  if (!audio.paused) animationFrameId = requestAnimationFrame(updatePlayhead);
}

audio.onplaying = updatePlayhead;
$("#recording").addEventListener("change", stopPlayback);
on("tab", stopPlayback);
