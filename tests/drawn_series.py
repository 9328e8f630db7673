"""Reading the data and colours back from matplotlib axes, by their legend labels."""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from numpy.testing import assert_allclose

SIGNAL_RED, BACKGROUND_BLUE = "#bd1f01", "#1845fb"


@dataclass
class DrawnSeries:
    """`x` holds the bin centres if the series is a histogram."""

    x: np.ndarray
    y: np.ndarray
    color: str


def create_axes():
    return Figure().add_subplot()


def read_series(ax, label):
    artists, labels = ax.get_legend_handles_labels()
    artist = artists[labels.index(label)]
    if isinstance(artist, StepPatch):
        values, edges, _ = artist.get_data()
        return DrawnSeries((edges[1:] + edges[:-1]) / 2, values, to_hex(artist.get_edgecolor()))
    line = artist.lines[0] if isinstance(artist, ErrorbarContainer) else artist
    return DrawnSeries(*line.get_xydata().T, to_hex(line.get_color()))


def assert_shows_pair(ax, pair, label_suffix=""):
    """The series labelled as each class must have that class's histogram and colour."""
    assert not np.allclose(pair.signal.value, pair.background.value), "A swap would be invisible."
    for name, histogram, color in (
        ("Signal", pair.signal, SIGNAL_RED),
        ("Background", pair.background, BACKGROUND_BLUE),
    ):
        series = read_series(ax, name + label_suffix)
        assert_allclose(series.y, histogram.value, err_msg=name)
        assert series.color == color
