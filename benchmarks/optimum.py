"""Compare the score with the true likelihood ratio of a synthetic problem.

    python benchmarks/optimum.py [TRAINING_EVENTS ...]

Both are evaluated on three million independent events, with a cut at the 99th percentile of the
test background in each of 60 mass bins.
"""

import numpy as np
import pandas as pd
from checks import Checks, make_argument_parser
from timing import time_call

from anymass import MassUnspecificClassifier, synthetic

DEFAULT_TRAINING_COUNT, TEST_EVENT_COUNT, BIN_COUNT = 200_000, 3_000_000, 60
MASS_RANGE = synthetic.HIGH - synthetic.LOW
OTHER_SETTINGS = [{"model": "bdt"}, {"model": "nn"}, {"use_mass": False}]


def generate_uniform_mass_events(event_count, rng):
    """Return equal numbers of background and signal events, and their labels."""
    masses = rng.uniform(synthetic.LOW, synthetic.HIGH, (2, event_count // 2))
    parts = [synthetic.events_at(masses[label], signal=bool(label), rng=rng) for label in (0, 1)]
    return pd.concat(parts, ignore_index=True), np.repeat([0, 1], event_count // 2)


def generate_noise_events(event_count, rng):
    """Return events with pure noise as features, and their labels.

    The signal is uniform in mass, and the background falls by a factor of e⁵ ≈ 150 over the range.
    """
    background_uniform, signal_position = rng.random((2, event_count // 2))
    background_position = -np.log1p(background_uniform * np.expm1(-5)) / 5
    mass = synthetic.LOW + MASS_RANGE * np.concatenate([background_position, signal_position])
    events = pd.DataFrame(rng.normal(size=(event_count, 5))).add_prefix("noise_")
    return events.assign(mass=mass), np.repeat([0, 1], event_count // 2)


def compute_bin_index(mass, bin_count):
    return np.minimum((mass - synthetic.LOW) / MASS_RANGE * bin_count, bin_count - 1).astype(int)


def average_in_thirds(values, mass):
    """Return the mean of `values` in each third of the mass range."""
    return pd.Series(values).groupby(compute_bin_index(mass, 3)).mean().to_numpy()


def compute_signal_efficiencies(score, mass, label):
    """Return the signal efficiency at a background rejection of 100, in thirds of the range."""
    bin_index, is_signal = compute_bin_index(mass, BIN_COUNT), label == 1
    cuts = pd.Series(score[~is_signal]).groupby(bin_index[~is_signal]).quantile(0.99).to_numpy()
    return average_in_thirds((score > cuts[bin_index])[is_signal], mass[is_signal])


def compare_with_likelihood_ratio(training_counts, checks):
    test, label = generate_uniform_mass_events(TEST_EVENT_COUNT, np.random.default_rng(1))
    mass = test["mass"].to_numpy()
    optimum = compute_signal_efficiencies(synthetic.log_likelihood_ratio(test), mass, label)
    print(f"Optimal signal efficiency at a rejection of 100, by third: {optimum.round(3)}")
    checks.require_condition((abs(optimum - 0.5) < 0.1).all(), "the optimum is from 0.4 to 0.6")
    for count in training_counts:
        training = generate_uniform_mass_events(count, np.random.default_rng(2))
        is_default_count = count == DEFAULT_TRAINING_COUNT
        for settings in [{}, *(OTHER_SETTINGS if is_default_count else [])]:
            classifier = MassUnspecificClassifier("mass", **settings)
            _, seconds = time_call(classifier.fit, *training)
            score = classifier.predict_proba(test)[:, 1]
            fraction = compute_signal_efficiencies(score, mass, label) / optimum
            print(
                f"  {count:>10,} events, {settings or 'default'!s:20} fraction of the optimum "
                f"{fraction.round(3)}, fit {seconds:.0f} s",
                flush=True,
            )
            if is_default_count and not settings:
                checks.require_condition(fraction.min() >= 0.98, "the default reaches 0.98")
            if "use_mass" in settings:
                checks.require_condition(fraction.min() < 0.98, "use_mass=False stays below 0.98")


def check_noise_scores(checks):
    rng = np.random.default_rng(3)
    training = generate_noise_events(DEFAULT_TRAINING_COUNT, rng)
    test, _ = generate_noise_events(DEFAULT_TRAINING_COUNT, rng)
    score = MassUnspecificClassifier("mass").fit(*training).predict_proba(test)[:, 1]
    means = average_in_thirds(score, test["mass"].to_numpy())
    print(f"Mean score on pure noise, by third: {means.round(4)}")
    checks.require_condition(np.abs(means - 0.5).max() < 0.03, "noise scores 0.5 at every mass")


def main():
    parser = make_argument_parser(__doc__)
    parser.add_argument(
        "events", type=int, nargs="*", default=[DEFAULT_TRAINING_COUNT], help="the training sizes"
    )
    training_counts = parser.parse_args().events
    with Checks() as checks:
        compare_with_likelihood_ratio(training_counts, checks)
        check_noise_scores(checks)


if __name__ == "__main__":
    main()
