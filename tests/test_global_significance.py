"""The bump scan and the look-elsewhere effect, against brute-force scans of refitted toys."""

import numpy as np
import pytest
from scipy.stats import binom, norm, poisson

from anymass.inference.bump_hunter import scan_for_bumps
from anymass.inference.look_elsewhere import compute_global_log_p
from anymass.likelihood.binned import Likelihood, ProcessTemplate
from anymass.likelihood.linear import linearize_likelihood


def make_background(yields, free_factors=None):
    return ProcessTemplate("background", False, yields, free_factors=free_factors or {})


def fit_null_model(background, counts):
    likelihood = Likelihood([background], np.zeros(len(counts)))
    data = likelihood.make_experiments(counts)
    return linearize_likelihood(likelihood, data, likelihood.fit(data, 0.0))


def list_windows(bin_count):
    widths = 1, 2, 3, 4, 6, 8
    return [slice(i, i + width) for width in widths for i in range(bin_count - width + 1)]


def test_scan_of_a_known_background_equals_brute_force_scan(rng):
    background = np.outer([10, 1], np.geomspace(30, 0.05, 12))
    regions = [(category, window) for category in (0, 1) for window in list_windows(12)]

    def compute_p_values(counts):
        p_values = []
        for category, window in regions:
            count = counts[..., category:, window].sum(axis=(-2, -1))
            mean = background[category:, window].sum()
            p_values.append(np.where(count > mean, poisson.sf(count - 1, mean), 1))
        return np.array(p_values)

    observed = np.round(background)
    observed[1, 7] += 3
    model = fit_null_model(make_background(background.ravel()), observed.ravel())
    excess, p_values = scan_for_bumps(model, 2, [0, 1]), compute_p_values(observed)
    assert excess.regions == len(regions)
    assert (excess.category, slice(excess.first, excess.end)) == regions[p_values.argmin()]
    assert excess.local_p_value == pytest.approx(p_values.min())
    assert excess.local_significance == pytest.approx(norm.isf(p_values.min()))
    toy_p_values = compute_p_values(rng.poisson(background, (10_000, 2, 12))).min(axis=0)
    global_p_value = np.mean(toy_p_values <= excess.local_p_value * (1 + 1e-9))
    assert excess.global_p_value == pytest.approx(global_p_value, rel=0.1)
    assert excess.global_significance == pytest.approx(norm.isf(excess.global_p_value))


def test_scan_of_a_fitted_background_equals_brute_force_binomial_scan(rng):
    """With a free normalisation, a window's count is exactly binomial, given the total count."""
    shape = np.geomspace(400, 100, 14)
    windows = list_windows(14)

    def compute_min_p_value(counts):
        total, p_values = counts.sum(axis=-1), []
        for window in windows:
            fraction = shape[window].sum() / shape.sum()
            p_values.append(binom.sf(counts[..., window].sum(axis=-1) - 1, total, fraction))
        return np.min(p_values, axis=0)

    observed = np.round(1.3 * shape).astype(int)
    observed[4:10] += 24
    model = fit_null_model(make_background(shape, {"normalisation": np.ones(14)}), observed)
    excess, local_p_value = scan_for_bumps(model, 1, [0]), compute_min_p_value(observed)
    assert (excess.first, excess.end) == (4, 10)
    assert excess.expected == pytest.approx(1.3 * shape[4:10].sum(), rel=0.005)
    assert excess.local_significance == pytest.approx(norm.isf(local_p_value), abs=0.05)
    toys = rng.multinomial(observed.sum(), shape / shape.sum(), 10_000)
    global_p_value = np.mean(compute_min_p_value(toys) <= local_p_value)
    assert excess.global_p_value == pytest.approx(global_p_value, rel=0.15)


def test_scan_beyond_the_reach_of_the_toys_gives_the_bonferroni_bound():
    background = np.full(10, 5.0)
    observed = background + 30 * (np.arange(10) == 4)
    excess = scan_for_bumps(fit_null_model(make_background(background), observed), 1, [0], 500)
    assert excess.global_p_value / poisson.sf(34, 5) == pytest.approx(len(list_windows(10)))


def test_global_p_value_equals_that_of_toys_fitted_at_every_mass(rng):
    position = np.linspace(0, 1, 24)
    yields = 3000 * np.exp(-2 * position)
    # Two free factors and wide signals make the correlations depend on the fit.
    free_factors = {"low": 1.0 * (position < 0.5), "high": 1.0 * (position >= 0.5)}
    background = make_background(yields, free_factors)
    signals = 40 * np.exp(-(((position - np.linspace(0.1, 0.9, 9)[:, None]) / 0.15) ** 2) / 2)
    counts, significances = rng.poisson(yields, (6000, 24)), []
    for signal in signals:
        likelihood = Likelihood([ProcessTemplate("s", True, signal), background], np.zeros(24))
        toys = likelihood.make_experiments(counts)
        q0 = 2 * (likelihood.fit(toys, 0.0).nll - likelihood.fit(toys, None).nll)
        significances.append(np.sqrt(q0.clip(0)))
    null_model = fit_null_model(background, yields)
    for threshold in 0.5, 1, 2:
        expected = np.mean(np.max(significances, axis=0) >= threshold)
        toy_error = np.sqrt(expected * (1 - expected) / len(counts))
        p_value = np.exp(compute_global_log_p(null_model, signals, threshold))
        assert p_value == pytest.approx(expected, abs=4 * toy_error)


@pytest.mark.parametrize("significance", [1, 3, 8])
def test_global_p_value_counts_only_independent_hypotheses(significance):
    background = np.full(5, 1000.0)
    null_model = fit_null_model(make_background(background), background)
    # Each of five signals in separate bins is listed three times.
    log_p = compute_global_log_p(null_model, np.repeat(60 * np.eye(5), 3, axis=0), significance)
    assert log_p == pytest.approx(np.log(-np.expm1(5 * norm.logcdf(significance))), abs=0.01)
