"""The range of each phase-space variable, and the transformation in which it is uniform."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anymass.arrays import Floats
from anymass.vlq.benchmark import COLLIDER_ENERGY
from anymass.vlq.simulation.topologies import DecayNode, NonResonantPair, Recoil, Resonance

BREIT_WIGNER_CUTOFF = 15
"""The maximum distance of a resonance's mass from its pole, in widths. MadGraph's default."""
_MAX_DECAY_RAPIDITY = 8
"""The maximum of |artanh cos θ| in the decay of a non-resonant pair."""


@dataclass(frozen=True)
class VariableRange:
    """A variable for which `transform(variable)` is uniform between `low` and `high`."""

    low: Floats | float
    high: Floats | float
    transform: Callable[[Floats], Floats] = lambda value: value
    inverse_transform: Callable[[Floats], Floats] = lambda value: value
    derivative: Callable[[Floats], Floats] = np.ones_like
    """d(variable) / d(transformed variable), as a function of the variable."""

    def from_uniform(self, uniform: Floats) -> Floats:
        """Map numbers between 0 and 1 to values of the variable."""
        return self.inverse_transform(self.low + (self.high - self.low) * uniform)

    def to_uniform(self, value: Floats) -> tuple[Floats, Floats]:
        """Return the uniform number that maps to `value`, and d(value) / d(uniform) there."""
        width = self.high - self.low
        return (self.transform(value) - self.low) / width, width * self.derivative(value)


AZIMUTH = VariableRange(-np.pi, np.pi)
HALF_AZIMUTH = VariableRange(0, np.pi)


def make_squared_mass_range(node: Resonance | NonResonantPair, threshold: Floats) -> VariableRange:
    """Return the range of m² of `node`. `threshold` is the sum of its daughters' masses."""
    if isinstance(node, NonResonantPair):
        if node.mass_range:
            min_mass, max_mass = node.mass_range
            return _make_log_range(min_mass**2, max_mass**2)
        return _make_log_range(node.min_excess_mass**2, COLLIDER_ENERGY**2, threshold**2)
    pole, half_width = node.mass**2, node.mass * node.width

    def compute_breit_wigner_angle(squared_mass: Floats) -> Floats:
        return np.arctan((squared_mass - pole) / half_width)

    mass_limits = node.mass + np.array([-BREIT_WIGNER_CUTOFF, BREIT_WIGNER_CUTOFF]) * node.width
    low, high = compute_breit_wigner_angle(mass_limits**2)
    return VariableRange(
        low,
        high,
        compute_breit_wigner_angle,
        lambda angle: pole + half_width * np.tan(angle),
        lambda squared_mass: half_width + (squared_mass - pole) ** 2 / half_width,
    )


def make_cosine_range(node: DecayNode) -> VariableRange:
    """Return the range of the cosine of the polar angle in the decay of `node`."""
    if isinstance(node, NonResonantPair):
        # Collinear radiation peaks at cos θ = ±1.
        return VariableRange(
            -_MAX_DECAY_RAPIDITY, _MAX_DECAY_RAPIDITY, np.arctanh, np.tanh, lambda cos: 1 - cos**2
        )
    return VariableRange(-1, 1)


def make_rapidity_range(mass: Floats) -> VariableRange:
    """Return the kinematically allowed range of rapidity for a mass or a transverse mass."""
    max_rapidity = np.log(COLLIDER_ENERGY / mass)
    return VariableRange(-max_rapidity, max_rapidity)


def make_recoil_pt_range(recoil: Recoil) -> VariableRange:
    return _make_log_range(recoil.min_pt, COLLIDER_ENERGY / 2)


def make_recoil_rapidity_range(
    recoil: Recoil, transverse_mass: Floats, system_mass: Floats, system_rapidity: Floats
) -> VariableRange:
    if not recoil.beam_direction:
        return make_rapidity_range(transverse_mass)
    # The recoil's fraction of the beam's momentum is nearly independent of its pT.
    centre = system_rapidity + recoil.beam_direction * (np.log(system_mass / transverse_mass) - 5)
    return VariableRange(centre - 9, centre + 9)


def _make_log_range(low: float, high: float, offset: Floats | float = 0.0) -> VariableRange:
    """Return a range in which `variable − offset` is log-uniform between `low` and `high`."""
    return VariableRange(
        np.log(low),
        np.log(high),
        lambda value: np.log(value - offset),
        lambda log_value: np.exp(log_value) + offset,
        lambda value: value - offset,
    )
