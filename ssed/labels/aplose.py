"""APLOSE result tables, which also hold weak (file-level) annotations and annotations that were corrected later."""

import logging
from collections import defaultdict
from collections.abc import Callable

from ssed.labels.columns import FALSE_VALUES, MISSING, collect_values
from ssed.utils.tables import Row, Table, parse_number

logger = logging.getLogger(__name__)

MIN_DUPLICATE_IOU = 0.5


def is_aplose_table(table: Table, sample: list[Row]) -> bool:
    type_column = table.find_column("type")
    types = collect_values(sample, type_column) if type_column is not None else set()
    return table.find_column("is_box", "is_update_of_id") is not None or {"WEAK"} <= types <= {"WEAK", "BOX", "POINT"}


def find_reviewer_columns(table: Table, rows: list[Row]) -> list[int]:
    """A verification phase adds a boolean column per reviewer."""
    return [
        column
        for column, name in enumerate(table.header.cells)
        if not name.lower().startswith(("signal_", "is_"))
        and set() < {value.lower() for value in collect_values(rows, column) - MISSING} <= {"true", "false"}
    ]


def select_rows(table: Table, rows: list[Row], group_columns: list[int | None]) -> tuple[list[Row], set[int]]:
    """Return the current rows, and the line numbers of the weak ones that no box locates in time.

    `group_columns` hold the recording and the class. In a table without boxes, weak rows label entire clips.
    """
    id_column = table.find_column("annotation_id", "result_id", "id")
    update_column = table.find_column("is_update_of_id")
    type_column, box_column = table.find_column("type"), table.find_column("is_box")

    def read_id(row: Row, column: int | None) -> float | None:
        return parse_number(table.get_text(row, column))[0]  # pandas writes 2.0 in a column with empty cells

    def read_group(row: Row) -> tuple[str, ...]:
        return tuple(table.get_text(row, column) for column in group_columns)

    def is_weak(row: Row) -> bool:
        row_type, is_box = table.get_text(row, type_column).upper(), table.get_text(row, box_column).lower()
        return row_type == "WEAK" or (row_type not in ("BOX", "POINT") and is_box in FALSE_VALUES)

    replaced_ids = {read_id(row, update_column) for row in rows} - {None}
    rows = [row for row in rows if read_id(row, id_column) not in replaced_ids]
    boxed_groups = {group for row in rows if not is_weak(row) and (group := read_group(row))[-1]}
    if not boxed_groups:
        logger.info("%s: has only WEAK annotations, which are read as events that span their clips", table.path)
        return rows, set()
    rows = [row for row in rows if not (is_weak(row) and read_group(row) in boxed_groups)]
    return rows, {row.line for row in rows if is_weak(row)}


def remove_duplicates(
    table: Table, rows: list[Row], group_columns: list[int | None], read_interval: Callable[[Row], tuple[float, float]]
) -> list[Row]:
    """Keep the first annotation of a sound that several annotators marked. The class is in `group_columns[1]`."""
    annotator_column, unique_rows = table.find_column("annotator"), []
    intervals = defaultdict[tuple[str, ...], list[tuple[str, float, float]]](list)
    for row in rows:
        if (group := tuple(table.get_text(row, column) for column in group_columns))[1] not in MISSING:
            annotator, (onset, offset) = table.get_text(row, annotator_column), read_interval(row)
            if any(
                min(offset, end) - max(onset, start) >= MIN_DUPLICATE_IOU * (max(offset, end) - min(onset, start))
                for other_annotator, start, end in intervals[group]
                if other_annotator != annotator
            ):
                continue
            intervals[group].append((annotator, onset, offset))
        unique_rows.append(row)
    return unique_rows
