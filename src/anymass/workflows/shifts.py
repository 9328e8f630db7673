"""Combining a systematic shift's definitions with the nominal ones, and checking its events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np

from anymass.arrays import Ints
from anymass.errors import InputError
from anymass.events.dataset import SampleEvents
from anymass.expressions.definitions import ColumnDefinitions, Definitions
from anymass.expressions.syntax import parse_expression

_MIN_EVENTS_TO_SURVIVE = 10
"""A shift of one standard deviation can move a few events out of a selection, but not this many."""


def insert_shifted_definitions(
    nominal: Definitions, shift: Mapping[str, str], used_names: Sequence[str]
) -> Definitions:
    """Return the `nominal` definitions with those of a `shift`, in their order of evaluation.

    An entry of `shift` that does not read its own name replaces the nominal definition of that
    name. Any other entry follows the nominal definitions of the names that it reads, and precedes
    those that read its result. Only the definitions that `used_names` depend on must be consistent.
    """
    shifted = tuple(shift.items())
    replacements = {
        name: text
        for count, (name, text) in enumerate(shifted, 1)
        if name in dict(nominal)
        and not _includes_name(
            ColumnDefinitions(shifted[:count]).get_required_columns([name]), name
        )
    }
    nominal = tuple((name, replacements.get(name, text)) for name, text in nominal)
    added = [(name, text) for name, text in shift.items() if name not in replacements]
    if not added:
        return nominal
    read_names = [name for _, text in added for name in _list_read_names(text)]
    nominal = ColumnDefinitions(nominal).select_used([*used_names, *read_names])[0].definitions
    entries, sorter = [*nominal, *added], TopologicalSorter[int]()
    for index in range(len(entries)):
        sorter.add(index)
    for first, second in combinations(range(len(entries)), 2):
        (first_name, first_text), (second_name, second_text) = entries[first], entries[second]
        feeds_second = first_name == second_name or _reads_name(second_text, first_name)
        reads_second = first_name != second_name and _reads_name(first_text, second_name)
        is_mixed_pair = first < len(nominal) <= second
        if feeds_second or (reads_second and not is_mixed_pair):
            sorter.add(second, first)
        if reads_second and is_mixed_pair:
            sorter.add(first, second)
    try:
        return tuple(entries[index] for index in sorter.static_order())
    except CycleError as error:
        cycle = sorted(error.args[1])
        nominal_names = ", ".join(dict.fromkeys(repr(entries[index][0]) for index in cycle))
        raise InputError(
            f"The shift of {entries[cycle[-1]][0]!r} has no order of evaluation: the definitions "
            f"of {nominal_names} need each other's values. In `define`, redefine a column before "
            "any use of it, and write the shift in terms of columns that it does not change."
        ) from None


def _list_read_names(text: str) -> list[str]:
    return list(parse_expression(text).iterate_column_names())


def _reads_name(text: str, name: str) -> bool:
    return _includes_name(_list_read_names(text), name)


def _includes_name(read_names: Sequence[str], name: str) -> bool:
    """Return whether one of `read_names` is `name` or an attribute of it."""
    definition = ColumnDefinitions(((name, ""),))
    return any(read_name in definition for read_name in read_names)


@dataclass(frozen=True, eq=False)
class EventCounts:
    """The number of selected events in each file of a sample, and at each frequent true mass."""

    by_file: Ints
    by_true_mass: dict[float, int]


def count_events(sample: SampleEvents) -> EventCounts:
    masses, counts = np.unique(sample.true_mass[~np.isnan(sample.true_mass)], return_counts=True)
    is_frequent = counts >= _MIN_EVENTS_TO_SURVIVE
    return EventCounts(
        np.bincount(sample.file_index, minlength=len(sample.files)),
        dict(zip(masses[is_frequent].tolist(), counts[is_frequent].tolist(), strict=True)),
    )


def reject_vanished_events(nominal: EventCounts, shifted: SampleEvents) -> None:
    """Reject a shifted tree or file that is empty, which would pass as a shift of −100%."""
    actual = np.bincount(shifted.file_index, minlength=len(shifted.files))
    expected = nominal.by_file
    if len(expected) != len(actual):
        expected = np.full(len(actual), expected.sum() // len(actual))
    description, count = "", 0
    if (is_vanished := (actual == 0) & (expected >= _MIN_EVENTS_TO_SURVIVE)).any():
        index = is_vanished.argmax()
        description, count = shifted.files[index], int(expected[index])
    elif not actual.any():
        description, count = shifted.files[0], int(nominal.by_file.sum())
    elif masses := set(nominal.by_true_mass).difference(np.unique(shifted.true_mass).tolist()):
        description = f"the true mass {min(masses):g} of {shifted.files[0]}"
        count = nominal.by_true_mass[min(masses)]
    if count:
        raise InputError(
            f"A shift of the sample {shifted.name!r} is empty: {description} has no events that "
            f"pass the selections, against {count:,} nominal ones. Produce the shifted events "
            "again, or leave the sample out of the uncertainty's `samples`."
        )
