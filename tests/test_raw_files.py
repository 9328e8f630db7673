"""From raw ntuples through `init`, `run` and `apply`."""

import json
import os
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import awkward as ak
import jsonschema
import numpy as np
import pandas as pd
import pytest
import uproot
from commands import get_error_message, run_successfully
from numpy.testing import assert_array_equal

import anymass
from anymass.config.yaml_file import read_yaml

SCHEMA_PATH = Path(__file__).parents[1] / "docs/analysis.schema.json"
CONFIG = """\
define:
  good: Jet_pt[Jet_pt > 150]
  m: mjj / 1000
preselection: len(good) >= 1 && !veto
mass: m
features: ["good[0]", "good[1]", sqrt(jet_mass)]
weight: [weight, 2]
event_id: [run, event]
model: bdt
samples:
  X: {kind: signal, files: "all.root:dir/tree", selection: y == 1, true_mass: true_mass}
  QCD: {kind: background, files: [all.root, empty.root], selection: not y}
"""


def write_ntuple(path, events):
    branches = {name: events[name].to_numpy() for name in ("jet_mass", "weight", "true_mass", "y")}
    branches |= {
        "mjj": events["mass"].to_numpy() * 1000,
        "veto": (events.angle > 3).to_numpy("i4") * 2,
    }
    branches |= {
        "run": events.event.to_numpy("u4") % 3,
        "event": events.event.to_numpy("u8") // 3 + 2**63,
    }
    jets = ak.unflatten(events[["pt_1", "pt_2"]].to_numpy("f4").ravel(), np.full(len(events), 2))
    with uproot.recreate(path) as file:
        file.mktree("dir/tree", branches | {"Jet_pt": jets})


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, events):
    """A directory with the ntuples, CONFIG, and the output of `anymass run` in out/."""
    directory = tmp_path_factory.mktemp("raw")
    write_ntuple(directory / "all.root", events)
    write_ntuple(directory / "empty.root", events[:0])
    (directory / "analysis.yaml").write_text(CONFIG)
    run_successfully(directory, "run", "analysis.yaml", "-o", "out")
    return directory


def test_a_model_evaluates_its_expressions_on_raw_files(run_directory, events):
    model = anymass.load(run_directory / "out/model.anymass")
    for name in "scored.parquet", "friend.root":
        inputs = "empty.root", "all.root"
        run_successfully(
            run_directory, "apply", "out/model.anymass", *inputs, "--keep", "Jet*", "-o", name
        )
    scored = pd.read_parquet(run_directory / "scored.parquet")
    friend = uproot.open(run_directory / "friend.root")["anymass"].arrays()

    pt_1, pt_2 = events.pt_1.astype("f4"), events.pt_2.astype("f4")
    is_preselected = ((pt_1 > 150) | (pt_2 > 150)) & (events.angle <= 3)
    assert_array_equal(scored.flat_score.notna(), is_preselected)
    expected_inputs = pd.DataFrame(
        {
            0: pt_1.where(pt_1 > 150, pt_2),
            1: pt_2.where((pt_1 > 150) & (pt_2 > 150)),
            2: events.jet_mass**0.5,
            3: events["mass"],
            4: scored.event_id,
        }
    )
    assert_array_equal(
        scored.flat_score[is_preselected], model.flat_score(expected_inputs[is_preselected])
    )
    assert scored.event_id.nunique() == len(scored)
    assert_array_equal(friend.flat_score, scored.flat_score)
    assert_array_equal(friend.good_1, scored["good[1]"])
    assert_array_equal(friend.Jet_pt[:, 1], pt_2)

    # uproot gives branches branches such as Jet_pt, and coffea gives nested records such as Jet.pt.
    raw = uproot.open(run_directory / "all.root")["dir/tree"].arrays()
    nested = ak.with_field(ak.without_field(raw, "Jet_pt"), ak.zip({"pt": raw.Jet_pt}), "Jet")
    for table in raw, nested:
        assert_array_equal(model.flat_score(table), scored.flat_score)
    background = json.loads((run_directory / "out/results.json").read_text(encoding="utf-8"))[
        "samples"
    ][1]
    assert background["total_yield"]["value"] == pytest.approx(
        2 * events.weight[is_preselected & (events.y == 0)].sum()
    )


def test_init_generates_a_config_that_runs(tmp_path, small):
    events = small.rename(columns={"mass": "m_jj", "weight": "totalWeight", "angle": "=a: #b"})
    events = events.assign(GenMET=events.pt_1, kind=np.where(events.y, "s", "b"), one=1)
    events = events.drop(columns="y")
    for mass, signal in events.groupby("true_mass"):
        signal.drop(columns="true_mass").to_csv(tmp_path / f"Zprime_{mass:.0f}.csv")
    background = events[events.kind == "b"].drop(columns="true_mass")
    background[::2].to_csv(tmp_path / "qcd_01.csv")
    background[1::2].to_csv(tmp_path / "qcd_02.csv")
    run_successfully(tmp_path, "init", "*.csv", "-o", "config/analysis.yaml")
    config = read_yaml(tmp_path / "config/analysis.yaml")
    jsonschema.validate(config, json.loads(SCHEMA_PATH.read_text(encoding="utf-8")))
    assert config["mass"] == "m_jj"
    assert config["weight"] == "totalWeight"
    assert config["event_id"] == ["event"]
    assert config["features"] == ["pt_1", "pt_2", "jet_mass", "=a: #b"]
    assert config["samples"]["Zprime_1500"] == {
        "kind": "signal",
        "files": ["../Zprime_1500.csv"],
        "true_mass": 1500,
    }
    assert config["samples"]["qcd"] == {
        "kind": "background",
        "files": ["../qcd_01.csv", "../qcd_02.csv"],
    }
    run_successfully(tmp_path, "run", "config/analysis.yaml", "--model", "bdt", "-o", "out")
    assert "exists already" in get_error_message(
        tmp_path, "init", "*.csv", "-o", "config/analysis.yaml"
    )


def test_init_splits_one_file_by_its_label(tmp_path, small):
    small.assign(Label=np.where(small.y, "s", "b")).drop(columns="y").to_hdf(
        tmp_path / "all.h5", key="events"
    )
    run_successfully(tmp_path, "init", "all.h5")
    signal, background = read_yaml(tmp_path / "analysis.yaml")["samples"].values()
    assert signal["selection"] == "Label == 's'"
    assert signal["true_mass"] == "true_mass"
    assert background["selection"] == "Label != 's'"
    assert "passed" in run_successfully(
        tmp_path, "run", "analysis.yaml", "--model", "bdt", "-o", "out"
    )


def test_the_published_schema_is_current(tmp_path):
    """To regenerate it, run `anymass schema > docs/analysis.schema.json`."""
    schema = json.loads(SCHEMA_PATH.read_text(encoding="utf-8"))
    assert json.loads(run_successfully(tmp_path, "schema")) == schema
    (tmp_path / "a.yaml").write_text(CONFIG)
    jsonschema.validate(config := read_yaml(tmp_path / "a.yaml"), schema)
    with pytest.raises(jsonschema.ValidationError, match="featurs"):
        jsonschema.validate(config | {"featurs": []}, schema)


def run_with_resource_limits(directory, limits, *arguments):
    """Return the error message of a command that fails under `limits`, values by RLIMIT_*."""
    script = [
        "import resource",
        *(f"resource.setrlimit({kind}, ({limit}, {limit}))" for kind, limit in limits.items()),
        "from anymass.cli import main",
        "main()",
    ]
    result = subprocess.run(
        [sys.executable, "-c", "\n".join(script), *arguments],
        cwd=directory,
        capture_output=True,
        text=True,
        env=os.environ | {"ANYMASS_THREADS": "1"},
    )
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "analysis.yaml", "-o", "out"],
        ["apply", "out/model.anymass", "all.root", "-o", "previous.parquet", "--replace"],
        ["apply", "out/model.anymass", "all.root", "-o", "new.root"],
    ],
)
def test_a_full_disk_leaves_previous_outputs_unchanged(run_directory, arguments):
    def read_all_files():
        return {path: path.is_file() and path.read_bytes() for path in run_directory.rglob("*")}

    (run_directory / "previous.parquet").write_bytes(b"user file")
    previous_files = read_all_files()
    assert "too large" in run_with_resource_limits(
        run_directory, {resource.RLIMIT_FSIZE: 200_000}, *arguments
    )
    assert read_all_files() == previous_files


# Each line doubles the number of values, so these documents expand to 2⁶⁰ of them.
NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{depth}: &a{depth} [*a{depth - 1}, *a{depth - 1}]\n" for depth in range(1, 60)
)
NESTED_MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{depth}: &a{depth} {{<<: [*a{depth - 1}, *a{depth - 1}]}}\n" for depth in range(1, 60)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 2**21, "limit is 1 MiB"),
        ("a: " + "[" * 500_000, "deeper than the limit"),
        (NESTED_ALIASES, "limit of 200,000 values"),
        (NESTED_MERGES, "limit of 200,000 values"),
        (CONFIG.replace("mjj / 1000", "mjj + " * 100_000 + "1"), "longer than the limit"),
        (CONFIG.replace("mjj / 1000", "abs(" * 1000 + "mjj" + ")" * 1000), "deeper than the limit"),
    ],
    ids=["size", "nesting", "aliases", "merges", "length", "depth"],
)
def test_an_oversized_config_is_rejected_in_bounded_time_and_memory(run_directory, text, message):
    (run_directory / "large.yaml").write_text(text)
    limits = {resource.RLIMIT_CPU: 30, resource.RLIMIT_DATA: 2**30}
    assert message in run_with_resource_limits(
        run_directory, limits, "run", "large.yaml", "-o", "none"
    )


def test_an_oversized_model_is_rejected_in_bounded_time_and_memory(run_directory):
    with (
        zipfile.ZipFile(
            run_directory / "large.anymass", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("model.json", "w") as member,
    ):
        for _ in range(600):
            member.write(bytes(2**20))
    limits = {resource.RLIMIT_CPU: 30, resource.RLIMIT_DATA: 2**29}
    assert "more than 256 MiB" in run_with_resource_limits(
        run_directory, limits, "apply", "large.anymass", "all.root", "-o", "none.parquet"
    )
