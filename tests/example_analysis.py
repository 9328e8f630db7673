"""A small analysis with three signals, a background and pseudo-data, as tables and as files."""

import numpy as np

from anymass import synthetic

CONFIG = """\
mass: mass
features: [pt_1, pt_2, jet_mass, angle]
weight: weight
event_id: event
model: bdt
samples:
  X: {kind: signal, files: signal.parquet, true_mass: true_mass}
  QCD: {kind: background, files: background.parquet}
  observed: {kind: data, files: data.parquet}
"""
DATA_EVENT_COUNT = 5000


def make_tables():
    signal, background = synthetic.search(12_000, seed=3)
    rng = np.random.default_rng(4)
    # The inverse of the distribution function of m⁻⁶ between 1000 and 6000.
    mass = 1000 * (1 - rng.random(DATA_EVENT_COUNT) * (1 - 6.0**-5)) ** -0.2
    data = synthetic.events_at(mass, signal=False, rng=rng)
    return {
        "signal": signal[signal.true_mass.isin([1500, 1900, 2300])].assign(weight=0.02),
        "background": background.assign(weight=background.weight * DATA_EVENT_COUNT / 1e6),
        "data": data.assign(event=data.index + 10**7),
    }


def write_analysis(directory):
    """Write the tables and analysis.yaml into `directory`, and return the config's path."""
    for name, table in make_tables().items():
        table.to_parquet(directory / f"{name}.parquet", index=False)
    (config_path := directory / "analysis.yaml").write_text(CONFIG)
    return config_path
