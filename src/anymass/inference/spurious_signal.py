"""Whether an excess in the data is also in the simulated background.

The flattening follows only structure that is significant among hundreds of candidates. A weaker
peak in the simulation stays, and a larger data set shows it as an excess. This test looks only
where the data have an excess, so it has no look-elsewhere effect, and costs no sensitivity.
"""

import numpy as np

from anymass.arrays import Floats
from anymass.inference.control_checks import SPURIOUS_CHECK_NAME, ControlCheck
from anymass.likelihood.background import factorize_yields
from anymass.likelihood.binning import Binning
from anymass.likelihood.linear import LinearModel
from anymass.likelihood.samples import ScoredEvents

MIN_EXCESS_SIGNIFICANCE = 3.0
"""The local significance from which an excess is tested."""
_SIMULATED_SIGMAS = 2.0
_MIN_CLOSURE_FRACTION = 0.2
"""If closure errors make this much of an excess's variance, it lies on structure that F follows."""


def check_spurious_signal(
    model: LinearModel, shape: Floats, binning: Binning, simulated: ScoredEvents
) -> ControlCheck:
    """Fit the signal `shape` to the data of `model`, and in the same way to `simulated`.

    `model` is the background-only fit, and `shape` has one yield for each bin. The fitted size is
    aᵀ r for the residuals r, with a = C⁻¹ s / (sᵀ C⁻¹ s) and the covariance C that includes the
    fitted corrections. The excess is suspect if the simulation has one of 2σ, or has structure that
    F follows there. The check then fails if the simulation could account for half of the excess,
    and the rest is under 3σ.
    """
    shape = shape / shape.sum()
    weights = shape / model.variance
    weights -= model.fit_error @ (weights @ model.fit_error) / model.variance
    data_variance = 1 / (weights @ shape)
    weights *= data_variance
    closure_fraction = weights**2 @ model.gamma_variance / data_variance
    in_data = shape / model.variance @ (model.counts - model.mean) * data_variance

    sumw, sumw2 = (binning.fill_cells(simulated, power) for power in (1, 2))
    factorized, expected_sumw2 = factorize_yields(sumw, sumw2)
    # The control region gives the normalisation, because the fit absorbs part of a large excess.
    weights *= np.tile(model.mean.reshape(binning.shape)[0] / factorized[0], binning.shape[0])
    in_simulation = weights @ (sumw - factorized).ravel()
    variance = weights**2 @ np.maximum(sumw2, expected_sumw2).ravel()
    reason = (
        f"The data have an excess of {in_data:,.1f} ± {data_variance**0.5:,.1f} events, and the "
        f"simulated background has {in_simulation:,.1f} ± {variance**0.5:,.1f} there."
    )
    error = np.sqrt(variance)
    is_suspect = (
        in_simulation > _SIMULATED_SIGMAS * error or closure_fraction > _MIN_CLOSURE_FRACTION
    )
    could_explain = (
        in_simulation + _SIMULATED_SIGMAS * error > in_data / 2
        and in_data - in_simulation < MIN_EXCESS_SIGNIFICANCE * np.sqrt(variance + data_variance)
    )
    if not (is_suspect and could_explain):
        return ControlCheck(SPURIOUS_CHECK_NAME, "passed", reason)
    reason += " The excess may be background that the cut sculpts: simulate more of it."
    return ControlCheck(SPURIOUS_CHECK_NAME, "failed", reason)
