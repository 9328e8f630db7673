"""The compiled kernels against XGBoost, JAX and NumPy, and the hashes that assign folds."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

from anymass.events.conversion import to_event_ids
from anymass.events.folds import Split, assign_fold, assign_partition, hash_inputs, mix_bits
from anymass.model.network import Network
from anymass.training.networks import compute_logits
from anymass.training.scaling import fit_scaling
from anymass.training.trees import compute_bin_indices, find_split_candidates, to_forest


def generate_inputs(rng, size):
    """Return three float32 inputs, in which 15% of the values are NaN, infinite or zero."""
    inputs = np.array([rng.normal(size=size), rng.pareto(1, size), rng.integers(0, 4, size)], "f4")
    is_special = rng.random(inputs.shape) < 0.15
    inputs[is_special] = rng.choice([np.nan, np.inf, -np.inf, 0], is_special.sum())
    return inputs


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5, 6, 8])
def test_forest_matches_xgboost_at_and_adjacent_to_its_thresholds(rng, depth):
    inputs = generate_inputs(rng, 4000)
    label = rng.random(4000) < 0.2 + 0.3 * np.isnan(inputs[0]) + 0.3 * (inputs[1] > inputs[2])
    candidates = find_split_candidates(inputs, np.ones(4000))

    def make_matrix(values, **options):
        return xgboost.DMatrix(compute_bin_indices(values, candidates), missing=255, **options)

    settings = {"objective": "binary:logistic", "base_score": 0.5, "max_depth": depth}
    booster = xgboost.train(settings, make_matrix(inputs, label=label), 41)
    thresholds = np.array([rng.choice(edges, 3001) for edges in candidates])
    with np.errstate(over="ignore"):
        adjacent_values = [
            np.nextafter(thresholds, np.float32(direction)) for direction in (-np.inf, np.inf)
        ]
    probes = np.hstack([generate_inputs(rng, 1000), thresholds, *adjacent_values])
    expected = booster.predict(make_matrix(probes), output_margin=True)
    assert_allclose(to_forest(booster, candidates).compute_logit(probes), expected, atol=1e-5)


@pytest.mark.parametrize(("input_count", "event_count"), [(1, 1), (7, 128), (12, 1001)])
def test_network_matches_jax(rng, input_count, event_count):
    shapes = {"w1": (64, input_count), "b1": 64, "w2": (32, 64), "b2": 32, "w3": 32, "b3": 1}
    parameters = {name: rng.normal(0, 0.4, shape).astype("f4") for name, shape in shapes.items()}
    inputs = rng.normal(0, 2, (event_count, input_count)).astype("f4")
    assert_allclose(
        Network(**parameters).compute_logit(inputs.T),
        compute_logits(parameters, inputs),
        rtol=1e-4,
        atol=1e-4,
    )


def test_scaling_interpolates_and_flags_missing_values(rng):
    inputs = generate_inputs(rng, 5000)
    scaling = fit_scaling(inputs, np.ones(5000))
    scaled = scaling(inputs)
    for index, column in enumerate(inputs):
        expected = np.interp(column, scaling.knots[index], scaling.levels[index])
        assert_allclose(scaled[index], np.nan_to_num(expected), atol=1e-5)
        assert scaled[index, np.isfinite(column)].std() == pytest.approx(1, abs=0.2)
    assert_array_equal(scaled[3:], np.isnan(inputs))


def test_mix_bits_matches_splitmix64():
    # The first outputs of the SplitMix64 generator from seed 0.
    states = np.array([0x9E3779B97F4A7C15, 2 * 0x9E3779B97F4A7C15 % 2**64], np.uint64)
    assert mix_bits(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@pytest.mark.parametrize("stride", [1, 5, 1000, 2**32])
def test_ids_with_a_constant_stride_give_uniform_independent_partitions(stride):
    ids = np.arange(20_000, dtype=np.uint64) * np.uint64(stride)
    counts = np.bincount(5 * assign_fold(ids) + assign_partition(ids, Split.CLOSURE, 5))
    assert chisquare(counts).pvalue > 1e-3


def test_large_and_negative_ids_are_exact():
    assert to_event_ids(np.array([2**63 + 1], np.uint64), "").tolist() == [2**63 + 1]
    assert to_event_ids([-1, 2**53 + 1], "").tolist() == [2**64 - 1, 2**53 + 1]


def test_hash_distinguishes_events_but_not_nan_bit_patterns(rng):
    inputs = rng.normal(size=(3, 10_000)).astype("f4")
    assert len(np.unique(hash_inputs(inputs))) == 10_000
    nans = np.array([[0x7FC00000, 0xFFC00000, 0x7FC00001]], np.uint32).view("f4")
    assert len(np.unique(hash_inputs(nans))) == 1
