"""σ(pp → ZW⁺jj) in a slice of m_ZWj and at low pT(Z), by non-adaptive Monte Carlo integration.

    python benchmarks/plain_integral.py

This is an independent reference for benchmarks/sampler.py. It uses neither the sampler's phase
space nor its weighting, and its bosons do not decay.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from anymass.vlq.benchmark import COLLIDER_ENERGY, FB_PER_INVERSE_GEV2, M_W, M_Z
from anymass.vlq.simulation import model
from anymass.vlq.simulation.matrix import ALPHA_S, MatrixElementLibrary, build_library
from anymass.vlq.simulation.momenta import ENERGY, PZ, compute_delta_r, compute_mass, compute_pt
from anymass.vlq.simulation.processes import MIN_JET_DELTA_R, MIN_JET_PT
from anymass.vlq.simulation.proton import PartonDensities, compute_strong_coupling
from anymass.vlq.simulation.tools import find_tools
from anymass.vlq.simulation.topologies import INCOMING_LEGS

MASS_SLICES = (3000, 3200), (1000, 1200)
Z_PT_CUT = 60
"""The preselection's cut on pT(Z), in GeV."""
TRIALS_PER_BATCH = 200_000
MAX_BOSON_RAPIDITY, MAX_JET_RAPIDITY = 5.2, 6.6
Z, W, FIRST_JET, SECOND_JET = range(4)


class CrossSectionEstimate(NamedTuple):
    """A cross section and its standard error, in fb."""

    value: float
    error: float

    def __str__(self):
        return f"{self.value:>10.4g} ± {self.error:<8.2g}"


def build_integrand(process):
    """Compile `process`, and return its matrix-element library and the parton densities."""
    tools = find_tools()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "library")
        build_library(tools, process, directory)
        return MatrixElementLibrary(directory), PartonDensities(tools.pythia_data_directory)


def sample_phase_space(max_z_pt, rng):
    """Return momenta [particle, component, event] of Z, W and two jets, and their Jacobians.

    The pT of Z, W and the softer jet are sampled, and the harder jet balances them.
    """
    max_pt = COLLIDER_ENERGY / 4
    # log(pT² + offset²) is uniform.
    offset = np.array([[M_Z], [M_W], [0]])
    low = offset**2 + np.array([[0], [0], [MIN_JET_PT]]) ** 2
    high = offset**2 + np.array([[max_z_pt], [max_pt], [max_pt]]) ** 2
    shifted_pt2 = low * (high / low) ** rng.random((3, TRIALS_PER_BATCH))
    phase = np.exp(2j * np.pi * rng.random((3, TRIALS_PER_BATCH)))
    complex_pt = np.sqrt(shifted_pt2 - offset**2) * phase
    complex_pt = np.r_[complex_pt, -complex_pt.sum(axis=0, keepdims=True)]
    transverse_mass = np.hypot(abs(complex_pt), [[M_Z], [M_W], [0], [0]])
    max_rapidity = np.array([[MAX_BOSON_RAPIDITY]] * 2 + [[MAX_JET_RAPIDITY]] * 2)
    rapidity = max_rapidity * rng.uniform(-1, 1, (4, TRIALS_PER_BATCH))
    energy, pz = transverse_mass * np.cosh(rapidity), transverse_mass * np.sinh(rapidity)
    p = np.stack([energy, complex_pt.real, complex_pt.imag, pz], axis=1)
    jacobian = (np.pi * shifted_pt2 * np.log(high / low)).prod(axis=0) * (2 * max_rapidity).prod()
    jacobian *= (2 * np.pi) ** 4 / (2 * (2 * np.pi) ** 3) ** 4 * 2 / COLLIDER_ENERGY**2
    total = p.sum(axis=0)
    is_ordered = compute_pt(p[SECOND_JET]) > compute_pt(p[FIRST_JET])
    is_valid = is_ordered & (total[ENERGY] + abs(total[PZ]) < COLLIDER_ENERGY)
    # The jets are swapped in half of the events, and the factor 2 accounts for both orders.
    p, jacobian = p[..., is_valid], 2 * jacobian[is_valid]
    return np.where(rng.random(len(jacobian)) < 0.5, p, p[[Z, W, SECOND_JET, FIRST_JET]]), jacobian


def integrate_cross_section(library, parton_densities, mass_slice, max_z_pt, batch_count=1000):
    """Return the cross section within `mass_slice` and below `max_z_pt`, at the scale √ŝ."""
    rng, batch_sums = np.random.default_rng(0), np.zeros(batch_count)
    min_mass, max_mass = mass_slice
    beam_directions = np.array([[1, 0, 0, 1], [1, 0, 0, -1]])[..., None]
    for batch_index in range(batch_count):
        p, jacobian = sample_phase_space(max_z_pt, rng)
        z, w, first_jet, second_jet = p
        is_first_nearest = compute_delta_r(first_jet, w) < compute_delta_r(second_jet, w)
        mass = compute_mass(z + w + np.where(is_first_nearest, first_jet, second_jet))
        is_separated = compute_delta_r(first_jet, second_jet) > MIN_JET_DELTA_R
        passes_cuts = (mass >= min_mass) & (mass < max_mass) & is_separated
        p, jacobian = p[..., passes_cuts], jacobian[passes_cuts]
        energy, _, _, pz = p.sum(axis=0)
        x1, x2 = x = np.array([energy + pz, energy - pz]) / COLLIDER_ENERGY
        p = np.r_[COLLIDER_ENERGY / 2 * x[:, None] * beam_directions, p]
        scale = COLLIDER_ENERGY * np.sqrt(x1 * x2)
        weight = jacobian * (compute_strong_coupling(scale) / ALPHA_S) ** 2 / (2 * scale**2)
        for element in library.elements:
            luminosity = sum(
                parton_densities.compute_density(first_code, x1, scale)
                * parton_densities.compute_density(second_code, x2, scale)
                for first_code, second_code in element.flavours[:, INCOMING_LEGS]
            )
            # Events with a low parton luminosity are subsampled to save time.
            keep_probability = np.minimum(np.sqrt(luminosity * x1 * x2), 1)
            kept = rng.random(len(keep_probability)) < keep_probability
            squared_amplitude, _ = library.compute_squared_amplitude(element, p[..., kept])
            squared_amplitude *= 2 if element.has_mirror_process else 1
            kept_weight = (weight * luminosity)[kept] / keep_probability[kept]
            batch_sums[batch_index] += squared_amplitude @ kept_weight
    batch_sums *= FB_PER_INVERSE_GEV2 / TRIALS_PER_BATCH
    return CrossSectionEstimate(batch_sums.mean(), batch_sums.std() / np.sqrt(batch_count))


def main():
    integrand = build_integrand(model.BACKGROUND_PROCESS)
    for mass_slice in MASS_SLICES:
        estimate = integrate_cross_section(*integrand, mass_slice, Z_PT_CUT)
        print(f"m_ZWj in {mass_slice} GeV, pT(Z) < {Z_PT_CUT} GeV: σ in fb {estimate}", flush=True)


if __name__ == "__main__":
    main()
