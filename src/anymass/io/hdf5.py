"""Reading HDF5: pandas stores, structured datasets, and groups with one dataset per column."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  # Importing it registers the Blosc and bzip2 filters.
import pyarrow as pa

from anymass.io.hdf5_arrays import (
    StoredColumn,
    convert_to_arrow,
    make_row_reader,
    read_dataset_rows,
)
from anymass.io.pandas_store import is_pandas_store, list_store_columns
from anymass.io.reader import iterate_batch_ranges
from anymass.io.urls import InputFile


class Hdf5Reader:
    """The `Reader` of an HDF5 file. A table's name is its path within the file."""

    def __init__(self, path: str) -> None:
        self._file = InputFile(path)

    def list_tables(self) -> dict[str, list[str]]:
        with h5py.File(self._file.get_local_path()) as file:
            return {
                node.name.strip("/"): [column.name for column in columns]
                for node in _iterate_table_nodes(file)
                if (columns := _list_columns(node))
            }

    def iterate_batches(
        self, table_name: str, columns: Sequence[str], batch_size: int
    ) -> Iterator[pa.Table]:
        with h5py.File(self._file.get_local_path()) as file:
            stored = {column.name: column for column in _list_columns(file[f"/{table_name}"])}
            row_counts = {stored[name].row_count: name for name in columns}
            if len(row_counts) > 1:
                lengths = ", ".join(f"{name!r} has {count:,}" for count, name in row_counts.items())
                raise ValueError(f"its columns differ in their number of rows: {lengths}")
            for start, stop in iterate_batch_ranges(max(row_counts), batch_size):
                yield pa.table({name: stored[name].read_range(start, stop) for name in columns})


def _iterate_table_nodes(group: Any) -> Iterator[Any]:
    """Yield the groups and the structured datasets in `group`, recursively, and then `group`."""
    for node in () if is_pandas_store(group) else group.values():
        if isinstance(node, h5py.Group):
            yield from _iterate_table_nodes(node)
        elif isinstance(node, h5py.Dataset) and node.dtype.names and node.ndim:
            yield node
    yield group


def _list_columns(node: Any) -> list[StoredColumn]:
    """Return the columns of a pandas store, a structured dataset or a group of datasets."""
    if is_pandas_store(node):
        return list_store_columns(node)
    if isinstance(node, h5py.Dataset):
        read_records = make_row_reader(node)
        return [
            StoredColumn(name, len(node), partial(_read_field, read_records, name))
            for name in node.dtype.names
        ]
    return [
        StoredColumn(name, len(dataset), partial(_read_dataset, dataset))
        for name, dataset in node.items()
        if isinstance(dataset, h5py.Dataset) and dataset.ndim and not dataset.dtype.names
    ]


def _read_field(read_records: Any, name: str, start: int, stop: int) -> pa.Array:
    return convert_to_arrow(read_records(start, stop)[name])


def _read_dataset(dataset: Any, start: int, stop: int) -> pa.Array:
    return convert_to_arrow(read_dataset_rows(dataset, start, stop))
