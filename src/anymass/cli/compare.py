"""`anymass compare`."""

from pathlib import Path
from typing import Any

import click

import anymass
from anymass.cli.options import (
    add_output_directory_option,
    split_comma_list,
)
from anymass.cli.terminal import print_summary, show_progress


@click.command("compare")
@click.argument("config", type=click.Path(path_type=Path))
@click.option(
    "--methods",
    default="",
    metavar="A,B",
    help="Of mubdt, munn, pnn, balanced-pnn, strongest-pnn, dedicated and cuts.  [default: all]",
)
@click.option(
    "--repeats",
    default=1,
    show_default=True,
    type=click.IntRange(1, 100),
    help="Cross-validations, each with other folds.",
)
@click.option(
    "--half-width",
    type=click.FloatRange(0, min_open=True),
    metavar="MASS",
    help="Of each window.  [default: the signal's central 68%]",
)
@add_output_directory_option("compare.html, compare.json and plots/")
def compare_command(config: Path, methods: str, output: Path, **options: Any) -> None:
    """Compare anymass with pNNs, BDTs and cuts on your events."""
    result = anymass.compare(
        config, methods=split_comma_list(methods), progress=show_progress, **options
    )
    result.save(output, progress=show_progress)
    print_summary(result, f"Report: {output / 'compare.html'}")
