"""Rectangular cuts, optimised separately for each point of the ROC curve."""

from dataclasses import dataclass

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.events.weights import compute_weighted_quantiles

_QUANTILE_LEVELS = np.r_[
    0.002, 0.005, 0.01, 0.02, np.linspace(0.04, 0.96, 24), 0.98, 0.99, 0.995, 0.998
]
_BIN_COUNT = len(_QUANTILE_LEVELS) + 1
_BACKGROUND_PENALTIES = np.geomspace(0.02, 200, 36)
_MAX_ITERATIONS = 4


@dataclass(frozen=True, eq=False)
class Boxes:
    """Sets of rectangular cuts, from the loosest to the tightest.

    `edges` holds the bin edges of each feature, and `limits[box, feature]` the indices of the first
    and the last bin that pass.
    """

    edges: Floats
    limits: Ints

    def compute_logit(self, features: Floats) -> Floats:
        """Return the 1-based index of the tightest box that contains each event, or 0 for none."""
        bin_indices = _digitize_features(features, self.edges)
        score = np.zeros(features.shape[1], np.float32)
        for box_number, box in enumerate(self.limits, 1):
            first_bin, last_bin = np.hsplit(box, 2)
            score[((first_bin <= bin_indices) & (bin_indices <= last_bin)).all(axis=0)] = box_number
        return score


def fit_boxes(features: Floats, is_signal: Bools, weight: Floats) -> Boxes:
    """Return the box that maximises εs − λ·εb for each of an ascending series of penalties λ.

    εs and εb are the signal and background efficiencies, so `weight` must sum to 1 in each class.
    The search is a coordinate ascent from the previous box, over one feature's two cuts at a time.
    `features` has shape (feature count, event count).
    """
    edges = np.array(
        [
            compute_weighted_quantiles(np.nan_to_num(values, nan=-np.inf), _QUANTILE_LEVELS, weight)
            for values in features
        ]
    )
    bin_indices = _digitize_features(features, edges)
    box = np.tile([0, _BIN_COUNT - 1], (len(features), 1))
    fails_cut, failed_cut_count = np.zeros(bin_indices.shape, bool), np.zeros(len(weight), int)
    limits: list[Ints] = []
    for penalty in _BACKGROUND_PENALTIES:
        event_gain = weight * np.where(is_signal, 1, -penalty)
        for _ in range(_MAX_ITERATIONS):
            previous_box = box.copy()
            for feature_index, bin_index in enumerate(bin_indices):
                passes_other_cuts = failed_cut_count == fails_cut[feature_index]
                bin_gain = np.bincount(bin_index, event_gain * passes_other_cuts, _BIN_COUNT)
                box[feature_index] = first_bin, last_bin = _find_best_interval(bin_gain)
                is_outside = (bin_index < first_bin) | (bin_index > last_bin)
                failed_cut_count += is_outside.astype(int) - fails_cut[feature_index]
                fails_cut[feature_index] = is_outside
            if (box == previous_box).all():
                break
        if event_gain[failed_cut_count == 0].sum() <= 0 and limits:
            break
        limits.append(box.copy())
    return Boxes(edges, np.array(limits))


def _find_best_interval(bin_gain: Floats) -> tuple[int, int]:
    """Return the first and last index of the consecutive bins with the maximum total `bin_gain`."""
    cumulative_gain = np.append(0, bin_gain.cumsum())
    interval_gain = cumulative_gain[None, 1:] - cumulative_gain[:-1, None]
    # Ties go to the widest interval, so that a cut with no gain is not applied.
    width = np.arange(len(bin_gain)) - np.arange(len(bin_gain))[:, None]
    best_index = np.where(width >= 0, interval_gain + 1e-9 * width, -np.inf).argmax()
    return divmod(int(best_index), len(bin_gain))


def _digitize_features(features: Floats, edges: Floats) -> Ints:
    """Return the bin index of each value. NaN goes to the lowest bin."""
    pairs = zip(edges, np.nan_to_num(features, nan=-np.inf), strict=True)
    return np.array([np.searchsorted(bin_edges, values) for bin_edges, values in pairs], np.uint8)
