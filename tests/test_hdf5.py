"""pandas stores and plain datasets, read with h5py alone."""

import os
import pickle
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from reading import evaluate_in_file, read_columns

from anymass import InputError

pytestmark = pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning")

COLUMNS = {
    "pt": [index / 4 for index in range(20)],
    "passed": [True, False] * 10,
    "label": ["s", "b", None, "é."] * 5,
    "event": [2**63 + index for index in range(20)],
    "eta": [-index / 8 for index in range(20)],
    "n jets": list(range(20)),
}
FRAME = pd.DataFrame(COLUMNS)
FORMATS = pytest.mark.parametrize("store_format", ["fixed", "table"])


@FORMATS
@pytest.mark.parametrize("library", [None, "zlib", "blosc", "blosc:lz4", "blosc2", "bzip2"])
def test_frame_is_read_without_pytables(tmp_path, monkeypatch, store_format, library):
    options = {"complib": library, "complevel": 5} if library else {}
    # PyTables cannot write pickled text with Blosc2.
    expected = COLUMNS | ({"label": [0] * 20} if library == "blosc2" else {})
    path = tmp_path / "a.h5"
    pd.DataFrame(expected).to_hdf(path, key="events", format=store_format, **options)
    monkeypatch.setitem(sys.modules, "tables", None)
    columns = read_columns(path)
    assert columns == expected
    assert list(columns) == list(COLUMNS)
    assert isinstance(columns["passed"][0], bool)


@FORMATS
@pytest.mark.parametrize("levels", [["n jets"], ["n jets", "pt"], ["label", "n jets"]])
def test_named_index_levels_are_columns(tmp_path, store_format, levels):
    FRAME.set_index(levels).to_hdf(path := tmp_path / "a.h5", key="events", format=store_format)
    assert read_columns(path) == COLUMNS


@FORMATS
def test_column_levels_are_joined_by_periods(tmp_path, store_format):
    frame = pd.DataFrame({("jet", "pt"): [1.5], ("jet", "eta"): [2.5], ("met", ""): [3]})
    frame.to_hdf(path := tmp_path / "a.h5", key="events", format=store_format)
    assert read_columns(path) == {"jet.pt": [1.5], "jet.eta": [2.5], "met": [3]}


@FORMATS
@pytest.mark.parametrize(("name", "column_name"), [("pt", "pt"), (None, "scores")])
def test_series_is_a_table_with_one_column(tmp_path, store_format, name, column_name):
    FRAME.pt.rename(name).to_hdf(path := tmp_path / "a.h5", key="scores", format=store_format)
    assert read_columns(path) == {column_name: COLUMNS["pt"]}


@pytest.mark.parametrize("data_columns", [None, ["label", "pt"]])
def test_categoricals_give_their_values_after_appending(tmp_path, data_columns):
    frame = FRAME.astype({"label": "category", "eta": "category"})
    for rows in frame[:8], frame[8:]:
        rows.to_hdf(
            tmp_path / "a.h5", key="events", format="table", append=True, data_columns=data_columns
        )
    assert read_columns(tmp_path / "a.h5") == COLUMNS


def test_object_columns_hold_text_numbers_and_arrays(tmp_path):
    columns = {
        "a": ["x", "y"],
        "b": [np.float32(1.5), None],
        "c": [np.array([1.0, 2]), np.empty(0)],
    }
    pd.DataFrame(columns, dtype=object).to_hdf(path := tmp_path / "a.h5", key="events")
    assert read_columns(path) == {"a": ["x", "y"], "b": [1.5, None], "c": [[1, 2], []]}


class DirectoryMaker:
    """Creates `path` when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@FORMATS
@pytest.mark.parametrize("attribute", ["note", "encoding"])
def test_pickled_attribute_is_not_run(tmp_path, store_format, attribute):
    FRAME.to_hdf(path := tmp_path / "a.h5", key="events", format=store_format)
    with h5py.File(path, "a") as file:
        content = pickle.dumps(DirectoryMaker(tmp_path / "marker"), 0)
        file["events"].attrs[attribute] = np.bytes_(content)
    if attribute == "note":
        assert read_columns(path) == COLUMNS
    else:
        with pytest.raises(InputError, match=r"pickled Python objects \(mkdir\)"):
            read_columns(path)
    assert not (tmp_path / "marker").exists()


def test_pickled_column_is_not_run_and_spares_the_others(tmp_path):
    frame = FRAME.astype({"label": object}).assign(extra=DirectoryMaker(tmp_path / "marker"))
    frame.to_hdf(path := tmp_path / "a.h5", key="events")
    assert read_columns(path, list(COLUMNS)) == COLUMNS
    with pytest.raises(InputError, match="pickled Python objects"):
        read_columns(path, ["extra"])
    assert not (tmp_path / "marker").exists()


def test_further_axes_of_datasets_are_lists(tmp_path):
    cube = np.arange(24.0).reshape(4, 3, 2)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.update({"events/matrix": cube[:, :, 0], "events/cube": cube, "events/short": [1]})
        file["tracks"] = np.rec.fromarrays([cube[:, :, 1]], names="pt")
    assert_array_equal(evaluate_in_file("matrix[:, 2]", path), cube[:, 2, 0])
    assert_array_equal(evaluate_in_file("sum(cube[1])", path), cube[:, 1].sum(axis=1))
    assert_array_equal(evaluate_in_file("max(pt)", path), cube[:, 2, 1])
    with pytest.raises(InputError, match="'matrix' has 4, 'short' has 1"):
        evaluate_in_file("matrix[0] + short", path)
