"""`anymass.flatten`: a flat cut for a score that the user's files already hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from anymass.arrays import Bools, Floats
from anymass.atomic_write import stage_output
from anymass.estimators.flat_score import FlatScore, fit_flat_score
from anymass.events.conversion import to_numbers
from anymass.expressions.definitions import ColumnDefinitions
from anymass.io.locations import Source, locate_files
from anymass.io.selection import find_expressions, iterate_selected_batches
from anymass.io.source import EventTable
from anymass.progress import Progress, ignore_progress
from anymass.report.results import FlattenMetrics
from anymass.report.summary import Summarizable, Summary
from anymass.workflows.input_checks import identify_table, reject_repeated_events
from anymass.workflows.outputs import OutputPath
from anymass.workflows.run import list_closure_verdicts


@dataclass(frozen=True, eq=False, repr=False)
class FlattenResult(Summarizable, FlattenMetrics):
    """The fitted `flat_score`, and an attribute for each key of `flatten.json`.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.flatten("background.parquet", score="pt_1", mass="mass")
    >>> low, high = result.flat_score.threshold([2000, 4000], background_efficiency=0.1)
    >>> round(high / low)  # pt_1 is proportional to the mass.
    2
    """

    flat_score: FlatScore = field(repr=False)

    def make_summary(self) -> Summary:
        return Summary(
            verdicts=list_closure_verdicts(self.closure),
            has_failed=any(test.verdict == "failed" for test in self.closure),
            lines=[f"Note: {note}" for note in self.notes],
        )

    def save(self, output_directory: OutputPath, *, progress: Progress = ignore_progress) -> None:
        """Write flat.json, flatten.html, flatten.json and plots/. It needs the `export` extra."""
        from anymass.report.page import write_flatten_report

        with stage_output(Path(output_directory)) as temporary_directory:
            self.flat_score.export(temporary_directory / "flat.json")
            write_flatten_report(self, temporary_directory, progress)


def flatten(
    files: Source | Sequence[Source],
    *,
    score: str,
    mass: str,
    weight: str | None = None,
    preselection: str | None = None,
    signal: Source | Sequence[Source] = (),
    progress: Progress = ignore_progress,
) -> FlattenResult:
    """Fit the flat score of an existing classifier, and run the closure test.

    Parameters
    ----------
    files : path, table, or a list of them
        Background events that the classifier was not trained on.
    score, mass, weight, preselection : str
        Columns or expressions. The score is higher for signal, on any scale.
    signal : path, table, or a list of them, optional
        Signal events, whose masses show where the fit must resolve narrow structure.
    progress : callable, optional
        As for `run`.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.flatten("background.parquet", score="pt_1", mass="mass", weight="weight")
    >>> result.closure[0].verdict, result.fixed[0].verdict
    ('passed', 'failed')
    """
    scores, masses, weights = _read_columns(
        files, [score, mass, weight or "1"], preselection, progress
    )
    has_signal = not isinstance(signal, list | tuple) or len(signal) > 0
    signal_mass = _read_columns(signal, [mass], preselection, progress)[0] if has_signal else None
    flat_score = fit_flat_score(scores, masses, weights, signal_mass=signal_mass)
    notes = [flat_score.support.describe_ties(t.background_efficiency) for t in flat_score.closure]
    notes += [
        _describe_dropped_events(np.isnan(scores), f"the score {score!r} is NaN"),
        _describe_dropped_events(
            ~np.isnan(scores) & ~np.isfinite(masses), f"the mass {mass!r} is NaN or infinite"
        ),
    ]
    return FlattenResult(
        score=score,
        mass=mass,
        closure=flat_score.closure,
        fixed=flat_score.fixed_cut_closure,
        smallest_efficiency=flat_score.support.smallest_efficiency,
        notes=[note for note in notes if note],
        flat_score=flat_score,
    )


def _describe_dropped_events(is_dropped: Bools, cause: str) -> str | None:
    if not is_dropped.any():
        return None
    return (
        f"{is_dropped.sum():,} of the {len(is_dropped):,} events ({is_dropped.mean():.1%}) were "
        f"left out, because {cause}. They pass no cut, and the efficiencies refer to the others."
    )


def _read_columns(
    sources: Source | Sequence[Source], names: list[str], selection: str | None, progress: Progress
) -> Floats:
    """Return one row for each of `names`, with the events that pass `selection`."""
    locations, selections = locate_files(sources), [selection] if selection else []
    texts = [*names, *selections]
    definitions = ColumnDefinitions(tuple(find_expressions(texts, locations[0]).items()))
    batches = [np.empty((len(names), 0))]
    required_columns = definitions.get_required_columns(texts)
    tables = [EventTable(location, required_columns) for location in locations]
    reject_repeated_events(list(map(identify_table, tables)))
    for table in progress(tables, "Reading", len(tables)):
        for batch in iterate_selected_batches(table, definitions, names, selections):
            batches.append(np.array([to_numbers(batch[name], repr(name)) for name in names]))
    return np.concatenate(batches, axis=1)
