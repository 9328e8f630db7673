"""The classifier's own dependence on the mass, measured by scoring events again at other masses.

The quantiles of the background's score vary with the mass for two reasons. The distribution of the
features changes, which is physics, and slow. And the classifier takes the mass as an input, with
kinks and steps of its own. The second part needs no large sample: the same events can be scored as
if they had any nearby mass, so their statistical noise is common to neighbouring masses.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr, ndtri

from anymass.arrays import Floats, Ints
from anymass.decorrelation.score_axis import ScoreAxis
from anymass.events.mass_axis import compute_log_coordinate, make_mass_axis
from anymass.events.weights import compute_effective_count, compute_relative_weights
from anymass.threads import map_in_threads

_NODE_STRIDE = 2
_KERNEL_WIDTH = 0.35
"""The Gaussian weight of the neighbours, in `compute_log_coordinate`, whose range is 2."""
_BULK_EVENT_COUNT = 12_000
"""The events to sample, evenly in the mass coordinate. Signal-like ones are sampled in addition."""
_MAX_TAIL_OVERSAMPLING = 40
_TAIL_FRACTION = 0.02
_TREND_ORDER = 2
_BULK_Z = 1.3
_LEVEL_Z = np.linspace(-4.5, 4.5, 181)
_LEVEL_SMOOTHING = 4
"""The width, in steps of `_LEVEL_Z`, of the average over levels that steadies each quantile."""
_SHRINKAGE_EVENTS = 10
"""The effective events in a tail at which a step between levels keeps half of its variation."""


@dataclass(frozen=True, eq=False)
class ReferenceQuantiles:
    """The `score` quantiles of the rescored events, with shape (`mass` nodes, levels).

    `effective_count` is the number of effective events that each node's quantiles rest on.
    """

    mass: Floats
    score: Floats
    effective_count: Floats

    def compute_step(self, axis: ScoreAxis, level: float, previous_level: float | None) -> Floats:
        """Return the quantile `level` in z at each node, minus that of `previous_level` if given.

        Where the tail has few events, the step is shrunk to that of a normal distribution.
        """
        z = np.interp(self.score, axis.nodes, axis.node_z)
        z = _LEVEL_Z + gaussian_filter1d(z - _LEVEL_Z, _LEVEL_SMOOTHING, mode="nearest")

        def get_curve(level: float) -> Floats:
            return z[:, np.abs(_LEVEL_Z - ndtri(level)).argmin()]

        if previous_level is None:
            return get_curve(level)
        tail_count = min(level, 1 - level) * self.effective_count
        shrinkage = tail_count / (tail_count + _SHRINKAGE_EVENTS)
        step = get_curve(level) - get_curve(previous_level)
        variation = shrinkage * (step - np.average(step, weights=shrinkage))
        return ndtri(level) - ndtri(previous_level) + variation


def measure_reference_quantiles(
    make_scorer: Callable[[Ints], Callable[[Ints, float], Floats]],
    score: Floats,
    mass: Floats,
    weight: Floats,
) -> ReferenceQuantiles:
    """Return the quantiles that the neighbours of each mass node have when moved to that node.

    `score`, `mass` and `weight` describe the background. `make_scorer(rows)` returns a function of
    some indices into `rows` and a mass, which gives those events' out-of-fold scores at that mass.
    """
    axis_nodes = make_mass_axis(mass).nodes
    nodes = np.union1d(axis_nodes[::_NODE_STRIDE], axis_nodes[-1:])
    coordinate, node_coordinates = (
        compute_log_coordinate(values, nodes[0], nodes[-1]) for values in (mass, nodes)
    )
    relative_weight = np.minimum(np.abs(compute_relative_weights(mass, weight)), 10)
    probability = _compute_sampling_probability(score, coordinate, relative_weight)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(mass)) < probability)
    coordinate, sampled_weight = coordinate[rows], relative_weight[rows] / probability[rows]
    score_at_mass = make_scorer(rows)
    midpoints = np.r_[-1, (node_coordinates[1:] + node_coordinates[:-1]) / 2, 1]

    def measure_node(index: int) -> tuple[Floats, Floats, float]:
        """Return the quantiles under the kernels of the lower and upper midpoint, and a count."""
        distance = (coordinate - midpoints[index : index + 2, None]) / _KERNEL_WIDTH
        # The kernel reaches 0 continuously, so no event enters or leaves it abruptly.
        kernels = np.maximum(np.exp(-(distance**2) / 2) - np.exp(-(3**2) / 2), 0)
        kernels[~kernels.any(axis=1)] = 1
        neighbours = np.flatnonzero(kernels.any(axis=0))
        rescored = score_at_mass(neighbours, float(nodes[index]))
        order = np.argsort(rescored)
        weights = (kernels * sampled_weight)[:, neighbours[order]]
        ranks = (weights.cumsum(axis=1) - weights / 2) / weights.sum(axis=1, keepdims=True)
        lower, upper = (np.interp(ndtr(_LEVEL_Z), rank, rescored[order]) for rank in ranks)
        tail_weights = weights[0, ranks[0] >= min(1 - _TAIL_FRACTION, ranks[0, -1])]
        return lower, upper, max(compute_effective_count(tail_weights), 1) / _TAIL_FRACTION

    results = zip(*map_in_threads(measure_node, range(len(nodes))), strict=True)
    lower, upper, counts = map(np.array, results)
    # From one node to the next, the same events with the same weights show the classifier's change.
    classifier_part = np.vstack([0 * _LEVEL_Z, np.cumsum(lower[1:] - upper[:-1], axis=0)])
    remainder = (lower + upper) / 2 - classifier_part
    # The remainder is the features' change, and noise. Only its trend in the bulk is kept.
    polynomials = np.polynomial.legendre.legvander(node_coordinates, _TREND_ORDER)
    root_weight = np.sqrt(counts)[:, None]
    trend = polynomials @ np.linalg.lstsq(polynomials * root_weight, remainder * root_weight)[0]
    trend = trend[:, np.searchsorted(_LEVEL_Z, _LEVEL_Z.clip(-_BULK_Z, _BULK_Z))]
    offset = np.average(remainder - trend, axis=0, weights=counts)
    quantiles = np.sort(classifier_part + trend + offset, axis=1)
    return ReferenceQuantiles(nodes, quantiles, counts)


def _compute_sampling_probability(score: Floats, coordinate: Floats, weight: Floats) -> Floats:
    """Return probabilities that sample evenly in mass, and oversample the signal-like tail."""
    slice_count = 20
    mass_slice = np.clip((coordinate + 1) / 2 * slice_count, 0, slice_count - 1).astype(int)
    counts = np.bincount(mass_slice, minlength=slice_count)
    order = np.lexsort([-score, mass_slice])
    rank_in_slice = np.empty(len(score))
    rank_in_slice[order] = np.arange(len(score)) - (counts.cumsum() - counts)[mass_slice[order]]
    tail_fraction = (rank_in_slice + 1) / counts[mass_slice]
    oversampling = np.minimum(1 / tail_fraction, _MAX_TAIL_OVERSAMPLING)
    base = _BULK_EVENT_COUNT / slice_count / counts[mass_slice]
    return np.minimum(base * oversampling * np.maximum(weight, 0.1), 1)
