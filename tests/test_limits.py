"""Limits and significances, compared with closed forms, a brute-force enumeration, and pyhf."""

import doctest
import itertools

import numpy as np
import pyhf
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import xlogy
from scipy.stats import norm, poisson

from anymass import InputError, upper_limit
from anymass.inference import counting
from anymass.inference.hypothesis_tests import Inference
from anymass.likelihood.binned import Likelihood, ProcessTemplate


def compute_poisson_limit(count, background, alpha=0.05):
    """Solve P(n ≤ count | background + signal) / P(n ≤ count | background) = alpha."""

    def compute_residual(signal):
        log_cls = poisson.logcdf(count, background + signal) - poisson.logcdf(count, background)
        return log_cls - np.log(alpha)

    return brentq(compute_residual, 0, 50 + 2 * max(count - background, 0) + 10 * count**0.5)


def compute_pyhf_cls(model, data, limit):
    """Return pyhf's CLs at the observed limit, and at the −2σ, median and +2σ expected limits."""

    def run_hypotest(strength):
        with np.errstate(all="ignore"):
            return pyhf.infer.hypotest(strength, data, model, return_expected_set=True)

    cls_values = [run_hypotest(limit.observed)[0]]
    for index in 0, 2, 4:
        _, band = run_hypotest(limit.band[index])
        cls_values.append(band[index])
    return cls_values


def test_docstring_examples_run():
    results = doctest.testmod(counting)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("background", np.geomspace(1e-4, 1e6, 21))
def test_single_bin_limit_equals_poisson_cls(background):
    count = int(poisson.ppf(0.9, background))
    limit = upper_limit([2.0], [background], [count])
    counts = [count, *poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), background)]
    expected = [compute_poisson_limit(n, background) / 2 for n in counts]
    assert_allclose([limit.observed, *limit.band], expected, rtol=0.002)
    assert limit.method == "exact"
    assert limit.expected == limit.band[2]


@pytest.mark.parametrize(
    ("background", "count"), [(0.01, 0), (1, 2), (20, 5), (1, 5000), (300, 320), (0.5, 14), (3, 30)]
)
def test_toy_limit_equals_poisson_cls_in_extreme_tails(background, count):
    limit = upper_limit([1], [background], [count], method="toys")
    assert limit.observed == pytest.approx(compute_poisson_limit(count, background), rel=0.015)
    assert limit.expected == pytest.approx(
        compute_poisson_limit(poisson.median(background), background), rel=0.015
    )


@pytest.mark.parametrize("observed", [(0, 2, 3), (1, 0, 1), (2, 1, 5)])
def test_three_bin_limit_equals_brute_force_enumeration(observed):
    signal, background = np.array([1, 0.5, 0.2]), np.array([0.1, 1, 3])
    all_counts = np.array(list(itertools.product(range(22), range(18), range(18))))

    def compute_log_likelihood(strength):
        return all_counts @ np.log(strength * signal + background) - strength * signal.sum()

    grid = np.linspace(0, 10, 1001)
    log_likelihoods = np.array([compute_log_likelihood(strength) for strength in grid])
    best_strength = grid[log_likelihoods.argmax(axis=0)]
    max_log_likelihood = log_likelihoods.max(axis=0)

    def compute_cls(strength):
        log_ratio = max_log_likelihood - compute_log_likelihood(strength)
        q_tilde = np.where(best_strength < strength, 2 * log_ratio, 0)
        tail = all_counts[q_tilde >= q_tilde[(all_counts == observed).all(axis=1)] - 1e-9]
        cl_sb = poisson.pmf(tail, strength * signal + background).prod(axis=1).sum()
        return cl_sb / poisson.pmf(tail, background).prod(axis=1).sum()

    expected = brentq(lambda strength: compute_cls(strength) - 0.05, 1.7, 9)
    assert upper_limit(signal, background, observed).observed == pytest.approx(expected, rel=0.005)
    toy_limit = upper_limit(signal, background, observed, method="toys")
    assert toy_limit.observed == pytest.approx(expected, rel=0.02)


def make_reduced_inference(signal, background, counts):
    """Return the hypothesis tests as `search` makes them, with toys of the reduced likelihood."""
    processes = [ProcessTemplate("s", True, signal), ProcessTemplate("b", False, background)]
    return Inference(Likelihood(processes, np.zeros(len(signal))), counts, reduce_for_toys=True)


@pytest.mark.parametrize("observed", [(0, 0, 0), (0, 2, 3), (1, 0, 1), (2, 1, 5), (6, 4, 5)])
def test_reduced_likelihood_gives_the_exact_limit_at_low_counts(observed):
    signal, background = np.array([1, 0.5, 0.2]), np.array([0.1, 1, 3])
    limit = make_reduced_inference(signal, background, np.array(observed)).compute_upper_limit()
    exact = upper_limit(signal, background, observed, method="exact")
    assert limit.method == "toys"
    assert_allclose([limit.observed, limit.expected], [exact.observed, exact.expected], rtol=0.03)


@pytest.mark.parametrize(("background", "count"), [(0.001, 2), (0.5, 4), (3, 25)])
def test_reduced_likelihood_gives_the_poisson_significance(background, count):
    inference = make_reduced_inference(np.ones(1), np.full(1, float(background)), np.array([count]))
    expected = norm.isf(poisson.sf(count - 1, background))
    assert inference.compute_observed_significance() == pytest.approx(expected, abs=0.05)


def test_toy_limit_is_unbiased_for_an_excess(rng):
    signal, background = np.array([0.3, 0.7]), np.array([4, 0.2])
    ratios = [
        upper_limit(signal, background, counts, method="toys").observed
        / upper_limit(signal, background, counts, method="exact").observed
        for counts in rng.poisson(background + 13 * signal, (12, 2))
    ]
    assert np.mean(ratios) == pytest.approx(1, abs=0.004)
    assert np.std(ratios) < 0.01


def test_asymptotic_limit_with_all_uncertainty_types_agrees_with_pyhf():
    signal, background = np.array([20.0, 60, 30, 5]), np.array([4000.0, 1500, 700, 400])
    observed, error, shift = [4100, 1580, 690, 380], 0.02 * background, np.array([-35.0, 5, 20, 10])
    down, up = background - 0.6 * shift, background + shift

    def make_normsys(name, uncertainty):
        factors = {"lo": 1 / (1 + uncertainty), "hi": 1 + uncertainty}
        return {"name": name, "type": "normsys", "data": factors}

    signal_modifiers = [{"name": "mu", "type": "normfactor", "data": None}, make_normsys("s", 0.1)]
    background_modifiers = [
        make_normsys("b", 0.2),
        {"name": "shape", "type": "histosys", "data": {"lo_data": list(down), "hi_data": list(up)}},
        {"name": "stat", "type": "staterror", "data": list(error)},
    ]
    samples = [
        {"name": "s", "data": list(signal), "modifiers": signal_modifiers},
        {"name": "b", "data": list(background), "modifiers": background_modifiers},
    ]
    model = pyhf.Model({"channels": [{"name": "c", "samples": samples}]}, poi_name="mu")
    limit = upper_limit(
        signal,
        background,
        observed,
        background_uncertainty=0.2,
        signal_uncertainty=0.1,
        background_error=error,
        background_variations={"shape": (down, up)},
    )
    assert limit.method == "asymptotic"
    # The relative change of CLs is several times that of the limit, so this tolerance is strict.
    cls_values = compute_pyhf_cls(model, observed + model.config.auxdata, limit)
    assert_allclose(cls_values, 0.05, rtol=0.02)


@pytest.mark.parametrize("uncertainty", [0, 0.2])
@pytest.mark.parametrize(
    ("signal", "background"),
    [
        ([1, 0, 2], [3, 0, 1]),
        ([1, 2], [3, 0]),
        ([1, 1], [0, 0]),
        ([1e3, 5e2], [5e6, 2e6]),
        ([1, 1], [5e6, 0.1]),
    ],
)
def test_limit_scales_inversely_with_signal_and_increases_with_confidence_level(
    signal, background, uncertainty
):
    def compute_expected_limit(signal_factor, confidence_level):
        return upper_limit(
            np.multiply(signal, signal_factor),
            background,
            background_uncertainty=uncertainty,
            confidence_level=confidence_level,
        ).expected

    limit_90, limit_95 = compute_expected_limit(1, 0.9), compute_expected_limit(1, 0.95)
    assert compute_expected_limit(0.01, 0.95) == pytest.approx(100 * limit_95, rel=0.002)
    assert limit_90 >= -np.log(0.1) / sum(signal) * 0.999
    assert limit_90 < limit_95 < np.inf


def compute_reference_nll(parameters, signal, background, bin_error, factor_mask, counts):
    """Return −ln(L / L_saturated) of the model in the next test, with every γ as a parameter."""
    (strength, alpha, log_factor), gammas = parameters[:3], parameters[3:]
    mean = (
        strength * signal * 1.3 ** (0.3 * alpha)
        + gammas * background * 1.3**alpha * np.exp(log_factor * factor_mask)
        + 1e-12
    )
    poisson_nll = (mean - counts + xlogy(counts, counts / mean)).sum()
    return poisson_nll + (alpha**2 + np.square((gammas - 1) / bin_error).sum()) / 2


# A free factor combined with large bin errors can give a second minimum: see docs/search.md.
@pytest.mark.parametrize(
    ("bin_errors", "free_fraction"), [([0.01, 0.05, 0.15], 0.5), ([0.15, 0.3, 0.5], 0)]
)
def test_scipy_minimizer_finds_no_lower_nll(bin_errors, free_fraction, rng):
    """The yields range from 0.01 to 1000, and the counts deviate strongly from the model."""
    kappa = np.full(4, 1.3)
    for _ in range(60):
        signal, background = 10 ** rng.uniform(-1, 1, 4), 10 ** rng.uniform(-2, 3, 4)
        bin_error, factor_mask = rng.choice(bin_errors, 4), 1.0 * (rng.random(4) < free_fraction)
        counts = rng.poisson(background * rng.lognormal(0, 0.5, 4) + rng.choice([0, 5]) * signal)
        processes = [
            ProcessTemplate("s", True, signal, {"rate": (kappa**-0.3, kappa**0.3)}),
            ProcessTemplate(
                "b",
                False,
                background,
                {"rate": (1 / kappa, kappa)},
                free_factors={"factor": factor_mask},
            ),
        ]
        likelihood = Likelihood(processes, bin_error)
        model = signal, background, bin_error, factor_mask, counts

        for strength in 0.0, 2.0, None:
            fit = likelihood.fit(likelihood.make_experiments(counts), strength)
            fitted = np.r_[fit.parameters[0], fit.expected.gamma_centres[0]]
            assert compute_reference_nll(fitted, *model) == pytest.approx(fit.nll[0], abs=1e-6)
            bounds = [(strength or 0, strength), (-50, 50), (-50, 20), *[(0, None)] * 4]
            nominal = np.r_[1 if strength is None else strength, 0, 0, np.ones(4)]
            for start in fitted, nominal:
                reference = minimize(compute_reference_nll, start, args=model, bounds=bounds)
                assert reference.fun > fit.nll[0] - 1e-4


def test_empty_bins_do_not_change_the_limit():
    assert upper_limit([1, 0, 2], [3, 0, 1]) == upper_limit([1, 2], [3, 1])


def test_limit_without_background_is_three_events():
    assert upper_limit([1, 3], [0, 0]).expected == pytest.approx(np.log(20) / 4)


def test_limit_on_small_signal_has_no_upper_bound():
    # The median asymptotic limit is where the Asimov data's test statistic equals 1.96².
    def compute_asimov_statistic(signal):
        def compute_deviance(background):
            mean = signal + background
            return 2 * (mean - 28 - 28 * np.log(mean / 28)) + ((background - 28) / 5) ** 2

        return minimize_scalar(compute_deviance, bounds=(1, 28), method="bounded").fun

    count = brentq(lambda signal: compute_asimov_statistic(signal) - norm.isf(0.025) ** 2, 1, 50)
    limit = upper_limit([0.005], [28], background_error=[5])
    assert limit.expected == pytest.approx(count / 0.005, rel=1e-3)


def test_limit_on_large_background_is_dominated_by_its_uncertainty():
    limit = upper_limit([1], [5e6], background_uncertainty=0.2)
    assert limit.expected == pytest.approx(5e6 * (1 - 1.2**-1.96), rel=1e-3)


def test_signal_uncertainty_raises_the_limit_for_zero_counts():
    # Cousins and Highland give a relative increase of about 3σ²/2.
    limit = upper_limit([1], [0.01], [0], signal_uncertainty=0.2)
    assert 3 < limit.observed < 3 * (1 + 1.5 * 0.2**2)


@pytest.mark.parametrize(("background", "count"), [(0.001, 2), (0.5, 4), (3, 25), (1e4, 10_400)])
def test_significance_equals_poisson_tail(background, count):
    processes = [
        ProcessTemplate("s", True, np.array([count - background])),
        ProcessTemplate("b", False, np.array([background * 1.0])),
    ]
    discovery = Inference(Likelihood(processes, np.zeros(1)), np.array([count])).compute_discovery()
    expected = norm.isf(poisson.sf(count - 1, background))
    assert discovery.observed == pytest.approx(expected, rel=0.003)
    assert discovery.expected == pytest.approx(discovery.observed, rel=0.003)
    assert discovery.best_strength == pytest.approx(1, rel=0.003)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        (([1, 1, 1], [2, -0.1, 3]), {}, "background is negative in bin 1 "),
        (([1, 0, 0], [2, 0, 0], [1, 1, 2]), {}, "none are expected, in bins 1, 2 "),
        (([0, 0], [1, 1]), {}, "signal is zero in every bin"),
        (([1], [1, 1]), {}, r"shape \(2,\), but signal has \(1,\)"),
        (([1], [np.nan]), {}, "not a finite number in bin 0"),
        (([1], [1], [0.5]), {}, "observed is not an integer in bin 0"),
        (([1], [1]), {"confidence_level": 95}, "such as 0.95"),
        (([1], [1]), {"background_uncertainty": 20}, "such as 0.2"),
        (([1], [1]), {"background_uncertainty": 0.2, "method": "exact"}, "no uncertainties"),
        (([1], [1]), {"signal_variations": {"x": [[1]]}}, r"signal_variations\['x'\] has length 1"),
    ],
)
def test_invalid_input_raises_error_that_names_it(args, kwargs, message):
    with pytest.raises(InputError, match=message):
        upper_limit(*args, **kwargs)
