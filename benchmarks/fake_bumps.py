"""Measure whether the flat cut sculpts a bump in held-out background events.

    python benchmarks/fake_bumps.py DATA

For each of ten splits, it trains on a random half of a sample and cuts the other half's background.
The χ² and the bump significance are plain Gaussian ones, independent of anymass's closure test.
"""

from collections import defaultdict

import numpy as np
from checks import Checks, get_data_directory
from samples import load_lhco, load_single_t
from sklearn.ensemble import HistGradientBoostingClassifier

from anymass import fit_flat_score
from anymass.decorrelation.fit import fit_conditional_cdf
from anymass.events.folds import FOLD_COUNT, assign_fold
from anymass.events.weights import compute_relative_weights
from anymass.stats.closure import check_fixed_cut_closure, closure_test

# Each target background efficiency, and the relative tolerance on the measured one.
TOLERANCES = {0.1: 0.05, 0.01: 0.15}
SPLIT_COUNT, BIN_COUNT, TOY_COUNT, RANDOM_SCORE_TRIALS = 10, 20, 500, 300
MAX_BUMP_WIDTH = 4
FLAT_CUT, FIXED_CUT = "flat cut", "fixed cut"
EXTERNAL_CUT, IN_SAMPLE_CUT = "flattened external score", "in-sample thresholds"


class BackgroundSpectrum:
    """The masses and weights of a sample's background, and the masses of its signal."""

    def __init__(self, sample):
        self.is_background = (sample.events.y == 0).to_numpy()
        self.events = sample.events[self.is_background]
        self.mass, self.weight = self.events[sample.mass].to_numpy(), self.events.weight.to_numpy()
        self.relative_weight = compute_relative_weights(self.mass, self.weight)
        self.signal_mass = sample.events[sample.mass].to_numpy()[~self.is_background]

    def check_fixed_cuts(self, score):
        """Return the closure test of a mass-independent cut at each target efficiency."""
        arguments = score, self.mass, self.relative_weight
        return [
            check_fixed_cut_closure(*arguments, target, self.signal_mass)[1]
            for target in TOLERANCES
        ]


class HoldoutSplit:
    """A random half of a sample to train on, and the other half's background in equal-count bins.

    `is_training` is a mask over the sample, and `is_training_background` over its background.
    """

    def __init__(self, spectrum, seed):
        self.spectrum, event_count = spectrum, len(spectrum.is_background)
        self.is_training = np.random.default_rng(seed).permutation(event_count) < event_count // 2
        self.is_training_background = self.is_training[spectrum.is_background]
        self.training_signal_mass = spectrum.signal_mass[self.is_training[~spectrum.is_background]]
        self.test_mass = spectrum.mass[~self.is_training_background]
        self.test_weight = spectrum.relative_weight[~self.is_training_background]
        self.bin_index = np.argsort(np.argsort(self.test_mass)) * BIN_COUNT // len(self.test_mass)
        self.weight_sums = np.bincount(self.bin_index, self.test_weight)
        self.squared_weight_sums = np.bincount(self.bin_index, self.test_weight**2)

    def compute_metrics(self, passed, target):
        """Return the efficiency, the χ², and the maximum excess in σ over adjacent bins."""
        passing = np.bincount(self.bin_index, self.test_weight * passed)
        excess = passing - target * self.weight_sums
        variance = target * (1 - target) * self.squared_weight_sums
        bump = max(
            (np.convolve(excess, box, "valid") / np.convolve(variance, box, "valid") ** 0.5).max()
            for box in map(np.ones, range(1, MAX_BUMP_WIDTH + 1))
        )
        return passing.sum() / self.weight_sums.sum(), (excess**2 / variance).sum(), bump

    def measure_cuts(self, select_events):
        """Return `compute_metrics` at each target. `select_events(target)` gives the test mask."""
        return [self.compute_metrics(select_events(target), target) for target in TOLERANCES]

    def get_training_arrays(self, score):
        mask = self.is_training_background
        return score[mask], self.spectrum.mass[mask], self.spectrum.weight[mask]

    def measure_refitted_cuts(self, score):
        """Fit F to the training half of the background's `score`, and cut the other half."""
        training_score, mass, weight = self.get_training_arrays(score)
        cdf = fit_conditional_cdf(training_score, mass, weight, self.training_signal_mass)
        flat_score = cdf(score[~self.is_training_background], self.test_mass)
        return self.measure_cuts(lambda target: flat_score > 1 - target)


def compute_external_scores(sample, is_training):
    """Return the out-of-fold scores of a plain scikit-learn classifier, for all events."""
    rows = np.nan_to_num(sample.events[sample.features].to_numpy("f4"), posinf=1e30, neginf=-1e30)
    score, fold = np.empty(len(rows)), np.arange(len(rows)) % 3
    for fold_index in range(3):
        in_fold = fold == fold_index
        classifier = HistGradientBoostingClassifier(random_state=0)
        classifier.fit(rows[is_training & ~in_fold], sample.events.y[is_training & ~in_fold])
        score[in_fold] = classifier.predict_proba(rows[in_fold])[:, 1]
    return score


def measure_split(sample, split, model):
    """Return the metrics of each kind of cut, and whether the closure test fails a fixed cut."""
    spectrum, is_training = split.spectrum, split.is_training_background

    external_score = compute_external_scores(sample, split.is_training)[spectrum.is_background]
    flattener = fit_flat_score(
        *split.get_training_arrays(external_score), signal_mass=split.training_signal_mass
    )
    external_flat_score = flattener.flat_score(external_score[~is_training], split.test_mass)

    inputs, event_id = model.columns.read_inputs(spectrum.events, use_mass=True)
    fold = assign_fold(event_id)
    logit = model.ensemble.compute_logit(inputs, fold)
    # This is the error to avoid: another fold's model has been trained on the event.
    in_sample_logit = model.ensemble.compute_logit(inputs, (fold + 1) % FOLD_COUNT)

    def apply_fixed_cut(target):
        weight = spectrum.relative_weight[is_training]
        cut = np.quantile(logit[is_training], 1 - target, weights=weight, method="inverted_cdf")
        return logit[~is_training] > cut

    test_events = spectrum.events[~is_training]
    metrics = {
        FLAT_CUT: split.measure_cuts(lambda target: model.select(test_events, target)),
        EXTERNAL_CUT: split.measure_cuts(lambda target: external_flat_score > 1 - target),
        IN_SAMPLE_CUT: split.measure_refitted_cuts(np.where(is_training, in_sample_logit, logit)),
        FIXED_CUT: split.measure_cuts(apply_fixed_cut),
    }
    return metrics, any(test.verdict == "failed" for test in spectrum.check_fixed_cuts(logit))


def compute_toy_limits(spectrum, splits, rng):
    """Return the 99th percentile of the median metrics of random scores, as (target, metric)."""
    medians = []
    for _ in range(TOY_COUNT):
        score = rng.random(len(spectrum.mass))
        medians.append(np.median([split.measure_refitted_cuts(score) for split in splits], axis=0))
    return np.quantile(medians, 0.99, axis=0)


def report_cuts(name, metrics_by_cut, limits, checks):
    should_pass = {FLAT_CUT: True}
    if name == "lhco":
        should_pass |= {EXTERNAL_CUT: True, IN_SAMPLE_CUT: False}
    print(f"\n{name}: cut, target, mean efficiency, median χ² in {BIN_COUNT} bins, median bump")
    for target_index, (target, tolerance) in enumerate(TOLERANCES.items()):
        _, max_chi2, max_bump = limits[target_index]
        print(f"  perfect cut, 99th percentile  {target:4.0%}{max_chi2:16.1f}{max_bump:6.2f}σ")
        for cut, metrics in metrics_by_cut.items():
            efficiency, _, _ = np.mean(metrics, axis=0)[target_index]
            _, chi2, bump = np.median(metrics, axis=0)[target_index]
            passes = (
                abs(efficiency / target - 1) < tolerance and chi2 < max_chi2 and bump < max_bump
            )
            verdict = "passes" if passes else "fails"
            print(f"  {cut:28}  {target:4.0%}  {efficiency:7.3%}{chi2:7.1f}{bump:6.2f}σ  {verdict}")
            if cut in should_pass:
                expected = "passes" if should_pass[cut] else "fails"
                checks.require_condition(
                    verdict == expected, f"{name}: {cut} at {target:.0%} {expected}"
                )


def report_false_positive_rate(name, spectrum, event_id, rng, checks):
    """Run the closure test on random scores, which are flat by construction."""
    failed_count = untestable_count = 0
    for _ in range(RANDOM_SCORE_TRIALS):
        score = rng.random(len(spectrum.mass))
        tests = closure_test(score, spectrum.mass, spectrum.weight, event_id, spectrum.signal_mass)
        verdicts = {test.verdict for test in tests}
        failed_count += "failed" in verdicts
        untestable_count += "not testable" in verdicts
    print(
        f"  closure test of random scores: {failed_count} failed and {untestable_count} not "
        f"testable, of {RANDOM_SCORE_TRIALS}"
    )
    checks.require_condition(
        failed_count <= 0.02 * RANDOM_SCORE_TRIALS, f"{name}: at most 2% false positives"
    )


def benchmark_sample(name, sample, checks):
    events, spectrum = sample.events, BackgroundSpectrum(sample)
    splits = [HoldoutSplit(spectrum, seed) for seed in range(SPLIT_COUNT)]
    metrics_by_cut, signal_efficiencies, fixed_cut_failures = defaultdict(list), [], 0
    for seed, split in enumerate(splits):
        model = sample.fit(events[split.is_training], random_state=seed).model_
        metrics, fixed_cut_fails = measure_split(sample, split, model)
        for cut, values in metrics.items():
            metrics_by_cut[cut].append(values)
        fixed_cut_failures += fixed_cut_fails
        signal = events[~spectrum.is_background & ~split.is_training]
        signal_efficiencies.append(np.average(model.select(signal, 0.01), weights=signal.weight))

    rng = np.random.default_rng(0)
    report_cuts(name, metrics_by_cut, compute_toy_limits(spectrum, splits, rng), checks)
    mean, deviation = np.mean(signal_efficiencies), np.std(signal_efficiencies)
    print(f"  signal efficiency at 1%: {mean:.3f}, standard deviation {deviation:.3f}")

    # This model is trained on all events, as in `anymass run`.
    scores = sample.fit(events).model_.scores(spectrum.events)
    report_false_positive_rate(name, spectrum, scores.event_id, rng, checks)
    print(f"  closure test of fixed cuts: {fixed_cut_failures} of {SPLIT_COUNT} splits fail")
    tests = spectrum.check_fixed_cuts(scores.score)
    for test in tests:
        print(f"  run's fixed {test.background_efficiency:.0%} cut: {test.verdict}. {test.reason}")
    if name == "lhco":
        checks.require_condition(mean >= 0.80, "lhco: a signal efficiency of 0.80 at 1%")
        checks.require_condition(
            any(test.verdict == "failed" for test in tests), "lhco: a fixed cut fails closure"
        )


def main():
    data_directory = get_data_directory(__doc__)
    with Checks() as checks:
        benchmark_sample("lhco", load_lhco(data_directory), checks)
        benchmark_sample("single_t", load_single_t(data_directory), checks)


if __name__ == "__main__":
    main()
