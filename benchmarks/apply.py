"""Time `anymass apply` against a plain script, and measure its memory on 100 million events.

    python benchmarks/apply.py

The input is a TTree with ROOT's default compression. Its ten million events are resampled from the
shipped events, with their values smeared. The script reads with uproot, scores the paper's μBDT
with XGBoost and writes the same columns with Arrow, each on all cores.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import uproot
from checks import Checks
from paper_bdt import make_validation_mask, train_paper_booster
from samples import load_shipped_sample
from timing import measure_command, time_call

from anymass.baselines.paper import compute_binned_weights
from anymass.threads import get_thread_count
from anymass.vlq.benchmark import PAPER_FEATURES
from anymass.vlq.paper.samples import to_events

EVENT_COUNT, BASKET_SIZE, TRAINING_EVENT_COUNT = 10_000_000, 50_000, 110_000
MODEL_KINDS = "bdt", "auto"
INPUTS = [*PAPER_FEATURES, "m_rec"]
PEER_SCRIPT = f"""
import sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np, pyarrow as pa, pyarrow.parquet as pq, uproot, xgboost
booster, writer, names = xgboost.Booster(model_file=sys.argv[1]), None, {INPUTS}
pool = ThreadPoolExecutor({get_thread_count()})
write_options = dict(use_dictionary=False, compression="none")
read_options = dict(step_size=500_000, library="np", decompression_executor=pool)
for arrays in uproot.iterate(sys.argv[2], [*names, "event"], **read_options):
    arrays["score"] = booster.inplace_predict(np.column_stack([arrays[name] for name in names]))
    batch = pa.table(arrays)
    writer = writer or pq.ParquetWriter(sys.argv[3], batch.schema, **write_options)
    writer.write_table(batch)
writer.close()
"""


def write_models(sample, directory):
    """Write a model of each of MODEL_KINDS, and the paper's μBDT as bdt.json."""
    training = sample.events[:TRAINING_EVENT_COUNT]
    for kind in MODEL_KINDS:
        sample.fit(training, model=kind).save(directory / f"{kind}.anymass")
    weight = compute_binned_weights(to_events(training))
    is_validation = make_validation_mask(len(training))
    booster = train_paper_booster(training[INPUTS], training.y, weight, is_validation)
    booster.save_model(directory / "bdt.json")


def write_input_file(sample, path):
    pool = to_events(sample.events[TRAINING_EVENT_COUNT:]).inputs.to_matrix()
    rng = np.random.default_rng(0)
    with uproot.recreate(path, compression=uproot.ZLIB(1)) as file:
        tree = file.mktree("events", dict.fromkeys(INPUTS, "f4") | {"event": "u8"})
        for start in range(0, EVENT_COUNT, BASKET_SIZE):
            values = pool[:, rng.integers(pool.shape[1], size=BASKET_SIZE)]
            # Repeated values would compress better than real ones. Integers stay as they are.
            smeared = np.where(values % 1, values * rng.normal(1, 0.01, values.shape), values)
            event_id = np.arange(start, start + BASKET_SIZE, dtype="u8")
            tree.extend(dict(zip(INPUTS, smeared.astype("f4"), strict=True)) | {"event": event_id})


def remove_and_sync(path):
    """Delete `path` and flush pending writes, so that the next timing includes neither."""
    path.unlink(missing_ok=True)
    os.sync()


def time_peer_script(directory):
    remove_and_sync(directory / "peer.parquet")
    command = [sys.executable, "-c", PEER_SCRIPT, "bdt.json", "events.root:events", "peer.parquet"]
    _, seconds = time_call(subprocess.run, command, cwd=directory, check=True)
    return seconds


def time_decompression(path):
    with uproot.open(path) as file, ThreadPoolExecutor(get_thread_count()) as pool:
        baskets = [
            (branch, index)
            for branch in file["events"].branches
            for index in range(branch.num_baskets)
        ]

        def decompress_basket(branch, index):
            return len(branch.basket(index).data)

        _, seconds = time_call(
            lambda: list(pool.map(decompress_basket, *zip(*baskets, strict=True)))
        )
        return seconds


def measure_apply(model_path, input_paths, output_path):
    remove_and_sync(output_path)
    return measure_command("apply", model_path, *input_paths, "-o", output_path)


def main():
    with tempfile.TemporaryDirectory() as temporary_directory, Checks() as checks:
        directory, sample = Path(temporary_directory), load_shipped_sample()
        input_path, output_path = directory / "events.root", directory / "scored.parquet"
        write_models(sample, directory)
        write_input_file(sample, input_path)

        peer_seconds = min(time_peer_script(directory) for _ in range(2))
        print(f"The script: {peer_seconds:.1f} s.")
        print(f"Decompression alone: {time_decompression(input_path):.1f} s.")
        for kind in MODEL_KINDS:
            model_path = directory / f"{kind}.anymass"
            usage = min(measure_apply(model_path, [input_path], output_path) for _ in range(2))
            speedup = peer_seconds / usage.seconds
            print(f'apply, model="{kind}": {usage}, {speedup:.1f}×', flush=True)
            checks.require_condition(speedup >= 2, f"{kind} is twice as fast")
        scored, peer_scored = (
            pq.read_table(path).slice(0, 100_000).to_pandas()
            for path in (output_path, directory / "peer.parquet")
        )
        checks.require_condition(scored[INPUTS].equals(peer_scored[INPUTS]), "the inputs are equal")
        checks.require_condition(scored.score.corr(peer_scored.score) > 0.97, "the scores agree")

        usage = measure_apply(directory / "auto.anymass", [input_path] * 10, output_path)
        print(f"{pq.read_metadata(output_path).num_rows:,} events: {usage}")
        checks.require_condition(usage.peak_gigabytes < 1, "100 million events take under 1 GB")


if __name__ == "__main__":
    main()
