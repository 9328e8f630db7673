"""Writing parton-level events as a Les Houches Event (LHE) file, which Pythia reads."""

from pathlib import Path

import numpy as np

from anymass.arrays import Floats, Ints
from anymass.vlq import pdg
from anymass.vlq.benchmark import COLLIDER_ENERGY, FB_PER_PB, M_BOTTOM
from anymass.vlq.simulation.momenta import PZ, compute_mass
from anymass.vlq.simulation.proton import LHAPDF_ID, compute_strong_coupling
from anymass.vlq.simulation.sampler import PartonEvents
from anymass.vlq.simulation.topologies import (
    FIRST_BEAM,
    INCOMING_LEG_COUNT,
    DecayNode,
    Leg,
    Resonance,
    get_leg_indices,
)

_STATUS_INCOMING, _STATUS_OUTGOING, _STATUS_RESONANCE = -1, 1, 2
# A particle's mothers are given as the first and last of their line numbers, counted from 1.
_NO_MOTHERS, _INCOMING_MOTHERS = (0, 0), (1, 2)
_WEIGHT_STRATEGY = -4
"""IDWTUP: the events are weighted, and their mean weight is the cross section in pb."""
_ALPHA_QED = 0.0075468
_PARTICLE_FORMAT = "%d %d %d %d %d %d %.12e %.12e %.12e %.12e %.12e 0 9\n"


def write_lhe(events: PartonEvents, system: DecayNode, path: Path) -> None:
    """Write `events` to `path`.

    The resonances in `system` are listed too, so that the shower preserves their masses.
    """
    particles = _tabulate_particles(events, system)
    weight = events.weight / FB_PER_PB
    beam_energy, error = COLLIDER_ENERGY / 2, weight.std() / np.sqrt(len(weight))
    header = [
        '<LesHouchesEvents version="1.0">',
        "<init>",
        f"{pdg.PROTON} {pdg.PROTON} {beam_energy} {beam_energy} "
        f"0 0 {LHAPDF_ID} {LHAPDF_ID} {_WEIGHT_STRATEGY} 1",
        f"{weight.mean():e} {error:e} {weight.max():e} 1",
        "</init>",
    ]
    event_header_format = f"{len(particles)} 1 %.8e %.8e {_ALPHA_QED} %.8e\n"
    np.savetxt(
        path,
        np.column_stack([weight, events.scale, compute_strong_coupling(events.scale), *particles]),
        fmt=f"<event>\n{event_header_format}{_PARTICLE_FORMAT * len(particles)}</event>",
        header="\n".join(header),
        footer="</LesHouchesEvents>",
        comments="",
    )


def _tabulate_particles(events: PartonEvents, system: DecayNode) -> list[Floats]:
    """Return an array [event, column] for each particle line of the event record."""
    particles: list[Floats] = []

    def append_particle(
        pdg_code: Ints | int,
        status: int,
        mothers: tuple[int, int],
        colours: Ints,
        p: Floats,
        mass: Floats | float,
    ) -> None:
        energy, px, py, pz = p
        columns = pdg_code, status, *mothers, *colours, px, py, pz, energy, mass
        particles.append(np.column_stack(np.broadcast_arrays(*columns)))

    def append_decay_chain(node: DecayNode, mothers: tuple[int, int]) -> None:
        legs = get_leg_indices(node)
        colours, p = events.colours[legs].sum(axis=0), events.momenta[legs].sum(axis=0)
        if isinstance(node, Leg):
            pdg_code = events.pdg_codes[node.index]
            append_particle(pdg_code, _STATUS_OUTGOING, mothers, colours, p, node.mass)
            return
        if isinstance(node, Resonance):
            append_particle(node.pdg_code, _STATUS_RESONANCE, mothers, colours, p, compute_mass(p))
            mothers = len(particles), len(particles)
        for daughter in node.daughters:
            append_decay_chain(daughter, mothers)

    # The format lists the parton that moves along +z first.
    forward_leg = (events.momenta[FIRST_BEAM, PZ] < 0).astype(int)
    event_index = np.arange(len(events.weight))
    for leg in forward_leg, 1 - forward_leg:
        append_particle(
            events.pdg_codes[leg, event_index],
            _STATUS_INCOMING,
            _NO_MOTHERS,
            events.colours[leg, :, event_index].T,
            events.momenta[leg, :, event_index].T,
            mass=0,
        )
    append_decay_chain(system, _INCOMING_MOTHERS)
    outgoing_legs = set(range(INCOMING_LEG_COUNT, len(events.momenta)))
    for index in sorted(outgoing_legs - set(get_leg_indices(system))):
        is_bottom = abs(events.pdg_codes[index, 0]) == pdg.BOTTOM
        append_decay_chain(Leg(index, M_BOTTOM if is_bottom else 0), _INCOMING_MOTHERS)
    return particles
