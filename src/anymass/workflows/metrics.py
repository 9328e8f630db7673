"""Evaluating a trained model on its training events, each scored out-of-fold."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit

from anymass._version import __version__
from anymass.arrays import Bools, Floats, Ints
from anymass.events.dataset import Events
from anymass.events.folds import FOLD_COUNT, assign_fold
from anymass.events.histograms import (
    Histogram,
    choose_bin_edges,
    fill_histogram,
    fill_normalized_histogram,
)
from anymass.events.hypotheses import find_hypotheses
from anymass.events.weights import (
    compute_effective_count,
    compute_relative_weights,
    compute_weighted_quantiles,
)
from anymass.model.model import Model
from anymass.progress import Progress
from anymass.report.results import (
    Balancing,
    CutSummary,
    FeatureRanking,
    FeatureSummary,
    HistogramPair,
    ModelSummary,
    RunMetrics,
    Separation,
)
from anymass.stats import windows
from anymass.stats.closure import EFFICIENCIES, check_fixed_cut_closure
from anymass.stats.importance import compute_permutation_importance
from anymass.stats.roc import compute_auc, compute_weighted_mean
from anymass.training.balance import compute_training_weights
from anymass.workflows.model_training import TrainingData
from anymass.workflows.notes import collect_notes, summarize_sample

_MAX_IMPORTANCE_EVENTS = 20_000
"""The events of each class, in each mass range, that show the features and their importance."""


def compute_run_metrics(training: TrainingData, model: Model, progress: Progress) -> RunMetrics:
    """Return every number that the report shows.

    If the background is the data, nothing shows the masses of its signal-like events.
    """
    events, samples = training.events, training.samples
    evaluator = _ModelEvaluator(events, model)
    efficiencies = evaluator.supported_efficiencies
    steps: dict[str, Callable[[], Any]] = {
        "closure": lambda: training.run_closure_test(model),
        "samples": lambda: [summarize_sample(sample) for sample in samples],
        "balancing": evaluator.summarize_balancing,
        "features": evaluator.rank_features,
        "separation": evaluator.measure_separation,
        "cuts": lambda: [evaluator.summarize_cut(efficiency) for efficiency in efficiencies],
        "by_mass": lambda: windows.evaluate_mass_windows(
            evaluator.scores, evaluator.training_weight, efficiencies
        ),
        "by_true_mass": evaluator.evaluate_true_masses,
    }
    if training.is_background_data:
        steps |= dict.fromkeys(["cuts", "by_mass", "by_true_mass"], list)
    return RunMetrics(
        **{name: steps[name]() for name in progress(steps, "Evaluating", len(steps))},
        anymass_version=__version__,
        notes=collect_notes(training, model),
        config=training.loader.analysis.model_dump(),
        spectrum=evaluator.fill_pair(
            fill_histogram, events.mass, events.weight, evaluator.mass_edges
        ),
        model_summary=ModelSummary(
            trees_per_fold=[len(forest.leaf) for forest in model.ensemble.forests],
            tree_share=model.ensemble.tree_share,
            smallest_efficiency=model.support.smallest_efficiency,
            effective_background_events=model.support.effective_events,
        ),
    )


class _ModelEvaluator:
    def __init__(self, events: Events, model: Model) -> None:
        self.events, self.model = events, model
        self.is_signal, self.is_background = events.is_signal, ~events.is_signal
        self.fold = assign_fold(events.event_id)
        self.logit = model.ensemble.compute_logit(events.inputs, self.fold)
        self.flat_score = model.cdf(self.logit, events.mass)
        # The true weights, with the signal's scaled so that each true mass counts equally.
        self.weight = events.weight.copy()
        point = np.unique(events.signal_point[self.is_signal], return_inverse=True)[1]
        self.weight[self.is_signal] /= np.bincount(point, np.abs(self.weight[self.is_signal]))[
            point
        ]
        self.scores = windows.OutOfFoldScores(
            events.mass, self.is_signal, self.weight, self.logit, self.flat_score
        )
        self.training_weight = compute_training_weights(events)
        self.supported_efficiencies = [
            efficiency
            for efficiency in EFFICIENCIES
            if efficiency >= model.support.smallest_efficiency
        ]

    @cached_property
    def mass_edges(self) -> Floats:
        bin_count = int(np.clip(np.sqrt(self.model.support.effective_events) / 3, 12, 40))
        return choose_bin_edges(self.events.mass, np.ones(len(self.events)), bin_count, 0.0005)

    @cached_property
    def _relative_weight(self) -> Floats:
        """The weights, with the slope of the background's mass spectrum removed."""
        weight = self.weight.copy()
        weight[self.is_background] = compute_relative_weights(
            *self._select_background(self.events.mass, weight)
        )
        return weight

    def fill_pair(
        self,
        fill: Callable[[Floats, Floats, Floats], Histogram],
        values: Floats,
        weight: Floats,
        edges: Floats,
        rows: Bools | Ints | slice = slice(None),
    ) -> HistogramPair:
        """Return the histograms of the signal and of the background among `rows`."""
        values, weight, is_signal = values[rows], weight[rows], self.is_signal[rows]
        return HistogramPair(
            *(fill(values[mask], weight[mask], edges) for mask in (is_signal, ~is_signal))
        )

    def evaluate_true_masses(self) -> list[windows.WindowPerformance]:
        """Return a window for each true mass; none for a single one or a continuous scan."""
        hypotheses = [
            hypothesis
            for hypothesis in find_hypotheses(self.events)
            if hypothesis.has_true_mass and not hypothesis.is_scan_segment
        ]
        return windows.evaluate_true_mass_windows(
            self.scores, hypotheses if len(hypotheses) > 1 else [], self.supported_efficiencies
        )

    def summarize_balancing(self) -> Balancing:
        mass, edges, weight = self.events.mass, self.mass_edges, self.training_weight
        return Balancing(
            before=self.fill_pair(fill_normalized_histogram, mass, self.events.weight, edges),
            after=self.fill_pair(fill_normalized_histogram, mass, weight, edges),
            effective_signal=compute_effective_count(weight[self.is_signal]),
            effective_background=compute_effective_count(weight[self.is_background]),
            auc_of_mass=compute_auc(mass, self.is_signal, weight).value,
        )

    def rank_features(self) -> FeatureRanking:
        """Return each feature's shapes and importance in the lowest and highest mass tercile."""
        inputs, ensemble = self.events.inputs, self.model.ensemble
        below, above = compute_weighted_quantiles(inputs.mass, [1 / 3, 2 / 3], self.training_weight)
        weight, range_rows = np.zeros(len(inputs)), []
        for mask in inputs.mass <= below, inputs.mass >= above:
            rows, subsample_weight = self._subsample_events(mask)
            weight[rows] = subsample_weight
            range_rows.append(rows)
        low_losses, high_losses = (
            compute_permutation_importance(
                partial(ensemble.compute_logit, fold=self.fold[rows]),
                inputs.take_rows(rows),
                self.is_signal[rows],
                weight[rows],
            )
            for rows in range_rows
        )
        sampled_rows, features = np.flatnonzero(weight), []
        for index, name in enumerate(self.model.columns.features):
            values = self.model.columns.restore_feature(name, inputs.features[index])
            edges = choose_bin_edges(values[sampled_rows], weight[sampled_rows], 30, 0.005)
            low, high = (
                self.fill_pair(fill_normalized_histogram, values, weight, edges, rows)
                for rows in range_rows
            )
            features.append(
                FeatureSummary(
                    name=name,
                    divided_by_mass=bool(ensemble.scaled[index]),
                    missing=int(np.isnan(values).sum()),
                    auc_loss_low=low_losses[index],
                    auc_loss_high=high_losses[index],
                    low=low,
                    high=high,
                )
            )
        features.sort(key=lambda feature: -feature.auc_loss_low - feature.auc_loss_high)
        return FeatureRanking(below, above, features)

    def measure_separation(self) -> Separation:
        # The model of the next fold has trained on these events.
        training_logit = self.model.ensemble.compute_logit(
            self.events.inputs, (self.fold + 1) % FOLD_COUNT
        )
        fill_scores = partial(
            self.fill_pair, fill_normalized_histogram, edges=np.linspace(0, 1, 26)
        )
        return Separation(
            training=fill_scores(expit(training_logit), self.training_weight),
            held_out=fill_scores(expit(self.logit), self.training_weight),
            flat_score=fill_scores(self.flat_score, self._relative_weight),
            training_auc=compute_auc(training_logit, self.is_signal, self.training_weight),
            held_out_auc=compute_auc(self.logit, self.is_signal, self.training_weight),
        )

    def summarize_cut(self, efficiency: float) -> CutSummary:
        events, passes_flat_cut = self.events, self.flat_score > 1 - efficiency
        logit, mass, weight, relative_weight = self._select_background(
            self.logit, events.mass, events.weight, self._relative_weight
        )
        passes_fixed_cut, fixed_cut_closure = check_fixed_cut_closure(
            logit, mass, relative_weight, efficiency, events.mass[self.is_signal]
        )
        return CutSummary(
            background_efficiency=efficiency,
            signal_efficiency=compute_weighted_mean(
                passes_flat_cut[self.is_signal], self._relative_weight[self.is_signal]
            ),
            after_flat_cut=self.fill_pair(
                fill_histogram, events.mass, events.weight, self.mass_edges, passes_flat_cut
            ),
            after_fixed_cut=fill_histogram(
                mass[passes_fixed_cut], weight[passes_fixed_cut], self.mass_edges
            ),
            fixed_cut_closure=fixed_cut_closure,
        )

    def _select_background(self, *arrays: Any) -> list[Any]:
        return [array[self.is_background] for array in arrays]

    def _subsample_events(self, mask: Bools) -> tuple[Ints, Floats]:
        """Return about `_MAX_IMPORTANCE_EVENTS` rows of each class, with compensating weights."""
        rows = np.flatnonzero(mask)
        weight, label = self.training_weight[rows], self.is_signal[rows].astype(int)
        class_total = np.bincount(label, weight)[label]
        probability = np.minimum(_MAX_IMPORTANCE_EVENTS * weight / class_total, 1)
        is_sampled = np.random.default_rng(0).random(len(rows)) < probability
        return rows[is_sampled], (weight / probability)[is_sampled]
