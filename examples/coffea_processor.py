"""Scores a TTree with an exported model, in coffea and ONNX Runtime.

python coffea_processor.py model.onnx events.root TREE scored.npz
"""

import json
import sys
from functools import cache

import awkward as ak
import numpy as np
import onnxruntime
from coffea import processor
from coffea.nanoevents import BaseSchema


@cache
def open_session(path):
    """Return the session and its metadata. Sessions cannot be pickled, so each worker opens one."""
    session = onnxruntime.InferenceSession(path)
    properties = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(value) for key, value in properties.items()}


def hash_inputs(inputs, metadata):
    """Return the surrogate event ids for a model that was fitted without an id column."""
    ids = np.zeros(len(inputs), np.uint64)
    for column in inputs.T if metadata["use_mass"] else inputs.T[:-1]:
        is_hashed = (abs(column) > 0) & ~np.isin(column, np.float32(metadata["missing"]))
        ids += (column.view(np.uint32) & 0x807FFFFF | 0x3F800000) * is_hashed + np.uint64(1)
        for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            ids = (ids ^ ids >> shift) * multiplier
    return ids


class ScoreProcessor(processor.ProcessorABC):
    def __init__(self, model_path):
        self.model_path = model_path

    def process(self, events):
        session, metadata = open_session(self.model_path)
        # For a model with expressions or a preselection, compute them here instead of raising.
        if metadata["definitions"] or metadata["preselection"]:
            raise ValueError(
                f"Compute the definitions {metadata['definitions']} "
                f"and apply the preselection {metadata['preselection']} first."
            )
        inputs = np.column_stack(
            [ak.to_numpy(events[name]).astype(np.float32) for name in metadata["inputs"]]
        )
        if metadata["event_id"]:
            ids = ak.to_numpy(events[metadata["event_id"]]).astype(np.uint64)
        else:
            ids = hash_inputs(inputs, metadata)
        scores = session.run(["score", "flat_score"], {"inputs": inputs, "event_id": ids})
        # Chunks finish in any order, so each is keyed by its first entry.
        return {
            events.metadata["entrystart"]: processor.column_accumulator(np.column_stack(scores))
        }

    def postprocess(self, accumulator):
        return accumulator


if __name__ == "__main__":
    model_path, input_path, tree_name, output_path = sys.argv[1:]
    runner = processor.Runner(
        processor.IterativeExecutor(status=False), schema=BaseSchema, chunksize=1000
    )
    chunks = runner(
        {"events": [input_path]}, treename=tree_name, processor_instance=ScoreProcessor(model_path)
    )
    score, flat_score = np.concatenate([chunks[start].value for start in sorted(chunks)]).T
    np.savez(output_path, score=score, flat_score=flat_score)
