"""The values that a model was trained on, and the rejection of events that lie outside them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.errors import InputError
from anymass.events.inputs import Inputs
from anymass.events.units import SENTINEL_VALUES
from anymass.model.array_checks import require_array, require_condition

_NON_FINITE_VALUES = np.nan, np.inf, -np.inf
_SENTINELS = np.array([*SENTINEL_VALUES, 99, 999, 9999, 99999, 999999], np.float32)
_MIN_TOLERATED_FRACTION, _MAX_TOLERATED_FRACTION = 0.001, 0.01
_MAX_FRACTION_RATIO, _MAX_COUNT_RATIO = 100, 10
_SENTINEL_MARGIN = 0.01
"""How far a sentinel must lie outside a feature's range, as a fraction of the range's width."""
_MIN_REPEATS = 5
_MAX_SAMPLED_EVENTS, _MIN_INTERIOR_COUNT, _MIN_INTERIOR_FRACTION = 2000, 50, 0.05
_MIN_DISTANT_MASSES = 5
_MAX_FRACTION_BY_MASS_MARGIN = {0.2: 0.1, 0.5: 0.01}
"""The fraction of the masses that may exceed an end of the training range by a relative margin."""


@dataclass(frozen=True, eq=False)
class InputDomain:
    """A summary of the `event_count` training events.

    `bounds` has the finite minimum and maximum of each feature and then of the mass. `counts[i, j]`
    is the number of events in which feature i is NaN, +inf or −inf, for j < 3, and otherwise is
    `sentinels[j - 3]`.
    """

    bounds: Floats
    sentinels: Floats
    counts: Ints
    event_count: int

    def __post_init__(self) -> None:
        require_array("bounds", self.bounds, np.float64, None, 2)
        require_array("sentinels", self.sentinels, np.float32, None)
        special_count = len(_NON_FINITE_VALUES) + len(self.sentinels)
        require_array("counts", self.counts, np.int64, len(self.bounds) - 1, special_count)
        require_condition(self.event_count > 0, "the number of training events is not positive")

    @property
    def is_varying(self) -> Bools:
        """Which features had more than one value. The model ignores the others."""
        counts, (low, high) = self.counts[:, : len(_NON_FINITE_VALUES)], self.bounds[:-1].T
        return np.less(low, high) | ((counts > 0) & (counts < self.event_count)).any(axis=1)

    def get_training_count(self, feature_index: int, value: float) -> int:
        """Return how often a feature had the non-finite or sentinel `value`; 0 for any other."""
        special_values = np.r_[_NON_FINITE_VALUES, self.sentinels]
        return int(self.counts[feature_index, _match_value(special_values, value)].sum())


def measure_domain(inputs: Inputs) -> InputDomain:
    """Summarise the `inputs` of the training events."""
    bounds = [
        (finite.min(), finite.max()) if len(finite := values[np.isfinite(values)]) else (0, 0)
        for values in inputs.get_columns()
    ]
    special_values = np.r_[_NON_FINITE_VALUES, _SENTINELS].tolist()
    counts = [
        [np.count_nonzero(_match_value(values, value)) for value in special_values]
        for values in inputs.features
    ]
    count_matrix = np.array(counts, np.int64).reshape(-1, len(special_values))
    return InputDomain(np.array(bounds, float), _SENTINELS, count_matrix, len(inputs))


@dataclass(eq=False)
class DomainMonitor:
    """Counts, over the batches of one source, the events that are unlike those of `domain`.

    A value that N training events never showed may still occur in a fraction of about 3/N of new
    events (the rule of three), so that fraction is tolerated, within 0.1% and 1%. Events with no
    mass are ignored.
    """

    domain: InputDomain
    input_names: Sequence[str]
    source_name: str
    event_count: int = 0
    _counts_by_mass_margin: Counter[float] = field(default_factory=Counter)
    _value_counts: Counter[tuple[int, float]] = field(default_factory=Counter)

    def add_batch(self, inputs: Inputs) -> None:
        has_mass = np.isfinite(inputs.mass)
        if not (event_count := int(np.count_nonzero(has_mass))):
            return
        self.event_count += event_count
        low, high = self.domain.bounds[-1]
        # An end near zero takes its margin from the width of the range instead.
        low_scale, high_scale = np.maximum(np.abs([low, high]), (high - low) / 10)
        for margin in _MAX_FRACTION_BY_MASS_MARGIN:
            is_below = inputs.mass < float(low - margin * low_scale)
            is_above = inputs.mass > float(high + margin * high_scale)
            self._counts_by_mass_margin[margin] += int(
                np.count_nonzero((is_below | is_above) & has_mass)
            )
        bounds = self.domain.bounds[:-1]
        is_used = self.domain.is_varying
        # NaN propagates to the extremes, and fails both comparisons.
        minima, maxima = inputs.features.min(axis=1), inputs.features.max(axis=1)
        is_inside = (minima >= bounds[:, 0]) & (maxima <= bounds[:, 1])
        for index in np.flatnonzero(is_used & ~is_inside).tolist():
            for value, count in _count_outliers(inputs.features[index], has_mass, *bounds[index]):
                self._value_counts[index, value] += count
        if event_count >= _MIN_INTERIOR_COUNT:
            self._count_interior_sentinels(inputs.features, has_mass, is_used)

    def validate_features(self) -> None:
        """Reject a feature that is often missing or a sentinel, but rarely was in training."""
        training_total = self.domain.event_count
        tolerance = min(max(3 / training_total, _MIN_TOLERATED_FRACTION), _MAX_TOLERATED_FRACTION)
        for (index, value), count in self._value_counts.most_common():
            training_count = self.domain.get_training_count(index, value)
            max_fraction = tolerance + _MAX_FRACTION_RATIO * training_count / training_total
            if count > max(max_fraction * self.event_count, _MAX_COUNT_RATIO * training_count):
                description = "missing" if np.isnan(value) else f"exactly {value:g}"
                raise InputError(
                    f"The feature {self.input_names[index]!r} is {description} in "
                    f"{count / self.event_count:.1%} of the events of {self.source_name}, but in "
                    f"{training_count or 'none'} of the {training_total:,} training events, so "
                    "their scores would be wrong. Fill it, remove those events, or train on such "
                    "events too."
                )

    def validate_masses(self) -> None:
        """Reject masses that are far outside the training range, unless they are a sparse tail."""
        low, high = self.domain.bounds[-1]
        for margin, count in self._counts_by_mass_margin.items():
            max_fraction = max(_MAX_FRACTION_BY_MASS_MARGIN[margin], 3 / self.domain.event_count)
            if count >= _MIN_DISTANT_MASSES and count > max_fraction * self.event_count:
                raise InputError(
                    f"The mass {self.input_names[-1]!r} is far outside the training range, "
                    f"{low:.4g} to {high:.4g}, in {count / self.event_count:.1%} of the events of "
                    f"{self.source_name}, and no cut is flat there. Remove those events, or train "
                    "on samples that cover them."
                )

    def _count_interior_sentinels(self, features: Floats, has_mass: Bools, is_used: Bools) -> None:
        """Count sentinels within a feature's range, such as −1 for an angle, in a subsample.

        They are valid values too, so only a large fraction shows that they stand for missing ones.
        """
        sentinels, bounds = self.domain.sentinels, self.domain.bounds[:-1]
        is_interior = (bounds[:, :1] <= sentinels) & (sentinels <= bounds[:, 1:])
        is_unseen = self.domain.counts[:, len(_NON_FINITE_VALUES) :] == 0
        stride = len(has_mass) // _MAX_SAMPLED_EVENTS | 1
        is_sampled = has_mass[::stride]
        min_count = max(_MIN_INTERIOR_COUNT, _MIN_INTERIOR_FRACTION * is_sampled.sum())
        for index, sentinel_index in np.argwhere(is_interior & is_unseen & is_used[:, None]):
            value = float(sentinels[sentinel_index])
            if np.count_nonzero((features[index, ::stride] == value) & is_sampled) >= min_count:
                count = np.count_nonzero((features[index] == value) & has_mass)
                self._value_counts[int(index), value] += int(count)


def _count_outliers(
    values: Floats, has_mass: Bools, low: float, high: float
) -> Iterator[tuple[float, int]]:
    """Yield each value outside the range from `low` to `high` that marks a missing one.

    That is a non-finite value, zero or a common sentinel, or any repeated value that is further
    from the range than its width. Each comes with its count.
    """
    if nan_count := np.count_nonzero(np.isnan(values) & has_mass):
        yield np.nan, int(nan_count)
    is_outside = ((values < np.float32(low)) | (values > np.float32(high))) & has_mass
    outliers, counts = np.unique(values[is_outside], return_counts=True)
    distance, width = np.maximum(low - outliers.astype(float), outliers - high), high - low
    is_common_sentinel = np.isin(outliers, _SENTINELS) | (outliers == 0) | np.isinf(outliers)
    is_marker = is_common_sentinel & (distance > _SENTINEL_MARGIN * width)
    is_marker |= (counts >= _MIN_REPEATS) & (distance > width)
    yield from zip(outliers[is_marker].tolist(), counts[is_marker].tolist(), strict=True)


def _match_value(values: Floats, value: float) -> Bools:
    return np.isnan(values) if np.isnan(value) else np.equal(values, value)
