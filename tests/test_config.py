"""The config, and the weights that follow from it."""

import numpy as np
import pandas as pd
import pytest
import uproot
from numpy.testing import assert_allclose

from anymass import Analysis, InputError
from anymass.workflows.samples import SampleLoader

CONFIG = """\
mass: m
features: [pt]
weight: [gen, pileup]
luminosity: 3e3
samples:
  1000: {kind: signal, files: s.csv, true_mass: 1e3, weight: [],
         cross_section: 2, sum_of_weights: 50}
  top:
    kind: background
    files: b*.root
    cross_section: 0.5
    sum_of_weights: {tree: Runs, column: sumw}
  observed: {kind: data, files: d.csv}
"""


def load_samples(tmp_path, text):
    (path := tmp_path / "analysis.yaml").write_text(text)
    loader = SampleLoader(Analysis.from_yaml(path))
    return loader.load_simulated() + loader.load_data()


@pytest.fixture(autouse=True)
def sample_files(tmp_path):
    for name in ("s.csv", "d.csv"):
        pd.DataFrame({"m": [1.0, 2], "pt": [3.0, 4]}).to_csv(tmp_path / name)
    for name, weight_sums in (("b1.root", [100.0, 200]), ("b2.root", [700.0])):
        with uproot.recreate(tmp_path / name) as file:
            columns = {"m": [1.0, 2], "pt": [3.0, 4], "gen": [2.0, -1], "pileup": [0.5, 3]}
            file.mktree("Events", {key: np.array(value) for key, value in columns.items()})
            file.mktree("Runs", {"sumw": np.array(weight_sums)})


@pytest.mark.parametrize("text", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")])
def test_weights_are_cross_section_times_luminosity_over_sum_of_weights(tmp_path, text):
    signal, top, observed = load_samples(tmp_path, text)
    assert signal.name == "1000"
    assert signal.true_mass.tolist() == [1000, 1000]
    assert_allclose(signal.weight, 2 * 3000 / 50)
    assert_allclose(top.weight, np.array([1, -3, 1, -3]) * 0.5 * 3000 / 1000)
    assert observed.weight.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("features", "featurs", "no key 'featurs'; did you mean 'features'"),
        ("true_mass", "truemass", "samples.1000: there is no key 'truemass'"),
        ("mass: m\n", "", "mass: Field required"),
        ("observed:", "top:", 'line 13: found duplicate key "top"'),
        ("[pt]", "[pt", "not valid YAML at line"),
        ("[pt]", "!!python/object/apply:print [pt]", "not valid YAML"),
        ("[pt]", "[pt, gen]", "'gen' cannot be a feature.*gives the class away"),
        ("[pt]", "[pt, m]", "'m' cannot be a feature"),
        (
            "kind: signal, files: s.csv, true_mass: 1e3",
            "kind: background, files: s.csv",
            "no sample is signal",
        ),
        ("kind: data", "kind: observed", "samples.observed.kind: Input should be 'signal'"),
        ("luminosity: 3e3\n", "", "needs a luminosity"),
        (", sum_of_weights: 50", "", "cross_section and sum_of_weights go together"),
        ("cross_section: 2", "cross_section: -2", "greater than 0"),
        ("d.csv", "./s.csv", "listed twice, in '1000' and 'observed'"),
        ("b*.root", "[b1.root, 'b1.root:Events']", "listed twice"),
        ("b*.root", "c*.root", r"No file matches .*c\*.root"),
        ("column: sumw", "column: sumW", "b1.root:Runs has no column 'sumW'"),
        ("[pt]", "[pt, gen * 2]", "uses 'gen', a weight"),
        ("[pt]", "[pt[0]]", "Put an expression in quotes"),
        ("[pt]", "[pt]\npreselection: ! (pt > 1)", "line 3 .* has a tag"),
        ("[pt]", "[p t]", "'t' is out of place. Nor is it a column of"),
        ("mass: m", "mass: m #" + "x" * 2**20, "too large"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_config_raises_an_error_that_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_samples(tmp_path, CONFIG.replace(old, new, 1))
