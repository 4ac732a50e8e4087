"""The columns in which a reviewer accepts or rejects the rows of a label table."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from ssed.labels.columns import FALSE_VALUES, MISSING, TRUE_VALUES, collect_values, parse_keys
from ssed.utils.tables import Row, Table, normalize_column_name, quote_text


class Status(Enum):
    ACCEPTED = auto()
    REJECTED = auto()
    UNCERTAIN = auto()


_AFFIXES = r"(?:is|manual|manually|human|expert)?(?:{})(?:status|result|yn|01|10|tf|\d)?"
_ACCEPTANCE_KEY = re.compile(
    _AFFIXES.format(
        "valid|validated|validation|verified|verification|verify|correct|confirmed|accepted|accept|approved|keep"
        "|truepositive|tp|tpfp|presence|present|verdict"
    )
)
_REJECTION_KEY = re.compile(_AFFIXES.format("rejected|reject|falsepositive|fp|incorrect|wrong|invalid"))
# In these, false may also mean "not reviewed yet", and other text need not be a review at all.
_GENERIC_KEY = re.compile(_AFFIXES.format("reviewed|review|checked|check|status|outcome|decision|eval|evaluation"))
_STATUS_WORDS = {
    key: status
    for status, names in {
        Status.ACCEPTED: """accepted, accept, correct, confirmed, valid, validated, verified, approved, right, tp,
            true positive, positive, pos, present, keep, ok, good""",
        Status.REJECTED: """rejected, reject, incorrect, wrong, invalid, fp, false positive, false alarm, negative, neg,
            absent, not present, discard, discarded, bad""",
        Status.UNCERTAIN: """unsure, not sure, uncertain, unknown, unk, u, maybe, possible, unclear, unverified,
            unvalidated, unreviewed, unchecked, not verified, not validated, not reviewed, pending, skip, skipped""",
    }.items()
    for key in parse_keys(names)
}


def is_verification_key(key: str) -> bool:
    return any(pattern.fullmatch(key) for pattern in (_ACCEPTANCE_KEY, _REJECTION_KEY, _GENERIC_KEY))


class VerificationColumns:
    """`reviewer_columns` are further boolean columns, in which an empty cell does not reject a row."""

    def __init__(
        self, table: Table, rows: list[Row], class_column: int | None, reviewer_columns: Sequence[int]
    ) -> None:
        self._table = table
        values = {
            column: collect_values(rows, column) - MISSING
            for column, key in enumerate(table.keys)
            if column != class_column and is_verification_key(key)
        }
        nonempty = [column for column in values if values[column]]
        self.columns = [column for column in nonempty if not _GENERIC_KEY.fullmatch(table.keys[column])] or [
            column
            for column in nonempty
            if any(
                normalize_column_name(value) in _STATUS_WORDS or value.casefold() in FALSE_VALUES
                for value in values[column]
            )
        ]
        needs_acceptance = any(not _REJECTION_KEY.fullmatch(table.keys[column]) for column in self.columns)
        self._default = Status.UNCERTAIN if needs_acceptance else Status.ACCEPTED
        self.columns += reviewer_columns

    def read_status(self, row: Row) -> Status:
        """A row that was not reviewed, or on which reviewers disagree, is uncertain."""
        statuses = {self._parse_cell(row, column) for column in self.columns} - {None}
        return Status.UNCERTAIN if len(statuses) > 1 else next(iter(statuses), None) or self._default

    def _parse_cell(self, row: Row, column: int) -> Status | None:
        cell, key = self._table.get_text(row, column), self._table.keys[column]
        if cell in MISSING:
            return None
        if status := Status.UNCERTAIN if "?" in cell else _STATUS_WORDS.get(normalize_column_name(cell)):
            return status
        value, name = cell.casefold(), quote_text(self._table.header.cells[column])
        if _REJECTION_KEY.fullmatch(key) and value in {*TRUE_VALUES, *FALSE_VALUES, "x"}:
            return Status.ACCEPTED if value in FALSE_VALUES else Status.REJECTED
        if value in TRUE_VALUES:
            return Status.ACCEPTED
        if value in FALSE_VALUES and not _GENERIC_KEY.fullmatch(key):
            return Status.REJECTED
        hint = "write 'accepted', 'rejected' or 'unsure', or rename the column to 'notes' if it is not a review"
        raise self._table.build_error(row, f"{quote_text(cell)} in column {name} may or may not reject the row; {hint}")
