"""Recognising slightly changed copies of the training events, for a model without event ids.

Such a model selects the fold by a hash of the inputs, so a changed copy is usually scored by a fold
that trained on the original. A *key* is a hash of a few columns, exact or rounded, that identifies
a training event. A near-copy shares some key with its original, but not its surrogate id.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from anymass.arrays import Bools, Floats, Ids, Ints
from anymass.errors import InputError
from anymass.events.inputs import Inputs
from anymass.model.array_checks import require_array, require_condition

MAX_KEY_COUNT = 16
_MAX_STORED_EVENTS, _MAX_DISJOINT_KEYS, _MAX_KEY_COLUMNS = 4096, 6, 32
_ROUNDED_BITS = 9
"""Rounding keeps 14 bits of the significand, which 98% of values keep under a shift of 10⁻⁶."""
_MAX_COLLISION_FRACTION = 0.01
_HASH_MULTIPLIER, _FILTER_BITS = np.uint32(0x9E3779B1), 18
_MIN_MATCHES, _CHANCE_FACTOR = 5, 20
_TARGET_MATCHES_PER_BATCH = 200


@dataclass(frozen=True, eq=False)
class EventKey:
    """The hashes of a subsample of the training events, in the input `columns` of one key.

    `hashes` is ascending, and holds only those that no other training event shares. `event_ids` has
    the low 32 bits of the same events' ids. `collision_count` more events were left out because
    their hash is shared. `rounded_bits` is the number of low bits that each value loses.
    """

    columns: Ints
    hashes: Ints
    event_ids: Ints
    rounded_bits: int
    collision_count: int

    def __post_init__(self) -> None:
        require_array("columns", self.columns, np.int64, None)
        require_array("hashes", self.hashes, np.uint32, None)
        require_array("event_ids", self.event_ids, np.uint32, len(self.hashes))
        require_condition(len(self.columns) and len(self.hashes), "a key is empty")
        require_condition(0 <= self.rounded_bits < 24, "a key rounds too many bits")

    @cached_property
    def _filter(self) -> Bools:
        is_stored = np.zeros(1 << _FILTER_BITS, bool)
        is_stored[self.hashes >> (32 - _FILTER_BITS)] = True
        return is_stored

    def find_near_copies(self, columns: Sequence[Floats], event_id: Ids) -> Ints:
        """Return the indices of the `hashes` that an event with another id has."""
        hashes = _hash_columns([columns[index] for index in self.columns], self.rounded_bits)
        rows = np.flatnonzero(self._filter[hashes >> (32 - _FILTER_BITS)])
        indices = self.hashes.searchsorted(hashes[rows]).clip(max=len(self.hashes) - 1)
        is_match = self.hashes[indices] == hashes[rows]
        has_other_id = self.event_ids[indices] != event_id[rows].astype(np.uint32)
        return np.unique(indices[is_match & has_other_id])


def make_event_keys(inputs: Inputs, event_id: Ids, is_scaled: Bools) -> tuple[EventKey, ...]:
    """Return keys of which one survives a tiny shift of all inputs, or any shift of a few.

    `is_scaled` marks the features that grow with the mass. Inputs with too few distinct values to
    identify an event give no keys.
    """
    columns = inputs.get_columns()
    # The ids are hashes, so the lowest ones are a random subsample without duplicate events.
    stored_rows = np.unique(event_id, return_index=True)[1][:_MAX_STORED_EVENTS]
    distinct_counts = [len(np.unique(column[stored_rows])) for column in columns]

    def find_key(candidates: Sequence[int], rounded_bits: int = 0) -> EventKey | None:
        """Return the key of a short prefix of `candidates` that identifies the training events."""
        for length in _iterate_prefix_lengths(min(len(candidates), _MAX_KEY_COLUMNS)):
            if key := _make_key(columns, event_id, stored_rows, candidates[:length], rounded_bits):
                return key
        return None

    def get_column_rank(index: int) -> tuple[bool, bool, bool, int]:
        """Continuous inputs come first, and among them those that no energy scale changes."""
        is_discrete = distinct_counts[index] < len(stored_rows) / 4
        is_signed = bool((columns[index][stored_rows] < 0).any())
        grows_with_mass = index == len(is_scaled) or bool(is_scaled[index])
        return is_discrete, not is_signed, grows_with_mass, -distinct_counts[index]

    ranked = sorted((i for i, n in enumerate(distinct_counts) if n > 1), key=get_column_rank)
    exact_keys: list[EventKey] = []
    unused = ranked
    while len(exact_keys) < _MAX_DISJOINT_KEYS and (key := find_key(unused)):
        exact_keys.append(key)
        unused = unused[len(key.columns) :]
    keys = [find_key(ranked, _ROUNDED_BITS), *exact_keys]
    # Of two disjoint keys, one survives a shift of any one input. A single key needs substitutes.
    if len(exact_keys) == 1:
        for omitted in exact_keys[0].columns[: MAX_KEY_COUNT - len(keys)]:
            keys.append(find_key([index for index in ranked if index != omitted]))
    return tuple(filter(None, keys))


@dataclass(eq=False)
class NearCopyMonitor:
    """Counts, over the batches of one source, the matches with `keys`.

    With c collisions among the stored events, a new event matches one of them by chance with a
    probability of about c / `training_count`, and the matches must exceed that many times over.
    """

    keys: Sequence[EventKey]
    training_count: int
    source_name: str
    _checked_count: int = 0
    _matches: dict[int, set[int]] = field(default_factory=dict)

    def add_batch(self, inputs: Inputs, event_id: Ids) -> None:
        stored_fraction = min(1, _MAX_STORED_EVENTS / self.training_count)
        sample_size = max(_MAX_STORED_EVENTS, round(_TARGET_MATCHES_PER_BATCH / stored_fraction))
        stride = len(inputs) // sample_size | 1
        rows = stride * np.flatnonzero(np.isfinite(inputs.mass[::stride]))
        self._checked_count += len(rows)
        columns = inputs.take_rows(rows).get_columns()
        for index, key in enumerate(self.keys):
            matches = key.find_near_copies(columns, event_id[rows])
            self._matches.setdefault(index, set()).update(matches.tolist())

    def validate_events(self) -> None:
        """Raise InputError if the events include near-copies of training events."""
        for index, matches in self._matches.items():
            chance_rate = (self.keys[index].collision_count + 1) / self.training_count
            if len(matches) >= _MIN_MATCHES + _CHANCE_FACTOR * chance_rate * self._checked_count:
                raise InputError(
                    f"{self.source_name} holds shifted or rounded copies of training events. The "
                    "model has no event id, so folds that trained on the originals would score "
                    "them, and bias the yields. Train again with event_id (--event-id)."
                )


def _iterate_prefix_lengths(max_length: int) -> Iterator[int]:
    length = 0
    while length < max_length:
        length = min(max(length + 1, length * 3 // 2), max_length)
        yield length


def _make_key(
    columns: Sequence[Floats],
    event_id: Ids,
    stored_rows: Ints,
    indices: Sequence[int],
    rounded_bits: int,
) -> EventKey | None:
    """Return the key of the columns `indices`, or None if too many training events share it."""
    all_hashes = _hash_columns([columns[index][stored_rows] for index in indices], rounded_bits)
    hashes, first_rows = np.unique(all_hashes, return_index=True)
    max_collisions = _MAX_COLLISION_FRACTION * len(stored_rows)
    if len(stored_rows) - len(hashes) > max_collisions:
        return None
    ids, key_columns = event_id[stored_rows[first_rows]].astype(np.uint32), np.array(indices, "i8")
    key = EventKey(key_columns, hashes, ids, rounded_bits, 0)
    is_unique = np.ones(len(hashes), bool)
    is_unique[key.find_near_copies(columns, event_id)] = False
    if (collision_count := len(stored_rows) - int(is_unique.sum())) > max_collisions:
        return None
    return EventKey(key_columns, hashes[is_unique], ids[is_unique], rounded_bits, collision_count)


def _hash_columns(columns: Sequence[Floats], rounded_bits: int) -> Ints:
    """Return a 32-bit hash of each event's float32 values. Zero and NaN are hashed as 0."""
    state = np.zeros(len(columns[0]), np.uint32)
    for column in columns:
        bits = column.view(np.uint32) * (np.abs(column) > 0)
        # Rounding to the nearest value keeps integers away from the boundaries.
        state += (bits + np.uint32((1 << rounded_bits) // 2)) >> rounded_bits
        state *= _HASH_MULTIPLIER
        state ^= state >> 15
        state *= _HASH_MULTIPLIER
    return state
