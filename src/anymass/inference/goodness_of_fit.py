"""Whether the fitted background describes the data."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy
from scipy.stats import chi2

from anymass.arrays import Floats
from anymass.events.histograms import group_adjacent_bins
from anymass.json_keys import json_keys
from anymass.likelihood.linear import LinearModel
from anymass.verdict import FAILS_BELOW, Verdict

_MIN_EVENTS_PER_GROUP = 8
_COARSE_RANGE_COUNT = 3
_MIN_RESIDUAL_VARIANCE = 0.3
"""A direction in which the fit leaves less of the variance than this is not tested."""


@json_keys("verdict", "reason", "p_value", "p_value_with_signal")
@dataclass(frozen=True)
class GoodnessOfFit:
    """`p_value` is that of the background-only fit, and None if there are too few events.

    A real signal also lowers it. So the `verdict` is "failed" only if the fit with the most
    significant signal, whose p-value is `p_value_with_signal`, is poor too.
    """

    verdict: Verdict
    reason: str
    p_value: float | None
    p_value_with_signal: float | None


def check_goodness_of_fit(
    null_model: LinearModel, signal_model: LinearModel, category_count: int
) -> GoodnessOfFit:
    """Test the fits without and with the most significant signal."""
    p_value, p_value_with_signal = (
        compute_fit_p_value(model, category_count) for model in (null_model, signal_model)
    )
    if p_value is None:
        return GoodnessOfFit("not testable", "The data have too few events.", None, None)
    reason = f"The background-only fit has a p-value of {p_value:.2g}."
    if p_value >= FAILS_BELOW:
        return GoodnessOfFit("passed", reason, p_value, p_value_with_signal)
    if p_value_with_signal is not None and p_value_with_signal >= FAILS_BELOW:
        reason += f" With the most significant signal, it is {p_value_with_signal:.2g}."
        return GoodnessOfFit("passed", reason, p_value, p_value_with_signal)
    reason += " No tested signal explains that, so the background model does not fit the data."
    return GoodnessOfFit("failed", reason, p_value, p_value_with_signal)


def compute_fit_p_value(model: LinearModel, category_count: int) -> float | None:
    """Return twice the smaller p-value of a χ² test in fine and in coarse groups of bins.

    The fine groups have at least eight expected events, and detect narrow deviations. The coarse
    ones are three mass ranges in each category, and detect broad deviations.
    """
    means = model.mean.reshape(category_count, -1)
    min_coarse_count = np.maximum(
        means.sum(axis=1) / (_COARSE_RANGE_COUNT + 1), _MIN_EVENTS_PER_GROUP
    )
    p_values = [
        p_value
        for min_counts in (np.full(category_count, _MIN_EVENTS_PER_GROUP), min_coarse_count)
        if (p_value := _test_groups(model, _make_groups(means, min_counts))) is not None
    ]
    return min(len(p_values) * min(p_values), 1.0) if p_values else None


def _make_groups(means: Floats, min_counts: Floats) -> Floats:
    """Return a matrix that sums runs of bins, each with its category's minimum expected count."""
    groups, group_count = [], 0
    for row, min_count in zip(means, min_counts, strict=True):
        row_groups = group_adjacent_bins(row[::-1], min_count.__le__)[::-1]
        groups.append(group_count + row_groups)
        group_count += row_groups.max() + 1
    return (np.concatenate(groups) == np.arange(group_count)[:, None]).astype(float)


def _test_groups(model: LinearModel, membership: Floats) -> float | None:
    """Return the p-value of χ² = rᵀ C⁻¹ r, where C is the covariance of the post-fit residuals r.

    r is the signed root of the Poisson deviance, 2 (m − n + n ln(n / m)), which is nearly Gaussian
    for small counts too (Baker and Cousins, Nucl. Instrum. Meth. 221 (1984) 437).
    """
    count, mean, variance = (membership @ x for x in (model.counts, model.mean, model.variance))
    deviance = 2 * (mean - count + xlogy(count, count / mean)).clip(0)
    # Where γ dominates the variance, the residual is Gaussian rather than Poisson.
    poisson_fraction = mean / variance
    residual = poisson_fraction * np.sign(count - mean) * np.sqrt(deviance * mean)
    residual += (1 - poisson_fraction) * (count - mean)
    standardized = membership / np.sqrt(variance)[:, None]
    eigenvalues, vectors = np.linalg.eigh(model.compute_residual_covariance(standardized))
    is_tested = eigenvalues > _MIN_RESIDUAL_VARIANCE
    if not is_tested.any():
        return None
    components = (residual / np.sqrt(variance)) @ vectors[:, is_tested]
    return float(chi2.sf(np.sum(components**2 / eigenvalues[is_tested]), is_tested.sum()))
