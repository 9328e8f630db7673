"""The baseline methods, their metrics, and `anymass compare`."""

import json
import pickle

import numpy as np
import pytest
from commands import get_error_message, run_successfully
from conftest import INPUTS
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from anymass import InputError, ParameterizedClassifier, synthetic
from anymass.baselines.cuts import fit_boxes
from anymass.baselines.evaluation import NOMINAL, EvaluationSet, summarize_replicas
from anymass.baselines.paper import compute_binned_weights
from anymass.events.dataset import Events
from anymass.events.folds import assign_fold
from anymass.events.hypotheses import find_hypotheses, find_uncovered_ranges
from anymass.events.inputs import Inputs
from anymass.stats.roc import compute_auc
from anymass.training.networks import compute_logits, to_network

FEATURES = list(synthetic.FEATURES)


def to_events(frame):
    true_mass = frame.true_mass.to_numpy()
    return Events(
        inputs=Inputs(frame[FEATURES].to_numpy("f4").T.copy(), frame["mass"].to_numpy("f4")),
        event_id=frame.event.to_numpy("u8"),
        is_signal=frame.y.to_numpy(bool),
        weight=frame.weight.to_numpy(),
        signal_point=np.unique(true_mass, return_inverse=True)[1],
        true_mass=true_mass,
    )


@pytest.mark.parametrize(
    ("settings", "column_names"),
    [
        ({}, FEATURES),
        ({"form": "balanced", "mass": "mass"}, [*FEATURES, "mass"]),
        ({"mass": "mass", "event_id": "event"}, INPUTS),
    ],
    ids=["paper", "balanced", "strongest"],
)
def test_pnn_separates_best_at_the_true_hypothesis(events, fresh, settings, column_names):
    pnn = clone(ParameterizedClassifier(**settings))
    pnn.fit(events[column_names], events.y, sample_weight=events.weight, true_mass=events.true_mass)
    window = fresh[fresh["mass"].between(1400, 1600) & ((fresh.y == 0) | (fresh.true_mass == 1500))]
    matched_score = pnn.predict_proba(window, hypothesis=1500)[:, 1]
    mismatched_score = pnn.predict_proba(window, hypothesis=5500)[:, 1]
    optimal_auc = roc_auc_score(window.y, synthetic.log_likelihood_ratio(window))
    tolerance = 0.12 if pnn.form_ == "balanced" else 0.05
    assert roc_auc_score(window.y, matched_score) > optimal_auc - tolerance
    assert matched_score[window.y == 1].mean() > 0.5
    assert mismatched_score[window.y == 1].mean() < 0.5
    hypotheses = np.where(window.y, 1500, 5500)
    assert_array_equal(
        pickle.loads(pickle.dumps(pnn)).predict_proba(window, hypotheses)[:, 1],
        np.where(window.y, matched_score, mismatched_score),
    )


def test_pnn_requires_true_masses_and_the_mass_column(small):
    with pytest.raises(InputError, match="needs the true mass"):
        ParameterizedClassifier().fit(small[FEATURES], small.y)
    with pytest.raises(InputError, match="needs the column of the reconstructed mass"):
        ParameterizedClassifier("balanced").fit(small[FEATURES], small.y)


def test_relu_network_matches_jax(rng):
    shapes = {"w1": (64, 5), "b1": 64, "w2": (64, 64), "b2": 64, "w3": 64, "b3": 1}
    parameters = {name: rng.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}
    inputs = rng.normal(size=(500, 5)).astype("f4")
    actual = to_network(parameters, relu=True).compute_logit(inputs.T)
    assert_allclose(actual, compute_logits(parameters, inputs, relu=True), atol=1e-4)


def test_binned_weights_sum_to_one_in_every_bin_and_class(events):
    dataset = to_events(events)
    signal, background = dataset.mass[dataset.is_signal], dataset.mass[~dataset.is_signal]
    low, high = max(signal.min(), background.min()), min(signal.max(), background.max())
    bin_index = np.digitize(dataset.mass, np.linspace(low, high, 29)[1:-1])
    totals = np.bincount(2 * bin_index + dataset.is_signal, compute_binned_weights(dataset))
    assert_allclose(totals, 1, rtol=0.02)


def test_rectangular_cuts_reach_the_optimal_auc_despite_noise_features(rng):
    is_signal = np.arange(40_000) % 2 == 1
    features = rng.normal(size=(3, 40_000)) + np.outer([0, -1.5, 0], is_signal)
    boxes = fit_boxes(features[:, :20_000], is_signal[:20_000], np.full(20_000, 1e-4))
    auc = roc_auc_score(is_signal[20_000:], boxes.compute_logit(features[:, 20_000:]))
    # Two unit Gaussians that are d apart have an AUC of Φ(d/√2).
    assert auc == pytest.approx(norm.cdf(1.5 / 2**0.5), abs=0.01)


def test_metrics_and_bootstrap_errors_match_direct_calculations(fresh):
    events = to_events(fresh)
    window, fold = find_hypotheses(events, half_width=100)[5], assign_fold(events.event_id)
    evaluation_set = EvaluationSet(events, [window])
    log_ratio = synthetic.log_likelihood_ratio(fresh)
    metrics = evaluation_set.compute_metrics(lambda *_: log_ratio, fold, one_score=True)

    is_signal = window.contains_mass(events.mass) & (events.true_mass == window.mass)
    is_background = window.contains_mass(events.mass) & ~events.is_signal
    mask = is_signal | is_background
    expected_auc = compute_auc(log_ratio[mask], events.is_signal[mask], events.weight[mask])
    actual_auc = summarize_replicas(metrics["auc"][0])
    assert actual_auc.value == pytest.approx(expected_auc.value, abs=1e-4)
    assert actual_auc.error == pytest.approx(expected_auc.error, rel=0.25)
    threshold = np.quantile(
        log_ratio[is_background], 0.9, weights=events.weight[is_background], method="inverted_cdf"
    )
    expected_efficiency = (log_ratio[is_signal] > threshold).mean()
    assert metrics["efficiency_at_10"][0, NOMINAL] == pytest.approx(expected_efficiency, abs=0.003)
    assert metrics["sideband_above"][0, NOMINAL] == pytest.approx(1, abs=0.15)

    # A cut on the mass with 10% efficiency in the window has 0% below it and 100% above it.
    metrics = evaluation_set.compute_metrics(lambda inputs, *_: inputs.mass, fold, one_score=False)
    assert metrics["sideband_below"][0, NOMINAL] == 0
    assert metrics["sideband_above"][0, NOMINAL] == pytest.approx(10, rel=0.01)


def test_gaps_between_signal_points_are_found(events):
    adjacent_points = events[(events.y == 0) | (events.true_mass > 2000)]
    assert find_uncovered_ranges(to_events(adjacent_points)) == []
    distant_points = events[(events.y == 0) | events.true_mass.isin([1500, 4700])]
    [(low, high)] = find_uncovered_ranges(to_events(distant_points))
    # The central 90% interval spans ±1.645 times the mass resolution of 7%.
    assert low == pytest.approx(1500 * (1 + 1.645 * 0.07), rel=0.02)
    assert high == pytest.approx(4700 * (1 - 1.645 * 0.07), rel=0.02)


def test_compare_command_reports_better_and_skipped_methods(tmp_path, rng):
    # In a wide window on a steep spectrum, a method that is not decorrelated has the higher AUC.
    masses = {"s": rng.uniform(1000, 3000, 3000), "b": 1000 + rng.exponential(400, 6000)}
    for name, mass in masses.items():
        synthetic.events_at(mass, signal=name == "s", rng=rng).to_csv(tmp_path / f"{name}.csv")
    samples = {
        "s": {"kind": "signal", "files": "s.csv"},
        "b": {"kind": "background", "files": "b.csv"},
    }
    (tmp_path / "a.yaml").write_text(
        json.dumps({"mass": "mass", "features": ["pt_2", "angle"], "samples": samples})
    )
    stdout = run_successfully(tmp_path, "compare", "a.yaml", "--repeats", 2, "-o", "out")
    assert "Dedicated BDTs: better than anymass" in stdout
    result = json.loads((tmp_path / "out/compare.json").read_text(encoding="utf-8"))
    distortion = {method["key"]: method["distortion"]["value"] for method in result["methods"]}
    assert list(distortion) == ["anymass", "mubdt", "munn", "dedicated", "cuts"]
    assert distortion["anymass"] < distortion["dedicated"]
    assert "true mass" in result["left_out"]["Strongest pNN"]
    message = get_error_message(tmp_path, "compare", "a.yaml", "--methods", "bdt", "-o", "out")
    assert "did you mean 'mubdt'" in message
