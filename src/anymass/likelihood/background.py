"""The background model that the limits, the significances, the scan and the workspaces share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anymass.arrays import Floats, Ints
from anymass.events.weights import MIN_EFFECTIVE_EVENTS
from anymass.likelihood.binned import Likelihood, ProcessTemplate
from anymass.likelihood.binning import Binning, compute_effective_counts, group_sparse_bins
from anymass.likelihood.corrections import (
    make_local_corrections,
    make_share_corrections,
    make_spectrum_corrections,
)
from anymass.likelihood.samples import ScoredEvents, SignalModel, SimulatedSample
from anymass.likelihood.templates import (
    SampleCells,
    build_signal_templates,
    build_templates,
    fill_sample_cells,
)

BackgroundMode = Literal["auto", "simulation", "sidebands"]

_MIN_EVENTS_PER_SMOOTHED_GROUP = 100
_MIN_NON_CLOSURE = 3.5
"""The deviation from a flat cut, in standard errors, beyond which it becomes an uncertainty."""
_MAX_CLOSURE_ERROR = 0.5
_MAX_NARROW_BINS = 6


@dataclass(frozen=True, eq=False)
class BackgroundModel:
    """The background-only `likelihood` in the cells of `binning`."""

    binning: Binning
    likelihood: Likelihood

    def add_signal(self, signal: SignalModel) -> Likelihood:
        processes = [*build_signal_templates(self.binning, signal), *self.likelihood.processes]
        return replace(self.likelihood, processes=processes)


def build_background_model(
    binning: Binning,
    mode: BackgroundMode,
    samples: Sequence[SimulatedSample],
    control: ScoredEvents | None,
    local_ranges: ArrayLike = (),
) -> BackgroundModel:
    """Build the background model from the simulated `samples` and the background-like data.

    With the `mode` "simulation", the templates are the simulated yields, with their statistical
    errors, and have no corrections. Otherwise they are a spectrum times each category's share, and
    the data determine both, as `corrections.py` describes. With "auto" the corrections have priors
    around the simulation. With "sidebands", or without `samples`, the spectrum and the shares are
    free: the ABCD method, with many regions. `local_ranges` is that of `ConditionalCDF`.
    """
    if not samples:
        assert control
        shares = np.diff(binning.flat_edges)
        yields = np.outer(shares / shares[0], binning.fill_cells(control)[0]).ravel()
        likelihood = Likelihood(
            [ProcessTemplate("background", False, yields)], np.zeros(len(yields))
        )
        return BackgroundModel(binning, _add_free_corrections(likelihood, binning))

    cells = fill_sample_cells(binning, samples)
    sumw = np.sum([sample.nominal for sample in cells], axis=0)
    sumw2 = np.sum([binning.fill_cells(sample.nominal, 2) for sample in samples], axis=0)
    if mode == "simulation":
        return BackgroundModel(binning, _build_fixed_likelihood(binning, cells, sumw, sumw2))

    factorized, _ = factorize_yields(sumw, sumw2)
    local_terms = np.reshape(local_ranges, (-1, 3)).astype(float)
    bin_error = _compute_closure_errors(binning, sumw, sumw2, local_terms)
    # The fit starts from the data's normalisation or spectrum, so that its free factors are near 1.
    if control and (observed := binning.fill_cells(control)[0]).any():
        factorized *= (
            observed / factorized[0]
            if mode == "sidebands"
            else observed.sum() / factorized[0].sum()
        )
    smoothed = _smooth_samples(cells, _group_cells(sumw, sumw2, _MIN_EVENTS_PER_SMOOTHED_GROUP))
    rescaling = factorized / np.sum([sample.nominal for sample in smoothed], axis=0).clip(1e-300)
    rescaled = [sample.transform_yields(partial(np.multiply, rescaling)) for sample in smoothed]
    templates = build_templates(binning, rescaled, is_signal=False)
    likelihood = Likelihood(templates, bin_error, make_local_corrections(binning, local_terms))
    if mode == "sidebands":
        return BackgroundModel(binning, _add_free_corrections(likelihood, binning))
    corrections = make_share_corrections(binning, is_free=False)
    effective_counts = compute_effective_counts(sumw.sum(axis=0), sumw2.sum(axis=0))
    corrections |= make_spectrum_corrections(binning, effective_counts)
    free_factors = {"background normalisation": np.ones(binning.shape)}
    return BackgroundModel(binning, _add_corrections(likelihood, corrections, free_factors))


def factorize_yields(sumw: Floats, sumw2: Floats) -> tuple[Floats, Floats]:
    """Return the Σw and Σw² of each cell if each category had a constant share of the spectrum."""
    spectrum, spectrum_sumw2 = sumw.sum(axis=0), sumw2.sum(axis=0)
    effective_counts = compute_effective_counts(spectrum, spectrum_sumw2)
    shares = np.average(sumw / spectrum, axis=1, weights=effective_counts).clip(1e-7)
    return np.outer(shares, spectrum), np.outer(shares, spectrum_sumw2)


def _build_fixed_likelihood(
    binning: Binning, cells: Sequence[SampleCells], sumw: Floats, sumw2: Floats
) -> Likelihood:
    """Return the simulated yields with their statistical errors.

    A cell with enough effective events has a Barlow–Beeston γ. Sparser cells are pooled with their
    neighbours in mass, and each such group has one log-normal nuisance.
    """
    group = _group_cells(sumw, sumw2, MIN_EFFECTIVE_EVENTS)
    templates = build_templates(binning, _smooth_samples(cells, group), is_signal=False)
    group_counts = compute_effective_counts(_sum_groups(sumw, group), _sum_groups(sumw2, group))
    error = np.minimum(group_counts**-0.5, 1).ravel()
    is_pooled = np.bincount(group.ravel()) > 1
    corrections = {
        f"simulation statistics {index}": np.log1p(error) * (group.ravel() == index)
        for index in np.flatnonzero(is_pooled)
    }
    return Likelihood(templates, error * ~is_pooled[group.ravel()], corrections)


def _add_free_corrections(likelihood: Likelihood, binning: Binning) -> Likelihood:
    category, mass_bin = np.indices(binning.shape)
    free_factors = {f"share {index}": category == index for index in range(1, binning.shape[0])}
    free_factors |= {f"spectrum {index}": mass_bin == index for index in range(binning.shape[1])}
    return _add_corrections(likelihood, make_share_corrections(binning, is_free=True), free_factors)


def _add_corrections(
    likelihood: Likelihood, corrections: dict[str, Floats], free_factors: Mapping[str, NDArray[Any]]
) -> Likelihood:
    masks = {name: mask.ravel().astype(float) for name, mask in free_factors.items()}
    processes = [replace(process, free_factors=masks) for process in likelihood.processes]
    return Likelihood(processes, likelihood.bin_error, {**likelihood.corrections, **corrections})


def _compute_closure_errors(
    binning: Binning,
    sumw: Floats,
    sumw2: Floats,
    local_ranges: Floats,
) -> Floats:
    """Return the relative uncertainty of each cell that no smooth correction covers.

    In `local_ranges`, F has the noise of the simulation, so it is that error. Anywhere, it also
    includes a significant deviation of the simulation from the factorized yields.
    """
    factorized, expected_sumw2 = factorize_yields(sumw, sumw2)
    edges, noise_fraction = binning.mass_edges, np.zeros(binning.shape[1])
    for low, high, _ in local_ranges:
        is_covered = (edges[1:] > low) & (edges[:-1] < high)
        # A term wider than a signal averages more events, and the smooth correction absorbs it.
        fraction = min(_MAX_NARROW_BINS / max(int(is_covered.sum()), 1), 1) ** 2
        noise_fraction = np.maximum(noise_fraction, fraction * is_covered)
    variance = np.minimum(expected_sumw2 / factorized**2, _MAX_CLOSURE_ERROR**2) * noise_fraction

    group = _group_cells(sumw, sumw2, MIN_EFFECTIVE_EVENTS)
    expected = _sum_groups(factorized, group)
    deviation = _sum_groups(sumw, group) / expected - 1
    group_sumw2 = np.maximum(_sum_groups(sumw2, group), _sum_groups(expected_sumw2, group))
    variance += np.maximum(deviation**2 - _MIN_NON_CLOSURE**2 * group_sumw2 / expected**2, 0)
    # The control region defines the spectrum.
    variance[0] = 0
    return np.sqrt(variance).clip(max=1).ravel()


def _group_cells(sumw: Floats, sumw2: Floats, min_count: float) -> Ints:
    """Number runs of cells within a category, each with at least `min_count` effective events."""
    groups = np.array([group_sparse_bins(*row, min_count) for row in zip(sumw, sumw2, strict=True)])
    group_counts = groups[:, -1] + 1
    return groups + (group_counts.cumsum() - group_counts)[:, None]


def _sum_groups(cells: Floats, group: Ints) -> Floats:
    """Return, for each cell, the sum over its group."""
    return np.bincount(group.ravel(), cells.ravel())[group]


def _smooth_samples(samples: Sequence[SampleCells], group: Ints) -> list[SampleCells]:
    """Spread each group's yield over its cells in proportion to the sample's own spectrum."""

    def smooth_yields(cells: Floats) -> Floats:
        spectrum = np.broadcast_to(np.abs(cells).sum(axis=0), cells.shape)
        return _sum_groups(cells, group) * spectrum / _sum_groups(spectrum, group).clip(1e-300)

    return [sample.transform_yields(smooth_yields) for sample in samples]
