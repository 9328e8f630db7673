"""Plots of the effect of the cuts on the mass spectrum, from `anymass.run` or `anymass.flatten`."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from anymass.errors import InputError
from anymass.events.histograms import Histogram
from anymass.report.drawing import (
    compute_bin_centres,
    configure_x_axis,
    draw_histogram,
    draw_placeholder,
    format_label,
    format_percent,
    resolve_axes,
    set_log_x_scale,
    set_log_y_scale,
    validate_choice,
)
from anymass.report.results import FlattenMetrics, RunMetrics
from anymass.report.style import BACKGROUND_COLOR, FIXED_CUT_COLOR, GREY, SERIES_COLORS

type SampleKind = Literal["background", "signal"]
type CutType = Literal["flat", "fixed"]


def plot_closure(
    result: RunMetrics | FlattenMetrics,
    background_efficiency: float = 0.1,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the background efficiency against mass, for the flat cut and for a fixed cut.

    `background_efficiency` selects one of the tests in `result.closure`. The grey band is the
    statistical spread of a cut whose efficiency does not depend on the mass.
    """
    tests = {test.background_efficiency: test for test in result.closure}
    validate_choice("background_efficiency", background_efficiency, list(tests))
    ax, test = resolve_axes(ax), tests[background_efficiency]
    ax.set_title(f"Keeping {format_percent(background_efficiency)}: {test.verdict}")
    if (profile := test.flatness) is None:
        return draw_placeholder(ax, "Too few background events")
    if isinstance(result, FlattenMetrics):
        mass_name, fixed_tests = result.mass, result.fixed
    else:
        mass_name = result.config["mass"]
        fixed_tests = [cut.fixed_cut_closure for cut in result.cuts]
    fixed_profiles = {fixed.background_efficiency: fixed.flatness for fixed in fixed_tests}

    edges = profile.edges
    ideal = Histogram(edges, np.full(profile.ndf, 100 * background_efficiency), 100 * profile.error)
    draw_histogram(ax, ideal, GREY, error_band=True, label="Perfect cut, ±1σ")
    max_efficiency = max(float(np.nanmax(profile.efficiency)), 1.5 * background_efficiency)
    if fixed_profile := fixed_profiles.get(background_efficiency):
        percentages = 100 * fixed_profile.efficiency
        ax.stairs(percentages, edges, baseline=None, color=FIXED_CUT_COLOR, label="Fixed cut")
        max_efficiency = max(max_efficiency, float(np.nanmax(fixed_profile.efficiency)))
    ax.errorbar(
        compute_bin_centres(edges),
        100 * profile.efficiency,
        xerr=np.diff(edges) / 2,
        fmt="o",
        color=BACKGROUND_COLOR,
        label="Flat cut",
    )
    ax.set(xlabel=format_label(mass_name), ylabel="Background efficiency [%]")
    ax.set_ylim(0, 135 * min(max_efficiency, 1))
    # On a linear axis, half of the bins would be crowded into its first quarter.
    if edges.min() > 0 and np.median(edges) - edges.min() < 0.25 * np.ptp(edges):
        set_log_x_scale(ax)
    ax.legend(loc="upper center", ncols=3, columnspacing=1)
    return ax


def plot_spectrum(
    result: RunMetrics,
    kind: SampleKind = "background",
    cut: CutType = "flat",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mass spectrum before and after each cut that the background supports.

    `kind` is "background" or "signal". `cut` is "flat", or for the background also "fixed": one
    threshold at all masses. Dotted lines are the uncut background times the target efficiency.
    """
    uncut, passing_by_efficiency = _get_spectra(result, kind, cut)
    ax = resolve_axes(ax)
    draw_histogram(ax, uncut, "black", error_band=True, label="No cut")
    for (target, passing), color in zip(passing_by_efficiency.items(), SERIES_COLORS, strict=False):
        draw_histogram(ax, passing, color, error_band=True, label=f"{format_percent(target)} cut")
        if kind == "background":
            ax.stairs(target * uncut.value, uncut.edges, baseline=None, color=color, ls=":")
    range_histograms = [uncut, *passing_by_efficiency.values()]
    if kind == "background":
        # Both types of cut get the same y range, so that their plots can be compared.
        range_histograms += [summary.after_flat_cut.background for summary in result.cuts]
        range_histograms += [summary.after_fixed_cut for summary in result.cuts]
    set_log_y_scale(ax, *(histogram.value for histogram in range_histograms), headroom=0.25)
    configure_x_axis(ax, result.config["mass"], uncut.edges)
    ax.set(title=f"{kind.title()}, {cut} cut", ylabel="Yield per bin")
    ax.legend(loc="upper right")
    return ax


def plot_spectrum_ratio(
    result: RunMetrics,
    kind: SampleKind = "background",
    cut: CutType = "flat",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot each cut's efficiency in the mass bins of `plot_spectrum`, with the same arguments.

    The background's efficiency is divided by its target, so that a perfectly flat cut gives 1.
    The error of an efficiency p is √(p(1 − p)) √Σw² / Σw over the bin's uncut events; for the
    background, p is the target.
    """
    uncut, passing_by_efficiency = _get_spectra(result, kind, cut)
    ax, is_background = resolve_axes(ax), kind == "background"
    x, total = compute_bin_centres(uncut.edges), np.where(uncut.value > 0, uncut.value, np.nan)
    for (target, passing), color in zip(passing_by_efficiency.items(), SERIES_COLORS, strict=False):
        efficiency = passing.value / total
        probability = np.clip(target if is_background else efficiency, 0, 1)
        error = np.sqrt(probability * (1 - probability)) * uncut.error / total
        divisor = target if is_background else 1
        ax.errorbar(
            x,
            efficiency / divisor,
            error / divisor,
            fmt="o",
            ms=2.5,
            lw=0.8,
            color=color,
            label=f"{format_percent(target)} cut",
        )
    ax.axhline(1, color=GREY, linewidth=1)
    ax.set(xlim=(uncut.edges.min(), uncut.edges.max()))
    if is_background:
        ax.set(ylabel="Kept / target", ylim=(0, 2.9))
    else:
        ax.set(ylabel="Kept", ylim=(0, 1.1))
    configure_x_axis(ax, result.config["mass"], uncut.edges)
    if passing_by_efficiency:
        ax.legend(loc="best")
    return ax


def _get_spectra(
    result: RunMetrics, kind: SampleKind, cut: CutType
) -> tuple[Histogram, dict[float, Histogram]]:
    """Return the uncut spectrum, and the spectrum after each cut by its background efficiency."""
    validate_choice("kind", kind, ("background", "signal"))
    validate_choice("cut", cut, ("flat", "fixed"))
    summaries = {summary.background_efficiency: summary for summary in result.cuts}
    if kind == "signal":
        if cut == "fixed":
            raise InputError("cut is 'fixed', which is measured only for kind='background'.")
        return result.spectrum.signal, {
            target: summary.after_flat_cut.signal for target, summary in summaries.items()
        }
    return result.spectrum.background, {
        target: summary.after_flat_cut.background if cut == "flat" else summary.after_fixed_cut
        for target, summary in summaries.items()
    }
