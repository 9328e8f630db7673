"""Topologies, which are the ways to parameterise the phase space of a final state.

In a topology, a heavy system recoils against other particles, and each of them decays through a
chain of two-body steps. Legs are indexed as in MadGraph: the incoming partons come first.
"""

from dataclasses import dataclass

INCOMING_LEG_COUNT = 2
FIRST_BEAM, SECOND_BEAM = range(INCOMING_LEG_COUNT)
INCOMING_LEGS = slice(INCOMING_LEG_COUNT)
OUTGOING_LEGS = slice(INCOMING_LEG_COUNT, None)


@dataclass(frozen=True)
class Leg:
    """A final-state particle, identified by its index in the matrix element."""

    index: int
    mass: float = 0.0


@dataclass(frozen=True)
class Resonance:
    """An unstable particle, whose mass is sampled from a Breit–Wigner distribution."""

    pdg_code: int
    mass: float
    width: float
    daughters: tuple[DecayNode, DecayNode]


@dataclass(frozen=True)
class NonResonantPair:
    """Two nodes treated as one system. The excess of m² over threshold is sampled log-uniformly."""

    daughters: tuple[DecayNode, DecayNode]
    min_excess_mass: float
    """The square root of the minimum excess, in GeV."""
    mass_range: tuple[float, float] | None = None
    """If given, m² is instead sampled log-uniformly between these masses."""
    uses_beam_axis: bool = True
    """Whether the polar axis of the decay is the beam. Otherwise it is the direction of pT."""


DecayNode = Leg | Resonance | NonResonantPair


@dataclass(frozen=True)
class Recoil:
    """A node that recoils against the system, and is sampled in pT, rapidity and azimuth."""

    node: DecayNode
    min_pt: float
    beam_direction: int = 0
    """The sign of pz of the beam that the node tends to follow, or 0 for no preference."""


@dataclass(frozen=True)
class Topology:
    """One parameterisation of phase space, which is a channel of the multichannel sampler."""

    system: Resonance | NonResonantPair
    recoils: tuple[Recoil, ...] = ()

    @property
    def root_nodes(self) -> list[DecayNode]:
        return [self.system, *(recoil.node for recoil in self.recoils)]

    @property
    def leg_count(self) -> int:
        """The number of legs, including the incoming partons."""
        return INCOMING_LEG_COUNT + sum(len(get_leg_indices(node)) for node in self.root_nodes)

    @property
    def dimension_count(self) -> int:
        """The number of coordinates of a point in the unit hypercube.

        Of the three per outgoing leg, pT conservation removes two, the azimuth of the event one,
        and each resonance its mass and its decay azimuth.
        """
        resonance_count = sum(map(_count_resonances, self.root_nodes))
        return 3 * (self.leg_count - INCOMING_LEG_COUNT) - 3 - 2 * resonance_count


def get_leg_indices(node: DecayNode) -> list[int]:
    """Return the indices of the final-state particles that descend from `node`."""
    if isinstance(node, Leg):
        return [node.index]
    return [index for daughter in node.daughters for index in get_leg_indices(daughter)]


def _count_resonances(node: DecayNode) -> int:
    if isinstance(node, Leg):
        return 0
    return isinstance(node, Resonance) + sum(map(_count_resonances, node.daughters))
