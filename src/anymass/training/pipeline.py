"""From validated events to a `Model`: the steps that the estimator and `anymass.run` share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anymass.arrays import Bools
from anymass.decorrelation.fit import fit_conditional_cdf
from anymass.decorrelation.support import measure_cut_support
from anymass.errors import InputError, format_name_suggestion
from anymass.events.dataset import Events
from anymass.events.duplicates import compute_design_effect
from anymass.events.folds import assign_fold
from anymass.events.units import compute_magnitude_ranges
from anymass.events.weights import compute_relative_weights
from anymass.model.columns import InputColumns
from anymass.model.domain import measure_domain
from anymass.model.model import Model
from anymass.model.near_copies import EventKey, make_event_keys
from anymass.progress import Progress, ignore_progress
from anymass.training.ensemble import LEARNER_KINDS, LearnerKind, fit_ensemble
from anymass.training.rescoring import rescore_background


def train_model(
    events: Events,
    columns: InputColumns,
    *,
    kind: LearnerKind,
    use_mass: bool,
    scale_with_mass: Sequence[str] | None,
    random_state: np.random.RandomState,
    is_background_data: bool = False,
    progress: Progress = ignore_progress,
) -> Model:
    """Train the folds, then fit F(score | mass) to the background's out-of-fold scores.

    If `is_background_data`, the background may hold a signal, which F must not absorb.
    """
    if kind not in LEARNER_KINDS:
        choices = ", ".join(map(repr, LEARNER_KINDS))
        raise InputError(f"model is {kind!r}; it must be one of {choices}.")
    ensemble = fit_ensemble(
        events,
        kind=kind,
        use_mass=use_mass,
        scaled=_get_scaled_mask(scale_with_mass, columns, use_mass),
        seed=random_state.randint(2**31),
        progress=progress,
    )
    background = events.take_rows(~events.is_signal)
    logit = ensemble.compute_logit(background.inputs, assign_fold(background.event_id))
    signal_mass = events.mass[events.is_signal]
    relative_weight = compute_relative_weights(background.mass, background.weight)
    cdf = fit_conditional_cdf(
        logit,
        background.mass,
        background.weight,
        signal_mass,
        reference=rescore_background(ensemble, background, logit),
        design_effect=compute_design_effect(logit, relative_weight, background.event_id),
        is_stiff=is_background_data,
    )
    support = measure_cut_support(
        cdf(logit, background.mass),
        logit,
        background.inputs.features,
        relative_weight,
    )
    columns = replace(columns, ranges=compute_magnitude_ranges(events.inputs))
    event_keys: tuple[EventKey, ...] = ()
    if columns.event_id is None:
        event_keys = make_event_keys(events.inputs, events.event_id, ensemble.scaled)
    domain = measure_domain(events.inputs)
    return Model(columns, ensemble, cdf, support, domain=domain, event_keys=event_keys)


def _get_scaled_mask(
    names: Sequence[str] | None, columns: InputColumns, use_mass: bool
) -> Bools | None:
    if names is None:
        return None
    if names and not use_mass:
        raise InputError("scale_with_mass divides features by the mass, but use_mass is off.")
    for name in names:
        if name not in columns.features:
            raise InputError(
                f"scale_with_mass names {name!r}, which the list of features lacks; "
                + format_name_suggestion(name, columns.features)
            )
    return np.array([name in names for name in columns.features], bool)
