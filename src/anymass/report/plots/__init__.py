"""One function for each panel of the pages of `run`, `search`, `compare` and `flatten`.

Each function takes the result of that command, draws on the matplotlib axes `ax` and returns
them. Without `ax` it creates a pyplot figure, which a notebook displays. The functions use the
active matplotlib style and never change it; `REPORT_STYLE` is the style of the pages.

Examples
--------
>>> import matplotlib.pyplot as plt
>>> import anymass
>>> from anymass.report import plots
>>> result = anymass.run("analysis.yaml")
>>> ax = plots.plot_closure(result, background_efficiency=0.1)
>>> ax.get_title()
'Keeping 10%: passed'
>>> _ = ax.set(xlabel="Reconstructed mass [GeV]", title="")
>>> ax.figure.savefig("closure.pdf")
>>> plt.close(ax.figure)
"""

from anymass.report.plots.compare import plot_auc_difference, plot_method_metric
from anymass.report.plots.cuts import plot_closure, plot_spectrum, plot_spectrum_ratio
from anymass.report.plots.inputs import plot_balancing, plot_feature, plot_importance
from anymass.report.plots.scores import (
    plot_auc,
    plot_flat_score,
    plot_roc,
    plot_score,
    plot_signal_efficiency,
)
from anymass.report.plots.search import (
    plot_bump_significance,
    plot_bump_spectrum,
    plot_control_check,
    plot_expected_significance,
    plot_limits,
    plot_observed_significance,
)
from anymass.report.style import REPORT_STYLE

__all__ = [
    "REPORT_STYLE",
    "plot_auc",
    "plot_auc_difference",
    "plot_balancing",
    "plot_bump_significance",
    "plot_bump_spectrum",
    "plot_closure",
    "plot_control_check",
    "plot_expected_significance",
    "plot_feature",
    "plot_flat_score",
    "plot_importance",
    "plot_limits",
    "plot_method_metric",
    "plot_observed_significance",
    "plot_roc",
    "plot_score",
    "plot_signal_efficiency",
    "plot_spectrum",
    "plot_spectrum_ratio",
]
