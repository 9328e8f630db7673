"""The events of one sample as they are read, and the labelled events of a training."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from anymass.arrays import Bools, Floats, Ids, Ints
from anymass.events.duplicates import group_duplicate_events
from anymass.events.inputs import Inputs


@dataclass(frozen=True, eq=False)
class SampleEvents:
    """The selected rows of one sample. `true_mass` is NaN for an event that has none.

    `file_index` gives each event's file as an index into `files`, in ascending order.
    """

    name: str
    kind: str
    files: list[str]
    inputs: Inputs
    event_id: Ids
    weight: Floats
    true_mass: Floats
    file_index: Ints

    def take_rows(self, rows: Bools | Ints) -> Self:
        """Return the events that a mask or an ascending index array selects."""
        arrays: list[Any] = [self.event_id, self.weight, self.true_mass, self.file_index]
        inputs = self.inputs.take_rows(rows)
        return type(self)(self.name, self.kind, self.files, inputs, *(x[rows] for x in arrays))

    def split_by_file(self) -> list[tuple[str, Inputs]]:
        """Return the name and the inputs of each file."""
        starts = self.file_index.searchsorted(range(len(self.files) + 1))
        return [
            (name, self.inputs.take_rows(slice(start, stop)))
            for name, start, stop in zip(self.files, starts, starts[1:], strict=False)
        ]


@dataclass(frozen=True, eq=False)
class Events:
    """Signal and background events, each with a mass and a non-zero weight.

    Signal events of one mass hypothesis share a `signal_point`. `true_mass` is NaN for an event
    that has none.
    """

    inputs: Inputs
    event_id: Ids
    is_signal: Bools
    weight: Floats
    signal_point: Ints
    true_mass: Floats

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def mass(self) -> Floats:
        return self.inputs.mass

    @property
    def class_masks(self) -> dict[str, Bools]:
        return {"signal": self.is_signal, "background": ~self.is_signal}

    @cached_property
    def duplicate_group(self) -> Ints:
        """An index that is equal for the rows that are copies of one event."""
        return group_duplicate_events(self.inputs)

    def take_rows(self, rows: Bools | Ints) -> Self:
        """Return the events that a mask or an index array selects."""
        arrays = {f.name: getattr(self, f.name)[rows] for f in fields(self) if f.name != "inputs"}
        return type(self)(self.inputs.take_rows(rows), **arrays)
