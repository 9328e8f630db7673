"""The figures of the paper's page, each an arrangement of panels from `anymass.vlq.paper.plots`."""

from functools import partial

from matplotlib.figure import Figure

from anymass.report.figures import FigureTable
from anymass.report.layout import create_panels, make_single_panel, merge_legends, remove_legends
from anymass.vlq.paper import plots
from anymass.vlq.paper.classifiers import EXAMPLE_MASSES
from anymass.vlq.paper.results import Reproduction


def _make_features_figure(result: Reproduction) -> Figure:
    figure, axes = create_panels(2, 4, 5.4)
    *feature_axes, legend_ax = axes.flat
    for ax, name in zip(feature_axes, result.features, strict=True):
        plots.plot_feature(result, name, ax=ax).minorticks_off()
    legend_ax.axis("off")
    legend_ax.legend(*remove_legends(feature_axes), loc="center")
    return figure


def _make_roc_figure(result: Reproduction) -> Figure:
    figure, (axes,) = create_panels(1, 2, 5.6, sharey=True)
    for ax, mass in zip(axes, EXAMPLE_MASSES, strict=True):
        plots.plot_roc(result, mass, ax=ax).label_outer()
    return merge_legends(figure, column_count=4)


def _make_spectrum_figure(result: Reproduction) -> Figure:
    figure, (axes,) = create_panels(1, 2, 5, sharey=True)
    for ax, key in zip(axes, result.spectra, strict=True):
        plots.plot_spectrum(result, key, ax=ax).label_outer()
    return figure


PAPER_FIGURES: FigureTable[Reproduction] = {
    "headline": partial(make_single_panel, plots.plot_rejection, 4.6),
    "figure_1": _make_features_figure,
    "figure_2": _make_roc_figure,
    "figure_3": _make_spectrum_figure,
    "figure_4": partial(make_single_panel, plots.plot_signal_efficiency, 4),
    "reach": partial(make_single_panel, plots.plot_reach, 5),
}
