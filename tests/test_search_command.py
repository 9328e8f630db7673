"""`anymass search`: its outputs, its exit status, and when it trains a model."""

import json
import re
import shutil
from contextlib import chdir

import example_analysis
import numpy as np
import pandas as pd
import pytest
import uproot
from click.testing import CliRunner
from commands import get_error_message, run_successfully
from numpy.testing import assert_allclose

import anymass
from anymass import synthetic
from anymass.cli import command_group

CONFIG = (
    example_analysis.CONFIG
    + """\
uncertainties:
  rate: {normalisation: 0.2, samples: QCD}
  reweighting: {up: {weight: 1 + angle / 30}, down: {weight: 1 - angle / 30}}
  energy scale: {up: {define: {pt_2: pt_2 * 1.01}}}
  resolution: {up: {files: {X: smeared.parquet}}}
search: {masses: [1500, 2300, 4700]}
"""
)
DATA_EVENT_COUNT = 20_000


def generate_data(seed):
    rng = np.random.default_rng(seed)
    # The inverse of the distribution function of m⁻⁶ between 1000 and 6000.
    mass = 1000 * (1 - rng.random(DATA_EVENT_COUNT) * (1 - 6.0**-5)) ** -0.2
    return synthetic.events_at(mass, signal=False, rng=rng).assign(
        event=np.arange(DATA_EVENT_COUNT) + 10**7
    )


@pytest.fixture(scope="module")
def search_directory(tmp_path_factory):
    """The samples, their config, and a blind search with its model in out/."""
    directory = tmp_path_factory.mktemp("search")
    signal, background = synthetic.search(60_000, seed=5)
    signal = signal[signal.true_mass.isin([1500, 2300, 4700])]
    signal.to_parquet(directory / "signal.parquet")
    signal.assign(mass=signal["mass"] * 1.01).to_parquet(directory / "smeared.parquet")
    background.assign(weight=background.weight * DATA_EVENT_COUNT / 1e6).to_parquet(
        directory / "background.parquet"
    )
    generate_data(1).to_parquet(directory / "data.parquet")
    (directory / "analysis.yaml").write_text(CONFIG)
    assert "(trained)" in run_successfully(directory, "search", "analysis.yaml", "-o", "out")
    return directory


def read_results(directory):
    return json.loads((directory / "search.json").read_text(encoding="utf-8"))


def invoke_search(directory, config, *arguments, exit_status=0):
    """Run the command in this process on the text `config`, and return its standard output."""
    (directory / "edited.yaml").write_text(config)
    with chdir(directory):
        result = CliRunner().invoke(
            command_group, ["search", "edited.yaml", *arguments], catch_exceptions=False
        )
    assert result.exit_code == exit_status, result.output
    return result.stdout


def set_background(mode, config=CONFIG):
    return config.replace("search: {", f"search: {{background: {mode}, ")


def read_outputs(directory):
    """Return the content of each file but the model. A ROOT file's bytes include a timestamp."""
    outputs = {}
    for path in directory.rglob("*.*"):
        if path.suffix == ".root":
            with uproot.open(path) as file:
                histograms = file.values(filter_classname="TH1D")
                content = [(h.values().tolist(), h.variances().tolist()) for h in histograms]
        elif path.suffix != ".anymass":
            content = path.read_bytes()
        else:
            continue
        outputs[str(path.relative_to(directory))] = content
    return outputs


@pytest.mark.parametrize("mode", ["auto", "sidebands"])
def test_blind_outputs_do_not_depend_on_signal_like_data(search_directory, mode):
    model = anymass.load(search_directory / "out/model.anymass")
    data = pd.read_parquet(search_directory / "data.parquet")
    signal = pd.read_parquet(search_directory / "signal.parquet")[::20]
    signal = signal.assign(event=signal.event + 10**8)[data.columns]
    # The new rows include repeated ones, and masses beyond the simulated range.
    added = pd.concat([signal, signal[:50], signal[-50:].assign(mass=6500.0)])
    changed = pd.concat([data[model.flat_score(data) <= 0.5], added[model.flat_score(added) > 0.5]])
    assert changed.mass.max() == 6500
    changed.to_parquet(search_directory / "changed.parquet")

    reference_directory, config = search_directory / "out", set_background(mode)
    arguments = "--model", "out/model.anymass", "-o"
    if mode != "auto":
        invoke_search(search_directory, config, *arguments, mode)
        reference_directory = search_directory / mode
    config = config.replace("data.parquet", "changed.parquet")
    assert "(reused)" in invoke_search(search_directory, config, *arguments, f"changed_{mode}")
    result = read_results(reference_directory)
    assert [check["verdict"] for check in result["checks"]] == ["passed"]
    assert [point["mass"] for point in result["points"]] == [1500, 2300, 4700]
    expected, actual = map(
        read_outputs, (reference_directory, search_directory / f"changed_{mode}")
    )
    assert actual.keys() == expected.keys()
    assert [name for name in expected if actual[name] != expected[name]] == []


def test_unblinded_counts_and_shifted_yields_are_those_of_the_files(search_directory):
    arguments = "--model", "out/model.anymass", "--unblind", "-o", "unblinded"
    invoke_search(search_directory, set_background("simulation"), *arguments)
    result = read_results(search_directory / "unblinded")
    model = anymass.load(search_directory / "out/model.anymass")
    point = result["points"][1]
    assert [check["verdict"] for check in result["checks"][:3]] == ["passed"] * 3
    assert result["goodness_of_fit"]["verdict"] == "passed"
    assert result["global_p_value"] > 0.01
    assert result["scan"]["excess"]["global_p_value"] > 0.01
    limit = point["limit"]
    assert limit["band"][0] / 1.5 < limit["observed"] < limit["band"][4] * 1.5

    def fill_bins(category, events, weights=1):
        flat_score = model.flat_score(events)
        is_selected = (category["low"] < flat_score) & (flat_score <= category["high"])
        mass = events["mass"].astype("f4")
        return np.histogram(mass, category["edges"], weights=is_selected * weights)[0]

    data = pd.read_parquet(search_directory / "data.parquet")
    for category in point["categories"]:
        assert category["observed"] == fill_bins(category, data).tolist()

    # The templates of a well-populated category are the histograms of the shifted events.
    spec = json.loads((search_directory / "unblinded/workspaces/2300/workspace.json").read_text())
    (channel,) = (channel for channel in spec["channels"] if channel["name"] == "category1")
    modifiers = {(m["name"], m["type"]): m["data"] for m in channel["samples"][-1]["modifiers"]}
    events, category = (
        pd.read_parquet(search_directory / "background.parquet"),
        point["categories"][1],
    )
    for name, expected in [
        (
            "energy_scale",
            fill_bins(category, events.assign(pt_2=events.pt_2 * 1.01), events.weight),
        ),
        ("reweighting", fill_bins(category, events, events.weight * (1 + events.angle / 30))),
    ]:
        shape, factor = modifiers[name, "histosys"]["hi_data"], modifiers[name, "normsys"]["hi"]
        assert_allclose(np.multiply(shape, factor), expected, rtol=1e-6)
    assert ("resolution", "histosys") not in modifiers


ONE_MASS_CONFIG = CONFIG.replace("[1500, 2300, 4700]", "2300")


def test_poor_fit_of_the_simulation_is_a_failure_and_not_an_excess(search_directory):
    model, extra = anymass.load(search_directory / "out/model.anymass"), generate_data(7)
    extra = extra.assign(event=extra.event + 10**7)[::2]
    data = pd.read_parquet(search_directory / "data.parquet")
    data = pd.concat([data, extra[model.flat_score(extra) > 0.9]])
    data.to_parquet(search_directory / "surplus.parquet")
    config = set_background("simulation", ONE_MASS_CONFIG).replace("data.par", "surplus.par")
    arguments = "--model", "out/model.anymass", "--unblind", "-o", "poor_fit"
    output = invoke_search(search_directory, config, *arguments, exit_status=3)
    assert "The search has failed the goodness of fit" in output
    directory = search_directory / "poor_fit"
    result, page = read_results(directory), (directory / "search.html").read_text(encoding="utf-8")
    assert result["failures"] == ["the goodness of fit"]
    assert result["global_significance"] is None
    assert "The search has failed" in page
    assert "globally" not in output + page
    assert (directory / "plots/search_scan.pdf").exists()
    assert len(list(directory.glob("workspaces/2300/*"))) == 3


def test_signal_like_data_beyond_the_simulation_fail_the_search(search_directory):
    model = anymass.load(search_directory / "out/model.anymass")
    outside = synthetic.events_at(np.full(30, 6500.0), signal=True, rng=np.random.default_rng(0))
    data = pd.read_parquet(search_directory / "data.parquet")
    data = pd.concat([data, outside.assign(event=np.arange(30) + 10**8)])
    data.to_parquet(search_directory / "outside.parquet")
    config_path = search_directory / "outside.yaml"
    config_path.write_text(ONE_MASS_CONFIG.replace("data.parquet", "outside.parquet"))
    result = anymass.search(config_path, model=model, unblind=True)
    mass = pd.read_parquet(search_directory / "background.parquet").mass
    assert result.outside_data_events == (~data.mass.between(mass.min(), mass.max())).sum()
    assert result.failures == ["the check of the data beyond the mass range"]
    assert result.make_summary().has_failed


def test_a_new_search_leaves_nothing_of_the_old_one_but_the_users_files(search_directory):
    directory = shutil.copytree(search_directory / "out", search_directory / "again")
    shutil.copytree(directory / "workspaces/1500", directory / "workspaces/1500 edited")
    (directory / "workspaces/4700/limits.txt").write_text("mine")
    assert (directory / "plots/search_checks.png").exists()
    config = re.sub(r"  observed:.*\n", "", ONE_MASS_CONFIG)
    assert "(reused)" in invoke_search(search_directory, config, "-o", "again")
    assert {path.name: len(list(path.iterdir())) for path in directory.glob("workspaces/*")} == {
        "1500 edited": 3,
        "2300": 3,
        "4700": 1,
    }
    plot_names = {path.stem for path in directory.glob("plots/*")}
    assert plot_names == {"search_limits", "search_significance"}


def test_a_strongly_mismodelled_feature_keeps_the_search_blind(search_directory):
    data = generate_data(2)
    data.assign(jet_mass=data.jet_mass * 1.5).to_parquet(search_directory / "shifted.parquet")
    config = CONFIG.replace("data.parquet", "shifted.parquet")
    (search_directory / "shifted.yaml").write_text(config)
    assert "check of the flat score fails" in get_error_message(
        search_directory, "search", "shifted.yaml", "--unblind", "-o", "out"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", angle]", "]", "trained with other features"),
        ("model: bdt", "use_mass: false", "trained with other features"),
        ("event_id: event\n", "", "shifted samples need an event_id"),
        ("samples: QCD}", "samples: qcd}", "did you mean 'QCD'"),
        ("{pt_2: pt_2", "{pt2: pt_2", "defines 'pt2', which no sample uses"),
        ("files: data.parquet", "files: smeared.parquet, define: {mass: mass * 1000}", "MeV"),
    ],
)
def test_an_invalid_config_raises_an_error_that_names_it(search_directory, old, new, message):
    (config_path := search_directory / "invalid.yaml").write_text(CONFIG.replace(old, new))
    with pytest.raises(anymass.InputError, match=message):
        anymass.search(config_path, model=search_directory / "out/model.anymass")
