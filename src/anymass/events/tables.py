"""Column access for in-memory tables: pandas, Polars, Arrow, Awkward, NumPy records and dicts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from anymass.errors import InputError, format_name_suggestion, require_columns
from anymass.events.momentum_fields import MOMENTUM_PROPERTIES, find_momentum_fields

_DIMENSIONS_REGEX = re.compile(r"(\[\d+\])+$")


def get_column_names(table: Any) -> list[str] | None:
    """Return the column names of `table`, or None for an array, whose columns have no names."""
    if isinstance(table, Mapping):
        names = list(table)
    elif isinstance(table, np.ndarray):
        names = list(table.dtype.names or ())
    else:
        # Arrow; pandas and Polars; Awkward. The lookup is on the type, because a data frame also
        # exposes its columns as attributes.
        keys = [key for key in ("column_names", "columns", "fields") if hasattr(type(table), key)]
        names = list(getattr(table, keys[0])) if keys else []
    return [name for name in names if isinstance(name, str)] or None


def expand_collection_names(table: Any, names: Sequence[str]) -> list[str]:
    """Return `names` with each Awkward collection replaced by its NanoAOD branch names.

    The collection Jet with the field pt gives nJet and Jet_pt, which `select_columns` resolves.
    """
    expanded: list[str] = []
    for name in names:
        if fields := getattr(type(table[name]), "fields", None) and table[name].fields:
            count_name = [f"n{name}"] if table[name].ndim > 1 else []
            branches = [*count_name, *(f"{name}_{field}" for field in fields)]
            expanded += [branch for branch in branches if branch not in names]
        else:
            expanded.append(name)
    return expanded


def select_columns(table: Any, names: Sequence[str], available: Sequence[str]) -> dict[str, Any]:
    """Return the columns `names` of `table`, whose own column names are `available`.

    A name may also be one that `find_source_columns` resolves.
    """
    derived = {}
    for name in set(names).difference(available):
        if sources := find_source_columns(name, available):
            derived[name] = derive_column(table, name, sources, "The table", available)
    require_columns("The table", names, [*available, *derived])
    return {name: derived[name] if name in derived else table[name] for name in names}


def find_source_columns(name: str, available: Sequence[str]) -> list[str]:
    """Return the columns in `available` from which the absent column `name` may be derived.

    Jet.pt and Jet_pt are the field pt of the records in the column Jet, and nJet is their count.
    Either is also a component of the four-vectors in split branches, such as Delphes's Jet.PT.
    Whether a column holds records, and which fields they have, shows only in `derive_column`.
    """
    # ROOT appends the dimensions of a fixed-size array to the name of its branch.
    if arrays := [column for column in available if _DIMENSIONS_REGEX.sub("", column) == name]:
        return arrays[:1]
    for collection, attribute in _iterate_name_splits(name):
        for separator in "._":
            if (spelling := f"{collection}{separator}{attribute}") in available:
                return [spelling]
        prefix = f"{collection}."
        paths = [column.removeprefix(prefix) for column in available if column.startswith(prefix)]
        if attribute in MOMENTUM_PROPERTIES and (fields := find_momentum_fields(paths)):
            return [prefix + path for path in fields.values()]
        # The name of a split branch may end with a period.
        if parents := [column for column in (collection, prefix) if column in available]:
            return parents[:1]
    return [name[1:]] if name.startswith("n") and name[1:] in available else []


def _iterate_name_splits(name: str) -> Iterator[tuple[str, str]]:
    """Yield the text before and after each period or underscore of `name`, from the last on."""
    for separator in reversed(list(re.finditer("[._]", name))):
        yield name[: separator.start()], name[separator.end() :]


def derive_column(
    table: Any, name: str, sources: Sequence[str], table_name: str, available: Sequence[str] = ()
) -> Any:
    """Compute the column `name` from the `sources` in `table` that `find_source_columns` gave.

    An error message calls the table `table_name`, and suggests one of the `available` columns.
    """
    source = sources[0]
    is_other_spelling = _DIMENSIONS_REGEX.sub("", source).replace(".", "_") == name.replace(
        ".", "_"
    )
    if len(sources) == 1 and is_other_spelling:
        return table[source]
    # These modules are slow to import, so they are imported on first use.
    import awkward as ak

    from anymass.events import records

    if len(sources) > 1:
        collection, attribute = next(
            split for split in _iterate_name_splits(name) if source.startswith(f"{split[0]}.")
        )
        leaves = {
            path.removeprefix(f"{collection}."): convert_to_awkward(table[path]) for path in sources
        }
        return records.compute_momentum_property(leaves, attribute)
    array, collection = convert_to_awkward(table[source]), source.rstrip(".")
    column, attribute = None, name[len(collection) + 1 :]
    if array.fields and name == f"n{source}":
        column = ak.num(array) if array.ndim > 1 else None
    elif array.fields and (column := records.get_field(array, attribute)) is None:
        column = records.compute_momentum_property(records.split_fields(array), attribute)
    if column is None:
        fields = [f"{collection}.{path}" for path in records.split_fields(array)]
        suggestion = format_name_suggestion(name, fields or available or sources)
        raise InputError(f"{table_name} has no column {name!r}; {suggestion}")
    return column


def convert_to_awkward(column: Any) -> Any:
    """Convert an Arrow, pandas or NumPy `column` to an Awkward array."""
    import awkward as ak

    library = type(column).__module__.partition(".")[0]
    if library == "pyarrow":
        return ak.from_arrow(column)
    is_numeric = getattr(column, "dtype", None) is not None and column.dtype != object
    return ak.Array(
        column if library == "awkward" else np.asarray(column) if is_numeric else list(column)
    )
