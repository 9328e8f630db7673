"""The interface that the reader of each file format implements, and the code that they share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

NON_NUMERIC_KEY = b"anymass.non_numeric"
"""The key of a text column's field metadata that says which value is not a number."""


class Reader(Protocol):
    """Reads one file. The file is open only while a method runs, so a job can hold thousands."""

    def list_tables(self) -> dict[str, list[str]]:
        """Return the column names of each table. A format with one table per file names it ''."""

    def iterate_batches(
        self, table_name: str, columns: Sequence[str], batch_size: int, /
    ) -> Iterator[pa.Table]:
        """Yield `columns` in batches of at most `batch_size` rows.

        A table without rows yields one empty batch, which carries the column types.
        """


def iterate_batch_ranges(row_count: int, batch_size: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop index of each batch, or one empty range if `row_count` is 0."""
    for start in range(0, max(row_count, 1), batch_size):
        yield start, min(start + batch_size, row_count)


def resize_batches(
    batches: Iterable[pa.Table], schema: pa.Schema, batch_size: int
) -> Iterator[pa.Table]:
    """Yield the rows of `batches`, `batch_size` at a time. Without rows, yield one empty batch."""
    buffered, is_first = schema.empty_table(), True
    for batch in batches:
        buffered = pa.concat_tables([buffered, batch]) if len(buffered) else batch
        while len(buffered) >= batch_size:
            yield buffered[:batch_size]
            buffered, is_first = buffered[batch_size:], False
    if len(buffered) or is_first:
        yield buffered
