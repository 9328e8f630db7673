"""Scoring an analysis's samples, their systematic shifts and its data for a search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anymass.arrays import Floats
from anymass.config.schema import Analysis, Shift
from anymass.errors import InputError
from anymass.events.dataset import Events, SampleEvents
from anymass.events.hypotheses import find_hypotheses
from anymass.events.units import validate_units
from anymass.inference.mass_scan import MassScan
from anymass.likelihood.samples import (
    ScoredEvents,
    SignalModel,
    SimulatedSample,
    concatenate_scored_events,
    make_scored_events,
)
from anymass.model.model import Model
from anymass.progress import Progress, ignore_progress
from anymass.workflows.model_training import TrainingData
from anymass.workflows.samples import SampleLoader

_MIN_EVENTS_PER_FILE = 1000
"""In a smaller file, a single unusual event would exceed the tolerated fraction."""


@dataclass(frozen=True, eq=False)
class _ScoredRows:
    """The rows of a sample without their features, since an analysis can have many shifts."""

    mass: Floats
    flat_score: Floats
    weight: Floats
    true_mass: Floats

    def select_events(self, true_mass: float | None = None) -> ScoredEvents:
        rows = slice(None) if true_mass is None else self.true_mass == true_mass
        return make_scored_events(self.mass[rows], self.flat_score[rows], self.weight[rows])


@dataclass(frozen=True, eq=False)
class _ScoredSample:
    """A simulated sample, with its normalisation uncertainties and its (down, up) variations."""

    name: str
    kind: str
    nominal: _ScoredRows
    normalisations: dict[str, float]
    variations: dict[str, tuple[_ScoredRows | None, _ScoredRows]]

    def select_events(self, true_mass: float | None = None) -> SimulatedSample:
        """Return all events, or those of one `true_mass`."""
        variations = {
            name: (down.select_events(true_mass) if down else None, up.select_events(true_mass))
            for name, (down, up) in self.variations.items()
        }
        nominal = self.nominal.select_events(true_mass)
        return SimulatedSample(self.name, nominal, self.normalisations, variations)


def make_mass_scan(
    training: TrainingData, model: Model, *, unblind: bool, progress: Progress = ignore_progress
) -> MassScan:
    """Score the simulated samples, their shifts and the data, and build the background model."""
    loader, analysis = training.loader, training.loader.analysis
    simulated = [s for s in training.samples if analysis.samples[s.name].kind != "data"]
    samples = [
        _score_simulated_sample(loader, model, sample)
        for sample in progress(simulated, "Scoring", len(simulated))
    ]
    data = [_score_rows(model, sample).select_events() for sample in training.data]
    return MassScan(
        _make_signal_models(analysis, training.events, samples),
        [sample.select_events() for sample in samples if sample.kind == "background"],
        concatenate_scored_events(data) if data else None,
        mode=analysis.search.background,
        local_ranges=model.cdf.local_ranges,
        unblind=unblind,
    )


def _score_simulated_sample(
    loader: SampleLoader, model: Model, events: SampleEvents
) -> _ScoredSample:
    """Score a sample, and read and score each of its shifts."""

    def score_shift(shift: Shift) -> _ScoredRows:
        shifted = loader.load_shifted(events.name, shift)
        if model.columns.event_id is None and not np.array_equal(shifted.event_id, events.event_id):
            raise InputError(
                "A shift of the features needs an event_id, or a shifted event would be scored by "
                "a model that was trained on the original."
            )
        return _score_rows(model, shifted)

    uncertainties = {
        name: uncertainty
        for name, uncertainty in loader.analysis.uncertainties.items()
        if uncertainty.applies_to(events.name)
    }
    return _ScoredSample(
        name=events.name,
        kind=events.kind,
        nominal=_score_rows(model, events),
        normalisations={
            name: u.normalisation for name, u in uncertainties.items() if u.normalisation
        },
        variations={
            name: (score_shift(u.down) if u.down else None, score_shift(u.up))
            for name, u in uncertainties.items()
            if u.up
        },
    )


def _make_signal_models(
    analysis: Analysis, events: Events, samples: Sequence[_ScoredSample]
) -> list[SignalModel]:
    """Return the scored signal of each hypothesis in `events`, which were made from `samples`."""
    signals = []
    for hypothesis in find_hypotheses(events):
        if hypothesis.is_scan_segment:
            raise InputError(
                "The true masses are a continuous scan, or have under ten events each, so no "
                "signal has a yield to set a limit on."
            )
        if hypothesis.has_true_mass:
            mass = hypothesis.mass
            parts = [sample for sample in samples if (sample.nominal.true_mass == mass).any()]
            is_whole = all((part.nominal.true_mass == mass).all() for part in parts)
        else:
            mass, is_whole = float(f"{hypothesis.mass:.6g}"), True
            parts = [samples[-1 - events.signal_point[hypothesis.rows[0]]]]
        cross_sections = [analysis.samples[part.name].cross_section for part in parts]
        signals.append(
            SignalModel(
                mass,
                [part.select_events(mass if hypothesis.has_true_mass else None) for part in parts],
                sum(filter(None, cross_sections)) if is_whole and all(cross_sections) else None,
                hypothesis.has_true_mass,
            )
        )
    if len({signal.mass for signal in signals}) < len(signals):
        raise InputError("Two signal samples peak at the same mass. Give each its true_mass.")
    return signals


def _score_rows(model: Model, events: SampleEvents) -> _ScoredRows:
    for file_name, inputs in events.split_by_file():
        validate_units(model.columns.ranges, inputs, model.columns.input_names, file_name)
    _validate_domain(model, events)
    flat_score = model.score_inputs(events.inputs, events.event_id).flat_score
    return _ScoredRows(events.inputs.mass, flat_score, events.weight, events.true_mass)


def _validate_domain(model: Model, events: SampleEvents) -> None:
    """Check each large file, then the whole sample. `MassScan` reports on the masses of data."""
    if not events.weight.all():
        events = events.take_rows(events.weight != 0)
    sources = [file for file in events.split_by_file() if len(file[1]) >= _MIN_EVENTS_PER_FILE]
    for name, inputs in [*sources, (f"the sample {events.name!r}", events.inputs)]:
        model.validate_domain(inputs, name, check_mass=events.kind != "data")
