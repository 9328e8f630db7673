"""A model-independent scan for the most significant excess in any mass window, under nested cuts.

The method is the BumpHunter of Choudalakis, arXiv:1101.0390. A region is a window of adjacent mass
bins, in one category and all categories above it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, gammainc, ndtri_exp

from anymass.arrays import Floats
from anymass.errors import InputError
from anymass.json_keys import json_keys
from anymass.likelihood.linear import LinearModel

TOY_COUNT = 10_000
_TOYS_PER_BATCH = 500
_WINDOW_WIDTHS = 1, 2, 3, 4, 6, 8
_MAX_LEVERAGE = 0.9
"""A region is not tested if the fit absorbs more than this fraction of a fluctuation in it."""
_MAX_LOG_SHIFT = 2
_CANDIDATE_COUNT = 3
"""The number of regions in each toy for which the exact p-value is computed."""
_LOG_SMALLEST_FLOAT = -737
"""ln 1e-320, below which a p-value underflows."""


@json_keys(
    "category",
    "first",
    "end",
    "observed",
    "expected",
    "local_p_value",
    "local_significance",
    "global_p_value",
    "global_significance",
    "regions",
    "by_bin",
)
@dataclass(frozen=True, eq=False)
class Excess:
    """The most significant region: the bins `first` to `end` − 1 of all categories ≥ `category`.

    `observed` and `expected` are its count and its background. `regions` is the number of regions
    scanned. `by_bin` holds, for each mass bin, the highest local significance of any region that
    contains it.
    """

    category: int
    first: int
    end: int
    observed: float
    expected: float
    local_p_value: float
    local_significance: float
    global_p_value: float
    global_significance: float
    regions: int
    by_bin: Floats


def scan_for_bumps(
    model: LinearModel,
    category_count: int,
    first_categories: Sequence[int],
    toy_count: int = TOY_COUNT,
    window_widths: Sequence[int] = _WINDOW_WIDTHS,
) -> Excess:
    """Find the region with the smallest local p-value, and correct for the look-elsewhere effect.

    `model` is the background-only fit to `category_count` categories of equal mass bins. Each of
    `first_categories` is one cut, and each of `window_widths` is a number of mass bins.

    A region's background is what that fit would predict without the region's own counts. The local
    p-value is that of `_compute_log_p`. The global p-value is the fraction of `toy_count` toys,
    each refitted, with as small a local p-value in any region. Beyond the toys' reach, it is the
    local p-value times the number of regions.
    """
    regions = _Regions(model, category_count, first_categories, window_widths)
    counts, expected, variance = (
        values[0] for values in regions.predict_background(model.counts[None], model.mean[None])
    )
    log_p = _compute_log_p(counts, expected, variance)
    best, rng, exceeding_count = log_p.argmin(), np.random.default_rng(0), 0
    for batch_size in np.diff(np.r_[0:toy_count:_TOYS_PER_BATCH, toy_count]):
        predictions = regions.predict_background(*model.sample_fitted_toys(batch_size, rng))
        exceeding_count += int((_compute_min_log_p(*predictions) <= log_p[best] + 1e-9).sum())
    global_log_p = np.log((exceeding_count + 1) / (toy_count + 1))
    if not exceeding_count:
        global_log_p = min(global_log_p, log_p[best] + np.log(len(log_p)))
    global_log_p = max(global_log_p, log_p[best])

    mass_bin = np.arange(len(model.mean) // category_count)[:, None]
    is_in_region = (regions.first <= mass_bin) & (mass_bin < regions.end)
    return Excess(
        category=int(regions.category[best]),
        first=int(regions.first[best]),
        end=int(regions.end[best]),
        observed=float(counts[best]),
        expected=float(expected[best]),
        local_p_value=float(np.exp(log_p[best])),
        local_significance=float(_compute_significance(log_p[best])),
        global_p_value=float(np.exp(global_log_p)),
        global_significance=float(_compute_significance(global_log_p)),
        regions=len(log_p),
        by_bin=_compute_significance(np.where(is_in_region, log_p, 0).min(axis=1)),
    )


class _Regions:
    """The mass bins `first` to `end` − 1 of the categories from `category` up, for each region."""

    def __init__(
        self,
        model: LinearModel,
        category_count: int,
        first_categories: Sequence[int],
        window_widths: Sequence[int],
    ) -> None:
        self._shape = category_count, len(model.mean) // category_count
        self.category, self.first, self.end = np.array(
            [
                (category, first, first + width)
                for category in first_categories
                for width in window_widths
                for first in range(self._shape[1] - width + 1)
            ]
        ).T
        mean, variance = self._sum_regions(model.mean), self._sum_regions(model.variance)
        fit_variance = np.square(self._sum_regions(model.fit_error.T)).sum(axis=0)
        is_testable = (mean > 0) & (fit_variance < _MAX_LEVERAGE * variance)
        if not is_testable.any():
            raise InputError("No mass window has sidebands that predict its background.")
        self.category, self.first, self.end, self._mean, variance, fit_variance = (
            values[is_testable]
            for values in (self.category, self.first, self.end, mean, variance, fit_variance)
        )
        self._leverage_odds = fit_variance / (variance - fit_variance)
        gamma_variance = self._sum_regions(model.gamma_variance)
        self._relative_variance = (variance * self._leverage_odds + gamma_variance) / self._mean**2

    def predict_background(self, counts: Floats, fitted: Floats) -> tuple[Floats, ...]:
        """Return each region's count, background and relative variance, for each experiment.

        For a fitted total M with leverage h and a count N, the fit without the region gives
        M − (N − M) h / (1 − h), as in leave-one-out regression. It is applied to the logarithm.
        """
        region_counts, region_fitted = self._sum_regions(counts), self._sum_regions(fitted)
        left_out = region_fitted - (region_counts - region_fitted) * self._leverage_odds
        background = self._mean * np.exp(np.clip(left_out / self._mean - 1, -_MAX_LOG_SHIFT, 10))
        return np.broadcast_arrays(region_counts, background, self._relative_variance)

    def _sum_regions(self, values: Floats) -> Floats:
        """Sum `values` of shape (..., bins) to shape (..., regions)."""
        cells = values.reshape(-1, *self._shape)
        # Summing from the high end keeps a steep spectrum's tail from being lost in rounding.
        cumulative = np.zeros((len(cells), self._shape[0], self._shape[1] + 1))
        cumulative[:, ::-1, -2::-1] = cells[:, ::-1, ::-1].cumsum(axis=1).cumsum(axis=2)
        sums = cumulative[:, self.category, self.first] - cumulative[:, self.category, self.end]
        return sums.reshape(*values.shape[:-1], len(self.category))


def _compute_min_log_p(count: Floats, background: Floats, relative_variance: Floats) -> Floats:
    """Return each experiment's smallest ln p, among the regions with the largest deviances."""
    deviance = _compute_half_deviance(count, background, relative_variance)
    experiments, min_log_p = np.arange(len(count)), np.zeros(len(count))
    for _ in range(_CANDIDATE_COUNT):
        index = experiments, deviance.argmax(axis=1)
        log_p = _compute_log_p(count[index], background[index], relative_variance[index])
        min_log_p, deviance[index] = np.minimum(min_log_p, log_p), -1
    return min_log_p


def _compute_half_deviance(count: Floats, background: Floats, relative_variance: Floats) -> Floats:
    """Approximate Z² / 2 of an excess as (n ln(n / b) − n + b) / (1 + √(n b) · variance).

    n is `count` and b is `background`. The result is 0 where n ≤ b.
    """
    n, b = np.maximum(count, background), background
    return (n * np.log(n / b) - n + b) / (1 + np.sqrt(n * b) * relative_variance)


def _compute_log_p(count: Floats, background: Floats, relative_variance: Floats) -> Floats:
    """Return the local ln P(N ≥ `count`), or 0 where `count` does not exceed `background`.

    The background b is treated as if it were measured from k = 1 / `relative_variance` events, so
    the Poisson mean has a gamma distribution of shape k + 1 and scale b / k. Then

        P(N ≥ n) = I_x(n, k + 1),    x = b / (b + k),

    where I is the regularized incomplete beta function. This is the p-value of Z_Bi = Z_Γ in
    Cousins, Linnemann and Tucker, arXiv:physics/0702156. With zero variance it is the Poisson tail.
    """
    n, b, k = np.maximum(count, 1), background, 1 / np.maximum(relative_variance, 1e-9)
    p_value = np.where(relative_variance > 0, betainc(n, k + 1, b / (b + k)), gammainc(n, b))
    approximation = -_compute_half_deviance(count, background, relative_variance)
    log_p = np.where(
        p_value > 0, np.log(p_value.clip(1e-320)), np.minimum(approximation, _LOG_SMALLEST_FLOAT)
    )
    return np.where(count > background, log_p, 0)


def _compute_significance(log_p: Floats) -> Floats:
    """Return the one-sided significance Z = max(Φ⁻¹(1 − p), 0)."""
    return np.maximum(-ndtri_exp(log_p), 0)
