"""Smooth quantiles of the score as functions of the mass, by regression on a fine histogram.

The histogram makes the cost of each fit independent of the number of events.
"""

from functools import cached_property, partial

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import median_filter
from scipy.special import ndtri

from anymass.arrays import Floats, Ints
from anymass.events.mass_axis import MassAxis, compute_log_coordinate

_Z_BIN_WIDTH = 0.02
_MAX_NOISE_RATIO = 3
"""A mass node is down-weighted if its Σw² / Σ|w| exceeds the local median by this factor."""
_MAX_ITERATIONS = 50
_KERNEL_OFFSETS = np.array([-1.0, -0.5, 0.0, 0.5, 1.0])[:, None]
"""The offsets in z, in units of the bandwidth, over which the gradient is averaged."""
_DENSITY_HALF_WIDTH = 0.25
"""The half-width in z of the finite difference that estimates the event density."""
# The standard deviation, in z, of the prior on each coefficient other than the constant.
_MEDIAN_PRIOR_WIDTH = 1.0
_CORRECTION_PRIOR_WIDTH = 0.2
_MAX_ORDER, _MAX_STIFF_ORDER = 6, 2
_MIN_GAIN_PER_ORDER = 8.0
"""The χ² that each additional polynomial order must gain."""
_LOCAL_BASIS_SIZES = (7, 11, 19, 35, 67, 131)
_MAX_LOCAL_TERMS = 80
_MIN_LOCAL_GAIN = 18.0
"""The χ² that a local term must gain. It is high, because hundreds of candidates are tested."""
_MIN_OVERLAPPING_GAIN = 8.0
"""The same, for a term that is centred where a local term has been selected already."""


class CumulativeHistogram:
    """The sum of `values` over the events below any z, separately for each mass node.

    `node_index`, `z` and `values` have shape (events,).
    """

    def __init__(self, node_count: int, node_index: Ints, z: Floats, values: Floats) -> None:
        self.min_z = z.min() - _Z_BIN_WIDTH
        column = ((z - self.min_z) / _Z_BIN_WIDTH).astype(int) + 1
        self.rows, self.column_count = np.arange(node_count), column.max() + 2
        cell = node_index * self.column_count + column
        histogram = np.bincount(cell, values, node_count * self.column_count)
        self.sums = histogram.reshape(-1, self.column_count).cumsum(axis=1)

    @cached_property
    def total(self) -> Floats:
        """The sum over all z at each mass node."""
        return self.sums[:, -1].copy()

    def sum_below(self, z: Floats) -> Floats:
        """Return the sum below `z`, of shape (..., mass nodes), by linear interpolation."""
        position = np.clip((z - self.min_z) / _Z_BIN_WIDTH, 0, self.column_count - 2)
        column = position.astype(int)
        lower = self.sums[self.rows, column]
        return lower + (position - column) * (self.sums[self.rows, column + 1] - lower)


class QuantileRegression:
    """Weighted quantile regression of `z` on the mass, with as few terms as the events allow.

    The curve q(m) of level τ minimizes

        Σᵢ wᵢ ρ_τ(zᵢ − q(mᵢ)) + λ Σⱼ cⱼ²,    ρ_τ(u) = u (τ − 1[u < 0]),

    over the coefficients c. ρ_τ is the pinball loss of Koenker and Bassett, Econometrica 46 (1978)
    33, smoothed here over a small bandwidth in z.

    The terms are Legendre polynomials in the logarithm of the mass, and single cubic B-splines
    ("local terms") where Rao's score test shows narrower structure. A flexible basis everywhere
    would fit the sample's noise, which a larger data set then shows as bumps. The test's variance
    is multiplied by `design_effect`, which exceeds 1 for correlated events. With `is_stiff`, the
    curves have order 2 at most and no local terms, so that they cannot absorb a signal in data.
    """

    def __init__(
        self,
        axis: MassAxis,
        mass: Floats,
        z: Floats,
        weight: Floats,
        design_effect: float = 1.0,
        is_stiff: bool = False,
    ) -> None:
        self.max_order = _MAX_STIFF_ORDER if is_stiff else _MAX_ORDER
        self.max_local_terms = 0 if is_stiff else _MAX_LOCAL_TERMS
        self.design_effect = design_effect
        coordinate = compute_log_coordinate(axis.nodes, axis.nodes[0], axis.nodes[-1])
        self._polynomials = np.polynomial.legendre.legvander(coordinate, self.max_order)
        self._nodes, self._candidates = axis.nodes, _make_local_terms(axis)
        self._selected: list[int] = []
        nearest_node = np.searchsorted((axis.nodes[1:] + axis.nodes[:-1]) / 2, mass)
        make_histogram = partial(CumulativeHistogram, len(axis.nodes), nearest_node, z)
        self.sumw, self.sumw2 = make_histogram(weight), make_histogram(weight**2)
        self.sum_abs = make_histogram(np.abs(weight)) if weight.min() < 0 else self.sumw
        self.weight_per_event = self.sumw2.total.sum() / self.sum_abs.total.sum()
        # One high-weight event would pull a curve towards itself, and so cause a deficit of the
        # other events at its mass. Nodes much noisier than their neighbours are down-weighted.
        noise = self.sumw2.total / np.maximum(self.sum_abs.total, 1e-300)
        max_noise = _MAX_NOISE_RATIO * np.maximum(median_filter(noise, 31), 1)
        self.node_weight = max_noise / np.maximum(noise, max_noise)

    def describe_local_terms(self, curves: Floats) -> Floats:
        """Return the lowest mass, the highest mass and the size of each selected local term.

        `curves` has shape (levels, mass nodes), and holds the sum of the local terms of each
        quantile. The size is its largest deviation from a straight line across the term.
        """
        rows = []
        for term in self._candidates.T[self._selected]:
            support = np.flatnonzero(term > 0.1)
            first, last = max(support[0] - 1, 0), min(support[-1] + 1, len(term) - 1)
            line = np.linspace(curves[:, first], curves[:, last], last - first + 1, axis=1)
            size = np.abs(curves[:, first : last + 1] - line).max()
            rows.append([self._nodes[first], self._nodes[last], size])
        return np.reshape(rows, (-1, 3)).astype(float)

    def extract_local_part(self, correction: Floats) -> Floats:
        """Return the part of a curve's `correction` that the selected local terms make."""
        local_terms = self._candidates[:, self._selected]
        coefficients = np.linalg.lstsq(np.c_[local_terms, self._polynomials], correction)[0]
        return local_terms @ coefficients[: len(self._selected)]

    def fit_curve(self, level: float, tail_count: float, start: Floats) -> Floats:
        """Return the quantile `level` of z at each mass node, as `start` plus a correction.

        `tail_count` is the effective number of events beyond the quantile. The local terms of
        earlier curves are kept, because structure at one level continues at the next.
        """
        # Smoothing in z stabilizes the fit. Its bias must vanish as the sample grows.
        bandwidth = min(0.5 * tail_count ** (-1 / 3), 0.3)
        order = 0
        while True:
            basis = np.c_[self._polynomials[:, : order + 1], self._candidates[:, self._selected]]
            curve = self._minimize_loss(level, start, basis, bandwidth, self.node_weight)
            order_gains, local_gains = self._compute_gains(level, curve, basis, order)
            can_add_term = len(self._selected) < self.max_local_terms
            local_gain = local_gains.max(initial=0) if can_add_term else 0
            if order_gains.max(initial=0) > local_gain:
                order += 1 + int(order_gains.argmax())
            elif local_gain > 0:
                self._selected.append(int(local_gains.argmax()))
            else:
                break
        # The offset is refitted without down-weighting, so that the overall efficiency is unbiased.
        ones = np.ones(len(curve))
        return self._minimize_loss(level, curve, ones[:, None], bandwidth, ones)

    def count_effective_above(self, curve: Floats) -> float:
        """Return (Σw)² / Σw² of the events above `curve`, or 0 if Σw is not positive."""
        sumw, sumw2 = (
            (histogram.total - histogram.sum_below(curve)).sum()
            for histogram in (self.sumw, self.sumw2)
        )
        return float(sumw**2 / sumw2) if min(sumw, sumw2) > 0 else 0.0

    def _minimize_loss(
        self, level: float, start: Floats, basis: Floats, bandwidth: float, node_weight: Floats
    ) -> Floats:
        """Return the curve `start` + `basis` · c of minimum loss, by a damped Newton method.

        `node_weight` multiplies each mass node's contribution to the loss.
        """
        size = basis.shape[1]
        normal_density = np.exp(-(ndtri(level) ** 2) / 2) / np.sqrt(2 * np.pi)
        # A weak prior constrains the curve where events are few. The first term is the constant.
        prior_width = _MEDIAN_PRIOR_WIDTH if level == 0.5 else _CORRECTION_PRIOR_WIDTH
        precision = np.diag((np.arange(size) > 0) / prior_width**2)
        penalty = precision * self.weight_per_event * level * (1 - level) / normal_density
        coefficients, previous_step = np.zeros(size), np.zeros(size)
        curve, max_step = start, 0.5
        for _ in range(_MAX_ITERATIONS):
            weight_below = self.sumw.sum_below(curve + bandwidth * _KERNEL_OFFSETS).mean(axis=0)
            residual = weight_below - level * self.sumw.total
            gradient = basis.T @ (node_weight * residual) + penalty @ coefficients
            lower, upper = self.sum_abs.sum_below(
                curve + _DENSITY_HALF_WIDTH * _KERNEL_OFFSETS[[0, -1]]
            )
            density = (upper - lower) / (2 * _DENSITY_HALF_WIDTH)
            curvature = density + 0.1 * normal_density * self.sum_abs.total
            hessian = (basis.T * (node_weight * curvature)) @ basis + penalty
            step = np.linalg.solve(hessian, gradient)
            # If the gradient has reversed along the previous step, that step overshot.
            if gradient @ previous_step < 0:
                max_step /= 2
            step_length = np.abs(basis @ step).max()
            previous_step = step * min(1, max_step / max(step_length, 1e-300))
            coefficients -= previous_step
            curve = start + basis @ coefficients
            if min(step_length, max_step) < bandwidth / 50:
                break
        return curve

    def _compute_gains(
        self, level: float, curve: Floats, basis: Floats, order: int
    ) -> tuple[Floats, Floats]:
        """Return the gain of each higher polynomial order, and of each local term.

        A gain is Rao's score statistic gᵀ V⁻¹ g, for the loss gradient g with covariance V in the
        directions that `basis` lacks, minus the threshold for those terms.
        """
        residual = self.sumw.sum_below(curve) - level * self.sumw.total
        sumw2_below, sumw2 = self.sumw2.sum_below(curve), self.sumw2.total
        # With the empirical variance, one high-weight event does not count as structure.
        empirical_variance = (1 - level) ** 2 * sumw2_below + level**2 * (sumw2 - sumw2_below)
        variance = np.maximum(empirical_variance, level * (1 - level) * sumw2)
        residual, variance = self.node_weight * residual, self.node_weight**2 * variance
        variance *= self.design_effect
        ridge = self.weight_per_event**2
        terms = np.c_[self._polynomials[:, order + 1 :], self._candidates]
        weighted_basis = basis.T * variance
        gram = weighted_basis @ basis + 1e-6 * ridge * np.eye(basis.shape[1])
        terms = terms - basis @ np.linalg.solve(gram, weighted_basis @ terms)
        polynomials, local_terms = np.split(terms, [self.max_order - order], axis=1)

        covariance = (polynomials.T * variance) @ polynomials + ridge * np.eye(
            self.max_order - order
        )
        whitened = np.linalg.solve(np.linalg.cholesky(covariance), residual @ polynomials)
        order_gains = np.cumsum(whitened**2 - _MIN_GAIN_PER_ORDER)
        local_statistics = (residual @ local_terms) ** 2 / (variance @ local_terms**2 + ridge)
        is_covered = (self._candidates[:, self._selected] > 0.1).any(axis=1)
        is_overlapping = is_covered[self._candidates.argmax(axis=0)]
        local_gains = local_statistics - np.where(
            is_overlapping, _MIN_OVERLAPPING_GAIN, _MIN_LOCAL_GAIN
        )
        local_gains[self._selected] = -np.inf
        return order_gains, local_gains


def _make_local_terms(axis: MassAxis) -> Floats:
    """Return cubic B-splines of several widths and peak value 1, with shape (nodes, terms).

    They are uniform in the axis's position, and in the coordinate that magnifies signal peaks.
    """
    positions = [axis.position] if axis.zoomed is axis.position else [axis.position, axis.zoomed]
    splines = [
        BSpline.design_matrix(position.clip(0, 1), np.arange(-3, size + 1) / (size - 3), 3)
        for size in _LOCAL_BASIS_SIZES
        for position in positions
    ]
    terms = np.hstack([spline.toarray() for spline in splines])
    peak = terms.max(axis=0)
    return terms[:, peak > 0.1] / peak[peak > 0.1]
