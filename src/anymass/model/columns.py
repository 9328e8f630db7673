"""Reading a model's inputs from a data frame, a mapping of columns or an array."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from anymass.arrays import Floats, Ids
from anymass.errors import InputError
from anymass.events.conversion import is_sentinel, to_event_ids, to_numbers
from anymass.events.folds import hash_inputs
from anymass.events.inputs import Inputs
from anymass.events.tables import get_column_names, select_columns
from anymass.events.units import Ranges, validate_units
from anymass.expressions.definitions import ColumnDefinitions, Definitions, compute_selection_mask
from anymass.model.array_checks import require_condition

_MAX_DEFINITION_CHARACTERS = 2**20


@dataclass(frozen=True)
class InputColumns:
    """The columns that a model reads.

    `names` lists them in the order that a plain array must have. All but `mass` and `event_id` are
    features. The sentinel values in `missing` become NaN. `carried` names columns that are not
    inputs, but that `anymass.apply` copies where a file has them. In a table, a name may be one of
    the `definitions`, and an event that fails the `preselection` gets a NaN mass.
    """

    names: tuple[str, ...]
    mass: str
    event_id: str | None = None
    missing: tuple[float, ...] = ()
    carried: tuple[str, ...] = ()
    definitions: Definitions = ()
    preselection: str | None = None
    ranges: Ranges = ()
    """The magnitudes of the inputs in training. It is empty until the model is trained."""
    selection_missing: tuple[float, ...] = field(default=(), compare=False, repr=False)
    """The sentinel values that are NaN in the preselection too, as in format version 2."""
    scales: tuple[float, ...] = ()
    """Each feature's factor before it is rounded to float32. It is empty if all factors are 1."""

    def __post_init__(self) -> None:
        require_condition(len(set(self.names)) == len(self.names), "a column is named twice")
        are_listed = self.mass in self.names and self.event_id in (None, *self.names)
        require_condition(
            are_listed and self.mass != self.event_id, "the mass or the id is not a column"
        )
        require_condition(
            len(self.ranges) in (0, len(self.input_names)), "the ranges are of other inputs"
        )
        require_condition(
            len(self.scales) in (0, len(self.features))
            and all(0 < scale < np.inf for scale in self.scales),
            "the scales are not one positive number for each feature",
        )
        require_condition(
            sum(len(text) for _, text in self.definitions) < _MAX_DEFINITION_CHARACTERS,
            "the expressions are too long",
        )
        require_condition(self.required_columns, "no column is read")

    @cached_property
    def features(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name not in (self.mass, self.event_id))

    @property
    def input_names(self) -> tuple[str, ...]:
        """The name of each of `Inputs.get_columns`."""
        return (*self.features, self.mass)

    @cached_property
    def scale_by_name(self) -> dict[str, float]:
        """The `scales` other than 1, by the name of their feature."""
        pairs = zip(self.features, self.scales, strict=False)
        return {name: scale for name, scale in pairs if scale != 1}

    @cached_property
    def required_columns(self) -> list[str]:
        """The columns that a table must have."""
        return ColumnDefinitions(self.definitions).get_required_columns(self._evaluated_names)

    @property
    def _evaluated_names(self) -> list[str]:
        return [*self.names, *filter(None, [self.preselection])]

    def read_inputs(
        self, X: Any, use_mass: bool, source_name: str = "the table"
    ) -> tuple[Inputs, Ids]:
        """Return the inputs and the id of each event of `X`.

        With no id column, the id is a hash of the inputs that the classifier uses. Error messages
        refer to `X` as `source_name`.
        """
        table, condition = self._evaluate_columns(X)
        row_count = len(table[self.mass])
        matrix = np.empty((len(self.input_names), row_count), np.float32)
        for column, name in zip(matrix, self.input_names, strict=True):
            values, description = table[name], f"Column {name!r} of {source_name}"
            if name in self.scale_by_name:
                with np.errstate(over="ignore"):
                    values = self._read_float64(values, description) * self.scale_by_name[name]
            values = to_numbers(values, description, np.float32)
            column[:] = _validate_length(values, name, row_count)
        inputs = Inputs.from_matrix(self.replace_sentinels(matrix))
        if self.event_id is None:
            event_id = hash_inputs(inputs.get_columns(include_mass=use_mass))
        else:
            description = f"Column {self.event_id!r} of {source_name}"
            event_id = to_event_ids(table[self.event_id], description)
            _validate_length(event_id, self.event_id, row_count)
        if self.preselection and condition is not None:
            is_selected = compute_selection_mask(condition, self.preselection)
            inputs.mass[~is_selected] = np.nan
        if self.ranges:
            validate_units(self.ranges, inputs, self.input_names, source_name)
        return inputs, event_id

    def sample_features(self, X: Any, sample_size: int) -> Floats:
        """Return the unscaled float64 features, one per row, of about `sample_size` events."""
        table, _ = self._evaluate_columns(X)
        stride = len(table[self.mass]) // sample_size | 1
        rows = [self._read_float64(table[name], name, stride) for name in self.input_names]
        *features, mass = rows
        return np.reshape(features, (len(features), len(mass)))[:, np.isfinite(mass)]

    def restore_feature(self, name: str, values: Floats) -> Floats:
        """Return the float32 `values` of the input `name` in the unit of its column."""
        scale = self.scale_by_name.get(name)
        return values if scale is None else values.astype(float) / scale

    def _read_float64(self, values: Any, description: str, stride: int = 1) -> Floats:
        numbers = to_numbers(values, description)[::stride]
        for sentinel in self.missing:
            numbers = np.where(is_sentinel(numbers, sentinel), np.nan, numbers)
        return numbers

    def replace_sentinels(self, values: Floats) -> Floats:
        """Replace the `missing` values by NaN, in place, and return `values`."""
        for sentinel in self.missing:
            values[values == np.float32(sentinel)] = np.nan
        return values

    def _evaluate_columns(self, X: Any) -> tuple[dict[str, Any], Any]:
        """Return the columns `names`, and the preselection's value if `X` is a table."""
        if (available := get_column_names(X)) is not None:
            table = select_columns(X, self.required_columns, available)
            evaluate = ColumnDefinitions(self.definitions).evaluate_columns
            if self.preselection is None or self.selection_missing == self.missing:
                columns = evaluate(table, self._evaluated_names, self.missing)
                return columns, columns[self.preselection] if self.preselection else None
            conditions = evaluate(table, [self.preselection], self.selection_missing)
            return evaluate(table, self.names, self.missing), conditions[self.preselection]
        if hasattr(X, "iloc") and X.ndim == 2 and X.shape[1] == len(self.names):
            return {name: X.iloc[:, index] for index, name in enumerate(self.names)}, None
        array = np.asarray(X)
        if array.ndim != 2 or array.shape[1] != len(self.names):
            raise InputError(
                f"The array has shape {array.shape}; it needs one row per event, with the "
                f"{len(self.names)} columns {', '.join(self.names)}."
            )
        return dict(zip(self.names, array.T, strict=True)), None


def _validate_length(values: Any, name: str, row_count: int) -> Any:
    if len(values) != row_count:
        raise InputError(f"Column {name!r} has {len(values)} rows, not {row_count}.")
    return values
