"""`anymass init` and `anymass schema`."""

import json
from pathlib import Path

import click

import anymass
from anymass.atomic_write import reject_existing_output, validate_suffix
from anymass.cli.terminal import print_summary, show_progress
from anymass.workflows.outputs import CONFIG_SUFFIXES


@click.command("init")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "-o",
    "--output",
    default="analysis.yaml",
    show_default=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
)
@click.option("--replace", is_flag=True, help="Overwrite an existing output.")
def init_command(files: tuple[str, ...], output: Path, replace: bool) -> None:
    """Inspect your files, and write a config to start from."""
    validate_suffix(output, "analysis", *CONFIG_SUFFIXES)
    reject_existing_output(output, replace)
    result = anymass.init(files, progress=show_progress)
    result.save(output, replace=replace)
    next_steps = [
        f"These are guesses. Check them in {output}, and then: anymass run {output} -o out"
    ]
    if result.undecided_samples:
        next_steps.insert(
            0,
            f"{output} will not run until you replace each `kind: undecided` with signal, "
            "background or data.",
        )
    print_summary(result, *next_steps)


@click.command("schema")
def schema_command() -> None:
    """Print the config's JSON Schema, for editors."""
    click.echo(json.dumps(anymass.Analysis.model_json_schema(), indent=1))
