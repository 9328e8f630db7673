"""The files of earlier commands that a new result makes outdated, relative to its directory."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from anymass.exporters.workspaces import WORKSPACE_FILES
from anymass.model.model import Model
from anymass.report.page import list_run_paths, list_search_paths
from anymass.workflows.outputs import MODEL_FILE_NAME


def list_search_outputs(directory: Path) -> list[Path]:
    """Return the paths that a search can have written, with the workspaces in `directory`."""
    masses = [
        path.name
        for path in directory.glob("workspaces/*/")
        if re.fullmatch(r"-?\d+(\.\d+)?(e[+-]\d+)?", path.name)
    ]
    workspace_paths = [
        Path("workspaces", mass, name) for mass in masses for name in WORKSPACE_FILES
    ]
    return [*workspace_paths, *list_search_paths()]


def list_results_of_replaced_model(directory: Path, model: Model) -> list[Path]:
    """Return the outputs of run and search in `directory`, unless they are those of `model`."""
    if (old_path := directory / MODEL_FILE_NAME).is_file():
        with TemporaryDirectory() as temporary_directory:
            model.save(new_path := Path(temporary_directory, MODEL_FILE_NAME))
            if new_path.read_bytes() == old_path.read_bytes():
                return []
    # Results can be there without a model, if it was deleted or was given with --model.
    return [*list_run_paths(), *list_search_outputs(directory)]
