"""One table of events in one file, whatever its format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import chain, zip_longest
from typing import Any

import pyarrow as pa

from anymass.errors import (
    AnymassError,
    InputError,
    format_name_suggestion,
    require_columns,
    require_extra,
)
from anymass.events.tables import derive_column, find_source_columns
from anymass.io.locations import FileLocation
from anymass.io.memory import convert_column_to_arrow
from anymass.io.reader import NON_NUMERIC_KEY, Reader, resize_batches
from anymass.io.urls import describe_failure, is_url

BATCH_ROWS = 1 << 18
_MAX_LISTED_TABLES = 8
_BOOKKEEPING_TABLES = ("LuminosityBlocks", "Runs")


class EventTable:
    """The table at `location` that has the `needed` columns.

    If a file has several tables and none is named, the only one with those columns is selected.
    A needed column may also be a field of a record, or a column of a friend. `columns` lists the
    table's own columns, and then those needed ones. `name` identifies the table in messages.
    """

    def __init__(self, location: FileLocation, needed: Sequence[str]) -> None:
        self.location = location
        self._reader = _create_reader(location)
        with translate_read_errors(self.location):
            self._columns_by_table = tables = self._reader.list_tables()
        self.table = _select_table(location, tables, needed)
        self.name = f"{location.name}:{self.table}" if len(tables) > 1 else location.name
        # Some jobs write a tree with no branches when no event passes.
        self._is_branchless = not tables[self.table]
        self._stored_columns = tables[self.table] or list(needed)
        stored = set(self._stored_columns)
        absent = [name for name in dict.fromkeys(needed) if name not in stored]
        self._source_columns = {
            name: sources
            for name in absent
            if (sources := find_source_columns(name, self._stored_columns))
        }
        errors = self._discard_underivable_columns()
        self._friend_columns = self._find_friend_columns(
            [name for name in absent if name not in self._source_columns]
        )
        self.columns = [*self._stored_columns, *self._source_columns, *self._friend_columns]
        self._require_columns(needed, errors)

    @property
    def friend_locations(self) -> list[FileLocation]:
        """The friends from which needed columns are read."""
        return [friend.location for friend, _ in self._friend_columns.values()]

    def iterate_batches(self, columns: Sequence[str], rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        """Yield `columns` in the file's row order, in at least one batch of at most `rows` rows."""
        if self._is_branchless:
            yield pa.table(dict.fromkeys(columns, pa.array([], pa.float64())))
        elif any(name in self._friend_columns for name in columns):
            yield from self._iterate_joined_batches(columns, rows)
        else:
            yield from self._iterate_own_batches(columns, rows)

    def select_readable(self, columns: Sequence[str]) -> list[str]:
        """Return those of `columns` that can be decoded."""
        reader: Any = self._reader
        stored = set(self._columns_by_table[self.table])
        if self.location.format == "ROOT":
            with translate_read_errors(self.location):
                names = [name for name in columns if name in stored]
                unreadable = set(names).difference(reader.select_readable(self.table, names))
            return [name for name in columns if name not in unreadable]
        # In these formats an error concerns the file, so it must not be hidden.
        if self.location.format in ("CSV", "Parquet") or not columns:
            return list(columns)
        try:
            next(self.iterate_batches(columns, rows=1))
        except InputError:
            half = len(columns) // 2
            halves = (columns[:half], columns[half:]) if half else ()
            return [name for names in halves for name in self.select_readable(names)]
        return list(columns)

    def cast_to_numbers(self, batch: pa.Table, names: Sequence[str]) -> pa.Table:
        """Return `batch` with numbers in the columns `names`, or raise an InputError."""
        schema = batch.schema
        for name in names:
            field, description = schema.field(name), f"Column {name!r} of {self.name}"
            is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
            if is_number or field.type == pa.bool_():
                continue
            if pa.types.is_struct(field.type):
                raise InputError(
                    f"{description} holds a record per event, not one number. Name one of its "
                    f"fields, as in {name}.{field.type[0].name}."
                )
            if pa.types.is_nested(field.type):
                raise InputError(
                    f"{description} holds a list per event, not one number. Use an expression "
                    f"such as {name}[0]."
                )
            if reason := (field.metadata or {}).get(NON_NUMERIC_KEY):
                raise InputError(f"{description} is not numeric: {reason.decode()}.")
            try:
                numbers = batch[name].cast(pa.float64())
            except pa.ArrowException as error:
                raise InputError(f"{description} is not numeric: {error}") from error
            batch = batch.set_column(schema.get_field_index(name), name, numbers)
        return batch

    def _discard_underivable_columns(self) -> dict[str, InputError]:
        """Derive one row of `_source_columns`. Remove those that fail, and return their errors."""
        errors = {}
        if sources := list(dict.fromkeys(chain.from_iterable(self._source_columns.values()))):
            first_row = next(self._iterate_own_batches(sources, 1))
            for name in list(self._source_columns):
                try:
                    self._derive_column(first_row, name)
                except InputError as error:
                    errors[name] = error
                    del self._source_columns[name]
        return errors

    def _derive_column(self, batch: pa.Table, name: str) -> pa.Array:
        sources = self._source_columns[name]
        column = derive_column(batch, name, sources, self.name, self._stored_columns)
        return convert_column_to_arrow(column)

    def _require_columns(self, needed: Sequence[str], errors: dict[str, InputError]) -> None:
        available = set(self.columns)
        for name in needed:
            if name in available:
                continue
            for table_name, columns in self._columns_by_table.items():
                if name in columns and self.location.table is None:
                    file_name = self.location.name
                    raise InputError(
                        f"{self.name} has no column {name!r}, but {table_name} has. If both have "
                        f"the same rows, write '{self.name} + {file_name}:{table_name}'."
                    )
            if name in errors:
                raise errors[name]
        require_columns(self.name, needed, self.columns)

    def _iterate_own_batches(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        sources = [self._source_columns.get(name, [name]) for name in columns]
        stored_columns = list(dict.fromkeys(chain.from_iterable(sources)))
        with translate_read_errors(self.location):
            for batch in self._reader.iterate_batches(self.table, stored_columns, rows):
                derived_batch = batch
                for name in filter(self._source_columns.__contains__, columns):
                    column = self._derive_column(batch, name)
                    derived_batch = derived_batch.append_column(name, column)
                yield derived_batch if derived_batch is batch else derived_batch.select(columns)

    def _find_friend_columns(self, names: list[str]) -> dict[str, tuple[EventTable, str]]:
        """Return the first friend that has each of `names`, and the column's name there."""
        friend_columns: dict[str, tuple[EventTable, str]] = {}
        friends = self._iterate_friends()
        while names and (friend := next(friends, None)):
            alias, location = friend
            tables = list_tables(location)
            if location.table is not None:
                tables = {"": tables[_select_table(location, tables, [])]}
            own_names = {
                name: own_name
                for name in names
                for own_name in (name.removeprefix(f"{alias}."), name)
                if any(_has_column(own_name, columns) for columns in tables.values())
            }
            if own_names:
                table = EventTable(location, list(own_names.values()))
                table._reject_index()
                friend_columns |= {name: (table, own_names[name]) for name in own_names}
                names = [name for name in names if name not in own_names]
        return friend_columns

    def _iterate_friends(self) -> Iterator[tuple[str | None, FileLocation]]:
        """Yield the alias and location of the friends that the user named, then of stored ones."""
        yield from ((friend.table, friend) for friend in self.location.friends)
        if self.location.format == "ROOT":
            reader: Any = self._reader
            with translate_read_errors(self.location):
                stored_friends = reader.list_friends(self.table)
            yield from stored_friends.items()

    def _reject_index(self) -> None:
        reader: Any = self._reader
        with translate_read_errors(self.location):
            if self.location.format == "ROOT" and reader.has_index(self.table):
                raise InputError(
                    f"The friend {self.name} has an index, so its entries may be in another order. "
                    "Only friends with the same entries in the same order can be read."
                )

    def _iterate_joined_batches(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        own_names = [name for name in columns if name not in self._friend_columns]
        # Without a column of its own, one is read all the same to compare the row counts.
        own_names = own_names or self._columns_by_table[self.table][:1]
        names_by_table = {self: {name: name for name in own_names}}
        for name in filter(self._friend_columns.__contains__, columns):
            friend, friend_name = self._friend_columns[name]
            names_by_table.setdefault(friend, {})[name] = friend_name
        streams = [
            resize_batches(
                table.iterate_batches(list(dict.fromkeys(names.values())), rows),
                pa.schema([]),
                rows,
            )
            for table, names in names_by_table.items()
        ]
        for batches in zip_longest(*streams, fillvalue=pa.table({})):
            for table, batch in zip(names_by_table, batches, strict=True):
                if len(batch) != len(batches[0]):
                    raise InputError(
                        f"{self.name} and its friend {table.name} differ in their number of rows."
                    )
            if not all(batch.num_columns for batch in batches):
                yield pa.table(dict.fromkeys(columns, pa.array([], pa.float64())))
                continue
            fields, arrays = [], []
            for names, batch in zip(names_by_table.values(), batches, strict=True):
                for name, stored_name in names.items():
                    fields.append(batch.field(stored_name).with_name(name))
                    arrays.append(batch[stored_name])
            yield pa.table(arrays, schema=pa.schema(fields)).select(columns)


def list_tables(location: FileLocation) -> dict[str, list[str]]:
    """Return the column names of each table in the file at `location`."""
    with translate_read_errors(location):
        return _create_reader(location).list_tables()


def _create_reader(location: FileLocation) -> Reader:
    if location.format == "HDF5":
        require_extra("hdf5", "h5py", "hdf5plugin")
    # Each format's library is slow to import, so only the one in use is imported.
    module = import_module(f"anymass.io.{location.format.lower()}")
    source = location.path if location.content is None else location.content
    return getattr(module, f"{location.format.title()}Reader")(source)


@contextmanager
def translate_read_errors(location: FileLocation) -> Iterator[None]:
    """Convert any error of a reader into an InputError that names the file."""
    try:
        yield
    except MemoryError, AnymassError:
        raise
    # The readers' libraries raise errors of every type on a damaged file.
    except Exception as error:
        cause = describe_failure(error, location.path)
        # A traceback would print the original message, which may have the URL's credentials.
        raise InputError(f"{location.name} cannot be read as {location.format}: {cause}") from (
            None if is_url(location.path) else error
        )


def _has_column(name: str, columns: Sequence[str]) -> bool:
    return name in columns or bool(find_source_columns(name, columns))


def _select_table(
    location: FileLocation, tables: dict[str, list[str]], needed: Sequence[str]
) -> str:
    """Return the table that `location` names, or else the one with the most `needed` columns."""
    if location.table is not None:
        if (name := location.table.strip("/")) not in tables:
            suggestion = format_name_suggestion(name, filter(None, tables))
            raise InputError(f"{location.name} has no tree or table {name!r}; {suggestion}")
        return name
    if not tables:
        raise InputError(f"{location.name} holds no tree or table.")
    if len(tables) == 1:
        return next(iter(tables))
    match_counts = {
        name: sum(_has_column(column, columns) for column in needed)
        for name, columns in tables.items()
    }
    complete = [name for name, columns in tables.items() if set(needed) <= set(columns)] or [
        name for name, count in match_counts.items() if count == len(needed)
    ]
    if len(complete) > 1:
        raise InputError(
            f"{location.name} has {len(complete)} tables with the needed columns "
            f"({', '.join(complete[:_MAX_LISTED_TABLES])}). Name one, as in "
            f"{location.name}:{complete[0]}."
        )
    if complete:
        return complete[0]
    best_name = max(tables, key=lambda name: (match_counts[name], len(tables[name])))
    # Bookkeeping trees share a few columns with the events, such as NanoAOD's run number. A table
    # with more matches than that holds the events, and a missing column must be reported.
    is_bookkeeping = best_name in _BOOKKEEPING_TABLES or match_counts[best_name] < len(needed) / 2
    branchless = [name for name in tables if not tables[name]]
    return branchless[0] if branchless and is_bookkeeping else best_name
