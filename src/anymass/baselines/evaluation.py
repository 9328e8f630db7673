"""The metrics of a classifier in each mass window, with errors from a paired Poisson bootstrap.

The last axis of every metric holds the nominal value and then its bootstrap replicas. All
classifiers and windows share the same replicas, so a difference or mean of metrics carries its own
replicas, with the correlations included.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.baselines.paper import FoldScorer
from anymass.decorrelation.fit import fit_conditional_cdf
from anymass.events.dataset import Events
from anymass.events.folds import Split, assign_partition
from anymass.events.hypotheses import Hypothesis
from anymass.events.weights import (
    compute_effective_count,
    compute_weighted_quantiles,
    has_enough_events,
)
from anymass.stats.roc import Estimate, compute_roc_area

Metrics = dict[str, Floats]

NOMINAL = 0
"""The index of the value without resampling, on the last axis of a metric."""

_SIDEBAND_CUT_EFFICIENCY = 0.1
_GROUP_COUNT, _REPLICA_COUNT = 256, 200
_MIN_PASSING_EVENTS = 5
_SLICE_COUNTS = (6, 4, 3, 2, 1)
_CUT_LEVELS = np.r_[np.linspace(0, 0.95, 300), np.linspace(0.95, 1, 150)]


class WindowRows(NamedTuple):
    """The row indices of a window's signal and background, and of the background's sidebands.

    Each sideband is adjacent to the window and has the same width.
    """

    signal: Ints
    lower_sideband: Ints
    background: Ints
    upper_sideband: Ints


def summarize_replicas(metric: Floats) -> Estimate:
    """Return the nominal value, with the standard deviation of the finite replicas as its error."""
    replicas = metric[NOMINAL + 1 :]
    replicas = replicas[np.isfinite(replicas)]
    return Estimate(float(metric[NOMINAL]), float(replicas.std()) if len(replicas) else np.nan)


class EvaluationSet:
    """The `events` and `windows` on which classifiers are evaluated.

    A hash of the event id splits the events into 256 groups. In each replica, every group has a
    multiplicity drawn from a Poisson distribution of mean 1.
    """

    def __init__(self, events: Events, windows: Sequence[Hypothesis]) -> None:
        self.events, self.windows = events, windows
        self._group_index = assign_partition(events.event_id, Split.BOOTSTRAP, _GROUP_COUNT)
        multiplicities = np.random.default_rng(0).poisson(1, (_GROUP_COUNT, _REPLICA_COUNT))
        self._multiplicities = np.column_stack([np.ones(_GROUP_COUNT), multiplicities])

    def compute_metrics(self, scorer: FoldScorer, fold: Ints, one_score: bool) -> Metrics:
        """Return each metric by name, with shape (window, replica).

        `one_score` means that the score does not depend on the hypothesis. The sideband ratios are
        then those of its flat score.
        """
        events = self.events
        common_score = scorer(events.inputs, fold, np.nan) if one_score else None
        flat_score = None if common_score is None else self._compute_flat_score(common_score)
        by_window = []
        for window, region in zip(self.windows, self.regions, strict=True):
            if common_score is None:
                rows = np.concatenate(region)
                score = np.zeros(len(fold), np.float32)
                score[rows] = scorer(events.inputs.take_rows(rows), fold[rows], window.mass)
            else:
                score = common_score
            by_window.append(
                self._compute_roc_metrics(score, region.signal, region.background)
                | self._compute_sideband_ratios(score if flat_score is None else flat_score, region)
            )
        return {name: np.array([metrics[name] for metrics in by_window]) for name in by_window[0]}

    @cached_property
    def regions(self) -> list[WindowRows]:
        """The row indices for each of `windows`."""
        mass, is_background = self.events.mass, ~self.events.is_signal
        regions = []
        for window in self.windows:
            low, high, width = window.low, window.high, window.high - window.low
            regions.append(
                WindowRows(
                    window.rows[window.contains_mass(mass[window.rows])],
                    np.flatnonzero(is_background & (low - width <= mass) & (mass < low)),
                    np.flatnonzero(is_background & window.contains_mass(mass)),
                    np.flatnonzero(is_background & (high < mass) & (mass <= high + width)),
                )
            )
        return regions

    def compute_mean(self, values: Bools | Floats, rows: Ints) -> Floats:
        """Return Σwv / Σw in each replica, where `values` has one entry for each of `rows`."""
        weight = self.events.weight[rows]
        total_weight = self.compute_sum(weight, rows)
        weighted_sum = self.compute_sum(weight * values, rows)
        return weighted_sum / np.where(total_weight > 0, total_weight, np.nan)

    def compute_sum(self, values: Floats, rows: Ints) -> Floats:
        """Return Σv in each replica, where `values` has one entry for each of `rows`."""
        return np.bincount(self._group_index[rows], values, _GROUP_COUNT) @ self._multiplicities

    def compute_curve(self, score: Floats, signal: Ints, background: Ints) -> tuple[Floats, Floats]:
        """Return the ROC curve: the efficiencies of the `signal` and of the `background` rows.

        Both have shape (cut, replica), and go from the tightest cut to the loosest.
        """
        thresholds = np.unique(
            [
                np.sort(score[rows])[(_CUT_LEVELS * (len(rows) - 1)).astype(int)]
                for rows in (signal, background)
            ]
        )
        return (
            self._compute_efficiencies(score, signal, thresholds),
            self._compute_efficiencies(score, background, thresholds),
        )

    def _compute_flat_score(self, score: Floats) -> Floats:
        mass, is_signal = self.events.mass, self.events.is_signal
        cdf = fit_conditional_cdf(
            score[~is_signal], mass[~is_signal], self.events.weight[~is_signal], mass[is_signal]
        )
        return cdf(score, mass)

    def _compute_fixed_mass_auc(self, score: Floats, signal: Ints, background: Ints) -> Floats:
        """Return the mean AUC over up to six mass slices of equal signal weight."""
        mass, weight = self.events.mass, self.events.weight

        def split_by_mass(slice_count: int) -> list[list[Ints]]:
            levels = np.arange(slice_count) / slice_count
            edges = compute_weighted_quantiles(mass[signal], levels, weight[signal])[1:]
            by_class = [(rows, np.searchsorted(edges, mass[rows])) for rows in (signal, background)]
            return [
                [rows[slice_indices == slice_index] for rows, slice_indices in by_class]
                for slice_index in range(slice_count)
            ]

        for slices in map(split_by_mass, _SLICE_COUNTS):
            if has_enough_events(*(weight[rows] for class_rows in slices for rows in class_rows)):
                break
        aucs = [compute_roc_area(*self.compute_curve(score, *class_rows)) for class_rows in slices]
        return np.mean(aucs, axis=0)

    def _compute_roc_metrics(self, score: Floats, signal: Ints, background: Ints) -> Metrics:
        """Return the AUCs, εs at rejections 1/εb of 10 and 100, and 1/εb at εs = 0.7.

        εs and εb are the signal and background efficiencies. εs is NaN if fewer than five effective
        background events pass, and 1/εb is at most the effective background count.
        """
        efficiencies = self.compute_curve(score, signal, background)
        metrics: Metrics = {
            "auc": compute_roc_area(*efficiencies),
            "auc_at_fixed_mass": self._compute_fixed_mass_auc(score, signal, background),
        }
        # Negative weights can make an efficiency decrease, and np.interp needs ascending values.
        curves = list(zip(*(np.maximum.accumulate(x).T for x in efficiencies), strict=True))
        background_count = compute_effective_count(self.events.weight[background])
        for rejection in 10, 100:
            values = np.array([np.interp(1 / rejection, eff_b, eff_s) for eff_s, eff_b in curves])
            is_measurable = background_count / rejection >= _MIN_PASSING_EVENTS
            metrics[f"efficiency_at_{rejection}"] = values if is_measurable else values * np.nan
        background_efficiency = np.array([np.interp(0.7, *curve) for curve in curves])
        metrics["rejection_at_70"] = 1 / np.maximum(background_efficiency, 1 / background_count)
        return metrics

    def _compute_efficiencies(self, score: Floats, rows: Ints, thresholds: Floats) -> Floats:
        """Return the efficiency of `rows` from 0 to 1 as the cut loosens, as (cut, replica)."""
        cut_index = len(thresholds) + 1 - np.searchsorted(thresholds, score[rows], side="right")
        cell_index = cut_index * _GROUP_COUNT + self._group_index[rows]
        cell_count = (len(thresholds) + 2) * _GROUP_COUNT
        sums = np.bincount(cell_index, self.events.weight[rows], cell_count)
        cumulative_weight = (sums.reshape(-1, _GROUP_COUNT) @ self._multiplicities).cumsum(axis=0)
        total_weight = cumulative_weight[-1]
        return cumulative_weight / np.where(total_weight > 0, total_weight, np.nan)

    def _compute_sideband_ratios(self, score: Floats, region: WindowRows) -> Metrics:
        """Return ε(sideband) / ε(window) of the background, for the cut with ε(window) = 10%.

        The ratio is 1 for a cut that does not sculpt the mass, and NaN for a sideband with too few
        events.
        """
        weight, background = self.events.weight, region.background
        threshold = compute_weighted_quantiles(
            score[background], 1 - _SIDEBAND_CUT_EFFICIENCY, weight[background]
        )
        window_efficiency = self.compute_mean(score[background] >= threshold, background)
        window_efficiency = np.where(window_efficiency > 0, window_efficiency, np.nan)
        ratios: Metrics = {}
        for side, rows in ("below", region.lower_sideband), ("above", region.upper_sideband):
            expected_count = compute_effective_count(weight[rows]) * _SIDEBAND_CUT_EFFICIENCY
            ratio = self.compute_mean(score[rows] >= threshold, rows) / window_efficiency
            is_measurable = expected_count >= _MIN_PASSING_EVENTS
            ratios[f"sideband_{side}"] = ratio if is_measurable else ratio * np.nan
        return ratios
