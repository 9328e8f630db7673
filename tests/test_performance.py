"""AUC, ROC curves and feature importance, against scikit-learn and repeated samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from anymass.events.inputs import Inputs
from anymass.stats.importance import compute_permutation_importance
from anymass.stats.roc import compute_auc, compute_roc, compute_weighted_mean


def generate_sample(rng, event_count):
    """Return a score with ties, the label and the weight."""
    is_signal = rng.random(event_count) < 0.4
    return rng.normal(is_signal).round(1), is_signal, rng.lognormal(0, 0.7, event_count)


def test_auc_and_roc_match_scikit_learn(rng):
    scores, is_signal, weight = generate_sample(rng, 5000)
    expected_auc = roc_auc_score(is_signal, scores, sample_weight=weight)
    assert compute_auc(scores, is_signal, weight).value == pytest.approx(expected_auc)
    background_efficiency, signal_efficiency, _ = roc_curve(
        is_signal, scores, sample_weight=weight, drop_intermediate=False
    )
    curve = compute_roc(scores, is_signal, weight)
    expected = np.interp(curve.signal_efficiency[1:], signal_efficiency, background_efficiency)
    assert_allclose(curve.background_efficiency[1:], expected)


def test_errors_match_the_standard_deviation_of_repeated_samples(rng):
    samples = [generate_sample(rng, 1000) for _ in range(400)]
    for estimates in (
        [compute_auc(*sample) for sample in samples],
        [compute_weighted_mean(scores > 1, weight) for scores, _, weight in samples],
    ):
        expected = np.std([estimate.value for estimate in estimates])
        actual = np.mean([estimate.error for estimate in estimates])
        assert actual == pytest.approx(expected, rel=0.12)


def test_permutation_importance_matches_the_analytic_auc_loss(rng):
    is_signal, mass = rng.random(40_000) < 0.5, rng.uniform(1, 100, 40_000)
    features = np.array([mass + rng.normal(is_signal), rng.normal(size=len(mass))])
    auc_losses = compute_permutation_importance(
        lambda inputs: inputs.features[0] - inputs.mass,
        Inputs(features, mass),
        is_signal,
        np.ones(len(mass)),
    )
    # Two unit Gaussians one σ apart have an AUC of Φ(1/√2).
    assert_allclose(auc_losses, [norm.cdf(0.5**0.5) - 0.5, 0], atol=0.01)
