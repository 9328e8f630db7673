"""Measure the fraction of preselected events that lie near the generator cuts, or beyond them.

    python benchmarks/generator_cuts.py PRODUCTION

PRODUCTION is a directory in which `anymass vlq simulate` has generated signal and background
parts. The signal is generated without cuts, which shows the loss from each cut. The background
diverges without its cuts, so the fraction within a margin of each cut is reported instead.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import uproot

from anymass.events.weights import compute_relative_weights
from anymass.vlq.benchmark import FB_PER_PB, MASS_EDGES
from anymass.vlq.features import compute_features
from anymass.vlq.objects import read_objects
from anymass.vlq.selection import apply_preselection
from anymass.vlq.simulation import processes
from anymass.vlq.simulation.detector import run_shower_and_detector
from anymass.vlq.simulation.lhe import write_lhe
from anymass.vlq.simulation.matrix import MatrixElementLibrary
from anymass.vlq.simulation.momenta import compute_delta_r, compute_pt, compute_rapidity
from anymass.vlq.simulation.processes import BackgroundLegs, SignalLegs
from anymass.vlq.simulation.proton import PartonDensities
from anymass.vlq.simulation.sampler import ImportanceSampler, SamplerTuning
from anymass.vlq.simulation.tools import find_tools


def simulate_and_preselect(tools, process, events):
    """Return the parton momenta, weights in pb and reconstructed masses of the selected events."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_lhe(events, process.topologies[0].system, directory / "events.lhe")
        path = run_shower_and_detector(tools, directory, len(events.weight), seed=1)
        tree = uproot.open(path)["Delphes"]
        [objects] = read_objects(tree, path.name, fat_jet_collection="FatJet", use_btag_bit=False)
        selected = apply_preselection(objects)
        event_indices = tree["Event.Number"].array()[selected.row_indices, 0].to_numpy()
    return events.momenta[..., event_indices], selected.weight, compute_features(selected)["m_rec"]


def print_fractions(title, p, legs, partons, weight, pt_margin=0, angle_margin=0):
    """Print the weighted fraction of events that fail each cut once it is tightened by a margin."""
    leptons, jets = p[legs.CHARGED_LEPTONS], p[legs.JETS]
    min_lepton_pt = np.min([compute_pt(lepton) for lepton in leptons], axis=0)
    max_lepton_eta = np.max([abs(compute_rapidity(lepton)) for lepton in leptons], axis=0)
    min_delta_r = processes.compute_min_delta_r(p[legs.W_LEPTON], partons)
    min_jet_pt = np.min([compute_pt(jet) for jet in jets], axis=0)
    fails_cut = {
        "lepton pT": min_lepton_pt < processes.MIN_LEPTON_PT + pt_margin,
        "lepton η": max_lepton_eta > processes.MAX_LEPTON_ETA - angle_margin,
        "ΔR(ℓ, parton)": min_delta_r > processes.MAX_LEPTON_PARTON_DELTA_R - angle_margin,
        "jet pT": min_jet_pt < processes.MIN_JET_PT + pt_margin,
    }
    if len(jets) == 2:
        fails_cut["ΔR(j, j)"] = compute_delta_r(*jets) < processes.MIN_JET_DELTA_R + angle_margin
    fractions = [f"{cut} {np.average(mask, weights=weight):.1%}" for cut, mask in fails_cut.items()]
    print(f"{title}: {', '.join(fractions)}", flush=True)


def measure_signal(tools, setup_directory, true_mass, rng):
    process = processes.SingleTProcess(true_mass, has_cuts=False)
    library = MatrixElementLibrary(setup_directory / "signal", true_mass)
    sampler = ImportanceSampler(process, library, PartonDensities(tools.pythia_data_directory))
    events = sampler.generate_events(sampler.adapt_proposal(rng, 10_000), 2000, rng)
    p, weight, _ = simulate_and_preselect(tools, process, events)
    efficiency = weight.sum() / events.weight.sum() * FB_PER_PB
    title = f"{true_mass} GeV, efficiency {efficiency:.2f}, beyond"
    print_fractions(title, p, SignalLegs, p[SignalLegs.PARTONS], weight)


def measure_background(tools, setup_directory, rng):
    process = processes.ZWjjProcess()
    library = MatrixElementLibrary(setup_directory / "background")
    sampler = ImportanceSampler(process, library, PartonDensities(tools.pythia_data_directory))
    tuning = SamplerTuning.load(setup_directory / "proposal-0.json")
    events = sampler.generate_events(tuning, 5000, rng)
    p, weight, mass = simulate_and_preselect(tools, process, events)
    weight = compute_relative_weights(mass, weight) * (mass > min(MASS_EDGES))
    title, partons = "background, within 2 GeV or 0.1", p[BackgroundLegs.JETS]
    print_fractions(title, p, BackgroundLegs, partons, weight, pt_margin=2, angle_margin=0.1)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("production", type=Path, help="the output of `anymass vlq simulate`")
    setup_directory = parser.parse_args().production / "setup"
    tools, rng = find_tools(), np.random.default_rng(0)
    for true_mass in 1000, 3000, 6000:
        measure_signal(tools, setup_directory, true_mass, rng)
    measure_background(tools, setup_directory, rng)


if __name__ == "__main__":
    main()
