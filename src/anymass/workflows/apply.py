"""`anymass.apply`: scoring files or tables with a trained model."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from anymass.atomic_write import reject_existing_output, stage_exclusive_output
from anymass.errors import InputError
from anymass.io.locations import FileLocation, Source, locate_files
from anymass.model.model import Model, resolve_model
from anymass.progress import Progress, ignore_progress
from anymass.report.summary import Summarizable, Summary
from anymass.workflows.file_scoring import FileSchema, FileScorer, find_uncopied_columns
from anymass.workflows.input_checks import reject_output_among_inputs
from anymass.workflows.outputs import SCORED_SUFFIXES, OutputPath, resolve_output_file

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class ScoredFile(Summarizable):
    """What `ApplyResult.save` wrote, and the input columns that it did not copy."""

    path: Path
    row_count: int
    file_count: int
    uncopied_columns: tuple[str, ...]

    def make_summary(self) -> Summary:
        files = f"{self.file_count} file{'s' * (self.file_count > 1)}"
        lines = [f"Scored {self.row_count:,} events from {files} into {self.path}."]
        if uncopied := self.uncopied_columns:
            names = ", ".join(uncopied[:5]) + (", ..." if len(uncopied) > 5 else "")
            lines.append(f"Not copied: {names}. Add them with --keep, or all with --keep '*'.")
        return Summary(lines=lines)


@dataclass(frozen=True, eq=False, repr=False)
class ApplyResult(Summarizable):
    """The scored rows. They are computed on demand, so that `save` never holds them all.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.apply("model.anymass", "data.parquet")
    >>> result.schema.names[-2:]
    ['score', 'flat_score']
    >>> len(result.to_pandas())
    5000
    """

    scorer: FileScorer
    locations: list[FileLocation]
    progress: Progress

    @cached_property
    def _file_schemas(self) -> list[FileSchema]:
        locations = self.progress(self.locations, "Opening", len(self.locations))
        return [self.scorer.inspect_file(location) for location in locations]

    @property
    def schema(self) -> pa.Schema:
        """The names and types of the output columns."""
        return self.scorer.unify_output_schemas(self._file_schemas)

    def make_summary(self) -> Summary:
        return Summary(
            table=[("Column", "Type"), *((field.name, str(field.type)) for field in self.schema)],
            lines=[f"Inputs: {len(self.locations)}. to_pandas() and save() score their rows."],
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return all scored rows as one data frame, in the order of the input."""
        schema = self.schema
        batches = [schema.empty_table(), *filter(len, self.scorer.score_files(self.locations))]
        return pa.concat_tables(batches, promote_options="permissive").to_pandas()

    def save(self, output_directory: OutputPath, *, scheduler: str | None = None) -> ScoredFile:
        """Write scored.parquet into `output_directory`.

        A path with the suffix .parquet or .root names the file itself. With the address of a Dask
        `scheduler`, its workers write a directory with one Parquet file for each input.
        """
        path = resolve_output_file(output_directory, "scored", SCORED_SUFFIXES, replace=True)
        reject_output_among_inputs(self.locations, path)
        reject_existing_output(path, self.scorer.replace)
        if scheduler:
            from anymass.workflows.cluster import apply_on_cluster

            files, row_count = apply_on_cluster(
                self.scorer, self.locations, path, scheduler, self.progress
            )
        else:
            if path.is_dir():
                raise InputError(f"{path} is a directory. Name the output like scored.parquet.")
            with stage_exclusive_output(path, self.scorer.replace) as temporary_path:
                files = self._file_schemas
                reject_output_among_inputs([x for file in files for x in file.friends], path)
                row_count = self.scorer.write_scored_files(
                    self.locations, self.schema, temporary_path, self.progress
                )
        return ScoredFile(path, row_count, len(self.locations), find_uncopied_columns(files))


def apply(
    model: Model | OutputPath,
    files: Source | Sequence[Source],
    *,
    keep: Sequence[str] = (),
    missing: float | None = None,
    replace: bool = False,
    progress: Progress = ignore_progress,
) -> ApplyResult:
    """Give every row of `files` its `score` and `flat_score`.

    The result also has the model's inputs, and the weight and true-mass columns of its training
    where a file has them.

    Parameters
    ----------
    model : Model or path
        A trained model, or its file.
    files : path, table, or a list of them
        Paths, globs or URLs, each with an optional `:tree`; data frames; Awkward record arrays.
    keep : list of str, optional
        Names or glob patterns of more columns to copy.
    missing : float, optional
        Another sentinel value for missing inputs, besides those that the model knows.
    replace : bool
        Whether to overwrite an existing output file, or an input column with a score's name.
    progress : callable, optional
        As for `run`.

    Examples
    --------
    >>> import anymass
    >>> scored = anymass.apply("model.anymass", "background.parquet")
    >>> round(float((scored.to_pandas().flat_score > 0.9).mean()), 1)
    0.1
    >>> scored.save("scored").path.name
    'scored.parquet'
    """
    model = resolve_model(model)
    if missing is not None:
        columns = dataclasses.replace(model.columns, missing=(*model.columns.missing, missing))
        model = dataclasses.replace(model, columns=columns)
    patterns = (keep,) if isinstance(keep, str) else tuple(keep)
    return ApplyResult(FileScorer(model, patterns, replace), locate_files(files), progress)
