"""The paper's benchmark: single production of a vector-like T quark at the HL-LHC.

Masses and momenta are in GeV, and cross sections in fb.
"""
