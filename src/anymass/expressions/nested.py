"""Values whose items are records or lists: their fields, their inner lists and their momenta.

Such a value holds indices into its `elements`, so indexing, masking and slicing it need no code of
their own.
"""

from dataclasses import replace
from typing import Any

import awkward as ak
import numpy as np

from anymass.events.records import get_field, make_momenta, split_fields
from anymass.expressions.values import ExpressionError, ExpressionValue, convert_nested_column


def select_field(value: ExpressionValue, name: str) -> ExpressionValue | None:
    """Return the field `name` of the records in `value`, or None if they have no such field."""
    if (field := get_field(value.elements, name)) is None:
        return None
    return resolve_elements(replace(value, elements=field))


def resolve_elements(value: ExpressionValue) -> ExpressionValue:
    """Replace the indices in `value` by their elements, if an `ExpressionValue` can hold those."""
    elements = value.elements
    if elements.fields if elements.ndim == 1 else value.counts is not None:
        return value
    resolved = convert_nested_column(_gather_elements(value), value.sentinels)
    if elements.ndim == 1:
        return replace(resolved, counts=value.counts)
    return replace(resolved, is_list_missing=value.items != value.items)


def flatten_lists(value: ExpressionValue) -> ExpressionValue:
    """Concatenate the inner lists of each event."""
    if value.elements is None or value.elements.ndim == 1:
        raise ExpressionError("flatten expects a list of lists for each event")
    inner_lists = ak.fill_none(_gather_elements(value), [], axis=0)
    lists = ak.flatten(ak.unflatten(inner_lists, value.list_lengths), axis=2)
    return convert_nested_column(lists, value.sentinels)


def convert_to_four_vectors(value: ExpressionValue) -> ExpressionValue:
    """Return the four-vectors that the records in `value` describe, or raise ExpressionError."""
    if value.elements.ndim > 1:
        raise ExpressionError(
            "a list of lists is used as numbers; select one list as in x[0], or use flatten(x)"
        )
    leaves = split_fields(value.elements)
    if (momenta := make_momenta(leaves)) is None:
        raise ExpressionError(
            f"records are used as numbers; name one of their fields: {', '.join(list(leaves)[:8])}"
        )
    components = [
        resolve_elements(replace(value, elements=component))
        for component in (momenta.px, momenta.py, momenta.pz, momenta.energy)
    ]
    if components[0].elements is not None:
        raise ExpressionError("a list of lists of four-vectors is used; select one list as in x[0]")
    # A split branch is one record per event, whose fields are lists.
    return replace(components[0], items=np.array([value.items for value in components], float))


def call_tvector2_method(value: ExpressionValue, name: str) -> ExpressionValue | None:
    """Return `Mod()` or `Phi()` if `value` holds TVector2s. ROOT's `Phi()` is in [0, 2π) there."""
    if name not in ("Mod", "Phi") or sorted(split_fields(value.elements)) != ["fX", "fY"]:
        return None
    px, py, _, _ = convert_to_four_vectors(value).items
    items = np.hypot(px, py) if name == "Mod" else np.arctan2(py, px) % (2 * np.pi)
    return ExpressionValue(items, value.counts)


def _gather_elements(value: ExpressionValue) -> Any:
    """Return the element of each item of `value`, or None where the item is missing."""
    indices = np.nan_to_num(value.items, nan=-1).astype(np.int64)
    layout = ak.contents.IndexedOptionArray.simplified(
        ak.index.Index64(indices), ak.to_layout(value.elements)
    )
    return ak.Array(layout)
