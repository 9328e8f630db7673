"""`anymass export`."""

from pathlib import Path

import click

import anymass
from anymass.atomic_write import reject_existing_output, validate_suffix
from anymass.cli.options import add_output_file_option
from anymass.cli.terminal import print_summary
from anymass.workflows.export import EXPORT_FORMATS


@click.command("export")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--to", "format_name", required=True, type=click.Choice(list(EXPORT_FORMATS)))
@add_output_file_option("The .onnx or .json file to write.")
@click.option("--replace", is_flag=True, help="Overwrite an existing output.")
def export_command(model: Path, format_name: str, output: Path, replace: bool) -> None:
    """Write a saved MODEL for another runtime, and check the file in that runtime.

    onnx holds the whole scoring chain. onnx-float32 is the same graph with only float32 inputs and
    outputs, for CMS software. correctionlib holds the flat score and the thresholds.
    """
    validate_suffix(output, "model", EXPORT_FORMATS[format_name].suffix)
    reject_existing_output(output, replace)
    result = anymass.export(model, to=format_name)
    print_summary(result, f"Wrote {result.save(output, replace=replace)}.")
