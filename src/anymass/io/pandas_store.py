"""Reading the data frames and series that pandas writes to HDF5, with h5py alone.

pandas and PyTables would unpickle every attribute of a node as they open it, which runs code.

In the "fixed" format, a frame is a group with one dataset `block<i>_values` for each block of
columns of one dtype, and with the indices `axis0` (columns), `axis1` (rows) and `block<i>_items`.
In the "table" format, it is the structured dataset `table`, in which a field may hold a block.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anymass.io.hdf5_arrays import RowReader, StoredColumn, convert_to_arrow, make_row_reader
from anymass.io.pickles import decode_pickle

_ALL_ROWS = 2**62


def is_pandas_store(node: Any) -> bool:
    return "pandas_type" in node.attrs


def list_store_columns(group: Any) -> list[StoredColumn]:
    """Return the columns of the store in `group`, and then the named levels of its row index."""
    if "table" in group:
        columns, index_levels = _list_table_columns(group)
    elif "values" in group:
        name = _format_label(_read_attribute(group, "name")) or _get_key(group)
        columns = _list_block_columns(group["values"], [name], _count_rows(group, "index"))
        index_levels = _list_index_levels(group, "index")
    else:
        columns, index_levels = _list_frame_columns(group), _list_index_levels(group, "axis1")
    names = {"", *(column.name for column in columns)}
    return columns + [level for level in index_levels if level.name not in names]


def _get_key(group: Any) -> str:
    return group.name.rpartition("/")[2]


def _read_attribute(node: Any, name: str, default: Any = None) -> Any:
    """Return an attribute of `node`. PyTables pickles all but numbers and text."""
    value = node.attrs.get(name, default)
    if isinstance(value, h5py.Empty):
        return ""
    if not isinstance(value, bytes):
        return value
    # PyTables marks text as UTF-8, and leaves a pickle, which ends with a period, as ASCII.
    is_text = node.attrs.get_id(name).get_type().get_cset() == h5py.h5t.CSET_UTF8
    return value.decode() if is_text or not value.endswith(b".") else decode_pickle(value)


def _get_encoding(group: Any) -> str:
    return _read_attribute(group, "encoding") or "utf-8"


def _format_label(label: Any) -> str:
    """Return the name of a column. The levels of a MultiIndex are joined by periods."""
    levels = label if isinstance(label, tuple) else [label]
    return ".".join(str(level) for level in levels if level not in (None, ""))


def _read_block_column(
    read_block: RowReader, column_index: int, start: int, stop: int, encoding: str = "utf-8"
) -> pa.Array:
    rows = read_block(start, stop)
    return convert_to_arrow(rows[:, column_index] if rows.ndim == 2 else rows, encoding)


def _restore_dtype(array: NDArray[Any], dtype_name: str) -> NDArray[Any]:
    """Undo the storage of booleans as bytes and of times as integers. Time zones become UTC."""
    if dtype_name.startswith(("datetime64", "timedelta64")) and array.dtype.kind == "i":
        kind, _, unit = dtype_name.rstrip("]").partition("[")
        return array.astype(f"{kind}[{unit.partition(',')[0] or 'ns'}]")
    return array.astype(bool) if dtype_name == "bool" else array


def _open_fixed_array(dataset: Any) -> RowReader:
    """Return a reader of an array in the fixed format."""
    dtype_name = _read_attribute(dataset, "value_type", "")
    if (shape := _read_attribute(dataset, "shape")) is not None:
        # An empty array is stored as one arbitrary element, and its shape is not transposed.
        is_numeric = dtype_name.startswith(("bool", "int", "uint", "float"))
        empty = np.empty(shape[::-1], dtype_name if is_numeric else "S1")
        return lambda start, stop: empty
    if _read_attribute(dataset, "PSEUDOATOM") == "object":
        decode_objects = cache(lambda: decode_pickle(dataset[0].tobytes()))
        return lambda start, stop: decode_objects()[start:stop]
    if dataset.id.get_type().get_class() == h5py.h5t.BITFIELD:
        dtype_name = "bool"
    read_rows = make_row_reader(dataset)
    return lambda start, stop: _restore_dtype(read_rows(start, stop), dtype_name)


def _count_rows(group: Any, index_key: str) -> int:
    is_multi = _read_attribute(group, f"{index_key}_variety") == "multi"
    dataset = group[f"{index_key}_label0" if is_multi else index_key]
    if "shape" in dataset.attrs or "PSEUDOATOM" in dataset.attrs:
        return len(_open_fixed_array(dataset)(0, _ALL_ROWS))
    return len(dataset)


def _list_index_levels(group: Any, key: str) -> list[StoredColumn]:
    """Return the levels of the fixed-format index `key`. An unnamed level has the name ""."""
    row_count, encoding = _count_rows(group, key), _get_encoding(group)

    def read_array(name: str, start: int, stop: int) -> pa.Array:
        return convert_to_arrow(_open_fixed_array(group[name])(start, stop), encoding)

    def read_level(level: int, start: int, stop: int) -> pa.Array:
        values = read_array(f"{key}_level{level}", 0, _ALL_ROWS)
        return _decode_categories(read_array(f"{key}_label{level}", start, stop), values)

    if _read_attribute(group, f"{key}_variety") == "multi":
        level_count = _read_attribute(group, f"{key}_nlevels")
        readers = {f"{key}_level{i}": partial(read_level, i) for i in range(level_count)}
    else:
        readers = {key: partial(read_array, key)}
    return [
        StoredColumn(_format_label(_read_attribute(group[name], "name")), row_count, reader)
        for name, reader in readers.items()
    ]


def _read_labels(group: Any, key: str) -> list[str]:
    """Return the column names in the fixed-format index `key`."""

    def read_list(name: str) -> list[Any]:
        items = _open_fixed_array(group[name])(0, _ALL_ROWS).tolist()
        encoding = _get_encoding(group)
        return [item.decode(encoding) if isinstance(item, bytes) else item for item in items]

    if _read_attribute(group, f"{key}_variety") != "multi":
        return list(map(_format_label, read_list(key)))
    levels = []
    for level in range(_read_attribute(group, f"{key}_nlevels")):
        # The code -1 marks a missing label.
        values = [*read_list(f"{key}_level{level}"), None]
        levels.append([values[code] for code in read_list(f"{key}_label{level}")])
    return list(map(_format_label, zip(*levels, strict=True)))


def _list_block_columns(dataset: Any, names: list[str], row_count: int) -> list[StoredColumn]:
    """Return the columns `names` of the fixed-format block in `dataset`."""
    read_block = _open_fixed_array(dataset)
    read_column = partial(_read_block_column, read_block)
    read_whole_column = cache(lambda index: read_column(index, 0, row_count))

    def read_range(index: int, start: int, stop: int) -> pa.Array:
        # A column of objects is converted whole, so that all batches have the same type.
        if "PSEUDOATOM" in dataset.attrs:
            return read_whole_column(index)[start:stop]
        return read_column(index, start, stop)

    return [
        StoredColumn(name, row_count, partial(read_range, index))
        for index, name in enumerate(names)
    ]


def _list_frame_columns(group: Any) -> list[StoredColumn]:
    row_count, columns = _count_rows(group, "axis1"), []
    for block in range(_read_attribute(group, "nblocks")):
        names = _read_labels(group, f"block{block}_items")
        columns += _list_block_columns(group[f"block{block}_values"], names, row_count)
    return _sort_columns(columns, _read_labels(group, "axis0"))


def _sort_columns(columns: list[StoredColumn], names: list[str]) -> list[StoredColumn]:
    indices = {name: index for index, name in enumerate(names)}
    return sorted(columns, key=lambda column: indices.get(column.name, len(names)))


def _decode_categories(codes: pa.Array, categories: pa.Array) -> pa.Array:
    """Return the category of each of `codes`. A negative code is a missing value."""
    return categories.take(pc.if_else(pc.less(codes, 0), None, codes))


def _list_table_columns(group: Any) -> tuple[list[StoredColumn], list[StoredColumn]]:
    """Return the columns and the row index of a store in the table format."""
    table = group["table"]
    read_records = make_row_reader(table)
    columns = [
        column
        for field in _read_attribute(group, "values_cols")
        for column in _iterate_field_columns(group, field, read_records)
    ]
    ((_axis, labels),) = _read_attribute(group, "non_index_axes")
    # The levels of a MultiIndex are stored as columns. A plain index has its name in `info`.
    index_name = (_read_attribute(group, "info") or {}).get("index", {}).get("index_name")
    index = StoredColumn(
        _format_label(index_name),
        len(table),
        lambda start, stop: convert_to_arrow(read_records(start, stop)["index"]),
    )
    return _sort_columns(columns, list(map(_format_label, labels))), [index]


def _iterate_field_columns(
    group: Any, field: str, read_records: RowReader
) -> Iterator[StoredColumn]:
    """Yield the columns that one `field` of a table-format store holds."""
    table, encoding = group["table"], _get_encoding(group)
    dtype_name = _read_attribute(table, f"{field}_dtype", "")
    is_categorical = _read_attribute(table, f"{field}_meta") == "category"
    # Since pandas 3.1 each text column has its own marker of missing values, if it needs one.
    has_own_marker = "data_col_nan_rep" in group.attrs and not _read_attribute(group, "nan_rep")
    null_marker = (
        _read_attribute(table, f"{field}_nan_rep")
        if has_own_marker
        else _read_attribute(group, "nan_rep") or "nan"
    )

    def read_block(start: int, stop: int) -> NDArray[Any]:
        return _restore_dtype(read_records(start, stop)[field], dtype_name)

    def read_column(column_index: int, start: int, stop: int) -> pa.Array:
        values = _read_block_column(read_block, column_index, start, stop, encoding)
        if is_categorical:
            if (path := f"meta/{field}/meta") not in group:
                return pa.nulls(len(values), pa.float64())
            (categories, *_), _ = _list_table_columns(group[path])
            return _decode_categories(values, categories.read_range(0, categories.row_count))
        if values.type == pa.string() and null_marker:
            return pc.if_else(pc.equal(values, null_marker), None, values)
        return values

    is_series = _read_attribute(group, "pandas_type") == "series_table"
    for column_index, label in enumerate(_read_attribute(table, f"{field}_kind")):
        name = _get_key(group) if is_series and label == "values" else _format_label(label)
        yield StoredColumn(name, len(table), partial(read_column, column_index))
