"""Relative weights, and the weights that balance the classes in mass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from anymass.events.weights import compute_effective_count, compute_relative_weights
from anymass.training.balance import compute_balanced_weights


def balance_samples(background_mass, signal_mass, weight=None, signal_point=None):
    """Return the mass, the label and the balanced weight of the background and then the signal."""
    mass = np.concatenate([background_mass, signal_mass])
    is_signal = np.arange(len(mass)) >= len(background_mass)
    weight = np.ones(len(mass)) if weight is None else weight
    signal_point = np.zeros(len(mass), int) if signal_point is None else signal_point
    return mass, is_signal, compute_balanced_weights(mass, is_signal, weight, signal_point)


def test_relative_weights_remove_the_slope_of_the_spectrum(rng):
    mass = rng.uniform(1, 7, 50_000)
    weight = mass**-10 * rng.lognormal(0, 0.5, len(mass))
    assert compute_effective_count(weight) < 0.05 * len(mass)
    # For log-normal weights, <w>²/<w²> = exp(−σ²).
    expected = len(mass) * np.exp(-0.25)
    actual = compute_effective_count(compute_relative_weights(mass, weight))
    assert actual == pytest.approx(expected, rel=0.02)


def test_classes_match_in_every_bin_and_no_event_is_dropped(rng):
    weight = rng.choice([-1.0, 1, 1, 1, 3], 60_000) * 1e-12
    mass, is_signal, balanced = balance_samples(
        1 + rng.exponential(1, 40_000), rng.uniform(1, 5, 20_000), weight
    )
    excess, _ = np.histogram(mass, 16, (1, 5), weights=np.where(is_signal, balanced, -balanced))
    variance, _ = np.histogram(mass, 16, (1, 5), weights=balanced**2)
    assert np.abs(excess / np.sqrt(variance)).max() < 2.5
    assert balanced.min() > 0
    assert balanced.mean() == pytest.approx(1)


def test_narrow_signal_keeps_its_effective_count(rng):
    mass, is_signal, balanced = balance_samples(
        1 + rng.exponential(1, 50_000), rng.normal(2.5, 0.1, 2000)
    )
    assert compute_effective_count(balanced[is_signal]) > 1900
    offset = np.abs(mass - 2.5)
    assert roc_auc_score(is_signal, offset, sample_weight=balanced) == pytest.approx(0.5, abs=0.01)


def test_separate_narrow_peaks_are_resolved(rng):
    signal_mass = rng.integers(1, 11, 20_000) + rng.normal(0, 0.03, 20_000)
    mass, is_signal, balanced = balance_samples(rng.uniform(0.5, 10.5, 100_000), signal_mass)
    offset = np.abs(mass - mass.round())
    assert roc_auc_score(is_signal, offset, sample_weight=balanced) == pytest.approx(0.5, abs=0.02)


def test_signal_points_get_equal_total_weights(rng):
    signal_point = np.repeat([0, 0, 1], [5000, 1000, 4000])
    weight = np.repeat([1, 1000, 0.001], [5000, 1000, 4000])
    _, is_signal, balanced = balance_samples(
        rng.random(5000), rng.random(5000), weight, signal_point
    )
    assert_allclose(np.bincount(signal_point[is_signal], balanced[is_signal]), 2500, rtol=0.03)


def test_outlier_weight_is_clipped_but_a_high_weight_process_is_not(rng):
    weight = np.ones(20_000)
    weight[0] = 300
    *_, balanced = balance_samples(rng.random(10_000), rng.random(10_000), weight)
    assert balanced[0] < 6
    weight[:200] = 49  # Half of the background's yield.
    *_, balanced = balance_samples(rng.random(10_000), rng.random(10_000), weight)
    assert balanced[:200].sum() / balanced[:10_000].sum() > 0.4
