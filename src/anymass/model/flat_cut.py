"""The cut that keeps a fixed fraction of the background at every mass."""

import numpy as np
from numpy.typing import ArrayLike

from anymass.arrays import Bools, Floats
from anymass.model.conditional_cdf import ConditionalCDF, CutSupport


def apply_flat_cut(flat_score: Floats, support: CutSupport, background_efficiency: float) -> Bools:
    """Return which events pass the cut. An efficiency that `support` excludes is rejected."""
    support.validate_efficiency(background_efficiency)
    return flat_score > 1 - background_efficiency


def compute_threshold(
    cdf: ConditionalCDF, support: CutSupport, mass: ArrayLike, background_efficiency: float
) -> Floats:
    """Return the threshold of `apply_flat_cut` at each `mass`, on the score axis of `cdf`.

    It is NaN for a mass that is not finite, and constant beyond the fitted mass range.
    """
    support.validate_efficiency(background_efficiency)
    masses = np.where(np.isfinite(mass), mass, np.nan)
    return cdf.compute_quantile(1 - background_efficiency, masses.ravel()).reshape(masses.shape)[()]
