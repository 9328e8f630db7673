"""A search's likelihood as a HistFactory workspace, in pyhf's JSON schema."""

from typing import Any

from anymass.exporters.workspace_layout import MAX_FREE_FACTOR, Channel, WorkspaceLayout
from anymass.likelihood.binned import ProcessTemplate


def build_histfactory_spec(layout: WorkspaceLayout) -> dict[str, Any]:
    samples: dict[str, list[dict[str, Any]]] = {channel.name: [] for channel in layout.channels}
    for channel, process in layout.columns:
        samples[channel.name].append(
            {
                "name": layout.process_names[process],
                "data": process.yields[channel.bins].tolist(),
                "modifiers": _build_modifiers(layout, channel, process),
            }
        )
    max_strength = layout.workspace.max_strength
    parameters = [{"name": "mu", "inits": [max_strength / 10], "bounds": [[0, max_strength]]}]
    parameters += [
        {"name": layout.parameter_names[name], "bounds": [[0, MAX_FREE_FACTOR]]}
        for name in layout.likelihood.free_names
    ]
    return {
        "version": "1.0.0",
        "channels": [{"name": name, "samples": samples[name]} for name in samples],
        "observations": [
            {"name": channel.name, "data": layout.workspace.counts[channel.bins].tolist()}
            for channel in layout.channels
        ],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": parameters}}],
    }


def _build_modifiers(
    layout: WorkspaceLayout, channel: Channel, process: ProcessTemplate
) -> list[dict[str, Any]]:
    bins, names = channel.bins, layout.parameter_names
    yields = process.yields[bins]
    modifiers: list[dict[str, Any]] = []

    def add_modifier(name: str, modifier_type: str, data: object = None) -> None:
        modifiers.append({"name": name, "type": modifier_type, "data": data})

    if process.is_signal:
        add_modifier("mu", "normfactor")
    for name, (down_factor, up_factor) in layout.get_scales(channel, process).items():
        add_modifier(names[name], "normsys", {"lo": down_factor, "hi": up_factor})
    for name, (down, up) in process.shifts.items():
        low, high = (yields + down[bins]).tolist(), (yields + up[bins]).tolist()
        add_modifier(names[name], "histosys", {"lo_data": low, "hi_data": high})
    for name in layout.get_free_factors(channel, process):
        add_modifier(names[name], "normfactor")
    if not process.is_signal and layout.likelihood.bin_error[bins].any():
        errors = layout.compute_errors(channel, process)
        add_modifier(f"staterror_{channel.name}", "staterror", errors.tolist())
    return modifiers
