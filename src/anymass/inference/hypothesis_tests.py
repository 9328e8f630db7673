"""CLs upper limits and discovery significances from the profile likelihood ratio.

The test statistics are q̃_μ and q₀ of Cowan, Cranmer, Gross and Vitells, "Asymptotic formulae for
likelihood-based tests of new physics", arXiv:1007.1727. Their distributions come from an
enumeration of the counts ("exact"), from pseudo-experiments at the conditional best-fit values of
the nuisance parameters ("toys"), or from that paper's formulae ("asymptotic").
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri_exp

from anymass.arrays import Floats
from anymass.errors import InputError
from anymass.inference.toys import ExperimentEnsemble, enumerate_experiments, generate_toys
from anymass.json_keys import json_keys
from anymass.likelihood.binned import Experiments, FitResult, Likelihood
from anymass.likelihood.kernels import STRENGTH_INDEX
from anymass.likelihood.linear import linearize_likelihood
from anymass.likelihood.reduction import reduce_likelihood

Method = Literal["exact", "toys", "asymptotic"]

TOY_COUNT = 16_000
_REDUCED_TOY_COUNT = 6_000

_BAND_SIGMAS = np.arange(-2.0, 3.0)
_BAND_MEDIAN_INDEX = 2
# Arrays of limits and of ln CLs hold the observed value, and then one for each of `_BAND_SIGMAS`.
_OBSERVED_INDEX = 0
_EXPECTED_SLICE = slice(1, None)

_MAX_SKEWNESS = 0.1
"""The skewness of a Poisson count with mean 100, where the asymptotic limit is accurate to 2%."""
_TOY_BRACKET_WIDTH = 0.3
_MAX_ROOT_ITERATIONS = 500
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


@json_keys("observed", "expected", "band", "confidence_level", "method")
@dataclass(frozen=True)
class Limit:
    """CLs upper limits on the signal strength. `observed` is None if no counts were given.

    `band` holds the expected limit at −2, −1, 0, +1 and +2 standard deviations, and `expected` is
    its median. `method` says how the distributions of the test statistic were computed.

    Examples
    --------
    >>> import anymass
    >>> limit = anymass.upper_limit(signal=[100], background=[10_000])
    >>> limit.observed is None, round(limit.expected), limit.band[2] == limit.expected
    (True, 2, True)
    """

    observed: float | None
    expected: float
    band: tuple[float, ...]
    confidence_level: float
    method: Method


@json_keys("expected", "observed", "p_value", "best_strength", "signed_strength", "strength_error")
@dataclass(frozen=True)
class Discovery:
    """Local discovery significances, in standard deviations.

    `expected` is the median for a signal strength of 1. `observed`, its one-sided `p_value` and
    the fitted `best_strength` (at least 0) are None if no counts were given. So is
    `signed_strength`, the fit without that bound. `strength_error` is the standard error of both.
    """

    expected: float
    observed: float | None
    p_value: float | None
    best_strength: float | None
    signed_strength: float | None
    strength_error: float


class Inference:
    """Hypothesis tests of the signal strength μ in `likelihood`.

    `counts` holds the count of each bin. If it is None, the nominal background replaces them.
    Then, or if `blind` says that they are only a prediction, only expected results are reported.
    With `reduce_for_toys`, results that need toys come from `reduce_likelihood`, because a
    likelihood with hundreds of bins cannot be fitted to thousands of toys.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        counts: Floats | None,
        *,
        blind: bool = False,
        reduce_for_toys: bool = False,
        toy_count: int = TOY_COUNT,
    ) -> None:
        self.likelihood, self.blind = likelihood, blind or counts is None
        self.data = likelihood.make_experiments(
            likelihood.background_yields if counts is None else counts
        )
        self.converged = True
        """Whether every fit to the data and to Asimov data has converged so far."""
        self._reduce_for_toys, self._toy_count = reduce_for_toys, toy_count
        self._signal_total = float(likelihood.signal_yields.sum())
        self._null_fit = self._fit_once(self.data, 0.0, None)
        self._get_conditional_fit = self._make_profile(self.data, self._null_fit)
        self._fit_background_asimov = self._make_profile(self._null_fit.expected, self._null_fit)

    def compute_upper_limit(
        self, confidence_level: float = 0.95, method: Method | None = None
    ) -> Limit:
        """Return the signal strengths μ at which CLs(μ) = 1 − `confidence_level`.

            CLs(μ) = P(q̃_μ ≥ q̃_μ,obs | μ) / P(q̃_μ ≥ q̃_μ,obs | 0)

        See Read, "Presentation of search results: the CLs technique", J. Phys. G 28 (2002) 2693.
        An expected limit replaces q̃_μ,obs by a quantile of q̃_μ under the background hypothesis.

        If `method` is None, it is "exact" where the counts can be enumerated, "asymptotic" where
        the likelihood ratio is nearly Gaussian, and "toys" otherwise.
        """
        log_alpha = np.log1p(-confidence_level)
        # CLs ≥ exp(−μ · total signal), so no smaller strength can be excluded.
        min_limit = -log_alpha / self._signal_total
        # Φ⁻¹(CLs) is nearly linear in the strength, so wide brackets suffice for a large model.
        initial_strengths, tolerance = [min_limit / 100, 4 * min_limit], 1e-4
        if self._reduce_for_toys:
            initial_strengths, tolerance = [self._sensitivity / 2, 2 * self._sensitivity], 0.25
            if not self._is_gaussian(self._sensitivity):
                method = method or "toys"
            if method == "toys":
                limit = self._reduced_inference.compute_upper_limit(confidence_level, method)
                # The reduction's Gaussian bins can fluctuate below zero events, and so break the
                # bound `min_limit`.
                observed = None if limit.observed is None else max(limit.observed, float(min_limit))
                band = tuple(np.maximum(limit.band, min_limit).tolist())
                return Limit(observed, band[_BAND_MEDIAN_INDEX], band, confidence_level, method)
            method = "asymptotic"
        limits = _find_crossings(
            self._compute_asymptotic_log_cls, log_alpha, initial_strengths, tolerance
        )
        exact_limits = None
        if method in (None, "exact"):
            exact_limits = self._compute_exact_limits(log_alpha, limits, min_limit)
        median_limit = limits[_EXPECTED_SLICE][_BAND_MEDIAN_INDEX]
        if exact_limits is not None:
            limits, method = exact_limits, "exact"
        elif method == "exact":
            raise InputError(
                "method='exact' needs a few bins and no uncertainties; use 'auto' or 'toys'."
            )
        elif method == "asymptotic" or (method is None and self._is_gaussian(median_limit)):
            method = "asymptotic"
        else:
            limits, method = self._compute_toy_limits(log_alpha, limits, min_limit), "toys"
        observed = None if self.blind else float(limits[_OBSERVED_INDEX])
        band = tuple(np.sort(limits[_EXPECTED_SLICE]).tolist())
        return Limit(observed, band[_BAND_MEDIAN_INDEX], band, confidence_level, method)

    def compute_discovery(self) -> Discovery:
        """Return the expected and observed local significances Z = Φ⁻¹(1 − p₀).

        p₀ = P(q₀ ≥ q₀,obs | 0), and Φ is the standard normal distribution function. Where the
        likelihood ratio is nearly Gaussian, Z = √q₀, and the median Z is that of the Asimov data
        (arXiv:1007.1727). Elsewhere p₀ comes from an enumeration or from toys.
        """
        expected = self.compute_expected_significance()
        if self.blind:
            return Discovery(expected, None, None, None, None, self.compute_strength_error())
        observed = self.compute_observed_significance()
        return Discovery(
            expected=expected,
            observed=observed,
            p_value=float(ndtr(-observed)),
            best_strength=self._best_strength,
            signed_strength=self.compute_signed_strength(),
            strength_error=self.compute_strength_error(),
        )

    def compute_expected_significance(self) -> float:
        """Return the median local significance for a signal strength of 1."""
        asimov = self._make_signal_asimov(1.0)
        if self._is_gaussian(1.0, discovery=True):
            null_fit = self._fit_once(asimov, 0.0, self._null_fit.parameters)
            best_fit = self._fit_once(asimov, None, self._make_start(1.0))
            return float(np.sqrt(_compute_q0(null_fit, best_fit)[0]))
        if self._reduce_for_toys:
            return self._reduced_inference.compute_expected_significance()
        return self._compute_toy_significance(asimov, 1.0, None)

    def compute_observed_significance(self) -> float:
        """Return only the observed local significance of `compute_discovery`."""
        strength = self._best_strength
        q0 = float(_compute_q0(self._null_fit, self.best_fit)[0])
        if strength == 0 or self._is_gaussian(strength, discovery=True):
            return q0**0.5
        if self._reduce_for_toys:
            # Only the distribution of q₀ comes from the reduced likelihood, whose merged bins
            # would change the observed value.
            reduced = self._reduced_inference
            asimov = reduced._make_signal_asimov(strength)
            return reduced._compute_toy_significance(asimov, strength, q0)
        return self._compute_toy_significance(self.best_fit.expected, strength, q0)

    def compute_signed_strength(self) -> float:
        """Return the fitted strength without its bound. No bin's expectation goes below 0."""
        if self._best_strength > 0:
            return self._best_strength
        fit = self.likelihood.fit(self.data, None, self._null_fit.parameters, is_bounded=False)
        return float(fit.strength[0])

    def compute_strength_error(self) -> float:
        """Return the increase of μ that raises −2 ln L by 1, on the best fit's Asimov data."""
        fit_asimov = self._make_profile(self.best_fit.expected, self.best_fit)
        return _solve_profile(fit_asimov, self._best_strength, self._sensitivity / 2, 1.0)

    @cached_property
    def best_fit(self) -> FitResult:
        """The fit to the data with a free, non-negative strength."""
        return self._fit_once(self.data, None, self._make_start(1 / self._signal_total))

    @cached_property
    def _sensitivity(self) -> float:
        """About the asymptotic median limit at 95% CL: the μ with √q = 1.96 on Asimov data."""
        return _solve_profile(self._fit_background_asimov, 0.0, 10 / self._signal_total, 1.96)

    @cached_property
    def _reduced_inference(self) -> Inference:
        linear_model = linearize_likelihood(self.likelihood, self.data, self.best_fit)
        likelihood, counts = reduce_likelihood(linear_model, self._sensitivity)
        return Inference(likelihood, counts, blind=self.blind, toy_count=_REDUCED_TOY_COUNT)

    def _fit_once(
        self, data: Experiments, strength: float | None, start: Floats | None
    ) -> FitResult:
        fit = self.likelihood.fit(data, strength, start)
        self.converged &= bool(fit.converged.all())
        return fit

    def _make_profile(
        self, data: Experiments, first_fit: FitResult
    ) -> Callable[[float], FitResult]:
        """Return a cached fit to `data` at any strength, which starts from the nearest one."""
        fits: dict[float, FitResult] = {}

        def fit_at_strength(strength: float) -> FitResult:
            if strength not in fits:
                nearest = min(
                    [first_fit, *fits.values()], key=lambda fit: abs(fit.strength[0] - strength)
                )
                fits[strength] = self._fit_once(data, strength, nearest.parameters)
            return fits[strength]

        return fit_at_strength

    @property
    def _best_strength(self) -> float:
        return float(self.best_fit.strength[0])

    def _make_start(self, strength: float) -> Floats:
        """Return the parameters of the background-only fit, with the strength replaced."""
        start = self._null_fit.parameters.copy()
        start[:, STRENGTH_INDEX] = strength
        return start

    def _make_signal_asimov(self, strength: float) -> Experiments:
        """Return the fitted background plus `strength` times the nominal signal."""
        null = self._null_fit.expected
        counts = null.counts + strength * self.likelihood.signal_yields
        return Experiments(counts, null.constraint_centres, null.gamma_centres)

    def _compute_observed_q_tilde(self, strength: float) -> float:
        conditional_fit = self._get_conditional_fit(strength)
        return float(_compute_q_tilde(conditional_fit, self.best_fit, strength)[0])

    def _compute_asymptotic_log_cls(self, strength: float) -> Floats:
        """Return the observed ln CLs, and then the expected one at each of `_BAND_SIGMAS`.

        With q the observed q̃_μ and q_A that of the background-only Asimov data, the asymptotic
        distribution of q̃_μ (arXiv:1007.1727, section 3.7) gives

            CLs = Φ(−t − √q_A) / Φ(−t),
            t = √q − √q_A if q ≤ q_A, and (q − q_A) / (2 √q_A) otherwise.

        The expected CLs at N standard deviations has t = −N.
        """
        q = self._compute_observed_q_tilde(strength)
        sqrt_q_asimov = np.sqrt(2 * self._fit_background_asimov(strength).nll[0].clip(1e-200))
        if q <= sqrt_q_asimov**2:
            observed_t = np.sqrt(q) - sqrt_q_asimov
        else:
            observed_t = (q - sqrt_q_asimov**2) / (2 * sqrt_q_asimov)
        t = np.r_[observed_t, -_BAND_SIGMAS]
        return log_ndtr(-t - sqrt_q_asimov) - log_ndtr(-t)

    def _is_gaussian(self, strength: float, discovery: bool = False) -> bool:
        """Return whether the log likelihood ratio has a skewness below `_MAX_SKEWNESS`.

        The ratio is linear in the counts, with coefficients wᵢ = ln(aᵢ / mᵢ), where a is the Asimov
        data and m is the fit of the tested hypothesis to it. For Poisson means nᵢ, its skewness is
        at most Σ |wᵢ|³ nᵢ / (Σ wᵢ² nᵢ)^(3/2).
        """
        if discovery:
            asimov = self._make_signal_asimov(strength)
            fit = self.likelihood.fit(asimov, 0.0, self._null_fit.parameters)
        else:
            asimov, fit = self._null_fit.expected, self._fit_background_asimov(strength)
        fitted = fit.expected.counts
        weight = np.abs(np.log(asimov.counts / fitted))
        counts = np.maximum(asimov.counts, fitted)
        # The Gaussian constraints add to the variance, and not to the third cumulant.
        poisson_nll = (fitted - asimov.counts * (1 + np.log(fitted / asimov.counts))).sum()
        variance = (weight**2 * counts).sum() + 2 * max(fit.nll[0] - poisson_nll, 0)
        return bool((weight**3 * counts).sum() < _MAX_SKEWNESS * variance**1.5)

    def _compute_exact_limits(
        self, log_alpha: float, asymptotic_limits: Floats, min_limit: float
    ) -> Floats | None:
        """Return the limits from an enumeration of the counts, or None if that is not feasible."""
        max_strength = 1.5 * max(float(asymptotic_limits.max()), 2 * min_limit)
        while ensemble := enumerate_experiments(self.likelihood, self.data, max_strength):
            compute_log_cls = partial(self._compute_ensemble_log_cls, ensemble)
            limits = _find_crossings(compute_log_cls, log_alpha, [min_limit, max_strength], 1e-3)
            if limits.max() <= max_strength:
                return limits
            max_strength = 1.5 * float(limits.max())
        return None

    def _compute_toy_limits(
        self, log_alpha: float, asymptotic_limits: Floats, min_limit: float
    ) -> Floats:
        """Return the limits from toys, sampled at strengths around `asymptotic_limits`."""
        low = max(float(asymptotic_limits.min()) / 1.3, min_limit)
        high = max(1.2 * float(asymptotic_limits[_EXPECTED_SLICE].max()), 2 * min_limit)
        null = self._null_fit.expected

        def solve_limits(
            min_strength: float, max_strength: float, selection: slice, *extra_means: Experiments
        ) -> Floats:
            """Return the `selection` of the limits, from one mixture of toys.

            Its components are five strengths in the range, the background, and `extra_means`.
            """
            strengths = np.linspace(min_strength, max_strength, 5).tolist()
            means = [self._get_conditional_fit(strength).expected for strength in strengths]
            start = self._get_conditional_fit(min_strength).parameters
            toys = generate_toys(
                self.likelihood, [*means, null, *extra_means], start, self._toy_count
            )
            return _find_crossings(
                lambda strength: self._compute_ensemble_log_cls(toys, strength)[selection],
                log_alpha,
                [min_strength, max_strength],
                _TOY_BRACKET_WIDTH,
            )

        estimate = asymptotic_limits[_OBSERVED_INDEX]
        if estimate < high / 1.2 * 1.001:
            return solve_limits(low, high, slice(None), null, self._make_deficit_mean(low))
        # With an excess, the observed limit is above the range of the expected limits' toys.
        best_strength = self._best_strength
        observed = solve_limits(
            max(best_strength, low),
            estimate + 0.6 * (estimate - best_strength),
            slice(_OBSERVED_INDEX, _OBSERVED_INDEX + 1),
        )
        return np.r_[observed, solve_limits(low, high, _EXPECTED_SLICE, null)]

    def _compute_ensemble_log_cls(self, ensemble: ExperimentEnsemble, strength: float) -> Floats:
        """Return the observed and expected ln CLs, from the distribution of q̃_μ in `ensemble`."""
        fits = self.likelihood.fit(ensemble.data, strength, ensemble.best_fit.parameters)
        q_tilde = _compute_q_tilde(fits, ensemble.best_fit, strength)
        with_signal, background_only = (
            ensemble.compute_distribution(q_tilde, fit.expected)
            for fit in (self._get_conditional_fit(strength), self._null_fit)
        )
        thresholds = np.r_[
            self._compute_observed_q_tilde(strength),
            background_only.get_upper_quantile(ndtr(_BAND_SIGMAS)),
        ]
        log_cls = with_signal.get_log_p(thresholds) - background_only.get_log_p(thresholds)
        return np.maximum(log_cls, self._compute_min_log_cls(strength))

    def _make_deficit_mean(self, strength: float) -> Experiments:
        """Return a mean for toys that sample a deficit at least as large as the observed one.

        It is the background, exponentially tilted away from the signal hypothesis `strength`.
        """
        null, signal = self._null_fit.expected, self._fit_background_asimov(strength).expected

        def tilt_background(power: float) -> Experiments:
            log_factor = np.minimum(power * np.log(null.counts / signal.counts), 2)
            alphas, gammas = null.constraint_centres, null.gamma_centres
            return Experiments(
                np.maximum(null.counts * np.exp(log_factor), 1e-12),
                alphas + power * (alphas - signal.constraint_centres),
                gammas + power * (gammas - signal.gamma_centres),
            )

        def compute_log_ratio(data: Experiments) -> float:
            compute_log_density = self.likelihood.compute_log_density
            return float(compute_log_density(data, null)[0] - compute_log_density(data, signal)[0])

        observed_log_ratio = compute_log_ratio(self.data)
        for power in np.geomspace(0.5, 50, 30).tolist():
            mean = tilt_background(power)
            if compute_log_ratio(mean) >= observed_log_ratio:
                break
        return mean

    def _compute_min_log_cls(self, strength: float) -> float:
        """Return ln P(no signal event), a lower bound on ln CLs that sampling noise can violate.

        The probability exp(−μ s) is averaged over the log-normal uncertainty of the total signal
        s by Gauss–Hermite quadrature.
        """
        weights = _HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()
        return float(logsumexp(-strength * self._signal_total_nodes, b=weights))

    @cached_property
    def _signal_total_nodes(self) -> Floats:
        """The total signal at each quadrature node of its log-normal uncertainty."""
        signals = [process for process in self.likelihood.processes if process.is_signal]
        log_variance = 0.0
        for name in self.likelihood.constrained_names:
            differences = []
            for process in signals:
                if name in process.scales:
                    down, up = process.scales[name]
                    differences.append(process.yields @ np.log(up / down))
            log_variance += float(np.sum(differences) / (2 * self._signal_total)) ** 2
        return self._signal_total * np.exp(np.sqrt(log_variance) * _HERMITE_NODES)

    def _compute_toy_significance(
        self, signal_mean: Experiments, strength: float, observed_q0: float | None
    ) -> float:
        """Return the significance of `observed_q0`, from an enumeration or from toys.

        `signal_mean` is the Asimov data of the signal hypothesis `strength`. If `observed_q0` is
        None, the median q₀ under that hypothesis is used.
        """
        null, start = self._null_fit.expected, self._make_start(strength)
        # Without signal, an excess is most probable if the nuisance parameters' fit absorbs part
        # of it. These two means sample that region.
        centres = null.constraint_centres, null.gamma_centres
        full_excess = Experiments(signal_mean.counts, *centres)
        half_excess = Experiments((signal_mean.counts + null.counts) / 2, *centres)
        if observed_q0 is None:
            null = self.likelihood.fit(signal_mean, 0.0, start).expected
        ensemble = enumerate_experiments(self.likelihood, self.data, strength) or generate_toys(
            self.likelihood, [null, half_excess, full_excess, signal_mean], start, self._toy_count
        )
        null_fits = self.likelihood.fit(ensemble.data, 0.0, self._null_fit.parameters)
        q0 = _compute_q0(null_fits, ensemble.best_fit)
        threshold = (
            ensemble.compute_distribution(q0, signal_mean).get_upper_quantile(0.5)
            if observed_q0 is None
            else observed_q0
        )
        log_p = ensemble.compute_distribution(q0, null).get_log_p(threshold)[0]
        return max(-float(ndtri_exp(min(log_p, 0))), 0.0)


def _compute_q0(null_fit: FitResult, best_fit: FitResult) -> Floats:
    """Return the discovery test statistic of each experiment (arXiv:1007.1727, equation 12).

        q₀ = −2 ln(L(0, θ̂(0)) / L(μ̂, θ̂)) if μ̂ ≥ 0, and 0 otherwise.

    θ̂(μ) is the best fit of the nuisance parameters at a fixed μ. `best_fit` has the bound μ̂ ≥ 0,
    so a deficit gives 0.
    """
    return np.maximum(2 * (null_fit.nll - best_fit.nll), 0)


def _compute_q_tilde(conditional_fit: FitResult, best_fit: FitResult, strength: float) -> Floats:
    """Return the upper-limit test statistic of each experiment (arXiv:1007.1727, equation 16).

        q̃_μ = −2 ln(L(μ, θ̂(μ)) / L(μ̂, θ̂)) if μ̂ ≤ μ, and 0 otherwise.

    μ is `strength`, and `conditional_fit` gives the nuisance parameters θ̂(μ). `best_fit` has the
    bound μ̂ ≥ 0, so for a deficit the denominator is L(0, θ̂(0)).
    """
    statistic = np.maximum(2 * (conditional_fit.nll - best_fit.nll), 0)
    return np.where(best_fit.strength < strength, statistic, 0)


def _solve_profile(
    fit_asimov: Callable[[float], FitResult], true_strength: float, step: float, target: float
) -> float:
    """Return the step in μ from `true_strength` at which √(−2 ln L) on Asimov data is `target`.

    The root is nearly proportional to the step, so rescaling the initial `step` converges quickly.
    """
    for _ in range(40):
        root = np.sqrt(2 * fit_asimov(true_strength + step).nll[0].clip(1e-12))
        step *= float(np.clip(target / root, 0.01, 100))
        if abs(root / target - 1) < 0.02:
            break
    return step


def _find_crossings(
    compute_log_cls: Callable[[float], Floats],
    log_alpha: float,
    initial_strengths: list[float],
    tolerance: float,
) -> Floats:
    """Return the largest strength at which each element of `compute_log_cls` equals `log_alpha`.

    The range of `initial_strengths` is extended until it brackets every crossing. The brackets are
    bisected to a relative width of `tolerance`, and the crossings are interpolated within them.
    """
    evaluations = {strength: compute_log_cls(strength) for strength in initial_strengths}
    for _ in range(_MAX_ROOT_ITERATIONS):
        strengths = np.array(sorted(evaluations))
        log_cls = np.array([evaluations[strength] for strength in strengths])
        allowed = ~(log_cls <= log_alpha)
        last_allowed = len(strengths) - 1 - allowed[::-1].argmax(axis=0)
        if allowed[-1].any():
            next_strength = 2 * strengths[-1]
        elif not allowed.any(axis=0).all():
            next_strength = strengths[0] / 2
        else:
            lower, upper = strengths[last_allowed], strengths[last_allowed + 1]
            columns = np.arange(len(last_allowed))
            at_lower, at_upper = log_cls[last_allowed, columns], log_cls[last_allowed + 1, columns]
            # Interpolation is inaccurate where ln CLs falls steeply, so bisect further there.
            width = (upper / lower - 1) * np.where(at_lower - at_upper > 1.5, 100, 1)
            widest = np.argmax(width)
            if width[widest] < tolerance:
                # Φ⁻¹(CLs) is nearly linear in the strength. Interpolating ln CLs is biased low.
                z_lower, z_upper, z_target = (
                    ndtri_exp(np.minimum(value, -1e-9)) for value in (at_lower, at_upper, log_alpha)
                )
                return lower + (upper - lower) * (z_lower - z_target) / (z_lower - z_upper)
            next_strength = np.sqrt(lower[widest] * upper[widest])
        if next_strength > 1e12 * max(initial_strengths):
            break
        evaluations[float(next_strength)] = compute_log_cls(float(next_strength))
    raise InputError(
        f"No signal strength is excluded, up to {max(evaluations):.3g}: within its uncertainties, "
        "the background can mimic any signal, or the signal can vanish. Check their sizes."
    )
