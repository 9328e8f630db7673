"""The global significance of the largest excess among correlated signal hypotheses."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from anymass.arrays import Floats
from anymass.likelihood.linear import LinearModel

_SAMPLE_COUNT = 20_000


def compute_global_log_p(
    null_model: LinearModel, signals: Floats, max_significance: float
) -> float:
    """Return ln P(some hypothesis has a local significance of at least `max_significance`).

    `signals` holds each hypothesis's yields at about its expected limit, with shape (hypotheses,
    bins). The local significances are correlated unit Gaussians, with the correlations of the
    likelihood ratios' linear terms after the background-only fit `null_model`.

    For N hypotheses, the probability is N p_local E[1 / S]. S is the number that exceed the
    threshold, given that a randomly chosen one does. This is accurate at any significance (Owen,
    Maximov and Chertkov, arXiv:1710.06965).
    """
    covariance = null_model.compute_residual_covariance(np.log1p(signals / null_model.variance))
    errors = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(errors, errors)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    rng, rows = np.random.default_rng(0), np.arange(_SAMPLE_COUNT)
    z = rng.normal(size=(_SAMPLE_COUNT, len(signals))) @ (vectors * np.sqrt(eigenvalues.clip(0))).T
    chosen, local_log_p = rows % len(signals), log_ndtr(-max_significance)
    exceeding_z = -ndtri_exp(local_log_p + np.log1p(-rng.random(_SAMPLE_COUNT)))
    z += (exceeding_z - z[rows, chosen])[:, None] * correlation[chosen]
    exceeding_count = np.maximum((z >= max_significance).sum(axis=1), 1)
    return float(min(local_log_p + np.log(len(signals) * np.mean(1 / exceeding_count)), 0))
