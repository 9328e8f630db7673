"""Detecting inputs in an unexpected unit, and sentinel values in the mass."""

from collections.abc import Sequence

import numpy as np

from anymass.arrays import Floats
from anymass.errors import InputError
from anymass.events.inputs import Inputs

SENTINEL_VALUES = (-1, -9, -10, -99, -100, -999, -1000, -9999, -99999, -999999)
_MIN_EVENTS, _MAX_SAMPLED_EVENTS = 5, 128
_UNIT_FACTORS = 1e-6, 1e-3, 1e3, 1e6

Ranges = tuple[tuple[float, float], ...]
"""The lower and upper bound of the magnitude of each of `Inputs.get_columns`."""


def compute_magnitude_ranges(inputs: Inputs) -> Ranges:
    """Return the central 99.8% interval of each input's finite, non-zero magnitudes."""
    ranges = []
    for magnitude in map(np.abs, inputs.get_columns()):
        valid = magnitude[np.isfinite(magnitude) & (magnitude > 0)]
        low, high = np.quantile(valid, [0.001, 0.999], method="nearest") if len(valid) else (0, 0)
        ranges.append((float(low), float(high)))
    return tuple(ranges)


def find_unit_mismatch(ranges: Ranges, inputs: Inputs) -> tuple[int, float] | None:
    """Return the index and the median magnitude of an input that seems to be in another unit.

    Its median is far outside its range, but inside it after a factor of 10³ or 10⁶.
    """
    subsample = inputs.take_rows(slice(None, None, len(inputs) // _MAX_SAMPLED_EVENTS + 1))
    has_mass = np.isfinite(subsample.mass)
    if np.count_nonzero(subsample.mass[has_mass]) < _MIN_EVENTS:
        return None
    magnitudes = np.abs(subsample.to_matrix())
    is_valid = np.isfinite(magnitudes) & (magnitudes > 0) & has_mass
    counts = is_valid.sum(axis=1)
    ascending = np.sort(np.where(is_valid, magnitudes, np.inf))
    median = ascending[np.arange(len(counts)), counts // 2].astype(float)
    low, high = np.array(ranges).T
    is_outside = (counts >= _MIN_EVENTS) & ((median > 10 * high) | (median < low / 10))
    # In reverse order, so that a mismatch of the mass is the one reported.
    for index in np.flatnonzero(is_outside)[::-1]:
        if any(low[index] / 3 <= median[index] * k <= 3 * high[index] for k in _UNIT_FACTORS):
            return int(index), float(median[index])
    return None


def validate_units(ranges: Ranges, inputs: Inputs, names: Sequence[str], source_name: str) -> None:
    """Reject `inputs` that a model trained on `ranges` would score incorrectly."""
    reject_sentinel_mass(inputs.mass, source_name)
    if len(inputs) >= _MIN_EVENTS and (mismatch := find_unit_mismatch(ranges, inputs)):
        index, median = mismatch
        low, high = ranges[index]
        values = inputs.get_columns()[index][np.isfinite(inputs.mass)]
        repeats = values[np.abs(values) == median]
        if len(repeats) >= max(_MIN_EVENTS, len(values) / 10):
            raise InputError(
                f"{names[index]!r} is exactly {repeats[0]:g} in {len(repeats) / len(values):.1%} "
                f"of the events of {source_name}, but the model was trained on magnitudes from "
                f"{low:.4g} to {high:.4g}. If that marks a missing value, pass --missing "
                f"{repeats[0]:g}, or set `missing`."
            )
        raise InputError(
            f"{names[index]!r} of {source_name} is typically {median:.4g}, but the model was "
            f"trained on {low:.4g} to {high:.4g}. Is one in MeV and the other in GeV?"
        )


def reject_sentinel_mass(mass: Floats, source_name: str) -> None:
    """Reject a `mass` whose minimum is an isolated sentinel value, such as -999."""
    minimum = np.fmin.reduce(mass, initial=0)
    # A mass that is a signed quantity has other negative values too.
    if (
        minimum in SENTINEL_VALUES
        and not ((minimum < mass) & (mass < min(minimum / 2 + 1, 0))).any()
    ):
        raise InputError(
            f"{(mass == minimum).sum():,} of the masses in {source_name} are exactly {minimum:g}. "
            f"If that marks a missing value, pass --missing {minimum:g}, or set `missing`."
        )
