"""The summaries of the samples, and the notes that qualify a report's verdicts."""

from collections.abc import Iterator

import numpy as np

from anymass.baselines.paper import equalize_signal_points
from anymass.events.dataset import Events, SampleEvents
from anymass.events.hypotheses import find_uncovered_ranges
from anymass.events.weights import compute_effective_count, compute_relative_weights
from anymass.model.model import Model
from anymass.report.results import SampleSummary
from anymass.stats.closure import EFFICIENCIES
from anymass.stats.roc import Estimate
from anymass.training.validation import get_trainable_mask
from anymass.workflows.model_training import TrainingData


def summarize_sample(sample: SampleEvents) -> SampleSummary:
    is_trainable = get_trainable_mask(sample.inputs.mass, sample.weight)
    mass, weight = sample.inputs.mass[is_trainable], sample.weight[is_trainable]
    relative_weight = compute_relative_weights(mass, weight) if len(mass) else weight
    return SampleSummary(
        name=sample.name,
        kind=sample.kind,
        files=len(sample.files),
        events=len(sample.inputs),
        without_mass=_count_without_mass(sample),
        zero_weight=int((sample.weight == 0).sum()),
        negative_weight=int((sample.weight < 0).sum()),
        total_yield=Estimate(float(weight.sum()), float(np.linalg.norm(weight))),
        effective=compute_effective_count(weight),
        effective_local=compute_effective_count(relative_weight),
    )


def collect_notes(training: TrainingData, model: Model) -> list[str]:
    """Return what a reader should know about the samples before trusting the verdicts."""
    events, samples = training.events, training.samples
    notes = [model.support.describe_ties(efficiency) for efficiency in EFFICIENCIES]
    if training.is_background_data:
        notes.append(
            "There is no background sample, so the classifier was trained against the data. The "
            "signal's efficiency is right only if the simulation models every feature well."
        )
    if count := sum(map(_count_without_mass, samples)):
        notes.append(f"{count:,} events have no mass. They are left out, and score NaN.")
    notes += [f"The sample {s.name!r} has no events." for s in samples if not len(s.inputs)]
    notes += [
        _describe_zero_masses(events),
        _describe_duplicates(events),
        _describe_signal_gaps(events),
        *_describe_range_mismatches(events),
    ]
    for name, mask in events.class_masks.items():
        notes.append(_describe_dominant_weights(name, events.take_rows(mask)))
    for name, values in zip(model.columns.features, events.inputs.features, strict=True):
        if np.isnan(values).all() or (values == values[0]).all():
            notes.append(
                f"The feature {name!r} is {values[0]:g} in every event, so it adds nothing."
            )
    return [note for note in notes if note]


def _count_without_mass(sample: SampleEvents) -> int:
    return int((~np.isfinite(sample.inputs.mass)).sum())


def _describe_zero_masses(events: Events) -> str | None:
    if events.mass.min() != 0 or (fraction := np.mean(events.mass == 0)) <= 0.001:
        return None
    return (
        f"{fraction:.1%} of the events have a mass of exactly 0. If that marks a missing value, "
        "remove them with a preselection."
    )


def _describe_duplicates(events: Events) -> str | None:
    if not (count := len(events) - len(np.unique(events.duplicate_group))):
        return None
    return f"{count:,} rows repeat another row. No model that scores a row has trained on its copy."


def _describe_signal_gaps(events: Events) -> str | None:
    if not (gaps := find_uncovered_ranges(events)):
        return None
    return (
        "The signal's mass points are far apart for their resolution. No point covers masses of "
        f"{', '.join(f'{low:.4g} to {high:.4g}' for low, high in gaps)}, so the classifier may be "
        "weaker there."
    )


def _describe_range_mismatches(events: Events) -> Iterator[str]:
    """Yield a note for each side on which over 5% of one class lies beyond the other's range."""
    for name, other_name, consequence in (
        ("signal", "background", "Nothing keeps the cut flat there"),
        ("background", "signal", "The classifier is not trained there"),
    ):
        mass, other_mass = (events.mass[events.class_masks[key]] for key in (name, other_name))
        for side, bound, is_beyond in (
            ("below", other_mass.min(), np.less),
            ("above", other_mass.max(), np.greater),
        ):
            if (fraction := is_beyond(mass, bound).mean()) > 0.05:
                yield (
                    f"{fraction:.0%} of the {name} events lie {side} a mass of {bound:.4g}, "
                    f"where there is no {other_name}. {consequence}."
                )


def _describe_dominant_weights(name: str, events: Events) -> str | None:
    """Return a note if at most 1% of the events hold half of the weight at fixed mass."""
    weight = equalize_signal_points(events) if name == "signal" else np.abs(events.weight)
    relative_count, absolute_count = (
        int(np.searchsorted(cumulative, cumulative[-1] / 2)) + 1
        for weights in (compute_relative_weights(events.mass, weight), weight)
        for cumulative in [np.sort(weights)[::-1].cumsum()]
    )
    # An extreme weight raises the local mean around itself, so it may show only in the plain sum.
    count = min(relative_count, absolute_count) if absolute_count <= 5 else relative_count
    if count > len(weight) / 100:
        return None
    return f"Only {count:,} of the {len(weight):,} {name} events carry half of its weight."
