"""Writing a search's likelihood for pyhf and for CMS Combine."""

import json
from pathlib import Path

import uproot

from anymass.exporters.combine import build_root_templates, format_datacard
from anymass.exporters.histfactory import build_histfactory_spec
from anymass.exporters.workspace_layout import WorkspaceLayout
from anymass.inference.results import Workspace

WORKSPACE_FILES = "workspace.json", "datacard.txt", "templates.root"


def write_workspace_files(workspace: Workspace, output_directory: Path) -> None:
    """Create `output_directory`, and write the `WORKSPACE_FILES` of `workspace` into it.

    If the workspace is blind, the expected background is written as the observed data.
    """
    layout = WorkspaceLayout(workspace)
    output_directory.mkdir(parents=True)
    json_path, datacard_path, templates_path = (output_directory / name for name in WORKSPACE_FILES)
    json_text = json.dumps(build_histfactory_spec(layout), allow_nan=False)
    json_path.write_text(json_text, encoding="utf-8")
    datacard_path.write_text(format_datacard(layout), encoding="utf-8")
    with uproot.recreate(templates_path) as file:
        file.update(build_root_templates(layout))
