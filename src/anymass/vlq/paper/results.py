"""Every number on the page of `anymass vlq reproduce`."""

from dataclasses import dataclass

from anymass.arrays import Floats
from anymass.baselines.comparison import MetricSeries
from anymass.json_keys import json_keys
from anymass.report.results import HistogramPair
from anymass.stats.roc import Estimate
from anymass.vlq.paper.claims import Claim
from anymass.vlq.paper.reach import Reach
from anymass.vlq.paper.thresholds import Spectra


@json_keys("name", "figures", "curves")
@dataclass(frozen=True, eq=False)
class Performance:
    """One classifier's metrics by name in `figures`, with their differences from the μBDT.

    `curves` are the ROC curves at 1 and 6 TeV, each as signal and background efficiencies.
    """

    name: str
    figures: dict[str, MetricSeries]
    curves: list[tuple[Floats, Floats]]


@json_keys(
    "claims",
    "test_events",
    "inclusive_effective_events",
    "classifiers",
    "features",
    "spectra",
    "efficiencies",
    "reach",
)
@dataclass(frozen=True, eq=False)
class Reproduction:
    """The contents of reproduce.json.

    `features` has each feature's distributions at 1 and 6 TeV. The entries of `spectra` and of
    `efficiencies` are for no cut, the 10% cut and the 1% cut; the latter are the signal
    efficiencies of the μBDT at each true mass, including the preselection.
    """

    claims: list[Claim]
    test_events: int
    inclusive_effective_events: float
    classifiers: dict[str, Performance]
    features: dict[str, list[HistogramPair]]
    spectra: dict[str, list[Spectra]]
    efficiencies: list[list[Estimate]]
    reach: list[Reach]
