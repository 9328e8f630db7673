"""The classifiers of all folds, and the routing of each event to the classifier of its fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.events.folds import FOLD_COUNT, score_by_fold
from anymass.events.inputs import Inputs
from anymass.model.array_checks import require_array, require_condition
from anymass.model.forest import Forest
from anymass.model.network import InputScaling, Network
from anymass.threads import map_in_threads

CHUNK_SIZE = 1 << 15
"""The number of events that one thread scores at a time, small enough to stay in its cache."""


def process_chunks(process_chunk: Callable[[slice], None], event_count: int) -> None:
    """Call `process_chunk` on consecutive slices of `CHUNK_SIZE` events, in threads."""
    chunks = [slice(start, start + CHUNK_SIZE) for start in range(0, event_count, CHUNK_SIZE)]
    list(map_in_threads(process_chunk, chunks))


def make_learner_inputs(inputs: Inputs, is_scaled: Bools, mass_input: Floats | None) -> Floats:
    """Return the input matrix of the trees and networks, of shape (input count, event count).

    Its rows are the features, divided by the mass where `is_scaled`, and then `mass_input` if the
    classifier uses the mass.
    """
    rows = [inputs.features] if mass_input is None else [inputs.features, mass_input]
    matrix = np.vstack(rows, dtype=np.float32)
    with np.errstate(all="ignore"):
        for feature_index in np.flatnonzero(is_scaled):
            matrix[feature_index] /= inputs.mass
    return np.ascontiguousarray(matrix)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A forest, a network or both for each fold. The logit is their weighted mean.

    `scaled` marks the features that are divided by the mass, and `tree_share` is the weight of the
    forest's logit.
    """

    use_mass: bool
    scaled: Bools
    forests: tuple[Forest, ...]
    scaling: InputScaling | None
    networks: tuple[Network, ...]
    tree_share: float

    def __post_init__(self) -> None:
        require_array("scaled", self.scaled, np.bool_, None)
        require_condition(
            self.use_mass or not self.scaled.any(), "ratios to the mass need the mass"
        )
        require_condition(0 <= self.tree_share <= 1, "tree_share is not between 0 and 1")
        require_condition(
            len(self.forests) == FOLD_COUNT * (self.tree_share > 0), "trees are missing"
        )
        require_condition(
            len(self.networks) == FOLD_COUNT * (self.tree_share < 1), "networks are missing"
        )
        require_condition((self.scaling is None) == (not self.networks), "the scaling is missing")
        input_count = len(self.scaled) + self.use_mass
        for forest in self.forests:
            require_condition(
                forest.feature.max(initial=0) < input_count, "a tree reads an unknown input"
            )
        if self.scaling:
            require_condition(
                len(self.scaling.knots) == input_count, "the scaling is for other inputs"
            )
            network_input_counts = {network.w1.shape[1] for network in self.networks}
            require_condition(
                network_input_counts == {input_count + self.scaling.flagged.sum()},
                "a network has other inputs",
            )

    def compute_logit(self, inputs: Inputs, fold: Ints) -> Floats:
        """Return each event's float32 logit from the model of its `fold`; NaN without a mass."""
        logit = np.empty(len(fold), np.float32)

        def score_chunk(chunk: slice) -> None:
            logit[chunk] = self.compute_chunk_logit(inputs.take_rows(chunk), fold[chunk])

        process_chunks(score_chunk, len(fold))
        return logit

    def compute_chunk_logit(self, inputs: Inputs, fold: Ints) -> Floats:
        """Return `compute_logit` of at most `CHUNK_SIZE` events, on the calling thread."""
        matrix = make_learner_inputs(inputs, self.scaled, inputs.mass if self.use_mass else None)
        return score_by_fold(
            np.where(np.isfinite(inputs.mass), fold, FOLD_COUNT),
            lambda fold_index, rows: self.compute_fold_logit(fold_index, matrix.take(rows, axis=1)),
        )

    def compute_fold_logit(self, fold_index: int, matrix: Floats) -> Floats:
        """Return the logit of one fold's model on a `matrix` from `make_learner_inputs`."""
        logit = np.zeros(matrix.shape[1], np.float32)
        if self.forests:
            logit += np.float32(self.tree_share) * self.forests[fold_index].compute_logit(matrix)
        if self.scaling:
            network_logit = self.networks[fold_index].compute_logit(self.scaling(matrix))
            logit += np.float32(1 - self.tree_share) * network_logit
        return logit
