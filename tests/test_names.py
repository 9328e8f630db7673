"""The naming rules, over the source, the tests, the benchmarks and the scripts."""

import ast
from collections import Counter
from pathlib import Path

import anymass

ROOT = Path(__file__).parents[1]
DOCUMENTED_NAMES = {*anymass.__all__, "provenance", "scores", "select", "threshold"}
PROTOCOL_NAMES = {"fit", "predict", "save", "main", "process", "postprocess"}


def find_definitions(node_type):
    for directory in "src", "tests", "benchmarks", "scripts":
        # The cards are inputs to MadGraph, and a checksum of their text identifies each sample.
        for path in sorted(p for p in (ROOT / directory).rglob("*.py") if p.parent.name != "cards"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, node_type):
                    yield path.relative_to(ROOT), node


def is_noun(function):
    """Properties and pytest fixtures are named as the values that they give."""
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    return "property" in decorators or "fixture" in decorators or function.name.startswith("__")


def test_no_two_classes_share_a_name():
    counts = Counter(node.name.lstrip("_") for _, node in find_definitions(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_functions_are_named_with_several_words():
    assert [
        f"{path}: {node.name}"
        for path, node in find_definitions(ast.FunctionDef)
        if "_" not in node.name.strip("_")
        and node.name not in DOCUMENTED_NAMES | PROTOCOL_NAMES
        and not is_noun(node)
    ] == []
