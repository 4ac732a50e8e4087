"""A sweep's tables: a row for each run, and one for each setting with the mean and deviation over its repeats."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ssed.config import KeyFlag, has_flag
from ssed.evaluation.results import format_metric
from ssed.experiments import METRICS, SUBSET_TITLES
from ssed.experiments.runs import Run, find_varied_keys
from ssed.utils.atomic_write import write_file
from ssed.utils.tables import escape_formula

REPEAT_KEYS = ("SEED", "INPUT.SPLIT_SEED", "INPUT.FOLD")
DATA_KEYS = ("DATASET_DIR", "INPUT.NAME")
UNSET = "default"
SIZE_COLUMNS = ["train_hours", "train_events"]
METRIC_COLUMNS = [f"{subset}_{metric}" for subset in SUBSET_TITLES for metric in METRICS]


@dataclass(frozen=True)
class Results:
    runs: pd.DataFrame
    table: pd.DataFrame  # in the order of the runs
    varied_keys: list[str]  # the keys in which the rows of `table` differ
    metric: str
    failures: Mapping[str, str]  # error messages by run name

    @property
    def ranked(self) -> pd.DataFrame:
        return self.table.sort_values(["split", "rank"], kind="stable")

    @property
    def subsets(self) -> list[str]:
        """The subsets for which the ranking metric has values."""
        return [subset for subset in SUBSET_TITLES if self.table[f"{subset}_{self.metric}"].notna().any()]

    def __str__(self) -> str:
        table = self.ranked
        summary = table[["rank", *["split"] * (table["split"].nunique() > 1), *self.varied_keys, "runs"]].astype(object)
        for subset in self.subsets:
            means, deviations = table[f"{subset}_{self.metric}"], table[f"{subset}_{self.metric}_sd"]
            summary[SUBSET_TITLES[subset]] = [
                format_metric(mean) + ("" if pd.isna(deviation) else f" sd {format_metric(deviation)}")
                for mean, deviation in zip(means, deviations, strict=True)
            ]
        cells = summary.where(summary.notna(), "-").astype(str)
        return f"{METRICS[self.metric].title}, ranked on validation\n{cells.to_string(index=False)}"


def tabulate_results(runs: Sequence[Run], failures: Mapping[str, str], metric: str) -> Results:
    run_keys = find_varied_keys([run.settings for run in runs], UNSET)
    run_keys = [key for key in run_keys if key in DATA_KEYS or not has_flag(key, KeyFlag.KEEPS_RESULTS)]
    varied_keys = [key for key in run_keys if key not in REPEAT_KEYS]
    rows, repeats = [], defaultdict(list)
    for run in runs:
        metrics = None if run.name in failures else run.read_metrics()
        row = {"run": run.name, **{key: _to_cell(run.settings.get(key, UNSET)) for key in run_keys}, **(metrics or {})}
        status = "done" if metrics else "failed" if run.name in failures else "waiting"
        rows.append(row | {"status": status, "error": failures.get(run.name), "held_out": run.held_out_fingerprint})
        repeats[tuple(row[key] for key in varied_keys)].append(len(rows) - 1)
    columns = ["run", *run_keys, "status", *SIZE_COLUMNS, *METRIC_COLUMNS, "held_out", "error"]
    by_run = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys([*SIZE_COLUMNS, *METRIC_COLUMNS], float))

    table = pd.DataFrame([_summarize_repeats(by_run.iloc[indices], varied_keys) for indices in repeats.values()])
    # Ranking by test metrics would be model selection on the test subset.
    ranks = table.groupby("split")[f"val_{metric}"].rank(method="min", ascending=False)
    table.insert(0, "rank", ranks.astype("Int64"))
    return Results(by_run, table, varied_keys, metric, failures)


def write_table(table: pd.DataFrame, path: Path) -> None:
    text_columns = [name for name in table if table[name].dtype.kind not in "biuf"]
    escaped = table.assign(**table[text_columns].map(lambda cell: escape_formula(str(cell)), na_action="ignore"))
    text = escaped.to_csv(index=False, float_format="%.6g", lineterminator="\n")
    write_file(path, text.encode(errors="backslashreplace"))


def _summarize_repeats(repeats: pd.DataFrame, varied_keys: list[str]) -> dict[str, Any]:
    """A setting with a missing fold gets a distinct split ID, since its mean is over different audio."""
    finished = repeats[repeats["status"] == "done"]
    fingerprints = sorted(set((repeats if finished.empty else finished)["held_out"]))
    row = {key: repeats[key].iloc[0] for key in varied_keys} | {"runs": len(finished), **finished[SIZE_COLUMNS].mean()}
    for name in METRIC_COLUMNS:
        row |= {name: finished[name].mean(), f"{name}_sd": finished[name].std()}
    split = hashlib.sha256(repr(fingerprints).encode()).hexdigest()
    return row | {"split": f"s{split[:7]}", "first_run": repeats["run"].iloc[0]}


def _to_cell(value: Any) -> str | float:
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return value if isinstance(value, int | float) else str(value)
