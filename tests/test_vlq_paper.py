"""The reproduction of the paper: its samples, its verdicts, its plots and its command."""

import json

import numpy as np
import pytest
from commands import run_successfully
from drawn_series import assert_shows_pair, create_axes, read_series
from numpy.testing import assert_allclose

from anymass.baselines.comparison import MetricSeries
from anymass.events.histograms import Histogram
from anymass.report.results import HistogramPair
from anymass.stats.roc import Estimate
from anymass.vlq.benchmark import MASS_EDGES, PAPER_FEATURES, TRUE_MASSES
from anymass.vlq.paper import plots
from anymass.vlq.paper.claims import evaluate_claim
from anymass.vlq.paper.classifiers import CLASSIFIER_NAMES
from anymass.vlq.paper.reach import Reach
from anymass.vlq.paper.results import Performance, Reproduction
from anymass.vlq.paper.samples import PaperSamples, load_event_table
from anymass.vlq.paper.thresholds import Spectra


@pytest.fixture(scope="module")
def random_reproduction():
    """A result in which every series differs from every other. The real one takes minutes."""
    rng = np.random.default_rng(0)

    def make_histogram():
        return Histogram(np.arange(1.0, 7), rng.uniform(1, 2, 5), np.full(5, 0.1))

    def make_estimates():
        return [Estimate(value, 0.01) for value in rng.random(len(TRUE_MASSES))]

    def make_performance(name):
        series = MetricSeries(make_estimates(), Estimate(1, 0), make_estimates(), Estimate(1, 0))
        curves = [tuple(np.sort(rng.uniform(0.01, 1, (2, 9)))) for _ in range(2)]
        return Performance(name, {"rejection_at_70": series}, curves)

    return Reproduction(
        claims=[],
        test_events=1,
        inclusive_effective_events=1,
        classifiers={key: make_performance(name) for key, name in CLASSIFIER_NAMES.items()},
        features={
            name: [HistogramPair(make_histogram(), make_histogram()) for _ in range(2)]
            for name in PAPER_FEATURES
        },
        spectra={"mubdt": [Spectra(make_histogram(), [make_histogram()]) for _ in range(3)]},
        efficiencies=[make_estimates() for _ in range(3)],
        reach=[Reach(mass, tuple(np.sort(rng.random(5))), 2, 3) for mass in TRUE_MASSES],
    )


def test_the_samples_have_the_papers_sizes_and_no_test_event():
    samples = PaperSamples(load_event_table())
    binned = samples.binned.make_training_set(samples.events)
    inclusive = samples.make_inclusive_set()
    group = 2 * np.digitize(binned.events.mass, MASS_EDGES[1:-1]) + binned.events.is_signal
    assert np.bincount(group[~binned.is_validation]).tolist() == [5000] * 56
    assert np.bincount(group[binned.is_validation]).tolist() == [3500] * 56
    background_counts = np.bincount(inclusive.is_validation[~inclusive.events.is_signal])
    assert background_counts.tolist() == [140_000, 96_000]
    test_ids = samples.events.event_id[samples.test]
    for training_set in binned, inclusive, samples.make_balanced_set():
        ids, is_validation = training_set.events.event_id, training_set.is_validation
        assert not np.isin(ids, test_ids).any()
        assert not np.isin(ids[is_validation], ids[~is_validation]).any()


@pytest.mark.parametrize(
    ("value", "verdict"),
    [(1.5, "confirmed"), (1.35, "not testable"), (2, "not testable"), (2.2, "not confirmed")],
)
def test_a_verdict_needs_a_margin_of_standard_deviations(value, verdict):
    assert evaluate_claim("", "", "", Estimate(value, 0.1), 1.3, 1.9).verdict == verdict


@pytest.mark.parametrize("name", [name for name in dir(plots) if name.startswith("plot_")])
def test_a_plot_draws_on_the_given_axes(random_reproduction, name):
    ax, arguments = create_axes(), ["pt_z"] if name == "plot_feature" else []
    assert getattr(plots, name)(random_reproduction, *arguments, ax=ax) is ax
    assert ax.has_data()


def test_the_plots_tell_signal_from_background(random_reproduction):
    result = random_reproduction
    ax = plots.plot_feature(result, "m_top", ax=create_axes())
    for pair, label_suffix in zip(result.features["m_top"], (", 1 TeV", ", 6 TeV"), strict=True):
        assert_shows_pair(ax, pair, label_suffix)

    curve = read_series(plots.plot_roc(result, 6000, ax=create_axes()), "pNN")
    _, (signal_efficiency, background_efficiency) = result.classifiers["pnn"].curves
    assert_allclose(curve.x, signal_efficiency)
    assert_allclose(curve.y, 1 / background_efficiency)

    ax, (uncut, *_) = plots.plot_spectrum(result, ax=create_axes()), result.spectra["mubdt"]
    assert_allclose(read_series(ax, "No cut").y, uncut.background.value)
    uncut_peak, *_ = (patch for patch in ax.patches if patch.get_linestyle() == "--")
    assert_allclose(uncut_peak.get_data().values, uncut.peaks[0].value)


@pytest.mark.tools
def test_the_command_writes_every_figure_and_the_gain_of_the_extended_features(tmp_path):
    run_successfully(tmp_path, "vlq", "reproduce", "-o", "paper")
    result = json.loads((tmp_path / "paper/reproduce.json").read_text(encoding="utf-8"))
    gain = result["classifiers"]["anymass-extended"]["figures"]["rejection_at_70"]["difference"]
    assert gain["value"] > 2
    assert len(list(tmp_path.glob("paper/plots/*.pdf"))) == 6
    for point in result["reach"]:
        _, _, median, _, _ = point["after"]
        assert median < 1.01 * point["before"], point["mass"]
