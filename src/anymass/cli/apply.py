"""`anymass apply`."""

from pathlib import Path
from typing import Any

import click

import anymass
from anymass.atomic_write import validate_suffix
from anymass.cli.options import (
    add_output_file_option,
    split_comma_list,
)
from anymass.cli.terminal import print_summary, show_progress
from anymass.workflows.outputs import SCORED_SUFFIXES


@click.command("apply")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@add_output_file_option("The Parquet or ROOT file to write.")
@click.option("--keep", default="", metavar="A,B*", help="More columns to copy; '*' for all.")
@click.option("--missing", type=float, metavar="VALUE", help="Another sentinel for missing.")
@click.option("--replace", is_flag=True, help="Overwrite an existing output or score column.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def apply_command(
    model: Path,
    files: tuple[str, ...],
    output: Path,
    keep: str,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Score files with a saved MODEL.

    Every row is kept, in order, with the model's inputs, its weight and true mass columns, and the
    new columns score and flat_score.
    """
    if output.suffix.lower() not in SCORED_SUFFIXES:
        validate_suffix(output, "scored", *SCORED_SUFFIXES)
    result = anymass.apply(
        model, files, keep=split_comma_list(keep), progress=show_progress, **options
    )
    print_summary(result.save(output, scheduler=scheduler))
