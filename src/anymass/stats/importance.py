"""Permutation feature importance, conditional on the mass."""

from collections.abc import Callable

import numpy as np

from anymass.arrays import Bools, Floats
from anymass.events.inputs import Inputs
from anymass.stats.roc import compute_auc

_BLOCK_SIZE = 50


def compute_permutation_importance(
    compute_score: Callable[[Inputs], Floats], inputs: Inputs, is_signal: Bools, weight: Floats
) -> Floats:
    """Return AUC(`inputs`) − AUC(`inputs` with one feature permuted), for each feature.

    This is the permutation importance of Breiman, Machine Learning 45 (2001) 5. Values are permuted
    only within blocks of 50 events that are adjacent in mass, which preserves the feature's
    dependence on the mass. Each of several redundant features can have a low importance.
    """
    mass_order = np.argsort(inputs.mass, kind="stable")
    block_index = np.arange(len(inputs)) // _BLOCK_SIZE
    sort_key = block_index + np.random.default_rng(0).random(len(inputs))
    permutation = np.empty_like(mass_order)
    permutation[mass_order] = mass_order[np.argsort(sort_key)]

    baseline_auc = compute_auc(compute_score(inputs), is_signal, weight).value
    permuted_features, auc_losses = inputs.features.copy(), []
    for feature_index, feature in enumerate(inputs.features):
        permuted_features[feature_index] = feature[permutation]
        score = compute_score(Inputs(permuted_features, inputs.mass))
        auc_losses.append(baseline_auc - compute_auc(score, is_signal, weight).value)
        permuted_features[feature_index] = feature
    return np.array(auc_losses)
