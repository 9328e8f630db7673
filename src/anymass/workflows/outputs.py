"""The names of output files."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from anymass.atomic_write import reject_existing_output, reject_foreign_files

type OutputPath = str | os.PathLike[str]

MODEL_FILE_NAME = "model.anymass"
CONFIG_SUFFIXES = ".yaml", ".yml"
SCORED_SUFFIXES = ".parquet", ".parq", ".pq", ".root"


def resolve_output_file(
    output_directory: OutputPath, default_stem: str, suffixes: Sequence[str], replace: bool
) -> Path:
    """Return `output_directory` itself if it has one of `suffixes`, or else a file inside it.

    That file has `default_stem` and the first suffix. It must not exist, unless `replace` is true.
    """
    path = Path(output_directory)
    if path.suffix.lower() not in suffixes:
        path /= default_stem + suffixes[0]
    reject_existing_output(path, replace)
    return path


def validate_output_directory(output_directory: Path, command_name: str) -> None:
    """Raise InputError if the command would overwrite a file that anymass did not write.

    This finds a conflict before the computation. `stage_output` checks again when it saves, and
    also checks the files whose names depend on the result.
    """
    if not output_directory.is_dir():
        return
    from anymass.report import figures

    run_outputs = [MODEL_FILE_NAME, "report.html", "results.json"], figures.RUN_FIGURES
    outputs_by_command: dict[str, tuple[list[str], Iterable[str]]] = {
        "run": run_outputs,
        "demo": run_outputs,
        "search": (["search.html", "search.json"], figures.SEARCH_FIGURES),
        "compare": (["compare.html", "compare.json"], figures.COMPARE_FIGURES),
        "flatten": (["flat.json", "flatten.html", "flatten.json"], figures.FLATTEN_FIGURES),
        "reproduce": (["reproduce.html", "reproduce.json"], {}),
    }
    names, plot_stems = outputs_by_command.get(command_name, ([], []))
    plots = [f"plots/{stem}.{suffix}" for stem in plot_stems for suffix in ("png", "pdf")]
    reject_foreign_files(output_directory, map(Path, [*names, *plots]))
