"""Validation of a model's arrays, which keeps the compiled kernels from indexing out of bounds."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def require_condition(condition: object, message: str) -> None:
    """Raise a `ValueError` with `message` unless `condition` is true."""
    if not condition:
        raise ValueError(message)


def require_array(
    name: str, array: NDArray[Any], dtype: DTypeLike, *shape: int | None, finite: bool = True
) -> None:
    """Raise a `ValueError` unless `array` has this `dtype` and `shape`, and no NaN.

    None in `shape` matches any length. With `finite`, infinite values are rejected too.
    """
    has_shape = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not has_shape:
        raise ValueError(
            f"{name} has the wrong type or shape: {array.dtype} {array.shape}, expected "
            f"{np.dtype(dtype)} {str(shape).replace('None', 'any')}"
        )
    if finite:
        require_condition(np.isfinite(array).all(), f"{name} contains NaN or infinite values")
    else:
        require_condition(not np.isnan(array).any(), f"{name} contains NaN")
