"""Load mutated model files, and score events with those that load: `fuzz_loader.py COUNT`.

Run it with NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, so that an out-of-bounds read raises.
"""

import io
import json
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

import anymass
from anymass.events.inputs import Inputs

EXTREME_VALUES = [0, -1, 1, 3, 255, 256, 2**31 - 1, -(2**31), 1e38, np.nan, np.inf, -np.inf]
JSON_VALUES = [
    *(None, -1, 0, 0.5, 2, 1e300, "", "mass", "a("),
    *([], [[]], [["x", "x[0]"]], [[1, 0]], {}, True),
]


def serialize_array(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def mutate_array(content, rng):
    """Return the .npy `content` with a change to its header, shape, dtype, layout or values."""
    array = np.load(io.BytesIO(content))
    if not array.size:
        array = np.zeros(np.maximum(array.shape, 1), array.dtype)
    mutation = rng.choice(["header", "shape", "dtype", "layout", "noise", "extremes", "extremes"])
    axis = rng.integers(array.ndim)
    match mutation:
        case "header":
            offset = rng.integers(6, 80)
            new_byte = rng.choice(list(b"0199(),'<fiO{} \n\xff"))
            return content[:offset] + bytes([new_byte]) + content[offset + 1 :]
        case "shape":
            length = array.shape[axis]
            new_length = rng.choice([0, 1, 2, 3, 4, 8, 16, 31, 32, length + 1, 2 * length])
            array = array.take(np.arange(new_length), axis, mode="wrap")
        case "dtype":
            array = array.astype(rng.choice(["f2", "f4", ">f4", "f8", "i1", "i4", "u4", "i8", "?"]))
        case "layout":
            layouts = [
                array.T,
                array[None],
                array.ravel(),
                np.flip(array, axis),
                np.asfortranarray(array),
                array.flat[0],
            ]
            array = layouts[rng.integers(len(layouts))]
        case "noise":
            array = (rng.normal(size=array.shape) * rng.choice([1, 3, 1e4])).astype(array.dtype)
        case "extremes":
            value = np.array(rng.choice(EXTREME_VALUES)).astype(array.dtype)
            array.flat[rng.integers(array.size, size=rng.choice([1, 50]))] = value
    return serialize_array(array)


def mutate_header(content, rng):
    """Return the `content` of model.json with one value replaced or one list shortened."""
    header = json.loads(content)
    parent = header["columns"] if rng.random() < 0.6 else header
    key = rng.choice(list(parent))
    if isinstance(parent[key], list) and rng.random() < 0.5:
        parent[key] = parent[key][1:]
    else:
        parent[key] = JSON_VALUES[rng.integers(len(JSON_VALUES))]
    return json.dumps(header).encode()


def resize_learner(members, rng):
    """Resize all arrays of one forest or network in `members`, keeping their shapes consistent."""
    tree_count, leaf_count = rng.integers(0, 4), 2 ** rng.integers(0, 10)
    first_width, second_width = rng.choice([0, 1, 4, 6, 8, 68], 2)
    shapes = {
        **dict.fromkeys(["feature", "threshold", "missing_right"], (tree_count, leaf_count - 1)),
        "leaf": (tree_count, leaf_count),
        "w1": (first_width, None),
        "b1": (first_width,),
        "w2": (second_width, first_width),
        "b2": (second_width,),
        "w3": (second_width,),
    }
    prefix = rng.choice(["forest2/", "network2/"])
    for name in members:
        if name.startswith(prefix) and (shape := shapes.get(Path(name).stem)):
            array = np.load(io.BytesIO(members[name]))
            lengths = zip(array.shape, shape, strict=True)
            new_shape = [old if new is None else new for old, new in lengths]
            members[name] = serialize_array(np.resize(array, new_shape))


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_mutated_model(path, original_members, rng):
    members = dict(original_members)
    array_name = rng.choice([name for name in members if name.endswith(".npy")])
    if (draw := rng.random()) < 0.2:
        members["model.json"] = mutate_header(members["model.json"], rng)
    elif draw < 0.4:
        resize_learner(members, rng)
    else:
        members[array_name] = mutate_array(members[array_name], rng)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def score_extreme_events(model, rng):
    values, event_count = [*EXTREME_VALUES, 150, 900, 3000], rng.choice([1, 65, 1500])
    features = rng.choice(values, (len(model.columns.features), event_count))
    inputs = Inputs(features.astype("f4"), rng.choice(values, event_count).astype("f4"))
    model.score_inputs(inputs, rng.integers(2**63, size=event_count, dtype="u8"))
    model.cdf.compute_quantile(0.9, inputs.mass)


def main(file_count):
    rng, loaded_count, max_seconds = np.random.default_rng(0), 0, 0
    stored_paths = sorted((Path(__file__).parent / "stored").glob("*.anymass"))
    originals = [read_members(path) for path in stored_paths]
    with tempfile.TemporaryDirectory() as directory, np.errstate(all="ignore"):
        path = Path(directory, "model.anymass")
        for _ in range(file_count):
            write_mutated_model(path, originals[rng.integers(len(originals))], rng)
            start_time = time.process_time()
            try:
                model = anymass.load(path)
            except anymass.ModelFileError:
                max_seconds = max(max_seconds, time.process_time() - start_time)
                continue
            score_extreme_events(model, rng)
            loaded_count += 1
    rejected_count = file_count - loaded_count
    print(f"{loaded_count} loaded, {rejected_count} rejected, the slowest in {max_seconds:.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]))
