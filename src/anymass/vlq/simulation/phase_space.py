"""The mapping between points of the unit hypercube and the momenta of an event, and its inverse.

A point omits the variables on which the cross section depends weakly or not at all: the azimuth
of the event, its reflection in a plane that contains the beam, and the mass and decay azimuth of
each resonance. Those are sampled independently, and the proposal does not adapt to them.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from anymass.arrays import Floats
from anymass.vlq.benchmark import COLLIDER_ENERGY
from anymass.vlq.simulation import ranges
from anymass.vlq.simulation.momenta import (
    ENERGY,
    PX,
    PY,
    PZ,
    compute_delta_phi,
    compute_mass,
    compute_pt,
    compute_rapidity,
    compute_rest_frame_axes,
)
from anymass.vlq.simulation.topologies import (
    FIRST_BEAM,
    INCOMING_LEGS,
    OUTGOING_LEGS,
    SECOND_BEAM,
    DecayNode,
    Leg,
    NonResonantPair,
    Recoil,
    Resonance,
    Topology,
    get_leg_indices,
)


def map_to_momenta(topology: Topology, uniform: Floats, rng: np.random.Generator) -> Floats:
    """Map the points `uniform` [dimension, event] to momenta [leg, component, event].

    The momenta of a point outside the physical phase space are NaN.
    """
    coordinates, event_count = iter(uniform), uniform.shape[1]
    zero = np.zeros(event_count)
    momenta = np.zeros((topology.leg_count, 4, event_count))
    # The rotation of the event fixes the first azimuth, and its reflection the sign of the second.
    azimuth_ranges = iter([None, ranges.HALF_AZIMUTH])

    def draw_uniform(node: DecayNode | Recoil) -> Floats:
        return rng.random(zero.shape) if isinstance(node, Resonance) else next(coordinates)

    def draw_azimuth(node: DecayNode | Recoil) -> Floats:
        azimuth_range = (
            ranges.AZIMUTH if isinstance(node, Resonance) else next(azimuth_ranges, ranges.AZIMUTH)
        )
        return azimuth_range.from_uniform(draw_uniform(node)) if azimuth_range else zero

    @cache
    def draw_mass(node: DecayNode) -> Floats:
        if isinstance(node, Leg):
            return zero + node.mass
        first_mass, second_mass = map(draw_mass, node.daughters)
        threshold = first_mass + second_mass
        squared_mass_range = ranges.make_squared_mass_range(node, threshold)
        mass = np.sqrt(squared_mass_range.from_uniform(draw_uniform(node)))
        return np.where(mass > threshold, mass, np.nan)

    def decay_node(node: DecayNode, p: Floats) -> None:
        if isinstance(node, Leg):
            momenta[node.index] = p
            return
        first, second = node.daughters
        mass, first_mass, second_mass = map(draw_mass, (node, first, second))
        breakup_momentum = _compute_breakup_momentum(mass, first_mass, second_mass)
        cos = ranges.make_cosine_range(node).from_uniform(next(coordinates))
        phi = draw_azimuth(node)
        x_axis, y_axis, z_axis = _compute_decay_axes(node, p, mass)
        sin = np.sqrt(1 - cos**2)
        direction = cos * z_axis + sin * np.cos(phi) * x_axis + sin * np.sin(phi) * y_axis
        first_energy = np.sqrt(breakup_momentum**2 + first_mass**2)
        first_momentum = first_energy / mass * p + breakup_momentum * direction
        decay_node(first, first_momentum)
        decay_node(second, p - first_momentum)

    with np.errstate(all="ignore"):
        system_mass, *recoil_masses = map(draw_mass, topology.root_nodes)
        system_rapidity = ranges.make_rapidity_range(system_mass).from_uniform(next(coordinates))
        recoil_momenta = []
        for recoil, mass in zip(topology.recoils, recoil_masses, strict=True):
            pt = ranges.make_recoil_pt_range(recoil).from_uniform(next(coordinates))
            rapidity = ranges.make_recoil_rapidity_range(
                recoil, np.hypot(pt, mass), system_mass, system_rapidity
            ).from_uniform(next(coordinates))
            phi = draw_azimuth(recoil)
            recoil_momenta.append(
                _make_momentum(mass, pt * np.cos(phi), pt * np.sin(phi), rapidity)
            )
        total_recoil = sum(recoil_momenta, np.zeros((4, event_count)))
        decay_node(
            topology.system,
            _make_momentum(system_mass, -total_recoil[PX], -total_recoil[PY], system_rapidity),
        )
        for recoil, p in zip(topology.recoils, recoil_momenta, strict=True):
            decay_node(recoil.node, p)
        momenta[:, PY] *= rng.choice([-1, 1], event_count)
        _fill_incoming_momenta(momenta)
    return momenta


def map_to_hypercubes(
    topologies: Sequence[Topology], momenta: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Invert `map_to_momenta` for each topology.

    Yields the points [dimension, event] and the Jacobian dx₁ dx₂ dΦ / du of each event. Where a
    topology cannot generate an event, the point lies outside the hypercube or contains NaN.
    """
    mapping = _InverseMapping(momenta)
    for topology in topologies:
        with np.errstate(all="ignore"):
            points_and_jacobian = mapping.compute_points(topology)
        yield points_and_jacobian


def _compute_breakup_momentum(mass: Floats, first_mass: Floats, second_mass: Floats) -> Floats:
    """Return the momentum of the daughters of a two-body decay, in the parent's rest frame."""
    return np.sqrt(
        (mass**2 - (first_mass + second_mass) ** 2) * (mass**2 - (first_mass - second_mass) ** 2)
    ) / (2 * mass)


def _compute_decay_axes(node: DecayNode, p: Floats, mass: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the x, y and z axes that define the decay angles of `node`. z is the polar axis."""
    radial, azimuthal, beam = compute_rest_frame_axes(p, mass)
    uses_beam_axis = isinstance(node, NonResonantPair) and node.uses_beam_axis
    return (radial, azimuthal, beam) if uses_beam_axis else (beam, azimuthal, radial)


def _make_momentum(mass: Floats, px: Floats, py: Floats, rapidity: Floats) -> Floats:
    transverse_mass = np.sqrt(mass**2 + px**2 + py**2)
    return np.array(
        [transverse_mass * np.cosh(rapidity), px, py, transverse_mass * np.sinh(rapidity)]
    )


def _fill_incoming_momenta(momenta: Floats) -> None:
    """Set the incoming legs by momentum conservation, and events with x₁ or x₂ ≥ 1 to NaN."""
    energy, _, _, pz = momenta[OUTGOING_LEGS].sum(axis=0)
    momenta[FIRST_BEAM, ENERGY] = momenta[FIRST_BEAM, PZ] = (energy + pz) / 2
    momenta[SECOND_BEAM, ENERGY], momenta[SECOND_BEAM, PZ] = (energy - pz) / 2, (pz - energy) / 2
    momenta[..., ~(momenta[INCOMING_LEGS, ENERGY] < COLLIDER_ENERGY / 2).all(axis=0)] = np.nan


_InverseStep = tuple[Floats | None, Floats]
"""The coordinate of one variable (None if points omit it), and its factor of the Jacobian."""


class _InverseMapping:
    """Inverts the steps of `map_to_momenta`, and caches those that topologies have in common.

    In a list of steps, a bare array is an azimuth. Its coordinate depends on its order among the
    topology's azimuths and on the reflection of the event, so `compute_points` converts it last.
    """

    def __init__(self, momenta: Floats) -> None:
        self._momenta = momenta
        self._sum_cache: dict[frozenset[int], tuple[Floats, Floats]] = {}
        self._mass_cache: dict[DecayNode, list[_InverseStep]] = {}
        self._angle_cache: dict[DecayNode, list[_InverseStep | Floats]] = {}

    def compute_points(self, topology: Topology) -> tuple[Floats, Floats]:
        """Return the points [dimension, event] in `topology`, and the Jacobian of each event."""
        steps: list[_InverseStep | Floats] = [
            step for node in topology.root_nodes for step in self._invert_masses(node)
        ]
        system_momentum, system_mass = self._get_momentum_and_mass(topology.system)
        system_rapidity = compute_rapidity(system_momentum)
        steps.append(ranges.make_rapidity_range(system_mass).to_uniform(system_rapidity))
        jacobian = np.full_like(system_mass, 2 * np.pi / COLLIDER_ENERGY**2)
        for recoil in topology.recoils:
            azimuth_reference, _ = self._get_momentum_and_mass(topology.recoils[0].node)
            p, mass = self._get_momentum_and_mass(recoil.node)
            pt = compute_pt(p)
            steps += [
                ranges.make_recoil_pt_range(recoil).to_uniform(pt),
                ranges.make_recoil_rapidity_range(
                    recoil, np.hypot(pt, mass), system_mass, system_rapidity
                ).to_uniform(compute_rapidity(p)),
                compute_delta_phi(azimuth_reference, p),
            ]
            jacobian *= pt / (2 * (2 * np.pi) ** 3)
        for node in topology.root_nodes:
            steps += self._invert_decay_angles(node)

        coordinates, azimuth_count, reflection = [], 0, None
        for step in steps:
            if not isinstance(step, tuple):
                azimuth_count += 1
                if azimuth_count == 1:
                    jacobian *= 4 * np.pi  # 2π for the rotation, times 2 for the reflection.
                    continue
                reflection = np.sign(step) if reflection is None else reflection
                azimuth_range = ranges.HALF_AZIMUTH if azimuth_count == 2 else ranges.AZIMUTH
                step = azimuth_range.to_uniform(step * reflection)
            coordinate, jacobian_factor = step
            if coordinate is not None:
                coordinates.append(coordinate)
            jacobian *= jacobian_factor
        return np.array(coordinates), jacobian

    def _get_momentum_and_mass(self, node: DecayNode) -> tuple[Floats, Floats]:
        legs = frozenset(get_leg_indices(node))
        if legs not in self._sum_cache:
            if isinstance(node, Leg):
                p = self._momenta[node.index]
                self._sum_cache[legs] = p, np.full(p.shape[-1], node.mass)
            else:
                (first, _), (second, _) = map(self._get_momentum_and_mass, node.daughters)
                p = first + second
                self._sum_cache[legs] = p, compute_mass(p)
        return self._sum_cache[legs]

    def _invert_masses(self, node: DecayNode) -> list[_InverseStep]:
        """Return the steps for the masses of the descendants of `node`, then for its own."""
        if isinstance(node, Leg):
            return []
        if node not in self._mass_cache:
            (_, mass), (_, first_mass), (_, second_mass) = map(
                self._get_momentum_and_mass, (node, *node.daughters)
            )
            squared_mass_range = ranges.make_squared_mass_range(node, first_mass + second_mass)
            coordinate, derivative = squared_mass_range.to_uniform(mass**2)
            self._mass_cache[node] = [
                *(step for daughter in node.daughters for step in self._invert_masses(daughter)),
                (None if isinstance(node, Resonance) else coordinate, derivative / (2 * np.pi)),
            ]
        return self._mass_cache[node]

    def _invert_decay_angles(self, node: DecayNode) -> list[_InverseStep | Floats]:
        """Return the steps for the decay angles of `node`, then for those of its descendants."""
        if isinstance(node, Leg):
            return []
        if node not in self._angle_cache:
            (p, mass), (first_momentum, first_mass), (_, second_mass) = map(
                self._get_momentum_and_mass, (node, *node.daughters)
            )
            covariant_momentum = first_momentum * [[-1], [1], [1], [1]]
            x, y, z = (
                np.einsum("ij,ij->j", axis, covariant_momentum)
                for axis in _compute_decay_axes(node, p, mass)
            )
            cosine = z / np.sqrt(z**2 + x**2 + y**2)
            coordinate, derivative = ranges.make_cosine_range(node).to_uniform(cosine)
            breakup_momentum = _compute_breakup_momentum(mass, first_mass, second_mass)
            omitted_azimuth = None, np.full_like(mass, 2 * np.pi)
            self._angle_cache[node] = [
                (coordinate, derivative * breakup_momentum / (16 * np.pi**2 * mass)),
                omitted_azimuth if isinstance(node, Resonance) else np.arctan2(y, x),
                *(step for child in node.daughters for step in self._invert_decay_angles(child)),
            ]
        return self._angle_cache[node]
