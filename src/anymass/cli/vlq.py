"""`anymass vlq`."""

import re
from pathlib import Path
from typing import Any

import click

from anymass.atomic_write import reject_existing_output, stage_output, validate_suffix
from anymass.cli.options import output_file, output_folder
from anymass.cli.terminal import show_progress
from anymass.errors import require_extra
from anymass.vlq.benchmark import TRUE_MASSES


@click.group()
def vlq() -> None:
    """The paper's benchmark: a single vector-like T quark at the HL-LHC."""


def _masses(context: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    if text is None:
        return list(TRUE_MASSES)
    whole = click.IntRange(500, 8000)
    return [whole(word, option, context) for word in text.split(",")]


def _job(context: click.Context, option: click.Parameter, text: str) -> slice:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter(f"{text!r} is not K/N with K from 1 to N.")
    return slice(int(found[1]) - 1, None, int(found[2]))


@vlq.command(context_settings={"show_default": True})
@output_folder("the Delphes files")
@click.option(
    "--masses",
    callback=_masses,
    metavar="A,B,C",
    help="T's masses in GeV.  [default: the paper's 28]",
)
@click.option("--signal-events", default=20_000, type=click.IntRange(0), help="For each mass.")
@click.option(
    "--background-events",
    default=1_000_000,
    type=click.IntRange(0),
    help="In all, or for each slice.",
)
@click.option(
    "--background",
    "form",
    default="sampler",
    type=click.Choice(["sampler", "sliced", "inclusive"]),
    help="The last two use MadEvent, and need a cluster.",
)
@click.option("--seed", default=0, type=click.IntRange(0, 2**16 - 1))
@click.option(
    "--part-size", default=10_000, type=click.IntRange(1, 100_000), help="Events in a file."
)
@click.option(
    "--job",
    default="1/1",
    callback=_job,
    metavar="K/N",
    help="Make the K-th of N shares of the parts.",
)
@click.option(
    "--tools",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Your own MadGraph, Pythia and Delphes. May repeat.",
)
def simulate(
    output: Path,
    masses: list[int],
    signal_events: int,
    background_events: int,
    form: Any,
    seed: int,
    part_size: int,
    job: slice,
    tools: tuple[Path, ...],
) -> None:
    """Simulate signal and background with MadGraph, Pythia and Delphes.

    Run it again to continue after an interruption, or with larger numbers to add events.
    """
    require_extra("simulate", "filelock", "platformdirs")

    from anymass.vlq.record import Sample
    from anymass.vlq.simulation.production import Production, background_samples
    from anymass.vlq.simulation.tools import find_tools

    events = dict.fromkeys(background_samples(form), background_events)
    events |= {Sample(true_mass=mass): signal_events for mass in masses}
    production = Production(find_tools(tools, show_progress), output.resolve(), seed, part_size)
    parts = production.plan(events)[job]
    made = production.make(parts, show_progress)
    click.echo(
        f"Made {made} parts of {part_size:,} events in {output}; {len(parts) - made} were there."
    )


@vlq.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@output_file("The Parquet file to write.")
@click.option(
    "--fat-jets",
    default="FatJet",
    show_default=True,
    metavar="NAME",
    help="The collection of R = 0.8 jets.",
)
@click.option(
    "--true-mass",
    type=click.FloatRange(0, min_open=True),
    metavar="GEV",
    help="Of a signal that others simulated.",
)
@click.option(
    "--cross-section",
    type=click.FloatRange(0, min_open=True),
    metavar="FB",
    help="Of a sample that others simulated.",
)
@click.option("--replace", is_flag=True, help="Overwrite an existing output.")
def reconstruct(files: tuple[str, ...], output: Path, replace: bool, **options: Any) -> None:
    """Preselect and reconstruct the events of Delphes files."""
    validate_suffix(output, "events", ".parquet")
    reject_existing_output(output, replace)

    from anymass.vlq.reconstruct import reconstruct

    provenance = reconstruct(files, output, progress=show_progress, **options)
    click.echo(f"{'':<24}" + "".join(f"{step:>14}" for step in (*provenance["steps"], "yield")))
    for name, sample in provenance["samples"].items():
        counts = "".join(f"{count:>14,}" for count in sample["events"])
        click.echo(f"{name:<24}{counts}{sample['yields'][-1]:>14.4g}")


@vlq.command()
@output_folder("reproduce.html, reproduce.json and plots/")
def reproduce(output: Path) -> None:
    """Run the paper's recipe on the shipped events, and test each of its claims."""
    from anymass.vlq.paper.reproduce import reproduce

    with stage_output(output) as draft:
        found = reproduce(draft, show_progress)
    for claim in found.claims:
        click.echo(f"{claim.verdict:<14}{claim.source:<7}{claim.text} {claim.figure}")
    click.echo(f"Report: {output / 'reproduce.html'}")
