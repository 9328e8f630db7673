"""The partial decay widths of the singlet T quark."""

import math

from anymass.vlq.benchmark import FERMI, M_BOTTOM, M_HIGGS, M_TOP, M_W, M_Z, V_TB

_WEAK_COUPLING_SQUARED = 4 * math.sqrt(2) * FERMI * M_W**2


def partial_widths(mass: float, v_tb: float = V_TB) -> dict[str, float]:
    """Return the tree-level widths in GeV of T → W b, Z t and H t, as "Wb", "Zt" and "Ht".

    `mass` is the mass of T in GeV, and `v_tb` is its mixing with the b quark. For a large mass,
    the widths tend to 2Γ₀, Γ₀ and Γ₀, with Γ₀ = g² V_Tb² M³ / (128 π M_W²).
    """
    w, z, higgs, top, bottom = (m / mass for m in (M_W, M_Z, M_HIGGS, M_TOP, M_BOTTOM))
    asymptotic_width = _WEAK_COUPLING_SQUARED * v_tb**2 * mass**3 / (128 * math.pi * M_W**2)
    higgs_amplitude = 1 + 6 * top**2 + top**4 - higgs**2 * (1 + top**2)
    return {
        "Wb": 2 * asymptotic_width * _compute_vector_boson_factor(w, bottom),
        "Zt": asymptotic_width * _compute_vector_boson_factor(z, top),
        "Ht": asymptotic_width * _compute_phase_space_factor(higgs, top) * higgs_amplitude,
    }


def _compute_phase_space_factor(boson: float, quark: float) -> float:
    """Return 2|p| / M for a two-body decay. The masses `boson` and `quark` are in units of M."""
    return math.sqrt((1 - (boson + quark) ** 2) * (1 - (boson - quark) ** 2))


def _compute_vector_boson_factor(boson: float, quark: float) -> float:
    """Return the mass correction to a width. The masses `boson` and `quark` are in units of M."""
    return _compute_phase_space_factor(boson, quark) * (
        (1 - quark**2) ** 2 + boson**2 * (1 + quark**2) - 2 * boson**4
    )
