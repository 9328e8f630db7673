"""`anymass run`, `apply` and `demo`, as subprocesses."""

import json
import signal
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import uproot
from commands import COMMAND, get_error_message, run_successfully
from conftest import INPUTS, fit_classifier
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

import anymass
from anymass import synthetic

SPECIAL_NAME = "<b>$\\bad{$ & 'x'"
FLAGS = {
    "--signal": "signal.parquet",
    "--background": "background.parquet",
    "--mass": "mass",
    "--features": ",".join(synthetic.FEATURES),
    "--weight": "weight",
    "--true-mass": "true_mass",
    "--event-id": "event",
    "-o": "out",
}


def make_flags(**overrides):
    flags = FLAGS | {f"--{key}": value for key, value in overrides.items()}
    return [argument for pair in flags.items() for argument in pair]


def write_samples(directory, events):
    events[events.y == 1].to_parquet(directory / "signal.parquet", index=False)
    events[events.y == 0].drop(columns="true_mass").to_parquet(directory / "background.parquet")


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, events):
    """A directory with the samples, and the output of `anymass run` in out/."""
    directory = tmp_path_factory.mktemp("run")
    write_samples(directory, events)
    run_successfully(directory, "run", *make_flags())
    return directory


class ParsedReport(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_run_then_apply_gives_the_estimators_scores(run_directory, events, classifier):
    run_successfully(
        run_directory,
        "apply",
        "out/model.anymass",
        "signal.parquet",
        "back*",
        "-o",
        "new/scored.parquet",
    )
    scored = pd.read_parquet(run_directory / "new/scored.parquet")
    assert set(scored) == {*INPUTS, "weight", "true_mass", "score", "flat_score"}
    pd.testing.assert_frame_equal(scored[[*INPUTS, "true_mass"]], events[[*INPUTS, "true_mass"]])
    assert_array_equal(scored.score, classifier.predict_proba(events)[:, 1])
    assert_array_equal(scored.flat_score, classifier.flat_score(events))


def test_results_match_an_independent_calculation(run_directory, events, classifier):
    results = json.loads((run_directory / "out/results.json").read_text(encoding="utf-8"))
    assert [test["verdict"] for test in results["closure"]] == ["passed", "passed"]
    background = results["samples"][1]
    assert background["events"] == 10_000
    assert background["total_yield"]["value"] == pytest.approx(1e6)
    assert results["features"]["ranked"][-1]["name"] == "angle"  # This feature is pure noise.

    window = results["by_true_mass"][3]
    is_mass_point = events.true_mass == window["mass"]
    mass = events["mass"].astype("f4")
    in_window = events[
        (is_mass_point | (events.y == 0)) & mass.between(window["low"], window["high"])
    ]
    expected_auc = roc_auc_score(
        in_window.y, classifier.predict_proba(in_window)[:, 1], sample_weight=in_window.weight
    )
    assert window["auc"]["value"] == pytest.approx(expected_auc)
    expected_efficiency = classifier.select(events[is_mass_point], 0.01).mean()
    assert window["signal_efficiency"][1]["value"] == pytest.approx(expected_efficiency)


def test_the_report_is_self_contained_and_starts_with_the_verdicts(run_directory):
    page = ParsedReport(run_directory / "out/report.html")
    assert [link for link in page.links if not link.startswith("data:")] == []
    assert page.text.index("1% of the background: passed") < page.text.index("Samples")
    plots = sorted((run_directory / "out/plots").glob("*.png"))
    assert len(plots) == 8
    assert sum(link.startswith("data:image/png") for link in page.links) == len(plots)
    for plot in plots:
        assert plot.with_suffix(".pdf").read_bytes()[:4] == b"%PDF", plot


def test_run_accepts_data_special_characters_and_too_few_events_for_closure(tmp_path, small):
    events = small.sample(400, random_state=0).rename(
        columns={"angle": SPECIAL_NAME, "mass": "$m^$"}
    )
    events.iloc[:7, events.columns.get_loc("$m^$")] = -999
    (tmp_path / "in").mkdir()
    write_samples(tmp_path / "in", events)
    events[:33].drop(columns="weight").to_csv(tmp_path / "in/data.csv")
    samples = {
        SPECIAL_NAME: {"kind": "signal", "files": "signal.parquet"},
        "b": {"kind": "background", "files": "background.parquet"},
        "observed": {"kind": "data", "files": "data.csv"},
    }
    config = {
        "mass": "$m^$",
        "features": ["pt_1", SPECIAL_NAME],
        "weight": "weight",
        "samples": samples,
    }
    (tmp_path / "in/analysis.yaml").write_text(json.dumps(config))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("user file")

    stdout = run_successfully(
        tmp_path, "run", "in/analysis.yaml", "--missing", -999, "--model", "bdt", "-o", "out"
    )
    assert stdout.count("not testable") == 2
    assert "7 events have no mass" in stdout
    page = ParsedReport(tmp_path / "out/report.html")
    assert "b" not in page.tags
    assert SPECIAL_NAME in page.text
    results = json.loads((tmp_path / "out/results.json").read_text(encoding="utf-8"))
    assert [sample["kind"] for sample in results["samples"]] == ["signal", "background"]
    assert (tmp_path / "out/notes.txt").read_text() == "user file"


def test_apply_streams_root_by_name_and_writes_the_hashed_id(tmp_path, small, fresh):
    classifier = fit_classifier(small, INPUTS[:-1], model="bdt")
    classifier.save(tmp_path / "model.anymass")
    events = fresh.assign(mass=fresh["mass"].where(fresh.index % 100 > 0))  # More than one batch.
    with uproot.recreate(tmp_path / "events.root") as file:
        file.mktree("events", {name: events[name].to_numpy() for name in ["y", *INPUTS[::-1]]})
    run_successfully(
        tmp_path, "apply", "model.anymass", "events.root", "--keep", "ev*", "-o", "scored.parquet"
    )
    scored = pd.read_parquet(tmp_path / "scored.parquet")
    assert list(scored) == [*INPUTS[::-1], "score", "flat_score", "event_id"]
    assert_array_equal(scored.event, events.event)
    assert_array_equal(scored.flat_score, classifier.flat_score(events))
    assert scored.event_id.dtype == np.uint64
    assert scored.event_id.nunique() == len(scored)


def test_apply_preserves_dtypes_when_the_first_csv_is_empty(tmp_path, small):
    events = small.assign(angle=small.angle > 1)
    classifier = fit_classifier(events, model="bdt")
    classifier.save(tmp_path / "model.anymass")
    events[:0].to_csv(tmp_path / "a.csv", index=False)
    events.to_csv(tmp_path / "b.csv", index=False)
    run_successfully(
        tmp_path, "apply", "model.anymass", "*.csv", "--keep", "y", "-o", "scored.parquet"
    )
    scored = pd.read_parquet(tmp_path / "scored.parquet")
    assert (scored.angle.dtype, scored.event.dtype, scored.y.dtype) == (bool, np.int64, np.int64)
    assert_array_equal(scored.flat_score, classifier.flat_score(events))


def test_demo_writes_a_model_that_scores_its_events(tmp_path):
    assert "failed" not in run_successfully(tmp_path, "demo", "-o", "demo")
    model = anymass.load(tmp_path / "demo/model.anymass")
    signal, background = map(pd.read_parquet, sorted(tmp_path.glob("demo/events/*.parquet"))[::-1])
    assert len(signal) + len(background) == pytest.approx(110_000, rel=0.02)
    efficiency = np.average(model.select(background, 0.1), weights=background.weight)
    assert efficiency == pytest.approx(0.1, abs=0.015)
    assert model.select(signal, 0.1).mean() > 0.5


@pytest.mark.parametrize(
    ("transform", "arguments", "message"),
    [
        (None, make_flags(signal="nothing.root"), "There is no file nothing.root"),
        (
            None,
            make_flags(mass="Mass"),
            "signal.parquet has no column 'Mass'; did you mean 'mass'?",
        ),
        (None, ["absent.yaml", "-o", "out"], "no config file absent.yaml"),
        (None, ["--signal", "a.root", "-o", "out"], "needs --background and --mass"),
        (None, [*make_flags(), "-o", "signal.parquet/out"], "Nothing can be written in"),
        (None, ["more.root", *make_flags()], "put a glob in quotes"),
        (lambda e: e[e.y == 0], make_flags(), "only one class"),
        (lambda e: e.assign(mass=e["mass"] * 10**e.y), make_flags(), "overlap in mass"),
        (
            lambda e: e.assign(weight=e.weight * (1 - 2 * e.y)),
            make_flags(),
            "negative total weight",
        ),
        (lambda e: e[::50], make_flags(), "Too few events"),
        (lambda e: e.assign(weight=np.nan), make_flags(), "'weight' of signal.parquet has missing"),
    ],
)
def test_run_reports_invalid_input_and_writes_nothing(
    tmp_path, small, transform, arguments, message
):
    write_samples(tmp_path, transform(small) if transform else small)
    assert message in get_error_message(tmp_path, "run", *arguments)


def test_apply_reports_invalid_input_and_writes_nothing(tmp_path, small, classifier):
    write_samples(tmp_path, small)
    classifier.save(model := tmp_path / "model.anymass")
    (tmp_path / "truncated.anymass").write_bytes(model.read_bytes()[:5000])
    small.drop(columns="pt_2").to_parquet(tmp_path / "no_pt_2.parquet")
    small.assign(score=1).to_parquet(tmp_path / "scored.parquet")
    # Non-integer ids are detected only after the preceding file has been scored and written.
    small.assign(event=small.event + (small.index > 5) / 2).to_parquet(
        tmp_path / "float_ids.parquet"
    )
    output = ["-o", "out.parquet"]
    for arguments, message in [
        (["truncated.anymass", "signal.parquet", *output], "truncated.anymass is damaged"),
        (["absent.anymass", "signal.parquet", *output], "no model file"),
        ([model, "no_pt_2.parquet", *output], "no_pt_2.parquet has no column 'pt_2'"),
        (
            [model, "signal.parquet", "float_ids.parquet", *output],
            "float_ids.parquet cannot be the event id",
        ),
        ([model, "scored.parquet", "--keep", "*", *output], "already has a column 'score'"),
        ([model, "signal.parquet", "-o", "scored.parquet"], "exists already"),
        ([model, "s*.parquet", "-o", "./signal.parquet", "--replace"], "is one of the inputs"),
    ]:
        assert message in get_error_message(tmp_path, "apply", *arguments)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_leaves_the_previous_output_unchanged(run_directory, signal_number):
    def read_outputs():
        return {path: path.read_bytes() for path in (run_directory / "out").glob("[!.]*.*")}

    previous_outputs = read_outputs()
    arguments = [*COMMAND, "run", *make_flags(model="bdt")]
    with subprocess.Popen(
        arguments, cwd=run_directory, stderr=subprocess.PIPE, text=True
    ) as process:
        # At this message, the new output is partly written to its temporary directory.
        assert "Plotting...\n" in process.stderr
        process.send_signal(signal_number)
    assert process.returncode != 0
    assert len(previous_outputs) == 3
    assert read_outputs() == previous_outputs
    if signal_number == signal.SIGTERM:
        assert list((run_directory / "out").glob(".*")) == []


def test_sigterm_that_arrives_in_a_finalizer_still_exits():
    program = """
import signal, time, weakref
from anymass.cli.termination import exit_on_sigterm
exit_on_sigterm()
reference = weakref.ref(set(), lambda _: signal.raise_signal(signal.SIGTERM))
for _ in range(1000):
    time.sleep(0.01)
"""
    assert subprocess.run([COMMAND[0], "-c", program]).returncode == 128 + signal.SIGTERM


def test_the_version_option_prints_the_package_version(tmp_path):
    assert run_successfully(tmp_path, "--version") == f"anymass, version {anymass.__version__}\n"
