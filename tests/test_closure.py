"""The closure test's verdicts on perfect cuts, on sculpting cuts, and on too small samples."""

import doctest

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom, chi2

from anymass.stats import closure
from anymass.stats.closure import check_cut_closure, check_fixed_cut_closure, closure_test
from anymass.stats.deviations import PerfectCut


def make_event_ids(event_count):
    return np.arange(event_count, dtype=np.uint64)


def test_docstring_example_runs():
    results = doctest.testmod(closure)
    assert results.attempted > 0
    assert results.failed == 0


def test_deviation_equals_binomial_likelihood_root_for_equal_weights():
    passing = np.array([0.0, 3, 10, 14, 31])
    perfect_cut = PerfectCut(np.arange(5000) % 5, np.ones(5000), 0.01)
    deviations = perfect_cut.compute_deviations(passing[None])[0, :5]
    log_ratio = binom.logpmf(passing, 1000, passing / 1000) - binom.logpmf(passing, 1000, 0.01)
    assert_allclose(deviations, np.sign(passing - 10) * np.sqrt(2 * log_ratio), atol=0.02)


def test_p_value_follows_chi2_distribution_for_large_counts(rng):
    mass = rng.random(50_000)
    profile = check_cut_closure(rng.random(len(mass)) < 0.1, mass, np.ones(len(mass)), 0.1).flatness
    assert profile.chi2_p_value == pytest.approx(chi2.sf(profile.chi2, profile.ndf - 1), abs=0.03)


def test_p_values_are_uniform_for_heavy_tailed_signed_weights(rng):
    mass = rng.random(60_000)
    weight = (1 + rng.pareto(2.2, len(mass))) * rng.choice([-0.5, 0.5], len(mass), p=[0.05, 0.95])
    results = [
        check_cut_closure(rng.random(len(mass)) < 0.01, mass, weight, 0.01) for _ in range(30)
    ]
    assert {result.verdict for result in results} == {"passed"}
    profiles = [result.flatness for result in results]
    expected = pytest.approx(0.5, abs=0.16)  # Three standard errors of the mean of 30 values.
    assert np.mean([profile.chi2_p_value for profile in profiles]) == expected
    assert np.mean([profile.bump.p_value for profile in profiles]) == expected


def test_sculpted_bump_fails_and_is_located(rng):
    mass = rng.uniform(1000, 5000, 40_000)
    probability = np.where(np.abs(mass - 3100) < 100, 0.025, 0.01)
    result = check_cut_closure(rng.random(len(mass)) < probability, mass, np.ones(len(mass)), 0.01)
    assert result.verdict == "failed"
    assert "fake bump" in result.reason
    assert result.flatness.bump.low < 3100 < result.flatness.bump.high


def test_local_deficit_fails_chi2_test(rng):
    mass = rng.random(40_000)
    passed = (rng.random(len(mass)) < 0.1) & (np.abs(mass - 0.52) > 0.015)
    result = check_cut_closure(passed, mass, np.ones(len(mass)), 0.1)
    assert result.verdict == "failed"
    assert "χ²" in result.reason


def test_mass_dependent_score_passes_with_flat_cut_and_fails_with_fixed_cut(rng):
    mass, weight = 1 + rng.exponential(1, 30_000), np.ones(30_000)
    score = rng.normal(np.log(mass))
    results = closure_test(score, mass, weight, make_event_ids(len(mass)))
    assert [result.verdict for result in results] == ["passed", "passed"]
    passed, fixed_result = check_fixed_cut_closure(score, mass, weight, 0.01)
    assert passed.sum() == 300
    assert fixed_result.verdict == "failed"


def test_events_are_cut_with_a_fit_that_excludes_them(rng):
    mass, weight = rng.random(10_000), np.ones(10_000)
    in_bump = np.abs(mass - 0.5) < 0.2
    score = rng.normal(np.where(in_bump, np.cos(np.pi * (mass - 0.5) / 0.4) ** 2, 0))
    event_id = make_event_ids(len(mass))
    # With distinct ids, every fit includes events from the bump, and F follows it.
    (result,) = closure_test(score, mass, weight, event_id, efficiencies=[0.1])
    assert result.verdict == "passed"

    # Events of equal id are in one fold, so the fit that cuts the bump has seen none of it. The
    # threshold stays near Φ⁻¹(0.9) = 1.28, which 39% of the scores at the peak exceed.
    event_id[in_bump] = 0
    (result,) = closure_test(score, mass, weight, event_id, efficiencies=[0.1])
    assert result.verdict == "failed"
    assert result.flatness.bump.low < 0.5 < result.flatness.bump.high
    assert result.flatness.efficiency.max() == pytest.approx(0.39, abs=0.08)


def test_structure_narrower_than_fit_resolution_fails(rng):
    mass = rng.random(20_000)
    score = np.where(np.abs(mass - 0.52) < 0.002, 9, 0) + rng.normal(size=len(mass))
    result, _ = closure_test(score, mass, np.ones(len(mass)), make_event_ids(len(mass)))
    assert result.verdict == "failed"
    assert result.flatness.bump.low < 0.52 < result.flatness.bump.high


def test_signal_mass_refines_bins_to_detect_narrow_bump(rng):
    mass, weight = rng.random(100_000), np.ones(100_000)
    passed = rng.random(len(mass)) < np.where(np.abs(mass - 0.52) < 0.0005, 0.45, 0.1)
    assert check_cut_closure(passed, mass, weight, 0.1).verdict == "passed"
    signal_mass = rng.normal(0.52, 0.0004, 1000)
    assert check_cut_closure(passed, mass, weight, 0.1, signal_mass).verdict == "failed"


def test_passing_high_weight_event_causes_no_failure(rng):
    mass, score, weight = rng.random(50_000), rng.random(50_000), np.ones(50_000)
    mass[0], score[0], weight[0] = 0.5, 0.999, 400
    results = closure_test(score, mass, weight, make_event_ids(len(mass)))
    assert [result.verdict for result in results] == ["passed", "not testable"]


@pytest.mark.parametrize(
    ("event_count", "verdicts"), [(3, ["not testable"] * 2), (2000, ["passed", "not testable"])]
)
def test_small_sample_is_not_testable(rng, event_count, verdicts):
    score, mass = rng.random(event_count), rng.random(event_count)
    results = closure_test(score, mass, np.ones(event_count), make_event_ids(event_count))
    assert [result.verdict for result in results] == verdicts
