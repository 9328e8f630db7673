"""F(score | mass), compared with the exact distribution of Gaussian scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RegularGridInterpolator
from scipy.stats import norm

from anymass import AnymassWarning, InputError
from anymass.decorrelation.fit import fit_conditional_cdf
from anymass.decorrelation.support import find_smallest_efficiency, measure_cut_support

PROBE_MASSES = np.linspace(1.1, 4.9, 39)


def compute_true_efficiency(cdf, target, mean=0, width=1):
    """Return the efficiency of the fitted threshold at each probe mass, for Gaussian scores."""
    return norm.sf(cdf.compute_quantile(1 - target, PROBE_MASSES), mean, width)


def test_fit_follows_mass_dependent_mean_and_width(rng):
    mass = rng.uniform(1, 5, 200_000)
    cdf = fit_conditional_cdf(rng.normal(np.sin(mass), 0.5 + mass / 5), mass, mass**-8)
    for target, tolerance in ((0.9, 0.015), (0.5, 0.04), (0.1, 0.1), (0.01, 0.25), (0.003, 0.4)):
        efficiency = compute_true_efficiency(
            cdf, target, np.sin(PROBE_MASSES), 0.5 + PROBE_MASSES / 5
        )
        assert_allclose(efficiency, target, rtol=tolerance)


def test_fit_resolves_statistically_significant_fine_structure(rng):
    mass = rng.uniform(1, 5, 200_000)
    cdf = fit_conditional_cdf(rng.normal(0.5 * np.sin(20 * mass)), mass, np.ones(len(mass)))
    # A threshold that missed the 13 oscillations would keep from 4% to 22%.
    assert_allclose(
        compute_true_efficiency(cdf, 0.1, 0.5 * np.sin(20 * PROBE_MASSES)), 0.1, rtol=0.25
    )


def test_negative_weights_cancel_positive_ones(rng):
    # A unit Gaussian, plus a component at high score that events of negative weight cancel.
    score = np.concatenate([rng.normal(size=100_000), rng.normal(1.5, 0.5, 10_000)])
    mass, weight = rng.uniform(1, 5, len(score)), np.repeat([1.0, -1.0], [105_000, 5000])
    efficiency = compute_true_efficiency(fit_conditional_cdf(score, mass, weight), 0.1)
    assert efficiency.mean() == pytest.approx(0.1, rel=0.04)  # Ignoring the signs would give 0.067.


def test_high_weight_event_raises_threshold_without_local_deficit(rng):
    mass, score, weight = rng.uniform(1, 5, 50_000), rng.normal(size=50_000), np.ones(50_000)
    mass[0], score[0], weight[0] = 3, 3, 500
    efficiency = compute_true_efficiency(fit_conditional_cdf(score, mass, weight), 0.1)
    # The high-weight event is a tenth of the weight that should pass.
    assert efficiency.mean() == pytest.approx(0.091, abs=0.004)
    assert_allclose(efficiency, efficiency.mean(), rtol=0.15)


def test_fit_resolves_structure_within_narrow_signal_peak(rng):
    mass = rng.uniform(1, 5, 400_000)
    score = rng.normal(np.exp(-(((mass - 3) / 0.01) ** 2) / 2))
    cdf = fit_conditional_cdf(score, mass, np.ones(len(mass)), rng.normal(3, 0.01, 5000))
    # A threshold that missed the peak would keep 39% there.
    assert norm.sf(cdf.compute_quantile(0.9, np.array([3.0])), 1) == pytest.approx(0.1, abs=0.03)


def test_oversampled_tail_supports_tight_cuts(rng):
    mass, z = rng.uniform(1, 5, 40_000), rng.normal(0, 3, 40_000)
    weight = norm.pdf(z) / norm.pdf(z, 0, 3)
    cdf = fit_conditional_cdf(z, mass, weight)
    assert find_smallest_efficiency(cdf(z, mass), weight) < 1e-4
    assert compute_true_efficiency(cdf, 1e-4).mean() == pytest.approx(1e-4, rel=0.25)


@pytest.mark.parametrize("seed", range(12))
def test_cdf_of_degenerate_sample_is_bilinear_and_monotone(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([1, 3, 40, 3000]))
    spectra = [rng.normal(size=size), rng.pareto(1, size), rng.integers(0, 3, size), np.ones(size)]
    mass = spectra[seed % 4]
    score = (rng.standard_cauchy(size) + mass).round(seed % 3).astype(np.float32)
    weight = rng.lognormal(0, 2, size) * np.where(np.arange(size) % 7 == 6, -0.1, 1)
    cdf = fit_conditional_cdf(score, mass.astype(np.float32), weight)

    test_mass, test_score = rng.normal(0, 2, 500), np.sort(rng.normal(0, 5, 500))
    grid = cdf.mass, cdf.logit
    clipped = [
        np.clip(values, nodes[0], nodes[-1])
        for values, nodes in zip((test_mass, test_score), grid, strict=True)
    ]
    expected = RegularGridInterpolator(grid, cdf.table)(np.column_stack(clipped))
    assert_allclose(cdf(test_score, test_mass), expected, atol=1e-12)
    assert np.diff(cdf(test_score, np.full(500, test_mass[0]))).min() >= 0


def test_tied_scores_fail_together_and_cause_warning_or_error(rng):
    mass, weight = rng.uniform(1, 5, 50_000), np.ones(50_000)
    score = rng.choice(np.float32([0, 1, 2]), len(mass), p=[0.7, 0.26, 0.04])
    cdf = fit_conditional_cdf(score, mass, weight)
    flat_score = cdf(score, mass)
    for value, fraction_below in ((0, 0), (1, 0.7), (2, 0.96)):
        assert_allclose(flat_score[score == value], fraction_below, atol=0.03)
    assert_array_equal(flat_score > 0.9, score == 2)

    support = measure_cut_support(flat_score, score, rng.random((1, len(mass)), "f4"), weight)
    with pytest.warns(AnymassWarning, match=r"tie.* about 0\.26 .* keeps 0\.0(4|39) overall"):
        support.validate_efficiency(0.1)
    with pytest.raises(InputError, match="tie"):
        support.validate_efficiency(0.01)


def test_smallest_efficiency_leaves_25_effective_events(rng):
    mass, score = rng.uniform(1, 5, 5000), rng.normal(size=5000)
    flat_score = fit_conditional_cdf(score, mass, mass**-8)(score, mass)
    support = measure_cut_support(flat_score, score, rng.random((1, 5000), "f4"), np.ones(5000))
    assert 25 <= (flat_score > 1 - support.smallest_efficiency).sum() <= 29
    assert support.describe_ties(0.1) is None
