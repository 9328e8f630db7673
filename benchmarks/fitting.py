"""Time a fit, with its five folds and its flat cut, against the paper's five trainings in Keras.

    python benchmarks/fitting.py [EVENTS]

Each fit runs in a new process on the same shipped events, so its time includes compilation. It
excludes imports. Keras runs with its default of one step per call, and with 64, its fastest.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module

from checks import Checks, make_argument_parser
from paper_bdt import make_validation_mask
from peer_keras import train_keras_network
from samples import load_shipped_sample
from timing import time_call

from anymass.baselines import paper
from anymass.vlq.paper.samples import load_event_table, to_events

MIN_SPEEDUPS = {"nn": 20, "auto": 10}


def time_anymass_fit(event_count, kind):
    import_module("anymass.training.networks")
    import_module("anymass.training.trees")
    sample = load_shipped_sample()
    _, seconds = time_call(sample.fit, sample.events[:event_count], model=kind)
    return seconds


def time_keras_fit(event_count, steps_per_call):
    import_module("keras")
    events = to_events(load_event_table()[:event_count])
    training_set = paper.TrainingSet(events, make_validation_mask(len(events)), seed=0)
    task = training_set.make_task(paper.compute_binned_weights(events))
    rows = events.inputs.to_matrix().T
    return sum(
        time_call(train_keras_network, rows, replace(task, seed=seed), steps_per_call)[1]
        for seed in range(paper.SEED_COUNT)
    )


def run_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def main():
    parser = make_argument_parser(__doc__)
    parser.add_argument("events", type=int, nargs="?", default=110_000, help="the event count")
    event_count = parser.parse_args().events
    default_seconds, fastest_seconds = (
        run_in_new_process(time_keras_fit, event_count, steps) for steps in (1, 64)
    )
    print(
        f"Keras on {event_count:,} events: {default_seconds:.1f} s with its defaults, "
        f"{fastest_seconds:.1f} s at its fastest"
    )
    with Checks() as checks:
        for kind, min_speedup in MIN_SPEEDUPS.items():
            seconds = run_in_new_process(time_anymass_fit, event_count, kind)
            speedup = fastest_seconds / seconds
            print(
                f'model="{kind}": {seconds:.1f} s; {default_seconds / seconds:.1f}× and '
                f"{speedup:.1f}×"
            )
            checks.require_condition(
                speedup >= min_speedup, f"{kind} is {min_speedup} times as fast"
            )


if __name__ == "__main__":
    main()
