// The modal dialogs for choosing a path on the server, and a class.

import { postJson } from "./api.js";
import { $, createElement } from "./dom.js";
import { clamp, formatCount } from "./format.js";
import { state } from "./state.js";

const [pathDialog, classDialog, classInput] = [$("#path-dialog"), $("#class-dialog"), $("#class-filter")];
const usedLabels = new Set();
$("#path-close").onclick = () => pathDialog.close();

/** Calls `onChoose` with an entry of one of `types`: "directory", "recording" or "detector". */
export async function choosePath(title, types, onChoose) {
  const chooseEntry = (entry) => {
    pathDialog.close();
    onChoose(entry);
  };

  function createEntryButton(entry) {
    const isDirectory = entry.type === "directory";
    const onclick = () => (isDirectory ? showDirectory(entry.path) : chooseEntry(entry));
    const properties = { onclick, disabled: !isDirectory && !types.includes(entry.type) };
    const name = createElement("span", {}, entry.name.split("/").at(-1));
    return createElement("button", properties, name, createElement("small", {}, isDirectory ? "folder ›" : entry.type));
  }

  async function showDirectory(path) {
    const { directory, parent, entries, unlisted_count } = await postJson("browse", { directory: path });
    $("#path-current").textContent = directory?.name ?? "The folders that ssed serve was given";
    $("#path-entries").replaceChildren(...entries.map(createEntryButton));
    $("#path-note").textContent = unlisted_count ? `${formatCount(unlisted_count, "more file")} not listed` : "";
    Object.assign($("#path-up"), { disabled: !directory, onclick: () => showDirectory(parent) });
    Object.assign($("#path-confirm"), { disabled: !directory, onclick: () => chooseEntry(directory) });
  }

  $("#path-title").textContent = title;
  $("#path-confirm").hidden = !types.includes("directory");
  await showDirectory(null);
  pathDialog.showModal();
}

/** Calls `onChoose` with one of the detector's classes, or a new name. */
export function chooseClass(currentLabel, onChoose) {
  const labels = [...new Set([...state.session.classes.map(({ label }) => label), ...usedLabels])];
  let [choices, activeIndex] = [[], labels.indexOf(currentLabel)];
  const chooseLabel = (label) => {
    usedLabels.add(label);
    classDialog.close();
    return onChoose(label);
  };

  function renderChoices() {
    const query = classInput.value.trim();
    const isExactMatch = (label) => label.toLowerCase() === query.toLowerCase();
    choices = labels.filter((label) => label.toLowerCase().includes(query.toLowerCase()));
    choices.sort((first, second) => isExactMatch(second) - isExactMatch(first));
    if (query && !labels.some(isExactMatch)) choices.push(query);
    activeIndex = clamp(activeIndex, 0, choices.length - 1);
    const buttons = choices.map((label, index) => {
      const properties = { ariaCurrent: index === activeIndex, tabIndex: -1, onclick: () => chooseLabel(label) };
      const note = createElement("small", {}, labels.includes(label) ? "" : "new class");
      return createElement("button", properties, label, note);
    });
    $("#class-choices").replaceChildren(...buttons);
    buttons[activeIndex].scrollIntoView({ block: "nearest" });
  }

  classInput.oninput = () => renderChoices((activeIndex = 0));
  classInput.onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (event.isComposing || !(step || event.key === "Enter")) return;
    event.preventDefault();
    event.stopPropagation();
    if (step) renderChoices((activeIndex += step));
    else chooseLabel(choices[activeIndex]);
  };
  classInput.value = "";
  classDialog.showModal();
  renderChoices();
}
