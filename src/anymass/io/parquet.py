"""Reading Parquet files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from anymass.io.urls import InputFile, split_query

_READ_BUFFER_BYTES = 2**20
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetReader:
    """The `Reader` of a Parquet file, which may be one part of a Hive-partitioned dataset."""

    def __init__(self, path: str) -> None:
        self._file = InputFile(path)

    def list_tables(self) -> dict[str, list[str]]:
        with self._open_file() as file:
            names = file.schema_arrow.names
            partition_names = [name for name in self._parse_partition_values() if name not in names]
            return {"": names + partition_names}

    def iterate_batches(
        self, table_name: str, columns: Sequence[str], batch_size: int
    ) -> Iterator[pa.Table]:
        partition_values = self._parse_partition_values()
        with self._open_file() as file:
            # Each access of these properties takes a time proportional to the column count.
            schema = file.schema_arrow
            stored_names = set(schema.names)
            stored_columns = [name for name in columns if name in stored_names]
            batches = (
                file.iter_batches(batch_size, columns=stored_columns)
                if file.metadata.num_rows
                else [schema.empty_table().select(stored_columns)]
            )
            for batch in batches:
                table = pa.table(batch)
                for name in set(columns).difference(stored_columns):
                    table = table.append_column(name, pa.repeat(partition_values[name], len(batch)))
                yield table.select(columns)

    def _parse_partition_values(self) -> dict[str, pa.Scalar]:
        """Return the columns that are encoded in directory names, as in `mass=2000/`."""
        path, _ = split_query(self._file.path)
        return {
            name: _parse_partition_value(unquote(text))
            for name, text in re.findall(r"(?:^|/)(\w+)=([^/]*)(?=/)", path)
        }

    @contextmanager
    def _open_file(self) -> Iterator[pq.ParquetFile]:
        with self._file.open_seekable() as stream:
            # Without a read buffer, Arrow holds an entire row group of each column in memory.
            yield pq.ParquetFile(stream, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)


def _parse_partition_value(text: str) -> pa.Scalar:
    if text == _NULL_PARTITION:
        return pa.scalar(None)
    if not (number_match := re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", text)):
        return pa.scalar(text)
    if any(number_match.groups()):
        return pa.scalar(float(text))
    return pa.scalar(int(text), pa.int64() if int(text) < 2**63 else pa.uint64())
