"""The coordinate in which F is fitted: z = Φ⁻¹(rank), the normal quantile of the score's rank."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from anymass.arrays import Floats
from anymass.events.folds import mix_bits

_NODE_SPACING = 0.05
"""The distance in z between the nodes of the table of F."""
_LINEAR_TAIL_EVENTS = 1000


@dataclass(frozen=True, eq=False)
class ScoreAxis:
    """Ascending `nodes` in the score, with the coordinate z of each node and of each event."""

    nodes: Floats
    node_z: Floats
    event_z: Floats


def make_score_axis(score: Floats, weight: Floats, *, is_logit: bool = False) -> ScoreAxis:
    """Map the pooled scores to a standard normal variable, so that one scale suits any classifier.

    Tied events are ranked in a pseudo-random order that is independent of the mass, and their node
    has the lowest of their ranks. The step to the highest rank is placed in the middle third of the
    gap to the next score, so that rounding in another runtime cannot move the events across it.

    If `is_logit`, z is linear in the highest scores. Their ranks are too noisy to set a scale.
    """
    permutation = np.argsort(mix_bits(np.arange(len(score), dtype=np.uint64)))
    order = permutation[np.argsort(score[permutation])]
    sorted_score, rank_weight = score[order], np.clip(np.abs(weight[order]), 1e-3, 4)
    z = ndtri((np.cumsum(rank_weight) - rank_weight / 2) / rank_weight.sum())
    tail = slice(-min(_LINEAR_TAIL_EVENTS, len(z) // 10), None)
    if is_logit and len(z) >= 100 and len(np.unique(sorted_score[tail])) > 0.9 * len(z[tail]):
        distance, start = sorted_score[tail] - sorted_score[tail][0], z[tail][0]
        z[tail] = start + distance * (z[tail].mean() - start) / distance.mean()
    event_z = np.empty(len(score))
    event_z[order] = z

    node_indices = np.searchsorted(z, np.append(np.arange(z[0], z[-1], _NODE_SPACING), z[-1]))
    values = np.unique(sorted_score[np.minimum(node_indices, len(z) - 1)])
    first = np.searchsorted(sorted_score, values)
    end = np.searchsorted(sorted_score, values, "right")
    is_tied = z[end - 1] - z[first] > _NODE_SPACING / 5
    values = values.astype(float)
    gap = np.append(sorted_score, values[-1] + (abs(values[-1]) or 1))[end] - values
    nodes = np.r_[values, (values + gap / 3)[is_tied], (values + 2 * gap / 3)[is_tied]]
    node_ranks = np.r_[first, first[is_tied], end[is_tied] - 1]
    nodes, unique_indices = np.unique(nodes, return_index=True)
    return ScoreAxis(nodes, z[node_ranks[unique_indices]], event_z)
