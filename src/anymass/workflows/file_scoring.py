"""Scoring the rows of files with a model, batch by batch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from anymass.arrays import Ids
from anymass.errors import InputError, format_name_suggestion
from anymass.events.inputs import Inputs
from anymass.expressions.definitions import ColumnDefinitions
from anymass.expressions.values import to_numbers
from anymass.io.locations import FileLocation
from anymass.io.source import BATCH_ROWS, EventTable
from anymass.io.writers import unify_schemas, write_batches
from anymass.model.domain import DomainMonitor, InputDomain
from anymass.model.model import Model
from anymass.model.near_copies import NearCopyMonitor
from anymass.progress import Progress, ignore_progress
from anymass.threads import prefetch_items
from anymass.workflows.input_checks import (
    SCORE_COLUMNS,
    TableIdentity,
    identify_table,
    reject_repeated_events,
)

_ID_COLUMN = "event_id"


@dataclass(frozen=True)
class FileSchema:
    """A file's columns, and the schema of its scored rows. Without rows, it may have no types."""

    input_columns: list[str]
    output_schema: pa.Schema
    has_rows: bool
    identity: TableIdentity
    friends: list[FileLocation]


@dataclass(frozen=True, eq=False)
class FileScorer:
    """Scores files with `model`, and copies the columns that match a pattern in `keep`.

    An input column with the name of an output column is an error, unless `replace` is true.
    """

    model: Model
    keep: tuple[str, ...]
    replace: bool

    def inspect_file(self, location: FileLocation) -> FileSchema:
        """Score one row, which shows the column types and most errors before any output."""
        table = EventTable(location, self.model.columns.required_columns)
        first_row = next(self._score_table(table, batch_rows=1))
        return FileSchema(
            table.columns,
            first_row.schema,
            bool(len(first_row)),
            identify_table(table),
            table.friend_locations,
        )

    def unify_output_schemas(self, files: Sequence[FileSchema]) -> pa.Schema:
        """Return the schema of the output, with the columns that scoring adds at its end."""
        reject_repeated_events([file.identity for file in files])
        input_columns = _merge_names(file.input_columns for file in files)
        for pattern in self.keep:
            if not any(_matches_pattern(name, pattern) for name in input_columns):
                suggestion = format_name_suggestion(pattern, input_columns)
                raise InputError(f"The input has no column {pattern!r} to keep; {suggestion}")
        typed_files = [file for file in files if file.has_rows] or files
        schema = unify_schemas(file.output_schema for file in typed_files)
        return pa.schema(sorted(schema, key=lambda f: f.name in (*SCORE_COLUMNS, _ID_COLUMN)))

    def score_files(self, locations: Sequence[FileLocation]) -> Iterator[pa.Table]:
        """Yield the scored rows of all files in order, batch by batch."""
        tables = (EventTable(each, self.model.columns.required_columns) for each in locations)
        return prefetch_items(
            batch for table in tables for batch in self._score_table(table, BATCH_ROWS)
        )

    def write_scored_files(
        self,
        locations: Sequence[FileLocation],
        schema: pa.Schema,
        output_path: Path,
        progress: Progress = ignore_progress,
    ) -> int:
        """Write the scored rows of all files to `output_path`, and return their count."""
        batches = progress(self.score_files(locations), "Scoring batches", None)
        return write_batches(batches, schema, output_path)

    def _score_table(self, table: EventTable, batch_rows: int) -> Iterator[pa.Table]:
        columns = self.model.columns
        definitions = ColumnDefinitions(columns.definitions)
        is_id_computed = columns.event_id is None or columns.event_id in definitions
        added = [*SCORE_COLUMNS, *[_ID_COLUMN] * is_id_computed]
        computed = {
            name
            for name in columns.input_names
            if name in definitions and name not in (*table.columns, *added)
        }
        copied = self._select_copied_columns(table, definitions)
        if not self.replace and (clash := next((name for name in added if name in copied), None)):
            raise InputError(f"The input already has a column {clash!r}; --replace overwrites it.")
        redefined = [name for name in copied if name in dict(columns.definitions)]
        reread = [name for name in redefined if name in columns.required_columns]
        if reread and identify_table(table).is_scored:
            raise InputError(
                f"{table.name} is an output of apply, so the model's definition of {reread[0]!r} "
                "would be applied twice. Score the original files."
            )

        plain_names = [name for name in columns.names if name not in definitions]
        batches = table.iterate_batches(
            _merge_names([copied, columns.required_columns]), batch_rows
        )
        # The single row that `inspect_file` scores says nothing about fractions of the events.
        domain = self.model.domain if batch_rows > 1 else None
        validator = _FileValidator(self.model, domain, table.name) if domain else None
        for raw_batch in prefetch_items(batches) if batch_rows > 1 else batches:
            batch = table.cast_to_numbers(raw_batch, plain_names)
            # The columns of an empty batch may have no types to compute with.
            rows = batch if len(batch) else np.empty((0, len(columns.names)))
            inputs, event_id = columns.read_inputs(rows, self.model.ensemble.use_mass, table.name)
            if validator:
                validator.add_batch(inputs, event_id)
            scores = self.model.score_inputs(inputs, event_id)
            input_values = zip(columns.input_names, inputs.get_columns(), strict=True)
            added_values = scores.score, scores.flat_score, scores.event_id
            yield pa.table(
                {name: batch[name] for name in copied if name not in added}
                | (self._evaluate_redefined(batch, redefined) if len(batch) and redefined else {})
                | {
                    name: columns.restore_feature(name, values)
                    for name, values in input_values
                    if name in computed
                }
                | dict(zip(added, added_values, strict=False))
            )
        if validator:
            validator.validate_events()

    def _evaluate_redefined(self, batch: pa.Table, names: list[str]) -> dict[str, pa.Array]:
        """Return the values that the model uses for the columns `names`, which it redefines."""
        columns = self.model.columns
        definitions = ColumnDefinitions(columns.definitions)
        used_by_inputs, _ = definitions.select_used(columns.input_names)
        arrays = {}
        for name in names:
            missing = columns.missing if name in used_by_inputs else columns.selection_missing
            value = definitions.evaluate_definition(batch, name, missing)
            if value.elements is not None or value.is_four_vector:
                raise InputError(
                    f"The model redefines the column {name!r} as records or four-vectors, which "
                    "cannot be written. Leave it out of --keep."
                )
            items = value.items
            array = pa.array(items if items.dtype == object else to_numbers(items))
            if value.counts is not None:
                offsets = np.append(0, value.counts.cumsum())
                array = pa.LargeListArray.from_arrays(offsets, array)
            arrays[name] = array
        return arrays

    def _select_copied_columns(
        self, table: EventTable, definitions: ColumnDefinitions
    ) -> list[str]:
        columns = self.model.columns
        id_columns = definitions.get_required_columns(filter(None, [columns.event_id]))
        always_copied = {*columns.names, *columns.carried, *id_columns}
        matching = [
            name
            for name in table.columns
            if name not in always_copied and any(_matches_pattern(name, p) for p in self.keep)
        ]
        copied = always_copied.union(self.keep, table.select_readable(matching) if matching else ())
        return [name for name in table.columns if name in copied]


class _FileValidator:
    """Rejects a file whose events are unlike the training events, or are near-copies of them."""

    def __init__(self, model: Model, domain: InputDomain, file_name: str) -> None:
        self._domain_monitor = DomainMonitor(domain, model.columns.input_names, file_name)
        self._copy_monitor = NearCopyMonitor(model.event_keys, domain.event_count, file_name)

    def add_batch(self, inputs: Inputs, event_id: Ids) -> None:
        self._domain_monitor.add_batch(inputs)
        if self._copy_monitor.keys:
            self._copy_monitor.add_batch(inputs, event_id)

    def validate_events(self) -> None:
        """Call this after the last batch, because a sorted file may start with its tail."""
        self._domain_monitor.validate_features()
        self._domain_monitor.validate_masses()
        self._copy_monitor.validate_events()


def find_uncopied_columns(files: Sequence[FileSchema]) -> tuple[str, ...]:
    """Return the input columns that are not in the output."""
    output_columns = set(_merge_names(file.output_schema.names for file in files))
    input_columns = _merge_names(file.input_columns for file in files)
    return tuple(name for name in input_columns if name not in output_columns)


def _matches_pattern(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _merge_names(name_lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(name_lists)))
