"""The methods that `anymass.compare` offers, and the training function of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from anymass.arrays import Floats, Ints
from anymass.baselines import paper
from anymass.baselines.cuts import Boxes, fit_boxes
from anymass.baselines.paper import FittedLearner, FoldScorer, Scorer, TrainingSet
from anymass.baselines.parameterized import Form, describe_unsupported, fit_parameterized
from anymass.events.dataset import Events
from anymass.events.hypotheses import Hypothesis
from anymass.events.inputs import Inputs
from anymass.model.ensemble import Ensemble
from anymass.progress import ignore_progress
from anymass.training.ensemble import fit_ensemble

_MIN_EVENTS_PER_WINDOW = 100


@dataclass(frozen=True)
class Method:
    """A method to compare, whose `train` takes the events and a seed.

    `one_score` is true if the score does not depend on the hypothesis, so that it has a flat cut.
    `skip_reason` is set if the method cannot be trained on the events.
    """

    key: str
    name: str
    one_score: bool
    train: Callable[[Events, int], FoldScorer]
    skip_reason: str | None = None


@dataclass(frozen=True, eq=False)
class EnsembleScorer:
    """The `FoldScorer` of the anymass classifier, which ignores the hypothesis."""

    ensemble: Ensemble

    def __call__(self, inputs: Inputs, fold: Ints, hypothesis: Floats | float) -> Floats:
        return self.ensemble.compute_logit(inputs, fold)


@dataclass(frozen=True, eq=False)
class PerWindowScorer:
    """A `Scorer` with a separate classifier for each mass hypothesis."""

    classifier_by_mass: dict[float, FittedLearner | Boxes]

    def __call__(self, inputs: Inputs, hypothesis: Floats | float) -> Floats:
        return self.classifier_by_mass[float(hypothesis)].compute_logit(inputs.features)


def train_default_ensemble(events: Events, seed: int) -> EnsembleScorer:
    """Train the anymass classifier with its default settings."""
    return EnsembleScorer(
        fit_ensemble(
            events, kind="auto", use_mass=True, scaled=None, seed=seed, progress=ignore_progress
        )
    )


def make_baseline_methods(events: Events, windows: Sequence[Hypothesis]) -> list[Method]:
    """Return all methods except anymass, including those that `events` cannot support."""

    def make_unspecific_method(key: str, name: str, train_learner: paper.TrainLearner) -> Method:
        train_fold = partial(paper.train_unspecific, train_learner=train_learner)
        return Method(key, name, True, partial(paper.cross_fit_scorer, train_fold))

    def make_pnn_method(key: str, name: str, form: Form) -> Method:
        def train_pnn(events: Events, seed: int) -> FoldScorer:
            return fit_parameterized(events, form, seed)

        return Method(key, name, False, train_pnn, describe_unsupported(events))

    def make_per_window_method(
        key: str, name: str, train_windows: Callable[[TrainingSet, Sequence[Hypothesis]], Scorer]
    ) -> Method:
        def train_fold(training_set: TrainingSet) -> Scorer:
            return train_windows(training_set, windows)

        skip_reason = _describe_small_window(events, windows)
        return Method(key, name, False, partial(paper.cross_fit_scorer, train_fold), skip_reason)

    return [
        make_unspecific_method("mubdt", "Paper's μBDT", paper.train_paper_bdt),
        make_unspecific_method("munn", "Paper's μNN", paper.train_paper_network),
        make_pnn_method("pnn", "Paper's pNN", "paper"),
        make_pnn_method("balanced-pnn", "Balanced pNN", "balanced"),
        make_pnn_method("strongest-pnn", "Strongest pNN", "strongest"),
        make_per_window_method("dedicated", "Dedicated BDTs", train_dedicated_bdts),
        make_per_window_method("cuts", "Rectangular cuts", train_rectangular_cuts),
    ]


def train_dedicated_bdts(
    training_set: TrainingSet, windows: Sequence[Hypothesis]
) -> PerWindowScorer:
    """Train the paper's BDT in each window, on the signal events of all true masses in it."""

    def train_bdt(window_set: TrainingSet) -> FittedLearner:
        task = window_set.make_task(_normalize_class_weights(window_set.events))
        return paper.train_paper_bdt(window_set.events.inputs.features, task)

    return _train_per_window(training_set, windows, train_bdt)


def train_rectangular_cuts(
    training_set: TrainingSet, windows: Sequence[Hypothesis]
) -> PerWindowScorer:
    """Optimise rectangular cuts in each window, on the signal events of all true masses in it."""

    def optimize_cuts(window_set: TrainingSet) -> Boxes:
        events = window_set.events
        return fit_boxes(events.inputs.features, events.is_signal, _normalize_class_weights(events))

    return _train_per_window(training_set, windows, optimize_cuts)


def _train_per_window(
    training_set: TrainingSet,
    windows: Sequence[Hypothesis],
    train_classifier: Callable[[TrainingSet], FittedLearner | Boxes],
) -> PerWindowScorer:
    events = replace(training_set.events, weight=paper.equalize_signal_points(training_set.events))
    reweighted_set = replace(training_set, events=events)
    return PerWindowScorer(
        {
            window.mass: train_classifier(
                reweighted_set.take_rows(window.contains_mass(events.mass))
            )
            for window in windows
        }
    )


def _normalize_class_weights(events: Events) -> Floats:
    return paper.equalize_group_totals(events.weight, events.is_signal.astype(int))


def _describe_small_window(events: Events, windows: Sequence[Hypothesis]) -> str | None:
    """Return a message if a window has fewer than `_MIN_EVENTS_PER_WINDOW` events of a class."""
    for window in windows:
        class_counts = np.bincount(events.is_signal[window.contains_mass(events.mass)], minlength=2)
        if class_counts.min() < _MIN_EVENTS_PER_WINDOW:
            return (
                f"it needs {_MIN_EVENTS_PER_WINDOW} events of each class in every window, and that "
                f"of mass {window.mass:.4g} has {class_counts.min()}"
            )
    return None
