"""Distributions of a test statistic, by enumeration of the counts or by importance sampling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, logsumexp
from scipy.stats import poisson

from anymass.arrays import Floats
from anymass.likelihood.binned import Experiments, FitResult, Likelihood, concatenate_experiments

_MAX_ENUMERATED_EXPERIMENTS = 60_000
_TAIL_CUTOFF = 1e-9
"""The Poisson probability that an enumeration may omit on each side of each bin."""
_TIE_TOLERANCE = 1e-6
"""Values of a test statistic that differ by less than this are treated as equal."""


@dataclass(frozen=True, eq=False)
class StatisticDistribution:
    """The distribution of a test statistic q under one hypothesis."""

    statistic: Floats
    """The values of q, in descending order."""
    log_tail: Floats
    """ln P(q ≥ value) for each of those values."""

    def get_log_p(self, statistic: Floats | float) -> Floats:
        """Return ln P(q ≥ `statistic`), as an array of at least one dimension."""
        targets = -np.atleast_1d(statistic) + _TIE_TOLERANCE
        index = np.searchsorted(-self.statistic, targets, side="right")
        return self.log_tail[np.maximum(index - 1, 0)]

    def get_upper_quantile(self, probability: Floats | float) -> Floats:
        """Return the largest value with P(q ≥ value) ≥ `probability`."""
        index = np.searchsorted(self.log_tail, np.log(probability))
        return self.statistic[np.minimum(index, len(self.statistic) - 1)]


@dataclass(frozen=True, eq=False)
class ExperimentEnsemble:
    """Enumerated or sampled experiments, which can be reweighted to any hypothesis."""

    likelihood: Likelihood
    data: Experiments
    log_proposal_density: Floats
    """The density that each experiment was sampled with, as in `Likelihood.compute_log_density`."""
    start: Floats
    """The initial parameters of the fits."""

    @cached_property
    def best_fit(self) -> FitResult:
        """The fit to each experiment with a free signal strength."""
        return self.likelihood.fit(self.data, None, self.start)

    def compute_distribution(self, statistic: Floats, mean: Experiments) -> StatisticDistribution:
        """Return the distribution of `statistic` under the hypothesis whose Asimov data are `mean`.

        This is self-normalized importance sampling: experiment x has the weight
        L(x | mean) / proposal(x). Reweighting one ensemble makes p-values smooth in the signal
        strength, and resolves tail probabilities far below 1 / (number of toys).
        """
        order = np.argsort(-statistic)
        log_density = self.likelihood.compute_log_density(self.data, mean)
        cumulative = np.logaddexp.accumulate((log_density - self.log_proposal_density)[order])
        return StatisticDistribution(statistic[order], cumulative - cumulative[-1])


def enumerate_experiments(
    likelihood: Likelihood, observed: Experiments, max_strength: float
) -> ExperimentEnsemble | None:
    """Enumerate all counts of non-negligible probability, for strengths up to `max_strength`.

    Return None if `likelihood` has nuisance parameters, or if there are too many combinations.
    """
    if likelihood.has_nuisances:
        return None
    background, counts = likelihood.background_yields, observed.counts[0]
    min_mean = np.maximum(np.minimum(background, counts), 1e-9)
    max_mean = np.maximum(background + max_strength * likelihood.signal_yields, counts)
    low, high = poisson.ppf(_TAIL_CUTOFF, min_mean), poisson.isf(_TAIL_CUTOFF, max_mean) + 1
    if not math.prod((high - low).tolist()) <= _MAX_ENUMERATED_EXPERIMENTS:
        return None
    grid = np.meshgrid(*map(np.arange, low, high, strict=True), indexing="ij")
    data = likelihood.make_experiments(np.reshape(grid, (len(low), -1)).T)
    # The proposal is uniform. `compute_log_density` omits −ln n!, so ln n! is added here too.
    log_proposal_density = gammaln(data.counts + 1).sum(axis=1)
    return ExperimentEnsemble(likelihood, data, log_proposal_density, np.array([max_strength / 4]))


def generate_toys(
    likelihood: Likelihood, means: Sequence[Experiments], start: Floats, toy_count: int
) -> ExperimentEnsemble:
    """Sample `toy_count` pseudo-experiments from an equal mixture of `means`, with a fixed seed."""
    rng = np.random.default_rng(0)
    data = concatenate_experiments(
        [likelihood.sample_experiments(mean, toy_count // len(means), rng) for mean in means]
    )
    log_densities = [likelihood.compute_log_density(data, mean) for mean in means]
    return ExperimentEnsemble(likelihood, data, logsumexp(log_densities, axis=0), start)
