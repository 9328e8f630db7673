"""The background's F(score | mass) as a table, which defines the flat score and every threshold."""

from dataclasses import dataclass

import numpy as np

from anymass.arrays import Floats
from anymass.errors import InputError, warn_caller
from anymass.model import kernels
from anymass.model.array_checks import require_array, require_condition

MIN_PASSING_EVENTS = 25
"""The effective background events that must pass a cut for its threshold to be reliable."""

_MAX_RELATIVE_TIED_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class ConditionalCDF:
    """`table[i, j]` is P(background logit < `logit[j]` | `mass[i]`).

    The function is bilinear between the nodes and constant outside them. Each row of
    `local_ranges` describes a term that follows local structure of the training background: its
    lowest mass, its highest mass, and the structure's size in the normal quantile of the score.
    """

    mass: Floats
    logit: Floats
    table: Floats
    local_ranges: Floats

    def __post_init__(self) -> None:
        for name, nodes in (("mass", self.mass), ("logit", self.logit)):
            require_array(name, nodes, np.float64, None)
            require_condition(
                len(nodes) >= 2 and (np.diff(nodes) > 0).all(),
                f"{name} must have at least 2 strictly ascending nodes",
            )
        require_array("local_ranges", self.local_ranges, np.float64, None, 3)
        low, high, _ = self.local_ranges.T
        require_condition((low < high).all(), "a local range is empty")
        require_array("table", self.table, np.float64, len(self.mass), len(self.logit))
        require_condition(
            self.table.min() >= 0 and self.table.max() <= 1 and (np.diff(self.table) >= 0).all(),
            "table is not a distribution function: each row must ascend within [0, 1]",
        )

    def __call__(self, logit: Floats, mass: Floats) -> Floats:
        """Return the flat score F(`logit` | `mass`) of each event."""
        flat_score = np.empty(len(logit))
        mass, logit = np.array(mass, float), np.array(logit, float)
        kernels.interpolate_bilinear(self.mass, self.logit, self.table, mass, logit, flat_score)
        return flat_score

    def compute_quantile(self, level: float, mass: Floats) -> Floats:
        """Return, at each `mass`, the logit above which the flat score exceeds `level`."""
        low_index = np.zeros(len(mass), int)
        high_index = np.full(len(mass), len(self.logit) - 1)
        for _ in range(len(self.logit).bit_length()):
            middle_index = (low_index + high_index + 1) // 2
            is_above = self(self.logit[middle_index], mass) > level
            low_index = np.where(is_above, low_index, middle_index)
            high_index = np.where(is_above, middle_index, high_index)
        low, high = self.logit[low_index], self.logit[high_index]
        low_level, high_level = self(low, mass), self(high, mass)
        with np.errstate(invalid="ignore"):
            return low + (high - low) * (level - low_level) / (high_level - low_level)


@dataclass(frozen=True, eq=False)
class CutSupport:
    """The cut efficiencies that the background sample supports, from its out-of-fold flat scores.

    `smallest_efficiency` is the efficiency at and above which `MIN_PASSING_EVENTS` effective events
    pass, or 1 if there is none. For each target `efficiency`, `kept` is the fraction of the
    background that passes, and `tied` the fraction that shares the threshold's score at fixed mass.
    """

    smallest_efficiency: float
    effective_events: float
    efficiency: Floats
    kept: Floats
    tied: Floats

    def __post_init__(self) -> None:
        require_condition(
            0 < self.smallest_efficiency <= 1,
            f"smallest_efficiency is {self.smallest_efficiency}; it must be between 0 and 1",
        )
        require_array("efficiency", self.efficiency, np.float64, None)
        require_array("kept", self.kept, np.float64, len(self.efficiency))
        require_array("tied", self.tied, np.float64, len(self.efficiency))
        require_condition(len(self.efficiency), "the efficiency array is empty")

    def describe_ties(self, efficiency: float) -> str | None:
        """Return a message if tied scores can move the cut far from the target `efficiency`."""
        achieved_efficiency = np.interp(efficiency, self.efficiency, self.kept)
        tied_fraction = np.interp(efficiency, self.efficiency, self.tied)
        if tied_fraction < _MAX_RELATIVE_TIED_FRACTION * efficiency:
            return None
        return (
            f"The cut for a background efficiency of {efficiency:g} falls on a tie: at a given "
            f"mass, a fraction of about {tied_fraction:.2g} of the background has the same score, "
            f"and passes or fails together. The cut keeps {achieved_efficiency:.2g} overall, "
            "and its efficiency may vary discontinuously with the mass."
        )

    def validate_efficiency(self, efficiency: float) -> None:
        """Raise an `InputError` if the sample cannot support `efficiency`, and warn about ties."""
        if not 0 < efficiency < 1:
            raise InputError(
                f"background_efficiency is {efficiency}; it must be a fraction between 0 and 1, "
                "such as 0.01 for 1%."
            )
        tie_message = self.describe_ties(efficiency)
        if efficiency < self.smallest_efficiency:
            remedy = (
                "The smallest efficiency that this sample supports is "
                f"{self.smallest_efficiency:g}."
                if self.smallest_efficiency < 1
                else "This sample supports no cut."
            )
            raise InputError(
                f"Fewer than {MIN_PASSING_EVENTS} effective background events pass at a "
                f"background_efficiency of {efficiency:g} or just above it, of "
                f"{self.effective_events:,.0f} in total. {remedy} {tie_message or ''}".rstrip()
            )
        if tie_message:
            warn_caller(tie_message)
