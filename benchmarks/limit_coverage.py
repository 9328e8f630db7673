"""Measure the coverage of the limits, and the calibration of the bump scan's global p-values.

    python benchmarks/limit_coverage.py [--experiments N] [--scans N]

Each experiment has three categories and a background that is known to 20%: its true size is fixed,
and the estimate that the limit gets is drawn around it. The experiments follow a Sobol sequence,
which is less noisy than independent ones. The limits are those of `upper_limit`, and those of the
reduced likelihood from which `search` generates its toys. For the scan, every experiment has its
own simulated background as well as its own data.
"""

from functools import partial

import numpy as np
from checks import Checks, make_argument_parser
from joblib import Parallel, delayed
from scipy.stats import norm, poisson, qmc

from anymass import upper_limit
from anymass.inference.bump_hunter import scan_for_bumps
from anymass.inference.hypothesis_tests import Inference
from anymass.likelihood.background import build_background_model
from anymass.likelihood.binned import Likelihood, ProcessTemplate
from anymass.likelihood.binning import Binning
from anymass.likelihood.linear import linearize_likelihood
from anymass.likelihood.samples import CONTROL_MAX_SCORE, SimulatedSample, make_scored_events

SIGNAL, BACKGROUND = np.array([0.2, 0.3, 0.5]), np.array([20, 2, 0.2])
STRENGTHS = 4, 7, 20
MODES = "auto", "simulation", "sidebands"
DATA_EVENT_COUNT, SPECTRUM_SLOPE = 12_000, 6
SKIP_TOYS_RATIO = 1.1
"""Where the asymptotic limit is this far above the truth, the toys are skipped, to save time."""


def check_coverage(strength, uniform):
    """Return whether the full and the reduced limit cover, and the lower one / asymptotic limit."""
    observed = poisson.ppf(uniform[:3], strength * SIGNAL + BACKGROUND)
    estimate = BACKGROUND * 1.2 ** norm.ppf(uniform[3])
    limit = partial(upper_limit, SIGNAL, estimate, observed, background_uncertainty=0.2)
    if (asymptotic_limit := limit(method="asymptotic").observed) > SKIP_TOYS_RATIO * strength:
        return True, True, np.nan
    factor = np.full(len(SIGNAL), 1.2)
    processes = [
        ProcessTemplate("signal", True, SIGNAL),
        ProcessTemplate("background", False, estimate, {"rate": (1 / factor, factor)}),
    ]
    inference = Inference(Likelihood(processes, 0 * factor), observed, reduce_for_toys=True)
    toy_limits = np.array([limit().observed, inference.compute_upper_limit().observed])
    return *(toy_limits >= strength), toy_limits.min() / asymptotic_limit


def generate_background(rng, mean_count, weight):
    """Return events with a falling spectrum in the masses 0 to 1, and a uniform flat score."""
    count = rng.poisson(mean_count)
    mass = -np.log1p(rng.random(count) * np.expm1(-SPECTRUM_SLOPE)) / SPECTRUM_SLOPE
    return make_scored_events(mass, rng.random(count), np.full(count, weight))


def compute_global_p_value(mode, seed):
    rng = np.random.default_rng([MODES.index(mode), seed])
    binning = Binning(np.array([0, 0.5, 0.9, 0.99, 1]), np.linspace(0, 1, 21))
    simulated = generate_background(rng, 5 * DATA_EVENT_COUNT, 1.2 ** rng.normal() / 5)
    samples = [SimulatedSample("background", simulated, {"rate": 0.2})]
    events = generate_background(rng, DATA_EVENT_COUNT, 1.0)
    control = events.select_events(events.flat_score <= CONTROL_MAX_SCORE)
    likelihood = build_background_model(binning, mode, samples, control).likelihood
    data = likelihood.make_experiments(binning.fill_cells(events).ravel())
    model = linearize_likelihood(likelihood, data, likelihood.fit(data, 0.0))
    cuts = range(0 if mode == "simulation" else 1, binning.shape[0])
    return scan_for_bumps(model, binning.shape[0], cuts, toy_count=300).global_p_value


def main():
    parser = make_argument_parser(__doc__)
    parser.add_argument("--experiments", type=int, default=2048, help="a power of 2, per strength")
    parser.add_argument("--scans", type=int, default=600, help="per background mode")
    arguments = parser.parse_args()
    with Checks() as checks, Parallel(-1, batch_size=50) as parallel:
        for strength in STRENGTHS:
            draws = qmc.Sobol(4, rng=strength).random(arguments.experiments)
            results = parallel(delayed(check_coverage)(strength, uniform) for uniform in draws)
            *is_covered, ratios = np.transpose(results)
            full, reduced = np.mean(is_covered, axis=1)
            min_ratio = np.nanmin(ratios)
            print(
                f"True strength {strength}: the 95% limit covers in {full:.2%}, the reduced one "
                f"in {reduced:.2%}; toys give at least {min_ratio:.3f} of the asymptotic limit",
                flush=True,
            )
            checks.require_condition(
                min_ratio > 1 / SKIP_TOYS_RATIO, f"skipping toys is safe at {strength}"
            )
            checks.require_condition(
                min(full, reduced) >= 0.95 - 2 * (0.95 * 0.05 / arguments.experiments) ** 0.5,
                f"coverage at {strength}",
            )
        for mode in MODES:
            tasks = (delayed(compute_global_p_value)(mode, seed) for seed in range(arguments.scans))
            p_values = np.array(parallel(tasks))
            for level in 0.01, 0.05, 0.2, 0.5:
                fraction = np.mean(p_values <= level)
                print(f"No signal, background: {mode}: global p ≤ {level} in {fraction:.1%}")
                checks.require_condition(
                    fraction <= level + 2 * (level * (1 - level) / arguments.scans) ** 0.5,
                    f"{mode} at {level}",
                )


if __name__ == "__main__":
    main()
