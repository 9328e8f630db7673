"""Measure how the time and memory of `run` and `search` scale with the number of events.

    python benchmarks/growth.py [EVENTS ...]

The events are synthetic. `run` includes the report. `search` reuses the model of `run`, and sets
limits on 13 signals.
"""

import json
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
from checks import Checks, make_argument_parser
from timing import measure_command

from anymass import synthetic

DEFAULT_EVENT_COUNTS = [100_000, 1_000_000, 10_000_000]
CONFIG = {
    "mass": "mass",
    "features": synthetic.FEATURES,
    "weight": "weight",
    "event_id": "event",
    "samples": {
        "signal": {"kind": "signal", "files": "signal.parquet", "true_mass": "true_mass"},
        "background": {"kind": "background", "files": "background.parquet"},
    },
    "uncertainties": {"rate": {"normalisation": 0.2, "samples": "background"}},
}


def measure_run_and_search(event_count, directory):
    """Print and return the resource usage of both commands."""
    signal, background = synthetic.search(event_count // 2, seed=event_count)
    signal.to_parquet(directory / "signal.parquet")
    background.to_parquet(directory / "background.parquet")
    (config_path := directory / "analysis.yaml").write_text(json.dumps(CONFIG))
    run_usage = measure_command("run", config_path, "-o", directory)
    search_usage = measure_command("search", config_path, "-o", directory)
    results = json.loads((directory / "results.json").read_text(encoding="utf-8"))
    verdicts = [test["verdict"] for test in results["closure"]]
    print(
        f"{event_count:>11,} events: run {run_usage}; search {search_usage}; {verdicts}", flush=True
    )
    return run_usage, search_usage


def main():
    parser = make_argument_parser(__doc__)
    parser.add_argument(
        "events", type=int, nargs="*", default=DEFAULT_EVENT_COUNTS, help="the event counts"
    )
    event_counts = sorted(parser.parse_args().events)
    with tempfile.TemporaryDirectory() as directory, Checks() as checks:
        print(f"--help: {min(measure_command('--help').seconds for _ in range(5)):.2f} s")
        usages = {count: measure_run_and_search(count, Path(directory)) for count in event_counts}
        for smaller, larger in combinations(event_counts, 2):
            checks.require_condition(
                np.divide(usages[larger], usages[smaller]).max() <= larger / smaller,
                f"at most linear growth from {smaller:,} to {larger:,} events",
            )


if __name__ == "__main__":
    main()
