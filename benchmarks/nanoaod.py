"""Check expressions and `apply` on real NanoAOD files, against Awkward code and against ROOT.

    python benchmarks/nanoaod.py DATA

The expressions, their reference implementations and the ROOT installation are those of the tests.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import uproot
from checks import Checks, get_data_directory

import anymass

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from test_expressions import (
    REFERENCE_IMPLEMENTATIONS,
    evaluate_expression,
    evaluate_reference,
    make_jagged_events,
)
from test_outside import compare_with_root

NANOAOD_BRANCH_COUNT = 1499


def check_against_awkward(events, checks):
    for text in REFERENCE_IMPLEMENTATIONS:
        actual, expected = evaluate_expression(text, events), evaluate_reference(text, events)
        checks.require_condition(
            np.allclose(actual, expected, rtol=1e-4, equal_nan=True), f"{text} agrees with Awkward"
        )


def check_against_root(path, checks):
    for text, (actual, expected) in compare_with_root(path).items():
        checks.require_condition(
            np.allclose(actual, expected, rtol=1e-4, atol=1e-5), f"{text} agrees with ROOT"
        )


def train_toy_model(toy_events):
    """Return a model that reads NanoAOD branches. Its labels are arbitrary."""
    analysis = anymass.Analysis(
        preselection="nJet >= 2",
        mass="sum(p4(Jet)[:2]).mass",
        features=["MET_pt", "Muon_pt[0]", "sum(Jet_pt[abs(Jet_eta) < 2.4])"],
        event_id="event",
        samples={
            kind: anymass.Sample(kind=kind, files=toy_events, selection=f"event % 2 == {parity}")
            for parity, kind in enumerate(["signal", "background"])
        },
    )
    return anymass.run(analysis).model


def main():
    ttree_path, empty_path, rntuple_path = (
        get_data_directory(__doc__) / f"formats/nano_dy{suffix}.root"
        for suffix in ("", "_empty", "_rntuple")
    )
    toy_events = make_jagged_events(3000)
    with Checks() as checks, tempfile.TemporaryDirectory() as temporary_directory:
        for path in ttree_path, rntuple_path:
            events = uproot.open(path)["Events"].arrays(toy_events.fields)
            check_against_awkward(events, checks)
        check_against_root(ttree_path, checks)

        directory, model = Path(temporary_directory), train_toy_model(toy_events)
        anymass.apply(model, [ttree_path, empty_path, rntuple_path]).save(directory / "all.parquet")
        flat_score = pd.read_parquet(directory / "all.parquet").flat_score.to_numpy()
        ttree_score, rntuple_score = np.split(flat_score, 2)
        checks.require_condition(
            np.array_equal(np.isnan(ttree_score), events.nJet < 2),
            "the score is NaN exactly where the preselection fails",
        )
        checks.require_condition(
            np.array_equal(ttree_score, rntuple_score, equal_nan=True),
            "TTree and RNTuple give the same scores",
        )
        anymass.apply(model, empty_path).save(directory / "empty.root")
        anymass.apply(model, ttree_path, keep=["*"]).save(directory / "all.root")
        branch_count = len(uproot.open(directory / "all.root")["anymass"].keys())
        checks.require_condition(branch_count > NANOAOD_BRANCH_COUNT, "every branch is copied")


if __name__ == "__main__":
    main()
