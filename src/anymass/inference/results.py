"""The results of a search."""

from dataclasses import dataclass

from anymass.arrays import Floats
from anymass.inference.bump_hunter import Excess
from anymass.inference.control_checks import ControlCheck
from anymass.inference.goodness_of_fit import GoodnessOfFit
from anymass.inference.hypothesis_tests import Discovery, Limit
from anymass.inference.signal_grid import MassGap
from anymass.json_keys import json_keys
from anymass.likelihood.background import BackgroundMode
from anymass.likelihood.binned import Likelihood
from anymass.likelihood.binning import Binning


@json_keys("low", "high", "edges", "signal", "background", "relative_error", "observed")
@dataclass(frozen=True, eq=False)
class Category:
    """The pre-fit yields of the events with `low` < flat score ≤ `high`, between mass `edges`.

    `relative_error` is the background's independent uncertainty in each bin. `observed` is None
    while blind.
    """

    low: float
    high: float
    edges: Floats
    signal: Floats
    background: Floats
    relative_error: Floats
    observed: Floats | None


@json_keys(
    "mass", "cross_section", "limit", "discovery", "categories", "name", "simulated", "converged"
)
@dataclass(frozen=True, eq=False)
class MassPointResult:
    """The limit, the significance and the yields of one signal hypothesis.

    A signal that is not `simulated` is interpolated, and has an empty `name`.
    """

    mass: float
    cross_section: float | None
    limit: Limit
    discovery: Discovery
    categories: list[Category]
    name: str
    simulated: bool
    converged: bool


@json_keys("excess", "edges", "flat_score_above", "observed", "background")
@dataclass(frozen=True, eq=False)
class BumpScanResult:
    """The bump scan's largest `excess`, and the data and the fitted background after its cut."""

    excess: Excess
    edges: Floats
    flat_score_above: float
    observed: Floats
    background: Floats


@json_keys(
    "blind",
    "background",
    "checks",
    "points",
    "left_out",
    "scan",
    "gaps",
    "goodness_of_fit",
    "global_p_value",
    "global_significance",
    "outside_data_events",
    "notes",
)
@dataclass(frozen=True, eq=False)
class MassScanResult:
    """The results of a search. While `blind`, none depends on data with a flat score above 0.5.

    `left_out` holds the reason for each mass that could not be analyzed. The global p-value and
    significance are those of the most significant point, and None if the goodness of fit fails.
    """

    blind: bool
    background: BackgroundMode
    checks: list[ControlCheck]
    points: list[MassPointResult]
    left_out: list[str]
    scan: BumpScanResult | None
    gaps: list[MassGap]
    goodness_of_fit: GoodnessOfFit | None
    global_p_value: float | None
    global_significance: float | None
    outside_data_events: int
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Workspace:
    """The likelihood of one signal, for export. If `blind`, `counts` is the expected background.

    `max_strength` is an upper bound on the signal strength that is well above all its limits.
    """

    mass: float
    binning: Binning
    likelihood: Likelihood
    counts: Floats
    blind: bool
    max_strength: float
