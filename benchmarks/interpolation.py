"""Measure the AUC lost at the omitted masses by training on every fourth true mass.

    python benchmarks/interpolation.py

Each method is trained on the shipped events three times: on all true masses, on every fourth, and
on a random quarter of the signal at all masses. The metric is the mean AUC of held-out events in
windows of ±100 GeV.
"""

from functools import partial

import numpy as np
from checks import Checks

from anymass.baselines.evaluation import NOMINAL, EvaluationSet, summarize_replicas
from anymass.baselines.methods import train_default_ensemble
from anymass.baselines.parameterized import FORMS, fit_parameterized
from anymass.events.folds import assign_fold
from anymass.events.hypotheses import find_hypotheses, find_uncovered_ranges
from anymass.vlq.benchmark import TRUE_MASSES
from anymass.vlq.paper.samples import HALF_WIDTH, PaperSamples, load_event_table

TRAINING_MASSES = TRUE_MASSES[::4]
METHODS = {"anymass": train_default_ensemble} | {
    f"pNN, {form}": partial(fit_parameterized, form=form) for form in FORMS
}


def main():
    samples = PaperSamples(load_event_table())
    test_events, all_events = (
        samples.events.take_rows(samples.test),
        samples.make_balanced_set().events,
    )
    windows = [
        window
        for window in find_hypotheses(test_events, HALF_WIDTH)
        if window.mass not in TRAINING_MASSES and window.mass < max(TRAINING_MASSES)
    ]
    evaluation_set, fold = EvaluationSet(test_events, windows), assign_fold(test_events.event_id)
    is_background = ~all_events.is_signal
    is_training_mass = np.isin(all_events.true_mass, TRAINING_MASSES)
    sparse_events = all_events.take_rows(is_background | is_training_mass)
    is_sampled = np.random.default_rng(0).random(len(all_events)) < 1 / 4
    subsampled_events = all_events.take_rows(is_background | is_sampled)
    gaps = find_uncovered_ranges(sparse_events)
    print("Not covered:", ", ".join(f"{low:.0f} to {high:.0f}" for low, high in gaps))

    with Checks() as checks:
        for name, train_scorer in METHODS.items():
            # Each array has the shape (window count, replica count).
            full_auc, sparse_auc, subsampled_auc = (
                evaluation_set.compute_metrics(train_scorer(events, seed=0), fold, False)["auc"]
                for events in (all_events, sparse_events, subsampled_events)
            )
            losses = full_auc - sparse_auc
            mean_loss = summarize_replicas(losses.mean(axis=0))
            worst_index = losses[:, NOMINAL].argmax()
            subsampling_loss = summarize_replicas((full_auc - subsampled_auc).mean(axis=0))
            print(
                f"{name:16}AUC {full_auc[:, NOMINAL].mean():.4f}; loses {mean_loss}, of which "
                f"{subsampling_loss} from having fewer events; at most "
                f"{summarize_replicas(losses[worst_index])}, at {windows[worst_index].mass:.0f}",
                flush=True,
            )
            if name == "anymass":
                checks.require_condition(mean_loss.value < 0.002, "the default loses under 0.002")


if __name__ == "__main__":
    main()
