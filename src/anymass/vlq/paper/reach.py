"""Expected limits on |V_Tb| at the HL-LHC, with and without the classifier."""

from dataclasses import dataclass, replace

import numpy as np

from anymass.arrays import Bools, Floats
from anymass.events.dataset import Events
from anymass.inference.mass_scan import MassScan
from anymass.json_keys import json_keys
from anymass.likelihood.binning import ALL_SCORES
from anymass.likelihood.samples import SignalModel, SimulatedSample, make_scored_events
from anymass.progress import Progress
from anymass.threads import map_in_threads
from anymass.vlq.benchmark import V_TB
from anymass.vlq.widths import partial_widths

BACKGROUND_UNCERTAINTY = 0.2
"""The relative uncertainty on the background's normalization."""
MAX_RELATIVE_WIDTH = 0.1
"""The largest Γ/M for which the narrow-width approximation is assumed to hold."""


@json_keys("mass", "after", "before", "narrow_below")
@dataclass(frozen=True)
class Reach:
    """Expected upper limits on |V_Tb| at one `mass`, in GeV.

    `after` is the limit with the classifier, at −2, −1, 0, +1 and +2 standard deviations, and
    `before` is the median limit without it. At |V_Tb| = `narrow_below`, Γ/M is 10%.
    """

    mass: float
    after: tuple[float, ...]
    before: float
    narrow_below: float


def make_mass_scan(events: Events, flat_score: Floats) -> MassScan:
    """Return a search without data, with one signal for each true mass in `events`."""

    def make_sample(mask: Bools) -> SimulatedSample:
        weight = events.weight[mask]
        return SimulatedSample("", make_scored_events(events.mass[mask], flat_score[mask], weight))

    masses = np.unique(events.true_mass[events.is_signal]).tolist()
    signals = [SignalModel(mass, [make_sample(events.true_mass == mass)]) for mass in masses]
    background = replace(
        make_sample(~events.is_signal),
        normalisations={"rate": BACKGROUND_UNCERTAINTY},
    )
    return MassScan(signals, [background], None, mode="simulation")


def compute_reach(search: MassScan, progress: Progress) -> list[Reach]:
    """Return the limits for each signal of `search`.

    The cross section and the width are both proportional to |V_Tb|², so a signal strength μ
    corresponds to |V_Tb| = `V_TB` √μ.
    """
    uncut_search = MassScan(
        search.signals, search.backgrounds, None, mode="simulation", flat_edges=ALL_SCORES
    )

    def compute_signal_reach(signal: SignalModel) -> Reach:
        limit, uncut_limit = (
            scan.make_inference(signal).compute_upper_limit() for scan in (search, uncut_search)
        )
        total_width = sum(partial_widths(signal.mass).values())
        max_narrow_strength = MAX_RELATIVE_WIDTH * signal.mass / total_width
        strengths = [*limit.band, uncut_limit.expected, max_narrow_strength]
        *band, uncut_median, narrow_below = (V_TB * np.sqrt(strengths)).tolist()
        return Reach(signal.mass, tuple(band), uncut_median, narrow_below)

    reaches = map_in_threads(compute_signal_reach, search.signals)
    return list(progress(reaches, "Setting limits", len(search.signals)))
