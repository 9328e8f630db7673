"""Outputs replace only files that anymass wrote, all together, and leave no temporary files."""

import os
import subprocess
import sys
import time
from base64 import b64encode
from pathlib import Path

import pytest
from click.testing import CliRunner
from example_analysis import write_analysis
from matplotlib.figure import Figure

import anymass
from anymass import InputError
from anymass.atomic_write import stage_exclusive_output, stage_output
from anymass.cli import command_group
from anymass.output_signatures import is_replaceable

SIGNATURE = "# Written by anymass"
WRITE_AND_DIE = f"""
import os, sys
from pathlib import Path
from anymass.atomic_write import stage_output

def replace_or_die(source, target, calls=iter(range(int(sys.argv[2]))), replace=os.replace):
    os._exit(9) if next(calls, None) is None else replace(source, target)

os.replace = replace_or_die
with stage_output(Path(sys.argv[1])) as directory:
    directory.mkdir()
    for name in "a.txt", "b.txt":
        (directory / name).write_text("{SIGNATURE} new")
"""


def write_files(directory, names, text):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def write_output(directory, names, version, outdated=()):
    with stage_output(directory, map(Path, outdated)) as temporary_directory:
        write_files(temporary_directory, names, f"{SIGNATURE} {version}")


def read_files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }


def test_every_file_of_a_search_is_recognised_and_a_users_file_of_that_name_is_not(tmp_path):
    config = anymass.Analysis.from_yaml(write_analysis(tmp_path), search={"masses": [1900]})
    anymass.search(config).save(output_directory := tmp_path / "out")
    paths = [path for path in output_directory.rglob("*") if path.is_file()]
    assert {path.suffix for path in paths} >= {".anymass", ".json", ".pdf", ".root", ".txt"}
    assert [path for path in paths if not is_replaceable(path)] == []
    for path in paths:
        content = path.read_bytes()
        if path.suffix in (".png", ".pdf"):
            Figure().savefig(path)
        else:
            path.write_text('{"points": [1, 2]}')
        assert not is_replaceable(path), path
        path.write_bytes(content)


def test_plots_of_version_0_1_are_recognised_by_their_page(tmp_path):
    (tmp_path / "plots").mkdir()
    png_path, pdf_path = tmp_path / "plots/roc.png", tmp_path / "plots/roc.pdf"
    Figure().savefig(png_path, dpi=130)
    Figure().savefig(pdf_path, metadata={"CreationDate": None})
    assert list(map(is_replaceable, [png_path, pdf_path])) == [False, False]
    image = f'<img src="data:image/png;base64,{b64encode(png_path.read_bytes()).decode()}">'
    (tmp_path / "report.html").write_text(
        f"<title>anymass report</title>{image}<footer>\n  Made by anymass 0.1.0.</footer>"
    )
    assert list(map(is_replaceable, [png_path, pdf_path])) == [True, True]


@pytest.mark.parametrize("name", ["results.json", "plots/roc.pdf", "model.anymass", "plots"])
def test_run_rejects_a_users_file_before_it_reads_its_config(tmp_path, name):
    write_files(tmp_path, [name], "my own work")
    arguments = ["run", str(tmp_path / "absent.yaml"), "-o", str(tmp_path)]
    with pytest.raises(InputError, match=f"{name} exists, and anymass did not write it"):
        CliRunner().invoke(command_group, arguments, catch_exceptions=False)


@pytest.mark.parametrize("name", ["b.txt", "plots", "plots/c.txt", "b.txt/notes"])
def test_users_file_stops_all_moves(tmp_path, name):
    write_output(tmp_path, ["a.txt"], "old")
    write_files(tmp_path, [name], "my own work")
    before = read_files(tmp_path)
    with pytest.raises(InputError, match="anymass did not write it"):
        write_output(tmp_path, ["a.txt", "b.txt", "plots/c.txt"], "new")
    assert read_files(tmp_path) == before


def test_outdated_files_are_removed_only_if_anymass_wrote_them(tmp_path):
    write_output(tmp_path, ["a.txt", "top.txt", "workspaces/600/card.txt"], "old")
    write_files(tmp_path, ["mine.txt"], "my own work")
    outdated = ["a.txt", "top.txt", "top.txt", "workspaces/600/card.txt", "mine.txt", "absent.txt"]
    write_output(tmp_path, ["a.txt"], "new", outdated)
    assert read_files(tmp_path) == {
        "a.txt": f"{SIGNATURE} new".encode(),
        "mine.txt": b"my own work",
    }


@pytest.mark.parametrize("successful_move_count", range(6))
def test_failed_move_restores_the_earlier_output(tmp_path, monkeypatch, successful_move_count):
    write_output(tmp_path, ["a.txt", "plots/b.txt", "stale.txt"], "old")
    before, calls, replace = read_files(tmp_path), iter(range(successful_move_count)), os.replace

    def replace_or_fail(source, target):
        if next(calls, None) is None:
            raise OSError("Disk quota exceeded")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(OSError, match="quota"):
        write_output(tmp_path, ["a.txt", "plots/b.txt", "added/c.txt"], "new", ["stale.txt"])
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("successful_move_count", [0, 1, 3])
def test_later_run_restores_the_output_of_a_killed_run(tmp_path, successful_move_count):
    write_output(tmp_path, ["a.txt", "b.txt"], "old")
    before = read_files(tmp_path)
    arguments = [sys.executable, "-c", WRITE_AND_DIE, tmp_path, str(successful_move_count)]
    assert subprocess.run(arguments).returncode == 9
    assert len({path.read_text() for path in tmp_path.glob("*.txt")}) == 1
    assert len(list(tmp_path.glob(".anymass-*"))) == 1
    write_output(tmp_path, ["c.txt"], "later")
    assert read_files(tmp_path) == before | {"c.txt": f"{SIGNATURE} later".encode()}


def test_concurrent_run_keeps_its_staging_directory(tmp_path):
    with stage_output(tmp_path / "out") as temporary_directory:
        write_files(temporary_directory, ["a.txt"], f"{SIGNATURE} slow")
        write_output(tmp_path / "out", ["b.txt"], "fast")
    assert sorted(read_files(tmp_path)) == ["out", "out/a.txt", "out/b.txt"]


@pytest.mark.parametrize("name", ["owner", "draft"], ids=["other host", "version 0.1"])
def test_staging_directory_without_a_local_lock_is_removed_once_idle(tmp_path, name):
    write_files(directory := tmp_path / ".anymass-abc", [name], "another-host")
    write_output(tmp_path, ["a.txt"], "new")
    assert directory.exists()
    for path in directory / name, directory:
        os.utime(path, (time.time() - 4 * 86400,) * 2)
    write_output(tmp_path, ["a.txt"], "new")
    assert not directory.exists()


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("name", ["", "part"], ids=["file", "directory"])
def test_only_the_first_of_two_jobs_writes_an_output(tmp_path, exists, name):
    output = tmp_path / "scored.parquet"
    write_files(output, [name] * exists, "old")

    def run_overlapping_jobs():
        with stage_exclusive_output(output, replace=exists) as slow_path:
            write_files(slow_path, [name], "slow")
            with stage_exclusive_output(output, replace=exists) as fast_path:
                write_files(fast_path, [name], "fast")

    with pytest.raises(InputError, match="Another job wrote"):
        run_overlapping_jobs()
    assert (output / name).read_text() == "fast"
    assert list(tmp_path.iterdir()) == [output]
