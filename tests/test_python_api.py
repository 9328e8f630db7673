"""The commands as Python functions, and the names in the files that they save."""

import doctest
import json
import pkgutil
import shutil
import zipfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from example_analysis import CONFIG, make_tables, write_analysis
from numpy.testing import assert_array_equal

import anymass
from anymass import InputError, synthetic
from anymass.cli import command_group
from anymass.json_keys import to_json_value

STORED = Path(__file__).parent / "stored"
FEATURES = list(synthetic.FEATURES)


@pytest.fixture(scope="module")
def tables():
    return make_tables()


@pytest.fixture(scope="module")
def config_path(tmp_path_factory):
    config_path = write_analysis(tmp_path_factory.mktemp("analysis"))
    config_path.write_text(CONFIG + "search: {masses: [1500, 1900, 2300]}")
    return config_path


@pytest.fixture(scope="module")
def run_result(config_path):
    return anymass.run(config_path)


@pytest.fixture(scope="module")
def search_result(config_path, run_result):
    return anymass.search(config_path, model=run_result.model, unblind=True)


def make_analysis(signal, background, data, **settings):
    samples = {
        "X": anymass.Sample(kind="signal", files=signal, true_mass="true_mass"),
        "QCD": {"kind": "background", "files": background},
        "observed": {"kind": "data", "files": data},
    }
    defaults = {"features": synthetic.FEATURES, "event_id": "event", "model": "bdt"}
    defaults["search"] = {"masses": [1900]}
    return anymass.Analysis(mass="mass", weight="weight", samples=samples, **defaults | settings)


def list_key_paths(value, prefix=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from list_key_paths(item, f"{prefix}{key}.")
    elif isinstance(value, list):
        for item in value:
            yield from list_key_paths(item, prefix)


def test_the_public_names():
    functions = "apply compare export fit_flat_score flatten init load run search upper_limit"
    assert [name for name in anymass.__all__ if name.islower()] == functions.split()
    for name in anymass.__all__:
        assert getattr(anymass, name).__name__ == name


def test_nothing_is_written_until_save(config_path, run_result, search_result):
    names = "analysis.yaml", "background.parquet", "data.parquet", "signal.parquet"
    assert tuple(sorted(path.name for path in config_path.parent.iterdir())) == names


def test_the_command_writes_what_save_writes(config_path, search_result, tmp_path):
    search_result.save(output_directory=tmp_path / "python")
    arguments = ["search", str(config_path), "--unblind", "-o", str(tmp_path / "cli")]
    output = CliRunner().invoke(command_group, arguments, catch_exceptions=False).stdout
    assert repr(search_result) in output
    for name in "search.json", "search.html", "workspaces/1500/workspace.json":
        assert (tmp_path / "python" / name).read_text() == (tmp_path / "cli" / name).read_text()


@pytest.mark.parametrize("command", ["run", "search", "compare", "flatten"])
def test_released_file_names_and_json_keys_stay(command, config_path, tables, request, tmp_path):
    """Never regenerate output_names.json: users' scripts read these names."""
    if command == "compare":
        result = anymass.compare(config_path, methods=["cuts"])
    elif command == "flatten":
        result = anymass.flatten(tables["background"], score="pt_1", mass="mass")
    else:
        result = request.getfixturevalue(f"{command}_result")
    result.save(tmp_path)
    released = json.loads((STORED / "output_names.json").read_text())[command]
    assert [name for name in released["files"] if not (tmp_path / name).exists()] == []
    json_path = tmp_path / ("results.json" if command == "run" else f"{command}.json")
    assert set(released["keys"]) - set(list_key_paths(json.loads(json_path.read_text()))) == set()


@pytest.mark.parametrize("kind", ["auto", "bdt", "nn"])
def test_a_released_model_is_saved_again_with_every_member(kind, tmp_path):
    anymass.load(released_path := STORED / f"version2-{kind}.anymass").save(tmp_path / "model")
    with zipfile.ZipFile(released_path) as released, zipfile.ZipFile(tmp_path / "model") as saved:
        assert set(saved.namelist()) == {*released.namelist(), "flattening/local_ranges.npy"}
        old_header, header = (json.loads(file.read("model.json")) for file in (released, saved))
        assert header.keys() >= old_header.keys()
        for name in set(released.namelist()) - {"model.json"}:
            assert saved.read(name) == released.read(name), name


def test_tables_in_memory_give_the_results_of_their_files(tables, run_result):
    signal, background = tables["signal"], tables["background"]
    # An unused column of objects, and a collection whose field is read as Jet_mass.
    signal = signal.rename(columns={"jet_mass": "Jet_mass"}).assign(unused=object())
    events = ak.Array({name: background[name].to_numpy() for name in background})
    events["Jet"] = ak.zip({"mass": events.jet_mass})
    features = [name.replace("jet_", "Jet_") for name in FEATURES]
    parts = [events[:5000], events[5000:]]
    result = anymass.run(make_analysis(signal, parts, tables["data"], features=features))
    assert to_json_value(result.closure) == to_json_value(run_result.closure)
    assert result.separation.held_out_auc == run_result.separation.held_out_auc
    assert result.config["samples"]["X"]["files"] == [f"<DataFrame, {len(signal)} rows>"]


def test_a_missing_column_of_a_table_names_its_sample(tables):
    analysis = make_analysis(**tables | {"background": tables["background"].drop(columns="angle")})
    with pytest.raises(InputError, match="sample 'QCD' has no column 'angle'"):
        anymass.run(analysis)


@pytest.mark.parametrize("event_id", ["event", None])
def test_repeated_data_events_count_once(tables, event_id):
    data = tables["data"]
    clean = anymass.search(make_analysis(**tables, event_id=event_id), unblind=True)
    streams = [pd.concat([data[:3000], data[:40]]), data[2500:]]
    analysis = make_analysis(**tables | {"data": streams}, event_id=event_id)
    overlapping = anymass.search(analysis, model=clean.model, unblind=True)
    assert to_json_value(overlapping.points) == to_json_value(clean.points)
    assert overlapping.duplicate_data_events == 540
    assert "540 data rows repeat" in repr(overlapping)

    # While blind, the count must not depend on signal-like data.
    flat_score = clean.model.flat_score(pd.concat([data[:40], data[2500:3000]]))
    blind = anymass.search(analysis, model=clean.model)
    assert blind.duplicate_data_events == (flat_score <= 0.5).sum()


def test_different_data_events_with_one_id_all_count(tables, run_result):
    data = tables["data"].assign(event=lambda table: table.event // 2)
    result = anymass.search(make_analysis(**tables | {"data": data}), model=run_result.model)
    assert result.duplicate_data_events == 0


def test_apply_scores_tables_and_files_alike(config_path, tables, run_result, tmp_path):
    expected = run_result.model.flat_score(tables["data"])
    sources = [tables["data"], config_path.with_name("data.parquet")]
    result = anymass.apply(run_result.model, sources)
    assert_array_equal(result.to_pandas().flat_score, np.tile(expected, 2))
    assert result.save(tmp_path).row_count == 2 * len(expected)
    assert_array_equal(
        pd.read_parquet(tmp_path / "scored.parquet").flat_score, np.tile(expected, 2)
    )
    with pytest.raises(InputError, match="exists already"):
        result.save(tmp_path / "scored.parquet")


def test_a_saved_config_finds_its_files_from_its_own_directory(config_path, tmp_path):
    with chdir(config_path.parent):
        path = anymass.init(["signal.parquet", "background.parquet"]).save(tmp_path / "configs")
    (relative_path,) = anymass.Analysis.from_yaml(path).samples["signal"].files
    assert (path.parent / relative_path).resolve() == config_path.with_name("signal.parquet")


def test_a_notebook_shows_users_text_as_text(tables):
    name = "<b>constant</b>"
    with_constant = {key: table.assign(**{name: 1.0}) for key, table in tables.items()}
    html = anymass.run(make_analysis(**with_constant, features=["pt_1", name]))._repr_html_()
    assert "&lt;b&gt;constant&lt;/b&gt;" in html
    assert name not in html


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(angle=table.y), "'angle' tells signal from background"),
        (lambda table: table.assign(angle=table.weight), "'angle' follows the weight"),
        (lambda table: table.assign(pt_2=table.pt_2 * 1000.0**table.y), "MeV"),
        (lambda table: pd.concat([table, table[:50].assign(y=0)]), "50 events are in both"),
    ],
)
@pytest.mark.parametrize("estimator", ["MassUnspecificClassifier", "ParameterizedClassifier"])
def test_the_estimators_validate_their_input_as_run_does(tables, estimator, change, message):
    table = change(pd.concat([tables["signal"].assign(y=1), tables["background"].assign(y=0)]))
    classifier = getattr(anymass, estimator)(mass="mass")
    with pytest.raises(InputError, match=message):
        classifier.fit(table[[*FEATURES, "mass"]], table.y, table.weight, table.true_mass)


def test_the_estimator_accepts_a_trusted_feature(tables):
    table = pd.concat([tables["signal"].assign(y=1), tables["background"].assign(y=0)])[::10]
    X = table[["pt_1", "y", "mass"]]
    classifier = anymass.MassUnspecificClassifier("mass", model="bdt", trusted_features=["y"])
    assert classifier.fit(X, table.y).score(X, table.y) > 0.99


def test_every_docstring_example_runs(config_path, run_result, tmp_path):
    """The examples run in a directory with the example analysis and its model."""
    shutil.copytree(config_path.parent, tmp_path, dirs_exist_ok=True)
    run_result.model.save(tmp_path / "model.anymass")
    names = [module.name for module in pkgutil.walk_packages(anymass.__path__, "anymass.")]
    with chdir(tmp_path):
        for name in names:
            if name != "anymass.__main__":
                assert doctest.testmod(import_module(name)).failed == 0, name
    for name in anymass.__all__:
        if name.islower() or name.endswith("Classifier"):
            assert ">>>" in getattr(anymass, name).__doc__, name
