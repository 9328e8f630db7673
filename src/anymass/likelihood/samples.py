"""The scored events and the simulated samples that are the inputs of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from anymass.arrays import Bools, Floats
from anymass.events.weights import compute_weighted_quantiles

CONTROL_MAX_SCORE = 0.5
"""The maximum flat score of the control region. Data above it are blinded by default."""


@dataclass(frozen=True, eq=False)
class ScoredEvents:
    """Events in ascending order of `mass`. Each field has shape (events,)."""

    mass: Floats
    flat_score: Floats
    weight: Floats

    def select_events(self, mask: Bools) -> ScoredEvents:
        """Return the events for which `mask` is true."""
        return ScoredEvents(self.mass[mask], self.flat_score[mask], self.weight[mask])

    def compute_mass_quantiles(self, levels: ArrayLike) -> Floats:
        return compute_weighted_quantiles(self.mass, levels, self.weight)

    def fill_histogram(self, flat_edges: Floats, mass_edges: Floats, power: int = 1) -> Floats:
        """Return the sum of weight ** `power` in each cell, with shape (categories, mass slices).

        A flat score on one of `flat_edges` is in the lower category, and a flat score of 0 is in
        a category that starts at 0. A mass on an inner edge is in the upper slice.
        """
        boundaries = np.searchsorted(self.mass, mass_edges)
        boundaries[-1] = np.searchsorted(self.mass, mass_edges[-1], side="right")
        rows, slice_count = slice(boundaries[0], boundaries[-1]), len(mass_edges) - 1
        # The first and the last category index are the underflow and the overflow.
        category = np.searchsorted(np.where(flat_edges > 0, flat_edges, -1), self.flat_score[rows])
        cell = category * slice_count + np.repeat(np.arange(slice_count), np.diff(boundaries))
        sums = np.bincount(cell, self.weight[rows] ** power, (len(flat_edges) + 1) * slice_count)
        return sums.reshape(-1, slice_count)[1:-1].astype(float)


def make_scored_events(mass: Floats, flat_score: Floats, weight: Floats) -> ScoredEvents:
    """Sort events by `mass`, dropping those with a non-finite `flat_score` or zero `weight`."""
    rows = np.flatnonzero(np.isfinite(flat_score) & (weight != 0))
    rows = rows[np.argsort(mass[rows])]
    return ScoredEvents(*(np.asarray(array[rows], float) for array in (mass, flat_score, weight)))


def concatenate_scored_events(event_sets: Sequence[ScoredEvents]) -> ScoredEvents:
    """Merge `event_sets` into one set in ascending order of mass."""
    return make_scored_events(
        np.concatenate([events.mass for events in event_sets]),
        np.concatenate([events.flat_score for events in event_sets]),
        np.concatenate([events.weight for events in event_sets]),
    )


@dataclass(frozen=True, eq=False)
class SimulatedSample:
    """A simulated sample with its systematic uncertainties, each under its name.

    `normalisations` holds relative log-normal uncertainties: x is a factor of 1 + x at +1σ and of
    1 / (1 + x) at −1σ. `variations` holds the events at (−1σ, +1σ). If the −1σ events are None,
    their yields are mirrored: down = 2 · nominal − up.
    """

    name: str
    nominal: ScoredEvents
    normalisations: Mapping[str, float] = field(default_factory=dict)
    variations: Mapping[str, tuple[ScoredEvents | None, ScoredEvents]] = field(default_factory=dict)

    def compute_yield_shifts(self, flat_edges: Floats, mass_edges: Floats) -> dict[str, Floats]:
        """Return varied minus nominal yields for each uncertainty.

        Each array has shape (2, categories, mass slices), with −1σ first and +1σ second.
        """
        nominal = self.nominal.fill_histogram(flat_edges, mass_edges)
        shifts = {
            name: np.multiply.outer([1 / (1 + uncertainty) - 1, uncertainty], nominal)
            for name, uncertainty in self.normalisations.items()
        }
        for name, (down, up) in self.variations.items():
            up_shift = up.fill_histogram(flat_edges, mass_edges) - nominal
            if down is None:
                down_shift = -up_shift
            else:
                down_shift = down.fill_histogram(flat_edges, mass_edges) - nominal
            shifts[name] = np.array([down_shift, up_shift])
        return shifts


def sum_yield_shifts(
    samples: Sequence[SimulatedSample], flat_edges: Floats, mass_edges: Floats
) -> dict[str, Floats]:
    """Sum `compute_yield_shifts` over `samples`. Uncertainties of one name are fully correlated."""
    totals: dict[str, Floats] = {}
    for sample in samples:
        for name, shift in sample.compute_yield_shifts(flat_edges, mass_edges).items():
            totals[name] = totals.get(name, 0) + shift
    return totals


@dataclass(frozen=True, eq=False)
class SignalModel:
    """One signal hypothesis: the `samples` whose true mass is `mass`.

    Without a true mass, `mass` is the median reconstructed one. A signal that is not
    `is_simulated` has been interpolated between two others.
    """

    mass: float
    samples: Sequence[SimulatedSample]
    cross_section: float | None = None
    has_true_mass: bool = True
    is_simulated: bool = True

    @property
    def name(self) -> str:
        return " + ".join(sample.name for sample in self.samples) if self.is_simulated else ""

    @cached_property
    def nominal(self) -> ScoredEvents:
        """The nominal events of all samples."""
        return concatenate_scored_events([sample.nominal for sample in self.samples])
