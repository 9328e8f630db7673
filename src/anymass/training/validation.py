"""The validation of training events that the estimators and the commands share."""

from collections.abc import Sequence

import numpy as np

from anymass.arrays import Bools, Floats, Ids
from anymass.errors import InputError
from anymass.events.dataset import Events, SampleEvents
from anymass.events.folds import FOLD_COUNT, assign_fold
from anymass.events.units import reject_sentinel_mass
from anymass.model.columns import InputColumns
from anymass.training.leaks import reject_leaking_features
from anymass.training.sample_checks import reject_mixed_units, reject_shared_events

MIN_EVENTS_PER_CLASS = 100
"""With fewer, a command stops. An estimator only warns, because scikit-learn expects it to fit."""

_MIN_EVENTS_FOR_OVERLAP_CHECK = 50


def get_trainable_mask(mass: Floats, weight: Floats) -> Bools:
    """Return which events have a mass and a non-zero weight. Training ignores all others."""
    return np.isfinite(mass) & (weight != 0)


def validate_events(
    events: Events,
    samples: Sequence[SampleEvents],
    columns: InputColumns,
    trusted_features: Sequence[str],
) -> Events:
    """Return the trainable `events`, or raise an `InputError` that names the cause.

    `samples` holds the same events by origin, and may also hold data, which must share no events
    with them. The checks that need statistics are skipped where `describe_small_class` applies.
    """
    if (is_invalid := ~np.isfinite(events.weight)).any():
        raise InputError(f"{is_invalid.sum():,} of the weights are NaN or infinite.")
    is_trainable = get_trainable_mask(events.mass, events.weight)
    for name, mask in events.class_masks.items():
        _validate_class(name, events.weight[mask], is_trainable[mask])
    events = events.take_rows(is_trainable)
    simulated = [sample for sample in samples if sample.kind != "data"]
    for sample in simulated:
        mass = sample.inputs.mass[sample.weight != 0]
        reject_sentinel_mass(mass, f"the sample {sample.name!r}")
    is_large_enough = describe_small_class(events) is None
    if is_large_enough:
        reject_mixed_units(simulated, columns.input_names)
        reject_shared_events(samples, has_event_id=columns.event_id is not None)
    if len(events) >= _MIN_EVENTS_FOR_OVERLAP_CHECK:
        _validate_overlap(events.mass[events.is_signal], events.mass[~events.is_signal])
    for name, mask in events.class_masks.items():
        _validate_folds(name, events.event_id[mask])
    if is_large_enough:
        reject_leaking_features(events, columns.features, trusted_features)
    return events


def describe_small_class(events: Events) -> str | None:
    """Return a message if a class has fewer than `MIN_EVENTS_PER_CLASS` events."""
    for name, mask in events.class_masks.items():
        if (count := mask.sum()) < MIN_EVENTS_PER_CLASS:
            return (
                f"Too few events: the {name} has {count} with a mass and a weight, and a useful "
                f"classifier needs at least {MIN_EVENTS_PER_CLASS} of each class."
            )
    return None


def _validate_class(name: str, weight: Floats, is_trainable: Bools) -> None:
    if not is_trainable.any():
        cause = "it has no events"
        if len(weight):
            cause = "no event has a mass" if weight.any() else "all its weights are zero"
        raise InputError(f"There is only one class. Training needs {name} too, but {cause}.")
    if (total := weight[is_trainable].sum()) <= 0:
        sign = "negative" if total else "zero"
        raise InputError(
            f"The {name} has a {sign} total weight ({total:.3g}); it must be positive."
        )


def _validate_overlap(signal: Floats, background: Floats) -> None:
    low, high = (
        np.maximum(signal.min(), background.min()),
        np.minimum(signal.max(), background.max()),
    )
    # A few outliers in the other class's range do not count as an overlap.
    if low > high or any(
        ((low <= mass) & (mass <= high)).sum() < min(10, len(mass) // 50)
        for mass in (signal, background)
    ):
        raise InputError(
            "Signal and background have too little overlap in mass: the signal spans "
            f"{signal.min():.4g} to {signal.max():.4g}, and the background {background.min():.4g} "
            f"to {background.max():.4g}. Are they in the same unit?"
        )


def _validate_folds(name: str, event_id: Ids) -> None:
    fraction = np.bincount(assign_fold(event_id), minlength=FOLD_COUNT).max() / len(event_id)
    # Distinct ids put half of 100 events in one fold with a probability below 10⁻⁹.
    if len(event_id) >= 20 and fraction > (0.5 if len(event_id) >= 100 else 0.9):
        raise InputError(
            f"The event ids put {fraction:.0%} of the {name} in one fold: its {len(event_id):,} "
            f"events have {len(np.unique(event_id)):,} distinct ids. Give an event id column that "
            "differs from event to event."
        )
