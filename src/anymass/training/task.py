"""The labels, weights and split that a learner is trained with, and the loss that it minimises."""

from dataclasses import dataclass

import numpy as np

from anymass.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """The labels and weights of all rows, and the row indices of the two sets.

    A learner fits the `training` rows, and uses the `validation` rows for early stopping.
    """

    is_signal: Bools
    weight: Floats
    training: Ints
    validation: Ints
    seed: int


def compute_cross_entropy(logit: Floats, is_signal: Bools, weight: Floats) -> float:
    """Return the binary cross-entropy Σw·ln(1 + exp(−y·logit)) / Σw, with y = ±1 for the class."""
    negative_margin = np.where(is_signal, -logit, logit)
    loss = np.maximum(negative_margin, 0) + np.log1p(np.exp(-np.abs(negative_margin)))
    return float(np.average(loss, weights=weight))
