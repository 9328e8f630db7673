"""The values that expressions operate on: one item per event, or one list of items per event.

The type of the items is encoded in the array that holds them:

- Numbers are int64 or float64, or uint64 if an integer is 2**63 or more.
- Booleans are float32, so that they can be NaN as well as 0 or 1.
- Strings have dtype object.
- Four-vectors are float64 with shape (4, item_count), and the rows are px, py, pz and E.

NaN marks a missing item of any type. `items != items` tests for it, since `np.isnan` does not
accept dtype object.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anymass.arrays import Bools, Floats, Ints
from anymass.events.tables import convert_to_awkward

Items = NDArray[Any]

BOOLEAN_DTYPE = np.float32
_INSPECTED_ROW_COUNT = 100
"""The number of leading rows that decide whether an object column holds lists."""
_CONTAINER_TYPES = list, tuple, dict, np.ndarray


class ExpressionError(Exception):
    """An expression cannot be evaluated. The caller adds the expression's text to the message."""


@dataclass(frozen=True, eq=False)
class ExpressionValue:
    """The value of an expression for a batch of events.

    Attributes:
        items: The items of all events, concatenated along the last axis.
        counts: The length of each event's list, or None if each event has a single item.
        elements: If the items are records or lists, the Awkward array of them. `items` then holds
            indices into it.
        sentinels: The numbers in `elements` that stand for a missing value.
        is_list_missing: Whether each event's list is missing, as opposed to empty, if any may be.
    """

    items: Items
    counts: Ints | None = None
    elements: Any = None
    sentinels: Sequence[float] = ()
    is_list_missing: Bools | None = None

    @property
    def is_four_vector(self) -> bool:
        return self.items.ndim == 2

    @property
    def is_boolean(self) -> bool:
        return self.items.dtype == BOOLEAN_DTYPE

    @property
    def list_lengths(self) -> Ints:
        """`counts`, for operations that require a list. Raises ExpressionError if it is None."""
        if self.counts is None:
            raise ExpressionError("expected a list for each event, but got a single value")
        return self.counts

    @property
    def event_indices(self) -> Ints:
        """The index of the event that each list item belongs to."""
        return np.repeat(np.arange(len(self.list_lengths)), self.list_lengths)


def broadcast_values(values: Sequence[ExpressionValue]) -> tuple[list[Items], Ints | None]:
    """Return the items of `values` at a common length, and their common `counts`.

    If any of `values` is a list, each event's single items are repeated to that list's length.
    """
    all_counts = [value.counts for value in values if value.counts is not None]
    if not all_counts:
        return [value.items for value in values], None
    counts, *other_counts = all_counts
    if any(not np.array_equal(counts, other) for other in other_counts):
        raise ExpressionError("lists of different lengths are combined")
    broadcast_items = [
        value.items.repeat(counts, axis=-1) if value.counts is None else value.items
        for value in values
    ]
    return broadcast_items, counts


def to_numbers(items: Items) -> Items:
    """Convert `items` to integers or float64. Booleans become 0.0 and 1.0."""
    if items.ndim == 2:
        raise ExpressionError("a four-vector is used as a number; take its .mass or .pt")
    if items.dtype == object:
        example = next((repr(item)[:30] for item in items if not _is_numeric(item)), None)
        raise ExpressionError(
            "text is used as a number" + (f", such as {example}" if example else "")
        )
    return items.astype(float) if items.dtype == BOOLEAN_DTYPE else items


def to_float64(items: Items) -> Floats:
    """Convert numeric or boolean `items` to float64."""
    return to_numbers(items).astype(float, copy=False)


def to_booleans(items: Items) -> Floats:
    """Convert `items` to booleans. Any non-zero number is true, as in both C++ and Python."""
    if items.dtype == BOOLEAN_DTYPE:
        return items
    return make_nullable_booleans(to_numbers(items) != 0, items)


def make_nullable_booleans(mask: Items, *operands: Items) -> Floats:
    """Convert `mask` to `BOOLEAN_DTYPE`, with NaN wherever any of `operands` is missing."""
    booleans = mask.astype(BOOLEAN_DTYPE)
    for operand in operands:
        booleans[operand != operand] = np.nan
    return booleans


def narrow_integers(integers: Items) -> Items:
    """Convert Python or uint64 `integers` to int64 if they fit, and otherwise to uint64."""
    if not len(integers) or (integers.min() >= -(2**63) and integers.max() < 2**63):
        return integers.astype(np.int64)
    if integers.min() < 0 or integers.max() >= 2**64:
        raise ExpressionError(
            "a result overflows a 64-bit integer; multiply by 1.0 first, or use event_id()"
        )
    return integers.astype(np.uint64)


def combine_numbers(function: Callable[..., Items], *operands: Items) -> Items:
    """Apply `function` to numeric `operands`. NumPy alone would round uint64 with int64."""
    if {operand.dtype.kind for operand in operands} != {"i", "u"}:
        return function(*operands)
    return narrow_integers(function(*(operand.astype(object) for operand in operands)))


def convert_column(column: Any, sentinels: Sequence[float]) -> ExpressionValue:
    """Convert an Arrow, Awkward, pandas or NumPy `column` of single values or of flat lists.

    Nulls and `sentinels` become NaN.
    """
    value = convert_nested_column(column, sentinels)
    if value.elements is not None:
        raise ExpressionError("a column holds records or lists of lists")
    return value


def convert_nested_column(column: Any, sentinels: Sequence[float]) -> ExpressionValue:
    """Like `convert_column`, except that the column may also hold records or lists of lists."""
    library = type(column).__module__.partition(".")[0]
    if library == "pyarrow":
        may_be_nested = getattr(column.type, "storage_type", column.type).num_fields
    else:
        may_be_nested = library == "awkward"
    if not may_be_nested:
        array = np.asarray(column)
        leading_items = array[:_INSPECTED_ROW_COUNT] if array.dtype == object else ()
        has_containers = any(isinstance(item, _CONTAINER_TYPES) for item in leading_items)
        if array.ndim == 1 and not array.dtype.names and not has_containers:
            return ExpressionValue(_convert_items(array, sentinels))

    import awkward as ak

    elements, counts = convert_to_awkward(column), None
    if elements.ndim > 1:
        elements = ak.fill_none(elements, [], axis=0)
        elements, counts = ak.flatten(elements), ak.to_numpy(ak.num(elements)).astype(np.int64)
    if elements.fields or elements.ndim > 1:
        return ExpressionValue(np.arange(len(elements)), counts, elements, sentinels)
    items = ak.to_numpy(elements)
    if np.ma.is_masked(items):
        nullable_items = items.data.astype(object)
        nullable_items[items.mask] = None
        items = nullable_items
    return ExpressionValue(_convert_items(np.asarray(items), sentinels), counts)


def _convert_items(array: Items, sentinels: Sequence[float]) -> Items:
    """Convert the one-dimensional `array` to one of the item types in the module's docstring."""
    if array.dtype.kind in "OSU":
        items = [item.decode() if isinstance(item, bytes) else item for item in array.tolist()]
        if any(isinstance(item, str) for item in items):
            return np.array([item if isinstance(item, str) else np.nan for item in items], object)
        if any(isinstance(item, bool) for item in items):
            return np.array(items, BOOLEAN_DTYPE)
        is_integer = items and all(isinstance(item, int) for item in items)
        array = narrow_integers(array) if is_integer else np.array(items, float)
    if array.dtype.kind not in "biuf":
        raise ExpressionError(f"a column has dtype {array.dtype}, which is not numeric")
    if array.dtype.kind == "u":
        converted = narrow_integers(array.astype(np.uint64))
    else:
        converted = array.astype({"b": BOOLEAN_DTYPE, "f": float, "i": np.int64}[array.dtype.kind])
    if sentinels:
        # Comparing in float32 also matches a sentinel that a float32 column has rounded.
        with np.errstate(over="ignore"):
            rounded = array.astype(np.float32)
            is_sentinel = np.isin(rounded, np.array(sentinels, np.float32))
        if 0 in sentinels:  # A float64 value that underflows in float32 is not the sentinel 0.
            is_sentinel &= (rounded != 0) | (array == 0)
        if is_sentinel.any():
            converted = np.where(is_sentinel, np.nan, converted)
    return converted


def _is_numeric(item: Any) -> bool:
    try:
        float(item)
    except ValueError:
        return False
    return True
