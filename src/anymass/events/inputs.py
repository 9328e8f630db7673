"""The inputs of a classifier: the features and the reconstructed mass of each event."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from anymass.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Inputs:
    """Float32 `features` of shape (feature count, event count), and each event's `mass`."""

    features: Floats
    mass: Floats

    @classmethod
    def from_matrix(cls, matrix: Floats) -> Self:
        """Return views into `matrix`, which has one row for each feature and then the mass."""
        return cls(matrix[:-1], matrix[-1])

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the events of `parts`."""
        return cls(
            np.concatenate([part.features for part in parts], axis=1),
            np.concatenate([part.mass for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.mass)

    def get_columns(self, include_mass: bool = True) -> list[Floats]:
        """Return one array for each feature and then the mass, in the order of a model file."""
        return [*self.features, self.mass] if include_mass else [*self.features]

    def to_matrix(self, include_mass: bool = True) -> Floats:
        """Return a new array with one row for each of `get_columns`."""
        return np.vstack([self.features, self.mass]) if include_mass else self.features.copy()

    def take_rows(self, rows: Bools | Ints | slice) -> Self:
        """Return the events that a mask, an index array or a slice selects."""
        if isinstance(rows, slice):
            return type(self)(self.features[:, rows], self.mass[rows])
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(self.features.take(indices, axis=1), self.mass.take(indices))
