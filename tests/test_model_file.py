"""Saving and loading model files, including corrupted ones."""

import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import fit_classifier
from numpy.testing import assert_allclose, assert_array_equal

import anymass
from anymass import ModelFileError

STORED_DIRECTORY = Path(__file__).parent / "stored"


@pytest.fixture
def model_path(classifier, tmp_path):
    classifier.save(path := tmp_path / "model.anymass")
    return path


def rewrite_member(path, member, modify):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if member.endswith(".json"):
        members[member] = json.dumps(modify(json.loads(members[member])))
    else:
        np.save(buffer := io.BytesIO(), modify(np.load(io.BytesIO(members[member]))))
        members[member] = buffer.getvalue()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("model", ["auto", "bdt", "nn"])
def test_loaded_model_gives_identical_results(small, tmp_path, model):
    frame = small.assign(angle=small.angle.where(small.index % 3 > 0, -999))
    classifier = fit_classifier(frame, model=model, missing=-999)
    classifier.save(tmp_path / "model.anymass")
    loaded = anymass.load(tmp_path / "model.anymass")
    for copy in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_array_equal(copy.predict_proba(frame), classifier.predict_proba(frame))
        assert_array_equal(copy.flat_score(frame), classifier.flat_score(frame))
        assert_array_equal(copy.select(frame, 0.1), classifier.select(frame, 0.1))
        assert_array_equal(
            copy.threshold(frame["mass"], 0.1), classifier.threshold(frame["mass"], 0.1)
        )
    loaded.save(tmp_path / "again.anymass")
    assert (tmp_path / "again.anymass").read_bytes() == (tmp_path / "model.anymass").read_bytes()


@pytest.mark.parametrize("kind", ["auto", "bdt", "nn"])
@pytest.mark.parametrize("version", [2, 3])
def test_stored_model_keeps_its_scores(version, kind, tmp_path):
    """Never regenerate these files: they represent models from earlier releases."""
    stored_path = STORED_DIRECTORY / f"version{version}-{kind}.anymass"
    expected = pd.read_csv(stored_path.with_suffix(".csv"), dtype={"event_id": np.uint64})
    anymass.load(stored_path).save(migrated_path := tmp_path / "model.anymass")
    for path in stored_path, migrated_path:
        scores = anymass.load(path).scores(expected)
        assert_array_equal(scores.event_id, expected.event_id)
        assert_allclose(scores.score, expected.score, atol=1e-5)
        assert_allclose(scores.flat_score, expected.flat_score, atol=1e-4)


@pytest.mark.parametrize(("version", "is_selected"), [(2, False), (3, True)])
def test_sentinel_fails_the_preselection_only_in_version_2(version, is_selected, tmp_path):
    stored_path = STORED_DIRECTORY / f"version{version}-bdt.anymass"
    (path := tmp_path / "model.anymass").write_bytes(stored_path.read_bytes())

    def select_light_jets(header):
        header["columns"]["definitions"].append(["is_light", "jet_mass < 1000"])
        header["columns"]["preselection"] = "is_light"
        return header

    rewrite_member(path, "model.json", select_light_jets)
    anymass.load(path).save(path)
    events = pd.read_csv(stored_path.with_suffix(".csv")).query("jet_mass == -999 and mass > 0")
    assert set(np.isfinite(anymass.load(path).flat_score(events))) == {is_selected}


def test_stored_keys_still_recognise_near_copies():
    stored_path = STORED_DIRECTORY / "version3-bdt.anymass"
    events = pd.read_csv(stored_path.with_suffix(".csv"))
    assert len(anymass.apply(stored_path, events).to_pandas()) == len(events)
    with pytest.raises(anymass.InputError, match="copies of training events"):
        anymass.apply(stored_path, events.assign(pt_1=events.pt_1 * 1.02)).to_pandas()


def test_scoring_imports_no_training_library(model_path):
    script = (
        "import sys, anymass; anymass.load(sys.argv[1]).flat_score([[900, 300, 150, 1, 3000, 7]]);"
        "print(sorted({'sklearn', 'jax', 'xgboost', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, model_path], text=True) == "[]\n"


def test_truncated_or_corrupted_file_is_rejected_or_equivalent(model_path, classifier, small, rng):
    content, expected, rejected_count = model_path.read_bytes(), classifier.flat_score(small), 0
    # Corrupting the ZIP central directory, at the end of the file, covers the most code paths.
    size = len(content)
    for offset in [*rng.integers(0, size, 30), *rng.integers(size - 4000, size, 90)]:
        model_path.write_bytes(content[:offset])
        with pytest.raises(ModelFileError, match="damaged"):
            anymass.load(model_path)
        corrupted = bytearray(content)
        corrupted[offset] ^= 0x15
        model_path.write_bytes(corrupted)
        try:
            assert_array_equal(anymass.load(model_path).flat_score(small), expected)
        except ModelFileError:
            rejected_count += 1
    assert rejected_count > 30


@pytest.mark.parametrize(
    ("member", "modify", "message"),
    [
        (
            "model.json",
            lambda header: header | {"version": 4, "new": 1},
            "version 4.*Upgrade anymass",
        ),
        ("model.json", lambda header: header | {"tree_share": "half"}, "tree_share"),
        ("model.json", lambda header: header | {"use_mass": False}, "need the mass"),
        ("model.json", lambda header: header | {"version": 1}, "version"),
        (
            "model.json",
            lambda header: header | {"columns": header["columns"] | {"ranges": []}},
            "ranges",
        ),
        ("ensemble/scaled.npy", lambda array: np.append(array, False), "other"),
        ("domain/counts.npy", lambda array: array[1:], "wrong type or shape"),
        ("forest0/feature.npy", lambda array: array + np.int32(5), "unknown input"),
        ("forest0/feature.npy", lambda array: array - np.int32(5), "negative input"),
        ("forest3/leaf.npy", lambda array: array[:-1], "wrong type or shape"),
        ("network1/w1.npy", lambda array: array[:, 1:], "other inputs"),
        ("network1/w2.npy", lambda array: array * np.float32("nan"), "NaN or infinite"),
        ("flattening/table.npy", lambda array: array[:, ::-1], "not a distribution"),
        ("flattening/mass.npy", lambda array: array.astype(object), "allow_pickle"),
        ("flattening/mass.npy", lambda array: np.zeros(2**25 + 1), "more than 256 MiB"),
    ],
)
def test_invalid_member_is_rejected(model_path, member, modify, message):
    rewrite_member(model_path, member, modify)
    with pytest.raises(ModelFileError, match=message):
        anymass.load(model_path)


def test_mutated_files_cause_no_out_of_bounds_read(tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    arguments = [sys.executable, Path(__file__).with_name("fuzz_loader.py"), "600"]
    stdout = subprocess.check_output(arguments, env=environment, text=True)
    loaded_count, _, rejected_count, *_ = stdout.split()
    assert int(loaded_count) > 100
    assert int(rejected_count) > 100
