"""The linear approximation of a likelihood's expected counts around one of its fits.

It gives the covariance of the post-fit residuals, and refits toys with one matrix product.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anymass.arrays import Floats
from anymass.likelihood.binned import Experiments, FitResult, Likelihood
from anymass.likelihood.kernels import FIRST_NUISANCE_INDEX, STRENGTH_INDEX

_FREE_PRECISION = 1e-2
"""A weak constraint on the logarithm of a free factor, which keeps the information invertible."""


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The expected counts are `background` + `strength` · `signal` at the fit, with each γ at 1.

    The Jacobians have shape (bins, nuisance parameters). A parameter's constraint has the given
    `precision`, and is centred at `offset` from the fit. `gamma_variance` is the variance that γ
    adds to each bin's count.
    """

    counts: Floats
    background: Floats
    signal: Floats
    strength: float
    background_jacobian: Floats
    signal_jacobian: Floats
    precision: Floats
    offset: Floats
    gamma_variance: Floats

    @cached_property
    def mean(self) -> Floats:
        return self.background + self.strength * self.signal

    @cached_property
    def variance(self) -> Floats:
        return self.mean + self.gamma_variance

    @cached_property
    def fit_error(self) -> Floats:
        """A matrix E with one row for each bin, such that E Eᵀ is the covariance of the fit.

        The covariance of the post-fit residuals is diag(`variance`) − E Eᵀ. A non-zero strength
        counts as a fitted parameter.
        """
        return self._jacobian @ self._covariance_root

    def compute_residual_covariance(self, weights: Floats) -> Floats:
        """Return the covariance of the sums `weights` @ (counts − fitted mean)."""
        fit_error = weights @ self.fit_error
        return (weights * self.variance) @ weights.T - fit_error @ fit_error.T

    def sample_fitted_toys(self, toy_count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return the counts of toys around the fit, and the mean that a refit gives to each."""
        means = np.broadcast_to(self.mean, (toy_count, len(self.mean)))
        if self.gamma_variance.any():
            relative_variance = np.clip(self.gamma_variance / self.mean**2, 1e-12, 1)
            means = means * rng.gamma(1 / relative_variance, relative_variance, means.shape)
        counts = rng.poisson(means).astype(float)
        pulls = rng.normal(size=(toy_count, len(self._precision))) * np.sqrt(self._precision)
        score = (
            counts - self.mean
        ) / self.variance @ self.fit_error + pulls @ self._covariance_root
        return counts, self.mean + score @ self.fit_error.T

    @cached_property
    def _jacobian(self) -> Floats:
        jacobian = self.background_jacobian + self.strength * self.signal_jacobian
        return np.c_[self.signal, jacobian] if self.strength else jacobian

    @cached_property
    def _precision(self) -> Floats:
        return np.append(0, self.precision) if self.strength else self.precision

    @cached_property
    def _covariance_root(self) -> Floats:
        return compute_covariance_root(self._jacobian, self.variance, self._precision)


def compute_covariance_root(jacobian: Floats, variance: Floats, precision: Floats) -> Floats:
    """Return R such that R Rᵀ = (Jᵀ diag(`variance`)⁻¹ J + diag(`precision`))⁻¹."""
    information = (jacobian.T / variance) @ jacobian + np.diag(precision)
    return np.linalg.inv(np.linalg.cholesky(information)).T


def linearize_likelihood(likelihood: Likelihood, data: Experiments, fit: FitResult) -> LinearModel:
    """Return the linear approximation of `likelihood` at its `fit` to one experiment, `data`."""
    parameters = fit.parameters[0].copy()
    parameters[STRENGTH_INDEX] = 0
    background, background_jacobian = likelihood.compute_jacobian(parameters)
    parameters[STRENGTH_INDEX] = 1
    _, total_jacobian = likelihood.compute_jacobian(parameters)
    free_count = len(likelihood.free_names)
    offset = data.constraint_centres[0] - fit.expected.constraint_centres[0]
    return LinearModel(
        counts=data.counts[0],
        background=background,
        signal=background_jacobian[:, STRENGTH_INDEX],
        strength=float(fit.strength[0]),
        background_jacobian=background_jacobian[:, FIRST_NUISANCE_INDEX:],
        signal_jacobian=(total_jacobian - background_jacobian)[:, FIRST_NUISANCE_INDEX:],
        precision=np.r_[np.ones(len(offset)), np.full(free_count, _FREE_PRECISION)],
        offset=np.r_[offset, np.zeros(free_count)],
        gamma_variance=(likelihood.bin_error * background) ** 2,
    )
