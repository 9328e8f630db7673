"""ROC curves, their area and efficiencies, with signed weights and statistical errors."""

import math
from dataclasses import dataclass

import numpy as np

from anymass.arrays import Bools, Floats
from anymass.json_keys import json_keys


@json_keys("value", "error")
@dataclass(frozen=True)
class Estimate:
    """A `value` and its statistical standard `error`. Both are NaN for an empty sample."""

    value: float
    error: float

    def __str__(self) -> str:
        """Return "value ± error", rounded to the second significant digit of the error."""
        value, error = self.value, self.error
        if not math.isfinite(value):
            return "–"
        if not 0 < error < math.inf:
            return f"{value:.4g}"
        decimals = max(1 - math.floor(math.log10(error)), 0)
        if decimals <= 6:
            return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"
        exponent = math.floor(math.log10(max(abs(value), error)))
        decimals += exponent
        value, error = value / 10**exponent, error / 10**exponent
        return f"({value:.{decimals}f} ± {error:.{decimals}f})e{exponent}"


NAN_ESTIMATE = Estimate(np.nan, np.nan)


@json_keys("signal_efficiency", "background_efficiency", "error")
@dataclass(frozen=True, eq=False)
class RocCurve:
    """The background efficiency, and its error, at each signal efficiency."""

    signal_efficiency: Floats
    background_efficiency: Floats
    error: Floats


def compute_weighted_mean(values: Floats | Bools, weight: Floats) -> Estimate:
    """Return the mean Σwv / Σw of `values`, which is an efficiency if they are boolean.

    The error is √(Σw²(v − mean)²) / Σw, from first-order error propagation for independent events.
    Both are NaN if Σw ≤ 0.
    """
    if weight.sum() <= 0:
        return NAN_ESTIMATE
    fraction = weight / weight.sum()
    mean = float(fraction @ values)
    return Estimate(mean, float(np.linalg.norm(fraction * (values - mean))))


def compute_roc_area(signal_efficiency: Floats, background_efficiency: Floats) -> Floats:
    """Return the area under ROC curves whose efficiencies ascend from 0 to 1 along axis 0."""
    return np.asarray(np.trapezoid(signal_efficiency, background_efficiency, axis=0))


def compute_auc(score: Floats, is_signal: Bools, weight: Floats) -> Estimate:
    """Return AUC = P(signal score > background score) + P(equal scores) / 2, with its error.

    The variance is the sum, over both classes, of the variance of the mean placement value. An
    event's placement value is the weight fraction of the other class that outscores it (DeLong,
    DeLong and Clarke-Pearson, Biometrics 44 (1988) 837).
    """
    if weight[is_signal].sum() <= 0 or weight[~is_signal].sum() <= 0:
        return NAN_ESTIMATE
    unique_scores, rank = np.unique(-score, return_inverse=True)
    efficiencies, errors = [], []
    for mask in is_signal, ~is_signal:
        fraction = np.bincount(rank[mask], weight[mask], len(unique_scores)) / weight[mask].sum()
        efficiencies.append(efficiency := np.append(0, fraction.cumsum()))
        placement_values = (efficiency[1:] - fraction / 2)[rank[~mask]]
        errors.append(compute_weighted_mean(placement_values, weight[~mask]).error)
    return Estimate(float(compute_roc_area(*efficiencies)), math.hypot(*errors))


def compute_roc(score: Floats, is_signal: Bools, weight: Floats) -> RocCurve:
    """Return the ROC curve at up to 50 thresholds, which are quantiles of the signal's `score`.

    The error of a background efficiency ε is that of `compute_weighted_mean`, which for pass flags
    is √((1 − ε)²·Σ_pass w² + ε²·Σ_fail w²) / Σw.
    """
    thresholds = np.unique(np.quantile(score[is_signal], np.linspace(0, 0.98, 50), method="lower"))

    def sum_passing_weights(mask: Bools, power: int) -> tuple[float, Floats]:
        """Return Σ(w / Σw)^`power` over all events of `mask`, and over those that pass each cut."""
        terms = (weight[mask] / weight[mask].sum()) ** power
        bin_index = np.searchsorted(thresholds, score[mask], side="right")
        sums = np.bincount(bin_index, terms, len(thresholds) + 1)[::-1].cumsum()[::-1]
        return sums[0], sums[1:]

    _, signal_efficiency = sum_passing_weights(is_signal, power=1)
    _, efficiency = sum_passing_weights(~is_signal, power=1)
    total_sumw2, passing_sumw2 = sum_passing_weights(~is_signal, power=2)
    variance = (1 - efficiency) ** 2 * passing_sumw2 + efficiency**2 * (total_sumw2 - passing_sumw2)
    return RocCurve(signal_efficiency, efficiency, np.sqrt(variance))
