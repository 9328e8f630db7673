"""Compare the flat cut with two classifiers that are trained to be independent of the mass.

    python benchmarks/decorrelation.py DATA

The peers are hep_ml's gradient boosting with a flatness loss, and a network with a penalty on the
distance correlation of its score and the mass (DisCo). All train on one half of a sample and are
tested on the other. A peer gets one threshold, set on the test events to match the flat cut's
background efficiency.

Each peer is tried with several penalties, with and without the mass as an input. Of the settings
that pass the closure test on a validation set, the one with the highest signal efficiency is used;
if none passes, the flattest is. A peer that is not flat passes more background at the signal's
mass, so it is also compared at equal background efficiency under the signal.
"""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from checks import Checks, get_data_directory
from samples import load_lhco, load_shipped_sample
from sklearn.preprocessing import QuantileTransformer

from anymass.events.inputs import Inputs
from anymass.events.weights import compute_relative_weights
from anymass.stats.closure import check_cut_closure
from anymass.stats.roc import compute_weighted_mean
from anymass.training.balance import compute_balanced_weights
from anymass.training.networks import compute_logits

BACKGROUND_EFFICIENCIES = 0.1, 0.01
STEP_COUNT, BATCH_SIZE = 6000, 1024
MAX_TUNING_EVENTS = 70_000


def train_flatness_boosting(inputs, label, weight, penalty, use_mass):
    """Return a function that scores `Inputs`."""
    from hep_ml.gradientboosting import UGradientBoostingClassifier
    from hep_ml.losses import BinFlatnessLossFunction

    features = [f"feature_{index}" for index in range(len(inputs.features))]

    def to_frame(inputs):
        return pd.DataFrame(inputs.to_matrix().T, columns=[*features, "mass"])

    classifier = UGradientBoostingClassifier(
        BinFlatnessLossFunction(["mass"], 0, n_bins=20, fl_coefficient=penalty),
        n_estimators=200,
        learning_rate=0.1,
        subsample=0.5,
        max_depth=5,
        max_features=0.4,
        min_samples_leaf=20,
        random_state=0,
        train_features=[*features, "mass"] if use_mass else features,
    ).fit(to_frame(inputs), label, weight)
    return lambda inputs: classifier.decision_function(to_frame(inputs))


def compute_distance_correlation(first, second):
    """Return dCor² = mean(A B) / √(mean(A²) mean(B²)) of the double-centred distance matrices."""

    def compute_centred_distances(values):
        distance = jnp.abs(values[:, None] - values)
        return distance - distance.mean(0) - distance.mean(1)[:, None] + distance.mean()

    a, b = compute_centred_distances(first), compute_centred_distances(second)
    return (a * b).mean() / jnp.sqrt((a * a).mean() * (b * b).mean() + 1e-20)


@jax.jit
def minimize_disco_loss(parameters, rows, mass, label, batches, penalty):
    """Take one step for each of `batches`, whose first half must index background events."""
    optimizer = optax.adamw(optax.cosine_decay_schedule(4e-3, STEP_COUNT), weight_decay=0.1)
    background = slice(BATCH_SIZE // 2)

    def compute_loss(parameters, batch):
        logit = compute_logits(parameters, rows[batch])
        correlation = compute_distance_correlation(
            jax.nn.sigmoid(logit[background]), mass[batch[background]]
        )
        cross_entropy = optax.sigmoid_binary_cross_entropy(logit, label[batch]).mean()
        return cross_entropy + penalty * correlation

    def take_step(state, batch):
        parameters, optimizer_state = state
        gradient = jax.grad(compute_loss)(parameters, batch)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, parameters)
        return (optax.apply_updates(parameters, updates), optimizer_state), None

    (parameters, _), _ = jax.lax.scan(take_step, (parameters, optimizer.init(parameters)), batches)
    return parameters


def train_disco(inputs, label, weight, penalty, use_mass):
    """Return a function that scores `Inputs`. Batches are sampled by weight from each class."""

    def to_rows(inputs):
        return Inputs(inputs.features, inputs.mass * use_mass).to_matrix().T

    rng, rows = np.random.default_rng(0), to_rows(inputs)
    shapes = {"w1": (64, rows.shape[1]), "b1": 64, "w2": (64, 64), "b2": 64, "w3": 64, "b3": 1}
    initial = {name: rng.normal(0, 0.12, shape).astype("f4") for name, shape in shapes.items()}
    class_weights = [weight * (label == value) for value in (0, 1)]
    batches = np.hstack(
        [
            rng.choice(len(label), (STEP_COUNT, BATCH_SIZE // 2), p=w / w.sum())
            for w in class_weights
        ]
    )
    fitted = minimize_disco_loss(initial, rows, inputs.mass, label.astype("f4"), batches, penalty)
    return lambda inputs: np.asarray(compute_logits(fitted, to_rows(inputs)))


# Each peer's training function, and its settings as pairs of `penalty` and `use_mass`.
PEERS = {
    "hep_ml": (train_flatness_boosting, list(product((3, 10, 30, 100), (True, False)))),
    "DisCo": (train_disco, list(product((1, 3, 10, 30, 100), (True, False)))),
}


class CutEvaluator:
    """Measures cuts on held-out `events` of a sample."""

    def __init__(self, sample, events):
        self.events, self.is_signal = events, events.y.to_numpy(bool)
        mass, weight = events[sample.mass].to_numpy(), events.weight.to_numpy()
        self.background_mass, self.signal_mass = mass[~self.is_signal], mass[self.is_signal]
        self.background_weight = compute_relative_weights(
            self.background_mass, weight[~self.is_signal]
        )
        signal = events[self.is_signal]
        point_total = signal.groupby("m_true").weight.transform("sum")
        self.signal_weight = (signal.weight / point_total).to_numpy()
        # These weights give the background the signal's mass distribution.
        edges = np.quantile(self.signal_mass, np.linspace(0, 1, 21))[1:-1]
        bin_index = np.digitize(self.background_mass, edges)
        signal_yields = np.bincount(np.digitize(self.signal_mass, edges), self.signal_weight)
        factors = signal_yields / np.bincount(bin_index, self.background_weight)
        self.weight_under_signal = self.background_weight * factors[bin_index]

    def compute_signal_efficiency(self, passed):
        return compute_weighted_mean(passed[self.is_signal], self.signal_weight)

    def check_closure(self, passed, efficiency):
        return check_cut_closure(
            passed[~self.is_signal],
            self.background_mass,
            self.background_weight,
            efficiency,
            self.signal_mass,
        )

    def apply_fixed_cut(self, score, efficiency, weight):
        """Return the mask of the cut that passes `efficiency` of the background with `weight`."""
        background_score = score[~self.is_signal]
        return score > np.quantile(
            background_score, 1 - efficiency, weights=weight, method="inverted_cdf"
        )


def select_best_setting(evaluator, scores_by_setting, efficiency):
    def apply_cut(score, efficiency):
        return evaluator.apply_fixed_cut(score, efficiency, evaluator.background_weight)

    def compute_rank(setting):
        score = scores_by_setting[setting]
        # The validation set is seldom large enough to test a 1% cut, so the 10% cut must pass too.
        closure, loose_closure = (
            evaluator.check_closure(apply_cut(score, value), value) for value in (efficiency, 0.1)
        )
        if "failed" in (closure.verdict, loose_closure.verdict):
            return False, -loose_closure.flatness.chi2
        return True, evaluator.compute_signal_efficiency(apply_cut(score, efficiency)).value

    return max(scores_by_setting, key=compute_rank)


def format_closure(closure):
    flatness = closure.flatness
    if flatness is None:
        return closure.verdict
    return (
        f"χ² {flatness.chi2:.0f} in {flatness.ndf}, bump {flatness.bump.significance:.1f}σ, "
        f"{closure.verdict}"
    )


def compare_with_peers(name, sample, checks):
    events = sample.events.sample(frac=1, random_state=0)
    training, test = events[: len(events) // 2], CutEvaluator(sample, events[len(events) // 2 :])
    tuning_count = min(len(training) * 2 // 3, MAX_TUNING_EVENTS)
    tuning, validation = training[:tuning_count], CutEvaluator(sample, training[tuning_count:])
    classifier = sample.fit(training)

    def to_finite_rows(frame):
        rows = frame[[*sample.features, sample.mass]].to_numpy("f4")
        return np.nan_to_num(rows).clip(-1e30, 1e30)

    transformer = QuantileTransformer(output_distribution="normal", random_state=0)
    transformer.fit(to_finite_rows(training))

    def to_gaussian_inputs(frame):
        return Inputs.from_matrix(transformer.transform(to_finite_rows(frame)).T)

    def train_and_score(train_peer, frame, setting, evaluator):
        is_signal, weight = frame.y.to_numpy(bool), frame.weight.to_numpy()
        label, point = is_signal.astype(int), np.unique(frame.m_true, return_inverse=True)[1]
        # With several signal points, balancing the classes in mass helps the peers.
        if len(np.unique(point[is_signal])) > 1:
            mass = frame[sample.mass].to_numpy()
            weight = compute_balanced_weights(mass, is_signal, weight, point)
        weight = weight * len(label) / 2 / np.bincount(label, weight)[label]
        predict = train_peer(to_gaussian_inputs(frame), label, weight, *setting)
        return predict(to_gaussian_inputs(evaluator.events))

    flat_cuts = {value: classifier.select(test.events, value) for value in BACKGROUND_EFFICIENCIES}
    for efficiency, passed in flat_cuts.items():
        closure = test.check_closure(passed, efficiency)
        print(
            f"{name}, {efficiency:.0%}, anymass: signal {test.compute_signal_efficiency(passed)}; "
            f"{format_closure(closure)}"
        )
        checks.require_condition(
            closure.verdict == "passed", f"{name}: the flat cut at {efficiency:.0%} passes closure"
        )
    for method, (train_peer, settings) in PEERS.items():
        validation_scores = {
            setting: train_and_score(train_peer, tuning, setting, validation)
            for setting in settings
        }
        best_settings = {
            efficiency: select_best_setting(validation, validation_scores, efficiency)
            for efficiency in BACKGROUND_EFFICIENCIES
        }
        test_scores = {
            setting: train_and_score(train_peer, training, setting, test)
            for setting in set(best_settings.values())
        }
        for efficiency, passed in flat_cuts.items():
            setting = best_settings[efficiency]
            peer_cut, peer_cut_under_signal = (
                test.apply_fixed_cut(
                    test_scores[setting], np.average(passed[~test.is_signal], weights=w), w
                )
                for w in (test.background_weight, test.weight_under_signal)
            )
            gain, gain_under_signal = (
                test.compute_signal_efficiency(passed.astype(float) - cut)
                for cut in (peer_cut, peer_cut_under_signal)
            )
            closure = test.check_closure(peer_cut, efficiency)
            print(
                f"{name}, {efficiency:.0%}, {method} {setting}: signal "
                f"{test.compute_signal_efficiency(peer_cut)}; {format_closure(closure)}. anymass "
                f"gains {gain}, and {gain_under_signal} at equal background under the signal.",
                flush=True,
            )
            checks.require_condition(
                (gain_under_signal if closure.verdict == "failed" else gain).value > 0,
                f"{name}: a higher signal efficiency than {method} at {efficiency:.0%}",
            )


def main():
    data_directory = get_data_directory(__doc__)
    with Checks() as checks:
        compare_with_peers("lhco", load_lhco(data_directory), checks)
        compare_with_peers("The T events", load_shipped_sample(), checks)


if __name__ == "__main__":
    main()
