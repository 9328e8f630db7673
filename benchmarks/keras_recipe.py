"""Compare anymass's implementation of the paper's μNN and pNN with the same networks in Keras.

    python benchmarks/keras_recipe.py

Both are trained with eight seeds on the paper's samples, which are drawn from the shipped events.
The metric is the mean AUC of the test events over the 28 windows.
"""

from dataclasses import replace

import numpy as np
from checks import Checks
from peer_keras import train_keras_network
from timing import time_call

from anymass.baselines import paper
from anymass.baselines.evaluation import NOMINAL, EvaluationSet
from anymass.baselines.parameterized import make_pnn_sample
from anymass.events.folds import assign_fold
from anymass.events.hypotheses import find_hypotheses
from anymass.vlq.paper.samples import HALF_WIDTH, PaperSamples, load_event_table

SEED_COUNT = 8


def train_in_anymass(matrix, task):
    """Return a function that scores a `matrix` of shape (input count, event count)."""
    return paper.train_paper_network(matrix, task, tries=1).compute_logit


def train_in_keras(matrix, task):
    network = train_keras_network(matrix.T, task)
    return lambda matrix: network(matrix.T).numpy()[:, 0]


def compute_mean_auc(evaluation_set, predict, is_parameterized):
    def score_inputs(inputs, fold, hypothesis):
        # The pNN takes the hypothesis instead of the reconstructed mass.
        if is_parameterized:
            inputs = replace(inputs, mass=np.full(len(inputs), hypothesis, "f4"))
        return predict(inputs.to_matrix())

    fold = assign_fold(evaluation_set.events.event_id)
    return evaluation_set.compute_metrics(score_inputs, fold, False)["auc"][:, NOMINAL].mean()


def main():
    samples = PaperSamples(load_event_table())
    test_events = samples.events.take_rows(samples.test)
    evaluation_set = EvaluationSet(test_events, find_hypotheses(test_events, HALF_WIDTH))
    binned, inclusive = (
        samples.binned.make_training_set(samples.events),
        samples.make_inclusive_set(),
    )
    binned_weight = paper.compute_binned_weights(binned.events)
    pnn_matrix, pnn_weight = make_pnn_sample(inclusive, balanced=False)
    trainings = {
        "μNN": (binned.events.inputs.to_matrix(), binned.make_task(binned_weight)),
        "pNN": (pnn_matrix, inclusive.make_task(pnn_weight)),
    }
    with Checks() as checks:
        for name, (matrix, task) in trainings.items():
            means, deviations = [], []
            for library, train_network in ("anymass", train_in_anymass), ("Keras", train_in_keras):
                aucs, total_seconds = [], 0
                for seed in range(SEED_COUNT):
                    predict, seconds = time_call(train_network, matrix, replace(task, seed=seed))
                    aucs.append(compute_mean_auc(evaluation_set, predict, name == "pNN"))
                    total_seconds += seconds
                means.append(mean := np.mean(aucs))
                deviations.append(deviation := np.std(aucs, ddof=1))
                print(
                    f"{name} in {library:8}AUC {mean:.4f}, standard deviation {deviation:.4f}, "
                    f"{total_seconds:.0f} s",
                    flush=True,
                )
            checks.require_condition(np.ptp(means) < np.hypot(*deviations), f"{name} agrees")


if __name__ == "__main__":
    main()
