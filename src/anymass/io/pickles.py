"""Decoding the pickled names and text in pandas HDF5 stores, without running anything.

A pickle can run code only through the classes and functions that it names. Here no name is ever
looked up: each gives an inert record of the arguments and state that the pickle passes to it.
"""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray


class _InertObject:
    """Stands for the result of any call in a pickle. `name` is that of the class or function."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module_name: str, global_name: str, /) -> type[_InertObject]:
        return type("_InertObject", (_InertObject,), {"name": global_name})


def decode_pickle(content: bytes) -> Any:
    """Return the plain data in `content`: None, numbers, text, tuples, lists, dicts and arrays.

    pandas' missing values become None. Any other object raises ValueError.
    """
    # Python 2 pickled both text and binary data as bytes.
    return _convert_object(_InertUnpickler(io.BytesIO(content), encoding="latin-1").load())


def _convert_object(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | bytes):
        return value
    if isinstance(value, list | tuple):
        return type(value)(map(_convert_object, value))
    if isinstance(value, dict):
        return dict(zip(value, _make_object_array(list(value.values())), strict=True))
    name = getattr(value, "name", type(value).__name__)
    if name in ("NA", "_nat_unpickle"):
        return None
    if name == "_reconstruct":
        _version, shape, dtype, is_fortran, items = value.state
        if isinstance(items, list):
            return _make_object_array(items).reshape(shape)
        return _decode_buffer(items, dtype).reshape(shape, order="F" if is_fortran else "C")
    if name == "_frombuffer":
        content, dtype, shape, order, *_ = value.arguments
        return _decode_buffer(content, dtype).reshape(shape, order=order)
    if name == "scalar":
        dtype, content = value.arguments
        return _decode_buffer(content, dtype).item()
    raise ValueError(f"it holds pickled Python objects ({name}), which are never loaded")


def _decode_buffer(content: Any, pickled_dtype: _InertObject) -> NDArray[Any]:
    """Return the numbers or text in `content`, which have the type `pickled_dtype`."""
    _version, byte_order, *_ = pickled_dtype.state
    dtype = np.dtype(byte_order + pickled_dtype.arguments[0])
    if dtype.kind not in "biufU":
        raise ValueError(f"it holds a pickled array of dtype {dtype}, which is not supported")
    return np.frombuffer(content.encode("latin-1") if isinstance(content, str) else content, dtype)


def _make_object_array(items: list[Any]) -> NDArray[Any]:
    """Convert `items`. One that is not plain data becomes its ValueError, to be raised on use."""
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        try:
            array[index] = _convert_object(item)
        except ValueError as error:
            array[index] = error
    return array
