"""The signal hypotheses that are tested one at a time, and the mass window of each."""

from dataclasses import dataclass

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.events.dataset import Events
from anymass.events.weights import compute_weighted_quantiles

_MIN_EVENTS_PER_TRUE_MASS = 10
_MAX_SCAN_SEGMENTS, _MIN_EVENTS_PER_SEGMENT = 12, 300


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """The `rows` of one signal, and its window of reconstructed mass from `low` to `high`.

    `mass` is the true mass if `has_true_mass`, and otherwise the median reconstructed mass. With
    `is_scan_segment`, the rows are one segment of a continuous scan, and `mass` is their median.
    """

    mass: float
    rows: Ints
    low: float
    high: float
    has_true_mass: bool = True
    is_scan_segment: bool = False

    def contains_mass(self, mass: Floats) -> Bools:
        return (self.low <= mass) & (mass <= self.high)


def assign_signal_points(true_mass: Floats) -> Ints:
    """Return the index of each event's true mass. A continuous scan is a single point."""
    values, signal_point = np.unique(true_mass, return_inverse=True)
    is_scan = len(values) * _MIN_EVENTS_PER_TRUE_MASS > len(true_mass)
    return np.zeros_like(signal_point) if is_scan else signal_point


def find_hypotheses(events: Events, half_width: float | None = None) -> list[Hypothesis]:
    """Return a hypothesis for each signal point, by ascending mass.

    A continuous scan is split into up to 12 segments. The window is the central 68% interval of
    the reconstructed mass, or the hypothesis's mass ± `half_width`.
    """
    hypotheses = []
    for signal_point in np.unique(events.signal_point[events.is_signal]):
        point_rows = np.flatnonzero(events.is_signal & (events.signal_point == signal_point))
        point_rows = point_rows[np.argsort(events.true_mass[point_rows], kind="stable")]
        is_scan = bool(np.ptp(events.true_mass[point_rows]) > 0)
        segment_count = np.clip(len(point_rows) // _MIN_EVENTS_PER_SEGMENT, 1, _MAX_SCAN_SEGMENTS)
        for rows in np.array_split(point_rows, segment_count if is_scan else 1):
            low, median, high = _compute_mass_quantiles(events, rows, [0.16, 0.5, 0.84])
            true_mass = float(np.median(events.true_mass[rows]))
            has_true_mass = not np.isnan(true_mass)
            mass = true_mass if has_true_mass else median
            if half_width:
                low, high = mass - half_width, mass + half_width
            hypotheses.append(Hypothesis(mass, rows, low, high, has_true_mass, is_scan))
    return sorted(hypotheses, key=lambda hypothesis: hypothesis.mass)


def find_uncovered_ranges(events: Events) -> list[tuple[float, float]]:
    """Return the gaps in reconstructed mass between the central 90% intervals of the signals."""
    intervals = sorted(
        _compute_mass_quantiles(events, hypothesis.rows, [0.05, 0.95])
        for hypothesis in find_hypotheses(events)
    )
    gaps, (_, covered_until) = [], intervals[0]
    for low, high in intervals[1:]:
        if low > covered_until:
            gaps.append((covered_until, low))
        covered_until = max(covered_until, high)
    return gaps


def _compute_mass_quantiles(events: Events, rows: Ints, levels: list[float]) -> list[float]:
    return compute_weighted_quantiles(events.mass[rows], levels, events.weight[rows]).tolist()
