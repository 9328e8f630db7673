"""Writing batches of events to Parquet and ROOT files."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from anymass.atomic_write import stage_output
from anymass.errors import InputError

OUTPUT_TREE_NAME = "anymass"


def unify_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return a schema with the columns of all `schemas`, each promoted to a common type."""
    schemas = list(schemas)
    # Arrow promotes uint64 with a signed type to int64, which cannot hold the values from 2**63 up.
    unsigned = {field.name for schema in schemas for field in schema if field.type == pa.uint64()}

    def get_column_type(field: pa.Field) -> pa.DataType:
        is_unsigned = field.name in unsigned and pa.types.is_integer(field.type)
        return pa.uint64() if is_unsigned else field.type

    without_metadata = [
        pa.schema([(field.name, get_column_type(field)) for field in schema]) for schema in schemas
    ]
    try:
        return pa.unify_schemas(without_metadata, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"A column has incompatible types in the input files: {error}") from error


def write_batches(batches: Iterable[pa.Table], schema: pa.Schema, path: Path) -> int:
    """Write `batches` to `path` atomically, and return the number of rows written.

    The format is ROOT if the suffix of `path` is `.root`, and Parquet otherwise. A column of
    `schema` that a batch lacks is filled with nulls.
    """
    open_writer = _open_root_writer if path.suffix.lower() == ".root" else _open_parquet_writer
    row_count = 0
    with stage_output(path) as temporary_path, open_writer(temporary_path, schema) as append_table:
        for batch in batches:
            if len(batch):
                columns_by_name = dict(zip(batch.column_names, batch.columns, strict=True))
                columns = [
                    _cast_column(columns_by_name.get(field.name, pa.nulls(len(batch))), field)
                    for field in schema
                ]
                append_table(pa.table(columns, schema=schema))
            row_count += len(batch)
    return row_count


@contextmanager
def _open_parquet_writer(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends a table to a new Parquet file at `path`."""
    # Floating-point values rarely repeat, so dictionary encoding and compression only cost time.
    compressible = [field.name for field in schema if not pa.types.is_floating(field.type)]
    compression = dict.fromkeys(schema.names, "none") | dict.fromkeys(compressible, "snappy")
    with pq.ParquetWriter(
        path, schema, use_dictionary=compressible, compression=compression
    ) as writer:
        yield writer.write_table


@contextmanager
def _open_root_writer(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends a table to a TTree in a new ROOT file at `path`."""
    import awkward as ak
    import uproot

    branch_names = _make_branch_names(schema.names)

    def convert_to_branches(table: pa.Table) -> dict[str, Any]:
        branches = {}
        for name, column in zip(branch_names, table.columns, strict=True):
            if column.null_count and not (
                pa.types.is_floating(column.type) or pa.types.is_nested(column.type)
            ):
                raise InputError(
                    f"Column {name!r} has null values, which a ROOT branch of type {column.type} "
                    "cannot store. Write a Parquet file instead."
                )
            array = ak.from_arrow(column)
            array = ak.fill_none(array, [], axis=0) if array.ndim > 1 else array
            is_floating = "float" in str(array.type)
            branches[name] = (
                ak.fill_none(array, np.float32("nan")) if is_floating else ak.drop_none(array)
            )
        return branches

    with uproot.recreate(path) as file:
        empty_branches = convert_to_branches(schema.empty_table())
        branch_types = {name: array.type.content for name, array in empty_branches.items()}
        try:
            tree = file.mktree(
                OUTPUT_TREE_NAME, branch_types, counter_name=lambda name: f"{name}__length"
            )
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"A column cannot be written to ROOT: {error}. Write a Parquet file instead."
            ) from error
        yield lambda table: tree.extend(convert_to_branches(table))


def _make_branch_names(column_names: list[str]) -> list[str]:
    """Return unique names with only letters, digits and underscores, for ROOT's expressions."""
    branch_names: dict[str, None] = {}
    # The score columns are last. Iterating in reverse lets them keep their names in a collision.
    for column_name in reversed(column_names):
        name = re.sub(r"\W+", "_", column_name, flags=re.ASCII).strip("_") or "column"
        while name in branch_names:
            name += "_"
        branch_names[name] = None
    return list(reversed(branch_names))


def _cast_column(column: pa.Array, field: pa.Field) -> pa.Array:
    """Return `column` with the type of `field`."""
    if column.type == pa.null():
        return pa.nulls(len(column), field.type)
    try:
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise InputError(
            f"Column {field.name!r} has incompatible types in the input files: {error}"
        ) from error
