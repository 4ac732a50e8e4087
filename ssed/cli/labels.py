"""Print a label file's events as CSV, or convert it to another format."""

import argparse
import logging
import sys
from contextlib import suppress
from pathlib import Path

from ssed.cli.options import add_clock_arguments
from ssed.errors import InputError
from ssed.labels import Entry, read_labels
from ssed.labels.writers import FORMATS
from ssed.structures.playback import PlaybackMap

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a label file in any supported format")
    parser.add_argument("--format", choices=FORMATS, default="csv", help="the format to write (default: csv)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the output directory, for one file per recording")
    parser.add_argument("--column", metavar="NAME", help="the class column or TextGrid tier (default: detected)")
    parser.add_argument(
        "--audio",
        type=Path,
        metavar="DIR",
        help="the directory of the recordings, to match rows to files and convert clock times to seconds "
        "(default for clock times: the directory of FILE, if it has recordings)",
    )
    add_clock_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ssed.labels.conversion import format_as_one_file, write_files

    entries = read_labels(args.file, args.column)
    if args.audio or any(entry.clock for entry in entries):
        from ssed.audio import Clock
        from ssed.audio.files import is_audio_name
        from ssed.data.annotated import LabelOptions
        from ssed.data.label_matching import resolve_entries

        if args.audio or any(is_audio_name(path.name) for path in args.file.parent.iterdir()):
            options = LabelOptions(column=args.column, clock=Clock(args.timezone, args.deployments))
            entries = resolve_entries(args.file, args.audio or args.file.parent, options)
    needs_audio = args.format == "raven" or any(entry.is_real_time for entry in entries)
    playback_maps = _read_playback_maps(args.file, entries) if needs_audio else {}
    if args.out:
        paths = write_files(args.file, entries, args.format, args.out, playback_maps)
        logger.info("Label files written to %s: %d", args.out, len(paths))
    else:
        sys.stdout.buffer.write(format_as_one_file(args.file, entries, args.format, playback_maps))
        sys.stdout.buffer.flush()
    return 0


def _read_playback_maps(label_file: Path, entries: list[Entry]) -> dict[str, PlaybackMap]:
    """Probe the recordings that are at the paths in `entries`, or in the directory of `label_file`."""
    from ssed.audio import probe
    from ssed.audio.files import is_audio_name
    from ssed.data.file_matching import FileMatcher

    label_file = label_file.absolute()
    matcher = FileMatcher(path for path in label_file.parent.iterdir() if is_audio_name(path.name))
    playback_maps = {}
    for name in {entry.path or entry.file for entry in entries}:
        with suppress(InputError, OSError):  # conversion does not require the audio
            recording: Path | None = label_file.parent / name.replace("\\", "/")
            if not (recording and recording.is_file()):
                matches = matcher.match_names(label_file, [name]) if name else {"": matcher.match_sibling(label_file)}
                recording = matches.get(name)
            if recording:
                playback_maps[name] = probe(recording).playback
    return playback_maps
