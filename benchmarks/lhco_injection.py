"""Search the LHC Olympics dijets that the model has never seen, with signal injected.

    python benchmarks/lhco_injection.py DATA

Half of the events are the simulation. The other half's background is the data, and the injected
events are drawn from its signal.
"""

import numpy as np
import pandas as pd
from checks import Checks, get_data_directory
from samples import LHCO_TRUE_MASS, load_lhco
from scipy.optimize import brentq

from anymass.inference.mass_scan import MassScan
from anymass.likelihood.samples import (
    SignalModel,
    SimulatedSample,
    concatenate_scored_events,
    make_scored_events,
)

SPLIT_COUNT, DRAW_COUNT, INJECTED_COUNT = 10, 8, 100


def measure_split(sample, seed):
    rng, events = np.random.default_rng(seed), sample.events
    is_training = rng.permutation(len(events)) < len(events) // 2
    model = sample.fit(events[is_training], random_state=seed).model_
    flat, mass, is_signal = model.flat_score(events), events.mjj.to_numpy(), events.y.to_numpy(bool)

    def select_events(rows, weight=1.0):
        return make_scored_events(mass[rows], flat[rows], np.full(len(mass), weight)[rows])

    def make_scan(data, signal_count=INJECTED_COUNT):
        rows = is_training & is_signal
        simulated = select_events(rows, signal_count / rows.sum())
        return MassScan(
            [SignalModel(LHCO_TRUE_MASS, [SimulatedSample("signal", simulated)])],
            [SimulatedSample("QCD", select_events(is_training & ~is_signal))],
            data,
            local_ranges=model.cdf.local_ranges,
            unblind=True,
        )

    def make_inference(*arguments):
        scan = make_scan(*arguments)
        return scan.make_inference(scan.signals[0])

    def inject_signal(count):
        rows = rng.choice(np.flatnonzero(~is_training & is_signal), count, replace=False)
        return make_inference(concatenate_scored_events([data, select_events(rows)]))

    def compute_median_significance(count):
        draws = [inject_signal(count).compute_observed_significance() for _ in range(DRAW_COUNT)]
        return np.median(draws)

    data = select_events(~is_training & ~is_signal)
    result, _ = make_scan(data).analyze_masses()
    expected = brentq(
        lambda count: make_inference(data, count).compute_expected_significance() - 5,
        10,
        1000,
        xtol=1,
    )
    counts = np.round(expected * np.array([0.8, 1.25])).astype(int)
    significances = [compute_median_significance(count) for count in counts]
    recovered = [inject_signal(INJECTED_COUNT).compute_signed_strength() for _ in range(DRAW_COUNT)]
    is_passing = flat[~is_training] > 0.99
    return {
        "significance without signal": result.points[0].discovery.observed,
        "goodness-of-fit p-value": result.goodness_of_fit.p_value,
        "scan's global p-value": result.scan.excess.global_p_value,
        "recovered fraction": np.mean(recovered),
        "events for an expected 5σ": expected,
        "events for an observed 5σ": np.polyval(np.polyfit(significances, counts, 1), 5),
        "signal efficiency at 1%": is_passing[is_signal[~is_training]].mean(),
        "background efficiency in %": 100 * is_passing[~is_signal[~is_training]].mean(),
    }


def main():
    sample = load_lhco(get_data_directory(__doc__))
    splits = pd.DataFrame([measure_split(sample, seed) for seed in range(SPLIT_COUNT)])
    mean = splits.mean()
    print(splits.T.assign(mean=mean).round(3).to_string())
    with Checks() as checks:
        checks.require_condition(splits["significance without signal"].max() < 3, "no fake signal")
        checks.require_condition(abs(mean["recovered fraction"] - 1) < 0.1, "signal is recovered")
        checks.require_condition(mean["events for an observed 5σ"] <= 80, "80 events give 5σ")
        checks.require_condition(mean["signal efficiency at 1%"] >= 0.85, "the cut keeps 85%")


if __name__ == "__main__":
    main()
