"""Time scoring from Python against the fastest peers, on the shipped events.

    python benchmarks/scoring.py

Both sides get the same events and threads, and their results are compared. A peer is timed at
several batch sizes, and the fastest is used. Trees and networks are timed on one thread.
"""

import tempfile
from functools import partial

import numpy as np
import xgboost
from checks import Checks
from paper_bdt import make_validation_mask, train_paper_booster
from peer_trees import RUNTIMES, make_onnx_scorer
from samples import load_shipped_sample
from threadpoolctl import threadpool_limits
from timing import time_call

from anymass.baselines import paper
from anymass.baselines.parameterized import train_paper_pnn
from anymass.threads import get_thread_count
from anymass.training.trees import (
    PAPER_CONFIG,
    compute_bin_indices,
    find_split_candidates,
    to_forest,
)
from anymass.vlq.benchmark import PAPER_FEATURES, TRUE_MASSES
from anymass.vlq.paper.samples import to_events

EVENT_COUNTS, BATCH_SIZES = (1, 1000, 2_000_000), (512, 4096, 65_536)
TRAINING_EVENT_COUNT, VERIFIED_EVENT_COUNT = 110_000, 5000
INPUTS = [*PAPER_FEATURES, "m_rec"]
HYPOTHESIS_INDEX = len(PAPER_FEATURES)
"""The input of the pNN that holds the mass hypothesis."""
PNN_PEER = "28 passes of the pNN in ONNX Runtime"
DEFAULT_MIN_SPEEDUP, MIN_SPEEDUPS = 2, {"XGBoost": 8, PNN_PEER: 5}


def measure_min_time(call):
    """Return the minimum time of `call` in seconds, repeated for a second and at least twice."""
    times = []
    while len(times) < 2 or sum(times) < 1:
        times.append(time_call(call)[1])
    return min(times)


def make_batched_call(score_rows, rows, event_count):
    """Return a call that scores the first `event_count` of `rows` at the fastest batch size."""

    def score_batches(batch_size, rows):
        return [score_rows(rows[i : i + batch_size]) for i in range(0, len(rows), batch_size)]

    if event_count <= 1000:
        return partial(score_rows, rows[:event_count])
    best_size = min(
        BATCH_SIZES, key=lambda size: measure_min_time(partial(score_batches, size, rows[:131_072]))
    )
    return partial(score_batches, best_size, rows[:event_count])


def make_learner_call(learner, matrix, event_count):
    return partial(learner.compute_logit, matrix[:, :event_count].copy())


def make_frame_call(score_frame, frame, event_count):
    return partial(score_frame, frame[:event_count])


def compare_speed(title, make_call, peers, checks):
    """Time anymass and each peer at every one of EVENT_COUNTS.

    `make_call` and the values of `peers` take an event count, and return the call to time.
    """
    times = np.array([measure_min_time(make_call(count)) for count in EVENT_COUNTS])
    print(
        f"{title}: {times[0] * 1e6:.0f} µs, {times[1] * 1e3:.2f} ms, {times[2]:.3f} s", flush=True
    )
    for name, make_peer_call in peers.items():
        speedups = [measure_min_time(make_peer_call(count)) for count in EVENT_COUNTS] / times
        print(f"  against {name}: " + ", ".join(f"{value:.1f}×" for value in speedups), flush=True)
        min_speedup = MIN_SPEEDUPS.get(name, DEFAULT_MIN_SPEEDUP)
        checks.require_condition(speedups[-1] >= min_speedup, f"{title} against {name}")


def assert_equal_logits(score_rows, rows, learner, matrix, tolerance):
    np.testing.assert_allclose(
        score_rows(rows[:VERIFIED_EVENT_COUNT]),
        learner.compute_logit(matrix[:, :VERIFIED_EVENT_COUNT]),
        atol=tolerance,
    )


def benchmark_trees(events, input_matrix, checks):
    """Time a forest of the paper's maximum size, which is trained without early stopping."""
    training_matrix = events.inputs.to_matrix()
    candidates = find_split_candidates(training_matrix, events.weight)
    bins = compute_bin_indices(training_matrix, candidates).astype("f4")
    settings = PAPER_CONFIG.parameters | {"base_score": 0, "nthread": 1}
    booster = xgboost.train(
        settings, xgboost.DMatrix(bins, events.is_signal), PAPER_CONFIG.max_trees
    )
    # Every runtime gets bin indices as its inputs, so that all have exactly the same splits.
    forest = to_forest(booster, [np.arange(1, 255, dtype="f4")] * len(INPUTS))
    rows = compute_bin_indices(input_matrix, candidates).astype("f4")
    matrix, peers = np.ascontiguousarray(rows.T), {}
    for name, make_scorer in RUNTIMES.items():
        with tempfile.TemporaryDirectory() as build_directory:
            score_rows = make_scorer(booster, forest, build_directory)
        assert_equal_logits(score_rows, rows, forest, matrix, 1e-4)
        peers[name] = partial(make_batched_call, score_rows, rows)
    title = f"{PAPER_CONFIG.max_trees} trees of depth {PAPER_CONFIG.parameters['max_depth']}"
    compare_speed(title, partial(make_learner_call, forest, matrix), peers, checks)


def add_network_nodes(network, activation, graph, values):
    for weight, bias in (network.w1, network.b1), (network.w2, network.b2):
        values = graph(activation, graph("Gemm", values, weight, bias, transB=1))
    return graph("Gemm", values, network.w3[:, None], network.b3)


def benchmark_network(model, input_matrix, checks):
    network, matrix = model.ensemble.networks[0], model.ensemble.scaling(input_matrix)
    score_rows = make_onnx_scorer(partial(add_network_nodes, network, "HardSwish"), len(matrix), 1)
    rows = matrix.T.copy()
    assert_equal_logits(score_rows, rows, network, matrix, 1e-4)
    peers = {"ONNX Runtime": partial(make_batched_call, score_rows, rows)}
    compare_speed("A network", partial(make_learner_call, network, matrix), peers, checks)
    with threadpool_limits(1):
        square = np.ones((2048, 2048), "f4")
        operations_per_second = 2048**3 / measure_min_time(lambda: square @ square)
    operation_count = (network.w1.size + network.w2.size + network.w3.size) * max(EVENT_COUNTS)
    print(
        f"  this core does {operations_per_second / 1e9:.0f} G multiply-adds a second, "
        f"so the lower bound is {operation_count / operations_per_second:.3f} s"
    )


def compare_with_paper_bdt(model, training_set, frame, checks):
    events = training_set.events
    booster = train_paper_booster(
        events.inputs.to_matrix().T,
        events.is_signal,
        paper.compute_binned_weights(events),
        training_set.is_validation,
    )
    print(f"The paper's μBDT stops at {booster.num_boosted_rounds()} trees.")

    def score_frame(frame):
        rows = frame[INPUTS].to_numpy()
        return booster.inplace_predict(rows, predict_type="margin", validate_features=False)

    peers = {"the paper's μBDT in XGBoost": partial(make_frame_call, score_frame, frame)}
    make_call = partial(make_frame_call, model.flat_score, frame)
    compare_speed('flat_score, model="bdt"', make_call, peers, checks)


def compare_with_paper_pnn(model, training_set, frame, input_matrix, checks):
    pnn = train_paper_pnn(training_set, balanced=False, tries=1).learnt
    add_nodes = partial(add_network_nodes, pnn.learner, "Relu")
    score_rows = make_onnx_scorer(add_nodes, len(INPUTS), get_thread_count())
    scaled_rows = pnn.scaling(input_matrix).T.copy()
    assert_equal_logits(score_rows, scaled_rows, pnn, input_matrix, 1e-3)
    knots, levels = pnn.scaling.knots[HYPOTHESIS_INDEX], pnn.scaling.levels[HYPOTHESIS_INDEX]
    hypotheses = np.interp(TRUE_MASSES, knots, levels).astype("f4")

    def score_all_hypotheses(rows):
        if len(rows) == 1:  # One call on 28 rows is faster than 28 calls.
            rows = rows.repeat(len(hypotheses), axis=0)
            rows[:, HYPOTHESIS_INDEX] = hypotheses
            return score_rows(rows)
        rows, scores = rows.copy(), []
        for hypothesis in hypotheses:
            rows[:, HYPOTHESIS_INDEX] = hypothesis
            scores.append(score_rows(rows))
        return scores

    peers = {PNN_PEER: partial(make_batched_call, score_all_hypotheses, scaled_rows)}
    make_call = partial(make_frame_call, model.flat_score, frame)
    compare_speed("flat_score, default", make_call, peers, checks)


def main():
    sample = load_shipped_sample()
    training, held_out = sample.events[:TRAINING_EVENT_COUNT], sample.events[TRAINING_EVENT_COUNT:]
    frame = held_out.sample(max(EVENT_COUNTS), replace=True, random_state=0)
    input_matrix = to_events(frame).inputs.to_matrix()
    training_set = paper.TrainingSet(to_events(training), make_validation_mask(len(training)), 0)
    bdt_model, default_model = (sample.fit(training, model=kind).model_ for kind in ("bdt", "auto"))
    print(f"Times and ratios are for {', '.join(f'{count:,}' for count in EVENT_COUNTS)} events.")
    with Checks() as checks:
        benchmark_trees(training_set.events, input_matrix, checks)
        benchmark_network(default_model, input_matrix, checks)
        compare_with_paper_bdt(bdt_model, training_set, frame, checks)
        compare_with_paper_pnn(default_model, training_set, frame, input_matrix, checks)


if __name__ == "__main__":
    main()
