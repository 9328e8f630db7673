"""Cross-validating every method in the same folds, and ranking each against anymass."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anymass.arrays import Floats
from anymass.baselines.evaluation import NOMINAL, EvaluationSet, Metrics, summarize_replicas
from anymass.baselines.methods import Method
from anymass.baselines.paper import FoldScorer
from anymass.errors import InputError
from anymass.events.dataset import Events
from anymass.events.folds import assign_fold, mix_bits
from anymass.events.hypotheses import Hypothesis
from anymass.events.weights import MIN_EFFECTIVE_EVENTS, has_enough_events
from anymass.json_keys import json_keys
from anymass.progress import Progress
from anymass.stats.roc import NAN_ESTIMATE, Estimate

_MAX_TIMED_EVENTS = 50_000
_MIN_MEAN_SIGNIFICANCE, _MIN_WINDOW_SIGNIFICANCE = 2, 3
"""The AUC gain, in standard errors, that a method needs on average or in one window to win."""


@json_keys("by_window", "mean", "difference_by_window", "difference")
@dataclass(frozen=True)
class MetricSeries:
    """A metric in each window and its mean, with their paired differences from the reference.

    For a background rejection, the mean is geometric and the differences are ratios.
    """

    by_window: list[Estimate]
    mean: Estimate
    difference_by_window: list[Estimate]
    difference: Estimate


@json_keys("key", "name", "figures", "distortion", "train_seconds", "score_seconds")
@dataclass(frozen=True)
class MethodResult:
    """The metrics of one method, by name in `figures`, and its median run times.

    `distortion` is √⟨(r − 1)²⟩ over the sideband efficiency ratios r of all windows. Its error is
    the value expected from statistical fluctuations alone. `score_seconds` is the time to score
    10⁶ events for all windows.
    """

    key: str
    name: str
    figures: dict[str, MetricSeries]
    distortion: Estimate
    train_seconds: float
    score_seconds: float


@json_keys("mass", "low", "high")
@dataclass(frozen=True)
class MassWindow:
    """A signal's `mass`, and the bounds of its window in reconstructed mass."""

    mass: float
    low: float
    high: float


@json_keys("verdicts", "left_out", "repeats", "windows", "methods")
@dataclass(frozen=True)
class Comparison:
    """The results of all `methods`, of which the first is the reference, anymass.

    `left_out` maps the name of each skipped method or window to the reason.
    """

    verdicts: list[str]
    left_out: dict[str, str]
    repeats: int
    windows: list[MassWindow]
    methods: list[MethodResult]


@dataclass(frozen=True, eq=False)
class _MethodTrial:
    """One cross-validation of one method."""

    metrics: Metrics
    train_seconds: float
    score_seconds: float


def select_testable_windows(events: Events, windows: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Return the `windows` that contain `MIN_EFFECTIVE_EVENTS` of each class."""
    testable_windows = [
        window
        for window, rows in zip(windows, EvaluationSet(events, windows).regions, strict=True)
        if has_enough_events(events.weight[rows.signal], events.weight[rows.background])
    ]
    if not testable_windows:
        raise InputError(
            f"No signal's window holds {MIN_EFFECTIVE_EVENTS} effective events of each class, so "
            "nothing can be compared. Increase half_width, or add events."
        )
    return testable_windows


def compare_methods(
    events: Events,
    windows: Sequence[Hypothesis],
    methods: Sequence[Method],
    *,
    repeats: int,
    seed: int,
    progress: Progress,
) -> Comparison:
    """Cross-validate each of `methods` `repeats` times, with different folds in each repeat.

    The first method is the reference for all differences.
    """
    evaluation_set = EvaluationSet(events, windows)
    supported = [method for method in methods if not method.skip_reason]
    trials: dict[str, list[_MethodTrial]] = {method.key: [] for method in supported}
    jobs = [(repeat, method) for repeat in range(repeats) for method in supported]
    for repeat, method in progress(jobs, "Comparing", len(jobs)):
        event_id = mix_bits(events.event_id + np.uint64(repeat)) if repeat else events.event_id
        start_time = time.perf_counter()
        scorer = method.train(replace(events, event_id=event_id), seed + repeat)
        train_seconds = time.perf_counter() - start_time
        metrics = evaluation_set.compute_metrics(scorer, assign_fold(event_id), method.one_score)
        masses = [window.mass for window in windows[: 1 if method.one_score else None]]
        score_seconds = _measure_scoring_time(scorer, events, masses)
        trials[method.key].append(_MethodTrial(metrics, train_seconds, score_seconds))

    reference_trials = trials[supported[0].key]
    results = [
        _summarize_trials(method, trials[method.key], reference_trials) for method in supported
    ]
    return Comparison(
        verdicts=_make_verdicts(results, windows),
        left_out={method.name: method.skip_reason for method in methods if method.skip_reason},
        repeats=repeats,
        windows=[MassWindow(window.mass, window.low, window.high) for window in windows],
        methods=results,
    )


def make_metric_series(name: str, values: Floats, reference: Floats) -> MetricSeries:
    """Summarize the metric `name` of one method, and its difference from the `reference` method.

    Both arrays have shape (repeat, window, replica). For R repeats, the squared error is the
    bootstrap variance plus s²/R, where s² is the sample variance between repeats. Means cover the
    windows in which both methods have a finite value.
    """
    is_geometric = name.startswith("rejection")
    if is_geometric:
        values, reference = np.log(values), np.log(reference)
    is_finite = np.isfinite(values[..., NOMINAL] + reference[..., NOMINAL]).all(axis=0)

    def average_repeats(metric: Floats) -> Estimate:
        bootstrap = summarize_replicas(metric.mean(axis=0))
        # The bootstrap resamples only the test events, so it omits the variance of the training.
        training_variance = metric[:, NOMINAL].var(ddof=1) / len(metric) if len(metric) > 1 else 0
        value, error = bootstrap.value, float(np.sqrt(bootstrap.error**2 + training_variance))
        if is_geometric:
            return Estimate(np.exp(value), np.exp(value) * error)
        return Estimate(value, error)

    def summarize_windows(metric: Floats) -> tuple[list[Estimate], Estimate]:
        by_window = [average_repeats(window_metric) for window_metric in metric.swapaxes(0, 1)]
        if not is_finite.any():
            return by_window, NAN_ESTIMATE
        return by_window, average_repeats(metric[:, is_finite].mean(axis=1))

    return MetricSeries(*summarize_windows(values), *summarize_windows(values - reference))


def _measure_scoring_time(scorer: FoldScorer, events: Events, masses: list[float]) -> float:
    """Return the seconds needed to score 10⁶ events at all `masses`, scaled from a subsample."""
    subsample = events.take_rows(np.arange(0, len(events), len(events) // _MAX_TIMED_EVENTS + 1))
    fold, start_time = assign_fold(subsample.event_id), time.perf_counter()
    for mass in masses:
        scorer(subsample.inputs, fold, mass)
    return (time.perf_counter() - start_time) / len(fold) * 1e6


def _summarize_trials(
    method: Method, trials: list[_MethodTrial], reference_trials: list[_MethodTrial]
) -> MethodResult:
    series = {
        name: make_metric_series(
            name,
            np.array([trial.metrics[name] for trial in trials]),
            np.array([trial.metrics[name] for trial in reference_trials]),
        )
        for name in trials[0].metrics
    }
    ratios = series["sideband_below"].by_window + series["sideband_above"].by_window
    deviations = [(ratio.value - 1, ratio.error) for ratio in ratios if np.isfinite(ratio.value)]
    distortion = (
        Estimate(*np.sqrt(np.square(deviations).mean(axis=0))) if deviations else NAN_ESTIMATE
    )
    return MethodResult(
        method.key,
        method.name,
        series,
        distortion,
        train_seconds=float(np.median([trial.train_seconds for trial in trials])),
        score_seconds=float(np.median([trial.score_seconds for trial in trials])),
    )


def _make_verdicts(results: list[MethodResult], windows: Sequence[Hypothesis]) -> list[str]:
    """Return a sentence for each method whose AUC is significantly above that of the reference."""
    verdicts = []
    for result in results[1:]:
        auc = result.figures["auc"]
        winning_masses = [
            f"{window.mass:.4g}"
            for window, gain in zip(windows, auc.difference_by_window, strict=True)
            if gain.value > _MIN_WINDOW_SIGNIFICANCE * gain.error
        ]
        if auc.difference.value > _MIN_MEAN_SIGNIFICANCE * auc.difference.error:
            fixed_mass_gain = result.figures["auc_at_fixed_mass"].difference
            verdicts.append(
                f"{result.name}: better than anymass, by {auc.difference} in mean AUC. At fixed "
                f"mass, which is what adds to a fit in mass, the difference is {fixed_mass_gain}."
            )
        elif winning_masses:
            verdicts.append(
                f"{result.name}: better than anymass in AUC at {', '.join(winning_masses)}."
            )
    return verdicts or [
        "No other method has a significantly higher AUC than anymass, in any window."
    ]
