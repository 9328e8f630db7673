"""Each event counts once, with the values that the config's definitions and shifts give it."""

import os
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal

import anymass
from anymass import InputError
from anymass.config.schema import Shift, resolve_config
from anymass.progress import ignore_progress
from anymass.workflows.model_training import load_training_data
from anymass.workflows.samples import SampleLoader


def make_events(event_count, is_signal, seed):
    rng = np.random.default_rng(seed)
    events = pd.DataFrame(rng.normal(5 + is_signal, 1, (event_count, 2)), columns=["a", "b"])
    return events.assign(
        m=rng.uniform(400, 800, event_count),
        w=rng.uniform(0.5, 1, event_count),
        charge=rng.choice([-1, 1], event_count),
        event=np.arange(event_count) + seed * 10**6,
        true_mass=rng.choice([500.0, 700.0], event_count),
    )


SIGNAL, BACKGROUND = make_events(300, True, 1), make_events(400, False, 2)


def make_loader(signal=SIGNAL, background=BACKGROUND, sample_settings=None, **settings):
    samples = {
        "X": {"kind": "signal", "files": signal, "true_mass": "true_mass"},
        "QCD": {"kind": "background", "files": background, **(sample_settings or {})},
    }
    defaults = {"mass": "m", "features": ["a", "b"], "weight": "w", "event_id": "event"}
    return SampleLoader(resolve_config(defaults | {"model": "bdt", "samples": samples} | settings))


def train_model(**settings):
    return load_training_data(make_loader(**settings)).train_model(ignore_progress)


def write_trees(path, **trees):
    with uproot.recreate(path) as file:
        for name, events in trees.items():
            tree = file.mktree(name, dict(events.dtypes))
            if len(events):
                tree.extend({column: events[column].to_numpy() for column in events})


@pytest.fixture(scope="module")
def plain_model():
    return train_model()


@pytest.fixture
def dataset_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ds").mkdir()
    BACKGROUND[:150].to_parquet("ds/0.parquet")
    BACKGROUND[150:].to_parquet("ds/1.parquet")
    os.symlink("ds/1.parquet", "symbolic.parquet")
    os.link("ds/1.parquet", "hard.parquet")
    write_trees("b.root", Events=BACKGROUND)
    return tmp_path


@pytest.mark.parametrize(
    "files",
    [
        ["ds/*.parquet", "ds/1.parquet"],
        ["ds", "./ds/../ds/0.parquet"],
        ["ds", "symbolic.parquet"],
        ["ds", "hard.parquet"],
        ["ds", "file://{}/ds/0.parquet"],
        ["b.root", "b.root:Events"],
    ],
)
def test_file_listed_twice_is_rejected(plain_model, dataset_directory, files):
    files = [name.format(dataset_directory) for name in files]
    for read_files in (
        lambda: anymass.apply(plain_model, files).save("out.parquet"),
        lambda: anymass.apply(plain_model, files).to_pandas(),
        lambda: anymass.flatten(files, score="a", mass="m"),
        lambda: make_loader(background=files).load_simulated(),
    ):
        with pytest.raises(InputError, match="listed twice"):
            read_files()
    assert not Path("out.parquet").exists()


def test_earlier_output_is_not_read_among_its_inputs(plain_model, dataset_directory):
    assert anymass.apply(plain_model, "ds").save("ds/scored.parquet").row_count == len(BACKGROUND)
    with pytest.raises(InputError, match=r"scored\.parquet has the columns score"):
        anymass.apply(plain_model, "ds").to_pandas()
    with pytest.raises(InputError, match="earlier output of apply"):
        make_loader(background="ds").load_simulated()
    assert len(anymass.apply(plain_model, "ds/scored.parquet").to_pandas()) == len(BACKGROUND)


@pytest.mark.parametrize(
    "source",
    [
        "file://{}/ds/1.parquet",
        "simplecache::file://{}/ds/1.parquet",
        "symbolic.parquet",
        "ds/0.parquet + ds/1.parquet",
    ],
)
def test_apply_never_overwrites_an_input(plain_model, dataset_directory, source):
    content = Path("ds/1.parquet").read_bytes()
    result = anymass.apply(plain_model, source.format(dataset_directory), replace=True)
    with pytest.raises(InputError, match="one of the inputs"):
        result.save("ds/1.parquet")
    assert Path("ds/1.parquet").read_bytes() == content


def test_only_one_of_two_apply_jobs_with_one_output_succeeds(plain_model, tmp_path):
    def run_other_job(items, title, total):
        if title == "Scoring batches":
            anymass.apply(plain_model, SIGNAL).save(tmp_path)
        return items

    with pytest.raises(InputError, match="Another job wrote"):
        anymass.apply(plain_model, BACKGROUND, progress=run_other_job).save(tmp_path)
    assert_array_equal(pd.read_parquet(tmp_path / "scored.parquet").event, SIGNAL.event)


def test_redefined_columns_are_written_as_the_model_uses_them():
    def add_jets(events):
        return ak.Array({**dict(events.items()), "jets": [[value, 1.0] for value in events.a]})

    model = train_model(
        signal=add_jets(SIGNAL),
        background=add_jets(BACKGROUND),
        define={"m": "m * 1.1", "b": "b * 2", "jets": "jets * 3"},
        features=["jets[0]", "b + 1"],
    )
    scored = anymass.apply(model, add_jets(BACKGROUND), keep=["b", "jets"]).to_pandas()
    assert_allclose(scored.m, BACKGROUND.m * 1.1)
    assert_allclose(scored.b, BACKGROUND.b * 2)
    assert_allclose(np.stack(scored.jets)[:, 0], BACKGROUND.a * 3)
    with pytest.raises(InputError, match="would be applied twice"):
        anymass.apply(model, scored, replace=True).to_pandas()


def test_flatten_counts_the_events_that_it_drops():
    events = BACKGROUND.assign(
        a=BACKGROUND.a.mask(BACKGROUND.index < 100), m=BACKGROUND.m.mask(BACKGROUND.index >= 397)
    )
    notes = " ".join(anymass.flatten(events, score="a", mass="m").notes)
    assert "100 of the 400 events (25.0%) were left out, because the score 'a' is NaN" in notes
    assert "3 of the 400 events (0.8%) were left out, because the mass 'm' is NaN" in notes


def test_missing_applies_to_features_but_not_to_selections():
    background = BACKGROUND.assign(b=BACKGROUND.b.mask(BACKGROUND.index % 4 == 0, -1))
    is_selected = background.charge == -1
    settings = {"background": background, "missing": -1.0, "features": ["a", "b * 2"]}
    _, sample = make_loader(
        **settings, sample_settings={"selection": "charge < 0"}
    ).load_simulated()
    assert_allclose(sample.inputs.features[1], 2 * background.b.replace(-1, np.nan)[is_selected])
    model = train_model(**settings, define={"negative": "charge == -1"}, preselection="negative")
    assert_array_equal(np.isfinite(model.flat_score(background)), is_selected)


@pytest.mark.parametrize("column", ["w", "true_mass"])
def test_missing_weight_or_true_mass_is_rejected(column):
    signal = SIGNAL.assign(**{column: SIGNAL[column].mask(SIGNAL.index == 7, -999)})
    with pytest.raises(InputError, match=f"'{column}' of .* holds -999"):
        make_loader(signal, missing=-999.0).load_simulated()
    excluded, _ = make_loader(signal, missing=-999.0, preselection=f"{column} > 0").load_simulated()
    assert len(excluded.weight) == len(SIGNAL) - 1


def test_signs_are_weights_although_missing_is_minus_one():
    _, sample = make_loader(missing=-1.0, weight="charge").load_simulated()
    assert_array_equal(sample.weight, BACKGROUND.charge)


@pytest.mark.parametrize(
    ("define", "sample_define", "shift", "expected"),
    [
        ({"a": "a * 2"}, {}, {"a": "a + 1"}, "a * 2 + 1"),
        ({"a": "a * 2"}, {}, {"a": "w"}, "w"),
        ({"a": "b * 2"}, {}, {"a": "a + 1"}, "b * 2 + 1"),
        ({"a": "a * 2"}, {"a": "a * 3"}, {"a": "a + 1"}, "a * 3 + 1"),
        ({}, {"a": "a * 3"}, {"a": "a + 1"}, "a * 3 + 1"),
        ({}, {"a": "a + m"}, {"m": "m * 2"}, "a + m * 2"),
        ({"a": "a * 2", "m": "m / 10"}, {}, {"a": "a + m"}, "a * 2 + m / 10"),
        ({"m": "m / 10", "a": "a + m"}, {}, {"m": "m + 1"}, "a + m / 10 + 1"),
        ({"a": "a * 2"}, {}, {"up": "a + 1", "a": "up"}, "a * 2 + 1"),
        ({}, {}, {"a": "a + 1", "charge": "-charge"}, "a + 1"),
    ],
)
def test_shift_starts_from_the_nominal_definitions(define, sample_define, shift, expected):
    loader = make_loader(define=define, sample_settings={"define": sample_define})
    shifted = loader.load_shifted("QCD", Shift(define=shift))
    assert_allclose(shifted.inputs.features[0], BACKGROUND.eval(expected), rtol=1e-6)


def test_shift_that_cannot_reach_an_earlier_definition_is_rejected():
    loader = make_loader(define={"a": "a / m", "m": "m * 1.1 + a"})
    with pytest.raises(InputError, match="shift of 'm' has no order"):
        loader.load_shifted("QCD", Shift(define={"m": "m * 1.02"}))


def test_misspelt_key_of_a_shift_is_rejected():
    with pytest.raises(InputError, match=r"'mm', which no sample uses.*did you mean 'm'"):
        make_loader().load_shifted("QCD", Shift(define={"a": "a * 1.02", "mm": "m * 1.02"}))


def test_empty_shifted_tree_is_rejected_unless_the_nominal_one_is_nearly_empty(tmp_path):
    write_trees(tmp_path / "0.root", nominal=BACKGROUND[:200], up=BACKGROUND[:190])
    write_trees(tmp_path / "1.root", nominal=BACKGROUND[200:201], up=BACKGROUND[:0])
    files, shift = f"{tmp_path}/*.root:nominal", Shift(tree="up")
    assert len(make_loader(background=files).load_shifted("QCD", shift).weight) == 190
    write_trees(tmp_path / "2.root", nominal=BACKGROUND[300:], up=BACKGROUND[:0])
    with pytest.raises(InputError, match=r"2\.root:up has no events.*against 100 nominal"):
        make_loader(background=files).load_shifted("QCD", shift)


def test_shifted_file_without_a_mass_point_is_rejected():
    shift = Shift(files={"X": SIGNAL[SIGNAL.true_mass == 500]})
    with pytest.raises(InputError, match=r"true mass 700 of .* has no events"):
        make_loader().load_shifted("X", shift)
