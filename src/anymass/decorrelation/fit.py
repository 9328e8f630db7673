"""Fitting F(score | mass) to background events that the classifier was not trained on."""

import numpy as np
from scipy.special import ndtr, ndtri

from anymass.arrays import Floats
from anymass.decorrelation.quantiles import QuantileRegression
from anymass.decorrelation.reference import ReferenceQuantiles
from anymass.decorrelation.score_axis import make_score_axis
from anymass.events.mass_axis import make_mass_axis
from anymass.events.weights import (
    MIN_EFFECTIVE_EVENTS,
    compute_effective_count,
    compute_relative_weights,
)
from anymass.model.conditional_cdf import ConditionalCDF

# The tail probabilities at which quantile curves are fitted, above and below the median.
_UPPER_TAILS = (0.35, 0.2, 0.1, 0.05, 0.02, 0.01, 5e-3, 2e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
_LOWER_TAILS = (0.35, 0.2, 0.1, 0.03, 0.01, 1e-3, 1e-4)


def fit_conditional_cdf(
    score: Floats,
    mass: Floats,
    weight: Floats,
    signal_mass: Floats | None = None,
    *,
    reference: ReferenceQuantiles | None = None,
    design_effect: float = 1.0,
    is_stiff: bool = False,
) -> ConditionalCDF:
    """Fit F(s | m) = P(score < s | mass = m), smooth in the mass and monotone in the score.

    `score`, `mass` and `weight` have shape (events,), and the weights may be negative. If
    `signal_mass` is given, F can resolve structure as narrow as its peaks. `reference` holds
    the classifier's own dependence on the mass, which then needs no fitted terms. `design_effect`
    and `is_stiff` are those of `QuantileRegression`.

    The score is mapped to z, the normal quantile of its rank. The quantile curves z_τ(m) of several
    levels τ are fitted by `QuantileRegression`, from the median outwards. Each curve is a
    correction to the previous one, so a tail with few events inherits the structure of the bulk.
    Then

        Φ⁻¹(F(z_τ(m) | m)) = Φ⁻¹(τ),

    and Φ⁻¹(F) is linear in z between the curves. Beyond the outermost curves it has slope 1, so F
    follows the shape of the pooled scores there.
    """
    weight = compute_relative_weights(mass, weight)
    mass_axis = make_mass_axis(mass, signal_mass)
    score_axis = make_score_axis(score, weight, is_logit=reference is not None)
    regression = QuantileRegression(
        mass_axis, mass, score_axis.event_z, weight, design_effect, is_stiff
    )
    effective_count = max(compute_effective_count(weight), 1.0)

    def get_start(level: float, previous_level: float | None = None) -> Floats:
        """Return the median's initial curve, or the step from `previous_level` to `level`."""
        step = 0 if previous_level is None else ndtri(level) - ndtri(previous_level)
        if reference is None:
            return np.full(len(mass_axis.nodes), step, float)
        curve = reference.compute_step(score_axis, level, previous_level)
        return np.interp(mass_axis.nodes, reference.mass, curve)

    start = get_start(0.5)
    curves = {0.5: regression.fit_curve(0.5, effective_count / 2, start)}
    local_parts = {0.5: regression.extract_local_part(curves[0.5] - start)}
    for tails, is_upper in ((_UPPER_TAILS, True), (_LOWER_TAILS, False)):
        previous_level = 0.5
        for tail in tails:
            level = 1 - tail if is_upper else tail
            start = curves[previous_level] + get_start(level, previous_level)
            tail_count = tail * effective_count
            if is_upper:
                # An oversampled tail has more effective events than its fraction of the weight.
                tail_count = max(tail_count, regression.count_effective_above(start))
            if tail_count < MIN_EFFECTIVE_EVENTS:
                break
            curves[level] = regression.fit_curve(level, tail_count, start)
            local_part = regression.extract_local_part(curves[level] - start)
            local_parts[level] = local_parts[previous_level] + local_part
            previous_level = level

    level_z = ndtri(sorted(curves))
    # Sorting at each mass removes crossings of the curves. This is the rearrangement of
    # Chernozhukov, Fernández-Val and Galichon, Econometrica 78 (2010) 1093.
    node_quantiles = np.sort(np.array(list(curves.values())), axis=0).T
    table = np.array(
        [_interpolate_cdf(score_axis.node_z, quantiles, level_z) for quantiles in node_quantiles]
    )

    # Two distant nodes, where F is exactly 0 and 1, preserve the order of out-of-range scores.
    nodes = score_axis.nodes
    margin = max(nodes[-1] - nodes[0], *np.abs(nodes)) or 1.0
    nodes = np.concatenate([[nodes[0] - margin], nodes, [nodes[-1] + margin]])
    table = np.pad(table, ((0, 0), (1, 1)), constant_values=(0, 1))
    local_ranges = regression.describe_local_terms(np.array(list(local_parts.values())))
    return ConditionalCDF(mass_axis.nodes, nodes, table, local_ranges)


def _interpolate_cdf(z: Floats, quantiles: Floats, level_z: Floats) -> Floats:
    """Return F at the ascending `z`, given that F(`quantiles`) = Φ(`level_z`)."""
    extrapolation = z - np.clip(z, quantiles[0], quantiles[-1])
    return np.maximum.accumulate(ndtr(np.interp(z, quantiles, level_z) + extrapolation))
