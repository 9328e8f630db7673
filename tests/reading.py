"""Reading whole files and evaluating expressions on them, as the commands do."""

import numpy as np
import pyarrow as pa

from anymass.expressions.definitions import ColumnDefinitions
from anymass.io.locations import locate_files
from anymass.io.selection import iterate_selected_batches
from anymass.io.source import EventTable


def read_columns(source, columns=None, *, base="", batch_size=7):
    """Return `columns`, or else all columns, of the files that match `source`, as lists."""
    batches = []
    for location in locate_files([source], base):
        table = EventTable(location, columns or [])
        batches += table.iterate_batches(columns or table.columns, batch_size)
    return pa.concat_tables(batches).to_pydict()


def evaluate_in_file(text, source):
    """Return the value of the expression `text` for each row of the one file `source`."""
    (location,) = locate_files([source])
    definitions = ColumnDefinitions((("result", text),))
    table = EventTable(location, definitions.get_required_columns(["result"]))
    batches = iterate_selected_batches(table, definitions, ["result"], [])
    return np.concatenate([np.empty(0), *(batch["result"] for batch in batches)])
