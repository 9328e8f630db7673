"""Training boosted trees with XGBoost."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from anymass.arrays import Floats, Ints
from anymass.events.weights import compute_effective_count, compute_weighted_quantiles
from anymass.model.forest import MIN_TREE_DEPTH, Forest
from anymass.model.kernels import FLOAT32_MAX
from anymass.training.task import TrainingTask

_BIN_COUNT = 255
_MISSING_BIN = _BIN_COUNT
_LARGE_SAMPLE_SIZE = 400_000
"""The effective event count above which deeper trees and a higher learning rate are better."""


@dataclass(frozen=True, eq=False)
class BoosterConfig:
    """XGBoost's `parameters`, and the limits on the number of trees."""

    parameters: dict[str, float]
    max_trees: int
    early_stopping_rounds: int


PAPER_CONFIG = BoosterConfig(
    {"max_depth": 5, "learning_rate": 0.15}, max_trees=500, early_stopping_rounds=20
)


def find_split_candidates(inputs: Floats, weight: Floats) -> list[Floats]:
    """Return, for each row of `inputs`, the ascending thresholds at which a tree may split."""
    candidates = []
    for column in inputs:
        is_present = ~np.isnan(column)
        values = np.clip(column[is_present], -FLOAT32_MAX, FLOAT32_MAX)
        edges = np.unique(values)
        if len(edges) > _BIN_COUNT:
            levels = np.arange(_BIN_COUNT) / _BIN_COUNT
            edges = np.unique(compute_weighted_quantiles(values, levels, weight[is_present]))
        candidates.append(edges[1:])
    return candidates


def compute_bin_indices(inputs: Floats, candidates: list[Floats]) -> Ints:
    """Return each value's bin index, or 255 for NaN, with shape (event count, input count).

    XGBoost receives only these indices, so neither the unit nor an infinite value can affect it.
    """
    bin_indices = np.empty(inputs.shape[::-1], np.uint8)
    for input_index, (column, edges) in enumerate(zip(inputs, candidates, strict=True)):
        bin_index = np.searchsorted(edges, column, side="right")
        bin_indices[:, input_index] = np.where(np.isnan(column), _MISSING_BIN, bin_index)
    return bin_indices


def train_booster(
    bin_indices: Ints, task: TrainingTask, thread_count: int, config: BoosterConfig | None = None
) -> xgboost.Booster:
    """Train on the result of `compute_bin_indices`, with early stopping on the validation loss.

    The default `config` depends on the effective number of training events.
    """
    # XGBoost's regularisation is in units of weight, so one unit is scaled to one effective event.
    effective_count = compute_effective_count(task.weight[task.training])
    weight = task.weight * (effective_count / task.weight[task.training].sum())
    config = config or _make_default_config(effective_count)

    def make_matrix(rows: Ints, reference: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        return xgboost.QuantileDMatrix(
            bin_indices[rows],
            task.is_signal[rows],
            weight=weight[rows],
            missing=_MISSING_BIN,
            ref=reference,
            nthread=thread_count,
        )

    training_matrix = make_matrix(task.training)
    objective = {"objective": "binary:logistic", "base_score": 0.5}
    early_stopping = xgboost.callback.EarlyStopping(
        rounds=config.early_stopping_rounds, save_best=True
    )
    return xgboost.train(
        {**config.parameters, **objective, "seed": task.seed, "nthread": thread_count},
        training_matrix,
        config.max_trees,
        evals=[(make_matrix(task.validation, training_matrix), "validation")],
        callbacks=[early_stopping],
        verbose_eval=False,
    )


def to_forest(booster: xgboost.Booster, candidates: list[Floats]) -> Forest:
    """Convert `booster` to complete binary trees whose thresholds are input values, not bins."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    root_indices = np.cumsum([0] + [len(tree["parents"]) for tree in trees])[:-1, None]

    def concatenate_field(key: str) -> Any:
        return np.concatenate([tree[key] for tree in trees])

    left_child = concatenate_field("left_children")
    right_child = concatenate_field("right_children")
    # XGBoost stores the value of a leaf in the same field as the threshold of a split.
    node_value = concatenate_field("split_conditions")

    # Traverse all trees breadth first. A leaf above the maximum depth becomes both of its children.
    levels: list[Ints] = []
    nodes = root_indices
    while len(levels) < MIN_TREE_DEPTH or (left_child[nodes] >= 0).any():
        levels.append(nodes)
        children = [
            np.where(child[nodes] >= 0, root_indices + child[nodes], nodes)
            for child in (left_child, right_child)
        ]
        nodes = np.stack(children, axis=-1).reshape(len(trees), -1)
    split_nodes = np.concatenate(levels, axis=1)

    # XGBoost goes right if bin index ≥ threshold, which is value ≥ the lower edge of that bin.
    lower_edge = np.full((len(candidates), _BIN_COUNT + 1), np.inf, np.float32)
    lower_edge[:, 0] = -np.inf
    for input_index, edges in enumerate(candidates):
        lower_edge[input_index, 1 : len(edges) + 1] = edges
    feature = concatenate_field("split_indices")[split_nodes].astype(np.int32)
    first_right_bin = np.clip(np.ceil(node_value[split_nodes]), 0, _BIN_COUNT).astype(int)
    return Forest(
        feature=feature,
        threshold=lower_edge[feature, first_right_bin],
        missing_right=concatenate_field("default_left")[split_nodes] == 0,
        leaf=node_value[nodes].astype(np.float32),
    )


def _make_default_config(effective_count: float) -> BoosterConfig:
    is_large_sample = effective_count > _LARGE_SAMPLE_SIZE
    parameters = {
        "max_depth": 6 if is_large_sample else 4,
        "learning_rate": 0.12 if is_large_sample else 0.06,
        "subsample": 0.7,
        "colsample_bynode": 0.6,
        "min_child_weight": 2,
        "reg_lambda": 5,
    }
    return BoosterConfig(parameters, max_trees=800, early_stopping_rounds=40)
