"""Compare the default classifier with every other method, by `anymass.compare`.

    python benchmarks/methods.py

It uses the shipped events with seven features, 28 windows of ±100 GeV, and five-fold
cross-validation repeated three times. The report is written to build/methods.
"""

from checks import Checks
from samples import load_shipped_sample

import anymass
from anymass.cli.terminal import show_progress
from anymass.vlq.paper.samples import HALF_WIDTH

OUTPUT_DIRECTORY = "build/methods"


def main():
    sample = load_shipped_sample()
    events = sample.events
    analysis = anymass.Analysis(
        mass=sample.mass,
        features=sample.features,
        weight="weight",
        event_id=sample.event_id,
        samples={
            "T": anymass.Sample(kind="signal", files=events[events.y], true_mass="m_true"),
            "ZWjj": anymass.Sample(kind="background", files=events[~events.y]),
        },
    )
    result = anymass.compare(analysis, repeats=3, half_width=HALF_WIDTH, progress=show_progress)
    result.save(OUTPUT_DIRECTORY)

    with Checks() as checks:
        print("method, mean 1 − AUC, AUC minus that of anymass, the same at fixed mass, distortion")
        for method in result.methods:
            auc, fixed_mass_auc = method.figures["auc"], method.figures["auc_at_fixed_mass"]
            print(
                f"{method.name:18}{1 - auc.mean.value:.4f}  {auc.difference}  "
                f"{fixed_mass_auc.difference}  {method.distortion}"
            )
            checks.require_condition(
                auc.difference.value <= 0.001, f"within 0.001 of {method.name}"
            )
            if method.key == "dedicated":
                max_pull = max(gain.value / gain.error for gain in auc.difference_by_window)
                print(f"{'':18}at most {max_pull:+.1f}σ in a window")
                checks.require_condition(max_pull < 3, "no dedicated BDT is 3σ better")
        print(*result.verdicts, sep="\n")


if __name__ == "__main__":
    main()
