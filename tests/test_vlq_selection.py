"""The preselection and the reconstruction, on events constructed in the tests."""

import copy
import math

import awkward as ak
import numpy as np
import pytest
import vector
from pytest import approx  # noqa: PT013

from anymass.vlq.benchmark import EXTENDED_FEATURES, M_TOP, M_W
from anymass.vlq.features import compute_features
from anymass.vlq.objects import DetectorObjects, make_four_vectors
from anymass.vlq.selection import CUT_FLOW_STEPS, apply_preselection, reconstruct_neutrino

# A Z along +x, a top jet along −x, and a forward jet.
EVENT = {
    "leptons": [
        {"pt": 300, "eta": 0.2, "phi": 0.0, "charge": 1, "flavour": 11},
        {"pt": 200, "eta": -0.17, "phi": 0.0, "charge": -1, "flavour": 11},
        {"pt": 100, "eta": 0.1, "phi": 3.0, "charge": 1, "flavour": 13},
    ],
    "fat_jets": [{"pt": 350, "eta": 0.3, "phi": 3.1, "mass": 100, "tag": 0.75}],
    "jets": [{"pt": 50, "eta": 3.5, "phi": 1.5, "tag": 0.0}],
}
FOURTH_LEPTON = {"eta": 0.3, "phi": 3.1, "charge": 1, "flavour": 13}
DEFAULT_FIELDS = {"mass": 0.0, "track_count": 10, "tau21": 0.3}


def preselect_event(**changes):
    """Apply the preselection to EVENT, after edits such as leptons={0: {"pt": 20}}.

    An edit of None removes the object at that index, and a new index adds an object.
    """
    event = copy.deepcopy(EVENT)
    for collection, edits in changes.items():
        objects = dict(enumerate(event[collection]))
        objects |= {index: edit and objects.get(index, {}) | edit for index, edit in edits.items()}
        event[collection] = [fields for fields in objects.values() if fields]

    def make_collection(name):
        rows = [DEFAULT_FIELDS | overrides for overrides in event[name]]
        fields = DEFAULT_FIELDS | EVENT[name][0]
        flat = {key: np.array([row[key] for row in rows], float) for key in fields}
        return ak.unflatten(make_four_vectors(**flat), [len(rows)])

    missing = make_four_vectors(pt=[150.0], eta=[0.0], phi=[-3.0], mass=[0.0])
    return apply_preselection(
        DetectorObjects(
            make_collection("leptons"),
            make_collection("jets"),
            make_collection("fat_jets"),
            missing,
            np.array([2.0]),
        )
    )


def get_failed_step(selected):
    return CUT_FLOW_STEPS[selected.counts.sum()]


def make_vector(pt, eta, phi, mass=0.0, **_):
    return vector.obj(pt=pt, eta=eta, phi=phi, mass=mass)


def test_the_baseline_event_passes_and_is_weighted_by_its_tag_probability():
    selected = preselect_event()
    assert selected.yields.tolist() == [2, 2, 2, 2, 1.5, 1.5]
    feature_values = {name: value.item() for name, value in compute_features(selected).items()}
    assert set(feature_values) == {"m_rec", *EXTENDED_FEATURES}
    top = make_vector(**EVENT["fat_jets"][0]) + selected.neutrino[0]
    z = make_vector(**EVENT["leptons"][0]) + make_vector(**EVENT["leptons"][1])
    expected = {"pt_z": 500, "pt_fatjet": 350, "pt_l1": 300, "pt_l2": 200, "dphi_z_l3": 3}
    expected |= {"n_forward": 1, "m_top": top.mass, "m_rec": (top + z).mass, "l3_share": 100 / 350}
    assert {name: feature_values[name] for name in expected} == approx(expected)
    # The helicity angle, by explicit boosts.
    in_z_frame = [p.boostCM_of(z).to_Vector3D() for p in (make_vector(**EVENT["leptons"][0]), top)]
    assert feature_values["cos_z_decay"] == approx(
        abs(math.cos(in_z_frame[0].deltaangle(in_z_frame[1])))
    )


# Each row has an edit that just fails the step, and an edit that just passes it.
@pytest.mark.parametrize(
    ("step", "collection", "failing_edit", "passing_edit"),
    [
        ("three leptons", "leptons", {2: None}, {}),
        (
            "three leptons",
            "leptons",
            {3: FOURTH_LEPTON | {"pt": 25}},
            {3: FOURTH_LEPTON | {"pt": 24.9}},
        ),
        ("three leptons", "leptons", {1: {"pt": 24.9}}, {1: {"pt": 25}}),
        ("three leptons", "leptons", {1: {"eta": -2.51}}, {1: {"eta": -2.5}}),
        (
            "three leptons",
            "leptons",
            {k: {"pt": 39.9} for k in range(3)},
            {0: {"pt": 40}, 1: {"pt": 39}, 2: {"pt": 39}},
        ),
        ("Z", "leptons", {1: {"charge": 1}}, {0: {"charge": -1}, 1: {"charge": 1}}),
        ("Z", "leptons", {0: {"flavour": 13}}, {0: {"flavour": 13}, 1: {"flavour": 13}}),
        ("Z", "leptons", {1: {"pt": 241, "phi": math.pi}}, {1: {"pt": 239, "phi": math.pi}}),
        ("jet J", "fat_jets", {0: None}, {}),
        ("jet J", "fat_jets", {0: {"eta": 0.91, "phi": 3}}, {0: {"eta": 0.89, "phi": 3}}),
        ("jet J", "fat_jets", {0: {"pt": 129}}, {0: {"pt": 131}}),  # The hadronic pT of J.
        ("b tag", "fat_jets", {0: {"tag": 0}}, {0: {"tag": 0.01}}),
        ("other jet", "jets", {0: None}, {}),
        ("other jet", "jets", {0: {"pt": 24.9}}, {0: {"pt": 25}}),
        ("other jet", "jets", {0: {"eta": -5.01}}, {0: {"eta": -5}}),
        ("other jet", "jets", {0: {"tag": 1}}, {0: {"tag": 0.99}}),
        (
            "other jet",
            "jets",
            {0: {"eta": 1.09, "phi": 3.1}},
            {0: {"eta": 1.11, "phi": 3.1}},
        ),  # Overlaps J.
        (
            "other jet",
            "jets",
            {0: {"eta": 0.59, "phi": 0}},
            {0: {"eta": 0.61, "phi": 0}},
        ),  # Overlaps ℓ1.
        (
            "other jet",
            "jets",
            {0: {"eta": -0.56, "phi": 0}},
            {0: {"eta": -0.58, "phi": 0}},
        ),  # Overlaps ℓ2.
    ],
)
def test_each_cut_is_at_its_documented_value(step, collection, failing_edit, passing_edit):
    assert get_failed_step(preselect_event(**{collection: failing_edit})) == step
    assert preselect_event(**{collection: passing_edit}).counts.all()


@pytest.mark.parametrize(
    ("lepton", "failing_edit", "passing_edit"),
    [
        ({"pt": 30}, {"pt": 79.9}, {"pt": 80}),
        ({"eta": 2.4}, {"eta": 2.51}, {"eta": 2.5}),
        ({"phi": 1.0}, {"phi": 0.99, "eta": 0.05}, {"phi": 1.01, "eta": 0.05}),  # Near the Z.
    ],
)
def test_the_cuts_on_j_that_depend_on_the_position_of_l3(lepton, failing_edit, passing_edit):
    selected = preselect_event(leptons={2: lepton}, fat_jets={0: failing_edit})
    assert get_failed_step(selected) == "jet J"
    assert preselect_event(leptons={2: lepton}, fat_jets={0: passing_edit}).counts.all()


def test_z_is_the_pair_nearest_its_mass_and_l1_is_the_more_energetic():
    hard_l3 = preselect_event(leptons={2: {"flavour": 11, "pt": 400}}, fat_jets={0: {"pt": 600}})
    assert hard_l3.l1.pt == approx(300)
    assert hard_l3.l2.pt == approx(200)
    assert hard_l3.l3.pt == approx(400)
    forward = preselect_event(leptons={0: {"eta": 1.5}, 1: {"eta": 2.0}})
    assert forward.l1.pt == approx(200)
    assert forward.l2.pt == approx(300)


def test_j_is_the_jet_nearest_to_l3():
    harder_jet = {"pt": 900, "eta": -0.6, "phi": 3.0, "tag": 0.1}
    assert preselect_event(fat_jets={1: harder_jet}).fat_jet.pt[0] == 350


def test_one_untagged_jet_is_enough():
    second_jet = {"pt": 40, "eta": -1.5, "phi": -1.5, "tag": 0.5}
    assert preselect_event(jets={0: {"tag": 0.6}, 1: second_jet}).weight == approx(
        2 * 0.75 * (1 - 0.6 * 0.5)
    )


def test_a_tagged_small_jet_tags_the_fat_jet_that_contains_it():
    tagged_jet = {"pt": 200, "eta": 0.4, "phi": 3.1, "tag": 1}
    assert preselect_event(fat_jets={0: {"tag": 0}}, jets={1: tagged_jet}).weight == [2]


def test_the_neutrino_of_a_top_quark_is_recovered_for_both_solutions(rng):
    def decay_isotropically(parent, mass, daughter_mass):
        """Return a massless daughter of `parent`, and one with `daughter_mass`."""
        energy = (mass**2 - daughter_mass**2) / (2 * mass)
        direction = rng.normal(size=(3, 200))
        px, py, pz = energy * direction / np.linalg.norm(direction, axis=0)
        at_rest = vector.array({"px": px, "py": py, "pz": pz, "E": np.full(200, energy)})
        massless = at_rest.boost(parent)
        return massless, parent - massless

    top_momentum = dict(zip(["px", "py", "pz"], rng.normal(0, 300, (3, 200)), strict=True))
    top = vector.array(top_momentum | {"mass": np.full(200, M_TOP)}).to_xyzt()
    b, w = decay_isotropically(top, M_TOP, M_W)
    lepton, true_neutrino = decay_isotropically(w, M_W, 0)
    assert reconstruct_neutrino(lepton, true_neutrino, b + lepton).pz == approx(
        true_neutrino.pz, abs=1e-3
    )
    # The two solutions lie on either side of the lepton in η.
    assert 50 < (true_neutrino.eta > lepton.eta).sum() < 150


def test_with_no_real_solution_the_discriminant_is_zero():
    lepton = vector.array({"pt": [100.0], "eta": [1.0], "phi": [0.0], "mass": [0.0]})
    missing = vector.array({"pt": [100.0], "eta": [0.0], "phi": [math.pi / 2], "mass": [0.0]})
    neutrino = reconstruct_neutrino(lepton, missing, lepton)  # The transverse mass is 141 GeV.
    assert neutrino.pz == approx(M_W**2 / 2 * math.sinh(1) / 100)
    assert neutrino.py == approx(100)
