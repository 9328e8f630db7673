"""k-fold cross-fitting: one model for each fold, trained on the events of the other folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, product

import numpy as np

from anymass.arrays import Bools, Ints
from anymass.errors import InputError
from anymass.events.dataset import Events
from anymass.events.folds import FOLD_COUNT, Split, assign_fold, assign_partition
from anymass.progress import Progress, ignore_progress
from anymass.threads import map_in_threads

_VALIDATION_PARTITION_COUNT = 8


@dataclass(frozen=True, eq=False)
class FoldSplit:
    """The `rows` that one fold's model may use, which of them are for early stopping, a seed."""

    rows: Ints
    is_validation: Bools
    seed: int


def cross_fit[Fitted](
    learners: Sequence[Callable[[FoldSplit], Fitted]],
    events: Events,
    seed: int,
    progress: Progress = ignore_progress,
) -> list[tuple[Fitted, ...]]:
    """Return the result of each of `learners` for each fold, computed in threads.

    Each learner has its own validation set, so that together they train on all events.
    """
    fold_rows = [np.flatnonzero(mask) for mask in get_training_masks(events)]
    seeds = [int(state) >> 1 for state in np.random.SeedSequence(seed).generate_state(FOLD_COUNT)]
    partition = assign_partition(events.event_id, Split.VALIDATION, _VALIDATION_PARTITION_COUNT)

    def train_fold(job: tuple[int, int]) -> Fitted:
        learner_index, fold_index = job
        rows = fold_rows[fold_index]
        split = FoldSplit(rows, partition[rows] == learner_index, seeds[fold_index])
        return learners[learner_index](split)

    jobs = list(product(range(len(learners)), range(FOLD_COUNT)))
    results = progress(map_in_threads(train_fold, jobs), "Training", len(jobs))
    return list(batched(results, FOLD_COUNT, strict=True))


def get_training_masks(events: Events) -> list[Bools]:
    """Return, for each fold, the events that are neither in it nor copies of an event in it."""
    fold, group = assign_fold(events.event_id), events.duplicate_group
    if np.ptp(fold) == 0:
        raise InputError(f"Too few events: all {len(fold)} are in one fold.")
    masks = [~np.isin(group, group[fold == index], kind="table") for index in range(FOLD_COUNT)]
    min_fraction_with_copies = 1 - np.bincount(fold).max() / len(fold)
    if min(mask.mean() for mask in masks) < 0.3 * min_fraction_with_copies:
        raise InputError(
            "Most events are repeated under other ids, so every fold has a copy of them. Remove "
            "the duplicates, or the event id."
        )
    return masks
