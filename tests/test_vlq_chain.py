"""The simulation with the real programs, from matrix element to table. Run `pytest -m tools`."""

import gzip
import json
import os
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import uproot
from background_slice import PARTONIC_ENERGY_SCALE, BackgroundSliceProcess
from commands import COMMAND, get_error_message, run_successfully

from anymass.events.weights import compute_effective_count
from anymass.vlq import shipped
from anymass.vlq.benchmark import EXTENDED_FEATURES
from anymass.vlq.simulation import madevent, matrix, model
from anymass.vlq.simulation.production import Production, list_background_samples
from anymass.vlq.simulation.proton import PartonDensities
from anymass.vlq.simulation.sampler import ImportanceSampler
from anymass.vlq.simulation.tools import find_tools
from anymass.vlq.widths import partial_widths

pytestmark = pytest.mark.tools

SIMULATE_ARGUMENTS = "vlq", "simulate", "--part-size", 150, "--masses", 3000, "--signal-events", 450
NO_BACKGROUND_ARGUMENTS = "--background-events", 0


def reconstruct_table(directory, files):
    run_successfully(directory, "vlq", "reconstruct", files, "-o", "table.parquet", "--replace")
    return pd.read_parquet(directory / "table.parquet")


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chain")
    run_successfully(directory, *SIMULATE_ARGUMENTS, "--background-events", 300, "-o", "complete")
    return directory


def test_signal_table_matches_the_shipped_events(run_directory):
    events = reconstruct_table(run_directory, "complete/signal/*.root")
    assert set(events) == {
        *EXTENDED_FEATURES,
        "event",
        "weight",
        "m_rec",
        "m_true",
        "cross_section",
    }
    assert events.event.is_unique
    assert events.m_rec.median() == pytest.approx(3000, rel=0.05)
    shipped_events = shipped.load("signal").query("m_true == 3000")
    assert events.weight.sum() == pytest.approx(shipped_events.weight.sum(), rel=0.2)
    assert events.cross_section.mean() == pytest.approx(
        shipped_events.cross_section.mean(), rel=0.05
    )
    provenance = json.loads(pq.read_metadata(run_directory / "table.parquet").metadata[b"anymass"])
    assert provenance["versions"]["pythia"] == "8.312"
    assert provenance["samples"]["signal/m3000"]["events"][0] == 450
    assert len({part["tool_seed"] for part in provenance["samples"]["signal/m3000"]["parts"]}) == 3


def test_background_covers_the_mass_range_with_decreasing_weights(run_directory):
    events = reconstruct_table(run_directory, "complete/background/*.root")
    low_mass, high_mass = events[events.m_rec < 2000], events[events.m_rec > 5000]
    assert len(low_mass) > 10
    assert len(high_mass) > 10
    assert low_mass.weight.sum() > 1000 * high_mass.weight.sum()


def test_a_killed_production_resumes_to_the_same_events(run_directory):
    arguments = *SIMULATE_ARGUMENTS, *NO_BACKGROUND_ARGUMENTS, "-o", "killed"
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)], cwd=run_directory, start_new_session=True
    )
    while process.poll() is None and not list(run_directory.glob("killed/signal/*.root")):
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert 0 < len(list(run_directory.glob("killed/signal/*.root"))) < 3
    for job_specification in "2/2", "1/2":
        run_successfully(run_directory, *arguments, "--job", job_specification)
    pd.testing.assert_frame_equal(
        reconstruct_table(run_directory, "killed/signal/*.root"),
        reconstruct_table(run_directory, "complete/signal/*.root"),
        check_exact=True,
    )


def test_a_different_seed_needs_a_new_directory_and_gives_different_events(run_directory):
    arguments = *SIMULATE_ARGUMENTS, *NO_BACKGROUND_ARGUMENTS, "--seed", 1, "--job", "1/3"
    assert "with seed 0, not 1" in get_error_message(run_directory, *arguments, "-o", "complete")
    tools_directory = find_tools().delphes_executable.parents[1]
    run_successfully(run_directory, *arguments, "--tools", tools_directory, "-o", "other")
    assert [path.name for path in run_directory.glob("other/signal/*.root")] == ["m3000-0000.root"]
    other = reconstruct_table(run_directory, "other/signal/*.root")
    first = reconstruct_table(run_directory, "complete/signal/*0000.root")
    assert len(other) > 50
    assert not set(other.m_rec) & set(first.m_rec)
    assert not set(other.event) & set(first.event)


def test_a_file_without_a_record_is_read_with_its_btag_bits(run_directory):
    recorded = reconstruct_table(run_directory, "complete/signal/*0000.root")
    (run_directory / "external.root").write_bytes(
        (run_directory / "complete/signal/m3000-0000.root").read_bytes()
    )
    with uproot.update(run_directory / "external.root") as file:
        del file["anymass"]
    external = reconstruct_table(run_directory, "external.root")
    assert np.isin(external.m_rec, recorded.m_rec).all()
    assert 0.5 < len(external) / len(recorded) < 0.95

    arguments = "vlq", "reconstruct", "-o", "rejected.parquet"
    assert "no collection 'Fat'" in get_error_message(
        run_directory, *arguments, "external.root", "--fat-jets", "Fat"
    )
    assert "apart from other files" in get_error_message(
        run_directory, *arguments, "external.root", "complete/*/m*.root"
    )
    assert "same events" in get_error_message(
        run_directory, *arguments, "complete/*/m*.root", "complete/*/m*1.root"
    )


def test_a_madevent_slice_is_reconstructed_near_its_mass(tmp_path, monkeypatch):
    # Only one subprocess is generated, because the full process needs a cluster.
    monkeypatch.setattr(model, "BACKGROUND_PROCESS", "u s > z w+ d s QED=2")
    production = Production(find_tools(), tmp_path, seed=0, part_size=200)
    _, second_slice, *_ = list_background_samples("sliced")
    production.generate_parts(production.plan_parts({second_slice: 1}))
    events = reconstruct_table(tmp_path, "background/sliced1000-*.root")
    assert events.m_rec.median() == pytest.approx(1100, abs=150)


def test_sampler_cross_section_matches_madevent(tmp_path, rng):
    tools, process = find_tools(), "u s > z w+ d s QED=2" + model.BACKGROUND_DECAYS
    settings = {**madevent.JET_CUTS, **PARTONIC_ENERGY_SCALE, "nevents": 2000}
    [run] = madevent.generate_events(tools, process, [settings], mass_slice=(1000, 1200))
    matrix.build_library(tools, process, tmp_path / "library")
    library = matrix.MatrixElementLibrary(tmp_path / "library")
    sampler = ImportanceSampler(
        BackgroundSliceProcess(1000, 1200), library, PartonDensities(tools.pythia_data_directory)
    )
    events = sampler.generate_events(sampler.adapt_proposal(rng, 20_000), 10_000, rng)
    assert compute_effective_count(events.weight) > 7000
    assert events.weight.mean() / model.LEPTON_COMBINATION_COUNT == pytest.approx(
        run.cross_section, rel=0.03
    )


def test_madgraph_widths_match_the_closed_forms(tmp_path):
    tools = find_tools()
    model.write_ufo_model(tools, tmp_path)
    script = [
        f"import model ./{model.UFO_NAME}",
        "generate tp > w+ b @1",
        "add process tp > z t @2",
    ]
    script += ["add process tp > h t @3", "output decay -nojpeg"]
    for mass in 1000, 6000:
        script += [f"launch -n m{mass}", f"set mtp {mass}", "set nevents 100", "done"]
    (tmp_path / "script").write_text("\n".join(["set automatic_html_opening False", *script, ""]))
    tools.run_program([tools.madgraph_directory / "bin/mg5_aMC", "script"], tmp_path)
    for mass in 1000, 6000:
        with gzip.open(tmp_path / f"decay/Events/m{mass}/unweighted_events.lhe.gz", "rt") as file:
            _, _, init_block = file.read().partition("<init>\n")
        channels = {"1": "Wb", "2": "Zt", "3": "Ht"}
        _beam_row, *process_rows = map(str.split, init_block.splitlines()[: 1 + len(channels)])
        widths = {channels[process_id]: float(width) for width, _, _, process_id in process_rows}
        assert widths == pytest.approx(partial_widths(mass), rel=0.001)
