"""The shipped events are complete and consistent with their provenance."""

import numpy as np
import pytest

from anymass.events.weights import compute_effective_count
from anymass.vlq import shipped
from anymass.vlq.benchmark import EXTENDED_FEATURES, MASS_EDGES, TRUE_MASSES


@pytest.mark.parametrize("kind", ["signal", "background"])
def test_every_bin_has_enough_events(kind):
    events = shipped.load(kind)
    assert events.event.is_unique
    is_finite = np.isfinite(events[["m_rec", "weight", *EXTENDED_FEATURES]])
    assert is_finite.pop("tau21").mean() > 0.999
    assert is_finite.all(axis=None)
    bin_index = np.digitize(events.m_rec, MASS_EDGES)
    for index in range(1, len(MASS_EDGES)):
        weight = events.weight[bin_index == index].to_numpy(float)
        assert len(weight) >= 12_000
        assert compute_effective_count(weight) >= len(weight) / 2


def test_counts_and_yields_match_the_cut_flow():
    cut_flows = (
        shipped.provenance("signal")["samples"] | shipped.provenance("background")["samples"]
    )
    signal, background = shipped.load("signal"), shipped.load("background")
    weights_by_sample = {
        f"signal/m{mass}": signal.weight[signal.m_true == mass] for mass in TRUE_MASSES
    }
    weights_by_sample["background/sampler"] = background.weight * background.uncap
    assert set(weights_by_sample) == set(cut_flows)
    for name, weight in weights_by_sample.items():
        assert len(weight) == cut_flows[name]["events"][-1]
        assert weight.sum() == pytest.approx(cut_flows[name]["yields"][-1], rel=1e-3)
