"""Detecting features that leak the class label."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from anymass.arrays import Bools, Floats
from anymass.errors import InputError
from anymass.events.dataset import Events
from anymass.events.weights import compute_equal_count_edges
from anymass.stats.roc import compute_auc
from anymass.training.balance import compute_training_weights

_MAX_FEATURE_AUC = 0.999
_MAX_RANK_CORRELATION = 0.99999
_MAX_EVENTS_PER_CLASS = 50_000


def reject_leaking_features(
    events: Events, feature_names: Sequence[str], trusted_features: Sequence[str]
) -> None:
    """Reject a feature that copies the weight or the true mass, or alone separates the classes."""
    class_rows = [np.flatnonzero(events.is_signal == label) for label in (False, True)]
    events = events.take_rows(
        np.concatenate([rows[:: len(rows) // _MAX_EVENTS_PER_CLASS + 1] for rows in class_rows])
    )
    is_signal, training_weight = events.is_signal, compute_training_weights(events)
    for name, values in zip(feature_names, events.inputs.features, strict=True):
        if name in trusted_features:
            continue
        if _is_rank_correlated(values[is_signal], events.true_mass[is_signal]):
            cause = "follows the signal's true mass exactly"
        elif _is_copy_of_weight(values, events):
            cause = "follows the weight exactly"
        elif _compute_feature_auc(values, is_signal, training_weight) > _MAX_FEATURE_AUC:
            cause = "tells signal from background on its own"
        else:
            continue
        raise InputError(
            f"The feature {name!r} {cause}, as generator truth or a label would. Remove it or, if "
            "data have it too, list it in trusted_features."
        )


def _is_copy_of_weight(values: Floats, events: Events) -> bool:
    by_class = [(values[mask], events.weight[mask]) for mask in events.class_masks.values()]
    varying = [(x, weight) for x, weight in by_class if np.ptp(weight) or (x != x[0]).any()]
    return bool(varying) and all(_is_rank_correlated(x, weight) for x, weight in varying)


def _is_rank_correlated(first: Floats, second: Floats) -> bool:
    if not all(np.isfinite(values).all() and np.ptp(values) for values in (first, second)):
        return False
    return bool(abs(np.corrcoef(rankdata(first), rankdata(second))[0, 1]) > _MAX_RANK_CORRELATION)


def _compute_feature_auc(values: Floats, is_signal: Bools, weight: Floats) -> float:
    """Return the AUC of the best function of one feature, in bins that resolve both classes."""
    values = np.nan_to_num(values, nan=-np.inf)
    by_class = values[is_signal], values[~is_signal]
    bin_count = min(min(map(len, by_class)) // 20, 200)
    edges = np.unique(
        [np.r_[x.min(), compute_equal_count_edges(x, bin_count), x.max()] for x in by_class]
    )
    # A value on an edge has a bin to itself, so that the few values of a label stay apart.
    bin_index = np.searchsorted(edges, values) + np.searchsorted(edges, values, side="right")
    purity = np.bincount(bin_index, weight * is_signal) / np.bincount(bin_index, weight).clip(
        1e-300
    )
    return compute_auc(purity[bin_index], is_signal, weight).value
