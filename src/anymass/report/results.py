"""The contents of results.json (`RunMetrics`) and flatten.json (`FlattenMetrics`).

The pages and plots of `run` and `flatten` show only numbers from these classes.
"""

from dataclasses import dataclass
from typing import Any

from anymass.events.histograms import Histogram
from anymass.json_keys import json_keys
from anymass.stats.closure import ClosureResult
from anymass.stats.roc import Estimate
from anymass.stats.windows import WindowPerformance


@json_keys(
    "name",
    "kind",
    "files",
    "events",
    "without_mass",
    "zero_weight",
    "negative_weight",
    "total_yield",
    "effective",
    "effective_local",
)
@dataclass(frozen=True)
class SampleSummary:
    """The file and event counts of one simulated sample, after the preselection.

    `total_yield` (Σw), `effective` ((Σw)²/Σw²) and `effective_local` count only events with a mass.
    For `effective_local`, each weight w is first divided by the mean weight at its mass.
    """

    name: str
    kind: str
    files: int
    events: int
    without_mass: int
    zero_weight: int
    negative_weight: int
    total_yield: Estimate
    effective: float
    effective_local: float


@json_keys("signal", "background")
@dataclass(frozen=True, eq=False)
class HistogramPair:
    """One distribution for each class, with the same bin edges."""

    signal: Histogram
    background: Histogram


@json_keys("before", "after", "effective_signal", "effective_background", "auc_of_mass")
@dataclass(frozen=True, eq=False)
class Balancing:
    """Each class's normalized mass distribution `before` and `after` the training reweighting.

    The effective event counts and `auc_of_mass`, the AUC of the mass as the only discriminant,
    use the training weights. An AUC of 0.5 means that the classes are balanced.
    """

    before: HistogramPair
    after: HistogramPair
    effective_signal: float
    effective_background: float
    auc_of_mass: float


@json_keys("name", "divided_by_mass", "missing", "auc_loss_low", "auc_loss_high", "low", "high")
@dataclass(frozen=True, eq=False)
class FeatureSummary:
    """A feature's distributions and permutation importance in the `low` and `high` mass range.

    `missing` is the number of events without a value. `auc_loss_low` and `auc_loss_high` are the
    decreases in AUC when the feature is shuffled.
    """

    name: str
    divided_by_mass: bool
    missing: int
    auc_loss_low: float
    auc_loss_high: float
    low: HistogramPair
    high: HistogramPair


@json_keys("low_mass_below", "high_mass_above", "ranked")
@dataclass(frozen=True, eq=False)
class FeatureRanking:
    """The features in descending order of importance, and the bounds of the two mass ranges.

    Each range holds a third of the training weight.
    """

    low_mass_below: float
    high_mass_above: float
    ranked: list[FeatureSummary]


@json_keys("training", "held_out", "flat_score", "training_auc", "held_out_auc")
@dataclass(frozen=True, eq=False)
class Separation:
    """The score distributions and AUCs under the training weights, for an overtraining check.

    `training` scores each event with a model that was trained on it, and `held_out` with the model
    that was not. `flat_score` is the held-out score after decorrelation from the mass.
    """

    training: HistogramPair
    held_out: HistogramPair
    flat_score: HistogramPair
    training_auc: Estimate
    held_out_auc: Estimate


@json_keys(
    "background_efficiency",
    "signal_efficiency",
    "after_flat_cut",
    "after_fixed_cut",
    "fixed_cut_closure",
)
@dataclass(frozen=True, eq=False)
class CutSummary:
    """The mass spectra after a flat cut, and after a fixed cut with the same mean efficiency.

    A fixed cut is one score threshold for all masses. `after_fixed_cut` is of the background.
    """

    background_efficiency: float
    signal_efficiency: Estimate
    after_flat_cut: HistogramPair
    after_fixed_cut: Histogram
    fixed_cut_closure: ClosureResult


@json_keys("trees_per_fold", "tree_share", "smallest_efficiency", "effective_background_events")
@dataclass(frozen=True, eq=False)
class ModelSummary:
    """The size of the trained model, and the tightest cut that its background sample supports.

    `tree_share` is the weight of the trees in the logit; the network has the remainder.
    """

    trees_per_fold: list[int]
    tree_share: float
    smallest_efficiency: float
    effective_background_events: float


@json_keys(
    "anymass_version",
    "closure",
    "notes",
    "config",
    "samples",
    "balancing",
    "features",
    "separation",
    "spectrum",
    "cuts",
    "by_mass",
    "by_true_mass",
    model="model_summary",
)
@dataclass(frozen=True, eq=False)
class RunMetrics:
    """The evaluation of a trained model on its simulated samples.

    `spectrum` is the mass spectrum before any cut. In `by_mass` and `by_true_mass`, each window's
    signal efficiencies are in the order of `cuts`.
    """

    anymass_version: str
    closure: list[ClosureResult]
    notes: list[str]
    config: dict[str, Any]
    model_summary: ModelSummary
    samples: list[SampleSummary]
    balancing: Balancing
    features: FeatureRanking
    separation: Separation
    spectrum: HistogramPair
    cuts: list[CutSummary]
    by_mass: list[WindowPerformance]
    by_true_mass: list[WindowPerformance]


@json_keys("score", "mass", "closure", "fixed", "smallest_efficiency", "notes")
@dataclass(frozen=True, eq=False)
class FlattenMetrics:
    """The closure tests of the flat cuts on `score`, and of `fixed` thresholds for comparison."""

    score: str
    mass: str
    closure: list[ClosureResult]
    fixed: list[ClosureResult]
    smallest_efficiency: float
    notes: list[str]
