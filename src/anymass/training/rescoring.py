"""Moving background events to other masses and scoring them there, for `ReferenceQuantiles`."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from anymass.arrays import Floats, Ints
from anymass.decorrelation.reference import ReferenceQuantiles, measure_reference_quantiles
from anymass.events.dataset import Events
from anymass.events.folds import assign_fold, score_by_fold
from anymass.events.mass_axis import compute_log_coordinate
from anymass.events.weights import compute_relative_weights
from anymass.model.ensemble import Ensemble, make_learner_inputs
from anymass.model.kernels import FLOAT32_MAX

_KNOT_Z = np.linspace(-2.5, 2.5, 11)
_TREND_ORDER = 2
_MAX_FITTED_EVENTS = 300_000


def rescore_background(
    ensemble: Ensemble, background: Events, logit: Floats
) -> ReferenceQuantiles | None:
    """Return the reference quantiles of `background`, whose out-of-fold scores are `logit`.

    When an event is moved, a feature that scales with the mass keeps its ratio to it, and every
    continuous feature follows its mean trend with the mass.
    """
    mass, fold = background.mass, assign_fold(background.event_id)
    low, high = float(mass.min()), float(mass.max())
    if low == high:
        return None
    coordinate = compute_log_coordinate(mass, low, high)
    features = make_learner_inputs(background.inputs, ensemble.scaled, None)
    fitted = slice(None, None, len(mass) // _MAX_FITTED_EVENTS + 1)
    weight = np.abs(compute_relative_weights(mass[fitted], background.weight[fitted])).clip(max=10)
    trends = [_FeatureTrend(values[fitted], coordinate[fitted], weight) for values in features]

    def make_scorer(rows: Ints) -> Callable[[Ints, float], Floats]:
        residuals = [
            trend.remove_trend(values[rows], coordinate[rows])
            for trend, values in zip(trends, features, strict=True)
        ]

        def score_at_mass(subset: Ints, target_mass: float) -> Floats:
            target = compute_log_coordinate(np.array(target_mass), low, high)
            matrix = np.full((len(trends) + ensemble.use_mass, len(subset)), target_mass, "f4")
            for index, trend in enumerate(trends):
                matrix[index] = trend.add_trend(residuals[index][subset], target)
            return score_by_fold(
                fold[rows[subset]],
                lambda index, part: ensemble.compute_fold_logit(index, matrix.take(part, axis=1)),
            )

        return score_at_mass

    return measure_reference_quantiles(make_scorer, logit, mass, background.weight)


class _FeatureTrend:
    """The mean of a feature's normal quantile, as a quadratic in the mass coordinate.

    A feature with many equal or extreme values has no such quantile, and is left unchanged.
    """

    def __init__(self, values: Floats, coordinate: Floats, weight: Floats) -> None:
        is_valid = np.abs(values) < 1e30
        self._knots = np.quantile(values[is_valid], ndtr(_KNOT_Z)) if is_valid.any() else _KNOT_Z
        self._is_continuous = is_valid.sum() >= 100 and bool((np.diff(self._knots) > 0).all())
        if self._is_continuous:
            z = np.interp(values[is_valid], self._knots, _KNOT_Z)
            self._coefficients = np.polynomial.legendre.legfit(
                coordinate[is_valid], z, _TREND_ORDER, w=np.sqrt(weight[is_valid]), full=True
            )[0]

    def remove_trend(self, values: Floats, coordinate: Floats) -> Floats:
        if not self._is_continuous:
            return values
        z = _extrapolate_linearly(values, self._knots, _KNOT_Z)
        return z - np.polynomial.legendre.legval(coordinate, self._coefficients)

    def add_trend(self, residuals: Floats, coordinate: Floats) -> Floats:
        if not self._is_continuous:
            return residuals
        z = residuals + np.polynomial.legendre.legval(coordinate, self._coefficients)
        return _extrapolate_linearly(z, _KNOT_Z, self._knots).clip(-FLOAT32_MAX, FLOAT32_MAX)


def _extrapolate_linearly(x: Floats, knots: Floats, values: Floats) -> Floats:
    """Interpolate `values` between `knots`, and continue the outermost segments beyond them."""
    slopes = np.diff(values) / np.diff(knots)
    beyond = np.minimum(x - knots[0], 0) * slopes[0] + np.maximum(x - knots[-1], 0) * slopes[-1]
    return np.interp(x, knots, values) + beyond
