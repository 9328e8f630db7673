"""The paper's preselection, and its reconstruction of the neutrino.

As in the paper, ℓ1 and ℓ2 are the leptons of the Z boson, ℓ3 is the lepton of the top quark, and
J is the R = 0.8 jet that contains ℓ3. docs/vlq-table.md lists the cuts.
"""

from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
import vector

from anymass.arrays import Floats, Ints
from anymass.vlq.benchmark import M_TOP, M_W, M_Z
from anymass.vlq.objects import DetectorObjects

FourVectors = Any
"""A `vector.MomentumNumpy4D`. That class's annotations type the sum of two as a plain array."""

CUT_FLOW_STEPS = ("all", "three leptons", "Z", "jet J", "b tag", "other jet")

# An isolated lepton also forms a particle-flow jet, so J must have this much more pT than ℓ3.
_MIN_HADRONIC_PT = 30.0
_JET_RADIUS, _FAT_JET_RADIUS = 0.4, 0.8


@dataclass(frozen=True)
class PreselectedEvents:
    """The events of a batch that pass the preselection, and the cut flow of the batch."""

    row_indices: Ints
    """The index of each selected event in the batch."""
    weight: Floats
    """The generator weight times the probability of passing the b-tag requirements."""
    l1: FourVectors
    l2: FourVectors
    l3: FourVectors
    neutrino: FourVectors
    fat_jet: ak.Array
    jets: ak.Array
    """The R = 0.4 jets that overlap neither J nor the Z boson's leptons."""
    counts: Ints
    """The number of events after each of `CUT_FLOW_STEPS`."""
    yields: Floats
    """The sum of weights after each of `CUT_FLOW_STEPS`."""


def apply_preselection(events: DetectorObjects) -> PreselectedEvents:
    """Select the events, and identify ℓ1, ℓ2, ℓ3, J and the neutrino in each."""
    leptons = events.leptons[(events.leptons.pt >= 25) & (abs(events.leptons.eta) <= 2.5)]
    leptons = leptons[ak.argsort(leptons.pt, ascending=False)]
    has_three_leptons = (ak.num(leptons) == 3) & ak.any(leptons.pt >= 40, axis=1)
    l1, l2, l3 = _assign_leptons(leptons)
    z = l1 + l2

    fat_jets = events.fat_jets[(events.fat_jets.pt >= 80) & (abs(events.fat_jets.eta) <= 2.5)]
    fat_jet = _select_minimum(fat_jets, key=fat_jets.deltaR(l3))
    has_fat_jet = (
        (fat_jet.deltaR(l3) < _FAT_JET_RADIUS)
        & (fat_jet.pt - l3.pt >= _MIN_HADRONIC_PT)
        & (fat_jet.deltaR(z) >= 1)
    )

    jets = events.jets[(events.jets.pt >= 25) & (abs(events.jets.eta) <= 5)]
    in_fat_jet = jets.deltaR(fat_jet) < _FAT_JET_RADIUS
    # Many Delphes cards tag only R = 0.4 jets, so J also counts as tagged if it contains one.
    tag_probability = ak.where(ak.any(jets.tag[in_fat_jet] == 1, axis=-1), 1, fat_jet.tag)
    jets = jets[~in_fat_jet & (jets.deltaR(l1) >= _JET_RADIUS) & (jets.deltaR(l2) >= _JET_RADIUS)]
    untagged_probability = 1 - ak.prod(jets.tag, axis=-1)

    steps = has_three_leptons, z.pt >= 60, has_fat_jet, tag_probability, untagged_probability
    step_probabilities = [np.asarray(ak.fill_none(1.0 * step, 0.0)) for step in steps]
    cumulative_probability = np.cumprod([np.ones(len(leptons)), *step_probabilities], axis=0)
    pass_probability = cumulative_probability[-1]
    row_indices = np.flatnonzero(pass_probability)
    l1, l2, l3, fat_jet, jets = (
        ak.drop_none(array[row_indices], axis=0) for array in (l1, l2, l3, fat_jet, jets)
    )
    missing_momentum = to_cartesian(events.missing_momentum[row_indices])
    return PreselectedEvents(
        row_indices=row_indices,
        weight=(events.weight * pass_probability)[row_indices],
        l1=to_cartesian(l1),
        l2=to_cartesian(l2),
        l3=to_cartesian(l3),
        neutrino=reconstruct_neutrino(to_cartesian(l3), missing_momentum, to_cartesian(fat_jet)),
        fat_jet=fat_jet,
        jets=jets,
        counts=np.count_nonzero(cumulative_probability, axis=1),
        yields=cumulative_probability @ events.weight,
    )


def reconstruct_neutrino(
    lepton: FourVectors, missing: FourVectors, fat_jet: FourVectors
) -> FourVectors:
    """Return the neutrino that has the `missing` pT and forms an on-shell W with `lepton`.

    Of the two solutions for pz, the one with m(`fat_jet` + ν) closer to the top mass is taken.
    Where no real solution exists, the discriminant is set to zero.
    """
    linear_term = M_W**2 / 2 + lepton.px * missing.px + lepton.py * missing.py
    discriminant_root = np.sqrt(np.maximum(linear_term**2 - (lepton.pt * missing.pt) ** 2, 0))

    def solve_w_constraint(sign: Floats | int) -> FourVectors:
        pz = (linear_term * lepton.pz + sign * lepton.E * discriminant_root) / lepton.pt**2
        return _from_components(missing.px, missing.py, pz, np.hypot(missing.pt, pz))

    plus_distance, minus_distance = (
        abs((fat_jet + solve_w_constraint(sign)).mass - M_TOP) for sign in (1, -1)
    )
    return solve_w_constraint(np.where(plus_distance < minus_distance, 1.0, -1.0))


def to_cartesian(p: ak.Array) -> FourVectors:
    """Convert a flat Awkward array of four-vectors to a NumPy array of px, py, pz and E."""
    return _from_components(*(np.asarray(component) for component in (p.px, p.py, p.pz, p.E)))


def _from_components(px: Floats, py: Floats, pz: Floats, energy: Floats) -> FourVectors:
    return vector.MomentumNumpy4D({"px": px, "py": py, "pz": pz, "E": energy})


def _assign_leptons(leptons: ak.Array) -> tuple[ak.Array, ak.Array, ak.Array]:
    """Return ℓ1, ℓ2 and ℓ3. ℓ1 has more energy than ℓ2, and both are None without a Z candidate."""
    pairs = ak.argcombinations(leptons, 2, fields=["first", "second"])
    first, second = leptons[pairs.first], leptons[pairs.second]
    is_candidate = (first.flavour == second.flavour) & (first.charge != second.charge)
    mass_distance = abs((first + second).mass - M_Z)
    z_pair = _select_minimum(pairs[is_candidate], key=mass_distance[is_candidate])
    index = ak.local_index(leptons)
    in_z = (index == ak.fill_none(z_pair.first, -1)) | (index == ak.fill_none(z_pair.second, -1))
    z_leptons = leptons[in_z]
    z_leptons = ak.pad_none(z_leptons[ak.argsort(z_leptons.E, ascending=False)], 2)
    return z_leptons[:, 0], z_leptons[:, 1], ak.firsts(leptons[~in_z])


def _select_minimum(objects: ak.Array, key: ak.Array) -> ak.Array:
    """Return each event's object with the smallest `key`, or None for an empty list."""
    return ak.firsts(objects[ak.argmin(key, axis=1, keepdims=True)])
