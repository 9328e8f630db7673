"""The b-tagging efficiency of Delphes's HL-LHC card."""

import numpy as np

from anymass.arrays import Floats
from anymass.vlq import pdg


def compute_tag_probability(pt: Floats, eta: Floats, flavour: Floats) -> Floats:
    """Return the probability that each jet is b-tagged.

    `pt` is in GeV. `flavour` is `pdg.BOTTOM` or `pdg.CHARM`, and any other value is a light jet.
    """
    is_bottom_or_charm = [flavour == pdg.BOTTOM, flavour == pdg.CHARM]
    central_efficiency = np.select(is_bottom_or_charm, [0.75, 0.10], 0.01)
    forward_efficiency = np.select(is_bottom_or_charm, [0.60, 0.06], 0.0075)
    plateau = np.select(
        [np.abs(eta) < 2.5, np.abs(eta) < 4.0], [central_efficiency, forward_efficiency]
    )
    return plateau * np.where(pt > 500, np.maximum(1 - pt / 5000, 0), 1)
