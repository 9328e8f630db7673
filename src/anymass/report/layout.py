"""Page-wide figures that consist of several panels."""

from collections.abc import Callable, Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_PAGE_WIDTH_INCHES = 11


def create_panels(
    row_count: int, column_count: int, height: float, **subplot_options: Any
) -> tuple[Figure, Any]:
    """Return a figure of `height` inches, and its axes with the shape (row_count, column_count).

    pyplot does not track the figure, so saving a page displays nothing in a notebook.
    """
    figure = Figure(figsize=(_PAGE_WIDTH_INCHES, height), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False, **subplot_options)


def make_single_panel(plot: Callable[..., Axes], height: float, result: object) -> Figure:
    """Return a figure of `height` inches whose only panel is `plot(result, ax=...)`."""
    figure, ((ax,),) = create_panels(1, 1, height)
    plot(result, ax=ax)
    return figure


def remove_legends(axes: Iterable[Axes]) -> tuple[list[Artist], list[str]]:
    """Remove the legends of `axes`, and return the handles and labels of the longest one."""
    handles: list[Artist] = []
    labels: list[str] = []
    for ax in axes:
        if legend := ax.get_legend():
            if len(legend.texts) > len(labels):
                handles, labels = ax.get_legend_handles_labels()
            legend.remove()
    return handles, labels


def merge_legends(figure: Figure, column_count: int) -> Figure:
    """Replace the panels' legends, which have the same entries, with one above `figure`."""
    handles, labels = remove_legends(figure.axes)
    if handles:
        figure.legend(handles, labels, loc="outside upper center", ncols=column_count)
    return figure
