"""A validator returns a setting's value in its proper type, or raises `ValueError` with what it expects."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

Validator = Callable[[Any], Any]


def suggest_alternatives(name: str, valid: Iterable[str]) -> str:
    """Return the end of a message about an unknown name."""
    by_lower_case = {option.lower(): option for option in valid}
    matches = get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=0)
    return f"the nearest is {by_lower_case[matches[0]]}"


def float_validator(low: float = 0, high: float = math.inf, *, above: bool = False, below: bool = False) -> Validator:
    """`above` and `below` make the bounds exclusive."""
    expected = f"a number {'above' if above else 'of at least'} {low:g}"
    if high < math.inf:
        expected += f" and {'below' if below else 'at most'} {high:g}"

    def validate_float(value: Any) -> float:
        parsed = _parse_float(value)
        if not low <= parsed <= high or (above and parsed == low) or (below and parsed == high):
            raise ValueError(expected)
        return parsed

    return validate_float


def int_validator(low: int = 1, high: int = 10**9) -> Validator:
    def validate_int(value: Any) -> int:
        parsed = _parse_float(value)
        if not low <= parsed <= high or parsed % 1:
            raise ValueError(f"an integer from {low:,} to {high:,}")
        return int(parsed)

    return validate_int


def validate_bool(value: Any) -> bool:
    if not isinstance(value, str | bool) or str(value).lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("true or false")
    return str(value).lower() in ("true", "yes", "on")


def validate_text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("text")
    return value


def choice_validator(*options: str) -> Validator:
    def validate_choice(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in options:
            raise ValueError(f"one of {', '.join(options)}")
        return value.lower()

    return validate_choice


def list_validator(validate_item: Validator, length: int | None = None) -> Validator:
    def validate_list(value: Any) -> list[Any]:
        if not isinstance(value, list | tuple) or length not in (None, len(value)):
            raise ValueError(f"a list{f' of {length}' if length else ''} in square brackets")
        try:
            return [validate_item(item) for item in value]
        except ValueError as error:
            raise ValueError(f"a list in which every item is {error}") from None

    return validate_list


def mapping_validator(validate_value: Validator) -> Validator:
    """The result is a list of pairs, since yacs would treat a mapping as a branch."""
    validate_pairs = list_validator(list_validator(lambda item: item, 2))

    def validate_mapping(value: Any) -> list[list[Any]]:
        try:
            pairs = validate_pairs(list(value.items()) if isinstance(value, dict) else value)
        except ValueError:
            raise ValueError("a mapping, such as {name: value}") from None
        try:
            return [[validate_text(name), validate_value(item)] for name, item in pairs]
        except ValueError as error:
            raise ValueError(f"a mapping in which every value is {error}") from None

    return validate_mapping


def parse_literal(value: Any) -> Any:
    """Infer the type of a value whose validator is not known yet."""
    if isinstance(value, list | tuple):
        return list(map(parse_literal, value))
    if not isinstance(value, str | int | float | None):
        raise ValueError("a number, text, true, false or a list")
    if isinstance(value, str) and not math.isnan(parsed := _parse_float(value)):
        return parsed if parsed % 1 else int(parsed)
    return {"true": True, "false": False, "null": None}.get(str(value).lower(), value)


def _parse_float(value: Any) -> float:
    """Return NaN, which fails every comparison, for anything but a finite number."""
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value) if math.isfinite(float(value)) else math.nan
    return math.nan
