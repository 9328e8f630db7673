"""Boosted trees, stored as NumPy arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.model import kernels
from anymass.model.array_checks import require_array, require_condition

MIN_TREE_DEPTH, MAX_TREE_DEPTH = 2, 8

_MAX_TREES = _MAX_INPUTS = 100_000
_MAX_BIN_COUNT = 512
"""The limit on the padded number of thresholds of one input. Training produces at most 256."""


class _BinnedForest(NamedTuple):
    """The indices of the inputs that are used, and the arguments of `kernels.sum_forest_leaves`."""

    input_indices: Ints
    edges: Floats
    split_row: Ints
    split_bin: Ints
    leaf_table: Floats
    trees_per_lookup: int


@dataclass(frozen=True, eq=False)
class Forest:
    """Complete binary trees of equal depth, one in each row. Node i has children 2i+1 and 2i+2.

    An event goes right if its float32 input of index `feature` is at least `threshold`, or is NaN
    and `missing_right` is set. An input of +inf counts as the largest finite float32.
    """

    feature: Ints
    threshold: Floats
    missing_right: Bools
    leaf: Floats

    def __post_init__(self) -> None:
        require_array("leaf", self.leaf, np.float32, None, None)
        tree_count, leaf_count = self.leaf.shape
        require_condition(
            leaf_count in 2 ** np.arange(MIN_TREE_DEPTH, MAX_TREE_DEPTH + 1),
            f"the trees have {leaf_count} leaves; they must be complete, with a depth from "
            f"{MIN_TREE_DEPTH} to {MAX_TREE_DEPTH}",
        )
        split_shape = tree_count, leaf_count - 1
        require_array("feature", self.feature, np.int32, *split_shape)
        require_array("threshold", self.threshold, np.float32, *split_shape, finite=False)
        require_array("missing_right", self.missing_right, np.bool_, *split_shape)
        require_condition(self.feature.min(initial=0) >= 0, "a tree has a negative input index")
        require_condition(
            tree_count <= _MAX_TREES and self.feature.max(initial=0) < _MAX_INPUTS,
            f"the forest has more than {_MAX_TREES:,} trees or {_MAX_INPUTS:,} inputs",
        )
        # Binning validates the thresholds, and an invalid forest must fail when it is loaded.
        _ = self._binned

    def compute_logit(self, inputs: Floats) -> Floats:
        """Return the sum of each event's leaves. `inputs` has shape (input count, event count)."""
        logit, binned = np.empty(inputs.shape[1], np.float32), self._binned
        kernels.sum_forest_leaves(
            np.ascontiguousarray(inputs[binned.input_indices]),
            binned.edges,
            binned.split_row,
            binned.split_bin,
            binned.leaf_table,
            binned.trees_per_lookup,
            logit,
        )
        return logit

    @cached_property
    def _binned(self) -> _BinnedForest:
        """The forest with each threshold replaced by its rank among those of the same input."""
        input_indices, feature = np.unique(self.feature, return_inverse=True)
        order = np.argsort(feature, axis=None)
        nodes_by_input = np.split(order, np.bincount(feature.ravel()).cumsum())[:-1]
        edges_by_input = [np.unique(self.threshold.flat[nodes]) for nodes in nodes_by_input]
        bin_count = 2 ** max(map(len, edges_by_input), default=1).bit_length()
        require_condition(
            bin_count <= _MAX_BIN_COUNT, f"an input has {_MAX_BIN_COUNT} or more thresholds"
        )
        edges = np.full((len(input_indices), bin_count), np.nan, np.float32)
        split_bin = np.zeros(feature.shape, np.uint8 if bin_count <= 256 else np.uint16)
        for index, (nodes, values) in enumerate(zip(nodes_by_input, edges_by_input, strict=True)):
            edges[index, : len(values)] = values
            split_bin.flat[nodes] = np.searchsorted(values, self.threshold.flat[nodes], "right")
        split_row = (feature + len(input_indices) * self.missing_right).astype(np.uint32)

        # The leaf indices of two trees with up to 16 leaves fit one byte, which halves the lookups.
        tree_count, leaf_count = self.leaf.shape
        trees_per_lookup = 2 if leaf_count <= 16 else 1
        padding = (0, -tree_count % (trees_per_lookup * kernels.LOOKUPS_PER_PASS)), (0, 0)
        leaf_table = np.pad(self.leaf, padding)
        if trees_per_lookup == 2:
            pair_sums = leaf_table[::2, :, None] + leaf_table[1::2, None, :]
            leaf_table = pair_sums.reshape(-1, leaf_count**2)
        split_row, split_bin = np.pad(split_row, padding), np.pad(split_bin, padding)
        return _BinnedForest(
            input_indices, edges, split_row, split_bin, leaf_table, trees_per_lookup
        )
