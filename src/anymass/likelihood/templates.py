"""The template of each simulated sample, with its declared uncertainties."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from anymass.arrays import Floats
from anymass.errors import InputError
from anymass.likelihood.binned import DownUpPair, ProcessTemplate, decompose_variation
from anymass.likelihood.binning import Binning
from anymass.likelihood.samples import SignalModel, SimulatedSample, sum_yield_shifts

_MIN_VARIED_FRACTION = 1e-3
"""The lower bound on a varied yield, relative to the nominal yield."""


@dataclass(frozen=True, eq=False)
class SampleCells:
    """A sample's yield in each cell, its `normalisations`, and its (down, up) `variations`."""

    name: str
    nominal: Floats
    normalisations: Mapping[str, float]
    variations: Mapping[str, Floats]

    def transform_yields(self, transform: Callable[[Floats], Floats]) -> SampleCells:
        """Apply `transform` to the nominal yields and to each side of each variation."""
        variations = {name: np.array([*map(transform, x)]) for name, x in self.variations.items()}
        return SampleCells(self.name, transform(self.nominal), self.normalisations, variations)


def fill_sample_cells(binning: Binning, samples: Sequence[SimulatedSample]) -> list[SampleCells]:
    """Return the yields of `samples`, with each negative sample added to the largest one.

    Other tools need templates that are not negative. The uncertainties of a subtracted sample
    become variations of the sum.
    """
    nominals = [binning.fill_cells(sample.nominal) for sample in samples]
    totals = np.array([nominal.sum() for nominal in nominals])
    host = int(totals.argmax())
    subtracted = [index for index in np.flatnonzero(totals < 0).tolist() if index != host]
    cells = []
    for index in sorted(set(range(len(samples))).difference(subtracted)):
        members = [index, *subtracted] if index == host else [index]
        nominal = np.sum([nominals[member] for member in members], axis=0)
        normalisations = samples[index].normalisations if len(members) == 1 else {}
        shifts = sum_yield_shifts(
            [samples[member] for member in members], binning.flat_edges, binning.mass_edges
        )
        variations = {name: nominal + x for name, x in shifts.items() if name not in normalisations}
        cells.append(SampleCells(samples[index].name, nominal, normalisations, variations))
    return cells


def build_signal_templates(binning: Binning, signal: SignalModel) -> list[ProcessTemplate]:
    """Build the signal's templates, with √(Σw²) / Σw of its total as a log-normal nuisance."""
    if signal.nominal.weight.sum() <= 0:
        raise InputError("its signal has no positive yield")
    sumw, sumw2 = (binning.fill_cells(signal.nominal, power).sum() for power in (1, 2))
    if sumw <= 0:
        raise InputError("its signal lies outside the background's range in mass")
    return build_templates(
        binning,
        fill_sample_cells(binning, signal.samples),
        is_signal=True,
        shared_normalisations={"signal statistics": float(np.sqrt(sumw2) / sumw)},
    )


def build_templates(
    binning: Binning,
    samples: Sequence[SampleCells],
    *,
    is_signal: bool,
    shared_normalisations: Mapping[str, float] | None = None,
) -> list[ProcessTemplate]:
    """Build a template for each sample that has a positive yield in some bin.

    `shared_normalisations` holds relative uncertainties that apply to all `samples`.
    """
    signed_yields = np.array([sample.nominal.ravel() for sample in samples])
    # Negative yields are set to 0, and the positive ones are rescaled to preserve the total: that
    # of each bin for the background, and that of all bins for the signal.
    axis, positive_yields = None if is_signal else 0, np.maximum(signed_yields, 0)
    signed_total = np.maximum(signed_yields.sum(axis=axis), 0)
    rescaling = signed_total / np.maximum(positive_yields.sum(axis=axis), 1e-300)
    templates = []
    for sample, yields in zip(samples, positive_yields * rescaling, strict=True):
        if not yields.any():
            continue
        ones = np.ones(len(yields))
        normalisations = {**sample.normalisations, **(shared_normalisations or {})}
        scales: dict[str, DownUpPair] = {
            name: (ones / (1 + uncertainty), ones * (1 + uncertainty))
            for name, uncertainty in normalisations.items()
        }
        shifts = {}
        for name, sides in sample.variations.items():
            nominal = yields.reshape(binning.shape)
            down, up = (_make_positive(nominal, side - sample.nominal).ravel() for side in sides)
            scales[name], shifts[name] = decompose_variation(yields, down, up, binning.bin_category)
        templates.append(ProcessTemplate(sample.name, is_signal, yields, scales, shifts))
    return templates


def _make_positive(nominal: Floats, shift: Floats) -> Floats:
    """Return `nominal` + `shift`, positive exactly where `nominal` is, with each row's total."""
    minimum, varied = _MIN_VARIED_FRACTION * nominal, nominal + shift
    positive = np.maximum(varied, minimum) * (nominal > 0)
    total = np.maximum(varied.sum(axis=1), minimum.sum(axis=1))
    return positive * (total / positive.sum(axis=1).clip(1e-300))[:, None]
