"""The categories' expected limit, against no cut and against the best single cut.

    python benchmarks/categories.py

On the shipped events with the paper's seven features, at every third mass: with the background as
it is, and multiplied by 10⁴. All have the same bins in mass, and the simulated background with a
20% uncertainty. A single cut keeps the events below it as a control region.
"""

from dataclasses import replace

import numpy as np
from checks import Checks
from samples import load_shipped_sample

from anymass.inference.mass_scan import MassScan
from anymass.threads import map_in_threads
from anymass.vlq.paper.reach import make_mass_scan
from anymass.vlq.paper.samples import to_events

TOY_TOLERANCE = 0.015
"""The statistical uncertainty on the ratio of two limits from toys."""


def compute_expected_limits(search, flat_edges):
    """Return the limit at every third mass of `search`, with the categories `flat_edges`."""
    scan = MassScan(
        search.signals, search.backgrounds, None, mode="simulation", flat_edges=np.array(flat_edges)
    )

    def compute_expected_limit(signal):
        return scan.make_inference(signal).compute_upper_limit().expected

    return np.array(list(map_in_threads(compute_expected_limit, scan.signals[::3])))


def main():
    sample = load_shipped_sample()
    classifier = sample.fit(sample.events)
    events, flat_score = to_events(sample.events), classifier.flat_score(sample.events)

    with Checks() as checks:
        for factor in 1, 10**4:
            weight = events.weight * np.where(events.is_signal, 1, factor)
            search = make_mass_scan(replace(events, weight=weight), flat_score)
            flat_edges = search.binning.flat_edges
            limits = compute_expected_limits(search, flat_edges)
            one_cut = [compute_expected_limits(search, [0, cut, 1]) for cut in flat_edges[1:-1]]
            limit_ratios = {
                "no cut": limits / compute_expected_limits(search, [0, 1]),
                "the best single cut": limits / np.min(one_cut, axis=0),
            }
            for name, values in limit_ratios.items():
                print(f"Background × {factor:,}, over {name}: {values.round(3)}", flush=True)
                met = values.max() < 1 + TOY_TOLERANCE if factor == 1 else values.max() < 1
                checks.require_condition(met, f"against {name}, with the background × {factor:,}")


if __name__ == "__main__":
    main()
