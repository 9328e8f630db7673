"""Invalid samples raise an `InputError`, and doubtful ones get a note in the report."""

import numpy as np
import pandas as pd
import pytest
from conftest import INPUTS, fit_classifier

from anymass import InputError, ParameterizedClassifier, synthetic
from anymass.config.schema import parse_analysis
from anymass.events.folds import assign_fold
from anymass.training.crossfit import get_training_masks
from anymass.workflows.model_training import load_training_data
from anymass.workflows.notes import collect_notes
from anymass.workflows.samples import SampleLoader


def load_samples(directory, frame, extra_frame=None, extra_settings=None, **settings):
    """Write `frame` to files, and return the training events and all the data that `run` reads.

    `extra_frame` is a second background sample, with `extra_settings` as its config.
    """

    def write_sample(name, kind, table):
        table.to_parquet(path := directory / f"{name}.parquet")
        return {"kind": kind, "files": str(path)}

    config_samples = {
        "s": write_sample("s", "signal", frame[frame.y == 1]) | {"true_mass": "true_mass"},
        "b": write_sample("b", "background", frame[frame.y == 0]),
    }
    if extra_frame is not None:
        extra_sample = write_sample("extra", "background", extra_frame)
        config_samples["extra"] = extra_sample | (extra_settings or {})
    config = {
        "mass": "mass",
        "features": list(synthetic.FEATURES),
        "weight": "weight",
        "event_id": "event",
        "samples": config_samples,
    }
    loader = SampleLoader(parse_analysis(config | settings, "config"))
    training = load_training_data(loader)
    return training.events, training


@pytest.mark.parametrize(
    ("leak", "message"),
    [
        (lambda e: e.y, "on its own|follows the weight"),
        (lambda e: e.true_mass, "on its own|true mass"),
        (lambda e: e.true_mass.fillna(e["mass"]) / 1000, "follows the signal's true mass"),
        (lambda e: np.log(e.weight), "follows the weight"),
        (lambda e: e.event, "on its own"),
        (lambda e: np.where(e.y, e.angle, 10 * np.sign(e.angle - 1.5) + e.angle), "on its own"),
    ],
)
def test_leaking_feature_is_rejected_unless_trusted(tmp_path, events, leak, message):
    frame, pattern = events.assign(angle=leak), f"'angle' .*({message})"
    with pytest.raises(InputError, match=pattern):
        load_samples(tmp_path, frame)
    with pytest.raises(InputError, match=pattern):
        fit_classifier(frame)
    training_events, _ = load_samples(tmp_path, frame, trusted_features="angle")
    assert len(training_events) == len(events)


def test_estimators_accept_a_leaking_feature_only_if_trusted(small):
    frame = small.assign(angle=small.y)
    with pytest.raises(InputError, match=r"'angle' .* trusted_features"):
        ParameterizedClassifier(event_id="event").fit(
            frame[INPUTS], frame.y, true_mass=frame.true_mass
        )
    classifier = fit_classifier(frame, model="bdt", trusted_features=["angle"])
    assert (classifier.predict(frame) == frame.y).mean() > 0.99


@pytest.mark.parametrize("event_id", ["event", None])
def test_events_shared_by_two_samples_are_rejected(tmp_path, events, event_id):
    with pytest.raises(
        InputError, match=r"300 events are in both .*b.parquet \('b'\) and .*'extra'"
    ):
        load_samples(tmp_path, events, events[events.y == 0][:300], event_id=event_id)


def test_estimator_rejects_events_shared_by_both_classes(small):
    copies = small[small.y == 1][:50].assign(y=0)
    with pytest.raises(InputError, match=r"50 events are in both the signal of X .* background"):
        fit_classifier(pd.concat([small, copies]))


def test_discrete_inputs_are_not_treated_as_duplicate_events(tmp_path, events):
    rounded = events.assign(mass=events["mass"].round(-1), angle=events.angle.round())
    is_extra = (rounded.y == 0) & (rounded.index % 2 == 0)
    training_events, _ = load_samples(
        tmp_path, rounded[~is_extra], rounded[is_extra], features=["angle"]
    )
    assert len(np.unique(training_events.duplicate_group)) == len(events)


def test_duplicate_events_are_noted_and_excluded_from_the_training_of_their_fold(
    tmp_path, events, classifier
):
    copies = events[::20].assign(event=lambda e: e.event + 10**8)
    training_events, training = load_samples(tmp_path, pd.concat([events, copies]))
    notes = " ".join(collect_notes(training, classifier.model_))
    assert f"{len(copies)} rows repeat another row" in notes
    fold, rows = assign_fold(training_events.event_id), training_events.inputs.to_matrix().T
    for fold_index, training_mask in enumerate(get_training_masks(training_events)):
        training_rows = set(map(tuple, rows[training_mask].tolist()))
        scored_rows = set(map(tuple, rows[fold == fold_index].tolist()))
        assert training_rows & scored_rows == set()
        assert training_mask.mean() > 0.75


@pytest.mark.parametrize("column", ["mass", "pt_1"])
def test_mixed_units_are_rejected(tmp_path, events, small, classifier, column):
    in_mev = small[small.y == 0].assign(**{column: small[column] * 1000})
    with pytest.raises(InputError, match=f"'{column}' is typically .* in .*extra.parquet.* MeV"):
        load_samples(tmp_path, events, in_mev)
    converted, _ = load_samples(tmp_path, events, in_mev, {"define": {column: f"{column} / 1000"}})
    assert converted.inputs.to_matrix().max() < 10_000
    with pytest.raises(InputError, match=f"'{column}' is typically .* in the signal of X.* MeV"):
        fit_classifier(small.assign(**{column: small[column] * 1000**small.y}))
    for factor in 1000, 0.001:
        with pytest.raises(InputError, match=f"'{column}' of the table .* MeV"):
            classifier.flat_score(small.assign(**{column: small[column] * factor}))


def test_undeclared_sentinel_mass_is_rejected(tmp_path, small, classifier):
    frame = small.assign(mass=small["mass"].mask(small.index % 50 == 0, -999))
    with pytest.raises(InputError, match="exactly -999"):
        load_samples(tmp_path, frame)
    with pytest.raises(InputError, match="exactly -999"):
        fit_classifier(frame)
    with pytest.raises(InputError, match="exactly -999"):
        classifier.flat_score(frame)
    training_events, _ = load_samples(tmp_path, frame, missing=-999)
    assert training_events.mass.min() >= 1000


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (
            lambda e: e.assign(weight=e.weight.mask(e.index == e.index[-5], 5e6)),
            "background events carry half",
        ),
        (lambda e: e.assign(angle=2.0), "'angle' is 2 in every event"),
        (lambda e: e[(e.y == 1) | (e["mass"] < 4000)], "signal events lie above a mass of 4000"),
        (
            lambda e: e[(e.y == 0) | (e["mass"] > 2500)],
            "background events lie below a mass of 2500",
        ),
        (lambda e: e[~e.true_mass.between(2000, 4000)], "2131 to 3780"),
    ],
)
def test_sample_limitations_are_noted(tmp_path, events, classifier, modify, message):
    def get_notes(frame):
        _, training = load_samples(tmp_path, frame)
        return " ".join(collect_notes(training, classifier.model_))

    assert message in get_notes(modify(events))
    assert message not in get_notes(events)
