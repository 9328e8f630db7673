"""The closure test: does a cut keep the same fraction of the background at every mass?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from anymass.arrays import Bools, Floats, Ids
from anymass.decorrelation.fit import fit_conditional_cdf
from anymass.decorrelation.reference import ReferenceQuantiles
from anymass.decorrelation.support import find_smallest_efficiency
from anymass.events.duplicates import compute_design_effect
from anymass.events.folds import Split, assign_partition
from anymass.events.weights import (
    MIN_EFFECTIVE_EVENTS,
    compute_effective_count,
    compute_equal_count_edges,
    compute_relative_weights,
)
from anymass.json_keys import json_keys
from anymass.model.conditional_cdf import MIN_PASSING_EVENTS
from anymass.stats.deviations import PerfectCut
from anymass.verdict import FAILS_BELOW, Verdict

EFFICIENCIES = (0.1, 0.01)
TOY_COUNT = 4000

_FOLD_COUNT = 5
_MIN_BINS = 5
_DEFAULT_BINS = 20
_MAX_BINS = 80
_EVENTS_PER_EXTRA_BIN = 500


@json_keys("low", "high", "excess", "significance", "p_value")
@dataclass(frozen=True, eq=False)
class Bump:
    """The most significant excess over the target efficiency, between masses `low` and `high`.

    `excess` is efficiency / target − 1. `significance` is local, in standard deviations, and
    `p_value` is global.
    """

    low: float
    high: float
    excess: float
    significance: float
    p_value: float


@json_keys("kept", "edges", "efficiency", "error", "chi2", "ndf", "chi2_p_value", "bump")
@dataclass(frozen=True, eq=False)
class EfficiencyProfile:
    """A cut's `efficiency` between mass `edges`, with the `error` that a perfect cut would have.

    `kept` is the overall efficiency, and `ndf` is the number of bins in `chi2`.
    """

    kept: float
    edges: Floats
    efficiency: Floats
    error: Floats
    chi2: float
    ndf: int
    chi2_p_value: float
    bump: Bump


@json_keys("background_efficiency", "verdict", "reason", "flatness")
@dataclass(frozen=True, eq=False)
class ClosureResult:
    """The closure test of one cut. `flatness` is None if the `verdict` is "not testable"."""

    background_efficiency: float
    verdict: Verdict
    reason: str
    flatness: EfficiencyProfile | None


def closure_test(
    score: Floats,
    mass: Floats,
    weight: Floats,
    event_id: Ids,
    signal_mass: Floats | None = None,
    efficiencies: Sequence[float] = EFFICIENCIES,
    *,
    reference: ReferenceQuantiles | None = None,
) -> list[ClosureResult]:
    """Test whether cuts on the flat score keep the same background fraction at every mass.

    Parameters
    ----------
    score : ndarray of shape (events,)
        The classifier's score for background events that it was not trained on.
    mass : ndarray of shape (events,)
        The mass of those events, in any unit.
    weight : ndarray of shape (events,)
        Their weights, which may be negative.
    event_id : uint64 ndarray of shape (events,)
        Their ids, which assign them to the cross-fitting folds. If rows with one id have correlated
        scores, as smeared copies of an event do, the test uses one row of each id.
    signal_mass : ndarray, optional
        The reconstructed masses of signal events. The mass bins are made narrower under their
        peaks, where a sculpted bump would imitate the signal.
    efficiencies : sequence of float, default (0.1, 0.01)
        The background efficiency of each cut to test.
    reference : ReferenceQuantiles, optional
        The classifier's own dependence on the mass, which `anymass.run` measures and passes.

    Returns
    -------
    list of ClosureResult
        One result for each of `efficiencies`. Its `verdict` is "passed" or "failed". It is "not
        testable" if fewer than 50 effective events are expected to pass, or fewer than 25 do.

    Notes
    -----
    F(score | mass) is cross-fitted in five folds: each event is cut with the fit that excluded its
    fold, so no event influences the threshold that it is compared with.

    A cut of efficiency ε passes the weight x in a window of mass bins. Its deviation from a perfect
    cut, which passes each event with probability ε, is the signed likelihood root [1]_

        r = ±√(2 max_t (t x − K(t))),    K(t) = Σ ln(1 − ε + ε exp(t w)).

    The two test statistics are χ² = Σ r² over the bins, and the largest r of any window, as in
    BumpHunter [2]_. Their p-values come from 4,000 simulated perfect cuts on the same weights w.
    A cut fails if either p-value is below 0.00135 (3σ).

    References
    ----------
    .. [1] R. Lugannani and S. Rice, "Saddle point approximation for the distribution of the sum of
       independent random variables", Adv. Appl. Prob. 12 (1980) 475.
    .. [2] G. Choudalakis, "On hypothesis testing, trials factor, hypertests and the BumpHunter",
       arXiv:1101.0390.

    Examples
    --------
    This score increases with the mass, and F removes that dependence. Only 30 of the 3,000 events
    would pass the 1% cut, which is too few to test it.

    >>> import numpy as np
    >>> from anymass.stats.closure import closure_test
    >>> rng = np.random.default_rng(0)
    >>> mass = rng.uniform(1000, 3000, 3000)
    >>> score = rng.normal(mass / 1000)
    >>> results = closure_test(score, mass, np.ones(3000), np.arange(3000, dtype=np.uint64))
    >>> [(result.background_efficiency, result.verdict) for result in results]
    [(0.1, 'passed'), (0.01, 'not testable')]
    """
    relative_weight = compute_relative_weights(mass, weight)
    design_effect = compute_design_effect(score, relative_weight, event_id)
    fit_cdf = partial(fit_conditional_cdf, reference=reference, design_effect=design_effect)
    cdf = fit_cdf(score, mass, weight, signal_mass)
    flat_score, local_ranges = cdf(score, mass), cdf.local_ranges
    min_efficiency = find_smallest_efficiency(flat_score, relative_weight)
    if _choose_bin_count(max(efficiencies) * compute_effective_count(relative_weight)):
        fold_index = assign_partition(event_id, Split.CLOSURE, _FOLD_COUNT)
        for fold in range(_FOLD_COUNT):
            held_out, train = fold_index == fold, fold_index != fold
            cdf = fit_cdf(score[train], mass[train], relative_weight[train], signal_mass)
            flat_score[held_out] = cdf(score[held_out], mass[held_out])
    return check_flat_score(
        flat_score, mass, weight, event_id, signal_mass, efficiencies, min_efficiency, local_ranges
    )


def check_flat_score(
    flat_score: Floats,
    mass: Floats,
    weight: Floats,
    event_id: Ids,
    signal_mass: Floats | None = None,
    efficiencies: Sequence[float] = EFFICIENCIES,
    min_efficiency: float = 0.0,
    local_ranges: Iterable[Floats] = (),
) -> list[ClosureResult]:
    """Run the tests of `closure_test` on flat scores whose F was not fitted to these events."""
    weight = compute_relative_weights(mass, weight)
    if compute_design_effect(flat_score, weight, event_id) > 1:
        order = np.random.default_rng(0).permutation(len(event_id))
        _, first, copy_count = np.unique(event_id[order], return_index=True, return_counts=True)
        flat_score, mass = flat_score[order[first]], mass[order[first]]
        weight = compute_relative_weights(mass, weight[order[first]] * copy_count)
    reason = f"Fewer than {MIN_PASSING_EVENTS} effective background events pass, so it is rejected."
    return [
        check_cut_closure(flat_score > 1 - target, mass, weight, target, signal_mass, local_ranges)
        if target >= min_efficiency
        else ClosureResult(target, "not testable", reason, None)
        for target in efficiencies
    ]


def check_fixed_cut_closure(
    score: Floats, mass: Floats, weight: Floats, target: float, signal_mass: Floats | None = None
) -> tuple[Bools, ClosureResult]:
    """Test the mass-independent threshold on `score` that keeps the fraction `target` of `weight`.

    Return the mask of the passing events, and the result of `check_cut_closure` for it.
    """
    order = np.argsort(-score)
    last_passing = np.argmax(np.cumsum(weight[order]) >= target * weight.sum())
    passed = score >= score[order[last_passing]]
    return passed, check_cut_closure(passed, mass, weight, target, signal_mass)


def check_cut_closure(
    passed: Bools,
    mass: Floats,
    weight: Floats,
    target: float,
    signal_mass: Floats | None = None,
    local_ranges: Iterable[Floats] = (),
) -> ClosureResult:
    """Compare the background events that `passed` a cut with perfect cuts of efficiency `target`.

    `weight` must come from `compute_relative_weights`. `closure_test` defines the statistics.
    `local_ranges` is that of the `ConditionalCDF` that made the cut.
    """
    expected_count = target * compute_effective_count(weight)
    if not _choose_bin_count(expected_count):
        reason = (
            f"About {expected_count:.0f} effective background events pass this cut, and the test "
            f"needs {_MIN_BINS * MIN_EFFECTIVE_EVENTS}."
        )
        return ClosureResult(target, "not testable", reason, None)
    edges = _choose_mass_edges(mass, signal_mass, expected_count, local_ranges)
    if len(edges) < 3:
        return ClosureResult(target, "not testable", "The background's mass hardly varies.", None)

    profile = _measure_efficiency_profile(passed, mass, weight, target, edges)
    bump = profile.bump
    if bump.p_value < FAILS_BELOW:
        reason = (
            f"It makes a fake bump of {bump.significance:.1f}σ ({bump.excess:+.0%}) between masses "
            f"of {bump.low:.4g} and {bump.high:.4g}."
        )
    elif profile.chi2_p_value < FAILS_BELOW:
        reason = f"It departs from the target: χ² is {profile.chi2:.0f} in {profile.ndf} bins."
    else:
        reason = (
            f"It is as flat as a perfect cut in {profile.ndf} mass bins, which this sample "
            f"measures to about {np.median(profile.error) / target:.0%} each."
        )
        return ClosureResult(target, "passed", reason, profile)
    return ClosureResult(target, "failed", reason, profile)


def _choose_bin_count(expected_count: float) -> int:
    """Return the number of mass bins for `expected_count` effective passing events.

    The default is reduced to keep `MIN_EFFECTIVE_EVENTS` in each bin, and increased for a large
    sample. The result is 0 if there are too few events for `_MIN_BINS`.
    """
    coarse_count = min(expected_count // MIN_EFFECTIVE_EVENTS, _DEFAULT_BINS)
    fine_count = min(expected_count // _EVENTS_PER_EXTRA_BIN, _MAX_BINS)
    bin_count = int(max(coarse_count, fine_count))
    return bin_count if bin_count >= _MIN_BINS else 0


def _choose_mass_edges(
    mass: Floats, signal_mass: Floats | None, expected_count: float, local_ranges: Iterable[Floats]
) -> Floats:
    """Return the edges of equal-count bins, subdivided where a wide bin would dilute a bump.

    That applies to the last bin, which can span most of the mass range, wherever `signal_mass` is
    much denser than the background, and inside each of `local_ranges` that spans under three bins.
    A term of F that is wider than a peak leaves a spike between two dips, which cancel in one bin.
    """
    sorted_mass, bin_count = np.sort(mass), _choose_bin_count(expected_count)
    # Edges are chosen as quantile levels of the background, and converted to masses at the end.
    min_spacing = MIN_EFFECTIVE_EVENTS / 2 / expected_count
    levels = np.linspace(0, 1, bin_count + 1).tolist()
    candidates = [1 - 0.5**halvings / bin_count for halvings in range(1, 7)]
    if signal_mass is not None:
        signal_edges = compute_equal_count_edges(signal_mass, 2 * bin_count)
        signal_levels = np.searchsorted(sorted_mass, signal_edges) / len(mass)
        spacings = np.diff(signal_levels, prepend=0, append=1)
        is_narrow = np.minimum(spacings[:-1], spacings[1:]) < 0.1 / bin_count
        candidates += list(signal_levels[is_narrow])
    for local_range in local_ranges:
        first, last = np.searchsorted(sorted_mass, local_range[:2]) / len(mass)
        if last - first < 3 / bin_count:
            candidates += np.linspace(first, last, 4)[1:3].tolist()
    for level in candidates:
        if np.abs(np.subtract(levels, level)).min() >= min_spacing:
            levels.append(level)
    inner_edges = np.unique(sorted_mass[(np.sort(levels)[1:-1] * len(mass)).astype(int)])
    inner_edges = inner_edges[inner_edges > sorted_mass[0]]
    return np.concatenate([sorted_mass[:1], inner_edges, sorted_mass[-1:]]).astype(float)


def _measure_efficiency_profile(
    passed: Bools, mass: Floats, weight: Floats, target: float, edges: Floats
) -> EfficiencyProfile:
    """Measure the efficiency between `edges`, and compute the p-values of both test statistics."""
    bin_index = np.searchsorted(edges[1:-1], mass, side="right")
    sumw, passing, sumw2 = (
        np.bincount(bin_index, values) for values in (weight, weight * passed, weight**2)
    )
    perfect_cut = PerfectCut(bin_index, weight, target)
    toys = perfect_cut.generate_toys(TOY_COUNT, np.random.default_rng(0))
    # A real threshold is fitted to keep `target` overall, so a passing high-weight event lowers the
    # efficiency in all other bins. The toys get the same constraint.
    toys -= np.outer(toys.sum(axis=1) / sumw.sum() - target, sumw)
    # Row 0 is the tested cut. Counting it among the toys keeps the p-values above 0.
    deviations = perfect_cut.compute_deviations(np.vstack([passing, toys]))
    chi2, max_deviation = np.square(deviations[:, : len(sumw)]).sum(axis=1), deviations.max(axis=1)
    first, end = perfect_cut.windows[deviations[0].argmax()]
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = passing[first:end].sum() / sumw[first:end].sum() / target - 1
        efficiency = passing / sumw
        error = np.sqrt(target * (1 - target) * sumw2) / np.abs(sumw)
    bump_p_value = np.mean(max_deviation >= max_deviation[0])
    return EfficiencyProfile(
        kept=passing.sum() / sumw.sum(),
        edges=edges,
        efficiency=efficiency,
        error=error,
        chi2=chi2[0],
        ndf=len(sumw),
        chi2_p_value=np.mean(chi2 >= chi2[0]),
        bump=Bump(edges[first], edges[end], excess, max_deviation[0], bump_p_value),
    )
