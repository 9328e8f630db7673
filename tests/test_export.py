"""Exported files, evaluated in ONNX Runtime and correctionlib."""

import json
from dataclasses import replace
from pathlib import Path

import correctionlib
import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from commands import get_error_message, run_successfully
from conftest import INPUTS, fit_classifier
from numpy.testing import assert_allclose

import anymass
from anymass.cli import command_group
from anymass.errors import ExportError
from anymass.exporters import correctionlib as correctionlib_exporter
from anymass.exporters import onnx as onnx_exporter
from anymass.exporters.onnx_folds import split_event_id

STORED_MODEL = Path(__file__).parent / "stored/version2-auto.anymass"


def add_missing_values(events, rng):
    """Return `events` with missing and infinite values in two features and the mass."""
    events = events.copy()
    for name in "pt_1", "jet_mass", "mass":
        rows = rng.random(len(events)) < 0.1
        events.loc[rows, name] = rng.choice([np.nan, np.inf, -np.inf, -999], rows.sum())
    return events


def binarize_features(events, rng):
    """Return `events` with boolean features, so that many events have equal scores."""
    return events.assign(**{name: events[name] > events[name].median() for name in INPUTS[:4]})


@pytest.mark.parametrize(
    ("transform_events", "inputs", "settings"),
    [
        (add_missing_values, INPUTS, {"missing": -999}),
        (add_missing_values, INPUTS[:-1], {"missing": -999, "model": "nn", "use_mass": False}),
        (binarize_features, INPUTS, {"model": "bdt", "use_mass": False}),
    ],
)
@pytest.mark.filterwarnings("ignore::anymass.AnymassWarning")
def test_both_exports_score_fresh_events_as_the_model_does(
    tmp_path, small, fresh, rng, transform_events, inputs, settings
):
    model = fit_classifier(transform_events(small, rng), inputs, **settings).model_
    onnx_exporter.write_onnx(model, tmp_path / "model.onnx")
    assert onnx_exporter.check_onnx(model, tmp_path / "model.onnx") > 1000
    correctionlib_exporter.write_correctionlib(model, tmp_path / "m.json")
    assert correctionlib_exporter.check_correctionlib(model, tmp_path / "m.json") > 1000
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    events = transform_events(fresh[::40], rng)
    events["event"] = events.event.astype("u8") + np.uint64(2**63)
    expected = model.scores(events)

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    for rows in slice(None), slice(1), slice(0):
        feed = {"inputs": events[names].to_numpy("f4")[rows], "event_id": expected.event_id[rows]}
        score, flat_score = session.run(["score", "flat_score"], feed)
        assert_allclose(score, expected.score[rows], rtol=0, atol=1e-5)
        assert_allclose(flat_score, expected.flat_score[rows], rtol=0, atol=1e-4)

    corrections = correctionlib.CorrectionSet.from_file(str(tmp_path / "m.json"))
    is_scored = ~np.isnan(expected.score)
    mass = events["mass"].to_numpy("f4")[is_scored].astype(float)
    flat_score = corrections["flat_score"].evaluate(expected.score[is_scored], mass)
    assert_allclose(flat_score, expected.flat_score[is_scored], rtol=0, atol=1e-8)
    assert_allclose(
        corrections["threshold"].evaluate("0.2", mass), model.threshold(mass, 0.2), 1e-9
    )


@pytest.fixture(scope="module")
def float32_session():
    return onnxruntime.InferenceSession(anymass.export(STORED_MODEL, to="onnx-float32").content)


def test_the_float32_graph_has_only_float32_tensors(float32_session):
    tensors = [*float32_session.get_inputs(), *float32_session.get_outputs()]
    assert {tensor.name: (tensor.type, tensor.shape) for tensor in tensors} == {
        "inputs": ("tensor(float)", ["events", 5]),
        "event_id": ("tensor(float)", ["events", 4]),
        "score": ("tensor(float)", ["events"]),
        "flat_score": ("tensor(float)", ["events"]),
    }


def test_an_id_is_split_into_16_bit_pieces_from_the_least_significant():
    pieces = split_event_id(np.array([0xFFFF_0003_0002_0001], np.uint64))
    assert pieces.tolist() == [[1, 2, 3, 65535]]


@pytest.mark.parametrize("invalid_piece", [65536, 3e9, -1, 0.5, np.nan, np.inf])
def test_an_invalid_id_piece_gives_nan_scores(float32_session, small, invalid_piece):
    pieces = np.r_[np.where(np.eye(4), invalid_piece, 7), [[0, 65535, 0, 65535]]].astype("f4")
    feed = {"inputs": small[INPUTS[:-1]].to_numpy("f4")[:5], "event_id": pieces}
    for values in float32_session.run(None, feed):
        assert np.isnan(values).tolist() == [True, True, True, True, False]


def test_the_check_detects_one_threshold_that_is_off_by_one_float32_step(tmp_path, rng):
    model = anymass.load(STORED_MODEL)
    forest, *other_forests = model.ensemble.forests
    # Splits between two leaves that differ, which few random events would reach.
    last_level_size = forest.leaf.shape[1] // 2
    is_sensitive = abs(forest.leaf[:, ::2] - forest.leaf[:, 1::2]) > 0.01
    is_sensitive &= np.isfinite(forest.threshold[:, -last_level_size:])
    is_sensitive &= ~np.r_[model.ensemble.scaled, False][forest.feature[:, -last_level_size:]]
    for tree, node in rng.choice(np.argwhere(is_sensitive), 3):
        threshold = forest.threshold.copy()
        threshold[tree, node - last_level_size] = np.nextafter(
            threshold[tree, node - last_level_size], np.inf
        )
        ensemble = replace(
            model.ensemble, forests=(replace(forest, threshold=threshold), *other_forests)
        )
        onnx_exporter.write_onnx(replace(model, ensemble=ensemble), tmp_path / "model.onnx")
        with pytest.raises(ExportError, match="its score is"):
            onnx_exporter.check_onnx(model, tmp_path / "model.onnx")


def test_a_misrouted_fold_is_detected_and_leaves_no_file(tmp_path, monkeypatch):
    def write_misrouted_graph(model, path):
        write_onnx(model, path)
        proto = onnx.load(path)
        *_, previous, last = [node for node in proto.graph.node if node.op_type == "Equal"]
        last.input[1] = previous.input[1]
        path.write_bytes(proto.SerializeToString())

    write_onnx = onnx_exporter.write_onnx
    monkeypatch.setattr(onnx_exporter, "write_onnx", write_misrouted_graph)
    result = CliRunner().invoke(
        command_group,
        ["export", str(STORED_MODEL), "--to", "onnx", "-o", str(tmp_path / "model.onnx")],
    )
    assert isinstance(result.exception, ExportError)
    assert list(tmp_path.iterdir()) == []


def test_the_check_detects_a_changed_table(tmp_path):
    model = anymass.load(STORED_MODEL)
    changed_cdf = replace(model.cdf, table=model.cdf.table**1.001)
    correctionlib_exporter.write_correctionlib(replace(model, cdf=changed_cdf), tmp_path / "m.json")
    with pytest.raises(ExportError, match="its flat_score is"):
        correctionlib_exporter.check_correctionlib(model, tmp_path / "m.json")


def test_the_command_rejects_an_existing_output_and_a_wrong_suffix(tmp_path):
    arguments = "export", STORED_MODEL, "--to", "correctionlib", "-o"
    assert "agrees with the model" in run_successfully(tmp_path, *arguments, "m.json")
    assert "--replace" in get_error_message(tmp_path, *arguments, "m.json")
    assert "like model.json" in get_error_message(tmp_path, *arguments, "model.onnx")
