"""The parameterised network (pNN), which takes the mass hypothesis as an input."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from anymass.arrays import Floats, Ints
from anymass.baselines import paper
from anymass.baselines.paper import FittedLearner, FoldScorer, TrainingSet
from anymass.events.dataset import Events
from anymass.events.inputs import Inputs
from anymass.model.ensemble import Ensemble
from anymass.progress import ignore_progress
from anymass.training.balance import compute_training_weights
from anymass.training.ensemble import fit_ensemble
from anymass.training.scaling import find_mass_scaled_features

Form = Literal["paper", "balanced", "strongest"]
FORMS = get_args(Form)


@dataclass(frozen=True, eq=False)
class ParameterizedScorer:
    """The `Scorer` of a network whose inputs are the features and the hypothesis."""

    learnt: FittedLearner

    def __call__(self, inputs: Inputs, hypothesis: Floats | float) -> Floats:
        return self.learnt.compute_logit(_make_pnn_matrix(inputs, hypothesis))


@dataclass(frozen=True, eq=False)
class StrongestScorer:
    """The `FoldScorer` of the anymass classifier with the hypothesis as an extra feature."""

    ensemble: Ensemble

    def __call__(self, inputs: Inputs, fold: Ints, hypothesis: Floats | float) -> Floats:
        return self.ensemble.compute_logit(_add_hypothesis_features(inputs, hypothesis), fold)


def describe_unsupported(events: Events) -> str | None:
    """Return the reason why no pNN can be trained on `events`, or None if one can."""
    true_mass = events.true_mass[events.is_signal]
    if not np.isfinite(true_mass).all():
        return "it needs the true mass of every signal event"
    return "it needs at least two true masses" if true_mass.min() == true_mass.max() else None


def fit_parameterized(events: Events, form: Form, seed: int) -> FoldScorer:
    """Train a pNN of the given `form` for each fold."""
    if form == "strongest":
        return _train_strongest_pnn(events, seed)
    return paper.cross_fit_scorer(
        partial(train_paper_pnn, balanced=form == "balanced"), events, seed
    )


def train_paper_pnn(
    training_set: TrainingSet, balanced: bool, tries: int = paper.SEED_COUNT
) -> ParameterizedScorer:
    """Train the paper's network with `tries` seeds on the sample from `make_pnn_sample`."""
    inputs, weight = make_pnn_sample(training_set, balanced)
    task = training_set.make_task(weight)
    return ParameterizedScorer(paper.train_paper_network(inputs, task, tries))


def make_pnn_sample(training_set: TrainingSet, balanced: bool) -> tuple[Floats, Floats]:
    """Return the input matrix and the weights of the paper's pNN.

    A signal event's hypothesis is its true mass, and a background event's is drawn uniformly from
    the range of the true masses. The background keeps its inclusive spectrum or, if `balanced`,
    has the weights of the μNN.
    """
    events, is_background = training_set.events, ~training_set.events.is_signal
    hypothesis, weight = events.true_mass.copy(), paper.equalize_signal_points(events)
    hypothesis[is_background] = np.random.default_rng(training_set.seed).uniform(
        np.nanmin(hypothesis), np.nanmax(hypothesis), is_background.sum()
    )
    if balanced:
        binned_weight = paper.compute_binned_weights(events)[is_background]
        weight[is_background] = binned_weight / binned_weight.sum()
    return _make_pnn_matrix(events.inputs, hypothesis), weight


def _train_strongest_pnn(events: Events, seed: int) -> StrongestScorer:
    """Train the default ensemble with the hypothesis, and its ratio to the mass, as features."""
    # Balancing suppresses the tails of a signal point under other points' peaks. The hypothesis
    # lets this classifier distinguish them, so the points are pooled into one to keep the tails.
    events = replace(
        events,
        weight=paper.equalize_signal_points(events),
        signal_point=np.zeros_like(events.signal_point),
    )
    is_signal, weight = events.is_signal, compute_training_weights(events)
    probability = weight[is_signal] / weight[is_signal].sum()
    sampled_mass = np.random.default_rng(seed).choice(
        events.true_mass[is_signal], len(events), p=probability
    )
    hypothesis = np.where(is_signal, events.true_mass, sampled_mass)
    scaled = np.r_[find_mass_scaled_features(events.inputs, weight), False, events.mass.min() > 0]
    events = replace(events, inputs=_add_hypothesis_features(events.inputs, hypothesis))
    return StrongestScorer(
        fit_ensemble(
            events, kind="auto", use_mass=True, scaled=scaled, seed=seed, progress=ignore_progress
        )
    )


def _make_pnn_matrix(inputs: Inputs, hypothesis: Floats | float) -> Floats:
    """Return a matrix with one row for each feature and then one for the `hypothesis`."""
    return np.vstack([inputs.features, np.full(len(inputs), hypothesis, np.float32)])


def _add_hypothesis_features(inputs: Inputs, hypothesis: Floats | float) -> Inputs:
    """Append `hypothesis` twice, so that the ensemble can divide the second copy by the mass."""
    hypothesis_rows = np.full((2, len(inputs)), hypothesis, np.float32)
    return Inputs(np.vstack([inputs.features, hypothesis_rows]), inputs.mass)
