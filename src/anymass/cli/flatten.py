"""`anymass flatten`."""

from pathlib import Path
from typing import Any

import click

import anymass
from anymass.cli.options import (
    add_output_directory_option,
)
from anymass.cli.terminal import print_summary, show_progress
from anymass.errors import require_extra


@click.command("flatten")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--score", required=True, metavar="COLUMN", help="Higher for signal, on any scale.")
@click.option("--mass", required=True, metavar="COLUMN", help="The reconstructed mass.")
@click.option("--weight", metavar="COLUMN", help="The event weight.")
@click.option("--preselection", metavar="EXPRESSION", help="Which events to use.")
@click.option(
    "--signal", multiple=True, metavar="FILE", help="Shows where the peaks are. May repeat."
)
@add_output_directory_option("flat.json, flatten.html and plots/")
def flatten_command(files: tuple[str, ...], output: Path, **options: Any) -> None:
    """Make any classifier's cut keep the background's shape.

    FILE holds background events that the classifier was not trained on.
    """
    require_extra("export", "correctionlib")
    result = anymass.flatten(files, progress=show_progress, **options)
    result.save(output, progress=show_progress)
    print_summary(
        result, f"correctionlib: {output / 'flat.json'}", f"Report: {output / 'flatten.html'}"
    )
