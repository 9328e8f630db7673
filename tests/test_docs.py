"""The docs' examples work as they are written."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import anymass
from anymass.config.schema import Analysis, Sample, SearchSettings, parse_analysis
from anymass.config.yaml_file import read_yaml

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def read_code_blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def test_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(read_code_blocks("python.md", "python"), names := {})
    assert (names["model"].select(names["X"], 0.01) == names["passed"]).all()
    assert [test.verdict for test in names["tests"]] == ["passed", "passed"]
    assert names["result"].failures == []
    assert (tmp_path / "out/search.html").exists()


@pytest.mark.parametrize(
    ("page", "result"),
    [
        ("compare.md", "score.shape == (len(X),)"),
        ("flatten.md", "0.009 < passed.mean() < 0.011"),
        ("limits.md", "limit.method == 'toys'"),
        ("vlq-table.md", "(len(signal), len(background)) == (419_965, 414_621)"),
    ],
)
def test_the_other_pages_examples(tmp_path, monkeypatch, page, result):
    monkeypatch.chdir(tmp_path)
    exec(read_code_blocks(page, "python"), names := {})
    assert eval(result, names)


def test_link_targets_exist():
    for page in [*DOCS.glob("*.md"), ROOT / "README.md", ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(
            r"\]\((?!http)([^)#\s]*)#?([\w-]*)\)(?=[\s,.:;*]|$)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                assert anchor in [
                    re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles
                ], (page.name, anchor)


def test_config_page_parses_and_lists_every_key(tmp_path):
    (path := tmp_path / "analysis.yaml").write_text(
        read_code_blocks("config.md", "yaml") + read_code_blocks("search.md", "yaml"),
        encoding="utf-8",
    )
    assert parse_analysis(read_yaml(path), path.name).samples["WZ"].sum_of_weights.tree == "Runs"
    page = (DOCS / "config.md").read_text(encoding="utf-8")
    keys = Analysis.model_fields | Sample.model_fields | SearchSettings.model_fields
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_the_api_reference_is_current():
    """To regenerate it, run `python scripts/write_api_reference.py`."""
    script = runpy.run_path(str(ROOT / "scripts/write_api_reference.py"))
    assert (DOCS / "api.md").read_text(encoding="utf-8") == script["format_api_reference"]()


def test_every_public_name_has_an_example():
    """test_python_api.py runs the examples."""
    assert [name for name in anymass.__all__ if ">>>" not in getattr(anymass, name).__doc__] == []


def test_ci_runs_the_test_command_of_the_readme():
    readme_lines = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
    (command,) = [line for line in readme_lines if line.endswith("/pytest")]
    assert command in (ROOT / ".ci/run").read_text(encoding="utf-8").splitlines()


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def run_tutorial(directory, programs):
    """Run the tutorial's Python and shell blocks in order. A YAML block replaces the config."""
    path = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    text = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(python|sh|yaml)\n(.*?)```", text, re.DOTALL):
        if language == "yaml":
            (directory / "analysis.yaml").write_text(block, encoding="utf-8")
            continue
        program = ["python", "-c"] if language == "python" else ["bash", "-ec"]
        process = subprocess.run(
            [*program, block], cwd=directory, env=path, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        assert "failed" not in process.stdout
    result = json.loads((directory / "out/search.json").read_text(encoding="utf-8"))
    excess, edges = result["scan"]["excess"], result["scan"]["edges"]
    # The tutorial's data hold a signal at this mass.
    assert edges[excess["first"]] < 2000 < edges[excess["end"]]
    assert excess["global_significance"] > 3


def test_the_tutorial(tmp_path):
    run_tutorial(tmp_path, Path(sys.executable).parent)
