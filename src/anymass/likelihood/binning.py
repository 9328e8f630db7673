"""Categories in the flat score and bins in mass, which all signals of a search share.

The choice uses only the simulation and the background-like data, so unblinding cannot change it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.errors import InputError
from anymass.events.histograms import group_adjacent_bins
from anymass.events.weights import MIN_EFFECTIVE_EVENTS, compute_relative_weights
from anymass.likelihood.samples import CONTROL_MAX_SCORE, ScoredEvents, SignalModel

CUT_EFFICIENCIES = (0.2, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4)
"""The background efficiencies of the cuts above the control region."""
ALL_SCORES = np.array([0.0, 1.0])

_MIN_EVENTS_PER_MASS_BIN = 5
_MIN_SIGNAL_FRACTION = 0.01
"""A cut is used only if some signal has this fraction of its yield above it."""
_BINS_PER_RESOLUTION = 2
_MIN_MASS_BINS, _MAX_MASS_BINS = 12, 160
_GRID_SIZE = 4000


@dataclass(frozen=True, eq=False)
class Binning:
    """A grid of categories and mass bins. The likelihood's bins are its cells, row by row."""

    flat_edges: Floats
    mass_edges: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.flat_edges) - 1, len(self.mass_edges) - 1

    @property
    def bin_category(self) -> Ints:
        return np.indices(self.shape)[0].ravel()

    def fill_cells(self, events: ScoredEvents, power: int = 1) -> Floats:
        """Return Σ weight ** `power` in each cell, with shape (categories, mass bins)."""
        return events.fill_histogram(self.flat_edges, self.mass_edges, power)

    def contains_mass(self, mass: Floats) -> Bools:
        return (self.mass_edges[0] <= mass) & (mass <= self.mass_edges[-1])


def compute_effective_counts(sumw: Floats, sumw2: Floats) -> Floats:
    """Return (Σw)² / Σw² of each bin, which is about 0 where Σw is not positive."""
    return np.maximum(sumw, 1e-150) ** 2 / np.maximum(sumw2, 1e-290)


def group_sparse_bins(sumw: Floats, sumw2: Floats, min_count: float) -> Ints:
    """Number runs of adjacent bins, each with at least `min_count` effective events."""
    # From the sparse, high-mass end, so that the remainder joins a well-populated group.
    groups = group_adjacent_bins(
        np.c_[sumw, sumw2][::-1], lambda sums: bool(compute_effective_counts(*sums) >= min_count)
    )
    return groups.max() - groups[::-1]


def choose_binning(
    signals: Sequence[SignalModel], simulated: ScoredEvents | None, control: ScoredEvents | None
) -> Binning:
    """Return mass bins that resolve the `signals`, and the cuts that the background supports.

    Each mass bin has five effective events of the `simulated` background, and five of the
    background-like data `control`, as far as those are given. The range is that of the simulation.
    """
    signal_events = [signal.nominal for signal in signals if signal.nominal.weight.sum() > 0]
    if not signal_events:
        raise InputError("No signal can be searched for: none has a positive yield.")
    references = [events for events in (simulated, control) if events]
    low, high = references[0].mass[[0, -1]]
    if simulated is None:
        high = max(high, *(events.compute_mass_quantiles(0.99) for events in signal_events))
    if low == high:
        raise InputError(f"Every background event has the mass {low:g}, so there is no spectrum.")
    edges = _make_resolution_edges(signal_events, low, high)
    for events in references:
        sumw, sumw2 = (events.fill_histogram(ALL_SCORES, edges, power)[0] for power in (1, 2))
        groups = group_sparse_bins(sumw, sumw2, _MIN_EVENTS_PER_MASS_BIN)
        edges = np.append(edges[np.unique(groups, return_index=True)[1]], high)
    return Binning(_choose_flat_edges(signal_events, references[0], simulated is None), edges)


def _make_resolution_edges(signals: Sequence[ScoredEvents], low: float, high: float) -> Floats:
    """Return bins of half the signals' resolution where they lie, and of all of it elsewhere.

    The resolution is half of a signal's central 68% interval. It is interpolated between the
    signals, and proportional to the mass beyond them.
    """
    quantiles = np.array([s.compute_mass_quantiles([0.01, 0.16, 0.5, 0.84, 0.99]) for s in signals])
    start, lower, median, upper, stop = quantiles[np.argsort(quantiles[:, 2], stable=True)].T
    mass = (np.geomspace if low > 0 else np.linspace)(low, high, _GRID_SIZE)
    resolution = np.interp(mass, median, (upper - lower) / 2)
    if low > 0 and median[0] > 0:
        resolution *= np.maximum(mass / np.clip(mass, median[0], median[-1]), 0.3)
    bins_per_step = np.gradient(mass) / np.maximum(resolution, np.gradient(mass))
    is_covered = (start.min() <= mass) & (mass <= stop.max())
    bins_per_step[is_covered] *= _BINS_PER_RESOLUTION
    # If there are too many bins, those away from the signals are widened first.
    spare_count = max(_MAX_MASS_BINS - bins_per_step[is_covered].sum(), _MAX_MASS_BINS / 4)
    bins_per_step[~is_covered] *= spare_count / max(bins_per_step[~is_covered].sum(), spare_count)
    position = bins_per_step.cumsum()
    bin_count = int(np.clip(position[-1], _MIN_MASS_BINS, _MAX_MASS_BINS))
    inner = np.interp(np.linspace(position[0], position[-1], bin_count + 1)[1:-1], position, mass)
    return np.r_[low, inner, high]


def _choose_flat_edges(
    signals: Sequence[ScoredEvents], background: ScoredEvents, is_control_only: bool
) -> Floats:
    """Return the edges of categories that each hold `MIN_EFFECTIVE_EVENTS` of the background."""
    weight = compute_relative_weights(background.mass, background.weight)

    def count_events(low: float, high: float) -> float:
        if is_control_only:
            return len(weight) * (high - low) / CONTROL_MAX_SCORE
        selected = weight[(low < background.flat_score) & (background.flat_score <= high)]
        return compute_effective_counts(
            selected.sum(keepdims=True), np.square(selected).sum(keepdims=True)
        ).item()

    if (
        min(count_events(0, CONTROL_MAX_SCORE), count_events(CONTROL_MAX_SCORE, 1))
        < MIN_EFFECTIVE_EVENTS
    ):
        raise InputError(
            f"The background has too few effective events for any cut: it needs "
            f"{MIN_EFFECTIVE_EVENTS} on each side of a flat score of {CONTROL_MAX_SCORE}."
        )
    edges = [0, CONTROL_MAX_SCORE]
    for cut in (1 - efficiency for efficiency in CUT_EFFICIENCIES):
        fraction = max(s.weight[s.flat_score > cut].sum() / s.weight.sum() for s in signals)
        event_count = min(count_events(edges[-1], cut), count_events(cut, 1))
        if event_count >= MIN_EFFECTIVE_EVENTS and fraction >= _MIN_SIGNAL_FRACTION:
            edges.append(cut)
    return np.array([*edges, 1])
