"""Search ATLAS open data for a Z′ that decays to top quarks, with no background simulation.

    python benchmarks/atlas_zprime.py DATA

DATA/atlas_zprime holds 1 fb⁻¹ of lepton-plus-jets data at 8 TeV, and simulated Z′ signals. The data
are the background, for the training too. Each injection adds simulated events to the data, removes
them from the signal sample, and trains again. The outputs are written to build/atlas_zprime.
"""

import awkward as ak
import numpy as np
import uproot
from checks import Checks, get_data_directory

import anymass

CROSS_SECTIONS = {500: 82, 750: 20, 1000: 5.5, 1250: 1.9, 1500: 0.83}
CROSS_SECTIONS |= {1750: 0.3, 2000: 0.14, 2250: 0.067, 2500: 0.035, 3000: 0.012}
"""In pb, by the Z′ mass in GeV."""
LUMINOSITY, GENERATED_COUNT = 1000, 100_000
INJECTED_COUNTS = {750: 400, 1000: 200, 1500: 120, 2000: 60}
"""Each is about four times the fit's error."""
INJECTION_REPEAT_COUNT = 5
DEFINITIONS = {
    "jets": "PtEtaPhiEVector(jet_pt, jet_eta, jet_phi, jet_E)",
    "lepton": "PtEtaPhiEVector(lep_pt, lep_eta, lep_phi, lep_E)[0]",
    "neutrino": "p4(met_et, 0, met_phi, 0)",
    "top_pair": "lepton + neutrino + jets[0] + jets[1] + jets[2] + jets[3]",
}
FEATURES = [
    *(f"jet_{name}[{index}]" for name in ("pt", "eta") for index in range(4)),
    *("jet_m[0]", "jet_m[1]", "lep_pt[0]", "lep_eta[0]", "met_et", "jet_n", "sum(jet_MV1 > 0.79)"),
    *("min(delta_r(jets, lepton))", "delta_phi(lepton, neutrino)", "delta_r(jets[0], jets[1])"),
]


def read_events(directory, name):
    files = {str(path): "mini" for path in sorted(directory.glob(f"{name}.*.root"))}
    return uproot.concatenate(files, filter_name=["jet_*", "lep_*", "met_*", "*_COMBINED"])


def make_analysis(data, signals, **settings):
    samples = {
        f"Z' {mass}": anymass.Sample(
            kind="signal",
            files=events,
            true_mass=mass,
            weight=f"scaleFactor_COMBINED * {LUMINOSITY * CROSS_SECTIONS[mass] / GENERATED_COUNT}",
        )
        for mass, events in signals.items()
    }
    return anymass.Analysis(
        mass="top_pair.mass / 1000",
        features=FEATURES,
        define=DEFINITIONS,
        samples=samples | {"data": anymass.Sample(kind="data", files=data)},
        **settings,
    )


def measure_injection(data, signals, mass, rng):
    """Return the fitted number of signal events, its error, and the local significance."""
    signal = signals[mass]
    weight = np.asarray(signal.scaleFactor_COMBINED, float).clip(0)
    rows = rng.choice(len(signal), INJECTED_COUNTS[mass], replace=False, p=weight / weight.sum())
    remaining = signal[~np.isin(np.arange(len(signal)), rows)]
    analysis = make_analysis(
        ak.concatenate([data, signal[rows]]), signals | {mass: remaining}, search={"masses": [mass]}
    )
    [point] = anymass.search(analysis, unblind=True, ignore_checks=True).points
    total, discovery = sum(category.signal.sum() for category in point.categories), point.discovery
    return discovery.signed_strength * total, discovery.strength_error * total, discovery.observed


def main():
    directory, rng = get_data_directory(__doc__) / "atlas_zprime", np.random.default_rng(0)
    data = read_events(directory, "data")
    signals = {mass: read_events(directory, f"zprime{mass}") for mass in CROSS_SECTIONS}
    result = anymass.search(make_analysis(data, signals), unblind=True)
    print(result, flush=True)
    result.save("build/atlas_zprime")
    with Checks() as checks:
        checks.require_condition(not result.failures, "the search passes its checks")
        has_limits = set(CROSS_SECTIONS) <= {point.mass for point in result.points}
        checks.require_condition(has_limits, "each simulated mass has a limit")
        significance = max(result.global_significance, result.scan.excess.global_significance)
        checks.require_condition(significance < 3, "no excess reaches 3σ globally")
        points = {point.mass: point for point in result.points}
        for mass, count in INJECTED_COUNTS.items():
            fitted, error, local = np.mean(
                [
                    measure_injection(data, signals, mass, rng)
                    for _ in range(INJECTION_REPEAT_COUNT)
                ],
                axis=0,
            )
            total = sum(category.signal.sum() for category in points[mass].categories)
            before = points[mass].discovery.signed_strength * total
            print(
                f"{count} events injected at {mass} GeV: {fitted:.0f} ± {error:.0f} fitted, "
                f"{before:.0f} without the injection, {local:.1f}σ",
                flush=True,
            )
            is_recovered = abs((fitted - before) / count - 1) < 0.2
            checks.require_condition(is_recovered, f"the signal at {mass} GeV is recovered")


if __name__ == "__main__":
    main()
