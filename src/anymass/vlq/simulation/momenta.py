"""Kinematics of four-momenta, stored as arrays [component, event] in GeV."""

import numpy as np

from anymass.arrays import Floats

ENERGY, PX, PY, PZ = range(4)
"""The indices of the components."""


def compute_mass(p: Floats) -> Floats:
    return np.sqrt(np.maximum(p[ENERGY] ** 2 - p[PX] ** 2 - p[PY] ** 2 - p[PZ] ** 2, 0))


def compute_pt(p: Floats) -> Floats:
    return np.sqrt(p[PX] ** 2 + p[PY] ** 2)


def compute_rapidity(p: Floats) -> Floats:
    return np.arctanh(p[PZ] / p[ENERGY])


def compute_delta_phi(p: Floats, q: Floats) -> Floats:
    """Return the signed azimuthal angle from `p` to `q`, between −π and π."""
    return np.arctan2(p[PX] * q[PY] - p[PY] * q[PX], p[PX] * q[PX] + p[PY] * q[PY])


def compute_delta_r(p: Floats, q: Floats) -> Floats:
    """Return the distance between `p` and `q` in rapidity and azimuth."""
    return np.sqrt((compute_rapidity(p) - compute_rapidity(q)) ** 2 + compute_delta_phi(p, q) ** 2)


def compute_rest_frame_axes(p: Floats, mass: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the radial, azimuthal and beam axes of the rest frame of `p`, as four-vectors.

    The radial axis is along pT. Angles measured from these axes are invariant under rotations
    about the beam and boosts along it.
    """
    pt = compute_pt(p)
    has_pt = pt > 0
    cos_phi, sin_phi = np.where(has_pt, p[PX] / pt, 1), np.where(has_pt, p[PY] / pt, 0)
    transverse_mass, zero = np.sqrt(mass**2 + pt**2), np.zeros_like(mass)
    cosh_y, sinh_y = p[ENERGY] / transverse_mass, p[PZ] / transverse_mass
    gamma, beta_gamma = transverse_mass / mass, pt / mass
    return (
        np.stack([beta_gamma * cosh_y, gamma * cos_phi, gamma * sin_phi, beta_gamma * sinh_y]),
        np.stack([zero, -sin_phi, cos_phi, zero]),
        np.stack([sinh_y, zero, zero, cosh_y]),
    )
