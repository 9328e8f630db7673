"""Both ONNX graphs in the ONNX Runtime releases of CMS software, and in the installed one."""

import sys

import numpy as np
import pandas as pd
import pytest
from conftest import INPUTS, fit_classifier
from numpy.testing import assert_allclose
from test_export import add_missing_values
from test_outside import ensure_installed, run_program

import anymass
from anymass.events.inputs import Inputs
from anymass.exporters.probes import make_probe_events

pytestmark = pytest.mark.tools

# This runs on Python 3.9, without anymass. It splits the id as docs/export.md says. A batch of one
# event, as in an event loop, leaves four of the five folds with empty tensors.
SCORING_SCRIPT = """
import sys
import numpy as np
import onnxruntime

model_path, output_path = sys.argv[1:]
session = onnxruntime.InferenceSession(model_path, providers=["CPUExecutionProvider"])
inputs, event_id = np.load("inputs.npy"), np.load("event_id.npy")
if "float32" in model_path:
    pieces = [[(x >> shift) & 0xFFFF for shift in (0, 16, 32, 48)] for x in event_id.tolist()]
    event_id = np.array(pieces, np.float32)
batches = np.split(np.arange(len(inputs)), range(50))
scores = [
    session.run(["score", "flat_score"], {"inputs": inputs[rows], "event_id": event_id[rows]})
    for rows in batches
]
np.save(output_path, np.concatenate(scores, axis=1))
print(onnxruntime.__version__)
"""
OUTPUT_TYPES = {"onnx": np.float64, "onnx-float32": np.float32}


def install_runtime(version):
    """Return the Python of an environment with the ONNX Runtime release `version`."""
    create = "micromamba create --yes --prefix {} --override-channels --channel conda-forge"
    prefix = ensure_installed("test-python3.9", [*create.split(), "python=3.9", "pip"])
    steps = (
        [f"{prefix}/bin/python", "-m", "venv", "{}"],
        ["{}/bin/pip", "install", f"onnxruntime=={version}.*", "numpy<2"],
    )
    return ensure_installed(f"test-onnxruntime-{version}", *steps) / "bin/python"


@pytest.fixture(
    scope="module",
    params=[(INPUTS, {"missing": -999}), (INPUTS[:-1], {"model": "nn", "use_mass": False})],
    ids=["trees-and-networks", "networks-without-mass-or-id"],
)
def exported_model(request, tmp_path_factory, small, events):
    """A directory with both graphs and their inputs, and the expected scores and flat scores.

    The inputs are the events that `apply` scored, followed by the probes of the self-check.
    """
    input_names, settings = request.param
    directory, rng = tmp_path_factory.mktemp("export"), np.random.default_rng(0)
    model = fit_classifier(add_missing_values(small, rng), input_names, **settings).model_
    for format_name in OUTPUT_TYPES:
        anymass.export(model, to=format_name).save(directory / f"{format_name}.onnx")

    table = add_missing_values(events[::10][input_names], rng)
    table.to_parquet(directory / "events.parquet", index=False)
    anymass.apply(model, str(directory / "events.parquet")).save(directory / "applied.parquet")
    applied = pd.read_parquet(directory / "applied.parquet")
    applied_ids = applied["event" if "event" in table else "event_id"]

    probes, probe_ids = make_probe_events(model)
    probe_inputs = Inputs.from_matrix(model.columns.replace_sentinels(probes.copy()))
    probe_scores = model.score_inputs(probe_inputs, probe_ids)
    np.save(directory / "inputs.npy", np.r_[table[INPUTS[:-1]].to_numpy("f4"), probes.T])
    np.save(directory / "event_id.npy", np.r_[applied_ids.to_numpy("u8"), probe_ids])
    expected_score = np.r_[applied.score, probe_scores.score]
    return directory, expected_score, np.r_[applied.flat_score, probe_scores.flat_score]


@pytest.mark.filterwarnings("ignore::anymass.AnymassWarning")
@pytest.mark.parametrize("format_name", OUTPUT_TYPES)
@pytest.mark.parametrize("version", ["1.10", "1.14", "1.17", "latest"])
def test_the_graph_agrees_with_apply(exported_model, format_name, version):
    directory, expected_score, expected_flat_score = exported_model
    python = sys.executable if version == "latest" else install_runtime(version)
    output_path = directory / f"{format_name}-{version}.npy"
    printed = run_program(
        python, "-c", SCORING_SCRIPT, f"{format_name}.onnx", output_path, cwd=directory
    )
    assert version == "latest" or printed.startswith(f"{version}.")
    score, flat_score = np.load(output_path)
    assert score.dtype == OUTPUT_TYPES[format_name]
    assert_allclose(score, expected_score, rtol=0, atol=1e-5)
    assert_allclose(flat_score, expected_flat_score, rtol=0, atol=1e-4)
