"""Plots of limits, significances and control checks, from the result of `anymass.search`."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from scipy.special import gammaincinv, ndtr

from anymass.arrays import Floats, Ints
from anymass.inference.results import MassPointResult, MassScanResult
from anymass.report.drawing import (
    compute_bin_centres,
    draw_expected_limits,
    draw_histogram,
    draw_placeholder,
    format_percent,
    resolve_axes,
    set_log_y_scale,
    validate_choice,
)
from anymass.report.style import BACKGROUND_COLOR, SIGNAL_COLOR

_X_LABEL_BY_CHECK = {"flat score": "Flat score", "spectrum": "Mass"}
_MAX_JOINED_DISTANCE = 2
"""In resolutions. A line between tested masses further apart would exclude untested signals."""


def plot_limits(result: MassScanResult, *, ax: Axes | None = None) -> Axes:
    """Plot the expected and, once unblinded, the observed CLs upper limits against signal mass.

    The limits are on the cross section if every signal has one, and otherwise on the signal
    strength. A mass is excluded where its limit is below the line "Signal as simulated".
    Markers show the simulated masses, and the curves are interrupted at gaps, and between masses
    that are more than two resolutions apart.
    """
    ax, points = resolve_axes(ax), result.points
    masses = np.array([point.mass for point in points])
    has_cross_sections = all(point.cross_section for point in points)
    prediction = np.array([point.cross_section if has_cross_sections else 1.0 for point in points])
    bands = np.array([point.limit.band for point in points]) * prediction[:, None]
    segments = _split_at_gaps(result)
    draw_expected_limits(ax, masses, bands, segments)
    plotted_values = [bands.ravel(), prediction]
    if result.blind:
        expected = np.array([point.limit.expected for point in points]) * prediction
        _draw_curve(ax, result, expected, color="black", linestyle="")
    else:
        observed = np.array([point.limit.observed for point in points]) * prediction
        _draw_curve(ax, result, observed, color="black", label="Observed")
        plotted_values.append(observed)
    marker = "_" if len(masses) == 1 else ""
    ax.plot(
        masses, prediction, color=SIGNAL_COLOR, marker=marker, ms=20, label="Signal as simulated"
    )
    set_log_y_scale(ax, *plotted_values, headroom=0.2)
    level = format_percent(points[0].limit.confidence_level)
    quantity = "cross section" if has_cross_sections else "signal strength"
    ax.set(xlabel="Signal mass", ylabel=f"{level} CL limit on the {quantity}")
    ax.legend(loc="upper center", ncols=3, columnspacing=1)
    return ax


def plot_expected_significance(result: MassScanResult, *, ax: Axes | None = None) -> Axes:
    """Plot the median discovery significance of each signal at a signal strength of 1."""
    ax = resolve_axes(ax)
    significances = np.array([point.discovery.expected for point in result.points])
    _draw_curve(ax, result, significances, color=SIGNAL_COLOR, linestyle="--")
    ax.set_title("Expected, for the signal as simulated")
    ax.set(
        xlabel="Signal mass", ylabel="Significance [σ]", ylim=(0, 1.1 * significances.max() or 1)
    )
    return ax


def plot_observed_significance(result: MassScanResult, *, ax: Axes | None = None) -> Axes:
    """Plot the observed local significance of each signal. A blind result shows only "Blind"."""
    ax = resolve_axes(ax)
    ax.set_title("Observed")
    if result.blind:
        return draw_placeholder(ax, "Blind")
    significances = np.array([point.discovery.observed for point in result.points])
    _draw_curve(ax, result, significances, color="black")
    ax.set(xlabel="Signal mass", ylabel="Local significance [σ]")
    return ax


def plot_control_check(
    result: MassScanResult,
    name: Literal["flat score", "spectrum"] = "flat score",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot data against the simulated background in the control region, flat score ≤ 0.5.

    `name` selects the distribution: "flat score", or "spectrum" for the mass. The simulation is
    normalized to the data, and its band is its statistical error.
    """
    validate_choice("name", name, list(_X_LABEL_BY_CHECK))
    ax = resolve_axes(ax)
    check = next((check for check in result.checks if check.name == name), None)
    if check is None or check.expected is None or check.observed is None:
        return draw_placeholder(ax, f"The {name} is not checked")
    expected, observed = check.expected, check.observed
    draw_histogram(ax, expected, BACKGROUND_COLOR, error_band=True, label="Simulation, scaled")
    _draw_data_counts(ax, expected.edges, observed)
    ax.set(
        title=f"The {name}: {check.verdict}",
        xlabel=_X_LABEL_BY_CHECK[name],
        ylabel="Events per bin",
        ylim=(0, 1.35 * max(observed.max(), expected.value.max())),
    )
    ax.legend(loc="upper center", ncols=2)
    return ax


def plot_bump_spectrum(result: MassScanResult, *, ax: Axes | None = None) -> Axes:
    """Plot data and background in mass, after the cut that gives the bump scan's largest excess.

    The window of that excess is shaded. A blind result shows only "Blind".
    """
    ax = resolve_axes(ax)
    if (scan := result.scan) is None:
        return draw_placeholder(ax, "Blind")
    edges, label = scan.edges, "Fitted background"
    ax.stairs(scan.background, edges, baseline=None, color=BACKGROUND_COLOR, label=label)
    _draw_data_counts(ax, edges, scan.observed)
    low, high = edges[scan.excess.first], edges[scan.excess.end]
    ax.axvspan(low, high, color=SIGNAL_COLOR, alpha=0.12, lw=0, label="Largest excess")
    set_log_y_scale(ax, scan.background, scan.observed, headroom=0.1)
    ax.set_title(f"Flat score above {scan.flat_score_above:g}")
    ax.set(xlabel="Mass", ylabel="Events per bin", xlim=(edges.min(), edges.max()))
    ax.legend(loc="upper right")
    return ax


def plot_bump_significance(result: MassScanResult, *, ax: Axes | None = None) -> Axes:
    """Plot the bump scan's highest local significance among the regions that contain each bin.

    A region is a mass window with a cut on the flat score. A blind result shows only "Blind".
    """
    ax = resolve_axes(ax)
    if (scan := result.scan) is None:
        return draw_placeholder(ax, "Blind")
    ax.stairs(scan.excess.by_bin, scan.edges, color="black")
    ax.set(xlabel="Mass", ylabel="Local [σ], any cut", xlim=(scan.edges.min(), scan.edges.max()))
    return ax


def _split_at_gaps(result: MassScanResult) -> list[Ints]:
    """Return the indices of each run of points between which a curve can be drawn."""
    masses = np.array([point.mass for point in result.points])
    low, median, high = np.transpose([_compute_signal_quantiles(point) for point in result.points])
    resolution = (high - low) / 2
    is_far = np.abs(np.diff(median)) > _MAX_JOINED_DISTANCE * (resolution[1:] + resolution[:-1]) / 2
    gap_ends = np.searchsorted(masses, [gap.high for gap in result.gaps])
    starts = np.union1d(gap_ends, np.flatnonzero(is_far) + 1)
    return [segment for segment in np.split(np.arange(len(masses)), starts) if len(segment)]


def _compute_signal_quantiles(point: MassPointResult) -> Floats:
    """Return the 16%, 50% and 84% quantiles of the signal's binned, reconstructed mass."""
    cumulative = np.append(0, np.sum([c.signal for c in point.categories], axis=0).cumsum())
    return np.interp(ndtr([-1, 0, 1]), cumulative / cumulative[-1], point.categories[0].edges)


def _draw_curve(ax: Axes, result: MassScanResult, values: Floats, **style: Any) -> None:
    """Draw one value for each point, with a marker on each simulated or isolated one."""
    masses = np.array([point.mass for point in result.points])
    segments = _split_at_gaps(result)
    is_marked = np.array([point.simulated for point in result.points])
    is_marked[[segment[0] for segment in segments if len(segment) == 1]] = True
    starts = [segment[0] for segment in segments[1:]]
    x, y = (np.insert(array.astype(float), starts, np.nan) for array in (masses, values))
    ax.plot(x, y, marker="o", markevery=np.insert(is_marked, starts, False).tolist(), **style)


def _draw_data_counts(ax: Axes, edges: Floats, counts: Floats) -> None:
    """Draw the non-empty bins of `counts` as points with central 68% Poisson intervals."""
    x, y = compute_bin_centres(edges)[counts > 0], counts[counts > 0]
    errors = y - gammaincinv(y, ndtr(-1)), gammaincinv(y + 1, ndtr(1)) - y
    ax.errorbar(x, y, errors, fmt="ko", lw=1, label="Data")
