"""One function for each panel of the paper's page, with the conventions of `anymass.report.plots`.

`result` is the return value of `reproduce_paper`.
"""

import numpy as np
from matplotlib.axes import Axes

from anymass.report.drawing import (
    configure_x_axis,
    draw_estimates,
    draw_expected_limits,
    draw_histogram,
    draw_low_and_high_mass,
    resolve_axes,
    set_log_y_scale,
    validate_choice,
)
from anymass.report.style import (
    BACKGROUND_COLOR,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
)
from anymass.vlq.benchmark import TRUE_MASSES, V_TB
from anymass.vlq.paper.classifiers import EXAMPLE_MASSES
from anymass.vlq.paper.reach import MAX_RELATIVE_WIDTH
from anymass.vlq.paper.results import Reproduction
from anymass.vlq.paper.thresholds import PEAK_MASSES

_GEV_PER_TEV = 1000
_TRUE_MASSES_TEV = np.array(TRUE_MASSES) / _GEV_PER_TEV
_MIN_PLOTTED_EFFICIENCY = 2e-3
_MAX_PLOTTED_COUPLING = 10
_CUT_COLORS = "black", BLUE, GREEN
_LABEL_BY_FEATURE = {
    "pt_z": "$p_T(Z)$ [GeV]",
    "pt_fatjet": "$p_T(J)$ [GeV]",
    "pt_l1": r"$p_T(\ell_1)$ [GeV]",
    "pt_l2": r"$p_T(\ell_2)$ [GeV]",
    "m_top": "Top mass [GeV]",
    "dphi_z_l3": r"$\Delta\phi(Z, \ell_3)$",
    "n_forward": "Forward jets",
}
_LINE_STYLE_BY_CLASSIFIER = {
    "anymass-extended": (RED, "-"),
    "mubdt-extended": (RED, "--"),
    "anymass": ("black", "-"),
    "mubdt": (BLUE, "-"),
    "mubdt-plain": (BLUE, "--"),
    "munn": (GREEN, "-"),
    "munn-plain": (GREEN, "--"),
    "dedicated": (PURPLE, "-"),
    "pnn": (ORANGE, "-"),
    "balanced-pnn": (ORANGE, "--"),
}


def plot_rejection(result: Reproduction, *, ax: Axes | None = None) -> Axes:
    """Plot the background rejection at a signal efficiency of 70% against the T mass."""
    ax = resolve_axes(ax)
    for key in "anymass-extended", "mubdt-extended", "anymass", "mubdt", "pnn":
        classifier, (color, linestyle) = result.classifiers[key], _LINE_STYLE_BY_CLASSIFIER[key]
        label = classifier.name if "anymass" in key else f"Paper's {classifier.name}"
        rejections = classifier.figures["rejection_at_70"].by_window
        draw_estimates(ax, _TRUE_MASSES_TEV, rejections, color, ls=linestyle, label=label)
    ax.set(
        xlabel="T mass [TeV]", ylabel="Background rejection at 70% of the signal", ylim=(0, None)
    )
    ax.legend(loc="upper left")
    return ax


def plot_feature(result: Reproduction, name: str, *, ax: Axes | None = None) -> Axes:
    """Plot the feature `name` in signal and background at 1 and 6 TeV, as in figure 1."""
    validate_choice("name", name, list(result.features))
    ax, (low, high) = resolve_axes(ax), result.features[name]
    labels = [f"{mass / _GEV_PER_TEV:g} TeV" for mass in EXAMPLE_MASSES]
    draw_low_and_high_mass(ax, (low, high), labels)
    configure_x_axis(ax, name, low.signal.edges)
    ax.set_xlabel(_LABEL_BY_FEATURE[name])
    ax.legend(loc="best")
    return ax


def plot_roc(result: Reproduction, mass: int = 6000, *, ax: Axes | None = None) -> Axes:
    """Plot each classifier's ROC curve at a T `mass` of 1000 or 6000 GeV, as in figure 2."""
    validate_choice("mass", mass, EXAMPLE_MASSES)
    ax = resolve_axes(ax)
    for key, (color, linestyle) in _LINE_STYLE_BY_CLASSIFIER.items():
        classifier = result.classifiers[key]
        signal_efficiency, background_efficiency = classifier.curves[EXAMPLE_MASSES.index(mass)]
        is_plotted = background_efficiency > _MIN_PLOTTED_EFFICIENCY
        x, y = signal_efficiency[is_plotted], 1 / background_efficiency[is_plotted]
        ax.plot(x, y, linestyle, color=color, lw=1.1, label=classifier.name)
    ax.set(
        title=f"T mass {mass / _GEV_PER_TEV:g} TeV",
        xlabel="Signal efficiency",
        ylabel="Background rejection",
        yscale="log",
        xlim=(0, 1),
        ylim=(1, 1 / _MIN_PLOTTED_EFFICIENCY),
    )
    ax.legend(loc="lower left", fontsize="small")
    return ax


def plot_spectrum(result: Reproduction, key: str = "mubdt", *, ax: Axes | None = None) -> Axes:
    """Plot the mass spectra under the thresholds of `key`, "mubdt" or "munn", as in figure 3."""
    validate_choice("key", key, list(result.spectra))
    ax, labels = resolve_axes(ax), ("No cut", "Rejection 10", "Rejection 100")
    for spectra, color, label in zip(result.spectra[key], _CUT_COLORS, labels, strict=True):
        draw_histogram(ax, spectra.background, color, error_band=True, label=label)
        for peak in spectra.peaks:
            without_tails = np.where(peak.value > peak.value.max() / 30, peak.value, np.nan)
            ax.stairs(without_tails, peak.edges, baseline=None, color=color, linestyle="--")
    uncut, *_ = result.spectra[key]
    set_log_y_scale(ax, uncut.background.value, uncut.background.value / 300, headroom=0.02)
    masses = " and ".join(f"{mass / _GEV_PER_TEV:g}" for mass in PEAK_MASSES)
    ax.plot([], [], "--", color=GREY, label=f"T of {masses} TeV, $V_{{Tb}}$ = {V_TB:g}")
    ax.set(
        title=result.classifiers[key].name,
        xlabel="Reconstructed mass [GeV]",
        ylabel="Events per 100 GeV in 3 ab$^{-1}$",
    )
    ax.legend(loc="upper right")
    return ax


def plot_signal_efficiency(result: Reproduction, *, ax: Axes | None = None) -> Axes:
    """Plot the signal efficiency of the preselection and the μBDT's cuts, as in figure 4."""
    ax, labels = resolve_axes(ax), ("Preselection", "μBDT, rejection 10", "μBDT, rejection 100")
    for efficiencies, color, label in zip(result.efficiencies, _CUT_COLORS, labels, strict=True):
        draw_estimates(ax, _TRUE_MASSES_TEV, efficiencies, color, label=label)
    ax.set(xlabel="T mass [TeV]", ylabel="Signal efficiency", ylim=(0, 0.35))
    ax.legend(loc="upper center", ncols=3)
    return ax


def plot_reach(result: Reproduction, *, ax: Axes | None = None) -> Axes:
    """Plot the expected limits on |V_Tb| against the T mass, with and without the classifier.

    In the hatched region the T is too wide for the narrow-width approximation.
    """
    ax, masses = resolve_axes(ax), _TRUE_MASSES_TEV
    draw_expected_limits(ax, masses, np.array([point.after for point in result.reach]))
    uncut_limits, label = [point.before for point in result.reach], "Expected, with no classifier"
    ax.plot(masses, uncut_limits, color=BACKGROUND_COLOR, zorder=1.5, label=label)
    boundary = [point.narrow_below for point in result.reach]
    ax.fill_between(masses, boundary, _MAX_PLOTTED_COUPLING, facecolor="white", alpha=0.55, lw=0)
    ax.fill_between(
        masses,
        boundary,
        _MAX_PLOTTED_COUPLING,
        facecolor="none",
        edgecolor=GREY,
        hatch="//",
        lw=0.8,
        label=f"Γ/M above {MAX_RELATIVE_WIDTH:.0%}: not narrow",
    )
    ax.set(
        title="3 ab$^{-1}$, with ZW$^+$jj as the only background",
        xlabel="T mass [TeV]",
        ylabel="95% CL limit on $|V_{Tb}|$",
        yscale="log",
        xlim=(masses.min(), masses.max()),
        ylim=(0.01, _MAX_PLOTTED_COUPLING),
    )
    ax.legend(loc="upper left", frameon=True, framealpha=1)
    return ax
