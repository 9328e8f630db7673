"""The options that several commands share."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from anymass.errors import InputError
from anymass.workflows.outputs import validate_output_directory


def add_output_directory_option[Command: Callable[..., Any]](
    contents: str,
) -> Callable[[Command], Command]:
    return click.option(
        "-o",
        "--output",
        required=True,
        type=click.Path(file_okay=False, path_type=Path),
        callback=_validate_writable,
        metavar="DIR",
        help=f"The directory for {contents}.",
    )


def add_output_file_option[Command: Callable[..., Any]](
    help_text: str,
) -> Callable[[Command], Command]:
    path_type = click.Path(path_type=Path)
    return click.option(
        "-o", "--output", required=True, type=path_type, metavar="FILE", help=help_text
    )


def split_comma_list(text: str) -> list[str]:
    """Split `text` at the commas that are not inside brackets."""
    items, depth = [""], 0
    for token in re.split(r"([][(),])", text):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def _validate_writable(context: click.Context, option: click.Parameter, path: Path) -> Path:
    """Reject an output directory before the computation, whose result would otherwise be lost."""
    existing = next(filter(Path.exists, [path.resolve(), *path.resolve().parents]))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise InputError(f"Nothing can be written in {existing}: it is not a writable directory.")
    validate_output_directory(path, context.command.name or "")
    return path
