"""The outputs in ROOT, coffea and Chromium, and the package in new environments.

ROOT and coffea are installed in environments of their own, without anymass.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import uproot
from commands import run_successfully
from conftest import INPUTS, fit_classifier
from numpy.testing import assert_allclose
from platformdirs import user_cache_path
from test_docs import run_tutorial
from test_expressions import evaluate_expression, make_jagged_events
from test_tables import read_table

pytestmark = pytest.mark.tools

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
UV = sys.executable, "-m", "uv"
RDATAFRAME_EXPRESSIONS = [
    "!nJet",
    "!nJet + 1",
    "nJet && MET_pt > 30",
    "nJet & 1 || !(nMuon - 1)",
    "(nJet & 2) == 2",
    "nJet << 2 | nMuon",
    "-MET_pt * 2 + 7 % (nMuon + 1)",
    "nJet > 1 ? Jet_pt[1] : nJet ? Jet_pt[0] : -1.5f",
    "nJet > 0 && Jet_pt[0] > 30",
    "nJet == 0 || TMath::Abs(Jet_eta[0]) < 1 && MET_pt > 20",
    "Sum(Jet_pt > 30 && abs(Jet_eta) < 2.4)",
    "Sum(Jet_pt[Jet_pt > 25 || !(Jet_jetId & 2)])",
    "Any(Muon_tightId && Muon_pt > 20) + 2 * All(Jet_pt > 15)",
    "Jet_pt[Jet_pt > 30].size()",
    "Jet_pt.at(2, -9.f)",
    "nJet ? Jet_eta[ArgMax(Jet_pt)] + Min(Jet_pt) + Mean(Jet_pt) : 0",
    "nJet > 1 ? Take(Jet_eta, Reverse(Argsort(Jet_pt)))[1] : 0",
    "Sum(Concatenate(Jet_pt, Muon_pt))",
    "nJet > 1 ? ROOT::VecOps::DeltaPhi(Jet_phi[0], Jet_phi[1]) : 0",
    "nJet > 1 ? ROOT::VecOps::DeltaR(Jet_eta[0], Jet_eta[1], Jet_phi[0], Jet_phi[1]) : 0",
    "nJet > 1 ? InvariantMass(Jet_pt, Jet_eta, Jet_phi, Jet_mass) : 0",
    "nJet ? ROOT::Math::PtEtaPhiMVector(Jet_pt[0], Jet_eta[0], Jet_phi[0], Jet_mass[0]).Pz() : 0",
    "std::max(1.0 * nJet, sqrt(MET_pt) / TMath::Pi()) + pow(MET_pt, 0.5) * TMath::Log10(2)",
]
DRAW_EXPRESSIONS = [
    "Sum$(Jet_pt * (Jet_pt > 30))",
    "Length$(Jet_pt)",
    "Alt$(Jet_pt[1], -1)",
    "nJet / 2",
    "!nMuon",
]
# A column, the step between the rows that are changed, and their new value.
EDGE_VALUES = ("pt_2", 9, np.nan), ("jet_mass", 11, -999), ("angle", 13, 0), ("mass", 50, np.nan)
ROOT_SCRIPT = """
import json, sys, ROOT
path, rdataframe_expressions, draw_expressions = sys.argv[1], *json.load(sys.stdin)
frame = ROOT.RDataFrame("Events", path)
names = [f"x{index}" for index in range(len(rdataframe_expressions))]
for name, expression in zip(names, rdataframe_expressions):
    frame = frame.Define(name, f"double({expression})")
columns = frame.AsNumpy(names)
results = [columns[name].tolist() for name in names]
file = ROOT.TFile(path)
for expression in draw_expressions:
    row_count = (tree := file["Events"]).Draw(expression, "", "goff")
    results.append([tree.GetV1()[row] for row in range(row_count)])
print(json.dumps(results))
"""


def run_program(*arguments, **options):
    """Return the standard output of a program that must succeed."""
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def ensure_installed(name, *steps):
    """Return the cache directory `name`, after running `steps` if it is not yet complete.

    Each step is a list of arguments, in which `{}` is replaced by the directory.
    """
    directory = user_cache_path("anymass", ensure_exists=True) / name
    if not (directory / "complete").exists():
        shutil.rmtree(directory, ignore_errors=True)
        for step in steps:
            run_program(*(argument.format(directory) for argument in step))
        (directory / "complete").touch()
    return directory


def run_in_root_environment(*arguments, **options):
    packages = "root_base=6", "onnxruntime-cpp", "nlohmann_json", "cxx-compiler"
    create = "micromamba create --yes --prefix {} --override-channels --channel conda-forge"
    prefix = ensure_installed("test-root", [*create.split(), *packages])
    return run_program("micromamba", "run", "--prefix", prefix, *arguments, **options)


@pytest.fixture(scope="module")
def coffea_python():
    steps = (
        [sys.executable, "-m", "venv", "{}"],
        ["{}/bin/pip", "install", "coffea>=2025.7", "onnxruntime"],
    )
    return ensure_installed("test-coffea", *steps) / "bin/python"


def compare_with_root(path):
    """Return each expression's values for the events in `path`, from anymass and from ROOT."""
    events = uproot.open(path)["Events"].arrays(filter_name=["n[JM]*", "Jet_*", "Muon_*", "MET_pt"])
    request = json.dumps([RDATAFRAME_EXPRESSIONS, DRAW_EXPRESSIONS])
    results = json.loads(run_in_root_environment("python", "-c", ROOT_SCRIPT, path, input=request))
    return {
        expression: (evaluate_expression(expression, events), expected)
        for expression, expected in zip(
            RDATAFRAME_EXPRESSIONS + DRAW_EXPRESSIONS, results, strict=True
        )
    }


def test_expressions_in_root_syntax_give_the_same_values_as_root(tmp_path):
    events = make_jagged_events()
    with uproot.recreate(tmp_path / "events.root") as file:
        file.mktree("Events", {name: events[name] for name in events.fields})
    for expression, (actual, expected) in compare_with_root(tmp_path / "events.root").items():
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, err_msg=expression)


def test_a_tree_with_no_branches_has_no_events(tmp_path):
    script = "import ROOT; f = ROOT.TFile('none.root', 'new'); t = ROOT.TTree('t', ''); f.Write()"
    run_in_root_environment("python", "-c", script, cwd=tmp_path)
    assert read_table(tmp_path / "none.root").shape == (0, 3)


@pytest.fixture(scope="module")
def model_directories(tmp_path_factory, small, events):
    """Directories for a model with event ids and one without, each exported and applied."""
    edge_cases = events[::7].assign(event=lambda e: e.event.astype("u8") + np.uint64(2**63))
    training_events = small.copy()
    for table in training_events, edge_cases:
        for name, step, value in EDGE_VALUES:
            table.loc[table.index[::step], name] = value
    directories = []
    for inputs, settings in (INPUTS, {}), (INPUTS[:-1], {"missing": -999, "use_mass": False}):
        directories.append(directory := tmp_path_factory.mktemp("example"))
        fit_classifier(training_events, inputs, **settings).save(directory / "model.anymass")
        with uproot.recreate(directory / "events.root") as file:
            file.mktree("events", {name: edge_cases[name].to_numpy() for name in INPUTS})
        run_successfully(directory, "export", "model.anymass", "--to", "onnx", "-o", "model.onnx")
        run_successfully(directory, "apply", "model.anymass", "events.root", "-o", "applied.root")
    return directories


def read_scores(path):
    return uproot.open(path)["anymass"].arrays(library="np")


def assert_scores_match_apply(actual, directory):
    expected = read_scores(directory / "applied.root")
    assert_allclose(actual["score"], expected["score"], rtol=0, atol=1e-5)
    assert_allclose(actual["flat_score"], expected["flat_score"], rtol=0, atol=1e-4)


def test_the_cpp_example_gives_the_scores_of_apply(model_directories, tmp_path):
    build_command = (
        (EXAMPLES_DIRECTORY / "score.cpp").read_text().splitlines()[2].removeprefix("//")
    )
    shutil.copy(EXAMPLES_DIRECTORY / "score.cpp", tmp_path)
    run_in_root_environment("bash", "-c", build_command, cwd=tmp_path)
    arguments = "model.onnx", "events.root", "events", "cpp.root"
    for directory in model_directories:
        run_in_root_environment(tmp_path / "score", *arguments, cwd=directory)
        assert_scores_match_apply(read_scores(directory / "cpp.root"), directory)


def test_the_coffea_example_gives_the_scores_of_apply(coffea_python, model_directories):
    arguments = "model.onnx", "events.root", "events", "out.npz"
    for directory in model_directories:
        run_program(
            coffea_python, EXAMPLES_DIRECTORY / "coffea_processor.py", *arguments, cwd=directory
        )
        assert_scores_match_apply(np.load(directory / "out.npz"), directory)


def test_root_reads_the_output_of_apply_as_a_friend_tree(model_directories):
    directory = model_directories[0]
    script = (
        "import ROOT; f = ROOT.TFile('events.root'); t = f['events']; "
        "t.AddFriend('anymass', 'applied.root'); "
        "print(t.GetEntries('flat_score > 0.9 && angle > 1'))"
    )
    scored = read_scores(directory / "applied.root")
    expected_count = ((scored["flat_score"] > 0.9) & (scored["angle"] > 1)).sum()
    assert int(run_in_root_environment("python", "-c", script, cwd=directory)) == expected_count


def test_every_page_escapes_names_and_makes_no_requests(tmp_path, events):
    from playwright.sync_api import sync_playwright

    markup = """=<img src="x" onerror="throw 1"></title><script>throw 2</script> $\\bad{$ 'q'"""
    table = events.rename(columns={"angle": markup, "mass": f"m{markup}"}).assign(
        weight=events.weight / 100
    )
    table.to_parquet(tmp_path / "all.parquet")
    samples = {
        f"s{markup}": {"kind": "signal", "files": "all.parquet", "selection": "true_mass == 2300"},
        markup: {"kind": "background", "files": "all.parquet", "selection": "y == 0"},
    }
    config = {
        "mass": f"m{markup}",
        "features": ["pt_1", markup],
        "weight": "weight",
        "model": "bdt",
    }
    config |= {"samples": samples, "uncertainties": {markup: {"normalisation": 0.1}}}
    (tmp_path / "a.yaml").write_text(json.dumps(config))
    for arguments in ["run"], ["search"], ["compare", "--methods", "cuts"]:
        run_successfully(tmp_path, *arguments, "a.yaml", "-o", "out")
    run_successfully(
        tmp_path, "flatten", "all.parquet", "--score", markup, "--mass", f"m{markup}", "-o", "out"
    )
    [card] = tmp_path.glob("out/workspaces/*/datacard.txt")
    assert set("<>='\"\\") & set(card.read_text()) == set()

    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for name, plot_count in {"report": 8, "search": 2, "compare": 3, "flatten": 1}.items():
            page, log = browser.new_page(), []
            for kind in "pageerror", "console", "request":
                page.on(kind, lambda event, log=log: log.append(getattr(event, "url", str(event))))
            page.goto(url := (tmp_path / f"out/{name}.html").as_uri())
            assert [entry for entry in log if not entry.startswith("data:")] == [url]
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert len(widths) == plot_count
            assert min(widths) > 1000
            if name != "compare":
                assert markup in page.inner_text("body")
        browser.close()


@pytest.fixture(scope="module")
def package_sources(tmp_path_factory):
    """A wheel and a git URL of the working tree, including its uncommitted changes."""
    checkout, repository = Path(__file__).parents[1], tmp_path_factory.mktemp("repository")
    names = run_program(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=checkout
    ).splitlines()
    for name in names:
        if (checkout / name).exists():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkout / name, repository / name)
    author = "-c", "user.name=test", "-c", "user.email="
    for arguments in ["init"], ["add", "."], [*author, "commit", "-m", "Add all files"]:
        run_program("git", *arguments, cwd=repository)
    wheel_directory = tmp_path_factory.mktemp("wheel")
    run_program(*UV, "build", "--wheel", "--out-dir", wheel_directory, repository)
    [wheel] = wheel_directory.glob("*.whl")
    return {"wheel": wheel.as_uri(), "git": f"git+{repository.as_uri()}"}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("python_version", ["3.14", "3.15"])
def test_the_package_installs_from_wheels_and_runs_the_demo(
    package_sources, python_version, source, tmp_path, monkeypatch
):
    environment = tmp_path / "environment"
    run_program(*UV, "venv", "--python", f"python{python_version}", environment, cwd=tmp_path)
    assert run_program(environment / "bin/python", "-V").startswith(f"Python {python_version}.")
    options = ["--python", environment, "--only-binary", ":all:"]
    if source == "git":
        # The package itself is built from the repository, and needs no compiler.
        options += ["--no-binary", "anymass"]
    run_program(*UV, "pip", "install", *options, f"anymass @ {package_sources[source]}")
    # PYTHONPATH could make the environment import the checkout instead of the installed package.
    monkeypatch.delenv("PYTHONPATH", raising=False)
    stdout = run_program(environment / "bin/anymass", "demo", "-o", "demo", cwd=tmp_path)
    assert "failed" not in stdout
    assert (tmp_path / "demo/model.anymass").exists()
    if (python_version, source) == ("3.15", "wheel"):
        run_tutorial(tmp_path, environment / "bin")
