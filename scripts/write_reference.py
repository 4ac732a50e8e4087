"""Writes docs/reference.md from the commands and the config keys. A test checks that it is up to date."""

import argparse
import json
from importlib import import_module
from pathlib import Path

from ssed.cli import COMMANDS
from ssed.config import KEYS, Key, KeyFlag, get_recipe, has_flag
from ssed.config.defaults import CUSTOM_PREFIX
from ssed.config.keys import AST, LINES, PRETRAINED, SINGLE_PASS, get_model_traits

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """# Reference

`python -m scripts.write_reference` writes this page from the code.

Results go to standard output or to files, and messages to standard error. The exit status is 0 on success,
1 when some inputs failed and the rest were done, 2 when the call cannot run, and 130 after Ctrl-C.
"""
SETTINGS = """## Settings

The default model is `single-pass`, which `ssed train --data DIR` trains. A config gets the classic recipe if it
names a windowed model, or none. A dash marks a key that the model refuses, and "derived" one that
[training](training.md) computes from the data. `lines` counts as single-pass, AST as windowed, and all but
`single-pass` as pretrained. A plugin can [add keys](extending.md#config-keys) under `CUSTOM`.

| Key | Default model | Classic recipe | Only for | Meaning |
|---|---|---|---|---|"""


def build_reference() -> str:
    keys = (
        f"| `{name}` | {_format_defaults(name, key)} | {key.trait or ''} | {key.description} |"
        for name, key in KEYS.items()
        if not name.startswith(CUSTOM_PREFIX)
    )
    return "\n".join([INTRODUCTION, *map(_format_command, COMMANDS), SETTINGS, *keys, ""])


def _format_defaults(name: str, key: Key) -> str:
    """Return the cells of the default model and the classic recipe."""
    cells = []
    for model_name, related_traits in (SINGLE_PASS, {LINES, PRETRAINED}), (KEYS["MODEL.NAME"].default, {AST}):
        recipe = get_recipe(model_name) | {"MODEL.NAME": model_name}
        cell = f"`{json.dumps(recipe.get(name, key.default))}`"
        if name == "MODEL.NUM_CLASSES":
            cell = "derived"
        elif model_name == SINGLE_PASS:
            cell = "derived" if has_flag(name, KeyFlag.DERIVED) else cell
            cell += f"; lines: `{json.dumps(key.trait_defaults[LINES])}`" if LINES in key.trait_defaults else ""
        if key.trait in related_traits:
            cell = f"{'AST' if key.trait == AST else LINES}: {cell}"
        cells.append(cell if key.trait in (None, *get_model_traits(model_name), *related_traits) else "-")
    return " | ".join(cells)


def _format_command(name: str) -> str:
    module, parser = import_module(f"ssed.cli.{name}"), argparse.ArgumentParser(add_help=False)
    module.add_arguments(parser)
    rows = []
    for action in parser._actions:
        value = "" if action.nargs == 0 else str(action.metavar or action.dest.upper())
        cells = f"`{' '.join([*action.option_strings, value]).strip()}`", (action.help or "").replace("%%", "%")
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join([f"## ssed {name}", "", str(module.__doc__), "", "| Argument | Meaning |", "|---|---|", *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(build_reference(), encoding="utf-8")
