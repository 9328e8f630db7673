"""Plots of the classifier's training inputs, from the result of `anymass.run`."""

import numpy as np
from matplotlib.axes import Axes

from anymass.errors import InputError, format_name_suggestion
from anymass.report.drawing import (
    configure_x_axis,
    draw_histogram,
    draw_low_and_high_mass,
    format_label,
    resolve_axes,
    set_log_y_scale,
)
from anymass.report.results import RunMetrics
from anymass.report.style import BACKGROUND_COLOR, GREEN, PURPLE, SIGNAL_COLOR

MAX_PLOTTED_FEATURES = 48


def plot_balancing(result: RunMetrics, *, balanced: bool = True, ax: Axes | None = None) -> Axes:
    """Plot the mass distributions of signal and background, each normalized to unit area.

    With `balanced`, the events have their training weights, under which the two distributions
    should agree. Otherwise they have the weights of the samples.
    """
    ax = resolve_axes(ax)
    pair = result.balancing.after if balanced else result.balancing.before
    draw_histogram(ax, pair.background, BACKGROUND_COLOR, label="Background")
    draw_histogram(ax, pair.signal, SIGNAL_COLOR, label="Signal")
    set_log_y_scale(ax, pair.signal.value, pair.background.value)
    configure_x_axis(ax, result.config["mass"], pair.signal.edges)
    ax.set(title="Balanced for training" if balanced else "As given", ylabel="Fraction per bin")
    ax.legend(loc="upper right", ncols=2)
    return ax


def plot_importance(result: RunMetrics, *, ax: Axes | None = None) -> Axes:
    """Plot the permutation importance of the leading 48 features, at low and at high mass.

    A feature's importance is the decrease in AUC when its values are shuffled among held-out
    events of similar mass.
    """
    ax = resolve_axes(ax)
    features = result.features.ranked[:MAX_PLOTTED_FEATURES]
    y = np.arange(len(features))
    low_label, high_label = _format_range_labels(result)
    low_losses = [feature.auc_loss_low for feature in features]
    high_losses = [feature.auc_loss_high for feature in features]
    ax.barh(y - 0.2, low_losses, 0.4, color=GREEN, label=low_label)
    ax.barh(y + 0.2, high_losses, 0.4, color=PURPLE, label=high_label)
    ax.set_yticks(y, [format_label(feature.name) for feature in features])
    ax.tick_params(axis="y", which="both", length=0)
    ax.set(xlabel="AUC lost when the feature is shuffled", ylim=(len(features) - 0.4, -0.6))
    ax.legend(loc="lower right")
    return ax


def plot_feature(result: RunMetrics, name: str, *, ax: Axes | None = None) -> Axes:
    """Plot the distribution of the feature `name` in signal and background, at low and high mass.

    `name` is an entry of the config's `features`. Each histogram is normalized to unit area.
    """
    features = {feature.name: feature for feature in result.features.ranked}
    if name not in features:
        raise InputError(
            f"The result has no feature {name!r}; {format_name_suggestion(name, features)}"
        )
    ax, feature = resolve_axes(ax), features[name]
    draw_low_and_high_mass(ax, (feature.low, feature.high), _format_range_labels(result))
    ax.locator_params(axis="x", nbins=4)
    configure_x_axis(ax, name, feature.low.signal.edges)
    ax.legend(loc="best")
    return ax


def _format_range_labels(result: RunMetrics) -> tuple[str, str]:
    """Return the legend labels of the low and of the high mass range."""
    mass, ranking = format_label(result.config["mass"]), result.features
    return f"{mass} ≤ {ranking.low_mass_below:.4g}", f"{mass} ≥ {ranking.high_mass_above:.4g}"
