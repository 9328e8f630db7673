"""The columns of HDF5 tables, and their conversion to Arrow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

type RowReader = Callable[[int, int], NDArray[Any]]
"""Returns the rows from a start index to a stop index."""


@dataclass(frozen=True)
class StoredColumn:
    """A column in an open file. `read_range` takes a start index and a stop index."""

    name: str
    row_count: int
    read_range: Callable[[int, int], pa.Array]


def make_row_reader(dataset: Any) -> RowReader:
    """Return a reader of `dataset` that keeps its last result, for the columns that share it."""
    return lru_cache(1)(partial(read_dataset_rows, dataset))


def read_dataset_rows(dataset: Any, start: int, stop: int) -> NDArray[Any]:
    """Return `dataset[start:stop]`, also where it has bit fields, which are PyTables' booleans."""
    stored_type = dataset.id.get_type()
    if not stored_type.detect_class(h5py.h5t.BITFIELD) or dataset.dtype.hasobject:
        return dataset[start:stop]
    # HDF5 does not convert bit fields to integers, so the bytes are read in their stored type.
    shape = (min(stop, len(dataset)) - start, *dataset.shape[1:])
    rows = np.empty(shape, dataset.dtype)
    if rows.itemsize != stored_type.get_size():
        raise ValueError(f"the dataset {dataset.name} has a type that is not supported")
    if rows.size:
        selection = dataset.id.get_space()
        selection.select_hyperslab((start, *[0] * (len(shape) - 1)), shape)
        dataset.id.read(h5py.h5s.create_simple(shape), selection, rows, stored_type)
    return rows


def convert_to_arrow(array: NDArray[Any], encoding: str = "utf-8") -> pa.Array:
    """Convert `array`. Each further axis becomes a level of lists, and bytes become text."""
    if array.ndim > 1:
        row_count, length, *inner_shape = array.shape
        items = convert_to_arrow(array.reshape(row_count * length, *inner_shape), encoding)
        return pa.LargeListArray.from_arrays(np.arange(row_count + 1) * length, items)
    if array.dtype.names:
        fields = [convert_to_arrow(array[name], encoding) for name in array.dtype.names]
        return pa.StructArray.from_arrays(fields, array.dtype.names)
    if array.dtype.kind == "S":
        return pa.array(np.strings.decode(array, encoding), pa.string())
    if array.dtype.kind == "O":
        for item in array:
            if isinstance(item, ValueError):
                raise item
        items = [item.decode(encoding) if isinstance(item, bytes) else item for item in array]
        return pa.array(items, from_pandas=True)
    # Arrow accepts only the native byte order, and computes little with half precision.
    is_half = array.dtype.kind == "f" and array.dtype.itemsize == 2
    return pa.array(array.astype(np.float32 if is_half else array.dtype.newbyteorder("=")))
