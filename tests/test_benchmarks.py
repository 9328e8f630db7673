"""The benchmarks and scripts can be imported without running, and without the `peers` extra."""

import ast
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATHS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("scripts/*.py")])
PEER_LIBRARIES = "daal4py", "hep_ml", "keras", "pyBumpHunter", "tensorflow", "tl2cgen", "treelite"


def parse_statements(path):
    return ast.parse(path.read_bytes()).body


def find_runnable_paths():
    """Return the files that no other file imports, which therefore exist only to be run."""
    statements = [node for path in PATHS for node in parse_statements(path)]
    imported = {node.module for node in statements if isinstance(node, ast.ImportFrom)}
    return [path for path in PATHS if path.stem not in imported]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_importing_runs_nothing_and_needs_no_peer_library(path, monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.chdir(tmp_path)
    for name in PEER_LIBRARIES:
        # None makes the import fail even where the library is installed.
        monkeypatch.setitem(sys.modules, name, None)
    assert Path(import_module(path.stem).__file__) == path
    assert capsys.readouterr().out == ""
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("path", find_runnable_paths(), ids=lambda path: path.name)
def test_a_runnable_file_calls_main_under_a_guard(path):
    statements = parse_statements(path)
    assert "main" in [node.name for node in statements if isinstance(node, ast.FunctionDef)]
    assert ast.unparse(statements[-1]) == "if __name__ == '__main__':\n    main()"
