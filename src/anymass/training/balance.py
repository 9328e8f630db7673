"""Training weights that make the class label independent of the mass."""

import numpy as np
from scipy.ndimage import correlate1d, gaussian_filter1d

from anymass.arrays import Bools, Floats, Ints
from anymass.events.dataset import Events
from anymass.events.weights import compute_equal_count_edges, compute_relative_weights

_BIN_COUNT, _SIGNAL_BIN_COUNT = 2048, 512
_BANDWIDTHS = (2, 4, 8, 16, 32, 64, 128)
"""The candidate standard deviations of the smoothing kernel, in bins."""
_MAX_RELATIVE_WEIGHT = 4.0
_MAX_CLIPPED_FRACTION = 0.1
_MIN_RELATIVE_FACTOR = 1e-4


def compute_training_weights(events: Events, rows: Ints | slice = slice(None)) -> Floats:
    """Return the balanced weights of these `rows` of `events`, computed from those rows alone."""
    is_signal = events.is_signal[rows]
    if is_signal.all() or not is_signal.any():
        return np.ones(len(is_signal))
    return compute_balanced_weights(
        events.mass[rows], is_signal, events.weight[rows], events.signal_point[rows]
    )


def compute_balanced_weights(
    mass: Floats, is_signal: Bools, weight: Floats, signal_point: Ints
) -> Floats:
    """Return positive weights of mean 1 that give both classes the same smooth density in `mass`.

    Each `signal_point`, the index of a true mass, is first scaled to the same total. The common
    density is s·b / (s + b), where s and b are the densities of effective signal and background
    events, so no class gets high weights where it has few events. Only |`weight`| is used.
    """
    balanced = np.empty(len(mass))
    balanced[~is_signal] = _clip_background_weights(mass[~is_signal], np.abs(weight[~is_signal]))
    balanced[is_signal] = _pool_signal_points(
        mass[is_signal], np.abs(weight[is_signal]), signal_point[is_signal]
    )

    # Only the overlap is matched. Smoothing across the endpoint of one class would leave an
    # imbalance there, which the learners would turn into a step in the score.
    low = max(mass[is_signal].min(), mass[~is_signal].min())
    high = min(mass[is_signal].max(), mass[~is_signal].max())
    in_overlap = (low <= mass) & (mass <= high)
    factor = np.zeros(len(mass))
    if 0 < is_signal[in_overlap].sum() < in_overlap.sum():
        factor[in_overlap] = _compute_event_factors(
            mass[in_overlap], is_signal[in_overlap], balanced[in_overlap]
        )

    for mask in (~is_signal, is_signal):
        # Events outside the other class's mass range keep a small weight.
        min_factor = _MIN_RELATIVE_FACTOR * np.average(factor[mask], weights=balanced[mask]) or 1.0
        balanced[mask] *= np.maximum(factor[mask], min_factor)
        balanced[mask] *= len(mass) / 2 / balanced[mask].sum()
    return balanced


def _compute_event_factors(mass: Floats, is_signal: Bools, weight: Floats) -> Floats:
    """Return the factor on each event's `weight` that matches the densities of the classes."""
    # The union of both classes' equal-count edges resolves a narrow peak as well as a long tail.
    edges = [
        compute_equal_count_edges(mass[mask], _BIN_COUNT // 2) for mask in (~is_signal, is_signal)
    ]
    bin_index = np.searchsorted(np.sort(np.concatenate(edges)), mass, side="right")
    cell_index = bin_index + _BIN_COUNT * is_signal
    sumw = np.bincount(cell_index, weight, 2 * _BIN_COUNT).reshape(2, _BIN_COUNT)
    sumw2 = np.bincount(cell_index, weight**2, 2 * _BIN_COUNT).reshape(2, _BIN_COUNT)
    return _compute_bin_factors(sumw, sumw2).ravel()[cell_index]


def _pool_signal_points(mass: Floats, weight: Floats, signal_point: Ints) -> Floats:
    """Return relative signal weights, after clipping outliers and normalising each point to 1."""
    normalized = np.empty(len(mass))
    for point_index in np.unique(signal_point):
        mask = signal_point == point_index
        relative_weight = compute_relative_weights(mass[mask], weight[mask])
        clipped = weight[mask] / np.maximum(relative_weight / _MAX_RELATIVE_WEIGHT, 1)
        normalized[mask] = clipped / clipped.sum()
    point_fraction = _compute_point_fraction(mass, normalized, signal_point)
    return compute_relative_weights(mass, normalized * point_fraction)


def _compute_point_fraction(mass: Floats, weight: Floats, signal_point: Ints) -> Floats:
    """Return the fraction of the signal density at each event's mass that is from its own point.

    A search at one mass is sensitive mainly to the signal that peaks there. The tails of other
    points have different features, and this factor suppresses them.
    """
    edges = compute_equal_count_edges(mass, _SIGNAL_BIN_COUNT)
    bin_index = np.searchsorted(edges, mass, side="right")
    point_density, total_density = np.empty(len(mass)), np.zeros(_SIGNAL_BIN_COUNT)
    for point_index in np.unique(signal_point):
        mask = signal_point == point_index
        # The bandwidth IQR·n^(−1/5) has the form of Silverman's rule of thumb.
        bandwidth = np.ptp(np.percentile(bin_index[mask], [25, 75])) * mask.sum() ** -0.2
        density = np.bincount(bin_index[mask], weight[mask], _SIGNAL_BIN_COUNT)
        density = gaussian_filter1d(density, max(bandwidth, 1))
        point_density[mask] = density[bin_index[mask]]
        total_density += density
    return point_density / total_density[bin_index]


def _clip_background_weights(mass: Floats, weight: Floats) -> Floats:
    """Return relative weights with outliers clipped, removing at most 10% of their sum.

    The limit preserves a process that has high weights because few of its events were simulated.
    """
    relative_weight, max_weight = compute_relative_weights(mass, weight), _MAX_RELATIVE_WEIGHT
    min_total = (1 - _MAX_CLIPPED_FRACTION) * relative_weight.sum()
    while np.minimum(relative_weight, max_weight).sum() < min_total:
        max_weight *= 1.25
    return np.minimum(relative_weight, max_weight)


def _compute_bin_factors(sumw: Floats, sumw2: Floats) -> Floats:
    """Return the factor on each class's weights in each bin. All arrays have shape (class, bin)."""
    best_bandwidth = min(
        _BANDWIDTHS, key=lambda bandwidth: _compute_smoothing_loss(sumw, bandwidth)
    )

    def smooth_bins(values: Floats, bandwidth: int = best_bandwidth) -> Floats:
        return gaussian_filter1d(values, bandwidth) + 1e-12

    # One unit of weight corresponds to Σw / Σw² effective events.
    events_per_weight = smooth_bins(sumw, max(_BANDWIDTHS)) / smooth_bins(sumw2, max(_BANDWIDTHS))
    effective_count = smooth_bins(sumw * events_per_weight)
    factors = events_per_weight * effective_count[::-1] / effective_count.sum(axis=0)
    # Smoothing broadens the peaks, which leaves an imbalance that each iteration reduces.
    for _ in range(4):
        density = smooth_bins(sumw * factors)
        factors *= 2 * density[::-1] / density.sum(axis=0)
    return factors


def _compute_smoothing_loss(sumw: Floats, bandwidth: int) -> float:
    """Return the leave-one-bin-out cross-entropy of the class label, for a Gaussian `bandwidth`."""
    class_total = sumw.sum(axis=1, keepdims=True)
    fractions = sumw / class_total
    offset = np.arange(-4 * bandwidth, 4 * bandwidth + 1)
    kernel = np.exp(-0.5 * (offset / bandwidth) ** 2) * (offset != 0)
    # A pseudocount of half an event for each class keeps the predicted probabilities above 0.
    predicted = correlate1d(fractions, kernel, mode="constant") + 0.5 / class_total
    return float(-(fractions * np.log(predicted / predicted.sum(axis=0))).sum())
