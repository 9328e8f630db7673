"""A search's likelihood as a CMS Combine datacard, and its templates as ROOT histograms.

If every channel is a single bin, the card is a counting experiment that needs no templates.
"""

from typing import Any

import numpy as np
from uproot.writing.identify import to_TAxis, to_TH1x

from anymass.arrays import Floats
from anymass.exporters.workspace_layout import MAX_FREE_FACTOR, Channel, WorkspaceLayout
from anymass.likelihood.binned import ProcessTemplate

_SEPARATOR = "-" * 40


def build_root_templates(layout: WorkspaceLayout) -> dict[str, Any]:
    """Return each channel's histograms by path. For a counting card, they are each category's."""
    channels = layout.categories if _is_counting(layout) else layout.channels
    histograms = {}
    for channel in channels:
        counts = layout.workspace.counts[channel.bins]
        histograms[f"{channel.name}/data_obs"] = _make_root_histogram(channel.edges, counts, counts)
    for channel, process in layout.list_columns(channels):
        templates = {"": process.yields[channel.bins]}
        for parameter in layout.shape_parameters.intersection(process.scales):
            sides = _compute_varied_yields(channel, process, parameter)
            for suffix, yields in zip(("Down", "Up"), sides, strict=True):
                templates[f"_{layout.parameter_names[parameter]}{suffix}"] = yields
        variances = layout.compute_errors(channel, process) ** 2
        for suffix, yields in templates.items():
            path = f"{channel.name}/{layout.process_names[process]}{suffix}"
            histograms[path] = _make_root_histogram(channel.edges, yields, variances)
    return dict(sorted(histograms.items()))


def format_datacard(layout: WorkspaceLayout) -> str:
    columns, likelihood, workspace = layout.columns, layout.likelihood, layout.workspace
    is_counting = _is_counting(layout)
    # Combine identifies a signal by a process id of at most 0. The signals come first.
    signal_count = sum(process.is_signal for process in likelihood.processes)
    process_ids = {
        process: index for index, process in enumerate(likelihood.processes, 1 - signal_count)
    }
    process_rows = [
        ["bin", "", *(channel.name for channel, _ in columns)],
        ["process", "", *(layout.process_names[process] for _, process in columns)],
        ["process", "", *(str(process_ids[process]) for _, process in columns)],
        ["rate", "", *(f"{p.yields[channel.bins].sum():.9g}" for channel, p in columns)],
    ]
    nuisance_rows = _format_nuisance_rows(layout, is_counting)
    widths = [max(map(len, column)) for column in zip(*process_rows, *nuisance_rows, strict=True)]

    def align_row(row: list[str]) -> str:
        return "  ".join(map(str.ljust, row, widths, strict=True)).rstrip()

    lines = [
        f"# Written by anymass, for a signal of mass {workspace.mass:g}.",
        "# A datacard cannot hold the range of r, and the default may not suit this signal. Run:",
        f"# combine -M AsymptoticLimits datacard.txt --rMin 0 --rMax {workspace.max_strength:.3g}",
    ]
    if workspace.blind:
        lines.append("# Blind: data_obs is the expected background.")
    if is_counting and layout.shape_parameters:
        lines.append("# Shape uncertainties are lnN in each bin: exact at 0 and at 1 sigma.")
    gamma_channels = [
        c for c in layout.channels if likelihood.bin_error[c.bins].any()
    ] * is_counting
    observations = [f"{workspace.counts[channel.bins].sum():.12g}" for channel in layout.channels]
    shapes = "shapes * * templates.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC"
    lines += [
        f"imax {len(layout.channels)}",
        f"jmax {len(likelihood.processes) - 1}",
        f"kmax {len(nuisance_rows) + len(gamma_channels)}",
        _SEPARATOR,
        *([] if is_counting else [shapes, _SEPARATOR]),
        " ".join(["bin", *(channel.name for channel in layout.channels)]),
        " ".join(["observation", *observations]),
        _SEPARATOR,
        *map(align_row, process_rows),
        _SEPARATOR,
        *map(align_row, nuisance_rows),
    ]
    for channel, process in columns:
        factors = [layout.parameter_names[n] for n in layout.get_free_factors(channel, process)]
        if is_counting and not process.is_signal and likelihood.bin_error[channel.first_bin]:
            factors.append(f"staterror_{channel.name}")
        target = f"{channel.name} {layout.process_names[process]}"
        lines += [f"{name} rateParam {target} 1 [0,{MAX_FREE_FACTOR}]" for name in factors]
    lines += [
        f"staterror_{channel.name} param 1 {likelihood.bin_error[channel.first_bin]:.7g}"
        for channel in gamma_channels
    ]
    return "\n".join(lines + ([] if is_counting else ["* autoMCStats 0"])) + "\n"


def _is_counting(layout: WorkspaceLayout) -> bool:
    return len(layout.channels) == len(layout.likelihood.bin_error)


def _format_nuisance_rows(layout: WorkspaceLayout, is_counting: bool) -> list[list[str]]:
    """Return the datacard fields of each constrained nuisance. Combine's lnN order is down/up."""
    shape_parameters = set() if is_counting else layout.shape_parameters
    entries = {name: ["-"] * len(layout.columns) for name in layout.likelihood.constrained_names}
    for index, (channel, process) in enumerate(layout.columns):
        for name, (down, up) in layout.get_scales(channel, process).items():
            if is_counting and name in process.shifts:
                sides = _compute_varied_yields(channel, process, name)
                down, up = (side[0] / process.yields[channel.first_bin] for side in sides)
            entries[name][index] = "1" if name in shape_parameters else f"{down:.7f}/{up:.7f}"
    return [
        [layout.parameter_names[name], "shape" if name in shape_parameters else "lnN", *fields]
        for name, fields in entries.items()
    ]


def _compute_varied_yields(channel: Channel, process: ProcessTemplate, name: str) -> list[Floats]:
    """Return the yields of `process` in `channel`, with the nuisance `name` at −1σ and at +1σ."""
    shifts = process.shifts.get(name, np.zeros((2, len(process.yields))))
    return [
        (process.yields[channel.bins] + shift[channel.bins]) * scale[channel.bins]
        for scale, shift in zip(process.scales[name], shifts, strict=True)
    ]


def _make_root_histogram(edges: Floats, values: Floats, variances: Floats) -> Any:
    """Return a TH1D with per-bin `variances`, and empty underflow and overflow bins."""
    centres, total = (edges[1:] + edges[:-1]) / 2, values.sum()
    return to_TH1x(
        fName=None,
        fTitle="",
        data=np.pad(values.astype(float), 1),
        fEntries=total,
        fTsumw=total,
        fTsumw2=variances.sum(),
        fTsumwx=values @ centres,
        fTsumwx2=values @ centres**2,
        fSumw2=np.pad(variances.astype(float), 1),
        fXaxis=to_TAxis("xaxis", "mass", len(values), edges[0], edges[-1], edges),
    )
