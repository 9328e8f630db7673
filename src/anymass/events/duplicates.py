"""Finding the rows that are copies of one event."""

import numpy as np

from anymass.arrays import Bools, Floats, Ids, Ints
from anymass.events.folds import hash_rows, mix_bits
from anymass.events.inputs import Inputs


def group_duplicate_events(inputs: Inputs) -> Ints:
    """Return an index for each row, which only the copies of that row share.

    Inputs with few distinct values make different events equal by coincidence. If shuffling the
    masses leaves more than a tenth as many equal rows, each row gets its own index.
    """
    group = np.unique(hash_rows(inputs.get_columns()), return_inverse=True)[1]
    if duplicate_count := len(group) - group.max(initial=-1) - 1:
        shuffled = Inputs(inputs.features, np.random.default_rng(0).permutation(inputs.mass))
        coincidence_count = len(group) - len(np.unique(hash_rows(shuffled.get_columns())))
        if 10 * coincidence_count > duplicate_count:
            return np.arange(len(group))
    return group


def compute_event_keys(inputs: Inputs, event_id: Ids | None) -> Ids:
    """Return a key that is equal for rows with the same inputs and, if given, the same id.

    An id alone does not identify an event: event numbers repeat between runs and samples.
    """
    if event_id is None:
        return group_duplicate_events(inputs).astype(np.uint64)
    return mix_bits(hash_rows(inputs.get_columns())) + event_id


def find_repeated_rows(inputs: Inputs, event_id: Ids | None) -> Bools:
    """Return which rows have a mass and repeat an earlier row."""
    rows = np.flatnonzero(np.isfinite(inputs.mass))
    keys = compute_event_keys(inputs.take_rows(rows), None if event_id is None else event_id[rows])
    is_repeated = np.zeros(len(inputs), bool)
    is_repeated[np.delete(rows, np.unique(keys, return_index=True)[1])] = True
    return is_repeated


def compute_design_effect(score: Floats, weight: Floats, event_id: Ids) -> float:
    """Return the factor by which rows that share an id raise the variance of a cut's efficiency.

    It is Kish's design effect Σ_ids (Σ w r)² / Σ (w r)², with the centred rank r of the score. It
    is about n for n smeared copies of each event. It is 1 unless it exceeds 1 significantly, so
    unrelated events whose ids coincide have no effect.
    """
    unique_ids, cluster = np.unique(event_id, return_inverse=True)
    if len(unique_ids) == len(event_id):
        return 1.0
    _, value_index, counts = np.unique(score, return_inverse=True, return_counts=True)
    residual = weight * ((counts.cumsum() - counts / 2)[value_index] / len(score) - 0.5)
    cross_terms = np.bincount(cluster, residual) ** 2 - np.bincount(cluster, residual**2)
    if cross_terms.sum() <= 3 * np.linalg.norm(cross_terms):
        return 1.0
    return float(1 + cross_terms.sum() / np.square(residual).sum())
