"""The vector-like singlet T of charge 2/3, as an addition to the Standard Model's UFO.

T mixes with the left-handed top quark. To first order in the mixing V = V_Tb,

    L = g V / √2  T̄ γ^μ P_L b W⁺_μ  +  g V / (2 cos θ_W)  T̄ γ^μ P_L t Z_μ
        − g V / (2 M_W)  T̄ (M_T P_L + m_t P_R) t H  +  h.c.
"""

import particles
from object_library import Coupling, Lorentz, Parameter, Particle, Vertex


def external(name, value, block, code):
    return Parameter(name, "external", "real", value, name, lhablock=block, lhacode=[code])


external("VTb", 0.1, "SINGLET", 1)
T = Particle(
    pdg_code=6000006,
    name="tp",
    antiname="tp~",
    spin=2,
    color=3,
    mass=external("MTP", 1000.0, "MASS", 6000006),
    width=external("WTP", 10.0, "DECAY", 6000006),
    texname="T",
    antitexname="T~",
    charge=2 / 3,
    GhostNumber=0,
    LeptonNumber=0,
    Y=0,
)
T_BAR = T.anti()

# MadEvent reads the spins from the first letters of these names.
LEFT_CURRENT = Lorentz("FFV101", [2, 2, 3], "Gamma(3,2,-1)*ProjM(-1,1)")
CURRENT = Lorentz("FFV102", [2, 2, 3], "Gamma(3,2,1)")
LEFT = Lorentz("FFS101", [2, 2, 1], "ProjM(2,1)")
RIGHT = Lorentz("FFS102", [2, 2, 1], "ProjP(2,1)")

TO_W = Coupling("GC_TW", "complex(0,1)*gw*VTb/cmath.sqrt(2)", {"QED": 1})
TO_Z = Coupling("GC_TZ", "complex(0,1)*gw*VTb/(2*cw)", {"QED": 1})
TO_H_HEAVY = Coupling("GC_TH1", "-complex(0,1)*gw*VTb*MTP/(2*MW)", {"QED": 1})
TO_H_LIGHT = Coupling("GC_TH2", "-complex(0,1)*gw*VTb*MT/(2*MW)", {"QED": 1})
TO_GLUON = Coupling("GC_TG", "complex(0,1)*G", {"QCD": 1})


def vertex(legs, terms, colour="Identity(1,2)"):
    """The first leg is the barred field."""
    strengths = {(0, k): strength for k, strength in enumerate(terms.values())}
    Vertex("V_" + "_".join(map(repr, legs)), legs, [colour], list(terms), strengths)


vertex([T_BAR, T, particles.g], {CURRENT: TO_GLUON}, "T(3,2,1)")
vertex([T_BAR, particles.b, particles.W__plus__], {LEFT_CURRENT: TO_W})
vertex([particles.b__tilde__, T, particles.W__minus__], {LEFT_CURRENT: TO_W})
vertex([T_BAR, particles.t, particles.Z], {LEFT_CURRENT: TO_Z})
vertex([particles.t__tilde__, T, particles.Z], {LEFT_CURRENT: TO_Z})
vertex([T_BAR, particles.t, particles.H], {LEFT: TO_H_HEAVY, RIGHT: TO_H_LIGHT})
vertex([particles.t__tilde__, T, particles.H], {LEFT: TO_H_LIGHT, RIGHT: TO_H_HEAVY})
