"""Recognising the files that any version of anymass writes into an output directory.

A file is recognised by its content and that of its neighbours. There is no manifest, so the result
stays right when the user copies, renames or deletes some of the files.
"""

import json
import re
import zipfile
from base64 import b64encode
from filecmp import cmp
from pathlib import Path

_TEXT_SIGNATURES = {
    ".html": rb"(?s)<title>anymass \w+</title>.*<footer>\s*Made by anymass ",
    ".txt": rb"\A# Written by anymass",
    ".json": rb'\A\{[^{]*"description": ?"Written by anymass',
    ".png": rb"tEXtSoftware\0anymass",
    ".pdf": rb"/Creator \(anymass\)",
}
_JSON_KEYS = {
    "results.json": {"anymass_version", "closure", "separation"},
    "search.json": {"background", "blind", "checks", "left_out", "points"},
    "compare.json": {"left_out", "methods", "repeats", "verdicts", "windows"},
    "flatten.json": {"closure", "fixed", "notes", "smallest_efficiency"},
    "reproduce.json": {"claims", "inclusive_effective_events", "reach"},
}


def is_replaceable(path: Path, replacement: Path | None = None) -> bool:
    """Return whether anymass wrote the file `path`, or it has the content of `replacement`."""
    try:
        return path.is_file() and (
            _has_signature(path) or (replacement is not None and _is_equal(path, replacement))
        )
    except OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile:
        return False


def _has_signature(path: Path) -> bool:
    if path.suffix == ".anymass":
        with zipfile.ZipFile(path) as archive, archive.open("model.json") as header:
            return b'"anymass-model"' in header.read(1024)
    if path.name == "templates.root":
        return _has_workspace_templates(path)
    if path.suffix not in _TEXT_SIGNATURES:
        return False
    content = path.read_bytes()
    if re.search(_TEXT_SIGNATURES[path.suffix], content):
        return True
    if path.name == "workspace.json":
        [measurement] = json.loads(content)["measurements"]
        return (measurement["name"], measurement["config"]["poi"]) == ("search", "mu")
    if path.name in _JSON_KEYS:
        return _JSON_KEYS[path.name] <= set(json.loads(content))
    # The plots of version 0.1 have no signature, but their page embeds each PNG file.
    if path.suffix == ".png" and content:
        pages = filter(is_replaceable, path.parent.parent.glob("*.html"))
        return any(b'base64,%s"' % b64encode(content) in page.read_bytes() for page in pages)
    is_undated_plot = b"/Producer (Matplotlib" in content and b"/CreationDate" not in content
    return path.suffix == ".pdf" and is_undated_plot and is_replaceable(path.with_suffix(".png"))


def _has_workspace_templates(path: Path) -> bool:
    """Return whether `path` is a ROOT file with only the channels of the workspace beside it."""
    import uproot

    if not any(map(is_replaceable, map(path.with_name, ["datacard.txt", "workspace.json"]))):
        return False
    with uproot.open({path: None}) as file:
        names = file.keys(recursive=False)
    return bool(names) and all(re.search(r"category\d", name) for name in names)


def _is_equal(path: Path, replacement: Path) -> bool:
    if path.suffix != ".parquet":
        return cmp(path, replacement, shallow=False)
    import pandas as pd

    # The bytes of a Parquet file depend on the version of the library that wrote it.
    return bool(pd.read_parquet(path).equals(pd.read_parquet(replacement)))
