"""The main job on some of the shipped events, which it leaves behind as an example to copy."""

from pathlib import Path
from textwrap import fill

from anymass.atomic_write import stage_output
from anymass.progress import Progress
from anymass.vlq import shipped
from anymass.vlq.benchmark import EXTENDED_FEATURES, LUMINOSITY, MASS_EDGES, PAPER_FEATURES
from anymass.workflows.run import RunResult, run

_EVENTS_PER_CLASS = 55_000
_OTHER_FEATURES = fill(
    ", ".join(EXTENDED_FEATURES[len(PAPER_FEATURES) :]), 90, subsequent_indent="#   "
)
_CONFIG = f"""\
# A single vector-like T quark at the HL-LHC, simulated with MadGraph, Pythia and Delphes.
# The weights are events in 3 ab⁻¹, for V_Tb = 0.1. Masses and momenta are in GeV.
mass: m_rec
features: [{", ".join(PAPER_FEATURES)}]
# The files have more features to try:
#   {_OTHER_FEATURES}
weight: weight
event_id: event
samples:
  T: {{kind: signal, files: signal.parquet, true_mass: m_true}}
  ZWjj: {{kind: background, files: background.parquet}}
"""


def run_demo(output_directory: Path, progress: Progress) -> RunResult:
    """Write the events and their config to `output_directory`/events, run on them, and save."""
    with stage_output(output_directory) as temporary_directory:
        result = run(_write_inputs(temporary_directory / "events"), progress=progress)
        result.save(temporary_directory, progress=progress)
    return result


def _write_inputs(directory: Path) -> Path:
    """Write a subsample of the shipped events and its config, and return the config's path."""
    directory.mkdir(parents=True)
    kinds: tuple[shipped.Kind, ...] = "signal", "background"
    for kind in kinds:
        all_events = shipped.load(kind)
        in_range = all_events[all_events.m_rec.between(MASS_EDGES[0], MASS_EDGES[-1])]
        events = in_range.sample(_EVENTS_PER_CLASS, random_state=0).sort_index()
        cross_section = events.pop("cross_section") if kind == "signal" else 1
        events["weight"] *= cross_section * LUMINOSITY * len(in_range) / len(events)
        events.to_parquet(directory / f"{kind}.parquet", index=False)
    config_path = directory / "analysis.yaml"
    config_path.write_text(_CONFIG, encoding="utf-8")
    return config_path
