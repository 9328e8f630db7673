"""`MassUnspecificClassifier`, on a problem with a known likelihood ratio."""

from functools import partial

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import INPUTS, fit_classifier, make_labelled_events, predict_scores
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from anymass import AnymassWarning, InputError, MassUnspecificClassifier, synthetic

INPUTS_WITHOUT_ID = [*synthetic.FEATURES, "mass"]


def test_auc_is_near_that_of_the_likelihood_ratio_in_each_mass_bin(classifier, fresh):
    for _, mass_bin in fresh.groupby((fresh["mass"] - 1000) // 1667):
        optimal_auc = roc_auc_score(mass_bin.y, synthetic.log_likelihood_ratio(mass_bin))
        assert roc_auc_score(mass_bin.y, predict_scores(classifier, mass_bin)) > optimal_auc - 0.006


def test_auc_drops_without_the_mass_input(events, fresh):
    ratios = {
        name: lambda table, name=name: table[name] / table["mass"] for name in ("pt_1", "pt_2")
    }
    classifier = fit_classifier(events.assign(**ratios), model="bdt", use_mass=False)
    optimal_auc = roc_auc_score(fresh.y, synthetic.log_likelihood_ratio(fresh))
    assert (
        roc_auc_score(fresh.y, predict_scores(classifier, fresh.assign(**ratios)))
        < optimal_auc - 0.03
    )


@pytest.mark.parametrize("efficiency", [0.5, 0.1, 0.01])
def test_background_efficiency_is_constant_in_mass_on_independent_events(
    classifier, fresh, efficiency
):
    background = fresh[fresh.y == 0]
    passed = pd.Series(classifier.select(background, efficiency), background.index)
    actual = passed.groupby((background["mass"] - 1000) // 1000).mean()
    # 3.5 binomial errors of the 2,000 training events that set the threshold in each mass bin.
    assert_allclose(actual, efficiency, atol=3.5 * np.sqrt(efficiency * (1 - efficiency) / 2000))


def test_select_flat_score_and_threshold_are_equivalent(classifier, fresh):
    frame = fresh.assign(mass=fresh["mass"] * 1.3 - 700)  # Exceeds the fitted range at both ends.
    passed = classifier.select(frame, 0.02)
    assert 0 < passed.mean() < 1
    assert_array_equal(passed, classifier.flat_score(frame) > 0.98)
    assert_array_equal(
        passed, predict_scores(classifier, frame) > classifier.threshold(frame["mass"], 0.02)
    )
    assert classifier.threshold(7000, 0.02) == classifier.threshold([9000], 0.02)[0]


def test_scores_of_training_events_are_out_of_fold(small, rng):
    noise = small.assign(**{name: rng.normal(size=len(small)) for name in synthetic.FEATURES})
    for inputs in (INPUTS, INPUTS_WITHOUT_ID):
        auc = roc_auc_score(noise.y, predict_scores(fit_classifier(noise, inputs), noise))
        assert auc == pytest.approx(0.5, abs=0.045)  # 3.5 errors of the AUC of 2,000 events.


def test_mass_alone_does_not_separate_the_classes(rng):
    mass = np.concatenate([1 + rng.exponential(1, 20_000), rng.uniform(1, 5, 4000)])
    X = np.column_stack([rng.normal(size=(len(mass), 2)), mass])
    classifier = MassUnspecificClassifier(mass=2).fit(X, np.arange(len(mass)) >= 20_000)
    for low in (1, 2.3, 3.6):
        in_window = (low < mass) & (mass < low + 1.3)
        assert predict_scores(classifier, X[in_window]).mean() == pytest.approx(0.5, abs=0.03)


def test_cut_is_flat_at_all_masses_with_a_single_signal_point(events, fresh):
    classifier = fit_classifier(events[(events.y == 0) | (events.true_mass == 3500)])
    frame = fresh.assign(passed=classifier.select(fresh, 0.1))
    background = frame[frame.y == 0]
    assert_allclose(background.groupby(background["mass"] // 1000).passed.mean(), 0.1, atol=0.025)
    assert frame[frame.true_mass == 3500].passed.mean() > 0.75


def test_cut_does_not_sculpt_the_background_under_narrow_peaks(rng):
    def generate_events(mass):
        return np.column_stack([rng.normal(size=(len(mass), 2)), mass])

    # One feature is the mass residual, so the optimal cut on it reverses across each peak.
    offset = rng.normal(size=10_000)
    signal = generate_events(rng.choice([300, 500, 800], 10_000) * (1 + 0.01 * offset))
    signal[:, :2] += np.column_stack([1 + np.abs(offset) / 2, offset])
    X = np.vstack([generate_events(200 + rng.exponential(200, 30_000)), signal])
    classifier = MassUnspecificClassifier(mass=2).fit(X, np.arange(len(X)) >= 30_000)
    for peak in (300, 500, 800):
        masses = peak * np.linspace(0.96, 1.04, 9)
        efficiencies = [
            classifier.select(generate_events(np.full(20_000, mass)), 0.1).mean() for mass in masses
        ]
        assert_allclose(efficiencies, np.mean(efficiencies), rtol=0.15)


@pytest.mark.parametrize("inputs", [INPUTS, INPUTS_WITHOUT_ID], ids=["with_ids", "hashed"])
def test_scores_are_invariant_under_unit_and_weight_scaling(small, inputs):
    reference = fit_classifier(small, inputs)
    in_mev = small.copy()
    in_mev[["pt_1", "pt_2", "jet_mass", "mass", "true_mass"]] *= 1024
    for rescaled in (in_mev, small.assign(weight=small.weight * 2.0**-30)):
        refitted = fit_classifier(rescaled, inputs)
        assert_allclose(
            predict_scores(refitted, rescaled), predict_scores(reference, small), rtol=0, atol=1e-6
        )
        assert_allclose(
            refitted.flat_score(rescaled), reference.flat_score(small), rtol=0, atol=1e-6
        )


def test_rows_with_zero_weight_or_no_mass_are_ignored(small, rng):
    ignored_rows = make_labelled_events(300, seed=9).assign(
        pt_1=np.nan, jet_mass=1e9, true_mass=77.0
    )
    ignored_rows.loc[::2, "weight"] = 0
    ignored_rows.loc[1::2, "mass"] = rng.choice([np.nan, np.inf], len(ignored_rows) // 2)
    ignored_rows.index = rng.uniform(0, len(small), len(ignored_rows))
    padded = fit_classifier(pd.concat([small, ignored_rows]).sort_index())
    assert_array_equal(padded.flat_score(small), fit_classifier(small).flat_score(small))

    rows_without_mass = ignored_rows.iloc[1::2]
    assert padded.n_without_mass_ == len(rows_without_mass)
    assert np.isnan(padded.predict_proba(rows_without_mass)).all()
    assert np.isnan(padded.flat_score(rows_without_mass)).all()
    assert not padded.select(rows_without_mass, 0.5).any()


def test_scores_are_independent_of_signal_cross_sections(small):
    factor = np.where(small.true_mass == 1100, 2.0**20, 1)
    scaled = fit_classifier(small.assign(weight=small.weight * factor))
    assert_array_equal(predict_scores(scaled, small), predict_scores(fit_classifier(small), small))


def test_random_state_determines_the_scores(small):
    first, second, third = (
        predict_scores(fit_classifier(small, random_state=seed), small) for seed in (5, 5, 6)
    )
    assert_array_equal(first, second)
    assert (first != third).any()


@pytest.mark.parametrize("model", ["bdt", "nn"])
def test_nan_and_infinite_values_are_used_as_information(small, rng, model):
    noise = {name: rng.normal(size=len(small)) for name in synthetic.FEATURES}
    is_marked = (small.y == 1) & (rng.random(len(small)) < 0.9)
    for value in (np.nan, np.inf, -np.inf):
        marked = small.assign(**noise).assign(pt_1=np.nan, pt_2=0.0)
        marked.loc[is_marked, "angle"] = value
        assert (
            roc_auc_score(marked.y, predict_scores(fit_classifier(marked, model=model), marked))
            > 0.92
        )


def test_missing_value_sentinel_is_equivalent_to_nan(small):
    masked = small.mask(np.random.default_rng(0).random(small.shape) < 0.1)[INPUTS_WITHOUT_ID]
    with_nan, with_sentinel = small.assign(**masked), small.assign(**masked.fillna(-999))
    expected = fit_classifier(with_nan, INPUTS_WITHOUT_ID).flat_score(with_nan)
    assert_array_equal(
        fit_classifier(with_sentinel, INPUTS_WITHOUT_ID, missing=-999).flat_score(with_sentinel),
        expected,
    )


def test_score_is_independent_of_the_mass_without_use_mass(small):
    classifier = fit_classifier(small, INPUTS_WITHOUT_ID, use_mass=False)
    assert classifier.scaled_features_ == ()
    assert_array_equal(
        predict_scores(classifier, small.assign(mass=1234.5)), predict_scores(classifier, small)
    )


def test_mass_scaled_features_are_inferred_and_can_be_overridden(classifier, small):
    assert classifier.scaled_features_ == ("pt_1", "pt_2")
    assert fit_classifier(small, scale_with_mass=["angle"], model="bdt").scaled_features_ == (
        "angle",
    )


def test_all_table_types_give_identical_scores(classifier, small):
    expected, table = predict_scores(classifier, small[INPUTS]), small[INPUTS[::-1]]
    columns = {name: table[name].to_numpy() for name in table}
    for equivalent_table in (
        table,
        columns,
        pa.table(columns),
        ak.zip(columns),
        table.to_records(),
    ):
        assert_array_equal(predict_scores(classifier, equivalent_table), expected)
    assert_array_equal(predict_scores(classifier.model_, small[INPUTS].to_numpy()), expected)
    assert_array_equal(predict_scores(classifier, small.iloc[7:8]), expected[7:8])
    assert predict_scores(classifier, small.iloc[:0]).shape == (0,)


def test_array_columns_are_selected_by_index(small):
    X = small[INPUTS].to_numpy()
    classifier_by_index = MassUnspecificClassifier(4, event_id=-1, model="bdt")
    classifier_by_index.fit(X, small.y, small.weight, small.true_mass)
    assert_array_equal(
        predict_scores(classifier_by_index, X),
        predict_scores(fit_classifier(small, model="bdt"), small),
    )


def test_efficiency_below_the_supported_minimum_is_rejected(classifier, events):
    smallest = classifier.smallest_efficiency_
    # 25 of about 9,000 effective events, although the raw weights fall by a factor of 46,000.
    assert 0.002 < smallest < 0.0045
    for apply_cut in partial(classifier.select, events), partial(classifier.threshold, 2000):
        with pytest.raises(InputError, match=f"Fewer than 25 .* supports is {smallest:g}"):
            apply_cut(0.001)
        with pytest.raises(InputError, match="between 0 and 1"):
            apply_cut(10)
    assert classifier.select(events[events.y == 0], smallest).sum() >= 25


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda e: e[e.y == 1], "only one class"),
        (lambda e: e.assign(weight=e.y), "only one class.*background.*weights are zero"),
        (lambda e: e.assign(mass=e["mass"].where(e.y == 0)), "signal.*no event has a mass"),
        (lambda e: e.assign(mass=e["mass"] * 1000**e.y), "'mass' is typically .* MeV"),
        (lambda e: e.assign(mass=e["mass"] * 10**e.y), "overlap in mass.*same unit"),
        (lambda e: e.assign(weight=e.weight * (2 * e.y - 1)), "background has a negative total"),
        (lambda e: e.assign(weight=e.weight.where(e.index > 2)), "3 of the weights are NaN"),
        (lambda e: e.assign(event=e.y), "in one fold"),
        (lambda e: e.assign(event=e.event + 0.5), "cannot be the event id"),
        (lambda e: e.assign(event=e.event.astype("f4")), "integer type above 16777216"),
        (lambda e: e.assign(angle="wide"), "'angle' .* does not hold one number"),
    ],
)
def test_invalid_input_error_names_the_cause(small, modify, message):
    with pytest.raises(InputError, match=message):
        fit_classifier(modify(small))


def test_unknown_name_error_suggests_a_valid_name(classifier, small):
    with pytest.raises(InputError, match="no column 'Mass'; did you mean 'mass'"):
        MassUnspecificClassifier("Mass").fit(small[INPUTS_WITHOUT_ID], small.y)
    with pytest.raises(InputError, match="no column 'pt_1'; did you mean 'pt1'"):
        classifier.flat_score(small.rename(columns={"pt_1": "pt1"}))
    with pytest.raises(InputError, match="model is 'xgb'"):
        fit_classifier(small, model="xgb")


def test_tied_scores_from_discrete_features_trigger_a_warning(events):
    discrete = events.assign(angle=events.angle > 1, jet_mass=events.jet_mass > 160)
    classifier = fit_classifier(discrete, ["angle", "jet_mass", "mass"])
    with pytest.warns(AnymassWarning, match="falls on a tie"):
        classifier.select(discrete, 0.1)


def test_very_small_sample_warns_and_supports_no_cut(small):
    with pytest.warns(AnymassWarning, match="Too few events"):
        classifier = fit_classifier(small.sample(30, random_state=0))
    with pytest.raises(InputError, match="supports no cut"):
        classifier.select(small, 0.5)
