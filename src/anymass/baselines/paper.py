"""The learners and the training weights of arXiv:2503.20926, as the paper describes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.events.dataset import Events
from anymass.events.folds import score_by_fold
from anymass.events.histograms import group_adjacent_bins
from anymass.events.inputs import Inputs
from anymass.model.forest import Forest
from anymass.model.network import MAX_KNOT_MAGNITUDE, InputScaling, Network
from anymass.stats.roc import compute_auc
from anymass.training.crossfit import FoldSplit, cross_fit
from anymass.training.task import TrainingTask

SEED_COUNT = 5
"""The number of times that each network is trained."""

_MASS_BIN_COUNT, _MIN_EVENTS_PER_BIN = 28, 100


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The `events` of one training, the mask of its validation set, and its random `seed`."""

    events: Events
    is_validation: Bools
    seed: int

    def take_rows(self, rows: Bools | Ints) -> TrainingSet:
        """Return the events that a mask or an index array selects."""
        return TrainingSet(self.events.take_rows(rows), self.is_validation[rows], self.seed)

    def make_task(self, weight: Floats) -> TrainingTask:
        """Return the task of training on these events with `weight`."""
        rows = np.flatnonzero(~self.is_validation), np.flatnonzero(self.is_validation)
        return TrainingTask(self.events.is_signal, weight, *rows, self.seed)


class Scorer(Protocol):
    def __call__(self, inputs: Inputs, hypothesis: Floats | float) -> Floats:
        """Return a score that is higher for signal whose true mass is `hypothesis`."""


class FoldScorer(Protocol):
    def __call__(self, inputs: Inputs, fold: Ints, hypothesis: Floats | float) -> Floats:
        """Return the score for `hypothesis` from the model of each event's `fold`."""


@dataclass(frozen=True, eq=False)
class FittedLearner:
    """A forest, or a network with the scaling of its inputs."""

    learner: Forest | Network
    scaling: InputScaling | None = None

    def compute_logit(self, inputs: Floats) -> Floats:
        """Return each event's logit. `inputs` has shape (input count, event count)."""
        return self.learner.compute_logit(self.scaling(inputs) if self.scaling else inputs)


type TrainLearner = Callable[[Floats, TrainingTask], FittedLearner]


@dataclass(frozen=True, eq=False)
class UnspecificScorer:
    """The `Scorer` of the μBDT or the μNN, which ignores the hypothesis."""

    learnt: FittedLearner
    use_mass: bool

    def __call__(self, inputs: Inputs, hypothesis: Floats | float) -> Floats:
        return self.learnt.compute_logit(inputs.to_matrix(include_mass=self.use_mass))


@dataclass(frozen=True, eq=False)
class CrossFittedScorer:
    """A `FoldScorer` with one `Scorer` for each fold."""

    scorers: tuple[Scorer, ...]

    def __call__(self, inputs: Inputs, fold: Ints, hypothesis: Floats | float) -> Floats:
        hypotheses = hypothesis if isinstance(hypothesis, np.ndarray) else None
        return score_by_fold(
            fold,
            lambda fold_index, rows: self.scorers[fold_index](
                inputs.take_rows(rows), hypothesis if hypotheses is None else hypotheses[rows]
            ),
        )


def cross_fit_scorer(
    train_scorer: Callable[[TrainingSet], Scorer], events: Events, seed: int
) -> CrossFittedScorer:
    """Call `train_scorer` for each fold, on the events that the default classifier would use."""

    def train_fold(split: FoldSplit) -> Scorer:
        fold_events = events.take_rows(split.rows)
        return train_scorer(TrainingSet(fold_events, split.is_validation, split.seed))

    return CrossFittedScorer(*cross_fit([train_fold], events, seed))


def train_unspecific(
    training_set: TrainingSet, train_learner: TrainLearner, use_mass: bool = True
) -> UnspecificScorer:
    """Train the μBDT with `train_paper_bdt`, or the μNN with `train_paper_network`."""
    matrix = training_set.events.inputs.to_matrix(include_mass=use_mass)
    task = training_set.make_task(compute_binned_weights(training_set.events))
    return UnspecificScorer(train_learner(matrix, task), use_mass)


def train_paper_bdt(inputs: Floats, task: TrainingTask) -> FittedLearner:
    """Train the paper's BDT on `inputs` of shape (input count, event count).

    One training suffices, because XGBoost is deterministic with the paper's settings.
    """
    from anymass.training import trees

    candidates = trees.find_split_candidates(inputs[:, task.training], task.weight[task.training])
    bin_indices = trees.compute_bin_indices(inputs, candidates)
    booster = trees.train_booster(bin_indices, task, thread_count=1, config=trees.PAPER_CONFIG)
    return FittedLearner(trees.to_forest(booster, candidates))


def train_paper_network(
    inputs: Floats, task: TrainingTask, tries: int = SEED_COUNT
) -> FittedLearner:
    """Train the paper's network with `tries` seeds, and return the one of best validation AUC.

    `inputs` has shape (input count, event count), and is standardised here.
    """
    from anymass.training.networks import PAPER_CONFIG, train_network

    scaling = _fit_standard_scaling(inputs[:, task.training], task.weight[task.training])
    scaled_inputs = scaling(inputs)
    scaled_rows = np.ascontiguousarray(scaled_inputs.T)
    networks = [
        train_network(scaled_rows, replace(task, seed=task.seed + seed_offset), PAPER_CONFIG)
        for seed_offset in range(tries)
    ]

    def compute_validation_auc(network: Network) -> float:
        logit = network.compute_logit(scaled_inputs[:, task.validation])
        is_signal, weight = task.is_signal[task.validation], task.weight[task.validation]
        return compute_auc(logit, is_signal, weight).value

    return FittedLearner(max(networks, key=compute_validation_auc), scaling)


def compute_binned_weights(events: Events) -> Floats:
    """Return weights that sum to 1 for each class in each of 28 equal-width mass bins.

    The bins span the mass range that the classes share. A bin with fewer than 100 events of either
    class is merged with its neighbours.
    """
    mass, is_signal = events.mass, events.is_signal
    low = max(mass[is_signal].min(), mass[~is_signal].min())
    high = min(mass[is_signal].max(), mass[~is_signal].max())
    inner_edges = np.linspace(low, high, _MASS_BIN_COUNT + 1)[1:-1]
    bin_index = np.searchsorted(inner_edges, mass, side="right")
    counts = np.bincount(2 * bin_index + is_signal, minlength=2 * _MASS_BIN_COUNT).reshape(-1, 2)
    merged_index = group_adjacent_bins(counts, lambda total: total.min() >= _MIN_EVENTS_PER_BIN)
    group_index = 2 * merged_index[bin_index] + is_signal
    return equalize_group_totals(equalize_signal_points(events), group_index)


def equalize_signal_points(events: Events) -> Floats:
    """Return |weight|, scaled to an equal total for each signal point and to 1 for each class."""
    group_index = np.where(events.is_signal, events.signal_point - events.signal_point.min() + 1, 0)
    return equalize_group_totals(
        equalize_group_totals(np.abs(events.weight), group_index), events.is_signal.astype(int)
    )


def equalize_group_totals(weight: Floats, group_index: Ints) -> Floats:
    """Return `weight` scaled to sum to 1 over the events of each `group_index`."""
    return weight / np.bincount(group_index, weight)[group_index]


def _fit_standard_scaling(inputs: Floats, weight: Floats) -> InputScaling:
    """Return the map (x − mean) / σ of each input, clipped to the range of its finite values."""
    knots, levels = np.zeros((2, len(inputs), 2), np.float32)
    for input_index, column in enumerate(inputs.astype(float)):
        if (is_finite := np.abs(column) < MAX_KNOT_MAGNITUDE).any():
            values, finite_weight = column[is_finite], weight[is_finite]
            mean = np.average(values, weights=finite_weight)
            std = np.sqrt(np.average((values - mean) ** 2, weights=finite_weight)) or 1.0
            knots[input_index] = values.min(), values.max()
            levels[input_index] = (knots[input_index] - mean) / std
    return InputScaling(knots, levels, np.isnan(inputs).max(axis=1))
