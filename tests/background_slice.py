"""A variant of the background that MadEvent can also generate, for comparisons with the sampler."""

from dataclasses import dataclass

import numpy as np

from anymass.vlq.simulation.momenta import compute_delta_r, compute_mass
from anymass.vlq.simulation.processes import (
    MAX_SYSTEM_MASS,
    BackgroundLegs,
    ZWjjProcess,
    compute_jet_mask,
)
from anymass.vlq.simulation.topologies import FIRST_BEAM, SECOND_BEAM

PARTONIC_ENERGY_SCALE = {"dynamical_scale_choice": 4}
"""The MadEvent setting that corresponds to `BackgroundSliceProcess.compute_scale`."""


@dataclass(frozen=True)
class BackgroundSliceProcess(ZWjjProcess):
    """The background in a range of the paper's m_ZWj, with no bias and no cuts on leptons."""

    min_mass: float
    max_mass: float

    @property
    def system_mass_ranges(self):
        return (self.min_mass, self.max_mass), (self.min_mass, MAX_SYSTEM_MASS)

    def compute_cut_mask(self, p):
        w = p[BackgroundLegs.W_LEPTON] + p[BackgroundLegs.NEUTRINO]
        jets = p[BackgroundLegs.JETS]
        mass = compute_mass(
            p[BackgroundLegs.BOSON_DAUGHTERS].sum(axis=0) + select_nearest_jet(w, *jets)
        )
        return compute_jet_mask(jets) & (self.min_mass <= mass) & (mass < self.max_mass)

    def compute_scale(self, p):
        """Return √ŝ, which does not depend on whether the bosons decay."""
        return compute_mass(p[FIRST_BEAM] + p[SECOND_BEAM])

    def compute_bias(self, p, flavours):
        return np.ones((len(flavours), p.shape[-1]))


def select_nearest_jet(w, first_jet, second_jet):
    """Return the jet that enters m_ZWj, which is the one with the smaller ΔR to `w`."""
    is_first = compute_delta_r(first_jet, w) < compute_delta_r(second_jet, w)
    return np.where(is_first, first_jet, second_jet)
