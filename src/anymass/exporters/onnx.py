"""The whole scoring chain as one ONNX graph. Its steps are those of docs/model-file.md."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from anymass._version import __version__
from anymass.arrays import Floats
from anymass.events.folds import FOLD_COUNT
from anymass.events.inputs import Inputs
from anymass.exporters.graph import Graph, Tensor
from anymass.exporters.onnx_folds import (
    ID_PIECE_COUNT,
    add_fold,
    add_words_from_pieces,
    add_words_from_uint64,
    split_event_id,
)
from anymass.exporters.probes import (
    FLAT_SCORE_TOLERANCE,
    SCORE_TOLERANCE,
    make_probe_events,
    require_agreement,
)
from anymass.model.conditional_cdf import ConditionalCDF
from anymass.model.ensemble import Ensemble
from anymass.model.forest import Forest
from anymass.model.kernels import FLOAT32_MAX
from anymass.model.model import Model
from anymass.model.network import InputScaling, Network

# CMS software has ONNX Runtime 1.10 and later. That release implements some operators for few
# data types, so run tests/test_onnx_runtimes.py after any change to the graph.
_IR_VERSION, _OPSET_VERSIONS = 8, {"": 15, "ai.onnx.ml": 1}
_OUTPUT_NAMES = ["score", "flat_score"]
_PROBES_PER_BATCH = 20_000


def write_onnx(model: Model, path: Path, *, float32_only: bool = False) -> None:
    """Write `model` to `path` as an ONNX graph with the tensors of docs/export.md.

    With `float32_only`, the id is passed as the pieces of `split_event_id`, and the outputs are
    rounded to float32.
    """
    graph, make_tensor = Graph(), helper.make_tensor_value_info
    if float32_only:
        id_input = make_tensor("event_id", TensorProto.FLOAT, ["events", ID_PIECE_COUNT])
        id_words, is_valid_id = add_words_from_pieces(graph, "event_id")
        scores = _add_scores(graph, model, "inputs", add_fold(graph, id_words))
        scores = [graph("Where", is_valid_id, values, np.nan) for values in scores]
    else:
        id_input = make_tensor("event_id", TensorProto.UINT64, ["events"])
        id_words = add_words_from_uint64(graph, "event_id")
        scores = _add_scores(graph, model, "inputs", add_fold(graph, id_words))
    output_type = TensorProto.FLOAT if float32_only else TensorProto.DOUBLE
    for name, values in zip(_OUTPUT_NAMES, scores, strict=True):
        graph("Cast", values, to=output_type, output=name)

    input_shape: list[str | int] = ["events", len(model.columns.input_names)]
    inputs = [make_tensor("inputs", TensorProto.FLOAT, input_shape), id_input]
    outputs = [make_tensor(name, output_type, ["events"]) for name in _OUTPUT_NAMES]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "anymass", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSET_VERSIONS.items()],
        ir_version=_IR_VERSION,
        producer_name="anymass",
        producer_version=__version__,
    )
    helper.set_model_props(proto, _make_metadata(model))
    path.write_bytes(proto.SerializeToString())


def check_onnx(model: Model, path: Path, *, float32_only: bool = False) -> int:
    """Run `path` in ONNX Runtime, compare it with `model`, and return the probe count."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    matrix, event_id = make_probe_events(model)
    inputs = Inputs.from_matrix(model.columns.replace_sentinels(matrix.copy()))
    expected = model.score_inputs(inputs, event_id)
    id_input = split_event_id(event_id) if float32_only else event_id
    for start in range(0, len(event_id), _PROBES_PER_BATCH):
        rows = slice(start, start + _PROBES_PER_BATCH)
        feed = {"inputs": matrix[:, rows].T.copy(), "event_id": id_input[rows]}
        score, flat_score = session.run(_OUTPUT_NAMES, feed)
        require_agreement("score", score, expected.score[rows], SCORE_TOLERANCE)
        require_agreement("flat_score", flat_score, expected.flat_score[rows], FLAT_SCORE_TOLERANCE)
    return len(event_id)


def _make_metadata(model: Model) -> dict[str, str]:
    """Return what a caller needs to prepare the graph's inputs, with each value as JSON."""
    scalings = [
        (name, f"`{name}` * {scale!r}") for name, scale in model.columns.scale_by_name.items()
    ]
    metadata = {
        "inputs": model.columns.input_names,
        "event_id": model.columns.event_id,
        "definitions": [*model.columns.definitions, *scalings],
        "preselection": model.columns.preselection,
        "use_mass": model.ensemble.use_mass,
        "missing": model.columns.missing,
        "smallest_efficiency": model.support.smallest_efficiency,
    }
    return {key: json.dumps(value) for key, value in metadata.items()}


def _add_scores(graph: Graph, model: Model, inputs: Tensor, fold: Tensor) -> list[Tensor]:
    """Add the float64 score and flat score. Both are NaN for an event with no finite mass."""
    for sentinel in model.columns.missing:
        is_sentinel = graph("Equal", inputs, np.float32(sentinel))
        inputs = graph("Where", is_sentinel, np.float32(np.nan), inputs)
    mass = graph("Gather", inputs, len(model.columns.features), axis=1)
    logit = _add_logit(graph, model.ensemble, inputs, mass, fold)
    has_mass = graph("Not", graph("Or", graph("IsNaN", mass), graph("IsInf", mass)))
    mass, logit = (
        graph("Where", has_mass, graph("Cast", values, to=TensorProto.DOUBLE), 0.0)
        for values in (mass, logit)
    )
    score = graph("Reciprocal", graph("Add", graph("Exp", graph("Neg", logit)), 1.0))
    flat_score = _add_flat_score(graph, model.cdf, mass, logit)
    return [graph("Where", has_mass, values, np.nan) for values in (score, flat_score)]


def _add_logit(
    graph: Graph, ensemble: Ensemble, inputs: Tensor, mass: Tensor, fold: Tensor
) -> Tensor:
    """Add the float32 logit. Each fold's model is evaluated only on the events of that `fold`."""
    is_scaled = np.r_[ensemble.scaled, False]
    divisor = graph("Where", is_scaled, graph("Unsqueeze", mass, [1]), np.float32(1))
    input_count = len(ensemble.scaled) + ensemble.use_mass
    learner_inputs = graph("Slice", graph("Div", inputs, divisor), [0], [input_count], [1])
    logit = mass  # Only its shape and type matter: the folds overwrite the elements.
    for fold_index in range(FOLD_COUNT):
        rows = graph("Reshape", graph("NonZero", graph("Equal", fold, fold_index)), [-1])
        fold_inputs, terms = graph("Gather", learner_inputs, rows), []
        if ensemble.forests:
            tree_logit = add_forest(graph, ensemble.forests[fold_index], fold_inputs)
            terms.append(graph("Mul", tree_logit, np.float32(ensemble.tree_share)))
        if ensemble.scaling:
            scaled_inputs = _add_input_scaling(graph, ensemble.scaling, fold_inputs)
            network_logit = _add_network(graph, ensemble.networks[fold_index], scaled_inputs)
            terms.append(graph("Mul", network_logit, np.float32(1 - ensemble.tree_share)))
        logit = graph("ScatterElements", logit, rows, graph("Squeeze", graph("Sum", *terms), [1]))
    return logit


def add_forest(graph: Graph, forest: Forest, inputs: Tensor) -> Tensor:
    """Add the logit of `forest`, of shape (events, 1), for `inputs` of shape (events, inputs)."""
    tree_count, leaf_count = forest.leaf.shape
    if not tree_count:
        # TreeEnsembleRegressor needs a tree. Multiplying an input by zero would propagate NaN.
        first_input = graph("Slice", inputs, [0], [1], [1])
        return graph("Cast", graph("And", graph("IsNaN", first_input), False), to=TensorProto.FLOAT)
    tree_index, node_index = np.indices((tree_count, 2 * leaf_count - 1))
    is_split = node_index < leaf_count - 1

    def pad_for_leaves(split_values: Any) -> list[Any]:
        return np.pad(split_values, ((0, 0), (0, leaf_count))).ravel().tolist()

    return graph(
        "TreeEnsembleRegressor",
        graph("Where", graph("Greater", inputs, FLOAT32_MAX), FLOAT32_MAX, inputs),
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree_index.ravel().tolist(),
        nodes_nodeids=node_index.ravel().tolist(),
        nodes_modes=np.where(is_split, "BRANCH_GTE", "LEAF").ravel().tolist(),
        nodes_featureids=pad_for_leaves(forest.feature),
        nodes_values=pad_for_leaves(forest.threshold),
        nodes_missing_value_tracks_true=pad_for_leaves(forest.missing_right.astype(int)),
        nodes_truenodeids=((2 * node_index + 2) * is_split).ravel().tolist(),
        nodes_falsenodeids=((2 * node_index + 1) * is_split).ravel().tolist(),
        target_treeids=tree_index[~is_split].tolist(),
        target_nodeids=node_index[~is_split].tolist(),
        target_ids=[0] * forest.leaf.size,
        target_weights=forest.leaf.ravel().tolist(),
    )


def _add_input_scaling(graph: Graph, scaling: InputScaling, inputs: Tensor) -> Tensor:
    """Add the piecewise linear `scaling` as a sum of clipped ramps, and the missing-value flags."""
    is_missing, zero = graph("IsNaN", inputs), np.float32(0)
    low, high = scaling.knots[:, :-1], scaling.knots[:, 1:]
    width, height = np.where(high > low, high - low, 1), np.diff(scaling.levels) * (high > low)
    filled = graph("Unsqueeze", graph("Where", is_missing, zero, inputs), [2])
    fraction = graph("Div", graph("Sub", graph.add_clip(filled, low, high), low), width)
    ramp_sum = graph("ReduceSum", graph("Mul", fraction, height), [2], keepdims=0)
    scaled = graph("Where", is_missing, zero, graph("Add", ramp_sum, scaling.levels[:, 0]))
    flags = graph("Gather", is_missing, np.flatnonzero(scaling.flagged), axis=1)
    return graph("Concat", scaled, graph("Cast", flags, to=TensorProto.FLOAT), axis=1)


def _add_network(graph: Graph, network: Network, x: Tensor) -> Tensor:
    for weight, bias in (network.w1, network.b1), (network.w2, network.b2):
        x = graph("HardSwish", graph("Gemm", x, weight, bias, transB=1))
    return graph("Gemm", x, network.w3[:, None], network.b3)


def _add_flat_score(graph: Graph, cdf: ConditionalCDF, mass: Tensor, logit: Tensor) -> Tensor:
    """Add the bilinear interpolation of `cdf.table` at each (`mass`, `logit`)."""
    row, mass_fraction = _add_interval_search(graph, cdf.mass, mass)
    column, logit_fraction = _add_interval_search(graph, cdf.logit, logit)
    table, row_stride = graph.add_constant(cdf.table.ravel()), len(cdf.logit)
    corner = graph("Add", graph("Mul", row, row_stride), column)
    at_low_logit, at_high_logit = (
        graph.add_interpolation(
            graph("Gather", table, graph("Add", corner, column_offset)),
            graph("Gather", table, graph("Add", corner, column_offset + row_stride)),
            mass_fraction,
        )
        for column_offset in (0, 1)
    )
    return graph.add_interpolation(at_low_logit, at_high_logit, logit_fraction)


def _add_interval_search(graph: Graph, nodes: Floats, x: Tensor) -> tuple[Tensor, Tensor]:
    """Add a binary search in ascending `nodes`: the interval's index, and x's fraction of it."""
    node_tensor, span = graph.add_constant(nodes), len(nodes) - 1
    low = graph("Expand", 0, graph("Shape", x))
    while span > 1:
        middle = graph("Add", low, span // 2)
        is_reached = graph("LessOrEqual", graph("Gather", node_tensor, middle), x)
        low = graph("Where", is_reached, middle, low)
        span -= span // 2
    start = graph("Gather", node_tensor, low)
    end = graph("Gather", node_tensor, graph("Add", low, 1))
    fraction = graph("Div", graph("Sub", x, start), graph("Sub", end, start))
    return low, graph.add_clip(fraction, 0.0, 1.0)
