"""Properties of all formats: random tables survive, and a file that is cut short is noticed."""

import time

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from pandas.testing import assert_frame_equal
from reading import read_columns

from anymass import InputError

DTYPES = "bool", "int8", "int32", "int64", "uint32", "uint64", "float32", "float64", "str"
WORDS = "s", "Z'", "'t Hooft", '5" disk', "a,b", "a;b", "two words", "#1", "μ"
MAX_CUT_COUNT = 120


def generate_frame(rng, row_count, dtypes):
    columns = {}
    for index, dtype in enumerate(dtypes):
        if dtype == "str":
            values = rng.choice(WORDS, row_count)
        elif dtype == "bool":
            values = rng.random(row_count) < 0.5
        elif "int" in dtype:
            limits = np.iinfo(dtype)
            values = rng.integers(limits.min, limits.max, row_count, dtype, endpoint=True)
        else:
            values = rng.normal(size=row_count) * 10.0 ** rng.integers(-30, 30, row_count)
            is_special = rng.random(row_count) < 0.2
            values[is_special] = rng.choice([np.nan, np.inf, -np.inf, 0], is_special.sum())
        columns[f"c{index}"] = pd.Series(values, dtype=dtype)
    return pd.DataFrame({"row": np.arange(row_count)} | columns)


def write_root(frame, path, create_method):
    with uproot.recreate(path) as file:
        getattr(file, create_method)(
            "events",
            {
                n: np.array(frame[n].tolist(), None if frame[n].dtype == "str" else frame[n].dtype)
                for n in frame
            },
        )


def write_datasets(frame, path):
    with h5py.File(path, "w") as file:
        for name in frame:
            file[name] = frame[name].tolist() if frame[name].dtype == "str" else frame[name]


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", lineterminator="\r\n"),
    "comma.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "a.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=5),
    "tree.root": lambda frame, path: write_root(frame, path, "mktree"),
    "ntuple.root": lambda frame, path: write_root(frame, path, "mkrntuple"),
    "fixed.h5": lambda frame, path: frame.to_hdf(path, key="events", mode="w"),
    "table.h5": lambda frame, path: frame.to_hdf(path, key="events", mode="w", format="table"),
    "datasets.h5": write_datasets,
}


@pytest.mark.parametrize("file_name", WRITERS)
def test_random_tables_survive(tmp_path, rng, file_name):
    for _ in range(8):
        frame = generate_frame(rng, rng.integers(1, 30), rng.choice(DTYPES, rng.integers(1, 9)))
        WRITERS[file_name](frame, tmp_path / file_name)
        columns = read_columns(tmp_path / file_name, batch_size=rng.integers(1, 40))
        for name, dtype in frame.dtypes.items():
            if dtype.kind != "f":
                assert columns[name] == frame[name].tolist()
        assert_frame_equal(
            pd.DataFrame(columns).astype(frame.dtypes)[frame.columns], frame, check_exact=True
        )


@pytest.mark.parametrize("file_name", WRITERS)
def test_cut_file_is_rejected_unless_it_is_text_cut_at_a_line_end(tmp_path, rng, file_name):
    frame = generate_frame(rng, 5, ["str", "int8"]).assign(
        last=[0.125, 10.375, 2.625, -4.875, 3.125]
    )
    WRITERS[file_name](frame, path := tmp_path / file_name)
    content, is_text = path.read_bytes(), file_name.endswith("sv")
    sizes = range(len(content))
    if len(sizes) > 2 * MAX_CUT_COUNT:
        sizes = [*rng.choice(sizes, MAX_CUT_COUNT), *sizes[-10:]]
    for size in sizes:
        path.write_bytes(content[:size])
        try:
            columns = read_columns(path, list(frame))
        except InputError:
            assert not (is_text and content[:size].endswith(b"\n")), size
            continue
        assert is_text, size
        assert set(content[size - 1 : size + 1]) & set(b"\r\n"), size
        row_count = len(content[:size].splitlines()) - 1
        assert columns == frame[:row_count].to_dict("list")


def test_parquet_reading_time_is_linear_in_the_column_count(tmp_path):
    durations = []
    for column_count in 200, 3200:
        table = pa.table({f"c{index}": [1.0] for index in range(column_count)})
        pq.write_table(table, path := tmp_path / "wide.parquet")
        start_time = time.process_time()
        assert len(read_columns(path, table.column_names)) == column_count
        durations.append(time.process_time() - start_time)
    # 16 times the columns take 16 times as long if the time is linear, and 256 times if quadratic.
    assert durations[1] < 64 * durations[0]
