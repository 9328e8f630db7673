"""The masses that a search tests, and the validation of the signals between simulated ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from anymass.errors import InputError
from anymass.json_keys import json_keys
from anymass.likelihood.background import BackgroundModel
from anymass.likelihood.morphing import interpolate_signal
from anymass.likelihood.samples import SignalModel

_MAX_INTERPOLATION_ERROR = 0.15
_MAX_UNVALIDATED_DISTANCE = 2.0
"""In resolutions. Signals this close overlap so much that they need no third one as a test."""
_MAX_POINTS = 200


@json_keys("low", "high", "reason")
@dataclass(frozen=True)
class MassGap:
    """Two simulated masses between which no limit is set."""

    low: float
    high: float
    reason: str


class SignalGrid:
    """The simulated `signals`, and those that can be interpolated between them.

    Each simulated signal is left out in turn, and predicted from its neighbours. The error of a
    linear interpolation at the mass m is proportional to (m − m₁)(m₂ − m), which converts the error
    of that test to the error between adjacent signals. It becomes an uncertainty of the
    interpolated signal, or a gap if it exceeds 15%.
    """

    def __init__(self, signals: Sequence[SignalModel], background: BackgroundModel) -> None:
        self._simulated, self._background = signals, background
        self._anchors = sorted(
            (s for s in signals if s.has_true_mass and s.nominal.weight.sum() > 0),
            key=lambda signal: signal.mass,
        )
        get_curvature = cache(self._measure_curvature)
        self._curvatures: dict[int, float] = {}
        self.gaps: list[MassGap] = []
        for index, (lower, upper) in enumerate(pairwise(self._anchors)):
            tested = [k for k in (index, index + 1) if 0 < k < len(self._anchors) - 1]
            curvature = max(map(get_curvature, tested), default=0.0)
            error = curvature * (upper.mass - lower.mass) ** 2 / 4
            distance = _measure_distance(lower, upper)
            if not tested and distance > _MAX_UNVALIDATED_DISTANCE:
                reason = (
                    f"they are {distance:.1f} resolutions apart, and there is no third simulated "
                    "mass to validate an interpolation"
                )
            elif not error <= _MAX_INTERPOLATION_ERROR:
                reason = (
                    f"leaving out a simulated mass shows an interpolation error of {error:.0%} "
                    f"there, and the limit is {_MAX_INTERPOLATION_ERROR:.0%}"
                )
            else:
                self._curvatures[index] = curvature
                continue
            self.gaps.append(MassGap(lower.mass, upper.mass, reason))
        for lower, upper in pairwise(sorted(signals, key=lambda signal: signal.mass)):
            if not (lower.has_true_mass or upper.has_true_mass):
                self.gaps.append(MassGap(lower.mass, upper.mass, "they have no true_mass"))

    def choose_masses(self) -> list[float]:
        """Return the simulated masses, and masses between them that are a resolution apart."""
        masses = {signal.mass for signal in self._simulated}
        intervals = [self._anchors[index : index + 2] for index in self._curvatures]
        distances = [_measure_distance(*interval) for interval in intervals]
        spacing = max(1, sum(distances) / _MAX_POINTS)
        for (lower, upper), distance in zip(intervals, distances, strict=True):
            grid = np.linspace(lower.mass, upper.mass, int(np.ceil(distance / spacing)) + 1)
            masses |= {float(f"{mass:.5g}") for mass in grid[1:-1]}
        return sorted(masses)

    def get_signal(self, mass: float) -> SignalModel:
        """Return the simulated or the interpolated signal of `mass`."""
        for signal in self._simulated:
            if signal.mass == mass:
                return signal
        index = int(np.searchsorted([signal.mass for signal in self._anchors], mass)) - 1
        if index not in self._curvatures:
            raise InputError("it is in a gap, or beyond the simulated masses")
        lower, upper = self._anchors[index : index + 2]
        error = self._curvatures[index] * (mass - lower.mass) * (upper.mass - mass)
        return interpolate_signal(lower, upper, mass, {"signal interpolation": error})

    def _measure_curvature(self, index: int) -> float:
        """Return the relative error of leaving one signal out, divided by (m − m₁)(m₂ − m).

        The error is that of the strength which the predicted template gives for the true signal.
        """
        lower, signal, upper = self._anchors[index - 1 : index + 2]
        prediction = interpolate_signal(lower, upper, signal.mass)
        binning, background = (
            self._background.binning,
            self._background.likelihood.background_yields,
        )
        predicted, true = (binning.fill_cells(s.nominal).ravel() for s in (prediction, signal))
        if prediction.cross_section and signal.cross_section:
            predicted *= signal.cross_section / prediction.cross_section
        if predicted.max() <= 0:
            return np.inf
        # The weights of a likelihood ratio for a signal near the limit.
        positive, background = predicted.clip(0), background.clip(1e-12)
        strength = max(2 / np.sqrt(np.sum(positive**2 / background)), 3 / positive.sum())
        weight = np.log1p(strength * positive / background)
        error = abs(np.log(max(weight @ true, 1e-300) / (weight @ predicted)))
        return float(error / ((signal.mass - lower.mass) * (upper.mass - signal.mass)))


def _measure_distance(lower: SignalModel, upper: SignalModel) -> float:
    """Return the distance between two signals' median masses, in their mean resolution."""
    low, median, high = np.transpose(
        [signal.nominal.compute_mass_quantiles([0.16, 0.5, 0.84]) for signal in (lower, upper)]
    )
    return float(np.ptp(median) / max(np.mean(high - low) / 2, np.ptp(median) / 1000, 1e-300))
