"""The sampler's phase space and the T model, against closed forms, without external programs."""

import math

import numpy as np
import pytest
from scipy.integrate import quad

from anymass.events.weights import compute_effective_count
from anymass.vlq import pdg
from anymass.vlq.benchmark import COLLIDER_ENERGY, M_BOTTOM
from anymass.vlq.record import GeneratedSample, PartRecord
from anymass.vlq.simulation import model
from anymass.vlq.simulation.adaptation import ProposalFitter
from anymass.vlq.simulation.momenta import ENERGY, compute_mass
from anymass.vlq.simulation.phase_space import map_to_hypercubes, map_to_momenta
from anymass.vlq.simulation.processes import SignalLegs, SingleTProcess, ZWjjProcess
from anymass.vlq.simulation.production import Production, list_background_samples
from anymass.vlq.simulation.proposal import compute_coordinates
from anymass.vlq.simulation.proton import compute_strong_coupling
from anymass.vlq.simulation.topologies import (
    FIRST_BEAM,
    INCOMING_LEG_COUNT,
    INCOMING_LEGS,
    OUTGOING_LEGS,
    Leg,
    NonResonantPair,
    Recoil,
    Resonance,
    Topology,
)
from anymass.vlq.widths import partial_widths

# Four massless outgoing particles.
A, B, C, D = (Leg(INCOMING_LEG_COUNT + offset) for offset in range(4))
PAIR = NonResonantPair((A, B), 100.0)
BOSON = Resonance(pdg.Z_BOSON, 2000.0, 1.0, (A, B))


def compute_massless_volume(n, s_hat):
    """Return Φ_n(ŝ) = (π/2)^(n−1) ŝ^(n−2) / [(n−1)! (n−2)! (2π)^(3n−4)]."""
    factor = (math.pi / 2) ** (n - 1) / (math.factorial(n - 1) * math.factorial(n - 2))
    return factor * s_hat ** (n - 2) / (2 * math.pi) ** (3 * n - 4)


def integrate_over_beams(function, min_mass=0.0):
    """Integrate function(ŝ) over x₁ and x₂, using dx₁ dx₂ = −ln τ dτ with τ = x₁ x₂."""
    min_tau = (min_mass / COLLIDER_ENERGY) ** 2
    integral, _ = quad(lambda tau: -math.log(tau) * function(tau * COLLIDER_ENERGY**2), min_tau, 1)
    return integral


def compute_pair_mass(p, first, second):
    return compute_mass(p[first.index] + p[second.index])


def assert_integral(topology, expected, rng, integrand=lambda p: 1):
    trial_count = 400_000
    p = map_to_momenta(topology, rng.random((topology.dimension_count, trial_count)), rng)
    p = p[..., ~np.isnan(p[FIRST_BEAM, ENERGY])]
    [(_, jacobian)] = map_to_hypercubes([topology], p)
    weight = jacobian * integrand(p)
    error = math.sqrt(weight @ weight) / trial_count
    assert error < 0.04 * expected
    assert weight.sum() / trial_count == pytest.approx(expected, abs=4 * error)


@pytest.mark.parametrize(
    "topology",
    [
        Topology(NonResonantPair((PAIR, C), 100.0)),
        Topology(NonResonantPair((NonResonantPair((A, B), 100.0, uses_beam_axis=False), C), 100.0)),
        Topology(PAIR, (Recoil(C, 50.0),)),
        Topology(PAIR, (Recoil(C, 50.0, beam_direction=-1),)),
        Topology(PAIR, (Recoil(C, 50.0), Recoil(D, 50.0))),
    ],
)
def test_massless_phase_space_volume_matches_the_closed_form(topology, rng):
    particle_count = topology.leg_count - INCOMING_LEG_COUNT
    expected = integrate_over_beams(lambda s_hat: compute_massless_volume(particle_count, s_hat))
    assert_integral(topology, expected, rng)


@pytest.mark.parametrize(
    "topology",
    [
        Topology(NonResonantPair((BOSON, C), 100.0), (Recoil(D, 50.0),)),
        Topology(NonResonantPair((C, D), 100.0), (Recoil(BOSON, 50.0),)),
    ],
)
def test_integral_over_a_resonance_matches_the_closed_form(topology, rng):
    def compute_three_body_volume(s_hat, mass):
        ratio = mass**2 / s_hat
        return compute_massless_volume(3, s_hat) * (1 - ratio**2 + 2 * ratio * math.log(ratio))

    def compute_breit_wigner(mass):
        return 1 / ((mass**2 - 2000**2) ** 2 + 2000**2)

    def compute_mass_density(mass):
        production = integrate_over_beams(lambda s: compute_three_body_volume(s, mass), mass)
        decay = compute_massless_volume(2, mass**2)
        return compute_breit_wigner(mass) * mass / math.pi * decay * production

    expected, _ = quad(compute_mass_density, 1985, 2015)
    assert_integral(
        topology, expected, rng, lambda p: compute_breit_wigner(compute_pair_mass(p, A, B))
    )


@pytest.mark.parametrize(
    ("topology", "bottom_legs"),
    [
        (*SingleTProcess(3000).topologies, [SignalLegs.BOTTOM, SignalLegs.ANTIBOTTOM]),
        *((topology, []) for topology in ZWjjProcess().topologies),
    ],
)
def test_momenta_are_physical_and_the_mapping_round_trips(topology, bottom_legs, rng):
    uniform = rng.random((topology.dimension_count, 2000))
    p = map_to_momenta(topology, uniform, rng)
    is_physical = ~np.isnan(p[FIRST_BEAM, ENERGY])
    p = p[..., is_physical]
    assert p.shape[-1] > 100
    assert p[INCOMING_LEGS].sum(axis=0) == pytest.approx(p[OUTGOING_LEGS].sum(axis=0), abs=1e-6)
    for leg, momentum in enumerate(p):
        assert compute_mass(momentum) == pytest.approx(M_BOTTOM * (leg in bottom_legs), abs=0.02)
    cos, sin = math.cos(1), math.sin(1)
    rotated_and_reflected = [[1, 0, 0, 0], [0, cos, sin, 0], [0, sin, -cos, 0], [0, 0, 0, 1]] @ p
    [(points, _)] = map_to_hypercubes([topology], rotated_and_reflected)
    assert np.abs(points - uniform[:, is_physical]).max() < 1e-4


def test_adaptation_finds_peaks_in_two_topologies_and_preserves_the_integral(rng):
    # Each matrix element has a narrow peak in the mass of a pair that only one topology samples.
    topologies = [
        Topology(NonResonantPair((NonResonantPair(pair, 10.0), spectator), 10.0))
        for pair, spectator in [((A, B), C), ((B, C), A)]
    ]
    peak_heights, trial_count = np.array([1.0, 3.0]), 8000

    def compute_peak(squared_mass):
        return np.exp(-(np.log(squared_mass / 300**2) ** 2) / (2 * 0.2**2))

    def compute_suppression(s_hat):
        return np.exp(-s_hat / 1000**2)

    def draw_events(proposal):
        p, element_index = proposal.draw_momenta(topologies, trial_count, rng)
        masses = compute_pair_mass(p, A, B), compute_pair_mass(p, B, C)
        target = peak_heights[element_index] * compute_peak(np.choose(element_index, masses) ** 2)
        target *= compute_suppression(compute_mass(p[INCOMING_LEGS].sum(axis=0)) ** 2)
        density = proposal.compute_density(compute_coordinates(topologies, p), element_index)
        return p, element_index, target / density, target

    def integrate_peak(s_hat):
        m2 = np.geomspace(100**2, s_hat, 2000)
        return np.trapezoid(compute_peak(m2) * (1 - m2 / s_hat), m2) / (128 * math.pi**3)

    s_hat = np.geomspace(100**2, COLLIDER_ENERGY**2, 1000)
    tau = s_hat / COLLIDER_ENERGY**2
    integrand = -np.log(tau) * compute_suppression(s_hat) * [*map(integrate_peak, s_hat)]
    expected = peak_heights * np.trapezoid(integrand, tau)

    fitter = ProposalFitter(topologies, len(peak_heights), rng)
    _, _, initial_weight, _ = draw_events(fitter.proposal)
    assert compute_effective_count(initial_weight) < 0.01 * trial_count
    for _ in range(8):
        fitter.update_proposal(*draw_events(fitter.proposal))
    _, element_index, weight, _ = draw_events(fitter.proposal)
    assert compute_effective_count(weight) > 0.6 * trial_count
    assert np.bincount(element_index, weight) / trial_count == pytest.approx(expected, rel=0.06)
    assert weight.sum() / trial_count == pytest.approx(expected.sum(), rel=0.02)


def test_partial_widths_tend_to_two_to_one_to_one_at_high_mass():
    widths = partial_widths(1e5)
    assert widths["Wb"] == pytest.approx(2 * widths["Zt"], rel=1e-3)
    assert widths["Ht"] == pytest.approx(widths["Zt"], rel=1e-3)


def test_leptonic_branching_ratio_matches_the_measured_values():
    # The measured branching ratios per lepton flavour are 10.9% for W and 3.37% for Z.
    assert model.compute_leptonic_branching_ratio() == pytest.approx(4 * 0.109 * 0.0337, rel=0.05)


def test_strong_coupling_matches_the_implicit_two_loop_solution():
    b0, b1 = 23 / (12 * math.pi), 58 / (24 * math.pi**2)

    def compute_antiderivative(alpha):
        return 1 / (b0 * alpha) + b1 / b0**2 * np.log(alpha / (b0 + b1 * alpha))

    scale = np.array([20, 91.188, 500, 7000])
    alpha = compute_strong_coupling(scale)
    log_ratio = compute_antiderivative(alpha) - compute_antiderivative(0.130)
    assert log_ratio == pytest.approx(2 * np.log(scale / 91.188), abs=1e-3)


def test_part_paths_and_event_ids_are_unique(tmp_path):
    samples = [GeneratedSample(true_mass=mass) for mass in (500, 800, 8000)]
    for form in "sampler", "sliced", "inclusive":
        samples += list_background_samples(form)
    production = Production(tools=None, directory=tmp_path, seed=0, part_size=100_000)
    parts = production.plan_parts(dict.fromkeys(samples, 250_000))
    assert len({production.get_part_path(part) for part in parts}) == 3 * (3 + 1 + 29 + 1)
    first_event_ids = sorted(
        PartRecord(
            sample=part.sample, seed=seed, part=part.index, tool_seed=1, versions={}, cards={}
        ).first_event_id
        for part in parts
        for seed in (0, 1, 2**16 - 1)
    )
    assert min(np.diff(first_event_ids)) > production.part_size
    assert max(first_event_ids) < 2**63
