"""Parsing and validating X, y and sample_weight by scikit-learn's conventions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from anymass.arrays import Bools, Floats, Ids
from anymass.errors import InputError, require_columns, warn_caller
from anymass.events.conversion import to_numbers
from anymass.events.dataset import Events, SampleEvents
from anymass.events.float_range import choose_feature_scales
from anymass.events.hypotheses import assign_signal_points
from anymass.events.inputs import Inputs
from anymass.events.tables import get_column_names
from anymass.model.columns import InputColumns
from anymass.training.validation import (
    describe_small_class,
    get_trainable_mask,
    validate_events,
)

_SCALE_SAMPLE_SIZE = 10_000


class BaseClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The tags, fitted attributes and input checks that scikit-learn requires of a classifier."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        # Balancing deliberately removes any information on the class from the mass column.
        tags.classifier_tags.poor_score = True
        return tags

    def _set_fitted_attributes(self, X: Any, classes: NDArray[Any], names: Sequence[str]) -> None:
        self.classes_ = classes
        self.n_features_in_ = len(names)
        if get_column_names(X):
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _validate_table(self, X: Any) -> Any:
        """Return `X` as a table to score. An array must have the column count of the training."""
        check_is_fitted(self)
        if get_column_names(X):
            return X
        array = _validate_array(X, ensure_min_samples=0)
        validate_data(self, array, reset=False, skip_check_array=True)
        return array


def assign_column_roles(
    X: Any, mass: str | int | None, event_id: str | int | None, missing: float | None
) -> tuple[InputColumns, Any]:
    """Return the role of each column of `X`, and `X` as a table that `InputColumns` can read.

    If `mass` is None, the last feature takes the role of the mass.
    """
    given_names = get_column_names(X)
    table = X if given_names else _validate_array(X, ensure_min_features=2)
    if given_names and len(given_names) != len(getattr(X, "columns", given_names)):
        raise InputError("Some columns of X have names that are not strings. Rename them.")
    names = given_names or [f"x{index}" for index in range(table.shape[1])]
    require_columns("X", names, names)
    id_name = None if event_id is None else resolve_column_name(event_id, names)
    input_names = [name for name in names if name != id_name]
    *_, last_name = input_names or names
    mass_name = last_name if mass is None else resolve_column_name(mass, names)
    if mass_name == id_name:
        raise InputError(f"Column {mass_name!r} cannot be both the mass and the event id.")
    sentinels = () if missing is None or np.isnan(missing) else (float(missing),)
    columns = InputColumns(tuple(names), mass_name, id_name, sentinels)
    if mass is not None and not columns.features:
        raise InputError("X has no features: it needs a column besides the mass and the id.")
    return columns, table


def read_training_inputs(
    columns: InputColumns, table: Any, use_mass: bool
) -> tuple[InputColumns, Inputs, Ids]:
    """Return `columns` with the scales that the features need, and the inputs and ids."""
    inputs, event_id = columns.read_inputs(table, use_mass)
    features = columns.sample_features(table, _SCALE_SAMPLE_SIZE)
    if scales := choose_feature_scales(features, columns.features):
        columns = replace(columns, scales=scales)
        inputs, event_id = columns.read_inputs(table, use_mass)
    return columns, inputs, event_id


def make_labelled_events(
    inputs: Inputs,
    event_id: Ids,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    true_mass: ArrayLike | None,
    columns: InputColumns,
    trusted_features: Sequence[str | int],
) -> tuple[NDArray[Any], Events]:
    """Return the two class labels and the trainable events, validated as in `anymass.run`."""
    row_count = len(inputs)
    classes, is_signal = _parse_labels(y, row_count)
    weight = to_event_array(sample_weight, "sample_weight", row_count, 1.0)
    true_masses = np.where(
        is_signal, to_event_array(true_mass, "true_mass", row_count, np.nan), np.nan
    )
    is_trainable_signal = is_signal & get_trainable_mask(inputs.mass, weight)
    signal_point = np.zeros(row_count, int)
    signal_point[is_trainable_signal] = assign_signal_points(true_masses[is_trainable_signal])
    events = Events(inputs, event_id, is_signal, weight, signal_point, true_masses)
    file_index = np.zeros(row_count, np.int32)
    samples = [
        SampleEvents(
            kind, kind, [f"the {kind} of X"], inputs, event_id, weight, true_masses, file_index
        ).take_rows(mask & (weight != 0))
        for kind, mask in events.class_masks.items()
    ]
    trusted_names = [resolve_column_name(column, columns.names) for column in trusted_features]
    events = validate_events(events, samples, columns, trusted_names)
    if message := describe_small_class(events):
        warn_caller(message)
    return classes, events


def resolve_column_name(column: str | int, names: Sequence[str]) -> str:
    """Return the name of the `column` of X, which is given by its name or its index."""
    if isinstance(column, str):
        require_columns("X", [column], names)
        return column
    if not isinstance(column, int | np.integer) or not -len(names) <= column < len(names):
        raise InputError(f"X has {len(names)} columns, so it has none at index {column!r}.")
    return names[column]


def to_event_array(values: ArrayLike | None, name: str, row_count: int, default: float) -> Floats:
    """Return the argument `name` as one float for each row, or `default` for each if it is None."""
    array = np.full(row_count, default) if values is None else to_numbers(values, name)
    if len(array) != row_count:
        raise InputError(f"X has {row_count:,} rows, but {name} has {len(array):,}.")
    return array


def _validate_array(X: Any, **size_limits: int) -> Any:
    # A data frame is not converted, because a common float dtype would round its event ids.
    if hasattr(X, "iloc") and X.ndim == 2:
        return X
    return check_array(X, dtype=None, ensure_all_finite=False, **size_limits)


def _parse_labels(y: ArrayLike, row_count: int) -> tuple[NDArray[Any], Bools]:
    """Return the two sorted class labels, and which rows have the second, the signal."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(labels)
    if len(labels) != row_count:
        raise InputError(f"X has {row_count:,} rows, but y has {len(labels):,}.")
    classes = np.unique(labels)
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes[0]}; it needs signal and background.")
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported, but y has {len(classes)} labels."
        )
    return classes, labels == classes[1]
