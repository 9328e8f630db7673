"""Particle codes in the Monte Carlo numbering scheme of the Particle Data Group."""

CHARM = 4
BOTTOM = 5
TOP = 6
# Pythia knows a heavy top quark as the fourth-generation t′. The UFO model uses UFO_T_QUARK.
PYTHIA_T_QUARK = 8
ELECTRON = 11
MUON = 13
MUON_NEUTRINO = 14
Z_BOSON = 23
W_BOSON = 24
PROTON = 2212
UFO_T_QUARK = 6000006
