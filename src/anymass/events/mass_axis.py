"""A mass coordinate whose resolution follows the density of the background sample."""

from dataclasses import dataclass

import numpy as np

from anymass.arrays import Floats

_NODE_COUNT = 256
_RANK_WEIGHT = 0.75
_MAX_TRIMMED_EVENTS = 5


@dataclass(frozen=True, eq=False)
class MassAxis:
    """Ascending mass `nodes`, and two coordinates of each node that run from 0 to 1.

    position = 0.75·R(m) + 0.25·ln(m / m_min) / ln(m_max / m_min), where R is the unweighted
    empirical CDF of the background mass. R gives fine resolution where there are many events, and
    the logarithm keeps some resolution in a sparse tail.

    `zoomed` is the mean of `position` and the empirical CDF of the signal mass, so it also resolves
    the signal's peaks.
    """

    nodes: Floats
    position: Floats
    zoomed: Floats


def make_mass_axis(background_mass: Floats, signal_mass: Floats | None = None) -> MassAxis:
    """Return the axis over the range of `background_mass`.

    If any mass is not positive, a linear term replaces the logarithm. Without `signal_mass`,
    `zoomed` equals `position`.
    """
    sorted_mass = np.sort(background_mass).astype(float)
    # The outermost events would extend the axis over a range that they cannot constrain.
    trimmed_count = min(_MAX_TRIMMED_EVENTS, len(sorted_mass) // 100)
    sorted_mass = sorted_mass[trimmed_count : len(sorted_mass) - trimmed_count]
    min_mass, max_mass = sorted_mass[0], sorted_mass[-1]
    if min_mass == max_mass:
        position = np.array([0.0, 1.0])
        return MassAxis(np.array([min_mass, np.nextafter(min_mass, np.inf)]), position, position)
    distance = np.log(sorted_mass / min_mass) if min_mass > 0 else sorted_mass - min_mass
    rank = np.linspace(0, 1, len(sorted_mass))
    position = _RANK_WEIGHT * rank + (1 - _RANK_WEIGHT) * distance / distance[-1]

    zoomed, node_count = position, _NODE_COUNT
    if signal_mass is not None:
        signal_rank = np.searchsorted(np.sort(signal_mass), sorted_mass)
        signal_rank -= signal_rank[0]
        zoomed = position + signal_rank / max(signal_rank[-1], 1)
        zoomed, node_count = zoomed / zoomed[-1], 3 * _NODE_COUNT // 2
    nodes = np.unique(np.interp(np.linspace(0, 1, node_count), zoomed, sorted_mass))
    return MassAxis(
        nodes, np.interp(nodes, sorted_mass, position), np.interp(nodes, sorted_mass, zoomed)
    )


def compute_log_coordinate(mass: Floats, low: float, high: float) -> Floats:
    """Return the logarithm of `mass`, scaled so that the range `low` to `high` is [−1, 1].

    For a range that starts near or below 0, the mass is offset first.
    """
    offset = max(float(low), (float(high) - float(low)) / 30)
    distance = np.clip(mass, low, high).astype(float) - float(low)
    return 2 * np.log1p(distance / offset) / np.log1p((float(high) - float(low)) / offset) - 1
