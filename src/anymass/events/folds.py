"""Hashes of events, and the folds and other partitions that depend only on an event's id."""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np

from anymass.arrays import Floats, Ids, Ints

FOLD_COUNT = 5
MIX_STEPS = np.array([(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)], np.uint64)
"""The shift and the multiplier of each step of SplitMix64's finaliser."""

_SIGN_AND_SIGNIFICAND_BITS, _EXPONENT_OF_ONE = np.uint32(0x807FFFFF), np.uint32(0x3F800000)


class Split(IntEnum):
    """Statistically independent partitions of events. Saved models depend on `FOLD`'s value."""

    FOLD = 1
    VALIDATION = 2
    CLOSURE = 3
    BOOTSTRAP = 4

    @property
    def offset(self) -> np.uint64:
        return np.uint64(self * 0x9E3779B97F4A7C15 % 2**64)


def mix_bits(value: Ids) -> Ids:
    """Apply SplitMix64's finaliser: every bit of the result depends on every bit of `value`."""
    for shift, multiplier in MIX_STEPS:
        value = (value ^ (value >> shift)) * multiplier
    return value


def assign_partition(event_id: Ids, split: Split, partition_count: int) -> Ints:
    """Return each event's partition index. Ids with a constant stride are spread evenly too."""
    return (mix_bits(event_id + split.offset) % np.uint64(partition_count)).astype(np.uint8)


def assign_fold(event_id: Ids) -> Ints:
    """Return the index of the fold whose model scores each event, and never trains on it."""
    return assign_partition(event_id, Split.FOLD, FOLD_COUNT)


def score_by_fold(fold: Ints, score_rows: Callable[[int, Ints], Floats]) -> Floats:
    """Return the float32 result of `score_rows(fold_index, rows)` for the rows of each fold.

    A row whose `fold` is not a fold index gets NaN.
    """
    scores = np.full(len(fold), np.nan, np.float32)
    for fold_index in range(FOLD_COUNT):
        if len(rows := np.flatnonzero(fold == fold_index)):
            scores[rows] = score_rows(fold_index, rows)
    return scores


def hash_rows(columns: Sequence[Floats] | Floats) -> Ids:
    """Return a hash of every bit of each event's values in the float32 `columns`."""
    return _hash_words([np.ascontiguousarray(column).view(np.uint32) for column in columns])


def hash_inputs(columns: Sequence[Floats]) -> Ids:
    """Return a surrogate for the event id, from the float32 `columns`.

    Each value is hashed with the exponent of 1.0, so scaling a column by a power of two keeps every
    event in its fold. Zero and NaN are hashed as 0, because their bits differ between writers.
    """
    return _hash_words(
        [
            (column.view(np.uint32) & _SIGN_AND_SIGNIFICAND_BITS | _EXPONENT_OF_ONE)
            * (np.abs(column) > 0)
            for column in columns
        ]
    )


def _hash_words(columns: Sequence[Ints]) -> Ids:
    state = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        state = mix_bits(state + column + np.uint64(1))
    return state
