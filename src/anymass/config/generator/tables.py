"""Choosing the table of events in a file, and reading a small sample of its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from anymass.config.generator.columns import match_names
from anymass.config.generator.kinds import ContentEvidence, inspect_content, select_evidence_columns
from anymass.errors import InputError
from anymass.expressions.values import ExpressionError, ExpressionValue, convert_column
from anymass.io.locations import FileLocation
from anymass.io.source import EventTable, list_tables

MAX_SAMPLED_ROWS = 2000
_MAX_BATCH_CELLS = 10_000_000
_PROBED_COLUMN_COUNT = 10
_MAX_RECORD_TABLE_WIDTH = 100
"""A wider table is not searched for records: its collections are already split into branches."""
_EVENT_TABLE_PATTERNS = (
    r"(?!.*truth).*(nominal|nosys).*",
    r"(.*/)?(events|collectiontree|delphes|reco)",
)
_METADATA_TABLE_REGEX = re.compile(
    r"^(runs|luminosityblocks|parametersets|parentage|##.*|pool.*)$|meta|sum_?(of)?_?w|cutflow",
    re.I,
)
_VARIATION_TABLE_REGEX = re.compile(r"truth|particle_?level|(^|/)gen|(up|down|dn)$", re.I)


@dataclass(frozen=True)
class InspectedFile:
    """A file's `table` of events, and the names of its `other_tables` that may hold events too."""

    table: EventTable
    has_rows: bool
    content: ContentEvidence
    other_tables: list[str]


def inspect_file(location: FileLocation) -> InspectedFile:
    """Open the events at `location`, and read the columns that tell data from simulation."""
    table_names = _rank_tables(location) if location.table is None else []
    if table_names:
        location = replace(location, table=table_names[0])
    table = _open_with_derived_columns(location)
    batch = read_first_rows(table, select_evidence_columns(table.columns), MAX_SAMPLED_ROWS)
    has_rows = bool(len(batch) if batch.num_columns else _count_rows(table, 1))
    columns = {
        name: column.items.astype(float)
        for name, column in convert_columns([batch]).items()
        if has_rows and column.items.dtype != object
    }
    return InspectedFile(table, has_rows, inspect_content(columns), table_names[1:])


def read_first_rows(table: EventTable, names: Sequence[str], row_count: int) -> pa.Table:
    """Return up to `row_count` rows of those columns in `names` that can be decoded."""
    if not names:
        return pa.table({})
    try:
        return next(table.iterate_batches(names, row_count))
    except InputError:
        readable_names = table.select_readable(names)
        if len(readable_names) == len(names):
            raise
        return read_first_rows(table, readable_names, row_count)


def sample_rows(table: EventTable, names: Sequence[str]) -> pa.Table:
    """Return evenly spaced rows of a large first batch, because the file may be sorted."""
    batch_size = max(_MAX_BATCH_CELLS // max(len(names), 1), MAX_SAMPLED_ROWS)
    batch = read_first_rows(table, names, batch_size)
    return batch.take(np.arange(0, len(batch), len(batch) // MAX_SAMPLED_ROWS + 1))


def convert_columns(batches: Sequence[pa.Table]) -> dict[str, ExpressionValue]:
    """Concatenate each column that all `batches` have, and that an expression can use.

    The `counts` of a result are those of the first batch, and only show whether it holds lists.
    """
    columns = {}
    for name in batches[0].column_names:
        try:
            values = [convert_column(batch[name], ()) for batch in batches]
        except ExpressionError, KeyError, ValueError, TypeError:
            continue
        items = np.concatenate([value.items for value in values])
        if items.ndim == 1:
            columns[name] = ExpressionValue(items, values[0].counts)
    return columns


def _open_with_derived_columns(location: FileLocation) -> EventTable:
    """Open `location` so that its columns include the fields of records and those of friends."""
    table = EventTable(location, [])
    names = [name for friend in location.friends for name in EventTable(friend, []).columns]
    if location.format in ("ROOT", "Parquet") and len(table.columns) <= _MAX_RECORD_TABLE_WIDTH:
        first_row = read_first_rows(table, list(dict.fromkeys(table.columns)), 1)
        for field in first_row.schema:
            names += _list_field_names(field.name, field.type)
    names = [name for name in names if name not in table.columns]
    return EventTable(location, names) if names else table


def _list_field_names(name: str, data_type: pa.DataType) -> list[str]:
    """Return the dotted name of each leaf of the column `name`, or `[name]` if it is no record."""
    data_type = getattr(data_type, "storage_type", data_type)
    if pa.types.is_struct(data_type):
        return [
            leaf_name
            for field in data_type
            if field.name.isidentifier()
            for leaf_name in _list_field_names(f"{name}.{field.name}", field.type)
        ]
    is_list = isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return _list_field_names(name, data_type.value_type) if is_list else [name]


def _rank_tables(location: FileLocation) -> list[str]:
    """Return the tables that may hold the nominal events, best first, or [] if there is one table.

    A conventional name decides, even if that table is empty. Otherwise the table with the most
    values comes first, and one with a single row, which is typical of metadata, comes last.
    """
    columns_by_table = list_tables(location)
    if len(columns_by_table) < 2:
        return []
    names = [name for name in columns_by_table if not _METADATA_TABLE_REGEX.search(name)]
    names = [name for name in names if not _VARIATION_TABLE_REGEX.search(name)] or names
    names = match_names(_EVENT_TABLE_PATTERNS, names) or names or list(columns_by_table)

    def compute_rank(name: str) -> tuple[bool, int]:
        row_count = _count_rows(EventTable(replace(location, table=name), []), MAX_SAMPLED_ROWS)
        return row_count != 1, row_count * len(columns_by_table[name])

    return sorted(names, key=compute_rank, reverse=True) if len(names) > 1 else names


def _count_rows(table: EventTable, max_count: int) -> int:
    """Return the number of rows of `table`, up to `max_count`. Raise if it cannot be decoded."""
    errors = []
    for name in table.columns[:_PROBED_COLUMN_COUNT]:
        try:
            return len(next(table.iterate_batches([name], max_count)))
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return 0
