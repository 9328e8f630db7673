"""Event weights: their effective count, their quantiles and their local mean in mass."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from anymass.arrays import Floats

MIN_EFFECTIVE_EVENTS = 10
"""The effective count below which a bin, a window or a tail is too small to measure."""

_BINS_PER_KERNEL_WIDTH = 40


def compute_effective_count(weight: Floats) -> float:
    """Return Kish's effective sample size (Σw)² / Σw², or 0 if Σw ≤ 0.

    It is the number of unweighted events whose count has the same relative error.
    """
    if weight.sum() <= 0:
        return 0.0
    scaled_weight = weight / np.abs(weight).max()
    return float(scaled_weight.sum() ** 2 / np.square(scaled_weight).sum())


def has_enough_events(*weights: Floats) -> bool:
    """Return whether each array of `weights` has at least `MIN_EFFECTIVE_EVENTS`."""
    return all(compute_effective_count(weight) >= MIN_EFFECTIVE_EVENTS for weight in weights)


def compute_weighted_quantiles(values: Floats, levels: ArrayLike, weight: Floats) -> Floats:
    """Return the quantiles of `values` at `levels`, weighted by |`weight`|.

    Each quantile is one of `values`, so a change of unit adds no rounding error.
    """
    return np.quantile(values, np.asarray(levels), weights=np.abs(weight), method="inverted_cdf")


def compute_equal_count_edges(values: Floats, bin_count: int) -> Floats:
    """Return the `bin_count - 1` inner edges of equally populated bins. Ties repeat an edge."""
    return np.sort(values)[np.arange(1, bin_count) * len(values) // bin_count]


def compute_relative_weights(mass: Floats, weight: Floats) -> Floats:
    """Return `weight` divided by the local mean of its magnitude in `mass`.

    This removes the slope of the spectrum, and changes no distribution at fixed mass. The mean
    uses a Gaussian kernel in the rank of the mass, whose width is 2% of the events and at least
    100 events.
    """
    bin_count = round(_BINS_PER_KERNEL_WIDTH / min(max(0.02, 100 / len(mass)), 0.5))
    bin_index = np.searchsorted(compute_equal_count_edges(mass, bin_count), mass, side="right")
    counts = np.bincount(bin_index, minlength=bin_count).astype(float)
    smoothed_counts = gaussian_filter1d(counts, _BINS_PER_KERNEL_WIDTH)
    sums = np.bincount(bin_index, np.abs(weight), bin_count)
    local_mean = np.ones(bin_count)
    # On a steep spectrum the kernel mean is biased towards the high-weight side. Each iteration
    # removes most of the remaining bias.
    for _ in range(4):
        smoothed = gaussian_filter1d(sums / local_mean, _BINS_PER_KERNEL_WIDTH)
        local_mean *= np.divide(
            smoothed, smoothed_counts, out=np.ones(bin_count), where=smoothed > 0
        )
    return weight / local_mean[bin_index]
