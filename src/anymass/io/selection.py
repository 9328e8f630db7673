"""Reading the selected events of a table, with their expressions evaluated."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from anymass.errors import InputError
from anymass.expressions.definitions import ColumnDefinitions, compute_selection_mask
from anymass.expressions.syntax import is_name, parse_expression
from anymass.io.locations import FileLocation
from anymass.io.reader import NON_NUMERIC_KEY
from anymass.io.source import EventTable, list_tables


def iterate_selected_batches(
    table: EventTable,
    definitions: ColumnDefinitions,
    names: Sequence[str],
    selections: Sequence[str],
    missing: Sequence[float] = (),
) -> Iterator[dict[str, Any]]:
    """Yield the values of `names` for the rows that pass all `selections`, batch by batch.

    Each name and selection is a numeric column of `table` or one of `definitions`. The sentinel
    values in `missing` apply to the expressions of `names`, but not to those of `selections`.
    """
    evaluated_names = list(dict.fromkeys([*names, *selections]))
    plain_names = [name for name in evaluated_names if name not in definitions]
    row_count = 0
    # The columns of an empty batch may have no types to compute with.
    for batch in filter(
        len, table.iterate_batches(definitions.get_required_columns(evaluated_names))
    ):
        row_count += len(batch)
        numeric_batch = table.cast_to_numbers(batch, plain_names)
        try:
            columns = conditions = definitions.evaluate_columns(
                numeric_batch, names if missing else evaluated_names, missing
            )
            if missing:
                conditions = definitions.evaluate_columns(numeric_batch, selections)
        except InputError as error:
            raise InputError(f"{error}{_describe_text_columns(table, batch, error)}") from None
        is_selected = np.ones(len(batch), bool)
        for selection in selections:
            is_selected &= compute_selection_mask(conditions[selection], selection)
        if is_selected.all():
            yield columns
        else:
            yield {name: np.asarray(values)[is_selected] for name, values in columns.items()}
    if not row_count:
        logging.getLogger("anymass").warning("Note: %s has no events.", table.name)


def _describe_text_columns(table: EventTable, batch: pa.Table, error: InputError) -> str:
    """Return, if `error` is about text, sentences that say why the columns of `batch` are text."""
    return "".join(
        f" Column {field.name!r} of {table.name} is text: {reason.decode()}."
        for field in batch.schema
        if ", text is" in str(error) and (reason := (field.metadata or {}).get(NON_NUMERIC_KEY))
    )


def find_expressions(texts: Iterable[str], location: FileLocation) -> dict[str, str]:
    """Return a definition for each of `texts` that is neither an identifier nor a column name."""
    candidates = [text for text in texts if not is_name(text)]
    files = [location, *location.friends] if candidates else []
    column_names = {
        name for file in files for names in list_tables(file).values() for name in names
    }
    expressions = [text for text in candidates if text not in column_names]
    for text in expressions:
        try:
            parse_expression(text)
        except InputError as error:
            raise InputError(f"{error} Nor is it a column of {location.name}.") from None
    return {text: text for text in expressions}
