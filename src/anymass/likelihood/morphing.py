"""A signal at any mass between two simulated ones.

The reconstructed mass is morphed horizontally: its quantiles are linear in the true mass (Read,
Nucl. Instrum. Meth. A 425 (1999) 357). The events of both neighbours are moved to that shape with
their flat scores, and mixed. The yield and the cross section follow a power law between the two.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtr

from anymass.arrays import Floats
from anymass.likelihood.samples import ScoredEvents, SignalModel, SimulatedSample

_LEVELS = ndtr(np.linspace(-2.5, 2.5, 21))


def interpolate_signal(
    lower: SignalModel,
    upper: SignalModel,
    mass: float,
    normalisations: Mapping[str, float] | None = None,
) -> SignalModel:
    """Return the signal at `mass`, with the relative uncertainties `normalisations` added."""
    fraction = (mass - lower.mass) / (upper.mass - lower.mass)
    exponent = fraction
    if lower.mass > 0:
        exponent = np.log(mass / lower.mass) / np.log(upper.mass / lower.mass)

    def interpolate_power_law(at_lower: float, at_upper: float) -> float:
        return float(at_lower * (at_upper / at_lower) ** exponent)

    neighbours = lower, upper
    quantiles = [signal.nominal.compute_mass_quantiles(_LEVELS) for signal in neighbours]
    yields = [float(signal.nominal.weight.sum()) for signal in neighbours]
    target_quantiles = (1 - fraction) * quantiles[0] + fraction * quantiles[1]
    samples = []
    for index, mixture_weight in enumerate([1 - fraction, fraction]):
        factor = mixture_weight * interpolate_power_law(*yields) / yields[index]
        samples += [
            _move_sample(sample, quantiles[index], target_quantiles, factor, normalisations or {})
            for sample in neighbours[index].samples
        ]
    cross_section = None
    if lower.cross_section and upper.cross_section:
        cross_section = interpolate_power_law(lower.cross_section, upper.cross_section)
    return SignalModel(mass, samples, cross_section, is_simulated=False)


def _move_sample(
    sample: SimulatedSample,
    quantiles: Floats,
    target_quantiles: Floats,
    weight_factor: float,
    normalisations: Mapping[str, float],
) -> SimulatedSample:
    """Move the nominal and the varied events alike, so that each variation keeps its effect."""

    def move_events(events: ScoredEvents) -> ScoredEvents:
        mass = events.mass + np.interp(events.mass, quantiles, target_quantiles - quantiles)
        # Rounding must not break the order of the masses.
        mass = np.maximum.accumulate(mass)
        return ScoredEvents(mass, events.flat_score, events.weight * weight_factor)

    variations = {
        name: (move_events(down) if down else None, move_events(up))
        for name, (down, up) in sample.variations.items()
    }
    return SimulatedSample(
        sample.name,
        move_events(sample.nominal),
        {**sample.normalisations, **normalisations},
        variations,
    )
