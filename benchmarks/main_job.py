"""Run `anymass init`, `run` and `apply` on four real samples, without editing the configs.

    python benchmarks/main_job.py DATA

It prints each command's wall time and peak memory, and writes the outputs to build/main_job. The
first run starts with an empty Numba cache, as after an install.
"""

import json
import os
import tempfile
from pathlib import Path

import pandas as pd
from checks import Checks, get_data_directory
from samples import DATA_SAMPLE_NAMES
from timing import measure_command

OUTPUT_DIRECTORY = Path("build/main_job")


def benchmark_sample(name, data_directory, checks):
    """Run the three commands on the sample `name`, and return a line of their results."""
    pattern, run_directory = data_directory / name / "*", OUTPUT_DIRECTORY / name
    config_path = OUTPUT_DIRECTORY / f"{name}.yaml"
    scored_path = OUTPUT_DIRECTORY / f"{name}.parquet"
    measure_command("init", pattern, "-o", config_path, "--replace")
    run_usage = measure_command("run", config_path, "-o", run_directory)
    apply_usage = measure_command(
        "apply", run_directory / "model.anymass", pattern, "-o", scored_path, "--replace"
    )
    results = json.loads((run_directory / "results.json").read_text(encoding="utf-8"))
    event_count = sum(sample["events"] for sample in results["samples"])
    checks.require_condition(
        len(pd.read_parquet(scored_path)) == event_count, f"{name}: apply keeps every row"
    )
    if name == "single_t":
        checks.require_condition(run_usage.seconds < 60, "run on single_t takes under a minute")
    return (
        f"{event_count:8,}  run {run_usage}  apply {apply_usage}"
        f"  AUC {results['separation']['held_out_auc']['value']:.3f}"
        f"  {[test['verdict'] for test in results['closure']]}  {results['notes']}"
    )


def main():
    data_directory = get_data_directory(__doc__)
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    names_by_label = {"single_t (first)": "single_t"} | {name: name for name in DATA_SAMPLE_NAMES}
    with Checks() as checks, tempfile.TemporaryDirectory() as cache_directory:
        os.environ["NUMBA_CACHE_DIR"] = cache_directory
        lines = [
            f"{label:18}{benchmark_sample(name, data_directory, checks)}"
            for label, name in names_by_label.items()
        ]
        print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
