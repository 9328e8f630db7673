"""Converting a user's column to floating-point numbers or to event ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anymass.arrays import Bools, Floats, Ids
from anymass.errors import InputError


def to_numbers(values: Any, name: str, dtype: type[np.floating[Any]] = np.float64) -> Floats:
    """Return `values` as a one-dimensional array of `dtype`. Error messages call it `name`.

    A null becomes NaN, and a value that overflows `dtype` becomes infinite.
    """
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype)
    except ValueError as error:
        raise InputError(f"{name} does not hold one number per event: {error}") from error
    if array.ndim != 1:
        raise InputError(f"{name} has shape {array.shape}; it must hold one number per event.")
    return array


def is_sentinel(values: Floats, sentinel: float) -> Bools:
    """Return which `values` equal `sentinel`, whether a file stored it as float32 or float64."""
    with np.errstate(over="ignore"):
        rounded = np.float32(sentinel)
        if values.dtype == np.float32:
            return np.equal(values, rounded)
        return np.equal(values, sentinel) | np.equal(values, rounded)


def to_event_ids(values: Any, name: str) -> Ids:
    """Return the integer `values` modulo 2⁶⁴, as uint64. Error messages call them `name`."""
    array: NDArray[Any] = np.asarray(values)
    if array.dtype.kind == "O" and all(isinstance(value, int | np.integer) for value in array):
        return np.array([int(value) % 2**64 for value in array], np.uint64)
    if array.dtype.kind in "iu" and array.ndim == 1:
        return array.astype(np.uint64)
    numbers = to_numbers(array, name)
    # A rounded event_id changes the fold index, so the score would not be out-of-fold.
    max_exact_id = 2.0 ** (np.finfo(array.dtype if array.dtype.kind == "f" else float).nmant + 1)
    is_invalid = ~((numbers == np.floor(numbers)) & (np.abs(numbers) <= max_exact_id))
    if is_invalid.any():
        raise InputError(
            f"{name} cannot be the event id: it holds {numbers[is_invalid][0]:g}. Ids must be "
            f"integers, and need an integer type above {max_exact_id:.0f}."
        )
    return numbers.astype(np.int64).astype(np.uint64)
