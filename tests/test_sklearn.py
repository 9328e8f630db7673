"""`MassUnspecificClassifier` follows scikit-learn's estimator conventions."""

import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from anymass import MassUnspecificClassifier, synthetic

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "One event of weight 2 is fewer effective events than two of weight 1."
    ),
}


# The checks fit on a few dozen events, which triggers the warning about small samples.
@pytest.mark.filterwarnings("ignore::anymass.AnymassWarning")
@parametrize_with_checks(
    [MassUnspecificClassifier(mass=0)], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_estimator_works_in_a_cross_validated_pipeline(small):
    select_columns = FunctionTransformer(lambda table: table[[*synthetic.FEATURES, "mass"]])
    pipeline = make_pipeline(select_columns, MassUnspecificClassifier("mass"))
    aucs = cross_val_score(pipeline, small, small.y, cv=2, scoring="roc_auc")
    assert aucs.min() > 0.85
