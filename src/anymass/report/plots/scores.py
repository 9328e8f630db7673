"""Plots of the separation of signal from background, from the result of `anymass.run`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from anymass.report.drawing import (
    compute_bin_centres,
    draw_histogram,
    draw_placeholder,
    format_label,
    format_percent,
    resolve_axes,
    set_log_y_scale,
    unpack_estimates,
)
from anymass.report.results import RunMetrics
from anymass.report.style import BACKGROUND_COLOR, GREY, SERIES_COLORS, SIGNAL_COLOR
from anymass.stats.roc import Estimate
from anymass.stats.windows import WindowPerformance

_MIN_EFFICIENCY_OVER_ERROR = 1.5
"""A ROC curve ends where the upper edge of its error band, 1 / (efficiency − error), diverges."""
_NO_TRUE_MASSES = "The signal needs two or more true masses"


def plot_score(result: RunMetrics, *, ax: Axes | None = None) -> Axes:
    """Plot the score of training events (lines) and held-out events (points), for each class.

    The events have their training weights. A difference between line and points is overtraining.
    """
    ax = resolve_axes(ax)
    training, held_out = result.separation.training, result.separation.held_out
    for name, color, line, points in (
        ("Signal", SIGNAL_COLOR, training.signal, held_out.signal),
        ("Background", BACKGROUND_COLOR, training.background, held_out.background),
    ):
        draw_histogram(ax, line, color, label=f"{name}, training")
        x = compute_bin_centres(points.edges)
        ax.errorbar(x, points.value, points.error, fmt="o", color=color, label=f"{name}, held out")
    set_log_y_scale(ax, held_out.signal.value, held_out.background.value, headroom=0.25)
    ax.set(xlabel="Score", ylabel="Fraction per bin")
    ax.legend(loc="upper center", ncols=2)
    return ax


def plot_flat_score(result: RunMetrics, *, ax: Axes | None = None) -> Axes:
    """Plot the flat score of held-out signal and background. The background should be uniform."""
    ax, pair = resolve_axes(ax), result.separation.flat_score
    draw_histogram(ax, pair.signal, SIGNAL_COLOR, error_band=True, label="Signal")
    draw_histogram(ax, pair.background, BACKGROUND_COLOR, error_band=True, label="Background")
    ax.axhline(1 / len(pair.background.value), color=GREY, linestyle=":", label="Uniform")
    set_log_y_scale(ax, pair.signal.value, pair.background.value, headroom=0.25)
    ax.set(xlabel="Flat score, held out", ylabel="Fraction per bin")
    ax.legend(loc="upper center", ncols=3)
    return ax


def plot_roc(result: RunMetrics, *, ax: Axes | None = None) -> Axes:
    """Plot background rejection (1 / efficiency) against signal efficiency, in mass windows.

    It shows up to four windows from across the mass range: those of the signal's true masses if
    it has several, and otherwise ranges of the reconstructed mass.
    """
    ax = resolve_axes(ax)
    true_mass_windows = [window for window in result.by_true_mass if window.roc]
    windows = true_mass_windows or [window for window in result.by_mass if window.roc]
    if not windows:
        return draw_placeholder(ax, "No window has enough events of both classes")
    indices = np.unique(np.linspace(0, len(windows) - 1, len(SERIES_COLORS)).round().astype(int))
    for index, color in zip(indices, SERIES_COLORS, strict=False):
        window = windows[index]
        assert window.roc
        efficiency, error = window.roc.background_efficiency, window.roc.error
        is_precise = efficiency > _MIN_EFFICIENCY_OVER_ERROR * error
        x = window.roc.signal_efficiency[is_precise]
        efficiency, error = efficiency[is_precise], error[is_precise]
        label = f"{window.low:.4g} ≤ {format_label(result.config['mass'])} ≤ {window.high:.4g}"
        if true_mass_windows:
            label = f"True mass {window.mass:.4g}, {label}"
        ax.plot(x, 1 / efficiency, color=color, label=label)
        lower, upper = 1 / (efficiency + error), 1 / (efficiency - error)
        ax.fill_between(x, lower, upper, color=color, alpha=0.2, lw=0)
    ax.set(xlabel="Signal efficiency", ylabel="Background rejection", yscale="log")
    ax.set(xlim=(0, 1), ylim=(1, None))
    ax.legend(loc="upper right")
    return ax


def plot_auc(result: RunMetrics, *, by_true_mass: bool = False, ax: Axes | None = None) -> Axes:
    """Plot the AUC against the reconstructed mass, or with `by_true_mass` against the true mass."""
    ax = resolve_axes(ax)
    windows, x_label = _get_windows(result, by_true_mass)
    if by_true_mass and not windows:
        return draw_placeholder(ax, _NO_TRUE_MASSES)
    aucs = [window.auc for window in windows]
    _draw_window_estimates(ax, windows, aucs, "black", show_widths=not by_true_mass)
    ax.set(xlabel=x_label, ylabel="AUC")
    return ax


def plot_signal_efficiency(
    result: RunMetrics, *, by_true_mass: bool = False, ax: Axes | None = None
) -> Axes:
    """Plot the signal efficiency of each flat cut that the background supports.

    The x axis is the reconstructed mass, or with `by_true_mass` the signal's true mass.
    """
    ax = resolve_axes(ax)
    windows, x_label = _get_windows(result, by_true_mass)
    if by_true_mass and not windows:
        return draw_placeholder(ax, _NO_TRUE_MASSES)
    if not result.cuts:
        return draw_placeholder(ax, "The background supports neither cut")
    for index, (cut, color) in enumerate(zip(result.cuts, SERIES_COLORS, strict=False)):
        efficiencies = [window.signal_efficiency[index] for window in windows]
        label = f"{format_percent(cut.background_efficiency)} of background"
        _draw_window_estimates(
            ax, windows, efficiencies, color, show_widths=not by_true_mass, label=label
        )
    ax.set(xlabel=x_label, ylabel="Signal efficiency of the flat cut", ylim=(0, 1.19))
    ax.legend(loc="upper center", ncols=2)
    return ax


def _get_windows(result: RunMetrics, by_true_mass: bool) -> tuple[list[WindowPerformance], str]:
    """Return the mass windows and the label of their axis."""
    if by_true_mass:
        return result.by_true_mass, "True mass"
    return result.by_mass, format_label(result.config["mass"])


def _draw_window_estimates(
    ax: Axes,
    windows: Sequence[WindowPerformance],
    estimates: Sequence[Estimate],
    color: str,
    *,
    show_widths: bool,
    label: str = "",
) -> None:
    """Draw one point for each window, with its mass range as a horizontal bar if `show_widths`."""
    mass = np.array([window.mass for window in windows])
    bounds = np.array([(window.low, window.high) for window in windows]).T
    x_error = np.abs(bounds - mass) if show_widths else None
    y, y_error = unpack_estimates(estimates)
    ax.errorbar(mass, y, y_error, x_error, fmt="o", lw=1, color=color, label=label)
