"""The labelled samples that the benchmarks train on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from anymass import MassUnspecificClassifier
from anymass.vlq.benchmark import PAPER_FEATURES
from anymass.vlq.paper.samples import load_event_table

DATA_SAMPLE_NAMES = "single_t", "lhco", "atlas_monoz", "higgsml"
"""The subdirectories of DATA on which `anymass init` and `anymass run` need no further settings."""
LHCO_TRUE_MASS = 3500.0


@dataclass(frozen=True)
class BenchmarkSample:
    """`events` has the named columns, and also `y` (1 for signal), `weight` and `m_true`."""

    events: pd.DataFrame
    features: list[str]
    mass: str
    event_id: str | None = None

    def fit(self, events: pd.DataFrame, **settings) -> MassUnspecificClassifier:
        """Train a classifier on `events`, which are rows of this sample."""
        inputs = [*self.features, self.mass, *filter(None, [self.event_id])]
        classifier = MassUnspecificClassifier(self.mass, event_id=self.event_id, **settings)
        return classifier.fit(events[inputs], events.y, events.weight, events.m_true)


def load_shipped_sample() -> BenchmarkSample:
    """Return the simulated T events that the package distributes, shuffled."""
    return BenchmarkSample(load_event_table(), list(PAPER_FEATURES), "m_rec", "event")


def load_single_t(data_directory: Path) -> BenchmarkSample:
    parts = [
        pd.read_parquet(data_directory / "single_t" / f"{name}.parquet").assign(y=label)
        for label, name in enumerate(["background", "signal"])
    ]
    events = pd.concat(parts, ignore_index=True).astype({"weight": np.float64})
    return BenchmarkSample(events, list(PAPER_FEATURES), "m_rec", "event")


def load_lhco(data_directory: Path) -> BenchmarkSample:
    parts = [
        pd.read_hdf(path).assign(y=int(path.name.startswith("scalars_sig")))
        for path in sorted((data_directory / "lhco").glob("*.h5"))
    ]
    events = pd.concat(parts, ignore_index=True)
    features = [name for name in events if name not in ("mjj", "y")]
    return BenchmarkSample(events.assign(weight=1.0, m_true=LHCO_TRUE_MASS), features, "mjj")
