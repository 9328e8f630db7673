"""In-memory tables: data frames, Arrow tables, and Awkward and NumPy record arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from anymass.events.tables import expand_collection_names, get_column_names, select_columns
from anymass.io.reader import iterate_batch_ranges


class MemoryReader:
    """Converts only the requested columns to Arrow, so other columns may hold any objects."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def list_tables(self) -> dict[str, list[str]]:
        return {"": expand_collection_names(self._content, self._get_names())}

    def iterate_batches(
        self, table_name: str, columns: Sequence[str], batch_size: int
    ) -> Iterator[pa.Table]:
        selected = select_columns(self._content, columns, self._get_names())
        converted = pa.table(
            {name: convert_column_to_arrow(column) for name, column in selected.items()}
        )
        for start, stop in iterate_batch_ranges(len(converted), batch_size):
            yield converted[start:stop]

    def _get_names(self) -> list[str]:
        if (names := get_column_names(self._content)) is None:
            raise TypeError(f"a {type(self._content).__name__} has no named columns")
        return names


def convert_column_to_arrow(column: Any) -> Any:
    """Convert an Awkward, pandas or NumPy `column`."""
    if type(column).__module__.startswith("awkward"):
        import awkward as ak

        return ak.to_arrow(column, extensionarray=False)
    return column if isinstance(column, pa.ChunkedArray) else pa.array(column)
