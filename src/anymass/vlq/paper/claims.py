"""Tests of the paper's claims, each as a measured value and the range that the claim implies.

Most claims are qualitative, so the ranges are this project's interpretation of the paper's text.
Metric arrays have the shape (window, replica), as in `anymass.baselines.evaluation`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Literal

import numpy as np

from anymass.arrays import Floats
from anymass.baselines.evaluation import summarize_replicas
from anymass.events.weights import compute_weighted_quantiles
from anymass.json_keys import json_keys
from anymass.stats.roc import Estimate
from anymass.vlq.benchmark import PAPER_FEATURES, TRUE_MASSES
from anymass.vlq.paper.classifiers import (
    ALTERNATE_MASSES,
    CLASSIFIER_NAMES,
    EXAMPLE_WINDOWS,
    HIGH_WINDOW,
    LOW_WINDOW,
    TrainedClassifiers,
)
from anymass.vlq.paper.thresholds import TIGHT_EFFICIENCY, VaryingThresholds

type ClaimVerdict = Literal["confirmed", "not confirmed", "not testable"]

MOMENTUM_FEATURES = "pt_z", "pt_fatjet", "pt_l1", "pt_l2"
_MIN_INTERPOLATED_MASS = 3300
"""Above this true mass, in GeV, the resolution (half the central 68% interval) exceeds 200 GeV."""
NOMINAL_REPLICA = 0
"""The index, on the replica axis, of the value measured without resampling."""


@json_keys("source", "text", "measure", "figure", "claimed", "verdict")
@dataclass(frozen=True)
class Claim:
    """A statement `text` from the part `source` of the paper, and the result of testing it.

    `measure` names the quantity, `figure` is its formatted value, and `claimed` is its range.
    """

    source: str
    text: str
    measure: str
    figure: str
    claimed: str
    verdict: ClaimVerdict


def evaluate_claim(
    source: str,
    text: str,
    measure: str,
    estimate: Estimate,
    low: float = -np.inf,
    high: float = np.inf,
) -> Claim:
    """Test the claim that `estimate` is between `low` and `high`.

    It is confirmed if the value is at least one standard deviation inside the range, not confirmed
    if it is more than two outside, and otherwise not testable.
    """
    if high == np.inf:
        claimed = f"above {low:g}"
    elif low == -np.inf:
        claimed = f"below {high:g}"
    else:
        claimed = f"{low:g} to {high:g}"
    margin = min(estimate.value - low, high - estimate.value)
    verdict: ClaimVerdict = "not testable"
    if margin >= estimate.error:
        verdict = "confirmed"
    elif margin < -2 * estimate.error:
        verdict = "not confirmed"
    return Claim(source, text, measure, str(estimate), claimed, verdict)


def evaluate_all_claims(
    classifiers: TrainedClassifiers,
    thresholds_by_key: dict[str, VaryingThresholds],
    preselection_efficiencies: list[Estimate],
) -> list[Claim]:
    """Test every claim, in the paper's order. There is one efficiency for each true mass."""
    return [
        *_evaluate_figure_1_claims(classifiers),
        *_evaluate_figure_2_claims(classifiers),
        *_evaluate_figure_3_claims(thresholds_by_key),
        *_evaluate_figure_4_claims(thresholds_by_key["mubdt"], preselection_efficiencies),
        *_evaluate_text_claims(classifiers),
    ]


def _compute_kolmogorov_distances(
    classifiers: TrainedClassifiers, features: Sequence[str]
) -> Iterator[Estimate]:
    """Yield the distance between the 1 and 6 TeV windows, for each feature and each class.

    It is max |F₁(x) − F₆(x)| for the weighted distribution functions F, at 41 quantiles x.
    """
    evaluation_set = classifiers.evaluation_set
    regions = [evaluation_set.regions[window] for window in EXAMPLE_WINDOWS]
    signal_rows, _, background_rows, _ = zip(*regions, strict=True)
    for feature in features:
        values = classifiers.test_events.inputs.features[PAPER_FEATURES.index(feature)]
        for low_rows, high_rows in signal_rows, background_rows:
            pooled = values[np.r_[low_rows, high_rows]]
            grid = compute_weighted_quantiles(pooled, np.linspace(0, 1, 41), np.ones(len(pooled)))
            differences = [
                evaluation_set.compute_mean(values[low_rows] <= x, low_rows)
                - evaluation_set.compute_mean(values[high_rows] <= x, high_rows)
                for x in grid
            ]
            yield summarize_replicas(np.abs(differences).max(axis=0))


def _get_aucs(classifiers: TrainedClassifiers) -> dict[str, Floats]:
    return {key: metrics["auc"] for key, metrics in classifiers.metrics.items()}


def _evaluate_figure_1_claims(classifiers: TrainedClassifiers) -> Iterator[Claim]:
    measure = "Kolmogorov distance between 1 and 6 TeV"
    yield evaluate_claim(
        "Fig. 1",
        "The four momenta differ greatly between 1 and 6 TeV.",
        f"The least {measure}",
        min(_compute_kolmogorov_distances(classifiers, MOMENTUM_FEATURES), key=attrgetter("value")),
        low=0.3,
    )
    for name, feature in ("top mass", "m_top"), ("forward-jet count", "n_forward"):
        yield evaluate_claim(
            "Fig. 1",
            f"The {name} hardly changes.",
            f"The larger {measure}",
            max(_compute_kolmogorov_distances(classifiers, [feature]), key=attrgetter("value")),
            high=0.3,
        )


def _evaluate_figure_2_claims(classifiers: TrainedClassifiers) -> Iterator[Claim]:
    auc = _get_aucs(classifiers)
    high_mass_efficiency = {
        key: metrics["efficiency_at_100"][HIGH_WINDOW]
        for key, metrics in classifiers.metrics.items()
    }
    lowest_auc, *_, highest_auc = sorted(
        (auc[key][LOW_WINDOW] for key in ("mubdt", "munn", "pnn", "dedicated")),
        key=itemgetter(NOMINAL_REPLICA),
    )
    yield evaluate_claim(
        "Fig. 2",
        "At 1 TeV all classifiers perform alike.",
        "Highest minus lowest AUC",
        summarize_replicas(highest_auc - lowest_auc),
        high=0.02,
    )
    for key in "mubdt", "munn", "mubdt-plain", "munn-plain":
        yield evaluate_claim(
            "Fig. 2",
            f"At 6 TeV the {CLASSIFIER_NAMES[key]} keeps 1.6 times the pNN's signal.",
            "Ratio at rejection 100",
            summarize_replicas(high_mass_efficiency[key] / high_mass_efficiency["pnn"]),
            low=1.3,
            high=1.9,
        )
    for key in "mubdt", "mubdt-plain":
        yield evaluate_claim(
            "Fig. 2",
            f"There the dedicated BDT is marginally better than the {CLASSIFIER_NAMES[key]}.",
            "Difference in AUC",
            summarize_replicas(auc["dedicated"][HIGH_WINDOW] - auc[key][HIGH_WINDOW]),
            low=0,
            high=0.01,
        )
    yield evaluate_claim(
        "Fig. 2",
        "μNN and μBDT perform alike.",
        "Difference in mean AUC",
        summarize_replicas((auc["munn"] - auc["mubdt"]).mean(axis=0)),
        low=-0.003,
        high=0.003,
    )
    yield evaluate_claim(
        "Fig. 2",
        "The pNN still discriminates well at 6 TeV.",
        "AUC",
        summarize_replicas(auc["pnn"][HIGH_WINDOW]),
        low=0.8,
    )


def _evaluate_figure_3_claims(thresholds_by_key: dict[str, VaryingThresholds]) -> Iterator[Claim]:
    for key, thresholds in thresholds_by_key.items():
        name, tests = CLASSIFIER_NAMES[key], thresholds.run_closure_tests()
        profiles = [test.flatness for test in tests if test.flatness]
        yield Claim(
            "Fig. 3",
            f"Under the {name}'s thresholds the background keeps its shape.",
            "χ² in bins, at 10% and 1%",
            "; ".join(f"{profile.chi2:.0f} in {profile.ndf}" for profile in profiles),
            "passes the closure test",
            "confirmed" if all(test.verdict == "passed" for test in tests) else "not confirmed",
        )
        yield evaluate_claim(
            "Fig. 3",
            f"The peaks keep their shape ({name}).",
            "Change in the central half's share, at 1%",
            thresholds.measure_peak_shape_change(),
            low=-0.1,
            high=0.1,
        )
        yield evaluate_claim(
            "Fig. 3",
            f"The peaks grow in significance ({name}).",
            "Factor on s/√b, at 1%",
            thresholds.measure_significance_gain(),
            low=1,
        )
        yield evaluate_claim(
            "Fig. 3",
            f"Nothing jumps at the bins' edges ({name}).",
            "Efficiency above / below, at 10%",
            thresholds.measure_edge_discontinuity(),
            low=0.9,
            high=1.1,
        )


def _evaluate_figure_4_claims(
    thresholds: VaryingThresholds, preselection_efficiencies: list[Estimate]
) -> Iterator[Claim]:
    maximum = max(preselection_efficiencies, key=attrgetter("value"))
    at_lowest_mass, *_, at_highest_mass = preselection_efficiencies
    for predicate, efficiency in (
        ("is lower at low mass", at_lowest_mass),
        ("falls at high mass", at_highest_mass),
    ):
        ratio = efficiency.value / maximum.value
        error = ratio * np.hypot(efficiency.error / efficiency.value, maximum.error / maximum.value)
        yield evaluate_claim(
            "Fig. 4",
            f"The preselection's efficiency {predicate}.",
            "At that end, over the highest",
            Estimate(ratio, error),
            high=0.9,
        )
    cut_efficiencies = thresholds.compute_signal_efficiencies(TIGHT_EFFICIENCY)
    yield evaluate_claim(
        "Fig. 4",
        "The score cut's efficiency rises with mass.",
        "6 TeV minus 1 TeV, at 1%",
        summarize_replicas(cut_efficiencies[HIGH_WINDOW] - cut_efficiencies[LOW_WINDOW]),
        low=0,
    )


def _evaluate_text_claims(classifiers: TrainedClassifiers) -> Iterator[Claim]:
    auc, masses = _get_aucs(classifiers), np.array(TRUE_MASSES)
    is_interpolated = ~np.isin(masses, ALTERNATE_MASSES) & (masses > _MIN_INTERPOLATED_MASS)
    yield evaluate_claim(
        "Text",
        "Interpolation is no problem where the spacing is about the resolution.",
        "AUC lost between points 400 GeV apart, above 3.3 TeV",
        summarize_replicas((auc["mubdt"] - auc["mubdt-alternate"])[is_interpolated].mean(axis=0)),
        high=0.002,
    )
    balancing_gain, measure = auc["balanced-pnn"] - auc["pnn"], "Difference in AUC"
    yield evaluate_claim(
        "Text",
        "The balanced pNN is better than the pNN at 6 TeV.",
        measure,
        summarize_replicas(balancing_gain[HIGH_WINDOW]),
        low=0,
    )
    yield evaluate_claim(
        "Text",
        "It is worse at 1 TeV.",
        measure,
        summarize_replicas(balancing_gain[LOW_WINDOW]),
        high=0,
    )
    yield evaluate_claim(
        "Text",
        "It is worse in between.",
        f"{measure}, 2 to 4 TeV",
        summarize_replicas(balancing_gain[(masses >= 2000) & (masses <= 4000)].mean(axis=0)),
        high=0,
    )
    for key in "mubdt", "munn":
        yield evaluate_claim(
            "Text",
            f"The mass as an input does not improve the {CLASSIFIER_NAMES[key]} within a bin.",
            "Difference in mean AUC",
            summarize_replicas((auc[key] - auc[f"{key}-plain"]).mean(axis=0)),
            high=0.002,
        )
