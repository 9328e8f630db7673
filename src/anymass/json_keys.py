"""Explicit JSON keys for result classes, so that renaming a field cannot change an output file."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np


def json_keys[Result](*keys: str, **renamed: str) -> Callable[[type[Result]], type[Result]]:
    """Declare the JSON key of every field of a dataclass.

    Each of `keys` is also the name of its field. `renamed` maps a key to a field with another
    name. A subclass declares only its own fields. Fields with `repr=False` are not serialized.
    """
    own_keys = {key: key for key in keys} | {field: key for key, field in renamed.items()}

    def declare_keys(cls: Any) -> Any:
        key_by_field = getattr(cls, "_json_keys", {}) | own_keys
        field_names = [field.name for field in fields(cls) if field.repr]
        if mismatched := set(field_names) ^ set(key_by_field):
            raise TypeError(
                f"The fields and the json_keys of {cls.__name__} differ in {sorted(mismatched)}."
            )
        cls._json_keys = {name: key_by_field[name] for name in field_names}
        return cls

    return declare_keys


def to_json_value(value: Any) -> Any:
    """Convert results, arrays and containers to dicts, lists and scalars, recursively."""
    if is_dataclass(value):
        keys = value._json_keys  # type: ignore[union-attr]
        return {key: to_json_value(getattr(value, name)) for name, key in keys.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    return value
