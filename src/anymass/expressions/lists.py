"""Indexing, sorting and reducing the list of each event."""

import awkward as ak
import numpy as np

from anymass.arrays import Bools, Ints
from anymass.expressions.values import (
    BOOLEAN_DTYPE,
    ExpressionError,
    ExpressionValue,
    Items,
    broadcast_values,
    combine_numbers,
    narrow_integers,
    to_booleans,
    to_float64,
    to_numbers,
)


def apply_subscript(
    value: ExpressionValue, key: ExpressionValue, from_end: bool = False
) -> ExpressionValue:
    """Evaluate `value[key]`, where `key` is a boolean list or one index per event.

    A negative index counts from the end of the list only if `from_end` is set. Otherwise it gives
    a missing item, because NanoAOD uses the index -1 for "no object".
    """
    if key.counts is None:
        if key.is_boolean:
            raise ExpressionError("a mask needs one boolean for each item of the list")
        indices = ExpressionValue(key.items + value.list_lengths) if from_end else key
        return take_items(value, indices)
    if not key.is_boolean:
        raise ExpressionError(
            "a list of numbers is a mask in ROOT, but indices in Python; write x[flags != 0] or "
            "take(x, indices)"
        )
    event_indices = value.event_indices
    (items, mask), _ = broadcast_values([value, key])
    is_selected = mask == 1
    counts = np.bincount(event_indices[is_selected], minlength=len(key.counts))
    return ExpressionValue(items[..., is_selected], counts)


def take_items(value: ExpressionValue, indices: ExpressionValue) -> ExpressionValue:
    """Return the items at `indices` of each list. An index out of range gives a missing item."""
    lengths = ExpressionValue(value.list_lengths)
    offsets = ExpressionValue(value.list_lengths.cumsum() - value.list_lengths)
    (index, length, offset), counts = broadcast_values([indices, lengths, offsets])
    index = to_float64(index)
    if (np.isfinite(index) & (index != np.floor(index))).any():
        raise ExpressionError("a list index is not an integer")
    in_range = (index >= 0) & (index < length)
    items = value.items
    if in_range.all():
        return ExpressionValue(items[..., offset + index.astype(int)], counts)
    nullable_dtype = float if items.dtype.kind in "iu" else items.dtype
    result = np.full((*items.shape[:-1], len(index)), np.nan, nullable_dtype)
    result[..., in_range] = items[..., offset[in_range] + index[in_range].astype(int)]
    return ExpressionValue(result, counts)


def slice_lists(value: ExpressionValue, item_slice: slice) -> ExpressionValue:
    """Apply `item_slice` to each list."""
    return _gather_items(value.items, _get_item_indices(value)[:, item_slice])


def concatenate_lists(first: ExpressionValue, second: ExpressionValue) -> ExpressionValue:
    """Append each event's list in `second` to its list in `first`."""
    if (first.is_four_vector, first.is_boolean) != (second.is_four_vector, second.is_boolean):
        raise ExpressionError("lists of different item types are concatenated")
    item_indices = ak.concatenate(
        [_get_item_indices(first), _get_item_indices(second) + first.items.shape[-1]], axis=1
    )
    operands = [
        value.items if value.is_four_vector or value.is_boolean else to_numbers(value.items)
        for value in (first, second)
    ]
    items = combine_numbers(lambda *arrays: np.concatenate(arrays, axis=-1), *operands)
    return _gather_items(items, item_indices)


def argsort_lists(value: ExpressionValue) -> ExpressionValue:
    """Return the indices that sort each list in ascending order.

    Equal items keep their order. A missing item comes last, and its index is missing too, so that
    it does not pass for the largest item when the order is reversed.
    """
    items, event_indices = to_numbers(value.items), value.event_indices
    # NumPy sorts NaN last.
    order = np.lexsort([items, event_indices])
    indices = order - (value.list_lengths.cumsum() - value.list_lengths)[event_indices]
    is_missing = (items != items)[order]
    return ExpressionValue(
        np.where(is_missing, np.nan, indices) if is_missing.any() else indices, value.counts
    )


def sum_lists(value: ExpressionValue) -> ExpressionValue:
    """Sum each list of numbers or four-vectors. The sum of integers is an integer."""
    items = value.items if value.is_four_vector else to_numbers(value.items)
    if items.dtype.kind in "iu" and np.abs(items.astype(float)).sum() >= 2**62:
        exact_sums = np.zeros(len(value.list_lengths), object)
        np.add.at(exact_sums, value.event_indices, items.astype(object))
        return ExpressionValue(narrow_integers(exact_sums))
    sums = [
        ak.to_numpy(ak.sum(ak.unflatten(component, value.list_lengths), axis=1))
        for component in np.atleast_2d(items)
    ]
    return ExpressionValue(np.array(sums if value.is_four_vector else sums[0], items.dtype))


def find_extremum_index(value: ExpressionValue, maximum: bool) -> ExpressionValue:
    """Return the index of each list's largest item if `maximum` is set, or else of its smallest.

    The result is missing if the list is empty or has a missing item.
    """
    items = to_numbers(value.items)
    optional_index = (ak.argmax if maximum else ak.argmin)(
        ak.unflatten(items, value.list_lengths), axis=1
    )
    index = ak.to_numpy(ak.fill_none(optional_index, -1)).astype(float)
    has_missing = _has_true_item(np.isnan(items), value.counts)
    return ExpressionValue(np.where((index < 0) | has_missing, np.nan, index))


def reduce_booleans(value: ExpressionValue, short_circuit_value: bool) -> ExpressionValue:
    """Compute `any` of each list if `short_circuit_value` is true, and `all` if it is false.

    One item equal to `short_circuit_value` decides the result. Without such an item, the result is
    missing if the list has a missing item.
    """
    booleans = to_booleans(value.items)
    is_decided = _has_true_item(booleans == short_circuit_value, value.counts)
    has_missing = _has_true_item(np.isnan(booleans), value.counts)
    default = np.where(has_missing, np.nan, not short_circuit_value)
    return ExpressionValue(np.where(is_decided, short_circuit_value, default).astype(BOOLEAN_DTYPE))


def _has_true_item(mask: Bools, counts: Ints | None) -> Bools:
    """Return, for each event, whether `mask` is true for any item of its list."""
    return sum_lists(ExpressionValue(mask.astype(np.int64), counts)).items > 0


def _get_item_indices(value: ExpressionValue) -> ak.Array:
    """Return the indices into `value.items`, as one list per event."""
    return ak.unflatten(np.arange(value.items.shape[-1]), value.list_lengths)


def _gather_items(items: Items, item_indices: ak.Array) -> ExpressionValue:
    """Build one list per event from its `item_indices` into `items`."""
    counts: Ints = ak.to_numpy(ak.num(item_indices)).astype(np.int64)
    flat_indices = ak.to_numpy(ak.flatten(item_indices)).astype(np.int64)
    return ExpressionValue(items[..., flat_indices], counts)
