"""Checks of the data that lie outside the signal region: at low scores, or beyond the masses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom, chi2

from anymass.arrays import Floats, Ints
from anymass.events.histograms import Histogram
from anymass.events.weights import compute_effective_count, compute_weighted_quantiles
from anymass.json_keys import json_keys
from anymass.likelihood.samples import (
    CONTROL_MAX_SCORE,
    ScoredEvents,
    SimulatedSample,
    concatenate_scored_events,
    sum_yield_shifts,
)
from anymass.verdict import FAILS_BELOW, Verdict

OUTSIDE_CHECK_NAME = "data beyond the mass range"
SPURIOUS_CHECK_NAME = "spurious signal"
UNBLINDED_CHECK_NAMES = OUTSIDE_CHECK_NAME, SPURIOUS_CHECK_NAME
"""The checks of the signal-like data. If one fails, so does the search."""

_OUTSIDE_EFFICIENCIES = np.array([0.1, 0.01, 0.001])
_MIN_EVENTS_PER_CELL = 20
_MAX_SCORE_BINS = 5
_MAX_MASS_RANGES = 3
_MAX_SPECTRUM_BINS = 12


@json_keys("name", "verdict", "reason", "p_value", "observed", "expected")
@dataclass(frozen=True, eq=False)
class ControlCheck:
    """A χ² test of data against simulation, with all uncertainties.

    In a test of shape, `expected` is normalized to the data. The last three fields are None if
    the `verdict` is "not testable".
    """

    name: str
    verdict: Verdict
    reason: str
    p_value: float | None = None
    observed: Floats | None = None
    expected: Histogram | None = None

    @property
    def subject(self) -> str:
        if self.name in UNBLINDED_CHECK_NAMES:
            return self.name.capitalize()
        return f"Background-like data, {self.name}"


def check_control_region(
    control: ScoredEvents, backgrounds: Sequence[SimulatedSample], tolerance: float = 0.0
) -> list[ControlCheck]:
    """Compare the control-region data `control` with the simulated `backgrounds`.

    The three checks are, in order: the shape of the flat score in up to three mass ranges, the
    shape of the mass spectrum, and the yield. `tolerance` is an additional relative error, which
    is independent in each cell of the shapes.
    """
    simulated = concatenate_scored_events([sample.nominal for sample in backgrounds])
    low, high = simulated.mass[0], simulated.mass[-1]
    simulated_control = simulated.select_events(simulated.flat_score <= CONTROL_MAX_SCORE)
    data_count = int(((low <= control.mass) & (control.mass <= high)).sum())
    event_count = min(data_count, compute_effective_count(simulated_control.weight))
    max_cells = int(event_count // _MIN_EVENTS_PER_CELL)

    def compute_mass_edges(bin_count: int) -> Floats:
        levels = np.arange(1, bin_count) / bin_count
        inner = compute_weighted_quantiles(simulated_control.mass, levels, simulated_control.weight)
        return np.unique(np.r_[low, inner, high])

    def run_check(
        name: str, score_bin_count: int, mass_edges: Floats, group: Ints | None
    ) -> ControlCheck:
        flat_edges = np.linspace(0, CONTROL_MAX_SCORE, score_bin_count + 1)
        return _run_chi2_test(
            name, control, simulated, backgrounds, flat_edges, mass_edges, group, tolerance
        )

    if max_cells < 2:
        reason = (
            f"It needs {2 * _MIN_EVENTS_PER_CELL} background-like events in data and in simulation."
        )
        checks = [ControlCheck(name, "not testable", reason) for name in ("flat score", "spectrum")]
    else:
        score_bin_count = min(max_cells, _MAX_SCORE_BINS)
        range_count = min(max(max_cells // (2 * _MAX_SCORE_BINS), 1), _MAX_MASS_RANGES)
        range_edges = compute_mass_edges(range_count)
        range_index = np.tile(np.arange(len(range_edges) - 1), score_bin_count)
        spectrum_edges = compute_mass_edges(min(max_cells, _MAX_SPECTRUM_BINS))
        checks = [
            run_check("flat score", score_bin_count, range_edges, range_index),
            run_check("spectrum", 1, spectrum_edges, np.zeros(len(spectrum_edges) - 1, int)),
        ]
    return [*checks, run_check("yield", 1, np.array([low, high]), None)]


def check_outside_range(outside: ScoredEvents) -> ControlCheck:
    """Test whether the data beyond the fitted mass range are more signal-like than background.

    A flat cut of efficiency ε passes a binomial number of background events. The p-value is the
    smallest binomial tail of several cuts, times their number.
    """
    event_count = len(outside.mass)
    passing_counts = (outside.flat_score[:, None] > 1 - _OUTSIDE_EFFICIENCIES).sum(axis=0)
    tails = binom.sf(passing_counts - 1, event_count, _OUTSIDE_EFFICIENCIES)
    p_value, cut = min(float(tails.min()) * len(tails), 1.0), tails.argmin()
    efficiency = _OUTSIDE_EFFICIENCIES[cut]
    reason = (
        f"Of {event_count:,} events, {passing_counts[cut]:,} have a flat score above "
        f"{1 - efficiency:g}, where background gives {event_count * efficiency:.2g}."
    )
    if p_value >= FAILS_BELOW:
        return ControlCheck(OUTSIDE_CHECK_NAME, "passed", reason, p_value)
    masses = outside.mass[outside.flat_score > 1 - efficiency]
    reason += (
        f" Their masses are {masses[0]:.4g} to {masses[-1]:.4g}. This may be a signal, or the cut "
        "is not flat there: extend the background to those masses, or preselect the range."
    )
    return ControlCheck(OUTSIDE_CHECK_NAME, "failed", reason, p_value)


def _run_chi2_test(
    name: str,
    control: ScoredEvents,
    simulated: ScoredEvents,
    backgrounds: Sequence[SimulatedSample],
    flat_edges: Floats,
    mass_edges: Floats,
    group: Ints | None,
    tolerance: float,
) -> ControlCheck:
    """Test the counts n of `control` against the yields b of `simulated`, in a grid of cells.

    For a test of shape, the cells of each `group` share a free normalisation a:

        χ² = min_a (n − a b)ᵀ V⁻¹ (n − a b),    V = diag(b + Σw²) + Σₖ δₖ δₖᵀ,

    where δₖ is the symmetrized shift of uncertainty k, and V is evaluated with the simulation
    normalized to the data. If `group` is None, the yield of a single cell is tested, after the
    transformation of Anscombe, Biometrika 35 (1948) 246:

        χ² = 4 (√(n + 3/8) − √(b + 3/8))² / (1 + (Σw² + Σₖ δₖ²) / b).
    """
    observed, expected, sumw2 = (
        events.fill_histogram(flat_edges, mass_edges, power).ravel()
        for events, power in ((control, 1), (simulated, 1), (simulated, 2))
    )
    scale, design_matrix = np.ones(len(expected)), np.zeros((len(expected), 0))
    if group is not None:
        design_matrix = (group[:, None] == np.unique(group)) * expected[:, None]
        ratio = np.bincount(group, observed).clip(1) / np.bincount(group, expected).clip(1e-300)
        scale = ratio[group]
    shifts = [
        (up - down).ravel() / 2 * scale
        for down, up in sum_yield_shifts(backgrounds, flat_edges, mass_edges).values()
    ]
    expected = expected * scale
    variance: Floats = sumw2 * scale**2
    covariance = np.diag(variance) + sum((np.outer(shift, shift) for shift in shifts), 0.0)
    if (ndf := len(expected) - design_matrix.shape[1]) < 1:
        return ControlCheck(name, "not testable", "The background's mass hardly varies.")

    if group is None:
        # The transformation keeps the residual nearly Gaussian at small counts, including 0.
        residual = 2 * (np.sqrt(observed[0] + 3 / 8) - np.sqrt(max(expected[0], 0) + 3 / 8))
        statistic = residual**2 / (1 + covariance[0, 0] / max(expected[0], 1))
        reason = (
            f"Data have {observed[0]:,.0f} background-like events, "
            f"and simulation {expected[0]:,.4g} ± {covariance[0, 0] ** 0.5:,.2g}."
        )
    else:
        covariance += np.diag(expected.clip(1) + (tolerance * expected) ** 2)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        residual, design_matrix = whitening @ (observed - expected), whitening @ design_matrix
        coefficients = np.linalg.lstsq(design_matrix, residual)[0]
        statistic = np.square(residual - design_matrix @ coefficients).sum()
        reason = f"Against simulation, χ² is {statistic:.1f} for {ndf} degrees of freedom."
    p_value = float(chi2.sf(statistic, ndf))
    # The result is projected on the flat score if that has several bins, and else on the mass.
    edges = flat_edges if len(flat_edges) > 2 else mass_edges
    observed, expected, variance = (
        cells.reshape(len(edges) - 1, -1).sum(axis=1) for cells in (observed, expected, variance)
    )
    verdict: Verdict = "failed" if p_value < FAILS_BELOW else "passed"
    return ControlCheck(
        name, verdict, reason, p_value, observed, Histogram(edges, expected, np.sqrt(variance))
    )
