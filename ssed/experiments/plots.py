"""A sweep's plot: a curve for one key, a heat map for two, and otherwise a point for each setting."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ssed.experiments import METRICS, SUBSET_TITLES
from ssed.experiments.results import Results
from ssed.utils.atomic_write import write_atomically

MAX_POINTS = 60  # the top-ranked settings, in a plot with one row per setting
MAX_TICKS = 20  # per heat map axis; a larger heat map has no text in its cells
MIN_LOG_AXIS_RATIO = 50  # the ratio of largest to smallest value from which an axis may be logarithmic


def save_plot(results: Results, path: Path) -> None:
    with rc_context({"text.parse_math": False}), write_atomically(path) as temporary_path:
        figure, title = Figure(figsize=(7, 4.5), layout="constrained"), METRICS[results.metric].title
        if len(results.varied_keys) == 2:
            _plot_heat_maps(figure, results)
        elif len(results.varied_keys) == 1 and results.table[results.varied_keys[0]].dtype.kind in "if":
            _plot_curve(figure.subplots(), results)
        else:
            _plot_points(figure, results)
        title += ", mean ± standard deviation" * int(results.table["runs"].max() > 1)
        figure.suptitle(title + " (not all evaluated on the same audio)" * (results.table["split"].nunique() > 1))
        figure.savefig(temporary_path, format="png", dpi=150)


def _plot_curve(axes: Axes, results: Results) -> None:
    """INPUT.LABEL_FRACTION is rounded to entire chunks, so the resulting event count is plotted instead."""
    [key] = results.varied_keys
    key, name = ("train_events", "Labelled events in training") if key == "INPUT.LABEL_FRACTION" else (key, key)
    table = results.table.sort_values(key)
    for subset in results.subsets:
        column = f"{subset}_{results.metric}"
        axes.errorbar(
            table[key], table[column], table[f"{column}_sd"], marker="o", capsize=3, label=SUBSET_TITLES[subset]
        )
    values = table[key].to_numpy()
    if values[0] > 0 and values[-1] >= MIN_LOG_AXIS_RATIO * values[0] and np.median(values) < values[-1] / 4:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
    axes.set(xlabel=name, ylabel=METRICS[results.metric].title)
    axes.grid(alpha=0.3)
    axes.legend()


def _plot_points(figure: Figure, results: Results) -> None:
    """With only one setting, as in cross-validation, the repeats are plotted above their mean."""
    table = results.ranked.head(MAX_POINTS)
    if results.varied_keys:
        names = list(table[results.varied_keys[0] if len(results.varied_keys) == 1 else "first_run"])
    else:
        repeats = results.runs.head(MAX_POINTS)
        table, names = pd.concat([repeats, table]), [*repeats["run"], "mean"]
    figure.set_figheight(1.8 + 0.3 * len(table))
    axes, rows = figure.subplots(), np.arange(len(table))
    for shift, subset in zip((-0.12, 0.12), results.subsets, strict=False):
        column = f"{subset}_{results.metric}"
        axes.errorbar(
            table[column], rows + shift, xerr=table[f"{column}_sd"], fmt="o", capsize=3, label=SUBSET_TITLES[subset]
        )
    axes.set_yticks(rows, map(_format_label, names))
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)


def _plot_heat_maps(figure: Figure, results: Results) -> None:
    x_key, y_key = results.varied_keys
    table, subsets = results.table, results.subsets
    x_values, y_values = (_get_axis_values(table[key]) for key in results.varied_keys)
    width, height = (max(4.0, 0.6 * min(len(values), MAX_TICKS)) for values in (x_values, y_values))
    figure.set_size_inches(width * len(subsets) + 1.6, 0.8 * height + 1.2)
    subplots = figure.subplots(1, len(subsets), squeeze=False, sharey=True)[0]
    metric_values = table[[f"{subset}_{results.metric}" for subset in subsets]].to_numpy()
    low, high = np.nanmin(metric_values), np.nanmax(metric_values)
    for axes, subset in zip(subplots, subsets, strict=True):
        column, cells = f"{subset}_{results.metric}", np.full((len(y_values), len(x_values)), np.nan)
        for x, y, mean, deviation in table[[x_key, y_key, column, f"{column}_sd"]].itertuples(index=False):
            cells[y_values.index(y), x_values.index(x)] = mean
            if max(cells.shape) <= MAX_TICKS and not np.isnan(mean):
                text = f"{mean:.3f}" + ("" if np.isnan(deviation) else f"\n±{deviation:.3f}")
                color = "black" if mean > (low + high) / 2 else "white"
                axes.text(x_values.index(x), y_values.index(y), text, ha="center", va="center", color=color, size=8)
        image = axes.imshow(cells, vmin=low, vmax=high, origin="lower", aspect="auto")
        for axis, values in ((axes.xaxis, x_values), (axes.yaxis, y_values)):
            step = -(-len(values) // MAX_TICKS)
            axis.set_ticks(range(0, len(values), step), [_format_label(value) for value in values[::step]])
        if max(len(_format_label(x)) for x in x_values) > 6:
            axes.tick_params(axis="x", labelrotation=90)
        axes.set(xlabel=x_key, title=SUBSET_TITLES[subset])
    subplots[0].set_ylabel(y_key)
    figure.colorbar(image, ax=subplots)


def _get_axis_values(column: pd.Series) -> list[Any]:
    values = list(dict.fromkeys(column))
    return sorted(values) if column.dtype.kind in "if" else values


def _format_label(value: object) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 50 else f"…{text[-49:]}"
