// Formatting of numbers, times and axis ticks.

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
export const formatNumber = (value) => value.toLocaleString("en");
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** As 1:02:03.5, or 2:03.5 within the first hour. */
export function formatOffset(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const remainder = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${remainder}` : `${minutes}:${remainder}`;
}

export function formatDuration(seconds) {
  const [size, unit] = [[3600, "h"], [60, "min"], [1, "s"]].find(([min]) => seconds >= min) ?? [0.001, "ms"];
  return `${formatNumber(Number((seconds / size).toPrecision(3)))} ${unit}`;
}

/** In the recording's time zone, not the browser's. Empty if the start time is unknown. */
export function formatTimestamp(recording, seconds) {
  if (!recording.start) return "";
  const [, localTime, zone = ""] = recording.start.match(/^(.*?)([+-]\d\d:\d\d)?$/);
  const timestamp = new Date(Date.parse(`${localTime}Z`) + 1000 * seconds);
  return `${timestamp.toISOString().slice(0, 19).replace("T", " ")}${zone && ` UTC${zone.replace("+00:00", "")}`}`;
}

const DECIMAL_STEPS = [0.001, 0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5].flatMap((unit) => [unit, 2 * unit, 5 * unit]);
const TIME_STEPS = [...DECIMAL_STEPS.slice(0, 13), 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400, 864000];

/** Returns at most `maxCount` multiples of one of `steps` from `min` to `max`, and that step. */
function computeTicks(min, max, maxCount, steps) {
  const step = steps.find((size) => (max - min) / size <= maxCount) ?? max - min;
  const first = Math.ceil(min / step);
  return [Array.from({ length: Math.floor(max / step) - first + 1 }, (_, index) => (first + index) * step), step];
}

export function computeTimeTicks(start, end, width) {
  const [values, step] = computeTicks(start, end, width / 90, TIME_STEPS);
  return values.map((value) => [value, formatOffset(value, Math.max(Math.ceil(-Math.log10(step) - 1e-9), 0))]);
}

export function computeFrequencyTicks(minHz, maxHz, height) {
  const [values] = computeTicks(minHz, maxHz, height / 36, DECIMAL_STEPS);
  return values.map((value) => [value, maxHz > 2000 ? `${value / 1000} kHz` : `${value} Hz`]);
}
