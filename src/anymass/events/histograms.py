"""Weighted histograms, and the choice and merging of their bins."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anymass.arrays import Floats, Ints
from anymass.events.weights import compute_weighted_quantiles
from anymass.json_keys import json_keys


@json_keys("edges", "value", "error")
@dataclass(frozen=True, eq=False)
class Histogram:
    """The `value` Σw and the `error` √Σw² of each bin. There are no overflow or NaN bins."""

    edges: Floats
    value: Floats
    error: Floats


def fill_histogram(values: Floats, weight: Floats, edges: Floats, total: float = 1.0) -> Histogram:
    """Return the histogram of `values`, with `weight` divided by `total` unless that is 0."""
    is_in_range = (edges[0] <= values) & (values <= edges[-1])
    bin_index = np.searchsorted(edges[1:-1], values[is_in_range], side="right")
    scaled_weight = weight[is_in_range] / (total or 1.0)
    sumw = np.bincount(bin_index, scaled_weight, len(edges) - 1).astype(float)
    sumw2 = np.bincount(bin_index, scaled_weight**2, len(edges) - 1).astype(float)
    return Histogram(edges, sumw, np.sqrt(sumw2))


def fill_normalized_histogram(values: Floats, weight: Floats, edges: Floats) -> Histogram:
    """Return the histogram of `values`, in fractions of the total `weight`."""
    return fill_histogram(values, weight, edges, float(weight.sum()))


def choose_bin_edges(
    values: Floats, weight: Floats, bin_count: int, tail_fraction: float
) -> Floats:
    """Return the edges of bins that exclude `tail_fraction` of the finite `values` at each end.

    Integers in a small range get one bin each. Positive values get logarithmic bins if their tail
    is so long that equal-width bins would put most of the weight in the first few.
    """
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return np.array([-0.5, 0.5])
    values, weight = values[is_finite], weight[is_finite]
    levels = [tail_fraction, 0.5, 1 - tail_fraction]
    low, median, high = compute_weighted_quantiles(values, levels, weight).astype(float)
    if high - low <= bin_count and max(-low, high) < 1e6 and (values == np.round(values)).all():
        return np.arange(low - 0.5, high + 1)
    if low == high:
        return low + (abs(low) or 1) * np.array([-0.1, 0.1])
    if low > 0 and high > 8 * low and median - low < 0.15 * (high - low):
        return np.geomspace(low, high, bin_count + 1)
    return np.linspace(low, high, bin_count + 1)


def group_adjacent_bins(
    bin_contents: Floats | Ints, is_sufficient: Callable[[Floats], bool | np.bool_]
) -> Ints:
    """Return each bin's group index, for the shortest consecutive groups whose sum `is_sufficient`.

    The bins are along the first axis of `bin_contents`. Any remainder joins the last group.
    """
    group_index, total, group_count = np.zeros(len(bin_contents), int), 0, 0
    for bin_index, content in enumerate(bin_contents):
        group_index[bin_index], total = group_count, total + content
        if is_sufficient(np.asarray(total)):
            total, group_count = 0, group_count + 1
    return np.minimum(group_index, max(group_count - 1, 0))
