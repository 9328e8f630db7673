"""The reconstructed mass, the paper's seven features and the extended feature set.

All are computed from detector-level objects, by the same code for signal and background.
"""

import awkward as ak
import numpy as np

from anymass.arrays import Floats
from anymass.vlq.selection import FourVectors, PreselectedEvents, to_cartesian

_MIN_FORWARD_ETA = 2.5


def compute_features(events: PreselectedEvents) -> dict[str, Floats]:
    """Return `m_rec` and each of `EXTENDED_FEATURES`, which docs/vlq-table.md defines."""
    fat_jet = to_cartesian(events.fat_jet)
    z, top = events.l1 + events.l2, fat_jet + events.neutrino
    t_quark, w, hadrons = z + top, events.l3 + events.neutrino, fat_jet - events.l3
    jets = events.jets
    forward_index = ak.argmax(abs(jets.eta), axis=1, keepdims=True)
    forward_jet = to_cartesian(ak.drop_none(jets[forward_index][:, 0]))
    columns = {
        "m_rec": t_quark.mass,
        "pt_z": z.pt,
        "pt_fatjet": fat_jet.pt,
        "pt_l1": events.l1.pt,
        "pt_l2": events.l2.pt,
        "m_top": top.mass,
        "dphi_z_l3": abs(z.deltaphi(events.l3)),
        "n_forward": ak.sum(abs(jets.eta) >= _MIN_FORWARD_ETA, axis=1),
        # The top quark's jet.
        "m_fatjet": fat_jet.mass,
        "l3_share": events.l3.pt / fat_jet.pt,
        "dr_l3_hadrons": events.l3.deltaR(hadrons),
        "m_hadrons": hadrons.mass,
        "tau21": events.fat_jet.tau21,
        "n_tracks": events.fat_jet.track_count,
        "met": events.neutrino.pt,
        "dphi_l3_met": abs(events.l3.deltaphi(events.neutrino)),
        # The decay angles.
        "dy_z_top": abs(z.rapidity - top.rapidity),
        "cos_z_decay": abs(_compute_helicity_cosine(events.l1, z, t_quark)),
        "cos_top_decay": _compute_helicity_cosine(w, top, t_quark),
        # The rest of the event.
        "pt_system": t_quark.pt,
        "eta_forward": abs(forward_jet.eta),
        "pt_forward": forward_jet.pt,
        "y_system": t_quark.rapidity * np.sign(forward_jet.eta),
        "n_jets": ak.num(jets),
        "ht_central": ak.sum(jets.pt[abs(jets.eta) < _MIN_FORWARD_ETA], axis=1),
    }
    return {name: np.asarray(values, dtype=np.float64) for name, values in columns.items()}


def _compute_helicity_cosine(
    daughter: FourVectors, parent: FourVectors, grandparent: FourVectors
) -> Floats:
    """Return the cosine of the helicity angle, computed from Lorentz invariants.

    This is the angle, in the rest frame of `parent`, between `daughter` and the direction
    opposite to `grandparent`.
    """
    mass2 = parent.mass2
    daughter_dot, grandparent_dot = daughter.dot(parent), grandparent.dot(parent)
    numerator = mass2 * daughter.dot(grandparent) - daughter_dot * grandparent_dot
    squared_norm = (daughter_dot**2 - mass2 * daughter.mass2) * (
        grandparent_dot**2 - mass2 * grandparent.mass2
    )
    return np.clip(numerator / np.sqrt(np.maximum(squared_norm, 1e-300)), -1, 1)
