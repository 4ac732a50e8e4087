"""Show the length, format, start time and site of recordings."""

import argparse
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ssed.cli.options import add_clock_arguments
from ssed.errors import InputError, format_error

if TYPE_CHECKING:
    from ssed.audio import AudioInfo

logger = logging.getLogger(__name__)

NUMERIC_COLUMNS = ("duration", "sample_rate", "channels", "latitude", "longitude")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="+", type=Path, metavar="AUDIO", help="recordings, or directories of them")
    parser.add_argument("--json", action="store_true", help="print a JSON list instead of the table")
    add_clock_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ssed.audio import Clock, find_audio, probe

    clock = Clock(args.timezone, args.deployments)
    infos, failures = [], []

    def report_error(error: InputError | OSError) -> None:
        failures.append(error)
        logger.error("error: %s", format_error(error))

    for argument in args.audio:
        paths = list(find_audio(argument, report_error)) if argument.is_dir() else [argument]
        if not paths:
            report_error(InputError(argument, "holds no recordings"))
        for path in paths:
            try:
                infos.append(probe(path, clock))
            except (InputError, OSError) as error:
                report_error(error)
                continue
            for warning in infos[-1].warnings:
                logger.warning("warning: %s: %s", path, warning)

    records = [_build_record(info) for info in infos]
    if args.json:
        print(json.dumps(records, indent=2))
    elif records:
        print("\n".join(_format_table(records)))
        hours = sum(info.duration for info in infos) / 3600
        logger.info("%s recording%s, %.2f hours", f"{len(infos):,}", "s" * (len(infos) > 1), hours)
    return 0 if not failures else 1 if infos else 2


def _build_record(info: AudioInfo) -> dict[str, object]:
    return {
        "path": str(info.path),
        "duration": info.duration,
        "sample_rate": info.sample_rate,
        "channels": info.channels,
        "start": info.start.isoformat() if info.start else None,
        "site": info.site,
        "latitude": info.latitude,
        "longitude": info.longitude,
        "frames": info.frames,
        "warnings": list(info.warnings),
    }


def _format_table(records: list[dict[str, object]]) -> Iterator[str]:
    optional_names = [
        name for name in ("site", "latitude", "longitude") if any(row[name] is not None for row in records)
    ]
    columns = []
    for name in ("path", "duration", "sample_rate", "channels", "start", *optional_names):
        cells = [name, *(_format_cell(name, row[name]) for row in records)]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if name in NUMERIC_COLUMNS else cell.ljust(width) for cell in cells])
    return ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _format_cell(name: str, value: object) -> str:
    text = "unknown" if value is None else f"{value:.3f}" if name == "duration" else str(value)
    return text if text.isprintable() else ascii(text)[1:-1]
