"""The functions that an expression may call. Their names ignore case and underscores."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import vector

from anymass.errors import InputError, format_name_suggestion
from anymass.events.conversion import to_event_ids
from anymass.events.folds import mix_bits
from anymass.expressions import lists, nested
from anymass.expressions.operators import apply_binary_operator
from anymass.expressions.values import (
    BOOLEAN_DTYPE,
    ExpressionError,
    ExpressionValue,
    Items,
    broadcast_values,
    combine_numbers,
    to_booleans,
    to_float64,
    to_numbers,
)

type ExpressionFunction = Callable[..., ExpressionValue]
type Overloads = dict[int, ExpressionFunction]
"""The implementations of one function, by argument count."""

_MAX_EVENT_ID_COMPONENTS = 5
_ITEM_SELECTING_FUNCTIONS = "at", "take", "reverse"
_STRUCTURAL_FUNCTIONS = "len", "length", "size", "num", "flatten"
"""These and the item-selecting functions work on lists of any records, and on lists of lists."""


def call_function(name: str, arguments: list[ExpressionValue]) -> ExpressionValue:
    """Call the overload of the function `name` that takes this number of `arguments`."""
    canonical_name = name.lower().replace("_", "")
    if arguments and (receiver := arguments[0]).elements is not None:
        if len(arguments) == 1 and (
            member := nested.select_field(receiver, name)
            or nested.call_tvector2_method(receiver, name)
        ):
            return member
        if canonical_name in _ITEM_SELECTING_FUNCTIONS and len(arguments) < 3:
            indices = ExpressionValue(receiver.items, receiver.counts)
            return restore_elements(call_function(name, [indices, *arguments[1:]]), receiver)
        if canonical_name not in FUNCTIONS and receiver.elements.fields:
            suggestion = format_name_suggestion(name, receiver.elements.fields).rstrip(".")
            raise ExpressionError(f"the records have no field {name[:30]!r}; {suggestion}")
    if canonical_name not in _STRUCTURAL_FUNCTIONS:
        arguments = list(map(convert_records, arguments))
    use_root_argument_order = name in _ROOT_FUNCTIONS and not any(
        argument.is_four_vector for argument in arguments
    )
    overloads = FUNCTIONS.get(name if use_root_argument_order else canonical_name)
    if not overloads:
        suggestion = format_name_suggestion(name, FUNCTIONS).rstrip(".")
        raise ExpressionError(f"there is no function {name[:30]!r}; {suggestion}")
    if len(arguments) not in overloads:
        raise ExpressionError(
            f"{name} takes {' or '.join(map(str, overloads))} arguments, not {len(arguments)}"
        )
    return overloads[len(arguments)](*arguments)


def convert_records(value: ExpressionValue) -> ExpressionValue:
    """Return `value` as an operand: unchanged, or as four-vectors if it holds their records."""
    return value if value.elements is None else nested.convert_to_four_vectors(value)


def restore_elements(indices: ExpressionValue, source: ExpressionValue) -> ExpressionValue:
    """Return the elements of `source` at `indices`, which were selected from its items."""
    if source.elements is None:
        return indices
    value = replace(indices, elements=source.elements, sentinels=source.sentinels)
    return nested.resolve_elements(value)


def _make_elementwise(
    function: Callable[..., Items], convert_argument: Callable[[Items], Any] = to_float64
) -> ExpressionFunction:
    """Wrap the array `function` so that its arguments are broadcast and then converted."""

    def apply_elementwise(*arguments: ExpressionValue) -> ExpressionValue:
        items, counts = broadcast_values(arguments)
        return ExpressionValue(np.asarray(function(*map(convert_argument, items))), counts)

    return apply_elementwise


def _select_by_condition(condition: Items, if_true: Items, if_false: Items) -> Items:
    """Like `np.where`, except that a missing `condition` gives a missing result."""
    if if_true.dtype != if_false.dtype or if_true.ndim != if_false.ndim:
        if_true, if_false = to_numbers(if_true), to_numbers(if_false)
    condition = to_booleans(condition)
    result = combine_numbers(
        lambda first, second: np.where(condition == 1, first, second), if_true, if_false
    )
    is_missing = np.isnan(condition)
    return np.where(is_missing, np.nan, result) if is_missing.any() else result


def _is_missing(items: Items) -> Items:
    """Return whether each item is missing. A four-vector is missing if any component is."""
    return np.asarray(np.atleast_2d(items != items).any(axis=0), BOOLEAN_DTYPE)


def _find_extremum(value: ExpressionValue, maximum: bool) -> ExpressionValue:
    return lists.take_items(value, lists.find_extremum_index(value, maximum))


def _compute_mean(value: ExpressionValue) -> ExpressionValue:
    return ExpressionValue(to_float64(lists.sum_lists(value).items) / value.list_lengths)


def _take_index_lists(value: ExpressionValue, indices: ExpressionValue) -> ExpressionValue:
    """Like `lists.take_items`, except that `indices` must be a list for each event."""
    return lists.take_items(value, ExpressionValue(indices.items, indices.list_lengths))


def _hash_event_id(*components: Items) -> Items:
    """Combine integer `components`, such as the run and event numbers, into one 64-bit id."""
    state = np.zeros(len(components[0]), np.uint64)
    try:
        for component in components:
            state = mix_bits(state + to_event_ids(component, "an argument") + np.uint64(1))
    except InputError as error:
        raise ExpressionError(str(error).rstrip(".")) from error
    return state.view(np.int64)


def _make_vector_constructor(*coordinate_names: str) -> ExpressionFunction:
    """Return a function that builds four-vectors from the coordinates with these names."""

    def convert_to_cartesian(*coordinates: Items) -> Items:
        momenta: Any = vector.array(dict(zip(coordinate_names, coordinates, strict=True)))
        return np.array([momenta.px, momenta.py, momenta.pz, momenta.energy])

    return _make_elementwise(convert_to_cartesian)


def _to_momentum_array(items: Items) -> Any:
    """Convert four-vector `items` to an array of the `vector` library."""
    if items.ndim != 2:
        raise ExpressionError("expected a four-vector, but got a number; make one with p4()")
    return vector.array(dict(zip(("px", "py", "pz", "E"), items, strict=True)))


def _require_four_vector(value: ExpressionValue) -> ExpressionValue:
    if not value.is_four_vector:
        raise ExpressionError("p4 takes a collection, or the 4 arguments pt, eta, phi and mass")
    return value


def _wrap_vector_property(name: str) -> ExpressionFunction:
    """Return a function that reads the `vector` library's property `name` of a four-vector."""

    def get_property(items: Items) -> Items:
        return np.where(_is_missing(items), np.nan, getattr(_to_momentum_array(items), name))

    return _make_elementwise(get_property, np.asarray)


def _wrap_vector_method(name: str) -> ExpressionFunction:
    """Return a function that calls the `vector` library's method `name` on two four-vectors."""

    def call_method(first: Items, second: Items) -> Items:
        result = getattr(_to_momentum_array(first), name)(_to_momentum_array(second))
        return np.where(_is_missing(first + second), np.nan, result)

    return _make_elementwise(call_method, np.asarray)


def _subtract_angles(first: Items, second: Items) -> Items:
    """Return `first` - `second` in radians, wrapped into [-π, π)."""
    return (first - second + np.pi) % (2 * np.pi) - np.pi


def _compute_delta_phi(first: ExpressionValue, second: ExpressionValue) -> ExpressionValue:
    """Return the azimuthal angle of `first` minus that of `second`, for four-vectors or angles."""
    if first.is_four_vector:
        return _wrap_vector_method("deltaphi")(first, second)
    return _make_elementwise(_subtract_angles)(first, second)


def _compute_delta_r(eta1: Items, eta2: Items, phi1: Items, phi2: Items) -> Items:
    """Return ΔR = √(Δη² + Δφ²), with the argument order of `ROOT::VecOps::DeltaR`."""
    return np.hypot(eta1 - eta2, _subtract_angles(phi1, phi2))


_make_p4 = _make_vector_constructor("pt", "eta", "phi", "mass")
_get_mass = _wrap_vector_property("mass")
_fill_missing = _make_elementwise(
    lambda items, default: _select_by_condition(_is_missing(items), default, items), np.asarray
)
_UNARY_UFUNC_NAMES = (
    "sqrt exp log log10 log2 sin cos tan sinh cosh tanh floor ceil asin acos atan asinh acosh atanh"
)
# Each key lists the aliases of one function, separated by spaces.
_OVERLOADS_BY_ALIASES: dict[str, Overloads] = {
    **{
        f"{name} arc{name[1:]}" if name[0] == "a" else name: {
            1: _make_elementwise(getattr(np, name))
        }
        for name in _UNARY_UFUNC_NAMES.split()
    },
    "abs fabs": {1: _make_elementwise(np.abs, to_numbers)},
    "pow power": {2: _make_elementwise(partial(apply_binary_operator, "**"))},
    "atan2 arctan2": {2: _make_elementwise(np.arctan2)},
    "hypot": {2: _make_elementwise(np.hypot)},
    "where": {3: _make_elementwise(_select_by_condition, np.asarray)},
    "isnan": {1: _make_elementwise(_is_missing, np.asarray)},
    "alt fillnone": {2: _fill_missing},
    "eventid": dict.fromkeys(
        range(1, _MAX_EVENT_ID_COMPONENTS + 1), _make_elementwise(_hash_event_id, to_numbers)
    ),
    "min minimum": {
        1: partial(_find_extremum, maximum=False),
        2: _make_elementwise(partial(combine_numbers, np.minimum), to_numbers),
    },
    "max maximum": {
        1: partial(_find_extremum, maximum=True),
        2: _make_elementwise(partial(combine_numbers, np.maximum), to_numbers),
    },
    "argmin": {1: partial(lists.find_extremum_index, maximum=False)},
    "argmax": {1: partial(lists.find_extremum_index, maximum=True)},
    "len length size num": {1: lambda value: ExpressionValue(value.list_lengths)},
    "sum": {1: lists.sum_lists},
    "mean": {1: _compute_mean},
    "any": {1: partial(lists.reduce_booleans, short_circuit_value=True)},
    "all": {1: partial(lists.reduce_booleans, short_circuit_value=False)},
    "at": {
        2: lists.apply_subscript,
        3: lambda value, key, default: _fill_missing(lists.apply_subscript(value, key), default),
    },
    "take": {2: _take_index_lists},
    "argsort": {1: lists.argsort_lists},
    "sort": {1: lambda value: lists.take_items(value, lists.argsort_lists(value))},
    "reverse": {1: lambda value: lists.slice_lists(value, slice(None, None, -1))},
    "concatenate": {2: lists.concatenate_lists},
    "flatten": {1: nested.flatten_lists},
    "p4": {1: _require_four_vector, 4: _make_p4},
    "ptetaphimvector": {4: _make_p4},
    "ptetaphievector": {4: _make_vector_constructor("pt", "eta", "phi", "E")},
    "pxpypzevector": {4: _make_vector_constructor("px", "py", "pz", "E")},
    "invariantmass": {4: lambda *coordinates: _get_mass(lists.sum_lists(_make_p4(*coordinates)))},
    "mass m": {1: _get_mass},
    "energy e": {1: _wrap_vector_property("energy")},
    **{
        aliases: {1: _wrap_vector_property(aliases.split()[0])}
        for aliases in ("pt perp", "eta", "phi", "px x", "py y", "pz z", "p", "mt", "rapidity")
    },
    "deltar": {2: _wrap_vector_method("deltaR")},
    "deltaphi": {2: _compute_delta_phi},
}
# Other libraries order these arguments differently, so only ROOT's exact names use ROOT's order.
_ROOT_FUNCTIONS: dict[str, Overloads] = {
    "DeltaPhi": {2: _make_elementwise(lambda phi1, phi2: _subtract_angles(phi2, phi1))},
    "DeltaR": {4: _make_elementwise(_compute_delta_r)},
}
FUNCTIONS = {
    name: overloads
    for aliases, overloads in _OVERLOADS_BY_ALIASES.items()
    for name in aliases.split()
} | _ROOT_FUNCTIONS
