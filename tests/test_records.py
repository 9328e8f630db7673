"""Records, objects, friends and tree selection. stored/root_objects.C has the expected values."""

from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from numpy.testing import assert_allclose
from reading import evaluate_in_file, read_columns

from anymass import InputError

OBJECTS_PATH = Path(__file__).parent / "stored/root_objects.root"
INDEX = np.arange(4)
NAN = np.nan


def write_trees(path, **trees):
    with uproot.recreate(path, compression=None) as file:
        for name, columns in trees.items():
            file.mktree(name, {key: ak.Array(values) for key, values in columns.items()})
    return path


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("leaves.x + leaves.y", -INDEX / 2),
        ("lepton.Pt()", 10 + INDEX),
        ("lepton.mass", [5] * 4),
        ("lepton.fP.fX", (10 + INDEX) * np.cos(1)),
        ("split.pt", 10 + INDEX),
        ("(lepton + lepton).M()", [10] * 4),
        ("p4(lepton).eta", [0.5] * 4),
        ("met.fY", -4 * (INDEX + 1)),
        ("met.Mod()", 5 * (INDEX + 1)),
        ("met.Phi()", [2 * np.pi + np.arctan2(-4, 3)] * 4),
        ("delta_phi(lepton, met)", [1 - np.arctan2(-4, 3)] * 4),
        ("photon.Pt()", 20 + INDEX),
        ("delta_r(p4(photon), lepton)", [np.hypot(1.5, 1)] * 4),
        ("sum(p4(jets)).px", 3 * INDEX),
        ("jets[1].E()", [NAN, NAN, 15, 16]),
        ("sum(jets.Pt())", 5 * INDEX),
        ("sum(hits[1])", [NAN, NAN, 4, 9]),
        ("x", INDEX),
        ("w.x", 10 + INDEX),
        ("weight * tag", (10 + INDEX) * INDEX / 4),
    ],
)
def test_root_objects_and_stored_friends_are_read(text, expected):
    assert_allclose(evaluate_in_file(text, f"{OBJECTS_PATH}:events"), expected)


def test_friend_with_an_index_is_rejected():
    with pytest.raises(InputError, match="has an index"):
        evaluate_in_file("rank", f"{OBJECTS_PATH}:indexed")


JET = {"pt": 30.0, "eta": 0.0, "phi": 0.0, "mass": 0.0, "tags": [1, 2]}
RECORDS = pa.table(
    {
        "Jet": [[JET, JET | {"pt": 120.0, "phi": np.pi}], [JET], []],
        "info": [{"run": 1, "beam": {"energy": 6.5}}, None, {"run": 3, "beam": {"energy": 6.8}}],
    }
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jet.pt[1]", [120, NAN, NAN]),
        ("Jet_pt[0] * nJet", [60, 30, NAN]),
        ("Jet[-1].pt", [120, 30, NAN]),
        ("sum(Jet[Jet.pt > 50].pt)", [120, 0, 0]),
        ("(p4(Jet)[0] + Jet[1]).mass", [120, NAN, NAN]),
        ("Jet.tags[0][1] + len(Jet)", [4, 3, NAN]),
        ("sum(Jet[0].tags)", [3, 3, NAN]),
        ("info.run + info.beam.energy", [7.5, NAN, 9.8]),
    ],
)
def test_fields_of_structs_are_read(tmp_path, text, expected):
    pq.write_table(RECORDS, tmp_path / "arrow.parquet")
    ak.to_parquet(ak.from_arrow(RECORDS), tmp_path / "awkward.parquet")
    for source in tmp_path / "arrow.parquet", tmp_path / "awkward.parquet", RECORDS:
        assert_allclose(evaluate_in_file(text, source), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Jet.etta[0]", "no column 'Jet.etta'; did you mean 'Jet.eta'"),
        ("Jet[0].etta", "no field 'etta'; did you mean 'eta'"),
        ("Jet[0]", "is a record, not one value. Name one of its fields: pt, eta"),
        ("info + 1", "name one of their fields: run, beam.energy"),
        ("sum(Jet.tags)", r"list of lists .* flatten\(x\)"),
    ],
)
def test_misused_record_error_names_its_fields(text, message):
    with pytest.raises(InputError, match=message):
        evaluate_in_file(text, RECORDS)


def test_p4_reads_delphes_collections(tmp_path):
    jets = {"PT": [[3.0]], "Eta": [[0.0]], "Phi": [[0.0]], "Mass": [[4.0]]}
    branches = {f"Jet.{name}": values for name, values in jets.items()} | {"Jet": [1]}
    branches |= {f"Muon.{name}": jets[name] for name in ("PT", "Eta", "Phi")}
    path = write_trees(tmp_path / "a.root", Delphes=branches)
    assert_allclose(evaluate_in_file("(p4(Jet)[0] + p4(Muon)[0]).energy", path), [5 + 3])


def test_named_friends_are_paired_and_must_have_the_same_row_count(tmp_path):
    for part in 1, 2:
        write_trees(tmp_path / f"main{part}.root", events={"weight": np.arange(9) + 10 * part})
        pq.write_table(
            pa.table({"weight_pileup": np.arange(9) - 10 * part}),
            tmp_path / f"friend{part}.parquet",
            row_group_size=4,
        )
    names = ["weight_pileup", "weight"]
    columns = read_columns("main*.root + friend*.parquet", names, base=tmp_path)
    assert np.subtract(columns["weight"], columns["weight_pileup"]).tolist() == [20] * 9 + [40] * 9
    with pytest.raises(InputError, match=r"matches 2 files, but its friend .* matches 1"):
        read_columns("main*.root + friend1.parquet", names, base=tmp_path)
    write_trees(tmp_path / "two.root", events={"a": range(7)}, extra={"b": range(8)})
    with pytest.raises(InputError, match=r"write '.*two.root:events \+ .*two.root:extra'"):
        read_columns("two.root", ["a", "b"], base=tmp_path)
    with pytest.raises(InputError, match="differ in their number of rows"):
        read_columns("two.root:events + two.root:extra", ["a", "b"], base=tmp_path)


def test_tree_name_may_contain_a_colon(tmp_path):
    path = write_trees(tmp_path / "a.root", RNT_Tree={"x": [1]}, RNT={"x": [2]})
    path.write_bytes(path.read_bytes().replace(b"RNT_Tree", b"RNT:Tree"))
    for pattern in "a.root", "*.root":
        assert read_columns(f"{tmp_path}/{pattern}:RNT:Tree") == {"x": [1]}


def test_branchless_events_tree_is_empty_and_is_named(tmp_path, caplog):
    with uproot.recreate(path := tmp_path / "a.root") as file:
        # uproot has no public interface that writes a tree without branches.
        tree = file.mktree("Events", {"x": "f4"})._cascading
        tree._branch_data.clear()
        tree.write_anew(file.file.sink)
        file.mktree("LuminosityBlocks", {"run": np.ones(1), "luminosityBlock": np.ones(1)})
    assert len(evaluate_in_file("run + luminosityBlock + event", path)) == 0
    assert caplog.messages == [f"Note: {path}:Events has no events."]
