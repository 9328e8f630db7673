"""Measuring which cut efficiencies a background sample has enough events to support."""

import math

import numpy as np

from anymass.arrays import Floats, Ids
from anymass.events.folds import hash_rows
from anymass.events.weights import compute_effective_count
from anymass.model.conditional_cdf import MIN_PASSING_EVENTS, CutSupport

_EFFICIENCY_GRID = np.geomspace(1e-6, 1, 241)


def measure_cut_support(
    flat_score: Floats, score: Floats, features: Floats | None, weight: Floats
) -> CutSupport:
    """Measure the achieved efficiency and the tied weight fraction for a grid of target cuts.

    `flat_score` and `score` are the out-of-fold scores of background events. `features` is float32
    with shape (features, events), or None if they are not available. `weight` must come from
    `compute_relative_weights`.
    """
    order = np.argsort(-flat_score)
    cumulative_fraction = np.cumsum(np.append(0, weight[order])) / weight.sum()
    passing_counts = np.searchsorted(-flat_score[order], _EFFICIENCY_GRID - 1)

    # Events with equal features would tie at any given mass, even if their own masses all differ.
    duplicate_key = score if features is None else hash_rows(features)
    tied_fraction = np.maximum(
        _compute_tied_fraction(score, weight), _compute_tied_fraction(duplicate_key, weight)
    )[order]
    # The tied fraction of a cut is averaged over the events at 90%, 100% and 110% of its target.
    indices_near_cut = np.searchsorted(
        np.maximum.accumulate(cumulative_fraction[1:]), np.outer([0.9, 1, 1.1], _EFFICIENCY_GRID)
    )
    return CutSupport(
        find_smallest_efficiency(flat_score, weight),
        compute_effective_count(weight),
        _EFFICIENCY_GRID,
        cumulative_fraction[passing_counts],
        tied_fraction[np.minimum(indices_near_cut, len(flat_score) - 1)].mean(axis=0),
    )


def find_smallest_efficiency(flat_score: Floats, weight: Floats) -> float:
    """Return the smallest efficiency at and above which `MIN_PASSING_EVENTS` effective events pass.

    The result is 1 if there is none. One high-weight event can reduce the effective count of a
    looser cut, so the bound is set by the loosest cut that has too few events.
    """
    order = np.argsort(-flat_score)
    sumw, sumw2 = np.cumsum(weight[order]), np.cumsum(weight[order] ** 2)
    has_too_few = (sumw <= 0) | (sumw**2 < MIN_PASSING_EVENTS * sumw2)
    if has_too_few[-1]:
        return 1.0
    first_supported = order[np.flatnonzero(has_too_few)[-1] + 1]
    efficiency = max(1 - flat_score[first_supported], _EFFICIENCY_GRID[0])
    # Round up to two significant digits, so that the value printed in a message is itself valid.
    decimals = 1 - math.floor(math.log10(efficiency))
    return min(round((math.floor(efficiency * 10**decimals) + 1) / 10**decimals, decimals), 1.0)


def _compute_tied_fraction(values: Floats | Ids, weight: Floats) -> Floats:
    """Return, for each event, the fraction of the total weight in other events of equal value."""
    group_index = np.unique(values, return_inverse=True)[1]
    return (np.bincount(group_index, weight)[group_index] - weight) / weight.sum()
