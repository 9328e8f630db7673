"""The plot functions: the data behind each label and colour, and the handling of `ax`."""

import re
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from drawn_series import (
    BACKGROUND_BLUE,
    SIGNAL_RED,
    assert_shows_pair,
    create_axes,
    read_series,
)
from example_analysis import CONFIG, make_tables, write_analysis
from matplotlib import pyplot
from numpy.testing import assert_allclose

import anymass
from anymass import InputError
from anymass.inference.signal_grid import MassGap
from anymass.report import figures, plots

DOCS_PAGE = Path(__file__).parents[1] / "docs/plots.md"
PLOT_NAMES = [name for name in plots.__all__ if name.startswith("plot_")]


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def config_path(tmp_path_factory):
    config_path = write_analysis(tmp_path_factory.mktemp("analysis"))
    config_path.write_text(CONFIG + "search: {background: simulation, masses: [1500, 1550, 1600]}")
    return config_path


@pytest.fixture(scope="module")
def run_result(config_path):
    return anymass.run(config_path)


@pytest.fixture(scope="module")
def search_result(config_path, run_result):
    return anymass.search(config_path, model=run_result.model, unblind=True)


@pytest.fixture(scope="module")
def compare_result(config_path):
    return anymass.compare(config_path, methods=["cuts"])


def call_plot(name, request, **options):
    """Call the plot function `name` on the result of its command."""
    plot = getattr(plots, name)
    module_name = plot.__module__.removeprefix("anymass.report.plots.")
    command = module_name if module_name in ("search", "compare") else "run"
    arguments = ["pt_1"] if name == "plot_feature" else []
    return plot(request.getfixturevalue(f"{command}_result"), *arguments, **options)


def compute_mean(series):
    return np.average(series.x, weights=series.y)


@pytest.mark.parametrize("name", PLOT_NAMES)
def test_a_plot_draws_only_on_the_given_axes(name, request):
    figure, (ax, current_ax) = pyplot.subplots(1, 2)
    assert pyplot.gca() is current_ax
    assert call_plot(name, request, ax=ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel()
    assert not current_ax.has_data()
    assert not figure.legends
    assert pyplot.get_fignums() == [figure.number]


@pytest.mark.parametrize("name", PLOT_NAMES)
def test_without_axes_a_plot_creates_a_pyplot_figure_and_keeps_the_style(name, request):
    existing_ax = pyplot.gca()
    style = dict(matplotlib.rcParams)
    ax = call_plot(name, request)
    assert ax.has_data()
    # A notebook displays the figures that pyplot tracks.
    assert pyplot.get_fignums() == [existing_ax.figure.number, ax.figure.number]
    assert dict(matplotlib.rcParams) == style


def test_the_unbalanced_mass_distributions_are_those_of_the_samples(run_result):
    ax, tables = plots.plot_balancing(run_result, balanced=False), make_tables()
    assert_shows_pair(ax, run_result.balancing.before)
    for name in "signal", "background":
        table, edges = tables[name], run_result.balancing.before.signal.edges
        expected, _ = np.histogram(table.mass, edges, weights=table.weight / table.weight.sum())
        # An event on an edge can change bin when its mass is rounded to float32.
        assert_allclose(read_series(ax, name.title()).y, expected, atol=2e-3)


def test_the_balanced_mass_distributions(run_result):
    assert_shows_pair(plots.plot_balancing(run_result), run_result.balancing.after)


def test_a_feature_is_drawn_for_each_class_and_mass_range(run_result):
    ranking = run_result.features
    for feature in ranking.ranked:
        ax = plots.plot_feature(run_result, feature.name)
        assert_shows_pair(ax, feature.low, f", mass ≤ {ranking.low_mass_below:.4g}")
        assert_shows_pair(ax, feature.high, f", mass ≥ {ranking.high_mass_above:.4g}")


def test_the_importance_bars_match_their_features_and_mass_ranges(run_result):
    ax, features = plots.plot_importance(run_result), run_result.features.ranked
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [f.name for f in features]
    losses = {bars.get_label().split()[1]: list(bars.datavalues) for bars in ax.containers}
    assert losses["≤"] == [feature.auc_loss_low for feature in features]
    assert losses["≥"] == [feature.auc_loss_high for feature in features]


@pytest.mark.parametrize("subset", ["training", "held out"])
def test_the_signal_has_the_higher_score(run_result, subset):
    ax = plots.plot_score(run_result)
    assert_shows_pair(ax, getattr(run_result.separation, subset.replace(" ", "_")), f", {subset}")
    assert compute_mean(read_series(ax, f"Signal, {subset}")) > 0.5
    assert compute_mean(read_series(ax, f"Background, {subset}")) < 0.5


def test_the_background_has_the_uniform_flat_score(run_result):
    ax = plots.plot_flat_score(run_result)
    assert_shows_pair(ax, run_result.separation.flat_score)
    assert compute_mean(read_series(ax, "Background")) == pytest.approx(0.5, abs=0.02)
    assert compute_mean(read_series(ax, "Signal")) > 0.6
    assert_allclose(read_series(ax, "Uniform").y, read_series(ax, "Background").y.mean())


def test_the_roc_curves_show_rejection_against_signal_efficiency(run_result):
    ax = plots.plot_roc(run_result)
    for line, window in zip(ax.lines, run_result.by_true_mass, strict=True):
        assert line.get_label().startswith(f"True mass {window.mass:.4g},")
        signal_efficiency, rejection = line.get_xydata().T
        # The area above the background efficiency is the AUC; swapping the classes gives 1 − AUC.
        order = np.argsort(signal_efficiency)
        area = 1 - np.trapezoid(1 / rejection[order], signal_efficiency[order])
        assert area == pytest.approx(window.auc.value, abs=0.02)


@pytest.mark.parametrize("by_true_mass", [False, True])
def test_the_performance_in_each_window(run_result, by_true_mass):
    windows = run_result.by_true_mass if by_true_mass else run_result.by_mass
    (points,) = plots.plot_auc(run_result, by_true_mass=by_true_mass).containers
    assert_allclose(points.lines[0].get_xydata(), [(w.mass, w.auc.value) for w in windows])
    ax = plots.plot_signal_efficiency(run_result, by_true_mass=by_true_mass)
    for index, label in enumerate(["10% of background", "1% of background"]):
        expected = [window.signal_efficiency[index].value for window in windows]
        assert_allclose(read_series(ax, label).y, expected)


def test_each_column_of_the_spectrum_figure_shows_the_class_and_cut_of_its_title(run_result):
    uncut, (loose_cut, _) = run_result.spectrum, run_result.cuts
    expected_by_title = {
        "Background, flat cut": (uncut.background, loose_cut.after_flat_cut.background, 0.1),
        "Background, fixed cut": (uncut.background, loose_cut.after_fixed_cut, 0.1),
        "Signal, flat cut": (uncut.signal, loose_cut.after_flat_cut.signal, 1),
    }
    axes = figures.RUN_FIGURES["spectrum"](run_result).axes
    assert [ax.get_title() for ax in axes[:3]] == list(expected_by_title)
    for spectrum_ax, ratio_ax in zip(axes[:3], axes[3:], strict=True):
        before, after, divisor = expected_by_title[spectrum_ax.get_title()]
        assert_allclose(read_series(spectrum_ax, "No cut").y, before.value)
        assert_allclose(read_series(spectrum_ax, "10% cut").y, after.value)
        is_filled = before.value > 0
        ratio = after.value[is_filled] / before.value[is_filled] / divisor
        assert_allclose(read_series(ratio_ax, "10% cut").y[is_filled], ratio)


def test_the_closure_plot_tells_the_flat_cut_from_the_fixed_cut():
    # pt_1 grows with the mass, so the efficiency of a fixed cut on it does too.
    result = anymass.flatten(make_tables()["background"], score="pt_1", mass="mass")
    ax = plots.plot_closure(result, 0.1)
    flat, fixed = read_series(ax, "Flat cut"), read_series(ax, "Fixed cut")
    assert_allclose(flat.y, 100 * result.closure[0].flatness.efficiency)
    assert_allclose(fixed.y, 100 * result.fixed[0].flatness.efficiency)
    assert np.ptp(fixed.y) > 3 * np.ptp(flat.y)


@pytest.mark.parametrize("cross_section", [None, 2.5])
def test_the_limits_are_on_the_cross_section_if_there_is_one(search_result, cross_section):
    points = [replace(point, cross_section=cross_section) for point in search_result.points]
    ax, scale = plots.plot_limits(replace(search_result, points=points)), cross_section or 1
    assert ax.get_ylabel().endswith("cross section" if cross_section else "signal strength")
    assert_allclose(read_series(ax, "Expected").y, [scale * p.limit.expected for p in points])
    assert_allclose(read_series(ax, "Observed").y, [scale * p.limit.observed for p in points])
    prediction = read_series(ax, "Signal as simulated")
    assert_allclose(prediction.y, scale)
    assert prediction.color == SIGNAL_RED


def test_the_expected_and_observed_significances(search_result):
    discoveries = [point.discovery for point in search_result.points]
    (expected_line,) = plots.plot_expected_significance(search_result).lines
    (observed_line,) = plots.plot_observed_significance(search_result).lines
    assert_allclose(expected_line.get_ydata(), [discovery.expected for discovery in discoveries])
    assert_allclose(observed_line.get_ydata(), [discovery.observed for discovery in discoveries])


def test_curves_are_interrupted_at_a_gap_and_mark_the_simulated_masses(search_result):
    result = replace(search_result, gaps=[MassGap(1550, 1600, "")])
    ax = plots.plot_limits(result)
    assert_allclose(read_series(ax, "Observed").x, [1500, 1550, np.nan, 1600])
    assert np.isnan(read_series(ax, "Expected").y[2])
    (line,) = plots.plot_observed_significance(result).lines
    assert line.get_markevery() == [True, False, False, True]


def test_curves_do_not_cross_untested_masses(config_path, run_result, search_result):
    analysis = anymass.Analysis.from_yaml(config_path)
    settings = analysis.search.model_copy(update={"masses": [2300.0]})
    analysis = analysis.model_copy(update={"search": settings})
    distant = anymass.search(analysis, model=run_result.model, unblind=True)
    ax = plots.plot_limits(replace(search_result, points=search_result.points + distant.points))
    assert_allclose(read_series(ax, "Observed").x, [1500, 1550, 1600, np.nan, 2300])


def test_data_are_black_points_and_the_background_is_a_blue_line(search_result):
    scan, cases = search_result.scan, []
    for check in search_result.checks[:2]:
        ax = plots.plot_control_check(search_result, check.name)
        cases.append((ax, "Simulation, scaled", check.expected.value, check.observed))
    ax = plots.plot_bump_spectrum(search_result)
    cases.append((ax, "Fitted background", scan.background, scan.observed))
    for ax, label, expected, observed in cases:
        background, data = read_series(ax, label), read_series(ax, "Data")
        assert_allclose(background.y, expected)
        assert background.color == BACKGROUND_BLUE
        assert_allclose(data.y, observed[observed > 0])
        assert data.color == "#000000"


def test_a_blind_result_shows_nothing_observed(search_result):
    blind = replace(search_result, blind=True, scan=None)
    _, labels = plots.plot_limits(blind).get_legend_handles_labels()
    assert "Observed" not in labels
    for name in "plot_observed_significance", "plot_bump_spectrum", "plot_bump_significance":
        ax = getattr(plots, name)(blind)
        assert not ax.has_data()
        assert [text.get_text() for text in ax.texts] == ["Blind"]


def test_each_method_has_its_own_metrics(compare_result):
    auc_ax = plots.plot_method_metric(compare_result)
    efficiency_ax = plots.plot_method_metric(compare_result, "efficiency_at_10")
    difference_ax = plots.plot_auc_difference(compare_result)
    anymass_auc = 1 - read_series(auc_ax, "anymass").y
    for method in compare_result.methods:
        auc, efficiency = (
            np.array([estimate.value for estimate in method.figures[metric].by_window])
            for metric in ("auc", "efficiency_at_10")
        )
        assert_allclose(read_series(auc_ax, method.name).y, 1 - auc)
        assert_allclose(read_series(efficiency_ax, method.name).y, efficiency)
        assert_allclose(read_series(difference_ax, method.name).y, auc - anymass_auc, atol=1e-12)


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        (plots.plot_closure, [0.5], r"background_efficiency is 0.5; .* \[0.1, 0.01\]"),
        (plots.plot_feature, ["jetmass"], "no feature 'jetmass'; did you mean 'jet_mass'"),
        (plots.plot_spectrum, ["data"], "kind is 'data'"),
        (plots.plot_spectrum_ratio, ["signal", "fixed"], "only for kind='background'"),
    ],
)
def test_an_invalid_argument_is_named_and_leaves_no_figure(run_result, plot, arguments, message):
    with pytest.raises(InputError, match=message):
        plot(run_result, *arguments)
    assert pyplot.get_fignums() == []


def test_a_panel_without_data_says_why(run_result):
    result = replace(run_result, by_true_mass=[], cuts=[])
    for ax, reason in (
        (plots.plot_auc(result, by_true_mass=True, ax=create_axes()), "two or more true masses"),
        (plots.plot_signal_efficiency(result, ax=create_axes()), "supports neither cut"),
    ):
        (text,) = ax.texts
        assert reason in text.get_text()


def test_the_docs_list_every_plot_and_their_example_runs(config_path, monkeypatch):
    text = DOCS_PAGE.read_text(encoding="utf-8")
    assert [name for name in PLOT_NAMES if f"`{name}(" not in text] == []
    monkeypatch.chdir(config_path.parent)
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for name in "closure.pdf", "spectrum.pdf":
        assert Path(name).read_bytes().startswith(b"%PDF")
