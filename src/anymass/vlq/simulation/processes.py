"""The signal and background processes of the sampler: topologies, cuts, scale and bias.

In this module, `p` holds the momenta [leg, component, event], with the legs in MadGraph's order.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Protocol

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.vlq import pdg
from anymass.vlq.benchmark import M_BOTTOM, M_TOP, M_W, M_Z
from anymass.vlq.simulation.model import RELATIVE_WIDTH, WIDTH_TOP, WIDTH_W, WIDTH_Z
from anymass.vlq.simulation.momenta import (
    ENERGY,
    PX,
    PY,
    PZ,
    compute_delta_r,
    compute_mass,
    compute_pt,
    compute_rapidity,
)
from anymass.vlq.simulation.topologies import (
    FIRST_BEAM,
    OUTGOING_LEGS,
    SECOND_BEAM,
    DecayNode,
    Leg,
    NonResonantPair,
    Recoil,
    Resonance,
    Topology,
)
from anymass.vlq.tagging import compute_tag_probability

# The generator cuts, which are the same for signal and background. The b quarks are massive, so
# they need none.
MIN_JET_PT, MIN_JET_DELTA_R = 20.0, 0.4
MIN_LEPTON_PT, MAX_LEPTON_ETA = 18.0, 2.8
MAX_LEPTON_PARTON_DELTA_R = 1.3
# For the background only: the mass of the bosons and the partons near the W boson's lepton.
MIN_SYSTEM_MASS, MAX_SYSTEM_MASS = 650.0, 13_000

# Masses in GeV, and the approximate logarithm of the inverse background spectrum at each.
_SPECTRUM_MASSES = (650, 900, 1200, 1600, 2200, 3000, 4000, 5000, 6000, 6600, 7500)
_LOG_INVERSE_SPECTRUM = (-1.5, 1.3, 2.5, 3.47, 5.1, 6.92, 8.8, 10.67, 12.9, 14.62, 14.2)


class SignalLegs:
    """The indices of the outgoing legs of g q → b ℓ⁺ ν ℓ⁺ ℓ⁻ b̄ j."""

    BOTTOM, W_LEPTON, NEUTRINO, Z_ANTILEPTON, Z_LEPTON, ANTIBOTTOM, JET = range(2, 9)
    CHARGED_LEPTONS = np.array([Z_ANTILEPTON, Z_LEPTON, W_LEPTON])
    PARTONS = np.array([BOTTOM, ANTIBOTTOM, JET])
    JETS = slice(JET, None)


class BackgroundLegs:
    """The indices of the outgoing legs of two partons → ℓ⁺ ℓ⁻ ℓ⁺ ν j j."""

    Z_ANTILEPTON, Z_LEPTON, W_LEPTON, NEUTRINO, FIRST_JET, SECOND_JET = range(2, 8)
    CHARGED_LEPTONS = slice(Z_ANTILEPTON, W_LEPTON + 1)
    BOSON_DAUGHTERS = slice(Z_ANTILEPTON, NEUTRINO + 1)
    JETS = slice(FIRST_JET, None)


class HardProcess(Protocol):
    """What the sampler needs to know about a process, besides its matrix elements."""

    @property
    def topologies(self) -> tuple[Topology, ...]: ...

    @property
    def alpha_s_order(self) -> int:
        """The power of α_s in the cross section."""

    def compute_cut_mask(self, p: Floats) -> Bools:
        """Return which events pass the generator cuts."""

    def compute_scale(self, p: Floats) -> Floats:
        """Return the scale in GeV for the parton densities, α_s and the start of the shower."""

    def compute_bias(self, p: Floats, flavours: Ints) -> Floats:
        """Return the oversampling factor [subprocess, event], for `flavours` [subprocess, leg]."""


@dataclass(frozen=True)
class SingleTProcess:
    """The signal, g q → T b̄ j with T → t Z → b ℓ⁺ ν ℓ⁺ ℓ⁻."""

    true_mass: float
    has_cuts: bool = True
    alpha_s_order = 1

    @property
    def topologies(self) -> tuple[Topology, ...]:
        w = _make_w_boson(SignalLegs.W_LEPTON, SignalLegs.NEUTRINO)
        z = _make_z_boson(SignalLegs.Z_ANTILEPTON, SignalLegs.Z_LEPTON)
        top = Resonance(pdg.TOP, M_TOP, WIDTH_TOP, (Leg(SignalLegs.BOTTOM, M_BOTTOM), w))
        width = RELATIVE_WIDTH * self.true_mass
        t_quark = Resonance(pdg.PYTHIA_T_QUARK, self.true_mass, width, (top, z))
        jet = Recoil(Leg(SignalLegs.JET), min_pt=0.5, beam_direction=-1)
        antibottom = Recoil(Leg(SignalLegs.ANTIBOTTOM, M_BOTTOM), min_pt=0.1, beam_direction=+1)
        return (Topology(t_quark, (jet, antibottom)),)

    def compute_cut_mask(self, p: Floats) -> Bools:
        if not self.has_cuts:
            return np.ones(p.shape[-1], bool)
        return compute_jet_mask(p[SignalLegs.JETS]) & _compute_lepton_mask(
            p[SignalLegs.CHARGED_LEPTONS], p[SignalLegs.W_LEPTON], p[SignalLegs.PARTONS]
        )

    def compute_scale(self, p: Floats) -> Floats:
        return _compute_half_ht(p)

    def compute_bias(self, p: Floats, flavours: Ints) -> Floats:
        if not self.has_cuts:
            return np.ones((len(flavours), p.shape[-1]))
        bias = _compute_acceptance_bias(
            p[SignalLegs.CHARGED_LEPTONS], p[SignalLegs.W_LEPTON], p[SignalLegs.PARTONS]
        )
        return np.tile(bias, (len(flavours), 1))


class ZWjjProcess:
    """The background, biased to be approximately uniform in the reconstructed mass."""

    alpha_s_order = 2

    @property
    def system_mass_ranges(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The sampled mass ranges in GeV of the Z and W bosons with one parton, and with both."""
        return (200, 12_000), (MIN_SYSTEM_MASS, MAX_SYSTEM_MASS)

    @property
    def topologies(self) -> tuple[Topology, ...]:
        """The ways in which the bosons and partons can be paired, or recoil against the rest."""
        z = _make_z_boson(BackgroundLegs.Z_ANTILEPTON, BackgroundLegs.Z_LEPTON)
        w = _make_w_boson(BackgroundLegs.W_LEPTON, BackgroundLegs.NEUTRINO)
        first_jet, second_jet = Leg(BackgroundLegs.FIRST_JET), Leg(BackgroundLegs.SECOND_JET)
        one_jet_range, two_jet_range = self.system_mass_ranges

        def make_pair(first: DecayNode, second: DecayNode) -> NonResonantPair:
            return NonResonantPair((first, second), min_excess_mass=1.0)

        def make_collinear_pair(
            first: DecayNode, second: DecayNode, min_excess_mass: float = 1.0
        ) -> NonResonantPair:
            return NonResonantPair((first, second), min_excess_mass, uses_beam_axis=False)

        def make_one_jet_topology(first: DecayNode, second: DecayNode, recoil_jet: Leg) -> Topology:
            system = NonResonantPair((first, second), 0.0, one_jet_range)
            return Topology(system, (Recoil(recoil_jet, MIN_JET_PT),))

        def make_two_jet_topology(first: DecayNode, second: DecayNode) -> Topology:
            return Topology(NonResonantPair((first, second), 0.0, two_jet_range))

        dijet = make_collinear_pair(first_jet, second_jet, min_excess_mass=7.0)
        topologies = [
            make_two_jet_topology(z, make_collinear_pair(w, dijet)),
            make_two_jet_topology(make_pair(z, w), dijet),
            Topology(make_pair(first_jet, second_jet), (Recoil(z, 0.1), Recoil(w, 0.1))),
        ]
        for jet, other_jet in (first_jet, second_jet), (second_jet, first_jet):
            topologies += [
                make_one_jet_topology(z, make_collinear_pair(w, jet), other_jet),
                make_one_jet_topology(z, make_pair(w, jet), other_jet),
                make_one_jet_topology(w, make_pair(z, jet), other_jet),
                make_one_jet_topology(make_pair(z, w), jet, other_jet),
                make_two_jet_topology(
                    make_collinear_pair(z, other_jet), make_collinear_pair(w, jet)
                ),
                Topology(make_pair(make_collinear_pair(z, jet), other_jet), (Recoil(w, 0.1),)),
            ]
        return tuple(topologies)

    def compute_cut_mask(self, p: Floats) -> Bools:
        jets = p[BackgroundLegs.JETS]
        lepton_mask = _compute_lepton_mask(
            p[BackgroundLegs.CHARGED_LEPTONS], p[BackgroundLegs.W_LEPTON], jets
        )
        system_mass = compute_mass(_sum_system_momenta(p, MAX_LEPTON_PARTON_DELTA_R))
        return compute_jet_mask(jets) & lepton_mask & (system_mass > MIN_SYSTEM_MASS)

    def compute_scale(self, p: Floats) -> Floats:
        return _compute_half_ht(p)

    def compute_bias(self, p: Floats, flavours: Ints) -> Floats:
        """Anticipate each event's mass and b tag, so that final weights vary little at one mass."""
        z = p[BackgroundLegs.Z_ANTILEPTON] + p[BackgroundLegs.Z_LEPTON]
        w_lepton, neutrino = p[BackgroundLegs.W_LEPTON], p[BackgroundLegs.NEUTRINO]
        jets = p[BackgroundLegs.JETS]
        in_fat_jet = _compute_fat_jet_mask(jets, w_lepton, neutrino)
        fat_jet = w_lepton + (jets * in_fat_jet[:, None]).sum(axis=0)
        mass = compute_mass(z + neutrino + fat_jet)
        # An event that is reconstructed far above `mass` would dominate the weights there, so the
        # bias allows for it. The shower may add momentum to J or bring the other parton into it,
        # the other neutrino solution may be chosen, or a hadron's decay may give the other jet a
        # lepton, in which case the reconstructed mass can reach √ŝ.
        visible = _sum_system_momenta(p, 1.7) - neutrino + w_lepton * 100 / compute_pt(w_lepton)
        max_mass = np.maximum(
            compute_mass(visible + neutrino),
            compute_mass(visible + _reflect_neutrino(neutrino, w_lepton)),
        )
        spectrum_bias = (
            _estimate_inverse_spectrum(mass)
            + 0.5 * _estimate_inverse_spectrum(max_mass)
            + 0.001 * _estimate_inverse_spectrum(compute_mass(p[FIRST_BEAM] + p[SECOND_BEAM]))
        )
        is_charm = np.abs(flavours[:, BackgroundLegs.JETS, None]) == pdg.CHARM
        tag_probability = compute_tag_probability(
            pt=np.minimum(compute_pt(fat_jet), 4000),
            eta=np.zeros_like(mass),
            flavour=float(pdg.CHARM) * (is_charm & in_fat_jet).any(axis=1),
        )
        acceptance_bias = _compute_acceptance_bias(
            p[BackgroundLegs.CHARGED_LEPTONS], w_lepton, jets
        )
        return spectrum_bias * tag_probability * acceptance_bias


def compute_jet_mask(jets: Floats) -> Bools:
    """Return which events pass the cuts on the light partons `jets` [jet, component, event]."""
    separated = [compute_delta_r(*pair) > MIN_JET_DELTA_R for pair in combinations(jets, 2)]
    return np.all([compute_pt(jet) > MIN_JET_PT for jet in jets] + separated, axis=0)


def compute_min_delta_r(lepton: Floats, partons: Floats) -> Floats:
    """Return ΔR between `lepton` and the nearest of `partons` [parton, component, event]."""
    return np.array([compute_delta_r(lepton, parton) for parton in partons]).min(axis=0)


def _make_z_boson(*leg_indices: int) -> Resonance:
    first, second = map(Leg, leg_indices)
    return Resonance(pdg.Z_BOSON, M_Z, WIDTH_Z, (first, second))


def _make_w_boson(*leg_indices: int) -> Resonance:
    first, second = map(Leg, leg_indices)
    return Resonance(pdg.W_BOSON, M_W, WIDTH_W, (first, second))


def _compute_half_ht(p: Floats) -> Floats:
    """Return half the sum of the transverse masses of the outgoing legs."""
    squared_transverse_mass = p[OUTGOING_LEGS, ENERGY] ** 2 - p[OUTGOING_LEGS, PZ] ** 2
    return np.sqrt(np.maximum(squared_transverse_mass, 0)).sum(axis=0) / 2


def _compute_lepton_mask(leptons: Floats, w_lepton: Floats, partons: Floats) -> Bools:
    """Return which events have all `leptons` in the acceptance, and a parton near `w_lepton`."""
    in_acceptance = [
        (compute_pt(lepton) > MIN_LEPTON_PT) & (np.abs(compute_rapidity(lepton)) < MAX_LEPTON_ETA)
        for lepton in leptons
    ]
    has_nearby_parton = compute_min_delta_r(w_lepton, partons) < MAX_LEPTON_PARTON_DELTA_R
    return np.all(in_acceptance, axis=0) & has_nearby_parton


def _compute_acceptance_bias(leptons: Floats, w_lepton: Floats, partons: Floats) -> Floats:
    """Return a factor that is below 1 for events that are unlikely to pass the preselection."""
    min_pt = np.min([compute_pt(lepton) for lepton in leptons], axis=0)
    max_rapidity = np.max([np.abs(compute_rapidity(lepton)) for lepton in leptons], axis=0)
    bias = (
        np.interp(min_pt, [20, 30, 45], [0.2, 0.8, 1])
        * np.interp(max_rapidity, [2.0, 2.45, 2.65], [1, 0.7, 0.2])
        * np.interp(compute_min_delta_r(w_lepton, partons), [0.7, 0.95], [1, 0.35])
    )
    return np.maximum(bias, 0.12)


def _sum_system_momenta(p: Floats, max_delta_r: float) -> Floats:
    """Sum the background's bosons and the partons within `max_delta_r` of the W boson's lepton."""
    jets, w_lepton = p[BackgroundLegs.JETS], p[BackgroundLegs.W_LEPTON]
    in_cone = np.array([compute_delta_r(w_lepton, jet) < max_delta_r for jet in jets])
    return p[BackgroundLegs.BOSON_DAUGHTERS].sum(axis=0) + (jets * in_cone[:, None]).sum(axis=0)


def _compute_fat_jet_mask(jets: Floats, w_lepton: Floats, neutrino: Floats) -> Bools:
    """Predict which of the two partons `jets` will be clustered into J, as a mask [jet, event].

    J contains the harder of the partons near `w_lepton`, or else the one closer to the W boson.
    It also contains the other parton if that is close to it.
    """
    first_rank, second_rank = (
        np.where(
            compute_delta_r(jet, w_lepton) < 1.0,
            compute_pt(jet),
            -compute_delta_r(jet, w_lepton + neutrino),
        )
        for jet in jets
    )
    is_first = first_rank > second_rank
    first, second = jets
    seed_jet, other_jet = np.where(is_first, first, second), np.where(is_first, second, first)
    has_both = compute_delta_r(other_jet, seed_jet + w_lepton) < 1.0
    return np.array([is_first | has_both, ~is_first | has_both])


def _reflect_neutrino(neutrino: Floats, lepton: Floats) -> Floats:
    """Return the other solution of the W mass constraint: the reflection in rapidity about ℓ."""
    pt, rapidity = compute_pt(neutrino), 2 * compute_rapidity(lepton) - compute_rapidity(neutrino)
    return np.array([pt * np.cosh(rapidity), neutrino[PX], neutrino[PY], pt * np.sinh(rapidity)])


def _estimate_inverse_spectrum(mass: Floats) -> Floats:
    """Approximate 1 / (dσ/dm) of the background, up to a factor, within the benchmark's range."""
    return np.exp(np.interp(mass, _SPECTRUM_MASSES, _LOG_INVERSE_SPECTRUM))
