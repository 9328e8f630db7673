"""`anymass run` and `anymass demo`."""

from pathlib import Path
from typing import Any

import click

import anymass
from anymass.cli.options import (
    add_output_directory_option,
    split_comma_list,
)
from anymass.cli.terminal import print_summary, show_progress
from anymass.errors import InputError
from anymass.workflows.outputs import MODEL_FILE_NAME

_add_output_option = add_output_directory_option(
    "model.anymass, results.json, report.html and plots/"
)


@click.command("run")
@click.argument("config", nargs=-1, type=click.Path(path_type=Path), metavar="[CONFIG]")
@click.option("--signal", multiple=True, metavar="FILE", help="Signal events. May repeat.")
@click.option("--background", multiple=True, metavar="FILE", help="Background events. May repeat.")
@click.option("--mass", metavar="COLUMN", help="The reconstructed mass.")
@click.option("--features", metavar="A,B,C", help="The columns to learn from.")
@click.option("--weight", metavar="COLUMN", help="The event weight.")
@click.option("--true-mass", metavar="COLUMN", help="The signal's generated mass.")
@click.option("--event-id", metavar="COLUMN", help="Integers that select each event's fold.")
@click.option("--preselection", metavar="EXPRESSION", help="Which events to use.")
@click.option("--missing", type=float, metavar="VALUE", help="A sentinel for missing, as -999.")
@click.option("--model", type=click.Choice(["auto", "bdt", "nn"]), help="[default: auto]")
@click.option("--use-mass/--no-use-mass", default=None, help="Is the mass an input? [default: yes]")
@click.option("--seed", type=int, metavar="N", help="[default: 0]")
@_add_output_option
def run_command(
    config: tuple[Path, ...],
    signal: tuple[str, ...],
    background: tuple[str, ...],
    true_mass: str | None,
    output: Path,
    **flags: Any,
) -> None:
    """Train a classifier, fit its flat cut, test it and write a report.

    Give a YAML CONFIG, or --signal, --background, --mass and --features. Other flags override the
    config. Any COLUMN may be an expression. FILE is ROOT, Parquet, CSV or HDF5: a path, a quoted
    glob, a URL or file.root:tree.
    """
    from anymass.config.schema import Analysis, parse_analysis

    settings = {
        name: split_comma_list(value) if name in ("features", "event_id") else value
        for name, value in flags.items()
        if value is not None
    }
    if len(config) > 1 or (config and (signal or background or true_mass)):
        raise InputError(
            f"Unexpected argument {config[-1]}. Give one config, or --signal and --background "
            "with one FILE each; put a glob in quotes."
        )
    if config:
        analysis = Analysis.from_yaml(config[0], **settings)
    else:
        required: dict[str, Any] = {"signal": signal, "background": background}
        required |= {name: settings.get(name, ()) for name in ("mass", "features")}
        if missing_flags := [f"--{name}" for name, value in required.items() if not value]:
            raise InputError(f"Without a config, run needs {' and '.join(missing_flags)}.")
        samples = _make_samples("signal", signal, true_mass=true_mass)
        samples |= _make_samples("background", background)
        analysis = parse_analysis(settings | {"samples": samples}, "In the flags")
    result = anymass.run(analysis, progress=show_progress)
    result.save(output, progress=show_progress)
    print_summary(result, *_list_output_paths(output))


@click.command("demo")
@_add_output_option
def demo_command(output: Path) -> None:
    """Run on 110,000 simulated events of the paper's benchmark."""
    from anymass.vlq.demo import run_demo

    result = run_demo(output, show_progress)
    click.echo(f"The simulated events and their config are in {output / 'events'}.")
    print_summary(result, *_list_output_paths(output))


def _make_samples(kind: str, patterns: tuple[str, ...], **settings: Any) -> dict[str, Any]:
    """Return one sample for each use of a flag."""
    names = [f"{kind} {number}: {Path(pattern).name}" for number, pattern in enumerate(patterns, 1)]
    return {
        name if len(patterns) > 1 else kind: {"kind": kind, "files": pattern, **settings}
        for name, pattern in zip(names, patterns, strict=True)
    }


def _list_output_paths(output_directory: Path) -> list[str]:
    return [
        f"Model:  {output_directory / MODEL_FILE_NAME}",
        f"Report: {output_directory / 'report.html'}",
    ]
