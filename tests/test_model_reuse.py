"""When a search reuses a model, and that a new model never sits beside old results."""

import shutil

import pytest
from click.testing import CliRunner
from example_analysis import CONFIG, make_tables, write_analysis

import anymass
from anymass import synthetic
from anymass.cli import command_group


@pytest.fixture(scope="module")
def tables():
    return make_tables()


def make_analysis(tables, cross_section=1.0, **settings):
    normalisation = {"cross_section": 1.0, "sum_of_weights": 3.0}
    samples = {
        "X": {"kind": "signal", "files": tables["signal"], "true_mass": "true_mass"}
        | normalisation
        | {"cross_section": cross_section},
        "QCD": {"kind": "background", "files": tables["background"]} | normalisation,
        "observed": {"kind": "data", "files": tables["data"]},
    }
    defaults = {"features": synthetic.FEATURES, "luminosity": 3.0, "search": {"masses": [1900]}}
    return anymass.Analysis(
        mass="mass",
        weight="weight",
        event_id="event",
        model="bdt",
        samples=samples,
        **defaults | settings,
    )


@pytest.fixture(scope="module")
def run_result(tables):
    return anymass.run(make_analysis(tables))


@pytest.fixture(scope="module")
def run_directory(run_result, tmp_path_factory):
    run_result.save(directory := tmp_path_factory.mktemp("run"))
    return directory


def test_model_is_reused_if_only_normalisations_data_or_row_order_change(tables, run_result):
    changed = tables | {"data": tables["data"][::2], "background": tables["background"][::-1]}
    analysis = make_analysis(changed, cross_section=0.37, luminosity=1.39)
    result = anymass.search(analysis, model=run_result.model, retrain=True)
    assert result.model is run_result.model
    assert [note for note in result.notes if "The model" in note] == []


@pytest.mark.parametrize(
    ("sample", "change", "settings", "reason"),
    [
        ("background", lambda t: t[1:], {}, "the sample 'QCD' has changed"),
        ("background", lambda t: t.assign(weight=t.weight * t.mass**0.1), {}, "'QCD' has changed"),
        ("signal", lambda t: t.assign(pt_2=t.pt_2 * 1.001), {}, "the sample 'X' has changed"),
        ("signal", lambda t: t, {"seed": 7}, "the training settings"),
    ],
)
def test_given_model_is_kept_with_a_note_that_names_the_change(
    tables, run_result, sample, change, settings, reason
):
    analysis = make_analysis(tables | {sample: change(tables[sample])}, **settings)
    result = anymass.search(analysis, model=run_result.model)
    assert result.model is run_result.model
    assert reason in result.notes[0]
    assert result.failures == []


def test_given_model_is_closure_tested_on_the_current_samples(tables, run_result):
    # In one mass window, the new background has the features of the signal.
    background = tables["background"].copy()
    rows = background.index[background.mass.between(1800, 2000)][::4]
    signal = tables["signal"].query("true_mass == 1900")[: len(rows)]
    features = list(synthetic.FEATURES)
    background.loc[rows, features] = 1.001 * signal[features].to_numpy()
    analysis = make_analysis(tables | {"background": background})
    result = anymass.search(analysis, model=run_result.model, unblind=True)
    assert "the closure test" in result.failures
    assert result.blind
    assert result.notes[0] == "The search stays blind, because the model fails the closure test."


@pytest.mark.parametrize("is_model_deleted", [False, True])
def test_command_trains_for_changed_samples_and_removes_the_old_report(
    tables, run_directory, tmp_path, is_model_deleted
):
    config_path, output_directory = write_analysis(tmp_path), tmp_path / "out"
    config_path.write_text(CONFIG + "search: {masses: 1900}\n")
    tables["background"][100:].to_parquet(tmp_path / "background.parquet")
    shutil.copytree(run_directory, output_directory)
    (output_directory / "notes.txt").write_text("mine")
    if is_model_deleted:
        (output_directory / "model.anymass").unlink()
    arguments = ["search", str(config_path), "-o", str(output_directory)]
    output = CliRunner().invoke(command_group, arguments, catch_exceptions=False).stdout
    assert "(trained)" in output
    if not is_model_deleted:
        assert "The model was trained again, because the sample 'QCD' has changed." in output
    names = {path.name for path in output_directory.iterdir()}
    assert names == {
        "model.anymass",
        "notes.txt",
        "plots",
        "search.html",
        "search.json",
        "workspaces",
    }
    plot_paths = (output_directory / "plots").iterdir()
    assert [path.name for path in plot_paths if not path.name.startswith("search_")] == []


def test_search_keeps_the_report_of_its_own_model_and_a_new_run_removes_the_search(
    tables, run_result, run_directory, tmp_path
):
    shutil.copytree(run_directory, tmp_path, dirs_exist_ok=True)
    anymass.search(make_analysis(tables), model=run_result.model).save(tmp_path)
    assert (tmp_path / "report.html").exists()
    anymass.run(make_analysis(tables, seed=7)).save(tmp_path)
    assert [*tmp_path.rglob("search*"), *tmp_path.glob("workspaces/*")] == []


def test_first_search_keeps_a_users_files_that_have_the_names_of_a_report(tables, tmp_path):
    for name in "report.html", "results.json":
        (tmp_path / name).write_text("mine")
    anymass.search(make_analysis(tables)).save(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert (tmp_path / "results.json").read_text() == "mine"
