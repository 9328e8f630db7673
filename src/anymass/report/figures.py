"""The figures of the HTML pages, each an arrangement of panels from `anymass.report.plots`.

The keys of the `*_FIGURES` tables are the stems of the files in plots/, which users rely on.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.figure import Figure

from anymass.baselines.comparison import Comparison
from anymass.inference.results import MassScanResult
from anymass.report import plots
from anymass.report.layout import create_panels, make_single_panel, merge_legends, remove_legends
from anymass.report.plots.cuts import CutType, SampleKind
from anymass.report.plots.inputs import MAX_PLOTTED_FEATURES
from anymass.report.results import FlattenMetrics, RunMetrics

type FigureTable[Result] = dict[str, Callable[[Result], Figure]]

_MAX_FEATURE_COLUMNS = 4
_SPECTRUM_COLUMNS: list[tuple[SampleKind, CutType]] = [
    ("background", "flat"),
    ("background", "fixed"),
    ("signal", "flat"),
]


def _make_closure_figure(result: RunMetrics | FlattenMetrics) -> Figure:
    figure, (axes,) = create_panels(1, len(result.closure), 4.2)
    for ax, test in zip(axes, result.closure, strict=True):
        plots.plot_closure(result, test.background_efficiency, ax=ax)
    return figure


def _make_balancing_figure(result: RunMetrics) -> Figure:
    figure, ((left, right),) = create_panels(1, 2, 3.8)
    plots.plot_balancing(result, balanced=False, ax=left)
    plots.plot_balancing(result, balanced=True, ax=right)
    return figure


def _make_importance_figure(result: RunMetrics) -> Figure:
    height = 1.4 + 0.26 * min(len(result.features.ranked), MAX_PLOTTED_FEATURES)
    return merge_legends(make_single_panel(plots.plot_importance, height, result), column_count=2)


def _make_features_figure(result: RunMetrics) -> Figure:
    features = result.features.ranked[:MAX_PLOTTED_FEATURES]
    column_count = min(len(features), _MAX_FEATURE_COLUMNS)
    row_count = math.ceil(len(features) / column_count)
    figure, axes = create_panels(row_count, column_count, 0.6 + 2.3 * row_count)
    for ax, feature in zip(axes.flat, features, strict=False):
        plots.plot_feature(result, feature.name, ax=ax)
        # Minor ticks dominate the rendering time of many small panels.
        ax.minorticks_off()
    for ax in axes.flat[len(features) :]:
        ax.remove()
    return merge_legends(figure, column_count=2)


def _make_scores_figure(result: RunMetrics) -> Figure:
    figure, ((left, right),) = create_panels(1, 2, 4)
    plots.plot_score(result, ax=left)
    plots.plot_flat_score(result, ax=right)
    return figure


def _make_performance_figure(result: RunMetrics) -> Figure:
    row_count = 2 if result.by_true_mass else 1
    figure, axes = create_panels(row_count, 2, 3.6 * row_count)
    for (left, right), by_true_mass in zip(axes, (False, True), strict=False):
        plots.plot_auc(result, by_true_mass=by_true_mass, ax=left)
        plots.plot_signal_efficiency(result, by_true_mass=by_true_mass, ax=right)
    return figure


def _make_spectrum_figure(result: RunMetrics) -> Figure:
    figure, axes = create_panels(2, 3, 5.6, sharex=True, height_ratios=(5, 2))
    for (top, bottom), (kind, cut) in zip(axes.T, _SPECTRUM_COLUMNS, strict=True):
        plots.plot_spectrum(result, kind, cut, ax=top).set_xlabel("")
        remove_legends([plots.plot_spectrum_ratio(result, kind, cut, ax=bottom)])
    return figure


def _make_limits_figure(result: MassScanResult) -> Figure:
    figure, ((ax,),) = create_panels(1, 1, 5)
    # The page is wide enough for a legend of one row.
    plots.plot_limits(result, ax=ax).legend(loc="upper center", ncols=5, columnspacing=1)
    return figure


def _make_significance_figure(result: MassScanResult) -> Figure:
    figure, ((left, right),) = create_panels(1, 2, 4)
    plots.plot_expected_significance(result, ax=left)
    plots.plot_observed_significance(result, ax=right)
    return figure


def _make_control_checks_figure(result: MassScanResult) -> Figure:
    has_spectrum = any(check.name == "spectrum" for check in result.checks)
    figure, (axes,) = create_panels(1, 1 + has_spectrum, 3.8)
    plots.plot_control_check(result, "flat score", ax=axes[0])
    if has_spectrum:
        plots.plot_control_check(result, "spectrum", ax=axes[1])
    return figure


def _make_bump_scan_figure(result: MassScanResult) -> Figure:
    figure, ((top,), (bottom,)) = create_panels(2, 1, 5.6, sharex=True, height_ratios=(5, 2))
    plots.plot_bump_spectrum(result, ax=top).set_xlabel("")
    plots.plot_bump_significance(result, ax=bottom)
    return figure


def _make_auc_comparison_figure(result: Comparison) -> Figure:
    figure, ((left, right),) = create_panels(1, 2, 4.8)
    plots.plot_method_metric(result, "auc", ax=left)
    plots.plot_auc_difference(result, ax=right)
    return merge_legends(figure, column_count=4)


def _make_metrics_figure(metrics: Sequence[str], result: Comparison) -> Figure:
    figure, (axes,) = create_panels(1, len(metrics), 4.6)
    for ax, metric in zip(axes, metrics, strict=True):
        plots.plot_method_metric(result, metric, ax=ax)
    return merge_legends(figure, column_count=4)


RUN_FIGURES: FigureTable[RunMetrics] = {
    "closure": _make_closure_figure,
    "balancing": _make_balancing_figure,
    "importance": _make_importance_figure,
    "features": _make_features_figure,
    "scores": _make_scores_figure,
    "roc": partial(make_single_panel, plots.plot_roc, 4.6),
    "performance": _make_performance_figure,
    "spectrum": _make_spectrum_figure,
}
SEARCH_FIGURES: FigureTable[MassScanResult] = {
    "search_limits": _make_limits_figure,
    "search_significance": _make_significance_figure,
    "search_checks": _make_control_checks_figure,
    "search_scan": _make_bump_scan_figure,
}
COMPARE_FIGURES: FigureTable[Comparison] = {
    "compare_auc": _make_auc_comparison_figure,
    "compare_cuts": partial(
        _make_metrics_figure, ("efficiency_at_10", "efficiency_at_100", "rejection_at_70")
    ),
    "compare_shape": partial(_make_metrics_figure, ("sideband_below", "sideband_above")),
}
FLATTEN_FIGURES: FigureTable[FlattenMetrics] = {"flatten_closure": _make_closure_figure}
