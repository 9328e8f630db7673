"""Running MadEvent, which is MadGraph's event generator."""

import gzip
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from anymass.errors import ToolError
from anymass.vlq.benchmark import COLLIDER_ENERGY, FB_PER_PB
from anymass.vlq.simulation import model, processes
from anymass.vlq.simulation.tools import SimulationTools

RunSettings = Mapping[str, object]
"""Entries of the run card and the parameter card, in order. None is a command without a value."""

JET_CUTS: RunSettings = {
    "ptj": processes.MIN_JET_PT,
    "drjj": processes.MIN_JET_DELTA_R,
    "sde_strategy": 2,
}
# Without cut_decays, MadEvent silently skips the cuts on leptons from decays.
LEPTON_CUTS: RunSettings = {
    "cut_decays": True,
    "ptl": processes.MIN_LEPTON_PT,
    "etal": processes.MAX_LEPTON_ETA,
}
HALF_HT_SCALE: RunSettings = {"dynamical_scale_choice": 3}


@dataclass(frozen=True)
class MadEventRun:
    cross_section: float
    """In fb."""
    cross_section_error: float
    """MadEvent's integration error, in fb."""
    lhe_text: str
    """The events in the Les Houches format, with all cards in the header."""


def generate_events(
    tools: SimulationTools,
    process: str,
    run_settings: Sequence[RunSettings],
    *,
    mass_slice: tuple[int, int] | None = None,
) -> list[MadEventRun]:
    """Run MadEvent on `process` once for each item of `run_settings`.

    MadGraph's default cuts are switched off. `mass_slice` restricts m_ZWj to a range in GeV.
    """
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        model.write_ufo_model(tools, directory)
        common_settings: dict[str, object] = {
            "no_parton_cut": None,
            "ebeam": COLLIDER_ENERGY / 2,
            "use_syst": False,
        }
        if mass_slice:
            min_mass, max_mass = mass_slice
            source = Template(model.read_card("slice.f")).substitute(low=min_mass, high=max_mass)
            (directory / "slice.f").write_text(source, encoding="utf-8")
            common_settings |= {"custom_fcts": directory / "slice.f", "dsqrt_shat": min_mass}
        script = ["set automatic_html_opening False", "set auto_update 0", "set nb_core 1"]
        script += [f"import model ./{model.UFO_NAME}", f"generate {process}", "output me -nojpeg"]
        event_paths = []
        for run_index, settings in enumerate(run_settings):
            script += [f"launch -n run{run_index}"]
            script += [
                f"set {name} {'' if value is None else value}"
                for name, value in {**common_settings, **settings}.items()
            ]
            script += ["done"]
            event_paths.append(directory / f"me/Events/run{run_index}/unweighted_events.lhe.gz")
        (directory / "script.mg5").write_text("\n".join(script) + "\n", encoding="utf-8")
        log = tools.run_program([tools.madgraph_directory / "bin/mg5_aMC", "script.mg5"], directory)
        # MadGraph exits with status 0 even after a failure.
        if not all(path.exists() for path in event_paths):
            cause = log[max(log.find("interrupted with error"), 0) :].splitlines()[:6]
            raise ToolError(f"MadEvent wrote no events for {process!r}: " + "\n".join(cause))
        estimates = re.findall(r"Cross-section : +(\S+) \+- (\S+) pb", log)
        return [
            _read_run(path, float(cross_section), float(error))
            for path, (cross_section, error) in zip(event_paths, estimates, strict=True)
        ]


def compute_signal_cross_section(tools: SimulationTools, true_mass: int, seed: int) -> float:
    """Return σ(pp → T b̄ j) in fb at V_Tb = 0.1, with no cuts and MadEvent's default scale."""
    settings = {
        "mtp": true_mass,
        "wtp": model.RELATIVE_WIDTH * true_mass,
        "nevents": 2000,
        "iseed": seed,
    }
    [run] = generate_events(tools, model.SIGNAL_PROCESS, [settings])
    return run.cross_section


def _read_run(path: Path, logged_cross_section: float, logged_error: float) -> MadEventRun:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        text = file.read()
    # Each event's weight equals the cross section. The file's init block can omit subprocesses.
    cross_section = FB_PER_PB * float(re.findall(r"<event>\n *\d+ +\d+ +(\S+)", text)[0])
    return MadEventRun(cross_section, cross_section * logged_error / logged_cross_section, text)
