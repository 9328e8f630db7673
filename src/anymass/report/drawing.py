"""Drawing operations on a matplotlib `Axes` that several plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from anymass.arrays import Floats, Ints
from anymass.errors import InputError
from anymass.events.histograms import Histogram
from anymass.report.results import HistogramPair
from anymass.report.style import (
    BACKGROUND_COLOR,
    GREY,
    ONE_SIGMA_COLOR,
    SIGNAL_COLOR,
    TWO_SIGMA_COLOR,
)
from anymass.stats.roc import Estimate

_MAX_LABEL_LENGTH = 40


def resolve_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or if it is None the axes of a new pyplot figure, which a notebook displays."""
    return pyplot.figure(layout="constrained").add_subplot() if ax is None else ax


def validate_choice[Value](parameter: str, value: Value, choices: Sequence[Value]) -> None:
    """Raise an `InputError` unless `value`, the argument for `parameter`, is in `choices`."""
    if value not in choices:
        raise InputError(f"{parameter} is {value!r}; it must be one of {list(choices)}.")


def format_label(text: str) -> str:
    """Truncate a user's column name or expression, and escape it from matplotlib's mathtext."""
    truncated = text if len(text) <= _MAX_LABEL_LENGTH else f"{text[: _MAX_LABEL_LENGTH - 1]}…"
    return truncated.replace("$", r"\$")


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def compute_bin_centres(edges: Floats) -> Floats:
    return (edges[1:] + edges[:-1]) / 2


def unpack_estimates(estimates: Sequence[Estimate]) -> tuple[Floats, Floats]:
    """Return the values and the errors of `estimates` as two arrays."""
    values = np.array([estimate.value for estimate in estimates])
    return values, np.array([estimate.error for estimate in estimates])


def draw_histogram(
    ax: Axes, histogram: Histogram, color: str, *, error_band: bool = False, **line_options: Any
) -> None:
    """Draw `histogram` as a step line, and with `error_band` also shade ±1 standard deviation."""
    edges, value, error = histogram.edges, histogram.value, histogram.error
    ax.stairs(value, edges, baseline=None, color=color, linewidth=1.4, **line_options)
    if error_band:
        ax.stairs(value + error, edges, baseline=value - error, fill=True, color=color, alpha=0.2)
    ax.set_xlim(edges[0], edges[-1])


def draw_low_and_high_mass(
    ax: Axes, pairs: Sequence[HistogramPair], range_labels: Sequence[str]
) -> None:
    """Draw the shapes of two `pairs`: dashed for the low mass range, and solid for the high one."""
    for pair, linestyle, range_label in zip(pairs, ("--", "-"), range_labels, strict=True):
        for histogram, color, name in (
            (pair.signal, SIGNAL_COLOR, "Signal"),
            (pair.background, BACKGROUND_COLOR, "Background"),
        ):
            label = f"{name}, {range_label}"
            draw_histogram(ax, histogram, color, linestyle=linestyle, label=label)
    ax.set(ylim=(0, None), yticks=[])


def draw_estimates(
    ax: Axes, x: Floats, estimates: Sequence[Estimate], color: str, **line_options: Any
) -> None:
    """Draw a line through `estimates` with an error band, or an error bar if only one is finite."""
    y, error = unpack_estimates(estimates)
    ax.plot(x, y, color=color, marker="o", markersize=2.5, **line_options)
    if np.isfinite(y).sum() > 1:
        ax.fill_between(x, y - error, y + error, color=color, alpha=0.15, lw=0)
    else:
        ax.errorbar(x, y, error, fmt="o", color=color)


def draw_expected_limits(
    ax: Axes, masses: Floats, bands: Floats, segments: Sequence[Ints] | None = None
) -> None:
    """Draw the median expected limit with its ±1σ and ±2σ bands.

    `bands` has the shape (masses, 5), for −2, −1, 0, +1 and +2 standard deviations. Each of
    `segments` holds the indices of masses that are joined; by default, all are.
    """
    half_width = 0.01 * np.ptp(masses) or 0.02 * (abs(masses[0]) or 1)
    if len(masses) == 1:
        ax.set_xlim(masses[0] - 5 * half_width, masses[0] + 5 * half_width)
    parts = []
    for segment in segments or [np.arange(len(masses))]:
        rows = np.c_[masses, bands][segment]
        if len(rows) == 1:  # A band at a single mass would have no width.
            rows = rows.repeat(2, axis=0)
            rows[:, 0] += [-half_width, half_width]
        parts += [rows, np.full_like(rows[:1], np.nan)]
    x, minus_2, minus_1, median, plus_1, plus_2 = np.concatenate(parts[:-1]).T
    ax.fill_between(x, minus_2, plus_2, color=TWO_SIGMA_COLOR, lw=0, label="Expected ± 2σ")
    ax.fill_between(x, minus_1, plus_1, color=ONE_SIGMA_COLOR, lw=0, label="Expected ± 1σ")
    ax.plot(x, median, "k--", label="Expected")


def draw_placeholder(ax: Axes, text: str) -> Axes:
    """Write `text`, the reason why there is nothing to plot, in the centre of `ax`."""
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax


def configure_x_axis(ax: Axes, name: str, edges: Floats) -> None:
    """Label the x axis with `name`, and make it logarithmic if the bin widths grow."""
    ax.set_xlabel(format_label(name))
    widths = np.diff(edges)
    if widths[-1] > 2 * widths[0]:
        set_log_x_scale(ax)


def set_log_x_scale(ax: Axes) -> None:
    ax.set_xscale("log")
    if min(ax.get_xlim()) >= 1:
        ax.xaxis.set_major_formatter(LogFormatter())
        ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))


def set_log_y_scale(ax: Axes, *arrays: Floats, headroom: float = 0.3) -> None:
    """Make the y axis logarithmic, with a range that covers the positive values of `arrays`.

    `headroom` is the space added at the top for a legend, as a fraction of the logarithmic range.
    """
    values = np.concatenate(arrays)
    values = values[values > 0]
    if len(values):
        low, high = values.min() / 2, values.max() * 2
        ax.set(ylim=(low, high * (high / low) ** headroom), yscale="log")
