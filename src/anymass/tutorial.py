"""`python -m anymass.tutorial` writes the tutorial's ROOT files into the directory `ntuples`.

They contain dijet events with NanoAOD's branch names. The events come from a toy model and are not
a physics simulation. Masses and momenta are in GeV.
"""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from anymass.arrays import Bools, Floats
from anymass.atomic_write import stage_output

_OUTPUT_DIRECTORY = Path("ntuples")
_TRUE_MASSES = 1500, 1750, 2000, 2250, 2500, 2750, 3000
_MASS_RESOLUTION = 0.05
_EVENTS_PER_SIGNAL_FILE = 4000
_EVENTS_PER_BACKGROUND_FILE = 50_000
# The "data" file consists of background events and an injected signal.
_DATA_BACKGROUND_EVENT_COUNT = 30_000
_INJECTED_EVENT_COUNT = 240
_INJECTED_MASS = 2000


def _generate_events(
    mass: Floats, is_signal: Bools | bool, rng: np.random.Generator
) -> dict[str, Any]:
    """Generate the branches of one event for each `mass`, with jets in descending order of pT.

    An event has two hard jets, whose invariant mass is about `mass`, and a Poisson number of soft
    jets. Where `is_signal` is true, the hard jets are more central and have the mass and the
    two-prong substructure (low `tau21`) of a W boson.
    """
    event_count, is_signal = len(mass), np.broadcast_to(is_signal, mass.shape)
    half_delta_eta = np.where(
        is_signal, rng.normal(0, 0.55, event_count), rng.uniform(-1.3, 1.3, event_count)
    )
    jets_per_event = 2 + rng.poisson(1, event_count)

    # The arrays below have one entry for each jet.
    event_index = np.repeat(np.arange(event_count), jets_per_event)
    jet_count = len(event_index)
    jet_index = np.arange(jet_count) - (jets_per_event.cumsum() - jets_per_event)[event_index]
    is_hard = jet_index < 2
    is_boson = is_signal[event_index] & is_hard
    pt = np.where(
        is_hard,
        (mass / 2 / np.cosh(half_delta_eta))[event_index] * rng.normal(1, 0.04, jet_count),
        30 + rng.exponential(30, jet_count),
    )
    mean_eta = rng.normal(0, 0.4, event_count)[event_index]
    eta = np.where(
        is_hard,
        mean_eta + half_delta_eta[event_index] * (1 - 2 * jet_index),
        rng.normal(0, 2, jet_count),
    )
    event_phi = rng.uniform(0, 2 * np.pi, event_count)[event_index]
    phi_offset = np.where(is_hard, np.pi * jet_index, rng.uniform(0, 7, jet_count))
    jet_columns = {
        "pt": pt,
        "eta": eta,
        "phi": (event_phi + phi_offset) % (2 * np.pi) - np.pi,
        "mass": np.where(
            is_boson,
            80 * rng.lognormal(0, 0.25, jet_count),
            0.1 * pt * rng.lognormal(0, 0.6, jet_count),
        ),
        "tau21": np.where(is_boson, rng.beta(3, 4, jet_count), rng.beta(4, 3, jet_count)),
    }
    order = np.lexsort([-pt, event_index])
    return {
        "run": np.ones(event_count, np.uint32),
        "event": rng.choice(2**40, event_count, replace=False).astype(np.uint64),
        "Jet": ak.zip(
            {
                name: ak.unflatten(values[order].astype(np.float32), jets_per_event)
                for name, values in jet_columns.items()
            }
        ),
    }


def write_ntuples(output_directory: Path) -> None:
    """Create `output_directory`, and write the signal, background and data files into it."""
    rng = np.random.default_rng(0)

    def sample_signal_masses(true_mass: float, event_count: int) -> Floats:
        return true_mass * rng.normal(1, _MASS_RESOLUTION, event_count)

    def sample_background_masses(event_count: int) -> Floats:
        return 1100 + rng.exponential(450, event_count)

    def write_file(name: str, events: dict[str, Any], is_simulated: bool = True) -> None:
        weight = rng.normal(1, 0.1, len(events["run"])).astype(np.float32)
        with uproot.recreate(output_directory / f"{name}.root") as file:
            file.mktree("Events", events | ({"genWeight": weight} if is_simulated else {}))
            if is_simulated:
                file.mktree("Runs", {"genEventSumw": np.array([weight.sum(dtype=float)])})

    output_directory.mkdir()
    for true_mass in _TRUE_MASSES:
        mass = sample_signal_masses(true_mass, _EVENTS_PER_SIGNAL_FILE)
        write_file(f"Zprime_{true_mass}", _generate_events(mass, is_signal=True, rng=rng))
    for file_number in 1, 2:
        mass = sample_background_masses(_EVENTS_PER_BACKGROUND_FILE)
        write_file(f"qcd_{file_number}", _generate_events(mass, is_signal=False, rng=rng))
    mass = np.concatenate(
        [
            sample_background_masses(_DATA_BACKGROUND_EVENT_COUNT),
            sample_signal_masses(_INJECTED_MASS, _INJECTED_EVENT_COUNT),
        ]
    )
    is_signal = np.arange(len(mass)) >= _DATA_BACKGROUND_EVENT_COUNT
    write_file("data", _generate_events(mass, is_signal, rng), is_simulated=False)


def main() -> None:
    if _OUTPUT_DIRECTORY.exists():
        raise SystemExit(f"Error: {_OUTPUT_DIRECTORY} exists already. Move or remove it first.")
    with stage_output(_OUTPUT_DIRECTORY) as temporary_path:
        write_ntuples(temporary_path)


if __name__ == "__main__":
    main()
