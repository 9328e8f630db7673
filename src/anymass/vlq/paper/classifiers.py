"""The paper's classifiers and anymass, each trained once and evaluated on the same test set."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from anymass.arrays import Floats, Ints
from anymass.baselines import methods, paper, parameterized
from anymass.baselines.evaluation import EvaluationSet, Metrics
from anymass.baselines.paper import FoldScorer, Scorer, TrainingSet
from anymass.events.dataset import Events
from anymass.events.folds import assign_fold
from anymass.events.hypotheses import find_hypotheses
from anymass.events.inputs import Inputs
from anymass.progress import Progress
from anymass.threads import map_in_threads
from anymass.vlq.benchmark import EXTENDED_FEATURES, TRUE_MASSES
from anymass.vlq.paper.samples import HALF_WIDTH, PaperSamples, to_events

CLASSIFIER_NAMES = {
    "mubdt": "μBDT",
    "munn": "μNN",
    "mubdt-plain": "μBDT without the mass",
    "munn-plain": "μNN without the mass",
    "pnn": "pNN",
    "balanced-pnn": "Balanced pNN",
    "dedicated": "Dedicated BDT",
    "anymass": "anymass",
    "mubdt-extended": "μBDT, extended features",
    "anymass-extended": "anymass, extended features",
    "mubdt-alternate": "μBDT, every second true mass",
}
ALTERNATE_MASSES = TRUE_MASSES[1::2]
"""The true masses that "mubdt-alternate" is trained on."""
EXAMPLE_MASSES = 1000, 6000
"""The true masses, in GeV, that the paper's figures 1 and 2 show."""
LOW_WINDOW, HIGH_WINDOW = EXAMPLE_WINDOWS = [TRUE_MASSES.index(mass) for mass in EXAMPLE_MASSES]

_MASS_DEPENDENT_KEYS = "pnn", "balanced-pnn", "dedicated"
"""The classifiers whose score depends on the signal hypothesis."""


class TrainedClassifiers:
    """Every classifier of `CLASSIFIER_NAMES`, trained on samples from the event table.

    `metrics[key]` is the result of `EvaluationSet.compute_metrics` in the paper's 28 windows.
    """

    def __init__(self, table: pd.DataFrame, progress: Progress) -> None:
        self.samples = samples = PaperSamples(table)
        extended_events = to_events(table, EXTENDED_FEATURES)
        self.test_events = samples.events.take_rows(samples.test)
        self._extended_test_events = extended_events.take_rows(samples.test)
        windows = find_hypotheses(self.test_events, HALF_WIDTH)
        self.evaluation_set = EvaluationSet(self.test_events, windows)
        self.training_set = samples.binned.make_training_set(samples.events)
        extended_set = samples.binned.make_training_set(extended_events)

        self._scorers = self._train_paper_classifiers(extended_set, progress)
        anymass_sets = {"anymass": self.training_set, "anymass-extended": extended_set}
        for key in progress(anymass_sets, "Training anymass", len(anymass_sets)):
            self._scorers[key] = methods.train_default_ensemble(anymass_sets[key].events, seed=0)

        fold = assign_fold(self.test_events.event_id)
        self.metrics: dict[str, Metrics] = {
            key: EvaluationSet(self.get_test_events(key), windows).compute_metrics(
                self._scorers[key], fold, key not in _MASS_DEPENDENT_KEYS
            )
            for key in progress(CLASSIFIER_NAMES, "Evaluating", len(CLASSIFIER_NAMES))
        }

    def get_test_events(self, key: str) -> Events:
        """Return the test set with the features that the classifier `key` takes."""
        return self._extended_test_events if key.endswith("extended") else self.test_events

    def compute_score(self, key: str, events: Events, hypothesis: float = np.nan) -> Floats:
        """Score `events` with the classifier `key`, for a signal of true mass `hypothesis`."""
        return self._scorers[key](events.inputs, assign_fold(events.event_id), hypothesis)

    def _train_paper_classifiers(
        self, extended_set: TrainingSet, progress: Progress
    ) -> dict[str, FoldScorer]:
        samples, binned_set = self.samples, self.training_set
        events = binned_set.events
        alternate_set = binned_set.take_rows(
            ~events.is_signal | np.isin(events.true_mass, ALTERNATE_MASSES)
        )

        def train_bdt(training_set: TrainingSet, use_mass: bool = True) -> Scorer:
            return paper.train_unspecific(training_set, paper.train_paper_bdt, use_mass=use_mass)

        def train_network(use_mass: bool) -> Scorer:
            return paper.train_unspecific(binned_set, paper.train_paper_network, use_mass=use_mass)

        def train_pnn(balanced: bool) -> Scorer:
            training_set = samples.make_balanced_set() if balanced else samples.make_inclusive_set()
            return parameterized.train_paper_pnn(training_set, balanced)

        windows = self.evaluation_set.windows
        jobs: dict[str, Callable[[], Scorer]] = {
            "mubdt-extended": partial(train_bdt, extended_set),
            "munn": partial(train_network, use_mass=True),
            "munn-plain": partial(train_network, use_mass=False),
            "pnn": partial(train_pnn, balanced=False),
            "balanced-pnn": partial(train_pnn, balanced=True),
            "mubdt": partial(train_bdt, binned_set),
            "mubdt-plain": partial(train_bdt, binned_set, use_mass=False),
            "mubdt-alternate": partial(train_bdt, alternate_set),
            "dedicated": partial(methods.train_dedicated_bdts, binned_set, windows),
        }
        scorers = progress(
            map_in_threads(lambda job: job(), list(jobs.values())), "Training baselines", len(jobs)
        )
        return dict(zip(jobs, map(_to_fold_scorer, scorers), strict=True))


def _to_fold_scorer(scorer: Scorer) -> FoldScorer:
    """Adapt a scorer with a single model to the `FoldScorer` protocol, ignoring the fold."""

    def score_inputs(inputs: Inputs, fold: Ints, hypothesis: Floats | float) -> Floats:
        return scorer(inputs, hypothesis)

    return score_inputs
