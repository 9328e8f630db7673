"""The deviation of a cut's passing weight from that of a perfect cut, in windows of mass bins.

A perfect cut passes each event independently with one probability ε. The passing weight x of a
window with event weights w then has the cumulant generating function

    K(t) = Σ ln(1 − ε + ε exp(t w)).

The deviation is the signed root of the likelihood ratio in the exponentially tilted family,

    r = sign(t̂) √(2 (t̂ x − K(t̂))),    K′(t̂) = x,

so that Φ(r) is the leading term of the saddlepoint approximation to the distribution of x
(Lugannani and Rice, Adv. Appl. Prob. 12 (1980) 475). For equal weights, r² is the binomial
likelihood-ratio statistic. For many events, r tends to (x − ε Σw) / σ. Unlike that ratio, r stays
close to a standard normal variable when one high-weight event passes.
"""

import numpy as np
from scipy.special import expit, logit

from anymass.arrays import Floats, Ints

_TILT_GRID = np.concatenate([-np.geomspace(30, 1e-4, 90), [0], np.geomspace(1e-4, 30, 90)])
"""The values of t at which K′(t) and r are tabulated."""


class PerfectCut:
    """The distribution of the passing weights for a cut that keeps `efficiency` of every bin.

    `bin_index` and `weight` have shape (events,), and the weights must be of order 1. `windows`
    holds the (first bin, end bin) of each window, starting with the single bins in order.
    """

    def __init__(self, bin_index: Ints, weight: Floats, efficiency: float) -> None:
        self.efficiency = efficiency
        self.bin_count = bin_count = int(bin_index.max()) + 1
        # Events of one bin whose weights agree within about 10% form a group, so that the cost of
        # the tables and the toys does not grow with the number of events.
        weight_level = np.round(np.arcsinh(weight / 0.1) / 0.1).astype(int)
        group_keys, group_index = np.unique(
            (weight_level - weight_level.min()) * bin_count + bin_index, return_inverse=True
        )
        self._group_size = np.bincount(group_index)
        self._group_weight = np.bincount(group_index, weight) / self._group_size
        self._group_bin = group_keys % bin_count

        # Windows have one to four bins, and also 8, 16 or 32 if that is at most a fifth of all.
        widths = [1, 2, 3, 4, *(width for width in (8, 16, 32) if width <= bin_count / 5)]
        self.windows = [
            (first, first + width) for width in widths for first in range(bin_count - width + 1)
        ]
        self._bin_in_window = np.array(
            [[first <= index < end for first, end in self.windows] for index in range(bin_count)],
            float,
        )
        tilts = _TILT_GRID[:, None]
        log_odds = tilts * self._group_weight + logit(efficiency)
        event_cumulant = np.logaddexp(0, log_odds) + np.log1p(-efficiency)
        cumulant = self._sum_by_window(self._group_size * event_cumulant)
        self._passing_table = self._sum_by_window(
            self._group_size * self._group_weight * expit(log_odds)
        )
        log_ratio = np.maximum(tilts * self._passing_table - cumulant, 0)
        self._deviation_table = np.sign(tilts) * np.sqrt(2 * log_ratio)

    def _sum_by_window(self, group_values: Floats) -> Floats:
        """Sum an array of shape (tilts, groups) into one of shape (tilts, windows)."""
        group_in_bin = self._group_bin[:, None] == np.arange(self.bin_count)
        return group_values @ group_in_bin @ self._bin_in_window

    def generate_toys(self, toy_count: int, rng: np.random.Generator) -> Floats:
        """Sample the passing weight in each bin, with shape (`toy_count`, bins)."""
        passing = np.zeros((toy_count, self.bin_count))
        for size, weight, bin_index in zip(
            self._group_size, self._group_weight, self._group_bin, strict=True
        ):
            passing[:, bin_index] += weight * rng.binomial(size, self.efficiency, toy_count)
        return passing

    def compute_deviations(self, passing: Floats) -> Floats:
        """Return r, with shape (cuts, windows), for `passing` weights of shape (cuts, bins)."""
        window_sums = (passing @ self._bin_in_window).T
        tables = zip(window_sums, self._passing_table.T, self._deviation_table.T, strict=True)
        return np.array([np.interp(sums, grid, deviation) for sums, grid, deviation in tables]).T
