"""Measure the shipped table's size, resolution and separation, and the effect of packing it.

    python benchmarks/vlq_table.py [signal.parquet background.parquet]

The two files are the output of `anymass vlq reconstruct`, before packing. Without them, the effect
of rounding is not measured.
"""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from checks import Checks, make_argument_parser
from paper_bdt import make_validation_mask, train_paper_booster
from sklearn.metrics import roc_auc_score, roc_curve

from anymass.events.weights import (
    compute_effective_count,
    compute_relative_weights,
    compute_weighted_quantiles,
)
from anymass.vlq import shipped
from anymass.vlq.benchmark import (
    EXTENDED_FEATURES,
    LUMINOSITY,
    MASS_EDGES,
    PAPER_FEATURES,
    TRUE_MASSES,
)
from anymass.vlq.simulation.model import branching_ratio

MIN_EVENTS_PER_BIN = 12_000


def concatenate_classes(signal, background):
    events = pd.concat([signal.assign(y=1), background.assign(y=0)]).sort_values("event")
    return events.reset_index(drop=True)


def report_event_counts(events, checks):
    events = events.assign(bin=pd.cut(events.m_rec, MASS_EDGES))
    for name, label, column in (
        ("signal", 1, "weight"),
        ("background", 0, "weight"),
        ("uncapped", 0, "uncapped_weight"),
    ):
        bins = events[events.y == label].groupby("bin", observed=False)[column]
        fraction = bins.agg(lambda weight: compute_effective_count(weight.to_numpy()) / len(weight))
        print(
            f"{name}: {bins.size().min():,} to {bins.size().max():,} events in a bin, of which "
            f"{fraction.min():.2f} to {fraction.max():.2f} effective "
            f"(median {fraction.median():.2f})"
        )
        if column == "weight":
            checks.require_condition(
                bins.size().min() >= MIN_EVENTS_PER_BIN,
                f"{MIN_EVENTS_PER_BIN:,} {name} events in each bin",
            )
            checks.require_condition(fraction.min() >= 0.5, f"half of the {name} is effective")
    background = events[events.y == 0]
    yields = background.groupby("bin", observed=False)[["weight", "uncapped_weight"]].sum()
    yield_change = yields.weight / yields.uncapped_weight - 1
    retained = np.average(np.minimum(1, 1 / background.uncap), weights=background.relative_weight)
    print(
        f"the cap redistributes {1 - retained:.1%} of the weight, and changes the bins' yields by "
        f"{yield_change.std():.1%} (rms)"
    )
    print(
        "background in 3 ab⁻¹:", ", ".join(f"{value:.2g}" for value in LUMINOSITY * yields.weight)
    )


def report_signal_peaks(signal, checks):
    counts = signal.groupby("m_true").size()
    print(f"{counts.min():,} to {counts.max():,} events for a true mass")
    checks.require_condition(tuple(counts.index) == TRUE_MASSES, "all of the paper's true masses")
    checks.require_condition(
        counts.min() >= MIN_EVENTS_PER_BIN, f"{MIN_EVENTS_PER_BIN:,} events for each true mass"
    )
    for mass in 1000, 2000, 3000, 4000, 6000:
        point = signal[signal.m_true == mass]
        low, median, high = compute_weighted_quantiles(point.m_rec, [0.16, 0.5, 0.84], point.weight)
        heights, edges = np.histogram(point.m_rec / mass, 60, (0.7, 1.3), weights=point.weight)
        peak = edges[heights.argmax() :][:2].mean()
        print(
            f"{mass} GeV: σ {point.cross_section.mean() / branching_ratio(mass):.3g} fb, "
            f"efficiency {point.weight.sum():.2f}, peak {peak:.3f}, median {median / mass:.3f}, "
            f"half of the central 68% {(high - low) / 2:.0f} GeV"
        )
        checks.require_condition(abs(peak - 1) < 0.05, f"the peak is within 5% of {mass} GeV")


def compute_performance(events, score, weight):
    """Return the mean AUC, and the geometric mean rejection at 70% efficiency, of the windows."""
    aucs, rejections = [], []
    for mass in TRUE_MASSES:
        mask = (abs(events.m_rec - mass) < 100) & ((events.y == 0) | (events.m_true == mass))
        arguments = events.y[mask], score[mask]
        aucs.append(roc_auc_score(*arguments, sample_weight=weight[mask]))
        background_efficiency, signal_efficiency, _ = roc_curve(
            *arguments, sample_weight=weight[mask]
        )
        rejections.append(1 / np.interp(0.7, signal_efficiency, background_efficiency))
    return np.mean(aucs), np.exp(np.log(rejections).mean())


def report_separation(events, unpacked, checks):
    """Train the paper's BDT, with the mass as an input, on one half, and test it on the other."""
    is_training = np.random.default_rng(0).random(len(events)) < 0.5
    weight = (events.relative_weight / events.uncap).where(events.y == 0, 1.0)[is_training]

    def score_test_half(table, inputs):
        rows, is_validation = table[inputs].to_numpy("f4"), make_validation_mask(len(weight))
        booster = train_paper_booster(
            rows[is_training], table.y[is_training], weight, is_validation
        )
        return booster.inplace_predict(rows[~is_training])

    test, rejections = events[~is_training], []
    for features in PAPER_FEATURES, EXTENDED_FEATURES:
        inputs = [*features, "m_rec"]
        score = score_test_half(events, inputs)
        auc, rejection = compute_performance(test, score, test.weight)
        uncapped_auc, uncapped_rejection = compute_performance(
            test, score, test.uncapped_weight.fillna(test.weight)
        )
        print(
            f"{len(features)} features: AUC {auc:.4f}, rejection {rejection:.1f}; "
            f"uncapped {uncapped_auc:.4f}, {uncapped_rejection:.1f}"
        )
        rejections.append(rejection)
        if unpacked is not None:
            unpacked_test = unpacked[~is_training]
            unpacked_auc, _ = compute_performance(
                unpacked_test, score_test_half(unpacked, inputs), unpacked_test.weight
            )
            shift = uncapped_auc - unpacked_auc
            print(f"  rounding changes the AUC by {shift:+.5f}")
            checks.require_condition(
                abs(shift) < 0.0005, "rounding changes the AUC by under 0.0005"
            )
    paper_rejection, extended_rejection = rejections
    checks.require_condition(
        extended_rejection >= 1.6 * paper_rejection, "the extended features reject 1.6 times more"
    )


def main():
    parser = make_argument_parser(__doc__)
    parser.add_argument("unpacked", type=Path, nargs="*", help="the signal and background files")
    paths = parser.parse_args().unpacked
    if len(paths) not in (0, 2):
        parser.error(f"expected no files, or a signal and a background file; got {len(paths)}")
    unpacked = concatenate_classes(*map(pd.read_parquet, paths)) if paths else None

    byte_count = sum(len(path.read_bytes()) for path in (files("anymass.vlq") / "table").iterdir())
    signal, background = shipped.load("signal"), shipped.load("background")
    print(
        f"{len(signal):,} signal and {len(background):,} background events in "
        f"{byte_count / 1e6:.1f} MB"
    )
    background["uncapped_weight"] = background.weight * background.uncap
    background["relative_weight"] = compute_relative_weights(
        background.m_rec.to_numpy(), background.uncapped_weight.to_numpy(float)
    )
    events = concatenate_classes(signal, background)
    with Checks() as checks:
        checks.require_condition(byte_count <= 40e6, "the table takes at most 40 MB")
        report_event_counts(events, checks)
        report_signal_peaks(signal, checks)
        report_separation(events, unpacked, checks)


if __name__ == "__main__":
    main()
