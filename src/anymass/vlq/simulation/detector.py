"""Showering parton-level events with Pythia, and simulating the detector with Delphes."""

from pathlib import Path
from string import Template

from anymass.vlq.simulation.model import read_card
from anymass.vlq.simulation.tools import SimulationTools


def run_shower_and_detector(
    tools: SimulationTools, directory: Path, event_count: int, seed: int
) -> Path:
    """Process `directory`/events.lhe, and return the path of the Delphes file written beside it."""
    overrides = Template(read_card("detector.tcl")).substitute(seed=seed)
    default_card = tools.detector_card.read_text(encoding="utf-8")
    (directory / "detector.tcl").write_text(default_card + overrides, encoding="utf-8")
    settings = Template(read_card("shower.cmnd")).substitute(events=event_count, seed=seed)
    (directory / "shower.cmnd").write_text(settings, encoding="utf-8")
    command = tools.delphes_executable, "detector.tcl", "shower.cmnd", "events.root"
    tools.run_program(command, directory)
    return directory / "events.root"
