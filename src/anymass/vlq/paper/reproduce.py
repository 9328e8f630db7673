"""`anymass vlq reproduce`: the paper's method on the shipped events, and the expected limits."""

from pathlib import Path

import numpy as np
import pandas as pd

from anymass.baselines.comparison import make_metric_series
from anymass.baselines.evaluation import summarize_replicas
from anymass.decorrelation.fit import fit_conditional_cdf
from anymass.events.histograms import fill_normalized_histogram
from anymass.inference.mass_scan import MassScan
from anymass.progress import Progress
from anymass.report.page import write_page
from anymass.report.results import HistogramPair
from anymass.stats.closure import EFFICIENCIES
from anymass.stats.roc import Estimate
from anymass.vlq import shipped
from anymass.vlq.benchmark import EXTENDED_FEATURES, PAPER_FEATURES
from anymass.vlq.paper.claims import MOMENTUM_FEATURES, NOMINAL_REPLICA, evaluate_all_claims
from anymass.vlq.paper.classifiers import CLASSIFIER_NAMES, EXAMPLE_WINDOWS, TrainedClassifiers
from anymass.vlq.paper.figures import PAPER_FIGURES
from anymass.vlq.paper.reach import compute_reach, make_mass_scan
from anymass.vlq.paper.results import Performance, Reproduction
from anymass.vlq.paper.samples import load_event_table, to_events
from anymass.vlq.paper.thresholds import VaryingThresholds

_BIN_EDGES_BY_FEATURE = {
    **dict.fromkeys(MOMENTUM_FEATURES, np.geomspace(25, 4000, 36)),
    "m_top": np.linspace(80, 500, 36),
    "dphi_z_l3": np.linspace(0, np.pi, 36),
    "n_forward": np.arange(-0.5, 5),
}


def reproduce_paper(output_directory: Path, progress: Progress) -> Reproduction:
    """Train and evaluate every classifier, and write reproduce.html, reproduce.json and plots/."""
    table = load_event_table()
    classifiers = TrainedClassifiers(table, progress)
    thresholds_by_key = {key: VaryingThresholds(classifiers, key) for key in ("mubdt", "munn")}
    preselection = _compute_preselection_efficiencies()
    total_efficiencies = [
        _compute_total_efficiencies(thresholds_by_key["mubdt"], efficiency, preselection)
        for efficiency in EFFICIENCIES
    ]
    result = Reproduction(
        claims=evaluate_all_claims(classifiers, thresholds_by_key, preselection),
        test_events=len(classifiers.test_events),
        inclusive_effective_events=classifiers.samples.inclusive_effective_count,
        classifiers={key: _summarize_performance(classifiers, key) for key in CLASSIFIER_NAMES},
        features={
            name: [_fill_feature_pair(classifiers, name, index) for index in EXAMPLE_WINDOWS]
            for name in _BIN_EDGES_BY_FEATURE
        },
        spectra={
            key: [thresholds.fill_spectra(efficiency) for efficiency in (1, *EFFICIENCIES)]
            for key, thresholds in thresholds_by_key.items()
        },
        efficiencies=[preselection, *total_efficiencies],
        reach=compute_reach(_build_mass_scan(classifiers, table), progress),
    )
    write_page(
        "reproduce",
        result,
        PAPER_FIGURES,
        output_directory,
        progress,
        template_package="anymass.vlq.paper",
    )
    return result


def _compute_preselection_efficiencies() -> list[Estimate]:
    """Return Σw ± √Σw² for each true mass; the shipped weights sum to the efficiency."""
    return [
        Estimate(float(weight.sum()), float(np.linalg.norm(weight)))
        for _, weight in shipped.load("signal").groupby("m_true").weight
    ]


def _compute_total_efficiencies(
    thresholds: VaryingThresholds, background_efficiency: float, preselection: list[Estimate]
) -> list[Estimate]:
    """Return the signal efficiency of the preselection and one flat cut, for each true mass."""
    cut_efficiencies = thresholds.compute_signal_efficiencies(background_efficiency)
    return [
        summarize_replicas(replicas * preselection_efficiency.value)
        for replicas, preselection_efficiency in zip(cut_efficiencies, preselection, strict=True)
    ]


def _summarize_performance(classifiers: TrainedClassifiers, key: str) -> Performance:
    evaluation_set, events, curves = (
        classifiers.evaluation_set,
        classifiers.get_test_events(key),
        [],
    )
    for index in EXAMPLE_WINDOWS:
        signal_rows, _, background_rows, _ = evaluation_set.regions[index]
        score = classifiers.compute_score(key, events, evaluation_set.windows[index].mass)
        signal, background = evaluation_set.compute_curve(score, signal_rows, background_rows)
        curves.append((signal[:, NOMINAL_REPLICA], background[:, NOMINAL_REPLICA]))
    baseline = classifiers.metrics["mubdt"]
    # The new axis is that of the repeated trainings, of which there is one.
    series_by_metric = {
        name: make_metric_series(name, values[np.newaxis], baseline[name][np.newaxis])
        for name, values in classifiers.metrics[key].items()
    }
    return Performance(CLASSIFIER_NAMES[key], series_by_metric, curves)


def _fill_feature_pair(
    classifiers: TrainedClassifiers, name: str, window_index: int
) -> HistogramPair:
    """Return the normalized distributions of the feature `name` in one mass window."""
    events, edges = classifiers.test_events, _BIN_EDGES_BY_FEATURE[name]
    values = events.inputs.features[PAPER_FEATURES.index(name)]
    signal_rows, _, background_rows, _ = classifiers.evaluation_set.regions[window_index]
    signal, background = (
        fill_normalized_histogram(values[rows], events.weight[rows], edges)
        for rows in (signal_rows, background_rows)
    )
    return HistogramPair(signal, background)


def _build_mass_scan(classifiers: TrainedClassifiers, table: pd.DataFrame) -> MassScan:
    """Return a search on all events, including the training set: the scores are out-of-fold."""
    events = to_events(table, EXTENDED_FEATURES)
    logit, is_background = classifiers.compute_score("anymass-extended", events), ~events.is_signal
    mass, weight = events.mass[is_background], events.weight[is_background]
    flat_score = fit_conditional_cdf(logit[is_background], mass, weight)(logit, events.mass)
    return make_mass_scan(events, flat_score)
