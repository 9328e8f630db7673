"""A synthetic resonance search with a known likelihood ratio, for examples, tests and benchmarks.

The events are not a physics simulation. Each is generated from four latent variables z₁ to z₄,
which are independent standard normal variables for background. For signal:

- The mean of (z₁, z₂) is 2 (cos θ, sin θ), where θ rises linearly from 0 at the mass `LOW` to π at
  the mass `HIGH`. The best cut therefore depends on the mass.
- z₃ has mean 0.5 and standard deviation 0.6.
- z₄ is distributed as for background.

Each of the `FEATURES` is a monotonic function of one latent variable. `pt_1` and `pt_2` are also
proportional to the mass. Masses and momenta are in GeV, and `angle` is in radians.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from anymass.arrays import Floats

LOW, HIGH = 1000.0, 6000.0
"""The bounds of the mass range, in GeV."""
FEATURES = ("pt_1", "pt_2", "jet_mass", "angle")

_SIGNAL_SHIFT = 2.0
_SIGNAL_Z3_MEAN, _SIGNAL_Z3_STD = 0.5, 0.6


def _compute_signal_mean(mass: Floats) -> tuple[Floats, Floats]:
    """Return the signal's mean z₁ and mean z₂ at each `mass`."""
    theta = np.pi * (mass - LOW) / (HIGH - LOW)
    return _SIGNAL_SHIFT * np.cos(theta), _SIGNAL_SHIFT * np.sin(theta)


def events_at(mass: Floats, *, signal: bool, rng: np.random.Generator) -> pd.DataFrame:
    """Generate one signal or background event at each `mass`: its `FEATURES` and its `mass`."""
    z1, z2, z3, z4 = rng.normal(size=(4, len(mass)))
    if signal:
        mean_1, mean_2 = _compute_signal_mean(mass)
        z1, z2, z3 = z1 + mean_1, z2 + mean_2, _SIGNAL_Z3_MEAN + _SIGNAL_Z3_STD * z3
    features = (
        0.3 * mass * np.exp(0.2 * z1),
        0.1 * mass * np.exp(0.3 * z2),
        150 * np.exp(0.3 * z3),
        np.pi * ndtr(z4),
    )
    return pd.DataFrame({**dict(zip(FEATURES, features, strict=True)), "mass": mass})


def log_likelihood_ratio(events: pd.DataFrame) -> Floats:
    """Return ln[p(features | mass, signal) / p(features | mass, background)] for each event.

    By the Neyman–Pearson lemma, this is the optimal score at each mass. The Jacobians cancel, so
    it is the log ratio of the normal densities of the latent variables:

        μ₁z₁ + μ₂z₂ − (μ₁² + μ₂²)/2 + [z₃² − (z₃ − μ₃)²/σ₃²]/2 − ln σ₃,

    where μ and σ are the signal's means and standard deviations. `events` needs the columns `mass`,
    `pt_1`, `pt_2` and `jet_mass`.
    """
    mass, pt_1, pt_2, jet_mass = (
        events[name].to_numpy() for name in ("mass", "pt_1", "pt_2", "jet_mass")
    )
    z1 = np.log(pt_1 / (0.3 * mass)) / 0.2
    z2 = np.log(pt_2 / (0.1 * mass)) / 0.3
    z3 = np.log(jet_mass / 150) / 0.3
    mean_1, mean_2 = _compute_signal_mean(mass)
    z3_term = (z3**2 - ((z3 - _SIGNAL_Z3_MEAN) / _SIGNAL_Z3_STD) ** 2) / 2 - np.log(_SIGNAL_Z3_STD)
    return z1 * mean_1 + z2 * mean_2 - _SIGNAL_SHIFT**2 / 2 + z3_term


def search(events_per_class: int, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Generate the signal and background samples of a resonance search.

    The signal has 13 true masses from 1100 to 5900 GeV, and a mass resolution of 7%. The background
    is generated uniformly in mass, and weighted to a spectrum proportional to mass⁻⁶ with a total
    weight of 10⁶.

    Args:
        events_per_class: The number of events to generate for each sample. Signal events whose
            mass is outside the range from `LOW` to `HIGH` are then dropped.
        seed: The seed of the random number generator.

    Returns:
        The signal and the background. Both have the `FEATURES` and the columns `mass`, `weight` and
        `event`, which is a unique event id. The signal also has `true_mass`.

    Example:
        >>> from anymass import synthetic
        >>> signal, background = synthetic.search(1000)
        >>> list(background.columns)
        ['pt_1', 'pt_2', 'jet_mass', 'angle', 'mass', 'weight', 'event']
        >>> len(background), round(background["weight"].sum())
        (1000, 1000000)
        >>> signal["true_mass"].nunique()
        13
    """
    rng = np.random.default_rng(seed)
    true_mass = rng.choice(np.linspace(1100, 5900, 13), events_per_class)
    signal_mass = true_mass * rng.normal(1, 0.07, events_per_class)
    signal = events_at(signal_mass, signal=True, rng=rng)
    signal = signal.assign(true_mass=true_mass, weight=1000 / events_per_class)
    signal["event"] = signal.index

    background_mass = rng.uniform(LOW, HIGH, events_per_class)
    weight = (background_mass / LOW) ** -6 * rng.lognormal(0, 0.3, events_per_class)
    background = events_at(background_mass, signal=False, rng=rng)
    background["weight"] = 1e6 * weight / weight.sum()
    background["event"] = background.index + events_per_class
    return signal[signal["mass"].between(LOW, HIGH)].reset_index(drop=True), background
