"""A search with a known likelihood ratio, whose data can differ from its simulation.

The background falls exponentially from a mass of 1000 to 5000, and a signal is a Gaussian peak of
5% width. The three features are unit Gaussians. Along one direction, called z, the signal's mean is
two units from the background's. If `is_mass_dependent`, that direction and the background's mean
change with the mass.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.stats import norm, qmc, truncexpon

import anymass

MIN_MASS, MAX_MASS, DECAY_LENGTH = 1000, 5000, 450
RELATIVE_WIDTH, SEPARATION = 0.05, 2
SIMULATED_MASSES = 1500, 2000, 2500, 3000
SIGNAL_YIELD = 100
"""The number of signal events at a strength of 1."""
FEATURES = ["x1", "x2", "x3"]


def make_spectrum(decay_length=DECAY_LENGTH):
    return truncexpon((MAX_MASS - MIN_MASS) / decay_length, MIN_MASS, decay_length)


def compute_density_ratio(mismodelling, mass, z):
    """Return the density of the data over that of the simulation."""
    # This is 0 for background-like events, and 1 at the cut that keeps 1% of the background.
    tail = np.square(np.clip(z / norm.isf(0.01), 0, 1.3))
    log_mass, offset = np.log(mass / MIN_MASS), mass - MIN_MASS
    match mismodelling:
        case "none":
            return np.ones_like(mass)
        case "more" | "fewer":
            return 1 + tail * (0.2 if mismodelling == "more" else -0.2)
        case "drift":
            return 1 + tail * 0.4 * log_mass / np.log(3.5)
        case "slope":
            return 1.2 * np.exp((offset - DECAY_LENGTH) * (1 / DECAY_LENGTH - 1 / 470))
        case "shift":
            return np.exp(0.1 * log_mass * z.clip(-4, 4))
        case "turn_on":
            return 1 - tail * 0.25 * np.exp(-offset / 250)
        case "broad":
            return 1 + tail * 0.2 * np.exp(-8 * np.log(mass / 1800) ** 2)


MISMODELLINGS = "none", "more", "fewer", "drift", "slope", "shift", "turn_on", "broad"
_MAX_DENSITY_RATIO = 2


@dataclass(frozen=True)
class GaussianToy:
    """Each method returns a data frame with the mass `m`, the features, `z` and an `event` id."""

    is_mass_dependent: bool

    def make_events(self, mass, z, transverse, rng):
        """`transverse` has the two coordinates at right angles to z, with shape (events, 2)."""
        log_mass = np.log(mass / MIN_MASS) * self.is_mass_dependent
        axis = np.outer(log_mass, [-1.5, 0.3, 1]) + np.array([1.5, 1.2, 0.55])
        side = np.cross(axis, [0, 0, 1])
        basis = [v / np.linalg.norm(v, axis=1)[:, None] for v in (axis, side, np.cross(axis, side))]
        features = np.outer(log_mass, [0.8, -0.5, 0])
        for vector, coordinate in zip(basis, (z, *transverse.T), strict=True):
            features += vector * coordinate[:, None]
        events = pd.DataFrame(features, columns=FEATURES)
        return events.assign(m=mass, z=z, event=rng.integers(2**60, size=len(mass)))

    def generate_background(self, expected_count, rng, mismodelling="none"):
        count = rng.poisson(_MAX_DENSITY_RATIO * expected_count)
        mass, z = make_spectrum().rvs(count, random_state=rng), rng.normal(size=count)
        mask = rng.uniform(0, _MAX_DENSITY_RATIO, count) < compute_density_ratio(
            mismodelling, mass, z
        )
        return self.make_events(mass[mask], z[mask], rng.normal(size=(mask.sum(), 2)), rng)

    def generate_signal(self, count, true_mass, rng, relative_width=RELATIVE_WIDTH):
        mass = rng.normal(true_mass, relative_width * true_mass, count)
        z = rng.normal(SEPARATION, 1, count)
        return self.make_events(mass, z, rng.normal(size=(count, 2)), rng)

    def make_quadrature(self, log2_count, rng):
        """Return background events whose weights `w` sum to 1, for nearly noise-free histograms.

        They follow a Sobol sequence, and are enriched in high masses and high z.
        """
        uniform = qmc.Sobol(4, rng=rng).random_base2(log2_count).clip(1e-9, 1 - 1e-9)
        uniform = uniform[uniform[:, 0].argsort()]
        mass_proposal, z_proposal = make_spectrum(2 * DECAY_LENGTH), norm(0.7, 1.4)
        mass, z = mass_proposal.ppf(uniform[:, 0]), z_proposal.ppf(uniform[:, 1])
        weight = make_spectrum().pdf(mass) / mass_proposal.pdf(mass)
        weight *= norm.pdf(z) / z_proposal.pdf(z) / len(mass)
        events = self.make_events(mass, z, norm.ppf(uniform[:, 2:]), rng)
        return events.assign(w=weight)

    def make_samples(self, rng, simulated_count, data_count, signal_count=5000):
        """Return the simulated samples, with the background normalised to `data_count` events."""
        samples = {
            f"signal {mass}": anymass.Sample(
                kind="signal",
                files=self.generate_signal(signal_count, mass, rng).assign(
                    w=SIGNAL_YIELD / signal_count
                ),
                true_mass=mass,
            )
            for mass in SIMULATED_MASSES
        }
        background = self.generate_background(simulated_count, rng)
        background = background.assign(w=data_count / simulated_count)
        return samples | {"background": anymass.Sample(kind="background", files=background)}


def make_analysis(samples, data=None, **settings):
    if data is not None:
        samples = samples | {"data": anymass.Sample(kind="data", files=data)}
    return anymass.Analysis(
        mass="m", features=FEATURES, weight="w", event_id="event", samples=samples, **settings
    )


def compute_ideal_limit(true_mass, data_count):
    """Return the median 95% CL limit on the strength, from the true z and a known background.

    It is the asymptotic limit in 14 categories of z and 64 bins of the mass.
    """
    efficiencies = [1, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 5e-3, 2e-3, 1e-3, 5e-4, 2e-4, 1e-4, 0]
    z_edges, mass_edges = norm.isf(efficiencies), np.geomspace(MIN_MASS, MAX_MASS, 65)

    def integrate_cells(z_distribution, mass_distribution):
        return np.outer(
            np.diff(z_distribution.cdf(z_edges)), np.diff(mass_distribution.cdf(mass_edges))
        )

    background = data_count * integrate_cells(norm(), make_spectrum())
    signal = integrate_cells(norm(SEPARATION), norm(true_mass, RELATIVE_WIDTH * true_mass))

    def compute_q_excess(count):
        q = 2 * np.sum(count * signal - background * np.log1p(count * signal / background))
        return q - norm.isf(0.025) ** 2

    return brentq(compute_q_excess, 0.1, 1e5) / SIGNAL_YIELD
