import numpy as np
import pandas as pd
import pytest

from anymass import MassUnspecificClassifier, synthetic

INPUTS = [*synthetic.FEATURES, "mass", "event"]


def make_labelled_events(events_per_class, seed):
    signal, background = synthetic.search(events_per_class, seed)
    events = pd.concat([signal.assign(y=1), background.assign(y=0)], ignore_index=True)
    return events.assign(event=events.event + seed * 10**9)


def fit_classifier(events, inputs=INPUTS, **settings):
    settings.setdefault("event_id", "event" if "event" in inputs else None)
    classifier = MassUnspecificClassifier("mass", **settings)
    return classifier.fit(events[inputs], events.y, events.weight, events.true_mass)


def predict_scores(classifier, events):
    return classifier.predict_proba(events)[:, 1]


@pytest.fixture
def rng():
    return np.random.default_rng(20250326)


@pytest.fixture(scope="session")
def small():
    return make_labelled_events(1000, seed=1)


@pytest.fixture(scope="session")
def events():
    return make_labelled_events(10_000, seed=2)


@pytest.fixture(scope="session")
def fresh():
    return make_labelled_events(200_000, seed=3)


@pytest.fixture(scope="session")
def classifier(events):
    return fit_classifier(events)
