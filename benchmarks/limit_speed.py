"""Time limits against pyhf's, and the bump scan against pyBumpHunter's, at equal precision.

    python benchmarks/limit_speed.py

Both limits are asymptotic, include the five expected quantiles, and have a tolerance of 0.1%. pyhf
is given a bracketing interval. Both scans use 10,000 toys of a known background, and windows of one
to six bins, on one core.
"""

import numpy as np
from checks import Checks
from timing import time_call

from anymass import upper_limit
from anymass.inference.bump_hunter import TOY_COUNT, scan_for_bumps
from anymass.likelihood.binned import Likelihood, ProcessTemplate
from anymass.likelihood.linear import linearize_likelihood

BACKGROUND_UNCERTAINTY = 0.2
MIN_SPEEDUP = 2
MAX_WINDOW_WIDTH = 6


def compare_limits(bin_count, checks):
    import pyhf

    position = np.linspace(-1, 1, bin_count)
    signal, background = 60 * np.exp(-8 * position**2) + 5, 3000 * np.exp(-position)
    observed, error = np.random.default_rng(bin_count).poisson(background), 0.01 * background
    factor = 1 + BACKGROUND_UNCERTAINTY
    signal_modifiers = [{"name": "mu", "type": "normfactor", "data": None}]
    background_modifiers = [
        {"name": "rate", "type": "normsys", "data": {"lo": 1 / factor, "hi": factor}},
        {"name": "stat", "type": "staterror", "data": list(error)},
    ]
    samples = [
        {"name": "signal", "data": list(signal), "modifiers": signal_modifiers},
        {"name": "background", "data": list(background), "modifiers": background_modifiers},
    ]

    def compute_limits():
        limit = upper_limit(
            signal,
            background,
            observed,
            background_uncertainty=BACKGROUND_UNCERTAINTY,
            background_error=error,
        )
        return [limit.observed, *limit.band]

    def compute_pyhf_limits(low, high):
        model = pyhf.Model({"channels": [{"name": "channel", "samples": samples}]}, poi_name="mu")
        observed_limit, expected_limits = pyhf.infer.intervals.upper_limits.toms748_scan(
            [*observed, *model.config.auxdata], model, low, high, rtol=1e-3
        )
        return [observed_limit, *expected_limits]

    compute_limits()  # The first call compiles, so it is not timed.
    limits, seconds = time_call(compute_limits)
    peer_limits, peer_seconds = time_call(compute_pyhf_limits, min(limits) / 1.5, 1.5 * max(limits))
    speedup, max_difference = (
        peer_seconds / seconds,
        np.abs(np.divide(limits, peer_limits) - 1).max(),
    )
    print(
        f"A limit in {bin_count} bins: {seconds * 1e3:.1f} ms against {peer_seconds:.2f} s, "
        f"{speedup:.0f}×; they differ by {max_difference:.2%}"
    )
    checks.require_condition(speedup >= MIN_SPEEDUP, f"the speed of a limit in {bin_count} bins")
    checks.require_condition(max_difference < 0.02, f"the value of a limit in {bin_count} bins")


def scan_known_background(observed, background):
    process = ProcessTemplate("background", False, background)
    likelihood = Likelihood([process], np.zeros(len(background)))
    data = likelihood.make_experiments(observed)
    model = linearize_likelihood(likelihood, data, likelihood.fit(data, 0.0))
    return scan_for_bumps(model, 1, [0], window_widths=range(1, MAX_WINDOW_WIDTH + 1))


def compare_scans(bin_count, checks):
    import pyBumpHunter

    edges = np.linspace(0, 1, bin_count + 1)
    background = 2000 * np.exp(-7 * edges[1:])
    signal = 1.8 * np.sqrt(background) * (abs(np.arange(bin_count) - bin_count // 2) < 2)
    observed = np.random.default_rng(bin_count).poisson(background + signal)
    hunter = pyBumpHunter.BumpHunter1D(
        width_min=1, width_max=MAX_WINDOW_WIDTH, npe=TOY_COUNT, bins=edges, nworker=1, seed=0
    )
    scan_known_background(observed, background)  # The first call may compile, so it is not timed.
    excess, seconds = time_call(scan_known_background, observed, background)
    _, peer_seconds = time_call(hunter.bump_scan, observed.astype(float), background, is_hist=True)
    speedup = peer_seconds / seconds
    print(
        f"A scan of {bin_count} bins: {seconds:.2f} s against {peer_seconds:.1f} s, "
        f"{speedup:.0f}×; local p {excess.local_p_value:.3g} and {hunter.min_Pval_ar[0]:.3g}; "
        f"global p {excess.global_p_value:.4f} and {hunter.global_Pval:.4f}"
    )
    # Four standard deviations of the difference of two toy estimates, plus two toys.
    tolerance = 4 * (2 * excess.global_p_value / TOY_COUNT) ** 0.5 + 2 / TOY_COUNT
    checks.require_condition(speedup >= MIN_SPEEDUP, f"the speed of a scan of {bin_count} bins")
    checks.require_condition(
        abs(excess.global_p_value - hunter.global_Pval) < tolerance,
        f"the global p-value of a scan of {bin_count} bins",
    )


def main():
    with Checks() as checks:
        for bin_count in 3, 10, 30:
            compare_limits(bin_count, checks)
        for bin_count in 20, 100:
            compare_scans(bin_count, checks)


if __name__ == "__main__":
    main()
