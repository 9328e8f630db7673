"""`apply --scheduler`, with a real scheduler and two workers on this machine."""

import json
import subprocess
import sys
import time

import pandas as pd
import pytest
from commands import COMMAND, run_command, run_successfully
from conftest import fit_classifier
from distributed import Client
from numpy.testing import assert_array_equal

FILE_COUNT = 16
PART_FILES = "scored.parquet.parts/*.parquet"


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.005)


@pytest.fixture
def dask_cluster(tmp_path_factory):
    """The scheduler's address, and the worker processes."""
    directory, processes = tmp_path_factory.mktemp("cluster"), []
    scheduler_file = directory / "scheduler.json"

    def start_dask(*arguments):
        dask = [sys.executable, "-m", "dask", *arguments, "--no-dashboard", "--host", "127.0.0.1"]
        processes.append(subprocess.Popen(dask, cwd=directory, stderr=subprocess.DEVNULL))

    try:
        free_ports = "--port", "0", "--dashboard-address", "127.0.0.1:0"
        start_dask("scheduler", *free_ports, "--scheduler-file", scheduler_file)
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        for _ in range(2):
            start_dask("worker", address, "--nthreads", "1", "--no-nanny")
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture
def job_directory(tmp_path, fresh, classifier):
    """A directory with a model and FILE_COUNT input files."""
    classifier.save(tmp_path / "model.anymass")
    rows_per_file = len(fresh) // FILE_COUNT + 1
    for index in range(FILE_COUNT):
        events = fresh[index * rows_per_file : (index + 1) * rows_per_file]
        events.to_parquet(tmp_path / f"in{index:02}.parquet", row_group_size=5000)
    return tmp_path


def make_apply_arguments(address):
    return "apply", "model.anymass", "in*.parquet", "-o", "scored.parquet", "--scheduler", address


def test_no_event_is_lost_when_a_worker_is_killed(job_directory, dask_cluster, fresh, classifier):
    address, workers = dask_cluster

    def count_parts():
        return len(list(job_directory.glob(PART_FILES)))

    with subprocess.Popen([*COMMAND, *make_apply_arguments(address)], cwd=job_directory) as process:
        wait_until(lambda: count_parts() >= 2)
        workers[0].kill()
        assert count_parts() < FILE_COUNT
    assert process.returncode == 0
    scored = pd.read_parquet(job_directory / "scored.parquet")
    assert_array_equal(scored.event, fresh.event)
    assert_array_equal(scored.flat_score, classifier.flat_score(fresh))
    assert not (job_directory / "scored.parquet.parts").exists()


def test_a_failed_job_resumes_and_reuses_only_up_to_date_parts(
    job_directory, dask_cluster, small, classifier
):
    address, _ = dask_cluster
    arguments = *make_apply_arguments(address), "--replace"

    def get_file_identities(pattern):
        statuses = [path.stat() for path in job_directory.glob(pattern)]
        return {(status.st_ino, status.st_mtime_ns) for status in statuses}

    def run_with_corrupt_file():
        """Return the identities of the parts that were written despite the failure."""
        path = job_directory / "in03.parquet"
        content = path.read_bytes()
        # The footer stays intact, so the file opens and fails only in a later row group.
        middle = len(content) // 2
        path.write_bytes(content[:middle] + bytes(300_000) + content[middle + 300_000 :])
        result = run_command(job_directory, *arguments)
        assert result.returncode == 1, result.stderr
        assert "in03.parquet cannot be read" in result.stderr
        path.write_bytes(content)
        return get_file_identities(PART_FILES)

    def run_to_completion(model):
        """Check the scores against `model`, and return the identities of the output's parts."""
        run_successfully(job_directory, *arguments)
        events = pd.concat(map(pd.read_parquet, sorted(job_directory.glob("in*.parquet"))))
        scored = pd.read_parquet(job_directory / "scored.parquet")
        assert_array_equal(scored.flat_score, model.flat_score(events))
        return get_file_identities("scored.parquet/*")

    completed_parts = run_with_corrupt_file()
    assert len(completed_parts) == FILE_COUNT - 1
    assert not (job_directory / "scored.parquet").exists()
    # A changed input invalidates its own part.
    small.to_parquet(job_directory / "in07.parquet")
    assert len(completed_parts & run_to_completion(classifier)) == FILE_COUNT - 2

    # A changed model invalidates all parts.
    completed_parts, other_classifier = run_with_corrupt_file(), fit_classifier(small, model="bdt")
    other_classifier.save(job_directory / "model.anymass")
    assert completed_parts & run_to_completion(other_classifier) == set()
