"""`init` on the file names and layouts of real productions."""

from pathlib import Path

import awkward as ak
import fsspec
import numpy as np
import pandas as pd
import pytest
import uproot
from click.testing import CliRunner
from ruamel.yaml import YAML

import anymass
from anymass.cli import command_group
from anymass.errors import InputError
from anymass.expressions.definitions import ColumnDefinitions
from anymass.io.source import BATCH_ROWS, EventTable

ROW_COUNT = 200
UUID = "0F1E2D3C-4B5A-6978-8796-A5B4C3D2E1F"
GENERATOR_WEIGHT = {"genWeight": np.resize([1.0, 1.0, -1.0], ROW_COUNT)}
DATA_RUN = {"run": 316_000, "luminosityBlock": 7}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def make_events(peak_mass=600, seed=0, **columns):
    rng = np.random.default_rng(seed)
    mass = rng.normal(peak_mass, 0.05 * peak_mass, ROW_COUNT)
    return pd.DataFrame({"mass": mass, "a": rng.random(ROW_COUNT)}).assign(**columns)


def write_events(stem, events=None):
    path = Path(f"{stem}.parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    (make_events() if events is None else events).to_parquet(path, index=False)
    return str(path)


def write_trees(path, **trees):
    with uproot.recreate(path) as file:
        for name, columns in trees.items():
            file.mktree(
                name,
                {
                    key: ak.Array(np.asarray(values)) if isinstance(values, pd.Series) else values
                    for key, values in columns.items()
                },
            )
    return path


def guess_config(*paths):
    return YAML(typ="safe").load(anymass.init(paths).text)


def guess_samples(*stems):
    """Return the guessed sample of each of `stems`, beside a background named "bkg"."""
    samples = guess_config(write_events("bkg"), *map(write_events, stems))["samples"].values()
    return [next(s for s in samples if f"{stem}.parquet" in s["files"]) for stem in stems]


KINDS_BY_STEM = {
    "data": [
        "JetHT_Run2018A",
        "Run2012B_DoubleMuParkedTwoMuonsTwoElectronsSkim",
        "SingleMuon",
        "EGamma_2018D",
        "MET_2017",
        "Muon0_Run2023C-22Sep2023_v1",
        "data18_13TeV.periodB.physics_Main",
        "data_A.4lep",
        "DataMuons",
        "data_signal_region",
        "CMS_Open_Data_DoubleEG",
        "data/skim_of_march",
        f"store/data/Run2018A/Tau/NANOAOD/UL2018-v1/2430000/{UUID}0",
        "data17_13TeV.00338846.physics_Main.deriv.DAOD_PHYS.r1/DAOD_PHYS.21568620._000001.pool",
    ],
    "background": [
        "nanoAOD_Open_Data_ttbar",
        "TTToSemiLeptonic_TuneCP5_13TeV-powheg-pythia8",
        "DYJetsToLL_M-50_TuneCP5_13TeV",
        "ZToMuMu_M-120To200",
        "QCD_HT1000to1500",
        "ST_tW_top_5f",
        "WJetsToLNu",
        "TbarWplusto2L2Nu",
        "GluGluToContinToZZTo2e2mu_MCFM701",
        "ZZTo2e2mu",
        "GluGluToZZTo4L",
        "Z+jets",
        "Non-resonant_ll",
        "mc_410000.ttbar_lep",
        "mc16_13TeV.364702.Pythia8EvtGen_A14NNPDF23LO_jetjet_JZ2WithSW",
        "mc_361106.Zee.1largeRjet1lep",
        "backgrounds/other",
        "TTJets/crab_v3/210101_123456/0000/tree_1",
        f"store/mc/RunIISummer20UL18NanoAODv9/WW_TuneCP5_13TeV/NANOAODSIM/106X-v1/120000/{UUID}0",
    ],
    "signal": ["train_sig", "SMHiggsToZZTo4L", "ZprimeToTT", "RSG_WW_M500", "Foo_M500"],
    "undecided": [
        "sample7",
        "output",
        "stream_b",
        "monojet_2018",
        "mc_123456",
        "data_ttbar",
        "ttbar_Run2018A",
        "data_signal",
        "signal/JetHT",
        "TT_M1000",
        "Zprime_selection_ttbar",
    ],
}


@pytest.mark.parametrize(
    ("kind", "stem"), [(kind, stem) for kind, stems in KINDS_BY_STEM.items() for stem in stems]
)
def test_the_kind_follows_the_name(kind, stem):
    [sample] = guess_samples(stem)
    assert sample["kind"] == kind


@pytest.mark.parametrize(
    ("stem", "columns", "kind"),
    [
        ("stream7", DATA_RUN, "data"),
        ("stream7", {"isData": True}, "data"),
        ("stream7", {"mcWeight": 0.0}, "data"),
        ("stream7", GENERATOR_WEIGHT, "undecided"),
        ("data", {"genWeight": 1.0}, "data"),
        ("data", GENERATOR_WEIGHT, "undecided"),
        ("JetHT_Run2018A", GENERATOR_WEIGHT, "undecided"),
        ("ttbar", DATA_RUN, "undecided"),
        ("Zmumu", {"Run": 148_031}, "undecided"),
        ("zprime400", {"runNumber": 195_847, "mcWeight": 1.0}, "signal"),
        ("ZZTo4L", {"run": 200_519, "Weight": 0.002}, "background"),
        ("ttbar", {"isMC": 0}, "undecided"),
        ("ttbar", DATA_RUN | GENERATOR_WEIGHT, "background"),
        ("ttbar_SingleMuon", GENERATOR_WEIGHT, "background"),
        ("JetHT_Run2018A", {"label": np.arange(ROW_COUNT) % 2}, "data"),
        ("SingleMuon", {"type": np.arange(ROW_COUNT) % 2}, "data"),
    ],
)
def test_the_kind_follows_the_content(stem, columns, kind):
    config = guess_config(write_events("sig"), write_events(stem, make_events(**columns)))
    assert config["samples"][stem]["kind"] == kind


def test_the_higgs_boson_is_undecided_beside_another_signal():
    samples = guess_samples("GluGluHToZZTo4L_M125", "Radion_M500")
    assert [sample["kind"] for sample in samples] == ["undecided", "signal"]


def test_a_directory_that_holds_all_files_does_not_make_them_data():
    config = guess_config(write_events("data/Zprime"), write_events("data/ttbar"))
    assert [sample["kind"] for sample in config["samples"].values()] == ["signal", "background"]


def test_an_undecided_kind_stops_the_config_until_it_is_replaced():
    arguments = ["init", write_events("signal"), write_events("stream_b")]
    result = CliRunner().invoke(command_group, arguments)
    assert result.exit_code == 0
    assert "undecided: stream_b" in result.stdout
    assert "will not run until" in result.stdout
    with pytest.raises(InputError, match=r"stream_b\.kind: replace .* signal, background or data"):
        anymass.run("analysis.yaml")
    path = Path("analysis.yaml")
    path.write_text(path.read_text().replace("kind: undecided", "kind: background"))
    assert anymass.Analysis.from_yaml(path).samples["stream_b"].kind == "background"


@pytest.mark.parametrize(
    "masses_by_stem",
    [
        {"ggh_M125_ToAA_M15": 15, "ggh_M125_ToAA_M30": 30},
        {"mc_301215.ZPrime2000_ee": 2000, "mc_301216.ZPrime3000_ee": 3000},
        {"signal_1.0TeV": 1000, "signal_1.5TeV": 1500, "signal_2p5TeV": 2500},
        {"Zprime_1TeV": 1000, "Zprime_2TeV": 2000, "Zprime_500GeV": 500},
        {"BulkGravToWW_narrow_M-1000_TuneCP5_13TeV-madgraph-pythia8": 1000},
        {"ggH_124": 124, "ggH_125": 125, "ggH_126": 126},
        {"sig_0500": 500, "sig_1000": 1000},
        {"ALP_M1": 1, "ALP_M2": 2, "ALP_M2p5": 2.5},
        {"X_500": 500, "X_750": 750},
        {"DM_10": 10, "DM_2000": 2000},
        {"M500/signal": 500, "M1000/signal": 1000},
        {"signal/500/part-0": 500, "signal/750/part-0": 750},
        {"signal/500": 500, "signal/750": 750},
        {"zprime400.el_selected": 400, "zprime400.mu_selected": 400, "zprime500.el_selected": 500},
        {"2017/Radion_M500": 500, "2018/Radion_M500": 500},
        # Samples with equal true_mass are added up, so different signals must not share one.
        {"XYH_MX_1200_MY_300": None, "XYH_MX_1200_MY_500": None, "XYH_MX_2000_MY_500": None},
        {"Zprime_M1000_W10": None, "Zprime_M1000_W300": None, "Zprime_M2000_W20": 2000},
        {"Radion_M500": None, "Graviton_M500": None},
    ],
    ids=lambda masses_by_stem: next(iter(masses_by_stem)),
)
def test_each_mass_point_is_a_sample(masses_by_stem):
    assert guess_samples(*masses_by_stem) == [
        {"kind": "signal", "files": [f"{stem}.parquet"]} | ({"true_mass": mass} if mass else {})
        for stem, mass in masses_by_stem.items()
    ]


@pytest.mark.parametrize(
    ("stems", "files_per_sample"),
    [
        (["qcd_1", "qcd_2", "qcd_11"], 3),
        (["scalars_sig01", "scalars_sig02"], 2),
        (["Zprime_M500_1", "Zprime_M500_2", "Zprime_M900_1", "Zprime_M900_2"], 2),
        (["Zprime_500_part17", "Zprime_500_part40"], 2),
        (["TT/0000/tree_1", "TT/0001/tree_1000"], 2),
        ([f"store/data/Run2018A/MET/NANOAOD/v1/{n}/{UUID}{n}" for n in (1, 2)], 2),
        (["QCD_HT500to700", "QCD_HT700to1000"], 1),
        (["qcd_JZ1", "qcd_JZ2"], 1),
        (["ttbar_410470", "ttbar_410471"], 1),
        (["W1JetsToLNu", "W2JetsToLNu"], 1),
    ],
)
def test_only_sequence_numbers_are_merged(stems, files_per_sample):
    assert {len(sample["files"]) for sample in guess_samples(*stems)} == {files_per_sample}


@pytest.mark.parametrize(
    ("second_mass", "names"), [(600, ["signal"]), (700, ["signal_1", "signal_2"])]
)
def test_numbered_signal_files_are_merged_only_if_their_masses_agree(second_mass, names):
    write_events("signal_1", make_events(600, seed=1))
    write_events("signal_2", make_events(second_mass, seed=2))
    assert list(guess_config("signal_*.parquet")["samples"]) == names


def test_an_empty_file_stays_in_its_sample_and_an_empty_sample_is_reported():
    empty = make_events()[:0]
    result = anymass.init(
        [
            *map(write_events, ["sig", "qcd_1"]),
            write_events("qcd_2", empty),
            write_events("ww", empty),
        ]
    )
    assert result.analysis.samples["qcd"].files == ["qcd_1.parquet", "qcd_2.parquet"]
    assert "empty files, not used: ww" in repr(result)


@pytest.mark.parametrize(
    ("event_tree", "other_tree", "other_row_count"),
    [
        ("ntuple", "job", 1),
        ("Events", "Runs", 500),
        ("output", "sumWeights", 500),
        ("tree", "tree_JES_up", 500),
    ],
)
def test_a_wider_tree_of_metadata_is_not_chosen(event_tree, other_tree, other_row_count):
    metadata = {f"x{index}": np.arange(other_row_count) + 0.5 for index in range(20)}
    write_trees("sig.root", **{other_tree: metadata, event_tree: make_events()})
    assert guess_config("sig.root")["samples"]["sig"]["files"] == [f"sig.root:{event_tree}"]


def test_the_delphes_weight_is_the_event_weight_and_not_a_collection_size():
    size = np.ones(ROW_COUNT, "i4")
    weights = ak.unflatten(np.resize([0.5, -0.5], ROW_COUNT), 1)
    columns = {"Event": size, "Event.Weight": weights, "Weight": size, "Weight_size": size}
    config = guess_config(write_trees("sig.root", Delphes=dict(make_events()) | columns))
    assert config["weight"] == "Event.Weight[0]"
    assert config["features"] == ["a"]


def test_samples_with_different_weight_columns_each_keep_theirs():
    config = guess_config(
        write_events("sig", make_events(genWeight=0.3)),
        write_events("bkg", make_events(weight=2.0)),
    )
    assert [sample["weight"] for sample in config["samples"].values()] == ["genWeight", "weight"]


def test_a_column_that_data_lack_is_not_a_feature():
    signal = make_events(b=np.arange(ROW_COUNT), genWeight=0.3)
    config = guess_config(write_events("sig", signal), write_events("data"))
    assert config["features"] == ["a"]
    assert config["weight"] == "genWeight"


@pytest.mark.parametrize("mass_name", ["mjj", "Higgs_mass"])
@pytest.mark.parametrize("first_name", ["a", "jet_pt"])
def test_a_wide_table_keeps_its_mass(rng, mass_name, first_name):
    names = [first_name, *(f"tagger{index}" for index in range(200)), mass_name]
    config = guess_config(write_events("sig", pd.DataFrame(rng.random((50, 202)), columns=names)))
    assert config["mass"] == mass_name
    assert config["features"] == names[:60]


def test_a_wide_table_keeps_a_mass_that_only_follows_the_true_mass(rng):
    noise = pd.DataFrame(rng.random((ROW_COUNT, 200))).add_prefix("tagger")
    for mass in 500, 700, 900:
        write_events(f"Zprime_{mass}", noise.assign(discriminant=make_events(mass)["mass"]))
    assert guess_config("*.parquet")["mass"] == "discriminant"


def test_a_wide_table_with_many_kinematic_columns_keeps_only_those(rng):
    kinematic_names = [f"jet{index}_{name}" for index in range(5) for name in ("pt", "eta")]
    names = [*(f"tagger{index}" for index in range(70)), *kinematic_names, "mjj"]
    config = guess_config(write_events("sig", pd.DataFrame(rng.random((50, 81)), columns=names)))
    assert config["mass"] == "mjj"
    assert config["features"] == kinematic_names


def test_the_fields_of_records_are_features(rng):
    jets = {name: ak.unflatten(rng.random(40), 2) for name in ("pt", "eta", "phi", "mass")}
    events = ak.Array({"Jet": ak.zip(jets), "MET": ak.zip({"pt": rng.random(20)})})
    ak.to_parquet(events, "sig.parquet")
    config = guess_config("sig.parquet")
    assert config["mass"].startswith("(p4(Jet.pt, Jet.eta, Jet.phi, Jet.mass)[0]")
    assert config["features"] == ["Jet.pt[0]", "Jet.eta[0]", "Jet.phi[0]", "Jet.mass[0]", "MET.pt"]


def test_a_friend_stays_with_its_file_and_supplies_features(rng):
    write_events("tagger", pd.DataFrame({"b": rng.random(ROW_COUNT)}))
    config = guess_config(f"{write_events('sig')} + tagger.parquet")
    assert config["samples"]["sig"]["files"] == [f"sig.parquet + {Path.cwd() / 'tagger.parquet'}"]
    assert config["features"] == ["a", "b"]


def test_an_arbitrary_mass_is_reported():
    result = anymass.init(write_events("sig", make_events().rename(columns={"mass": "x"})))
    assert "mass: x (no column is named like a mass" in repr(result)


@pytest.mark.parametrize(
    "names",
    [
        ("Jet_pt", "Jet_eta", "Jet_phi", "Jet_mass"),
        ("Jet.PT", "Jet.Eta", "Jet.Phi", "Jet.Mass"),
        ("jet_pt", "jet_eta", "jet_phi", "jet_m"),
    ],
)
def test_the_dijet_mass_is_missing_for_fewer_than_two_jets(names):
    values = [90, 40, 20, 50], [0, 0, 1, 1], [0, np.pi, 1, 1], [0, 0, 5, 8]
    jets = {
        name: ak.unflatten(np.array(items, float), [3, 1, 0])
        for name, items in zip(names, values, strict=True)
    }
    mass = guess_config(write_trees("sig.root", Events=jets))["mass"]
    actual = ColumnDefinitions((("m", mass),)).evaluate_columns(jets, ["m"])["m"]
    # Two massless, back-to-back jets have the mass 2 √(90 × 40).
    np.testing.assert_allclose(actual, [120, np.nan, np.nan])


@pytest.fixture
def read_requests(monkeypatch):
    """The file name and the column names of each read of more than one row, in order."""
    requests, iterate_batches = [], EventTable.iterate_batches

    def record_request(table, columns, rows=BATCH_ROWS):
        if rows > 1:
            requests.append((Path(table.location.path).stem, list(columns)))
        return iterate_batches(table, columns, rows)

    monkeypatch.setattr(EventTable, "iterate_batches", record_request)
    return requests


def test_a_file_with_a_thousand_columns_is_read_only_in_part(rng, read_requests):
    noise = pd.DataFrame(rng.random((ROW_COUNT, 1000))).add_prefix("x")
    anymass.init(write_events("sig", pd.concat([noise, make_events()], axis=1)))
    assert len(read_requests) <= 3
    assert sum(len(columns) for _, columns in read_requests) < 100


def test_only_bookkeeping_columns_of_data_are_read(read_requests):
    anymass.init([write_events("sig"), write_events("JetHT", make_events(**DATA_RUN))])
    assert [columns for stem, columns in read_requests if stem == "JetHT"] == [list(DATA_RUN)]


def test_the_summary_does_not_show_the_credentials_of_a_url():
    urls = [f"memory://user:secret@host/{stem}.parquet" for stem in ("part-0", "sig")]
    for url in urls:
        with fsspec.open(url, "wb") as file:
            make_events().to_parquet(file)
    result = anymass.init(urls)
    assert urls[0] in result.text
    assert "secret" not in repr(result)
