"""Preprocessing of the learners' inputs. No step depends on the unit of an input."""

import numpy as np
from scipy.special import ndtr, ndtri

from anymass.arrays import Bools, Floats
from anymass.events.inputs import Inputs
from anymass.events.mass_axis import make_mass_axis
from anymass.events.weights import compute_weighted_quantiles
from anymass.model.network import MAX_KNOT_MAGNITUDE, InputScaling

_QUANTILE_LEVELS = ndtr(np.linspace(-3.5, 3.5, 15))
_SMEARING_STD = 0.03
_MIN_SLOPE, _MIN_EVENTS_FOR_SLOPE = 0.5, 50


def find_mass_scaled_features(inputs: Inputs, weight: Floats) -> Bools:
    """Return which features are non-negative and grow faster than the square root of the mass.

    The weighted least-squares slope of y = ln(feature) against x = ln(mass) is b = Σwxy / Σwx² for
    centred x and y. It must exceed 0.5 by three times its heteroskedasticity-consistent standard
    error, √(Σw²x²(y − bx)²) / Σwx² (White, Econometrica 48 (1980) 817).
    """
    mass = inputs.mass.astype(float)
    is_scaled = np.zeros(len(inputs.features), bool)
    if mass.min() <= 0:
        return is_scaled
    for feature_index, feature in enumerate(inputs.features.astype(float)):
        is_positive = np.isfinite(feature) & (feature > 0)
        if (
            is_positive.sum() < _MIN_EVENTS_FOR_SLOPE
            or (feature < 0).any()
            or np.ptp(mass[is_positive]) == 0
        ):
            continue
        w = weight[is_positive] / weight[is_positive].sum()
        x, y = (np.log(values / values[0]) for values in (mass[is_positive], feature[is_positive]))
        x, y = x - w @ x, y - w @ y
        slope = w @ (x * y) / (w @ x**2)
        slope_error = np.linalg.norm(w * x * (y - slope * x)) / (w @ x**2)
        is_scaled[feature_index] = slope - 3 * slope_error > _MIN_SLOPE
    return is_scaled


def smear_mass(mass: Floats, is_signal: Bools, rng: np.random.Generator) -> Floats:
    """Return the mass to train on: `mass` with Gaussian noise of σ = 0.03 in `MassAxis.position`.

    Given the exact mass, a learner finds that the features differ between the two sides of a narrow
    signal peak. Its score then varies within the peak faster than the threshold can follow, and the
    cut sculpts a bump in the background at the signal's mass.
    """
    axis = make_mass_axis(mass[~is_signal])
    position = np.interp(mass, axis.nodes, axis.position) + rng.normal(0, _SMEARING_STD, len(mass))
    return np.interp(position, axis.position, axis.nodes)


def fit_scaling(inputs: Floats, weight: Floats) -> InputScaling:
    """Return the quantile transform of each row of `inputs` to a standard normal distribution."""
    knots = np.zeros((len(inputs), len(_QUANTILE_LEVELS)), np.float32)
    levels = np.zeros_like(knots)
    for input_index, column in enumerate(inputs):
        if not (is_finite := np.isfinite(column)).any():
            continue
        values = np.clip(column[is_finite], -MAX_KNOT_MAGNITUDE, MAX_KNOT_MAGNITUDE)
        finite_weight = weight[is_finite]
        knots[input_index] = compute_weighted_quantiles(values, _QUANTILE_LEVELS, finite_weight)
        # Tied values get their mid-rank.
        weight_below = [
            finite_weight[values < knot].sum() + finite_weight[values == knot].sum() / 2
            for knot in knots[input_index]
        ]
        cdf = np.array(weight_below) / finite_weight.sum()
        levels[input_index] = ndtri(np.clip(cdf, _QUANTILE_LEVELS[0], _QUANTILE_LEVELS[-1]))
    return InputScaling(knots, levels, np.isnan(inputs).max(axis=1))
