"""One XGBoost model in each of the fast runtimes.

Each function of RUNTIMES takes the booster, the same trees as a `Forest`, and a directory for
build files. It returns a function that gives the logits of an array of (event count, input count).
"""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from anymass.exporters.graph import Graph
from anymass.exporters.onnx import add_forest


def make_onnx_scorer(add_nodes, input_count, thread_count):
    """`add_nodes(graph, input_name)` adds the model's nodes, and returns the output's name."""
    import onnxruntime
    from onnx import TensorProto, helper

    graph = Graph()
    output_name = add_nodes(graph, "x")
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, input_count])]
    outputs = [helper.make_tensor_value_info(output_name, TensorProto.FLOAT, None)]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "peer", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)],
        ir_version=8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return lambda x: session.run(None, {"x": x})[0].ravel()


def make_xgboost_scorer(booster, forest, build_directory):
    return lambda x: booster.inplace_predict(x, predict_type="margin")


def make_onnx_runtime_scorer(booster, forest, build_directory):
    return make_onnx_scorer(
        lambda graph, x: add_forest(graph, forest, x), booster.num_features(), 1
    )


def make_onedal_scorer(booster, forest, build_directory):
    import daal4py

    daal4py.daalinit(1)
    return daal4py.mb.convert_model(booster).predict


def make_tl2cgen_scorer(booster, forest, build_directory):
    import tl2cgen
    import treelite

    model, library = treelite.frontend.from_xgboost(booster), Path(build_directory, "trees.so")
    tl2cgen.export_lib(model, "gcc", library, {"parallel_comp": 8}, options=["-march=native"])
    predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda x: predictor.predict(tl2cgen.DMatrix(x), pred_margin=True).ravel()


def make_lleaves_scorer(booster, forest, build_directory):
    """lleaves reads only LightGBM's text format, so the forest is converted to it."""
    input_count, (tree_count, leaf_count) = booster.num_features(), forest.leaf.shape
    children = np.arange(1, 2 * leaf_count - 1)
    children = np.where(children < leaf_count - 1, children, leaf_count - 2 - children)
    lines = ["tree", "version=v3", "num_class=1", "num_tree_per_iteration=1", "label_index=0"]
    lines += [f"max_feature_idx={input_count - 1}", "objective=regression"]
    lines += ["feature_names=" + " ".join(f"x{j}" for j in range(input_count))]
    lines += [
        "feature_infos=" + " ".join(["[0:255]"] * input_count),
        "tree_sizes=" + " ".join("1" * tree_count),
        "",
    ]
    # LightGBM goes left where x <= threshold, and a Forest where x < threshold.
    thresholds = np.nextafter(forest.threshold, -np.inf).clip(-1e30, 1e30)
    for tree_index in range(tree_count):
        fields = {
            "split_feature": forest.feature[tree_index],
            "threshold": thresholds[tree_index],
            "decision_type": np.full(leaf_count - 1, 2),
            "left_child": children[::2],
            "right_child": children[1::2],
            "leaf_value": forest.leaf[tree_index],
        }
        lines += [f"Tree={tree_index}", f"num_leaves={leaf_count}", "num_cat=0"]
        lines += [f"{key}={' '.join(map(json.dumps, x.tolist()))}" for key, x in fields.items()]
        lines += ["", ""]
    Path(build_directory, "trees.txt").write_text(
        "\n".join([*lines, "end of trees", "", "pandas_categorical:null", ""])
    )
    # lleaves needs an older llvmlite than Numba allows, so it compiles in its own environment.
    script = "import lleaves; lleaves.Model('trees.txt').compile('code.o', use_fp64=False)"
    uv_run = [sys.executable, "-m", "uv", "run", "--no-project", "--isolated"]
    packages = "--with", "lleaves", "--with", "llvmlite<0.45"
    subprocess.run([*uv_run, *packages, "python", "-c", script], cwd=build_directory, check=True)
    subprocess.run(
        ["gcc", "-shared", "code.o", "-o", "lleaves.so"], cwd=build_directory, check=True
    )
    function = ctypes.CDLL(str(Path(build_directory, "lleaves.so"))).forest_root

    def score_rows(rows):
        logit = np.zeros(len(rows), "f4")
        function(rows.ctypes, logit.ctypes, 0, len(rows))
        return logit

    return score_rows


RUNTIMES = {
    "XGBoost": make_xgboost_scorer,
    "ONNX Runtime": make_onnx_runtime_scorer,
    "oneDAL": make_onedal_scorer,
    "TL2cgen": make_tl2cgen_scorer,
    "lleaves": make_lleaves_scorer,
}
