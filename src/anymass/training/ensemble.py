"""Training the default classifier: boosted trees and a network in each fold, and their blend."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np

from anymass.arrays import Bools, Floats
from anymass.events.dataset import Events
from anymass.events.folds import FOLD_COUNT, assign_fold
from anymass.model.ensemble import Ensemble, make_learner_inputs
from anymass.model.forest import Forest
from anymass.model.network import InputScaling, Network
from anymass.progress import Progress
from anymass.threads import get_thread_count
from anymass.training.balance import compute_training_weights
from anymass.training.crossfit import FoldSplit, cross_fit
from anymass.training.scaling import find_mass_scaled_features, fit_scaling, smear_mass
from anymass.training.task import TrainingTask, compute_cross_entropy

LearnerKind = Literal["auto", "bdt", "nn"]
LEARNER_KINDS = get_args(LearnerKind)

_TREE_SHARES = np.linspace(0.05, 0.95, 19).round(2).tolist()
"""The candidate blends. All contain the network, whose continuous output prevents tied scores."""


def fit_ensemble(
    events: Events,
    *,
    kind: LearnerKind,
    use_mass: bool,
    scaled: Bools | None,
    seed: int,
    progress: Progress,
) -> Ensemble:
    """Train every fold. `scaled` marks the features to divide by the mass; None infers them."""
    weight = compute_training_weights(events)
    if not use_mass:
        scaled = np.zeros(len(events.inputs.features), bool)
    elif scaled is None:
        scaled = find_mass_scaled_features(events.inputs, weight)
    rng = np.random.default_rng(seed)
    mass_input = smear_mass(events.mass, events.is_signal, rng) if use_mass else None
    matrix = make_learner_inputs(events.inputs, scaled, mass_input)

    scaling = fit_scaling(matrix, weight) if kind != "bdt" else None
    learners: dict[str, Callable[[FoldSplit], Any]] = {}
    if scaling:
        learners["nn"] = _make_network_learner(events, matrix, scaling)
    if kind != "nn":
        learners["bdt"] = _make_tree_learner(events, matrix, weight)
    results = cross_fit(list(learners.values()), events, seed, progress)
    fitted = dict(zip(learners, results, strict=True))
    ensemble = Ensemble(
        use_mass=use_mass,
        scaled=scaled,
        forests=fitted.get("bdt", ()),
        scaling=scaling,
        networks=fitted.get("nn", ()),
        tree_share={"bdt": 1.0, "nn": 0.0, "auto": 0.5}[kind],
    )
    return _optimize_blend(ensemble, events, weight) if kind == "auto" else ensemble


def _make_task(events: Events, split: FoldSplit) -> TrainingTask:
    # Split before balancing, or held-out events would shape the training weights.
    rows, is_validation = split.rows, split.is_validation
    weight = np.zeros(len(events))
    weight[rows] = compute_training_weights(events, rows)
    if is_validation.all() or not is_validation.any():
        return TrainingTask(events.is_signal, weight, rows, rows, split.seed)
    return TrainingTask(
        events.is_signal, weight, rows[~is_validation], rows[is_validation], split.seed
    )


def _make_network_learner(
    events: Events, matrix: Floats, scaling: InputScaling
) -> Callable[[FoldSplit], Network]:
    from anymass.training.networks import train_network

    scaled_rows = np.ascontiguousarray(scaling(matrix).T)
    return lambda split: train_network(scaled_rows, _make_task(events, split))


def _make_tree_learner(
    events: Events, matrix: Floats, weight: Floats
) -> Callable[[FoldSplit], Forest]:
    from anymass.training import trees

    candidates = trees.find_split_candidates(matrix, weight)
    bin_indices = trees.compute_bin_indices(matrix, candidates)
    thread_count = max(1, get_thread_count() // FOLD_COUNT)
    return lambda split: trees.to_forest(
        trees.train_booster(bin_indices, _make_task(events, split), thread_count), candidates
    )


def _optimize_blend(ensemble: Ensemble, events: Events, weight: Floats) -> Ensemble:
    """Return `ensemble` with the `tree_share` that minimises the out-of-fold cross-entropy."""
    tree_logit, network_logit = (
        learner.compute_logit(events.inputs, assign_fold(events.event_id))
        for learner in (
            replace(ensemble, networks=(), scaling=None, tree_share=1),
            replace(ensemble, forests=(), tree_share=0),
        )
    )

    def compute_loss(tree_share: float) -> float:
        logit = tree_share * tree_logit + (1 - tree_share) * network_logit
        return compute_cross_entropy(logit, events.is_signal, weight)

    return replace(ensemble, tree_share=min(_TREE_SHARES, key=compute_loss))
