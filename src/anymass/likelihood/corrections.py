"""The priors on how far the data's background may differ from its initial template.

The background in category k and mass bin j is

    template[k, j] · exp(φ[j] + Σₚ c[k, p] Pₚ(x[j])),    c[0, p] = 0,

where Pₚ is the Legendre polynomial of order p, and x is the logarithm of the mass scaled to
[−1, 1]. φ corrects the spectrum, and c each category's share of it. This is a transfer-function
fit, in which the flat cut makes the function nearly constant. The order is fixed and the priors
shrink with it, so no choice depends on the data, and a signal cannot bias one.

Correlated Gaussian priors are written in their eigenbasis, as independent unit Gaussians.
"""

import numpy as np
from scipy.special import ndtri

from anymass.arrays import Floats
from anymass.events.mass_axis import compute_log_coordinate
from anymass.likelihood.binning import Binning

_SHARE_WIDTHS = 1.0, 1.0, 0.3, 0.225, 0.17, 0.127, 0.095
"""The prior's standard deviation of c[k, p] in the tightest category, for each order p."""
_SHARE_CORRELATION_LENGTH = 3.0
"""In the normal quantile of the flat score."""
_UNCORRELATED_VARIANCE = 0.05
"""The part of the variance that is independent in each category, for the low orders."""
_LOW_ORDER_COUNT = 3
_FREE_WIDTH = 4.0
"""It must exceed what F can absorb of a signal, if F is fitted to the data."""
_SMOOTH_MODE_COUNT = 3
_LOCAL_RANGE_SIGMAS = 4.4
"""The length of a local term's range, in standard deviations of the Gaussian that resembles it."""
_LOCAL_MODE_COUNT = 2
_MIN_LOCAL_WIDTH, _MAX_LOCAL_WIDTH = 0.02, 0.4
"""Bounds on the prior's standard deviation in any cell. Sufficient data overrule the upper one."""
_SPECTRUM_BIN_WIDTH = 0.3
_SPECTRUM_SMOOTH_WIDTH = 0.5
_SPECTRUM_CORRELATION_LENGTH = 0.6
_SPECTRUM_MODE_COUNT = 5


def make_share_corrections(binning: Binning, *, is_free: bool) -> dict[str, Floats]:
    """Return the slopes, in each cell, of the unit Gaussians that make up c.

    If `is_free`, order 0 is left to free factors, and orders 1 and 2 are independent in each
    category with a prior that only keeps the fit finite in an empty category.
    """
    covariance = _compute_share_covariance(binning)
    identity = np.eye(len(covariance))
    polynomials = np.polynomial.legendre.legvander(_get_coordinate(binning), len(_SHARE_WIDTHS) - 1)
    corrections = {}
    for order, width in enumerate(_SHARE_WIDTHS):
        if order >= _LOW_ORDER_COUNT:
            modes = width * _decompose_covariance(covariance)[:_SMOOTH_MODE_COUNT]
        elif is_free:
            modes = _FREE_WIDTH * (identity if order else identity[:0])
        else:
            modes = width * _decompose_covariance(covariance + _UNCORRELATED_VARIANCE * identity)
        for index, mode in enumerate(modes):
            slopes = np.outer(np.append(0, mode), polynomials[:, order])
            corrections[f"share order {order} mode {index}"] = slopes.ravel()
    return corrections


def make_local_corrections(binning: Binning, local_ranges: Floats) -> dict[str, Floats]:
    """Return the slopes of unit Gaussians that can weaken, strengthen or displace F's local terms.

    Such a term flattens narrow structure of the simulation. If the data's structure is different,
    the term itself sculpts them. `local_ranges` is that of `ConditionalCDF`.
    """
    low, high, size = local_ranges.T[:, :, None]
    centres = (binning.mass_edges[1:] + binning.mass_edges[:-1]) / 2
    distance = _LOCAL_RANGE_SIGMAS * (centres - (low + high) / 2) / (high - low)
    # A shift of the cut by δz changes the logarithm of the tightest share by about z δz.
    peaks = size * max(_get_category_z(binning)[-1], 1) * np.exp(-(distance**2) / 2)
    shapes = np.vstack([peaks, peaks * distance / 2])
    shapes /= np.maximum(np.linalg.norm(shapes, axis=0) / _MAX_LOCAL_WIDTH, 1)
    mass_modes = _decompose_covariance(shapes.T @ shapes)
    score_modes = _decompose_covariance(_compute_share_covariance(binning))[:_LOCAL_MODE_COUNT]
    return {
        f"local term {i} mode {j}": np.outer(np.append(0, score_mode), mass_mode).ravel()
        for i, mass_mode in enumerate(mass_modes)
        for j, score_mode in enumerate(score_modes)
        if np.abs(mass_mode).max() > _MIN_LOCAL_WIDTH
    }


def make_spectrum_corrections(binning: Binning, effective_counts: Floats) -> dict[str, Floats]:
    """Return the slopes, in each cell, of the unit Gaussians that make up φ.

    Each mass bin is uncertain by 30%, and by the error of its `effective_counts` of simulated
    events. A smooth component of 50% is common to nearby bins.
    """
    category_count, _ = binning.shape
    kernel = _compute_gaussian_kernel(_get_coordinate(binning), _SPECTRUM_CORRELATION_LENGTH)
    smooth_modes = _SPECTRUM_SMOOTH_WIDTH * _decompose_covariance(kernel)[:_SPECTRUM_MODE_COUNT]
    bin_modes = np.diag(np.sqrt(_SPECTRUM_BIN_WIDTH**2 + 1 / np.maximum(effective_counts, 1)))
    return {
        f"spectrum {name} {index}": np.tile(mode, category_count)
        for name, modes in (("mode", smooth_modes), ("bin", bin_modes))
        for index, mode in enumerate(modes)
    }


def _get_category_z(binning: Binning) -> Floats:
    return ndtri((binning.flat_edges[1:] + binning.flat_edges[:-1]) / 2)


def _compute_share_covariance(binning: Binning) -> Floats:
    """Return a covariance of the categories above the control region, smooth in the flat score.

    The tightest category has a variance of 1.
    """
    kernel = _compute_gaussian_kernel(_get_category_z(binning), _SHARE_CORRELATION_LENGTH)
    covariance = (kernel - kernel[:1] - kernel[:, :1] + 1)[1:, 1:]
    return covariance / covariance[-1, -1]


def _get_coordinate(binning: Binning) -> Floats:
    edges = binning.mass_edges
    coordinate = compute_log_coordinate(edges, edges[0], edges[-1])
    return (coordinate[1:] + coordinate[:-1]) / 2


def _compute_gaussian_kernel(positions: Floats, length: float) -> Floats:
    return np.exp(-(((positions[:, None] - positions) / length) ** 2) / 2)


def _decompose_covariance(covariance: Floats) -> Floats:
    """Return rows v with Σ v vᵀ = `covariance`, by descending norm and with a fixed sign."""
    values, vectors = np.linalg.eigh(covariance)
    modes = (vectors * np.sqrt(values.clip(0))).T[::-1]
    return modes * np.where(modes[:, -1:] < 0, -1, 1)
