"""The files of a production directory, which later versions must be able to resume and read."""

import json

import numpy as np
import pytest

from anymass.vlq import shipped
from anymass.vlq.record import GeneratedSample, PartRecord
from anymass.vlq.simulation import model
from anymass.vlq.simulation.proposal import MixtureProposal
from anymass.vlq.simulation.sampler import SamplerTuning

RECORD_JSON = (
    '{"sample":{"true_mass":null,"form":"sliced","mass_slice":[1000,1200]},"seed":3,"part":5,'
    '"tool_seed":7,"versions":{"pythia":"8.312"},"cards":{"madevent":"text"},'
    '"uncut_cross_section":null}'
)
TUNING_JSON = (
    '{"proposal":{"topology":[2],"means":[[0.5]],"covariances":[[[1.5]]],'
    '"shares":[[0.25],[0.75]]},"ceiling":4.0}'
)


def test_record_json_round_trips_and_determines_the_event_ids():
    record = PartRecord.model_validate_json(RECORD_JSON)
    assert record.model_dump_json() == RECORD_JSON
    assert record.first_event_id == 3 * 2**47 + 21_001 * 2**32 + 5 * 2**17


@pytest.mark.parametrize(
    ("fields", "name", "sample_id"),
    [
        ({"true_mass": 3000}, "signal/m3000", 3000),
        ({}, "background/sampler", 0),
        ({"form": "sliced", "mass_slice": (800, 1000)}, "background/sliced800", 20_801),
        ({"form": "inclusive", "mass_slice": (800, 14_000)}, "background/inclusive", 20_800),
    ],
)
def test_sample_names_and_ids_are_stable(fields, name, sample_id):
    sample = GeneratedSample(**fields)
    assert sample.name == name
    assert sample.sample_id == sample_id


def test_tuning_is_saved_with_fixed_keys(tmp_path):
    proposal = MixtureProposal(
        np.array([2]), np.array([[0.5]]), np.array([[[1.5]]]), np.array([[0.25], [0.75]])
    )
    SamplerTuning(proposal, np.float64(4)).save(tmp_path / "tuning.json")
    assert (tmp_path / "tuning.json").read_text() == TUNING_JSON


def test_tuning_is_loaded_by_key_in_any_order(tmp_path):
    path = tmp_path / "tuning.json"
    path.write_text(json.dumps(json.loads(TUNING_JSON), sort_keys=True))
    SamplerTuning.load(path).save(path)
    assert path.read_text() == TUNING_JSON


@pytest.mark.parametrize("name", ["singlet.py", "shower.cmnd", "detector.tcl"])
def test_recorded_cards_equal_those_of_the_shipped_events(name):
    assert model.read_card(name) == shipped.provenance("signal")["cards"][name]
