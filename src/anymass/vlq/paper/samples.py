"""The paper's training samples and the test set, all drawn from the shipped events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from anymass.arrays import Bools, Ints
from anymass.baselines.paper import TrainingSet
from anymass.events.dataset import Events
from anymass.events.inputs import Inputs
from anymass.events.weights import compute_effective_count
from anymass.vlq import shipped
from anymass.vlq.benchmark import LUMINOSITY, MASS_EDGES, PAPER_FEATURES

HALF_WIDTH = 100.0
"""The half-width of a mass window, in GeV."""
TEST_FRACTION = 0.28
_TRAINING_COUNT, _VALIDATION_COUNT = 5000, 3500
"""The events of one class in each mass bin, or of each true mass."""
_INCLUSIVE_TRAINING_COUNT, _INCLUSIVE_VALIDATION_COUNT = 140_000, 96_000
"""The pNN's background events, over all masses."""


def load_event_table() -> pd.DataFrame:
    """Return the shuffled signal and background events within the paper's mass bins.

    The column `y` is true for signal. `weight` is in events per 3 ab⁻¹, at the coupling `V_TB`.
    """
    signal, background = shipped.load("signal"), shipped.load("background")
    signal = signal.assign(y=True, weight=signal.weight * signal.cross_section)
    table = pd.concat([signal, background.assign(y=False)], ignore_index=True)
    table = table[table.m_rec.between(min(MASS_EDGES), max(MASS_EDGES), "left")]
    table = table.assign(weight=table.weight.astype(float) * LUMINOSITY)
    return table.sample(frac=1, random_state=0, ignore_index=True)


def to_events(table: pd.DataFrame, features: Sequence[str] = PAPER_FEATURES) -> Events:
    """Convert rows of `load_event_table` to `Events` with the columns `features` as inputs."""
    true_mass = table.m_true.to_numpy(float)
    _, signal_point = np.unique(true_mass, return_inverse=True)
    return Events(
        Inputs(
            np.ascontiguousarray(table[list(features)].to_numpy(np.float32).T),
            table.m_rec.to_numpy(np.float32),
        ),
        table.event.to_numpy(np.uint64),
        table.y.to_numpy(bool),
        table.weight.to_numpy(float),
        signal_point,
        true_mass,
    )


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Row indices into the event table, and for each whether it is in the validation set."""

    rows: Ints
    is_validation: Bools

    def make_training_set(self, events: Events) -> TrainingSet:
        return TrainingSet(events.take_rows(self.rows), self.is_validation, seed=0)

    def filter_rows(self, mask: Bools) -> TrainingRows:
        """Return the rows for which `mask`, with one value per row of the event table, is true."""
        is_selected = mask[self.rows]
        return TrainingRows(self.rows[is_selected], self.is_validation[is_selected])

    def __add__(self, other: TrainingRows) -> TrainingRows:
        return TrainingRows(
            np.r_[self.rows, other.rows], np.r_[self.is_validation, other.is_validation]
        )


class PaperSamples:
    """The split of the event table into a test set and the paper's three training samples.

    `test` holds the row indices of the test set, which shares no event with any training sample.
    `binned` has equal numbers of signal and background events in each bin of reconstructed mass.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.events = to_events(table)
        self.test = np.arange(int(TEST_FRACTION * len(table)))
        pool = table[len(self.test) :]
        self.binned = _take_group_heads(pool.groupby([pool.y, np.digitize(pool.m_rec, MASS_EDGES)]))
        self._signal_by_true_mass = _take_group_heads(pool[pool.y].groupby("m_true"))

        # Sampling is with replacement, so training and validation draw from disjoint partitions.
        background, rng = pool[~pool.y], np.random.default_rng(0)
        counts = _INCLUSIVE_TRAINING_COUNT, _INCLUSIVE_VALIDATION_COUNT
        split_index = len(background) * _INCLUSIVE_TRAINING_COUNT // sum(counts)
        partitions = background[:split_index], background[split_index:]
        training_rows, validation_rows = (
            rng.choice(partition.index, count, p=partition.weight / partition.weight.sum())
            for partition, count in zip(partitions, counts, strict=True)
        )
        self._inclusive_background = TrainingRows(
            np.r_[training_rows, validation_rows], np.repeat([False, True], counts)
        )
        self.inclusive_effective_count = compute_effective_count(
            np.bincount(training_rows).astype(float)
        )

    def make_inclusive_set(self) -> TrainingSet:
        """Return the pNN's sample. Its background is sampled by weight, so it has unit weights."""
        rows = self._signal_by_true_mass + self._inclusive_background
        training_set = rows.make_training_set(self.events)
        events = training_set.events
        weight = np.where(events.is_signal, events.weight, 1)
        return replace(training_set, events=replace(events, weight=weight))

    def make_balanced_set(self) -> TrainingSet:
        """Return the balanced pNN's sample: the pNN's signal and the background of `binned`."""
        rows = self._signal_by_true_mass + self.binned.filter_rows(~self.events.is_signal)
        return rows.make_training_set(self.events)


def _take_group_heads(groups: pd.api.typing.DataFrameGroupBy) -> TrainingRows:
    """Return the first rows of each group for training, and the next ones for validation."""
    rank = groups.cumcount()
    rank = rank[rank < _TRAINING_COUNT + _VALIDATION_COUNT]
    return TrainingRows(rank.index.to_numpy(), rank.to_numpy() >= _TRAINING_COUNT)
