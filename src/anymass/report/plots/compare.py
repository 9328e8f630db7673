"""Plots of several methods against the signal mass, from the result of `anymass.compare`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from anymass.baselines.comparison import Comparison
from anymass.report.drawing import draw_estimates, draw_placeholder, resolve_axes, validate_choice
from anymass.report.style import GREY, METHOD_COLORS
from anymass.stats.roc import Estimate

_Y_LABEL_BY_METRIC = {
    "auc": "1 − AUC",
    "auc_at_fixed_mass": "1 − AUC at fixed mass",
    "efficiency_at_10": "Signal efficiency at rejection 10",
    "efficiency_at_100": "Signal efficiency at rejection 100",
    "rejection_at_70": "Rejection at signal efficiency 70%",
    "sideband_below": "Efficiency below / in the window",
    "sideband_above": "Efficiency above / in the window",
}
_MAX_LINEAR_MASS_RATIO = 30
"""The mass axis is logarithmic if its highest mass exceeds its lowest by more than this factor."""


def plot_method_metric(result: Comparison, metric: str = "auc", *, ax: Axes | None = None) -> Axes:
    """Plot one metric of every method against the signal mass.

    Parameters
    ----------
    result : CompareResult
    metric : str
        - "auc" or "auc_at_fixed_mass", which are drawn as 1 − AUC;
        - "efficiency_at_10" or "efficiency_at_100", the signal efficiency at that background
          rejection;
        - "rejection_at_70", the background rejection at a signal efficiency of 70%;
        - "sideband_below" or "sideband_above", the background efficiency in that sideband divided
          by the efficiency in the window. It is 1 for a cut that keeps the background's shape.
    ax : Axes, optional
    """
    validate_choice("metric", metric, list(_Y_LABEL_BY_METRIC))
    ax = resolve_axes(ax)
    series = [method.figures[metric].by_window for method in result.methods]
    if metric.startswith("auc"):
        series = [[Estimate(1 - auc.value, auc.error) for auc in aucs] for aucs in series]
    _draw_methods(ax, result, series)
    if metric.startswith("sideband") and _has_finite_value(series):
        ax.axhline(1, color=GREY, linewidth=1, zorder=0)
    ax.set_ylabel(_Y_LABEL_BY_METRIC[metric])
    return ax


def plot_auc_difference(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot each method's AUC minus that of anymass, with the error of a paired bootstrap."""
    ax = resolve_axes(ax)
    series = [method.figures["auc"].difference_by_window for method in result.methods]
    _draw_methods(ax, result, series)
    ax.set_ylabel("AUC minus that of anymass")
    return ax


def _has_finite_value(series: Sequence[Sequence[Estimate]]) -> bool:
    return any(np.isfinite(estimate.value) for estimates in series for estimate in estimates)


def _draw_methods(ax: Axes, result: Comparison, series: Sequence[Sequence[Estimate]]) -> None:
    """Draw `series`, which is indexed by method and window. The first method is emphasized."""
    if not _has_finite_value(series):
        draw_placeholder(ax, "Too few background events")
        return
    masses = np.array([window.mass for window in result.windows])
    if len(masses) == 1:
        ax.set(xticks=[], xlabel=f"Signal mass {masses.item():.4g}")
    else:
        is_wide = masses.max() > _MAX_LINEAR_MASS_RATIO * masses.min() > 0
        ax.set(xlabel="Signal mass", xscale="log" if is_wide else "linear")
    for index, (method, color) in enumerate(zip(result.methods, METHOD_COLORS, strict=False)):
        # At a single mass the methods' points would overlap, so they are drawn side by side.
        x = masses if len(masses) > 1 else np.array([index])
        width = 1 if index else 2
        draw_estimates(ax, x, series[index], color, label=method.name, zorder=10 - index, lw=width)
    ax.legend(loc="best")
