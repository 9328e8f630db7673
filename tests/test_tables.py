"""Reading event files that uproot, pandas, h5py and NumPy wrote."""

import gzip
import re
import sys
from itertools import pairwise

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import uproot
from pandas.testing import assert_frame_equal

from anymass import InputError
from anymass.errors import ToolError
from anymass.io.locations import locate_files
from anymass.io.source import EventTable

EVENTS = pd.DataFrame(
    {"pt": np.arange(25) / 4, "n jets": np.arange(25) % 3, "event": 2**62 + np.arange(25), "x": 1.5}
)
REQUESTED_COLUMNS = ["event", "pt", "n jets"]


def to_numpy_columns(frame):
    return {name: frame[name].to_numpy() for name in frame}


def write_ttree(frame, path):
    with uproot.recreate(path) as file:
        file.mktree("dir/events", frame.dtypes.to_dict())
        if len(frame):
            file["dir/events"].extend(to_numpy_columns(frame))
        file.mktree("runs", {"sumw": "f8"})


def write_rntuple(frame, path):
    with uproot.recreate(path) as file:
        file.mkrntuple("events", to_numpy_columns(frame))


def write_structured_dataset(frame, path):
    with h5py.File(path, "w") as file:
        file["events"] = frame.to_records(index=False).astype(
            [(name, dtype.newbyteorder()) for name, dtype in frame.dtypes.items()]
        )


def write_column_datasets(frame, path):
    with h5py.File(path, "w") as file:
        file.update(to_numpy_columns(frame))


WRITERS = {
    "tree.root": write_ttree,
    "tree.root.1": write_ttree,
    "ntuple.root": write_rntuple,
    "a+b[1]:c.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=7),
    "a+b[1]:c.csv": lambda frame, path: frame.to_csv(path, index=False),
    "fixed.h5": lambda frame, path: frame.to_hdf(path, key="events"),
    "table.h5": lambda frame, path: frame.to_hdf(path, key="a/events", format="table"),
    "structured.hdf5": write_structured_dataset,
    "datasets.h5": write_column_datasets,
}


def read_table(pattern, columns=REQUESTED_COLUMNS, batch_size=10):
    """Read `columns` of the one file that matches `pattern` in batches, into a data frame."""
    (location,) = locate_files([str(pattern)])
    table = EventTable(location, columns)
    batches = [
        table.cast_to_numbers(batch, columns)
        for batch in table.iterate_batches(columns, batch_size)
    ]
    assert max(map(len, batches)) <= batch_size
    return pa.concat_tables(batches).to_pandas()


@pytest.mark.parametrize("file_name", WRITERS)
def test_each_format_returns_requested_columns_in_batches(tmp_path, file_name):
    WRITERS[file_name](EVENTS, tmp_path / file_name)
    assert_frame_equal(read_table(tmp_path / file_name), EVENTS[REQUESTED_COLUMNS])


@pytest.mark.parametrize("create_method", ["mktree", "mkrntuple"])
@pytest.mark.parametrize("batch_size", [1, 4, 10, 100])
def test_batch_size_is_independent_of_basket_boundaries(tmp_path, create_method, batch_size):
    events = ak.Array([{"event": index, "pt": [index / 2] * (index % 3)} for index in range(50)])
    with uproot.recreate(tmp_path / "a.root") as file:
        getattr(file, create_method)("events", {"event": "int64", "pt": "var * float64"})
        for start, stop in pairwise([0, 3, 4, 10, 37, 50]):
            file["events"].extend({name: events[name][start:stop] for name in events.fields})
    (location,) = locate_files([str(tmp_path / "a.root")])
    batches = list(EventTable(location, events.fields).iterate_batches(events.fields, batch_size))
    expected_sizes = [min(batch_size, 50 - start) for start in range(0, 50, batch_size)]
    assert [len(batch) for batch in batches] == expected_sizes
    assert pa.concat_tables(batches).to_pylist() == events.tolist()


@pytest.mark.parametrize("file_name", [name for name in WRITERS if name != "table.h5"])
def test_empty_table_has_columns_and_no_rows(tmp_path, file_name):
    WRITERS[file_name](EVENTS[:0], tmp_path / file_name)
    assert read_table(tmp_path / file_name).shape == (0, 3)


@pytest.mark.parametrize("file_name", [name for name in WRITERS if not name.endswith("csv")])
def test_truncated_file_error_names_the_file(tmp_path, file_name):
    WRITERS[file_name](EVENTS, path := tmp_path / file_name)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match=f"^{re.escape(str(path))} cannot be read as"):
        read_table(path)


@pytest.mark.parametrize("module", ["h5py", "hdf5plugin"])
def test_hdf5_without_its_library_names_the_extra(tmp_path, monkeypatch, module):
    write_column_datasets(EVENTS, path := tmp_path / "events.h5")
    # Python treats a module whose entry in sys.modules is None as not installed.
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ToolError, match=rf"{module} is not installed.*'hdf5' extra.*\[hdf5\]"):
        read_table(path)


@pytest.mark.parametrize("file_name", ["tree.root", "a+b[1]:c.parquet", "a+b[1]:c.csv", "fixed.h5"])
def test_urls_and_url_globs_are_read(tmp_path, file_name):
    WRITERS[file_name](EVENTS, path := tmp_path / f"events.{file_name.rpartition('.')[2]}")
    for url in (f"file://{path}", f"file://{tmp_path}/ev*"):
        assert_frame_equal(read_table(url), EVENTS[REQUESTED_COLUMNS])


@pytest.mark.parametrize(
    "reformat_csv",
    [
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        lambda text: text.replace(",", "\t").encode(),
        lambda text: text.replace(",", ";").encode(),
        lambda text: text.replace(",", ";").replace(".", ",").encode(),
        lambda text: text.replace(",", ", ").encode(),
        lambda text: ("Selected events\n\n" + text + "\n\n").encode(),
        lambda text: (text + ",,,\n,,,\n").encode(),
        lambda text: ("Selected events,,,\n,,,\n" + text).encode(),
        lambda text: text.replace("\n", ",,\n").encode(),
        lambda text: ("# Made by skim.py\n" + text).encode(),
        lambda text: ("# Made by skim.py\n# " + text).encode(),
        lambda text: text.replace("\n", "\r\n", 9).encode(),
        lambda text: (text[:-1] + "\n  \n").replace("\n", "\n \n", 3).encode(),
    ],
)
def test_csv_dialects_are_detected(tmp_path, reformat_csv):
    (path := tmp_path / "events.csv").write_bytes(reformat_csv(EVENTS.to_csv(index=False)))
    assert_frame_equal(read_table(path), EVENTS[REQUESTED_COLUMNS])


def test_csv_float_after_many_integer_rows_is_not_rounded(tmp_path):
    (path := tmp_path / "late.csv.gz").write_bytes(
        gzip.compress(b"a,b\n" + b"1,2\n" * 50_000 + b"1.5,NA\n")
    )
    last_row = read_table(path, ["a", "b"], batch_size=20_000).iloc[-1]
    assert last_row.a == 1.5
    assert np.isnan(last_row.b)


def test_csv_with_text_or_malformed_row_is_rejected(tmp_path):
    (path := tmp_path / "bad.csv").write_text("a,b\n1,2\n3,oops\n")
    with pytest.raises(InputError, match=r"'b' of .*bad.csv is not numeric.*oops"):
        read_table(path, ["a", "b"])
    path.write_text("a,b\n1,2\n#DIV/0!,3\n4,5\n")
    with pytest.raises(InputError, match="#DIV/0!"):
        read_table(path, ["a", "b"])
    path.write_text("a,b\n" + "1,2\n" * 20 + "3\n" + "1,2\n" * 20)
    with pytest.raises(InputError, match="same number of fields"):
        read_table(path, ["a", "b"])


def test_ambiguous_tree_unknown_tree_and_list_column_are_rejected(tmp_path):
    with uproot.recreate(path := tmp_path / "two.root") as file:
        for name, shift in (("nominal", 0), ("up", 1)):
            file.mktree(name, {"pt": np.arange(2.0) + shift, "jets": ak.Array([[1.0], []])})
    with pytest.raises(InputError, match=r"2 tables .*two.root:nominal"):
        read_table(path, ["pt"])
    assert read_table(f"{tmp_path}/*.root:up", ["pt"]).pt.tolist() == [1, 2]
    with pytest.raises(InputError, match="no tree or table 'nomnal'; did you mean 'nominal'"):
        read_table(f"{path}:nomnal", ["pt"])
    with pytest.raises(InputError, match=r"'jets' .* holds a list per event"):
        read_table(f"{path}:up", ["jets"])


@pytest.mark.parametrize("options", [{}, {"delimiter": ","}, {"fmt": "%12.4f"}, {"comments": ""}])
def test_numpy_savetxt_output_is_read(tmp_path, options):
    np.savetxt(path := tmp_path / "events.txt", EVENTS[["pt", "x"]], header="pt x", **options)
    assert_frame_equal(read_table(path, ["pt", "x"]), EVENTS[["pt", "x"]])


def test_csv_column_names_are_case_sensitive_and_duplicates_are_rejected(tmp_path):
    (path := tmp_path / "events.csv").write_text("pt,PT,m,m\n1,2,3,4\n")
    assert read_table(path, ["PT", "pt"]).to_numpy().tolist() == [[2, 1]]
    with pytest.raises(InputError, match="2 columns named 'm'"):
        read_table(path, ["m"])


def test_partitioned_parquet_directory_includes_partition_column(tmp_path):
    EVENTS.rename(columns={"n jets": "n"}).to_parquet(tmp_path / "events", partition_cols=["n"])
    (tmp_path / "events/_SUCCESS").touch()
    locations = locate_files([str(tmp_path / "events")])
    partitions = [read_table(location.path, ["n", "event"]) for location in locations]
    assert pd.concat(partitions).sort_values("event").n.tolist() == EVENTS["n jets"].tolist()


def test_last_tree_cycle_is_read_from_path_with_special_characters(tmp_path):
    with uproot.recreate(path := tmp_path / "Z+jets:1.root") as file:
        for row_count in 5, 25:
            file.mktree("events", to_numpy_columns(EVENTS[:row_count]))
    assert_frame_equal(read_table(path), EVENTS[REQUESTED_COLUMNS])


def test_nested_field_with_duplicate_name_is_read_by_path(tmp_path):
    with uproot.recreate(path := tmp_path / "events.root") as file:
        file.mkrntuple("events", ak.Array([{"pt": 1.0, "jet": {"pt": 2.0}}]))
    assert read_table(path, ["pt", "jet.pt"]).to_numpy().tolist() == [[1, 2]]
