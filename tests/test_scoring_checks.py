"""Scoring stops on events that the model would score wrongly, and on no others."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

import anymass
from anymass import InputError, MassUnspecificClassifier
from anymass.config.schema import resolve_config
from anymass.events.float_range import choose_feature_scales
from anymass.events.folds import hash_inputs
from anymass.events.inputs import Inputs
from anymass.expressions.definitions import ColumnDefinitions
from anymass.model.near_copies import NearCopyMonitor, make_event_keys
from anymass.progress import ignore_progress
from anymass.workflows.model_training import load_training_data
from anymass.workflows.sample_scoring import make_mass_scan
from anymass.workflows.samples import SampleLoader

FEATURES = ["pt", "eta", "optional", "constant"]


def make_events(event_count, is_signal, seed):
    rng = np.random.default_rng(seed)
    events = pd.DataFrame({"pt": np.exp(rng.normal(5 + 0.6 * is_signal, 0.3, event_count))})
    return events.assign(
        eta=rng.normal(0, 1, event_count),
        optional=np.where(rng.random(event_count) < 0.3, np.nan, rng.random(event_count)),
        constant=1.0,
        m=rng.normal(600, 30, event_count) if is_signal else rng.uniform(400, 800, event_count),
        event=np.arange(event_count) + seed * 10**6,
    )


SIGNAL, BACKGROUND, FRESH = (
    make_events(1000, 1, 1),
    make_events(3000, 0, 2),
    make_events(5000, 0, 3),
)


def load_analysis(signal=SIGNAL, background=BACKGROUND, data=None, **settings):
    samples = {
        "X": {"kind": "signal", "files": signal, "true_mass": 600},
        "QCD": {"kind": "background", "files": background},
    } | ({} if data is None else {"observed": {"kind": "data", "files": data}})
    config = {"mass": "m", "features": FEATURES, "model": "bdt", "samples": samples} | settings
    return load_training_data(SampleLoader(resolve_config(config)), with_data=True)


def replace_values(events, name, value, stride):
    return events.assign(**{name: events[name].mask(events.index % stride == 0, value)})


@pytest.fixture(scope="module")
def model_without_id():
    return load_analysis().train_model(ignore_progress)


@pytest.fixture(scope="module")
def model_with_id():
    return load_analysis(event_id="event").train_model(ignore_progress)


@pytest.mark.parametrize(
    ("name", "value", "stride", "message"),
    [
        ("pt", np.nan, 1, "'pt' is missing in 100.0%"),
        ("pt", np.nan, 200, "'pt' is missing in 0.5%"),
        ("pt", -999, 4, "'pt' is exactly -999 in 25.0%"),
        ("pt", 0, 4, "'pt' is exactly 0 in 25.0%"),
        ("pt", np.inf, 4, "'pt' is exactly inf in 25.0%"),
        ("eta", -777, 4, "'eta' is exactly -777 in 25.0%"),
        ("eta", -1, 4, "'eta' is exactly -1 in 25.0%"),
        ("optional", -999, 4, "'optional' is exactly -999 in 25.0%"),
        ("m", 2000, 20, "'m' is far outside the training range, 400.* to 799.*, in 5.0%"),
        ("m", 100, 20, "'m' is far outside the training range"),
        ("m", 1000, 4, "'m' is far outside the training range"),
    ],
)
def test_value_that_training_never_had_is_rejected(model_with_id, name, value, stride, message):
    events = replace_values(FRESH, name, value, stride)
    with pytest.raises(InputError, match=message):
        model_with_id.scores(events)
    with pytest.raises(InputError, match=message):
        anymass.apply(model_with_id, events).to_pandas()


@pytest.mark.parametrize(
    ("name", "value", "stride"),
    [
        ("pt", np.nan, 2500),
        ("optional", np.nan, 1),
        ("constant", np.nan, 1),
        ("m", 2000, 200),
        ("m", 850, 2),
    ],
)
def test_rare_or_harmless_values_are_scored(model_with_id, name, value, stride):
    events = replace_values(FRESH, name, value, stride)
    scores = model_with_id.flat_score(events)
    assert np.isfinite(scores).all()
    assert_array_equal(anymass.apply(model_with_id, events).to_pandas().flat_score, scores)


def test_features_of_an_event_without_a_mass_are_not_checked(model_with_id):
    events = replace_values(replace_values(FRESH, "pt", -999, 2), "m", np.nan, 2)
    assert_array_equal(np.isnan(model_with_id.flat_score(events)), FRESH.index % 2 == 0)


@pytest.mark.parametrize(
    ("data", "shift", "message"),
    [
        (replace_values(FRESH, "pt", -999, 4), {"pt": "pt * 1.01"}, "'pt' is exactly -999"),
        (FRESH, {"pt": "sqrt(-pt)"}, "'pt' is missing"),
        (FRESH, {"m": "m * 2"}, "'m' is far outside"),
    ],
)
def test_search_checks_its_data_and_shifts(model_with_id, data, shift, message):
    uncertainties = {"scale": {"up": {"define": shift}}}
    training = load_analysis(data=data, event_id="event", uncertainties=uncertainties)
    with pytest.raises(InputError, match=message):
        make_mass_scan(training, model_with_id, unblind=False)


def test_search_accepts_data_beyond_the_training_range(model_with_id):
    training = load_analysis(data=replace_values(FRESH, "m", 2000, 20), event_id="event")
    make_mass_scan(training, model_with_id, unblind=False)


@pytest.mark.parametrize("factor", [2.0**-183, 2.0**200, 2.0**-1000])
def test_feature_beyond_float32_scores_like_the_rescaled_one(model_without_id, factor, tmp_path):
    signal, background, fresh = (e.assign(pt=e.pt * factor) for e in (SIGNAL, BACKGROUND, FRESH))
    training = load_analysis(signal, background, features=["pt * 1", *FEATURES[1:]])
    training.train_model(ignore_progress).save(path := tmp_path / "model.anymass")
    scored = anymass.apply(path, fresh).to_pandas()
    assert_array_equal(scored.score, model_without_id.scores(FRESH).score)
    assert_allclose(scored["pt * 1"], fresh.pt, rtol=1e-7)


def test_estimator_learns_from_a_feature_beyond_float32():
    events = pd.concat([SIGNAL.assign(y=1), BACKGROUND[:1000].assign(y=0)])
    X = events[["m"]].assign(pt=events.pt * 1e-55)
    score = (
        MassUnspecificClassifier("m", model="bdt", use_mass=False).fit(X, events.y).predict_proba(X)
    )
    # The logarithms of pt are normal distributions that lie two standard deviations apart.
    assert roc_auc_score(events.y, score[:, 1]) == pytest.approx(ndtr(2**0.5), abs=0.03)


def test_onnx_metadata_define_the_scaled_input(tmp_path):
    import onnxruntime

    signal, background = (e.assign(pt=e.pt * 1e-55) for e in (SIGNAL, BACKGROUND))
    model = load_analysis(signal, background, event_id="event").train_model(ignore_progress)
    path = anymass.export(model, to="onnx").save(tmp_path)
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    definitions = ColumnDefinitions(metadata["definitions"])
    columns = definitions.evaluate_columns(signal, metadata["inputs"])
    feed = {"inputs": np.float32([*columns.values()]).T, "event_id": np.uint64(signal.event)}
    [score] = onnxruntime.InferenceSession(path).run(["score"], feed)
    assert_allclose(score, model.scores(signal).score, atol=1e-5)


def test_only_a_feature_that_loses_information_is_scaled_or_rejected(rng):
    values = rng.random(1000)
    with_sentinel = np.where(values < 0.6, np.finfo(float).max, values)
    with_tail = np.where(values < 0.005, values * 1e-100, values)
    assert choose_feature_scales(np.array([with_sentinel, with_tail]), ["a", "b"]) == ()
    with pytest.raises(InputError, match=r"'likelihood' ranges from .* Use its logarithm"):
        choose_feature_scales(np.array([10 ** (-200 * values)]), ["likelihood"])


def test_apply_rejects_shifted_training_events_only_without_an_id(model_without_id, model_with_id):
    shifted = BACKGROUND.assign(pt=BACKGROUND.pt * (1 + 1e-6))
    with pytest.raises(InputError, match=r"copies of training events.*event_id"):
        anymass.apply(model_without_id, shifted).to_pandas()
    for model, events in (model_with_id, shifted), (model_without_id, [BACKGROUND, SIGNAL, FRESH]):
        assert anymass.apply(model, events).to_pandas().flat_score.notna().all()


def make_continuous_matrix(rng, count):
    return np.vstack(
        [rng.exponential(100, (4, count)), rng.normal(size=count), 1 + rng.random(count)]
    )


MATRIX_MAKERS = {
    "continuous": make_continuous_matrix,
    "one feature": lambda rng, count: make_continuous_matrix(rng, count)[-2:],
    "rounded": lambda rng, count: make_continuous_matrix(rng, count).round(1),
    "repeated column": lambda rng, count: make_continuous_matrix(rng, count)[[0, 0, 0, 5]],
    "discrete features": lambda rng, count: np.vstack(
        [rng.poisson(3, (8, count)), rng.exponential(100, count)]
    ),
    "all discrete": lambda rng, count: rng.poisson(2, (4, count)),
}


def is_near_copy(keys, training_count, matrix):
    inputs = Inputs.from_matrix(np.float32(matrix))
    monitor = NearCopyMonitor(keys, training_count, "the table")
    monitor.add_batch(inputs, hash_inputs(inputs.get_columns()))
    try:
        monitor.validate_events()
    except InputError:
        return True
    return False


@pytest.mark.parametrize("training_count", [500, 50_000])
@pytest.mark.parametrize("kind", MATRIX_MAKERS)
def test_keys_tell_near_copies_from_exact_copies_and_fresh_events(kind, training_count, rng):
    matrix = MATRIX_MAKERS[kind](rng, training_count)
    inputs = Inputs.from_matrix(np.float32(matrix))
    keys = make_event_keys(
        inputs, hash_inputs(inputs.get_columns()), np.zeros(len(matrix) - 1, bool)
    )
    fresh = MATRIX_MAKERS[kind](rng, 100_000)
    narrow_slice = fresh[:, np.argsort(fresh[-1])[:2000]]
    for events in (
        matrix,
        fresh,
        fresh[:, :100],
        narrow_slice,
        np.repeat(fresh[:, :300], 20, axis=1),
    ):
        assert not is_near_copy(keys, training_count, events)
    if kind != "all discrete":
        assert is_near_copy(keys, training_count, matrix * (1 - 1e-6))
        for index in range(len(matrix) - 1):
            shifted = matrix[:, : training_count // 10].copy()
            shifted[index] *= rng.normal(1.02, 0.05, shifted.shape[1])
            assert is_near_copy(keys, training_count, shifted), index
