"""The colours of the plots, and the matplotlib style of the HTML pages."""

from typing import Any

import mplhep

SIGNAL_COLOR = "#bd1f01"
BACKGROUND_COLOR = "#1845fb"
FIXED_CUT_COLOR = "#e76300"
GREY = "#717581"
ONE_SIGMA_COLOR, TWO_SIGMA_COLOR = "#3bb143", "#ffd700"

BLUE, GREEN, PURPLE, ORANGE = SERIES_COLORS = "#1845fb", "#00876c", "#832db6", "#e76300"
RED = "#bd1f01"
METHOD_COLORS = ("black", *SERIES_COLORS, RED, "#3f90da", "#a96b59", GREY)

REPORT_STYLE: list[Any] = [
    "default",
    mplhep.style.ROOT,
    {
        "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
        "font.size": 12,
        "axes.labelsize": 12,
        "axes.titlesize": 12,
        "axes.linewidth": 1,
        "axes.formatter.limits": (-3, 5),
        "legend.fontsize": 10.5,
        "lines.linewidth": 1.4,
        "lines.markersize": 4,
        "figure.constrained_layout.wspace": 0.05,
        "savefig.bbox": "standard",
        **{f"{axis}tick.labelsize": 11 for axis in "xy"},
        **{f"{axis}tick.major.size": 6 for axis in "xy"},
        **{f"{axis}tick.minor.size": 3 for axis in "xy"},
    },
]
"""A style for `matplotlib.style.context`."""
