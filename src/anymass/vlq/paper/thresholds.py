"""The effect of the paper's varying thresholds on the mass spectrum and the signal efficiency."""

from dataclasses import dataclass

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.baselines.evaluation import summarize_replicas
from anymass.decorrelation.fit import fit_conditional_cdf
from anymass.events.histograms import Histogram, fill_histogram
from anymass.events.weights import compute_relative_weights, compute_weighted_quantiles
from anymass.json_keys import json_keys
from anymass.stats.closure import EFFICIENCIES, ClosureResult, check_cut_closure
from anymass.stats.roc import Estimate
from anymass.vlq.benchmark import MASS_EDGES
from anymass.vlq.paper.classifiers import TrainedClassifiers
from anymass.vlq.paper.samples import TEST_FRACTION

PEAK_MASSES = 2000.0, 4000.0
"""The true masses, in GeV, of the signals in the paper's figure 3."""
LOOSE_EFFICIENCY, TIGHT_EFFICIENCY = EFFICIENCIES

# All in GeV.
_SPECTRUM_BIN_WIDTH = 100
_TRAINING_BIN_WIDTH = MASS_EDGES[1] - MASS_EDGES[0]
_MAX_EDGE_DISTANCE = 40


@json_keys("background", "peaks")
@dataclass(frozen=True, eq=False)
class Spectra:
    """Mass histograms, in events per 3 ab⁻¹, of the background and of each of `PEAK_MASSES`."""

    background: Histogram
    peaks: list[Histogram]


class VaryingThresholds:
    """The flat cuts of the classifier `key`, applied to the test set.

    They are fitted to the background of the classifier's validation set. Each `efficiency`
    parameter is the background efficiency of a cut.
    """

    def __init__(self, classifiers: TrainedClassifiers, key: str) -> None:
        self._evaluation_set, self._events = classifiers.evaluation_set, classifiers.test_events
        training_set = classifiers.training_set
        validation = training_set.events.take_rows(
            training_set.is_validation & ~training_set.events.is_signal
        )
        cdf = fit_conditional_cdf(
            classifiers.compute_score(key, validation), validation.mass, validation.weight
        )
        self._flat_score = cdf(classifiers.compute_score(key, self._events), self._events.mass)
        self._background_rows = rows = np.flatnonzero(~self._events.is_signal)
        self._background_mass = self._events.mass[rows]
        self._relative_weight = compute_relative_weights(
            self._background_mass, self._events.weight[rows]
        )
        self._peaks = {
            index: window
            for index, window in enumerate(self._evaluation_set.windows)
            if window.mass in PEAK_MASSES
        }

    def fill_spectra(self, efficiency: float) -> Spectra:
        """Return the mass spectra after a cut. An `efficiency` of 1 keeps every event."""
        edges = np.arange(min(MASS_EDGES), max(MASS_EDGES) + 1.0, _SPECTRUM_BIN_WIDTH)
        weight = self._events.weight * (self._flat_score >= 1 - efficiency)
        background, *peaks = (
            fill_histogram(self._events.mass[rows], weight[rows], edges, TEST_FRACTION)
            for rows in (self._background_rows, *(peak.rows for peak in self._peaks.values()))
        )
        return Spectra(background, peaks)

    def run_closure_tests(self) -> list[ClosureResult]:
        """Return the closure tests of the 10% and 1% cuts."""
        return [
            check_cut_closure(
                self._get_pass_mask(self._background_rows, efficiency),
                self._background_mass,
                self._relative_weight,
                efficiency,
            )
            for efficiency in EFFICIENCIES
        ]

    def compute_signal_efficiencies(self, efficiency: float) -> Floats:
        """Return the fraction of each signal that passes, with the shape (true mass, replica)."""
        windows = self._evaluation_set.windows
        return np.array([self._compute_efficiency(window.rows, efficiency) for window in windows])

    def measure_peak_shape_change(self) -> Estimate:
        """Return the change, from the 1% cut, in the fraction of a peak within its quartiles.

        The quartiles are those of the mass before the cut. The peak with the larger change counts.
        """
        changes = []
        for peak in self._peaks.values():
            mass, weight = self._events.mass[peak.rows], self._events.weight[peak.rows]
            low, high = compute_weighted_quantiles(mass, [0.25, 0.75], weight)
            is_central = (low <= mass) & (mass <= high)
            passes = self._get_pass_mask(peak.rows, TIGHT_EFFICIENCY)
            after = self._evaluation_set.compute_mean(is_central[passes], peak.rows[passes])
            before = self._evaluation_set.compute_mean(is_central, peak.rows)
            changes.append(summarize_replicas(after - before))
        return max(changes, key=lambda change: abs(change.value))

    def measure_significance_gain(self) -> Estimate:
        """Return ε_s / √ε_b of the 1% cut in a peak's window, for the peak where it is smaller."""
        gains = []
        for index in self._peaks:
            signal_rows, _, background_rows, _ = self._evaluation_set.regions[index]
            signal_efficiency = self._compute_efficiency(signal_rows, TIGHT_EFFICIENCY)
            background_efficiency = self._compute_efficiency(background_rows, TIGHT_EFFICIENCY)
            gains.append(summarize_replicas(signal_efficiency / np.sqrt(background_efficiency)))
        return min(gains, key=lambda gain: gain.value)

    def measure_edge_discontinuity(self) -> Estimate:
        """Return the 10% cut's efficiency just above the training bins' edges over that just below.

        It uses the background within 40 GeV of an edge, except the two outermost edges.
        """
        mass, low, high = self._background_mass, min(MASS_EDGES), max(MASS_EDGES)
        offset, margin = (mass - low) % _TRAINING_BIN_WIDTH, _TRAINING_BIN_WIDTH / 2
        is_interior = (low + margin < mass) & (mass < high - margin)

        def compute_side_efficiency(mask: Bools) -> Floats:
            rows = self._background_rows[mask & is_interior]
            weight = self._relative_weight[mask & is_interior]
            passing_weight = weight * self._get_pass_mask(rows, LOOSE_EFFICIENCY)
            passing_sum = self._evaluation_set.compute_sum(passing_weight, rows)
            return passing_sum / self._evaluation_set.compute_sum(weight, rows)

        above = compute_side_efficiency(offset < _MAX_EDGE_DISTANCE)
        below = compute_side_efficiency(offset > _TRAINING_BIN_WIDTH - _MAX_EDGE_DISTANCE)
        return summarize_replicas(above / below)

    def _get_pass_mask(self, rows: Ints, efficiency: float) -> Bools:
        return self._flat_score[rows] > 1 - efficiency

    def _compute_efficiency(self, rows: Ints, efficiency: float) -> Floats:
        """Return the weighted fraction of `rows` that passes, followed by its replicas."""
        return self._evaluation_set.compute_mean(self._get_pass_mask(rows, efficiency), rows)
