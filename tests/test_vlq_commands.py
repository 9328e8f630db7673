"""The input validation and job splitting of `anymass vlq`, without the external programs."""

import numpy as np
import pytest
import uproot
from click.testing import CliRunner
from commands import get_error_message
from joblib import parallel_config

from anymass.cli.vlq import vlq_group
from anymass.vlq.simulation.production import Production


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ("Delphes", "no collection 'Muon' and no 'FatJet'. Name its R = 0.8 jets with --fat-jets"),
        ("Events", "has no tree 'Delphes'"),
    ],
)
def test_reconstruct_names_the_missing_tree_or_collections(tmp_path, tree, message):
    with uproot.recreate(tmp_path / "external.root") as file:
        file.mktree(tree, dict.fromkeys(["Event", "Electron", "Jet", "MissingET"], np.zeros(3)))
    assert message in get_error_message(
        tmp_path, "vlq", "reconstruct", "external.root", "-o", "out.parquet"
    )


def test_simulate_explains_how_to_install_missing_programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for variable in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(variable, str(tmp_path))
    (directory := tmp_path / "work").mkdir()
    assert "needs micromamba" in get_error_message(directory, "vlq", "simulate", "-o", "out")
    assert "no bin/mg5_aMC in" in get_error_message(
        directory, "vlq", "simulate", "--tools", ".", "-o", "out"
    )


@pytest.fixture
def run_job(tmp_path, monkeypatch):
    """A function that runs `simulate --job`, and returns the files that this job generated.

    Each part is written as an empty file. test_vlq_chain.py runs jobs with the real programs.
    """
    tools_directory = tmp_path / "tools"
    for name in "bin/mg5_aMC", "DelphesPythia8", "cards/delphes_card_HLLHC.tcl", "share/Pythia8":
        (tools_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (tools_directory / name).touch()
    generated_files = []

    def write_empty_part(production, part):
        path = production.get_part_path(part)
        path.parent.mkdir(exist_ok=True)
        path.touch()
        generated_files.append(path.relative_to(production.directory).as_posix())

    def run_simulate(job, output_name):
        generated_files.clear()
        arguments = ["simulate", "--masses", "1000,2000", "--part-size", 100, "--job", job]
        arguments += ["--signal-events", 250, "--background-events", 500]
        arguments += ["--tools", tools_directory, "-o", tmp_path / output_name]
        # Worker processes would not see the patched method.
        with parallel_config(backend="threading"):
            result = CliRunner().invoke(vlq_group, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return sorted(generated_files)

    monkeypatch.setattr(Production, "_generate_part", write_empty_part)
    return run_simulate


# 500 background events need five parts, and 250 signal events are rounded up to three.
EXPECTED_FILES = [
    *(f"background/sampler-{index:04d}.root" for index in range(5)),
    *(f"signal/m{mass}-{index:04d}.root" for mass in (1000, 2000) for index in range(3)),
]


@pytest.mark.parametrize("job_count", [1, 3, 4, 12])
def test_jobs_partition_the_parts_evenly(run_job, job_count):
    # Separate directories, or a job would skip the parts that it has in common with another.
    files_by_job = [run_job(f"{k}/{job_count}", f"job{k}") for k in range(1, job_count + 1)]
    assert sorted(name for names in files_by_job for name in names) == EXPECTED_FILES
    assert np.ptp([len(names) for names in files_by_job]) <= 1


def test_a_job_generates_only_the_missing_parts(run_job):
    first_files = run_job("2/3", "shared")
    assert len(first_files) == 4
    assert run_job("2/3", "shared") == []
    assert sorted(first_files + run_job("1/1", "shared")) == EXPECTED_FILES


@pytest.mark.parametrize("job", ["0/2", "3/2", "2"])
def test_simulate_rejects_an_invalid_job(tmp_path, job):
    result = CliRunner().invoke(vlq_group, ["simulate", "--job", job, "-o", str(tmp_path / "out")])
    assert result.exit_code == 2
    assert f"{job!r} is not K/N" in result.output
