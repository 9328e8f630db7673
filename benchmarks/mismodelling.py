"""Test the search on a toy whose data differ from its simulation.

    python benchmarks/mismodelling.py [--simulations N]

tests/gaussian_toy.py defines the toy and its mismodellings. Each simulation has 200,000 background
events and its own training, and is made with and without mass-dependent features. The bias, the
recovered signal and the expected limit come from Asimov data. The p-values, the verdicts and the
coverage come from one pseudo-experiment for each mismodelling; their sizes alternate.

Results are kept in build/mismodelling, so an interrupted run continues. Delete that
directory after a change to the code.
"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, make_argument_parser
from scipy.stats import kstest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from gaussian_toy import MISMODELLINGS
from trained_toy import TrainedSimulation

CACHE_DIRECTORY = Path("build/mismodelling")
MAX_LIMIT_RATIOS = {100_000: 1.35, 1_000_000: 1.45}
"""For each number of data events, the highest allowed expected limit over the ideal one."""


def measure_simulation(seed, is_mass_dependent):
    path = CACHE_DIRECTORY / f"{seed}_{is_mass_dependent}.json"
    if not path.exists():
        simulation = TrainedSimulation(seed, is_mass_dependent)
        counts = list(MAX_LIMIT_RATIOS)
        experiments = [
            simulation.run_experiment(counts[(seed + is_mass_dependent + index) % 2], name)
            for index, name in enumerate(MISMODELLINGS)
        ]
        path.write_text(json.dumps([list(simulation.measure_asimov(counts)), experiments]))
    return [pd.DataFrame(rows) for rows in json.loads(path.read_text())]


def main():
    parser = make_argument_parser(__doc__)
    parser.add_argument("--simulations", type=int, default=5)
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    cases = product(range(parser.parse_args().simulations), (False, True))
    tables = zip(*(measure_simulation(*case) for case in cases), strict=True)
    asimov, experiments = map(pd.concat, tables)
    summary = asimov.groupby(["data_count", "mismodelling"]).agg(
        bias_rms=("bias", lambda bias: np.sqrt(np.mean(bias**2))),
        max_bias=("bias", lambda bias: bias.abs().max()),
        recovered=("recovered", "mean"),
    )
    print(summary.round(2))
    ratios = asimov.groupby("data_count").limit_ratio.agg(["min", "mean", "max"])
    print(f"\nExpected over ideal limit\n{ratios.round(2)}\n")
    with Checks() as checks:
        for name in "global_p_value", "scan_p_value", "fit_p_value":
            values = experiments[name].dropna()
            print(f"{name}: {(values < 0.05).sum()} of {len(values)} are below 0.05", end=", ")
            print(f"{(values < 0.5).sum()} below 0.5, and the lowest is {values.min():.2g}")
            is_calibrated = kstest(values, "uniform", alternative="greater").pvalue > 0.01
            checks.require_condition(is_calibrated, f"{name} is uniform or conservative")
        print(f"Searches that pass their checks: {experiments.passed.sum()} of {len(experiments)}")
        coverage, trial_count = experiments.covered.mean(), 2 * len(experiments)
        print(f"Limits that cover the injected signal: {coverage:.1%} of {trial_count}")
        checks.require_condition(summary.bias_rms.max() < 0.4, "the bias is under 0.4σ rms")
        checks.require_condition(summary.max_bias.max() < 1, "no bias exceeds 1σ")
        checks.require_condition(experiments.passed.mean() >= 0.9, "90% of the searches pass")
        checks.require_condition((summary.recovered - 1).abs().max() < 0.1, "signal is recovered")
        min_coverage = 0.95 - 2 * np.sqrt(0.95 * 0.05 / trial_count)
        checks.require_condition(coverage > min_coverage, "the limits cover")
        for data_count, max_ratio in MAX_LIMIT_RATIOS.items():
            is_met = ratios["max"][data_count] < max_ratio
            checks.require_condition(is_met, f"limits are near ideal with {data_count:,} events")


if __name__ == "__main__":
    main()
