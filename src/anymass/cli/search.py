"""`anymass search`."""

from pathlib import Path
from typing import Any

import click

import anymass
from anymass.cli.options import (
    add_output_directory_option,
)
from anymass.cli.terminal import print_summary, show_progress
from anymass.workflows.outputs import MODEL_FILE_NAME


@click.command("search")
@click.argument("config", type=click.Path(path_type=Path))
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A trained model.  [default: DIR/model.anymass, trained unless it is up to date]",
)
@click.option("--unblind", is_flag=True, help="Look at the data in the signal categories.")
@click.option("--ignore-checks", is_flag=True, help="Unblind although a check on the data fails.")
@add_output_directory_option("search.html, search.json, plots/ and workspaces/")
def search_command(config: Path, model: Path | None, output: Path, **options: Any) -> None:
    """Set limits and scan for bumps. It is blind by default."""
    model_path = model or output / MODEL_FILE_NAME
    existing_model = model_path if model or model_path.exists() else None
    result = anymass.search(
        config, model=existing_model, retrain=model is None, progress=show_progress, **options
    )
    result.save(output, progress=show_progress)
    print_summary(
        result,
        f"Model:  {model_path} ({'trained' if result.is_model_new else 'reused'})",
        f"Report: {output / 'search.html'}",
    )
