"""The channels, processes and names of an exported likelihood."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from anymass.arrays import Floats
from anymass.errors import ExportError
from anymass.inference.results import Workspace
from anymass.likelihood.binned import Likelihood, ProcessTemplate

MAX_FREE_FACTOR = 20
_MAX_CORRECTION_SLOPE = 1.1
"""HistFactory interpolates exp(α · slope) by a polynomial, which is inaccurate beyond this."""
_MAX_CORRECTION_PARTS = 100


@dataclass(frozen=True, eq=False)
class Channel:
    """The consecutive `bins` of the likelihood that lie between the mass `edges`."""

    name: str
    bins: slice
    edges: Floats

    @property
    def first_bin(self) -> int:
        return self.bins.start


class WorkspaceLayout:
    """A workspace as channels in which every normalisation is constant, with valid names.

    HistFactory and Combine scale a process by one factor in a whole channel. So a channel is a
    category if its corrections do not vary with the mass, and otherwise a run of its bins.
    `columns` lists each process of each channel. `shape_parameters` holds the nuisances that change
    a template's shape.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.likelihood = likelihood = _split_steep_corrections(workspace.likelihood)
        self._background = likelihood.background_yields
        self.categories, self.channels = _split_into_channels(workspace)
        self.columns = self.list_columns(self.channels)
        names = _sanitize_names((process.name for process in likelihood.processes), ["data_obs"])
        self.process_names = dict(zip(likelihood.processes, names, strict=True))
        parameters = [*likelihood.constrained_names, *likelihood.free_names]
        # pyhf reserves `lumi` for its luminosity modifier, and Combine calls the strength `r`.
        reserved = ["mu", "r", "lumi", *(f"staterror_{channel.name}" for channel in self.channels)]
        names = _sanitize_names(parameters, reserved)
        self.parameter_names = dict(zip(parameters, names, strict=True))
        self.shape_parameters = {name for p in likelihood.processes for name in p.shifts}

    def list_columns(self, channels: Iterable[Channel]) -> list[tuple[Channel, ProcessTemplate]]:
        return [
            (channel, process)
            for channel in channels
            for process in self.likelihood.processes
            if process.yields[channel.bins].any()
        ]

    def get_scales(
        self, channel: Channel, process: ProcessTemplate
    ) -> dict[str, tuple[float, float]]:
        """Return the factors at −1σ and +1σ of each nuisance that scales `process` in `channel`."""
        index = channel.first_bin
        scales = {name: (down[index], up[index]) for name, (down, up) in process.scales.items()}
        for name, slopes in () if process.is_signal else self.likelihood.corrections.items():
            if slope := slopes[index]:
                scales[name] = math.exp(-slope), math.exp(slope)
        return scales

    def get_free_factors(self, channel: Channel, process: ProcessTemplate) -> list[str]:
        return [name for name, mask in process.free_factors.items() if mask[channel.first_bin]]

    def compute_errors(self, channel: Channel, process: ProcessTemplate) -> Floats:
        """Return the absolute error of `process` in each bin of `channel`, or 0 for a signal.

        Each bin's variance is divided among the backgrounds in proportion to their yields.
        """
        bins = channel.bins
        yields = 0 if process.is_signal else process.yields[bins]
        return self.likelihood.bin_error[bins] * np.sqrt(yields * self._background[bins])


def _split_steep_corrections(likelihood: Likelihood) -> Likelihood:
    """Replace each correction that is too steep for HistFactory by n parts of slope / √n.

    The sum of n unit Gaussians, divided by √n, is a unit Gaussian, so the model is the same.
    """
    corrections = {}
    for name, slopes in likelihood.corrections.items():
        slope = np.abs(slopes).max()
        part_count = math.ceil((slope / _MAX_CORRECTION_SLOPE) ** 2)
        if part_count > _MAX_CORRECTION_PARTS:
            raise ExportError(
                f"HistFactory cannot hold the correction {name!r}: its slope is {slope:.3g}, "
                f"and the limit is {_MAX_CORRECTION_SLOPE * _MAX_CORRECTION_PARTS**0.5:g}."
            )
        if part_count <= 1:
            corrections[name] = slopes
        else:
            corrections |= {f"{name} part {k}": slopes / part_count**0.5 for k in range(part_count)}
    return replace(likelihood, corrections=corrections)


def _split_into_channels(workspace: Workspace) -> tuple[list[Channel], list[Channel]]:
    """Return the categories, and their runs of bins with equal factors."""
    likelihood, edges = workspace.likelihood, workspace.binning.mass_edges
    category_count, mass_bin_count = workspace.binning.shape
    factors = [*likelihood.corrections.values()]
    for process in likelihood.processes:
        factors += [*process.free_factors.values(), *chain.from_iterable(process.scales.values())]
    cells = np.reshape(factors, (-1, category_count, mass_bin_count))
    categories, channels = [], []
    for category, is_changing in enumerate(np.diff(cells).any(axis=0)):
        name, offset = f"category{category}", category * mass_bin_count
        categories.append(Channel(name, slice(offset, offset + mass_bin_count), edges))
        for start, stop in pairwise(
            [0, *(np.flatnonzero(is_changing) + 1).tolist(), mass_bin_count]
        ):
            run_name = f"{name}_bin{start:03}" if is_changing.any() else name
            bins = slice(offset + start, offset + stop)
            channels.append(Channel(run_name, bins, edges[start : stop + 1]))
    return categories, channels


def _sanitize_names(names: Iterable[str], reserved: list[str]) -> list[str]:
    """Convert `names` to ASCII identifiers that differ from each other and from `reserved`."""
    identifiers, used = [], set(reserved)
    for name in names:
        identifier = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
        if not identifier[:1].isalpha():
            identifier = f"x{identifier}"
        while identifier in used:
            identifier += "_"
        identifiers.append(identifier)
        used.add(identifier)
    return identifiers
