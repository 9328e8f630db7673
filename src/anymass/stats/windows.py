"""The AUC, ROC curve and signal efficiencies of a classifier in windows of mass."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from anymass.arrays import Bools, Floats
from anymass.events.hypotheses import Hypothesis
from anymass.events.weights import (
    compute_effective_count,
    compute_weighted_quantiles,
    has_enough_events,
)
from anymass.json_keys import json_keys
from anymass.stats.roc import (
    NAN_ESTIMATE,
    Estimate,
    RocCurve,
    compute_auc,
    compute_roc,
    compute_weighted_mean,
)

_MAX_WINDOWS, _MIN_EVENTS_PER_WINDOW = 12, 300


@dataclass(frozen=True, eq=False)
class OutOfFoldScores:
    """Events with their out-of-fold scores, and their physical weights before any balancing."""

    mass: Floats
    is_signal: Bools
    weight: Floats
    score: Floats
    flat_score: Floats


@json_keys("mass", "low", "high", "auc", "signal_efficiency", "roc")
@dataclass(frozen=True, eq=False)
class WindowPerformance:
    """The AUC and ROC curve of the events with a reconstructed mass from `low` to `high`.

    `signal_efficiency` has one entry for each flat cut. With fewer than ten effective events of
    either class, the AUC is NaN and there is no curve.
    """

    mass: float
    low: float
    high: float
    auc: Estimate
    signal_efficiency: list[Estimate]
    roc: RocCurve | None


def evaluate_true_mass_windows(
    events: OutOfFoldScores, hypotheses: Sequence[Hypothesis], efficiencies: Sequence[float]
) -> list[WindowPerformance]:
    """Return the performance in each hypothesis's window, for these background `efficiencies`.

    The signal efficiencies are those of all events of the hypothesis, also outside its window.
    """
    windows = []
    for hypothesis in hypotheses:
        signal_mask = np.zeros(len(events.mass), bool)
        signal_mask[hypothesis.rows] = True
        windows.append(
            _evaluate_window(
                events, signal_mask, hypothesis.mass, hypothesis.low, hypothesis.high, efficiencies
            )
        )
    return windows


def evaluate_mass_windows(
    events: OutOfFoldScores, balanced_weight: Floats, efficiencies: Sequence[float]
) -> list[WindowPerformance]:
    """Return the performance in up to 12 windows of reconstructed mass, with all signals pooled.

    The windows have equal sums of `balanced_weight`. `efficiencies` are those of the background.
    """
    min_class_count = min(
        compute_effective_count(balanced_weight[events.is_signal == label])
        for label in (False, True)
    )
    window_count = int(np.clip(min_class_count // _MIN_EVENTS_PER_WINDOW, 1, _MAX_WINDOWS))
    levels = np.linspace(0.002, 0.998, 2 * window_count + 1)
    quantiles = compute_weighted_quantiles(events.mass, levels, balanced_weight)
    edges, medians = quantiles[::2], quantiles[1::2]
    windows = []
    for median, (low, high) in zip(medians, pairwise(edges), strict=True):
        signal_mask = events.is_signal & _get_window_mask(events, low, high)
        windows.append(_evaluate_window(events, signal_mask, median, low, high, efficiencies))
    return windows


def _get_window_mask(events: OutOfFoldScores, low: float, high: float) -> Bools:
    return (low <= events.mass) & (events.mass <= high)


def _evaluate_window(
    events: OutOfFoldScores,
    signal_mask: Bools,
    mass: float,
    low: float,
    high: float,
    background_efficiencies: Sequence[float],
) -> WindowPerformance:
    flat_score, signal_weight = events.flat_score[signal_mask], events.weight[signal_mask]
    signal_efficiencies = [
        compute_weighted_mean(flat_score > 1 - efficiency, signal_weight)
        for efficiency in background_efficiencies
    ]
    rows = np.flatnonzero((signal_mask | ~events.is_signal) & _get_window_mask(events, low, high))
    score, is_signal, weight = events.score[rows], events.is_signal[rows], events.weight[rows]
    if not has_enough_events(weight[is_signal], weight[~is_signal]):
        return WindowPerformance(mass, low, high, NAN_ESTIMATE, signal_efficiencies, None)
    auc, roc = compute_auc(score, is_signal, weight), compute_roc(score, is_signal, weight)
    return WindowPerformance(mass, low, high, auc, signal_efficiencies, roc)
