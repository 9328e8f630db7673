"""The parameters of the paper's benchmark, and the names of the event table's feature columns."""

TRUE_MASSES = tuple(range(1000, 6401, 200))
MASS_EDGES = tuple(range(900, 6501, 200))
COLLIDER_ENERGY = 14_000.0
LUMINOSITY = 3000.0
"""The integrated luminosity in fb⁻¹."""
V_TB = 0.1
"""The T–b mixing V_Tb at which the signal's cross sections are given."""
FB_PER_PB = 1000
FB_PER_INVERSE_GEV2 = 3.893794e11

# The masses (GeV) and the Fermi constant (GeV⁻²) of MadGraph's Standard Model.
M_TOP, M_BOTTOM, M_Z, M_W, M_HIGGS = 173.0, 4.7, 91.188, 80.419, 125.0
FERMI = 1.16639e-5

PAPER_FEATURES = ("pt_z", "pt_fatjet", "pt_l1", "pt_l2", "m_top", "dphi_z_l3", "n_forward")
EXTENDED_FEATURES = (
    *PAPER_FEATURES,
    *("m_fatjet", "l3_share", "dr_l3_hadrons", "m_hadrons", "tau21", "n_tracks"),
    *("met", "dphi_l3_met", "dy_z_top", "cos_z_decay", "cos_top_decay"),
    *("pt_system", "eta_forward", "pt_forward", "y_system", "n_jets", "ht_central"),
)
