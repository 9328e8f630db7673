"""Events whose flat score is exactly uniform for background, so that a search needs no training."""

import numpy as np
from scipy.stats import norm

from anymass.inference.mass_scan import MassScan
from anymass.likelihood.samples import SignalModel, SimulatedSample, make_scored_events

MIN_MASS, MAX_MASS = 1000, 4000


def generate_background(rng, event_count, total_weight=None, mass_scale=1.0):
    """Return events with a truncated exponential mass spectrum and a uniform flat score."""
    scale = 600 * mass_scale
    levels = rng.random(event_count) * -np.expm1((MIN_MASS - MAX_MASS) / scale)
    weight = np.full(event_count, (total_weight or event_count) / event_count)
    return make_scored_events(MIN_MASS - scale * np.log1p(-levels), rng.random(event_count), weight)


def generate_signal(rng, event_count, total_weight=None, mass=2000, resolution=100):
    """Return events with a Gaussian mass peak and a high flat score."""
    flat_score = norm.cdf(rng.normal(2.5, 1, event_count))
    weight = np.full(event_count, (total_weight or event_count) / event_count)
    return make_scored_events(rng.normal(mass, resolution, event_count), flat_score, weight)


def make_signal_model(rng, mass=2000, total_weight=100, resolution=100):
    """Return a signal without uncertainties."""
    events = generate_signal(rng, 20_000, total_weight, mass, resolution)
    return SignalModel(mass, [SimulatedSample(f"X{mass}", events)])


def make_mass_scan(rng, data=None, *, has_simulation=True, resolution=100, **options):
    """Return a search for 100 signal events over 50,000 background events in two samples.

    The samples' names contain characters and reserved words that the exports must replace.
    """
    signal = SimulatedSample(
        "T'",
        generate_signal(rng, 5000, 100, 2000, resolution),
        {"lumi": 0.05},
        {"scale": (None, generate_signal(rng, 5000, 100, 2020, resolution))},
    )
    nominal = generate_background(rng, 300_000, 40_000)
    varied = make_scored_events(
        nominal.mass, nominal.flat_score, nominal.weight * (nominal.mass / 1600) ** 0.05
    )
    backgrounds = [
        SimulatedSample("<b> Z+jets", nominal, {"lumi": 0.05}, {"scale": (None, varied)}),
        SimulatedSample("data_obs", generate_background(rng, 100_000, 10_000), {"rate": 0.2}),
    ]
    signals = [SignalModel(2000, [signal])]
    return MassScan(signals, backgrounds if has_simulation else [], data, **options)


BACKGROUND_OPTIONS = {
    "auto": {"mode": "auto"},
    "simulation": {"mode": "simulation"},
    "sidebands": {"mode": "sidebands"},
    "no simulation": {"has_simulation": False},
}
"""The arguments of `make_mass_scan` for each kind of background model."""
