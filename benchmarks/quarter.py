"""Compare the default with the paper's μBDT on single T, with all events and with a quarter.

    python benchmarks/quarter.py DATA

The metric is 1 − AUC, averaged over 28 windows of ±100 GeV, in five-fold cross-validation repeated
three times. The paper's μBDT gets the mass as an input. The paper's events were unweighted and
these are not, so the μBDT is trained in four variants, and the default must beat the best.
"""

from collections import defaultdict

import numpy as np
import pandas as pd
from checks import Checks, get_data_directory
from paper_bdt import train_paper_booster
from samples import load_single_t
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedKFold

from anymass.vlq.benchmark import TRUE_MASSES

FOLD_COUNT, REPEAT_COUNT = 5, 3
PAPER_VARIANTS = {
    f"paper's μBDT, {weighting}, {label} for validation": (use_weights, validation_fraction)
    for weighting, use_weights in (("weights used", True), ("weights ignored", False))
    for label, validation_fraction in (("3,500 in 8,500", 3500 / 8500), ("1 in 8", 1 / 8))
}


def score_with_paper_bdt(sample, training, test, use_weights, validation_fraction, rng):
    """Train with equal total weights for both classes in each 200 GeV bin, and score `test`."""
    weight = training.weight if use_weights else pd.Series(1.0, training.index)
    weight = weight / weight.groupby([training.y, (training.m_rec - 900) // 200]).transform("sum")
    inputs = [*sample.features, sample.mass]
    is_validation = rng.random(len(training)) < validation_fraction
    booster = train_paper_booster(training[inputs], training.y, weight, is_validation)
    return booster.inplace_predict(test[inputs].to_numpy())


def compute_mean_loss(test, score):
    """Return 1 − AUC, averaged over the windows."""
    aucs = []
    for mass in TRUE_MASSES:
        mask = ((test.m_rec - mass).abs() <= 100) & ((test.y == 0) | (test.m_true == mass))
        aucs.append(roc_auc_score(test.y[mask], score[mask], sample_weight=test.weight[mask]))
    return 1 - np.mean(aucs)


def cross_validate(sample):
    """Return each classifier's `compute_mean_loss` in every fold, by the classifier's name."""
    rng, losses = np.random.default_rng(0), defaultdict(list)
    splitter = RepeatedKFold(n_splits=FOLD_COUNT, n_repeats=REPEAT_COUNT, random_state=0)
    for seed, (training_rows, test_rows) in enumerate(splitter.split(sample.events)):
        training, test = sample.events.iloc[training_rows], sample.events.iloc[test_rows]
        quarter = training.sample(frac=0.25, random_state=seed)
        scores = {
            name: score_with_paper_bdt(sample, training, test, *variant, rng)
            for name, variant in PAPER_VARIANTS.items()
        }
        scores["a quarter: paper's μBDT, weights used, 1 in 8"] = score_with_paper_bdt(
            sample, quarter, test, True, 1 / 8, rng
        )
        for name, events, kind in (
            ("default", training, "auto"),
            ('model="bdt"', training, "bdt"),
            ('model="nn"', training, "nn"),
            ("a quarter: default", quarter, "auto"),
        ):
            classifier = sample.fit(events, model=kind, random_state=seed)
            scores[name] = classifier.predict_proba(test)[:, 1]
        for name, score in scores.items():
            losses[name].append(compute_mean_loss(test, score))
    return losses


def main():
    losses = cross_validate(load_single_t(get_data_directory(__doc__)))
    best_variant = min(PAPER_VARIANTS, key=lambda name: np.mean(losses[name]))
    print("classifier, mean 1 − AUC, paired difference from the best variant of the paper's μBDT")
    mean_differences = {}
    for name, values in losses.items():
        differences = np.subtract(values, losses[best_variant])
        # The training sets overlap, so Nadeau and Bengio's correction adds n_test / n_training.
        error = differences.std(ddof=1) * (1 / len(differences) + 1 / (FOLD_COUNT - 1)) ** 0.5
        mean_differences[name] = differences.mean()
        print(f"  {name:62}{np.mean(values):.4f}  {differences.mean():+.4f} ± {error:.4f}")
    with Checks() as checks:
        checks.require_condition(mean_differences["default"] < 0, "the default beats the μBDT")
        checks.require_condition(
            mean_differences["a quarter: default"] < 0.001, "a quarter is within 0.001"
        )


if __name__ == "__main__":
    main()
