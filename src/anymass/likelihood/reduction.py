"""A likelihood with a few bins and nuisances that is equivalent to a large one, for use in toys.

Only the bins with a large ratio of signal to background need Poisson statistics. They are merged
into groups of similar ratio, which loses almost no information. All other bins, and the
constraints, are Gaussian to a good approximation. They amount to a measurement of the nuisance
parameters and one of the signal strength. This is the simplified likelihood of Buckley et al.,
arXiv:1809.05548, with log-normal nuisances.
"""

import numpy as np

from anymass.arrays import Floats
from anymass.likelihood.binned import DownUpPair, Likelihood, ProcessTemplate
from anymass.likelihood.linear import LinearModel, compute_covariance_root

_GROUP_EDGES = np.array([0.15, 0.3, 0.55, 1.0, 1.7, 2.8, 4.5])
"""Edges in ln(1 + μ s / b), the weight of one event in the log likelihood ratio."""
_GAUSSIAN_BACKGROUND = 1e6
"""The background of the Poisson bin that represents the Gaussian measurement of the strength."""
_MAX_BACKGROUND_NUISANCES = 3
_MIN_SINGULAR_VALUE = 0.1


def reduce_likelihood(model: LinearModel, reference_strength: float) -> tuple[Likelihood, Floats]:
    """Return the reduced likelihood and its counts, with groups that suit `reference_strength`."""
    event_weight = np.log1p(reference_strength * model.signal / model.background)
    group = np.digitize(event_weight, _GROUP_EDGES)
    is_gaussian = group == 0
    membership = (group == np.unique(group[~is_gaussian])[:, None]).astype(float)

    # In the Gaussian bins, the fitted nuisances are `null_shift` − μ · `shift_per_strength`.
    jacobian, variance = model.background_jacobian[is_gaussian], model.variance[is_gaussian]
    residual, signal = (model.counts - model.background)[is_gaussian], model.signal[is_gaussian]
    root = compute_covariance_root(jacobian, variance, model.precision)
    null_score = residual / variance @ jacobian + model.precision * model.offset
    null_shift = root @ (null_score @ root)
    shift_per_strength = root @ (signal / variance @ jacobian @ root)
    information = max(signal / variance @ (signal - jacobian @ shift_per_strength), 1e-200)
    strength_score = signal / variance @ (residual - jacobian @ null_shift)

    background_slopes = membership @ model.background_jacobian
    background = membership @ model.background
    background_slopes /= background[:, None]
    gamma_variance = membership @ model.gamma_variance / background**2
    background *= np.exp(background_slopes @ null_shift)
    # The last row is the Gaussian measurement, in which a bin counts by its s / variance.
    signal_weights = np.vstack([membership, is_gaussian * model.signal / model.variance])
    signal_slopes = signal_weights @ model.signal_jacobian
    signal_slopes /= (signal_weights @ model.signal).clip(1e-300)[:, None]
    # Signal in the Gaussian bins would be mistaken for background, which reduces its excess.
    group_signal = membership @ model.signal - background * (background_slopes @ shift_per_strength)
    signal_yields = np.append(group_signal.clip(0), np.sqrt(information * _GAUSSIAN_BACKGROUND))
    signal_yields *= np.exp(signal_slopes @ null_shift)

    background_effects, signal_effects = background_slopes @ root, signal_slopes @ root
    sensitivity = np.append(
        group_signal * np.log1p(reference_strength * group_signal.clip(0) / background),
        reference_strength * information,
    )
    directions = _choose_directions(
        background_effects * np.sqrt(background + 1)[:, None], sensitivity @ signal_effects
    )
    kept_effects = background_effects @ directions
    remainder = np.square(background_effects).sum(axis=1) - np.square(kept_effects).sum(axis=1)
    processes = [
        ProcessTemplate("signal", True, signal_yields, _make_scales(signal_effects @ directions)),
        ProcessTemplate(
            "background",
            False,
            np.append(background, _GAUSSIAN_BACKGROUND),
            _make_scales(np.pad(kept_effects, ((0, 1), (0, 0)))),
        ),
    ]
    bin_error = np.append(np.sqrt(gamma_variance + remainder.clip(0)), 0)
    gaussian_count = _GAUSSIAN_BACKGROUND + strength_score * np.sqrt(
        _GAUSSIAN_BACKGROUND / information
    )
    return Likelihood(processes, bin_error), np.append(membership @ model.counts, gaussian_count)


def _choose_directions(background_effects: Floats, signal_effect: Floats) -> Floats:
    """Return orthonormal columns that span the main background effects and `signal_effect`."""
    _, singular_values, vectors = np.linalg.svd(background_effects, full_matrices=False)
    kept = vectors[singular_values > _MIN_SINGULAR_VALUE][:_MAX_BACKGROUND_NUISANCES]
    return np.linalg.qr(np.vstack([kept, signal_effect]).T)[0]


def _make_scales(effects: Floats) -> dict[str, DownUpPair]:
    return {f"direction {k}": (np.exp(-x), np.exp(x)) for k, x in enumerate(effects.T)}
