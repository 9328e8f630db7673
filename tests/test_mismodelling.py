"""Searches with trained classifiers, on data that differ from the simulation or replace it."""

import gaussian_toy as toy
import numpy as np
import pandas as pd
import pytest
from trained_toy import TrainedSimulation

import anymass

SIMULATED_COUNT, DATA_COUNT = 50_000, 250_000
PEAK_MASS = 2000


@pytest.fixture(scope="module")
def simulation():
    return TrainedSimulation(7, is_mass_dependent=True, simulated_count=SIMULATED_COUNT)


@pytest.fixture(scope="module")
def asimov_results(simulation):
    """One row for each mismodelling, at two simulated masses and one between them."""
    return pd.DataFrame(simulation.measure_asimov([DATA_COUNT], [1500, 2250, 3000], 20))


def test_no_smooth_mismodelling_fakes_a_signal(asimov_results):
    assert np.sqrt(np.mean(asimov_results.bias**2)) < 0.4
    assert asimov_results.bias.abs().max() < 1


def test_injected_signal_is_recovered_on_and_between_simulated_masses(asimov_results):
    assert asimov_results.groupby("mass").recovered.mean().tolist() == pytest.approx(
        [1, 1, 1], abs=0.1
    )


def test_limit_is_near_ideal_with_five_times_as_many_data_as_simulated_events(asimov_results):
    assert asimov_results.limit_ratio.min() > 1
    assert asimov_results.limit_ratio.max() < 1.45


def test_mismodelled_data_pass_the_checks_and_the_limits_cover(simulation):
    result = simulation.run_experiment(DATA_COUNT, "more")
    assert result["passed"]
    assert result["global_p_value"] > 0.01
    assert result["scan_p_value"] > 0.01
    assert result["covered"] == 1


def search_with_peak(peak_count, data_factors, seed):
    """Yield searches whose simulation has a narrow, signal-like peak of `peak_count` events.

    In the data, that peak has each of `data_factors` times its simulated size.
    """
    generator, rng, model = toy.GaussianToy(False), np.random.default_rng(seed), None
    samples, weight = generator.make_samples(rng, SIMULATED_COUNT, DATA_COUNT, 2000), 5
    peak = generator.generate_signal(peak_count, PEAK_MASS, rng).assign(w=weight)
    samples["peak"] = anymass.Sample(kind="background", files=peak)
    for factor in data_factors:
        data = pd.concat(
            [
                generator.generate_background(DATA_COUNT, rng),
                generator.generate_signal(factor * weight * peak_count, PEAK_MASS, rng),
            ]
        )
        analysis = toy.make_analysis(samples, data, model="bdt", search={"masses": [1500, 2000]})
        result = anymass.search(analysis, model=model, unblind=True)
        model = result.model
        yield result


def test_large_peak_in_the_simulation_is_flattened_and_is_never_a_signal():
    for result in search_with_peak(300, [0, 1], seed=1):
        low, high, _ = result.model.cdf.local_ranges.T
        assert ((low < PEAK_MASS) & (high > PEAK_MASS)).any()
        significance = max(result.global_significance or 0, result.scan.excess.global_significance)
        assert significance < 3 or result.failures


def test_peak_too_small_to_flatten_fails_the_search_but_a_larger_excess_does_not():
    background_only, with_signal = search_with_peak(70, [1, 8], seed=1070)
    assert background_only.points[-1].discovery.observed > 4
    assert background_only.failures == ["the check of the spurious signal"]
    assert with_signal.failures == []


@pytest.fixture(scope="module")
def data_only_samples():
    """The signals, and 30,000 data events plus 300 of signal."""
    generator, rng = toy.GaussianToy(True), np.random.default_rng(3)
    samples = generator.make_samples(rng, 10, 10, 3000)
    del samples["background"]
    parts = generator.generate_background(30_000, rng), generator.generate_signal(300, 2000, rng)
    return samples, pd.concat(parts)


def test_signal_is_recovered_with_the_data_as_the_background(data_only_samples):
    analysis = toy.make_analysis(*data_only_samples, search={"masses": [1500, 2000, 3000]})
    result = anymass.search(analysis, unblind=True)
    assert result.failures == []
    low, injected, high = (point.discovery for point in result.points)
    assert injected.best_strength * toy.SIGNAL_YIELD == pytest.approx(300, rel=0.2)
    assert result.points[1].limit.observed * toy.SIGNAL_YIELD > 300
    assert result.global_significance > 5
    assert max(low.observed, high.observed) < 3


@pytest.mark.parametrize(
    ("name", "expression", "message"),
    [
        ("nPV", "x3", "'nPV' is named like pile-up"),
        ("matched", "(x3 > 0) * 1.0", "'matched' has values that never occur in the data"),
    ],
)
def test_feature_that_tells_simulation_from_data_is_rejected(
    data_only_samples, name, expression, message
):
    samples, data = data_only_samples
    analysis = anymass.Analysis(
        mass="m",
        features=["x1", "x2", name],
        weight="w",
        samples={
            key: anymass.Sample(
                kind="signal",
                files=sample.files[0].eval(f"{name} = {expression}"),
                true_mass=sample.true_mass,
            )
            for key, sample in samples.items()
        }
        | {"data": anymass.Sample(kind="data", files=data.eval(f"{name} = x3 * {name == 'nPV'}"))},
    )
    with pytest.raises(anymass.InputError, match=message):
        anymass.search(analysis)


def test_narrow_signal_is_found_in_a_hundred_events():
    generator, rng = toy.GaussianToy(False), np.random.default_rng(4)
    samples = generator.make_samples(rng, 30_000, 100)
    signal = generator.generate_signal(3000, PEAK_MASS, rng, 0.01).assign(w=6 / 3000)
    samples = {
        "background": samples["background"],
        "signal": anymass.Sample(kind="signal", files=signal, true_mass=PEAK_MASS),
    }
    injected = signal[:6].assign(m=np.linspace(0.99, 1.01, 6) * PEAK_MASS, event=range(6))
    parts = generator.generate_background(100, rng), injected
    result = anymass.search(toy.make_analysis(samples, pd.concat(parts), model="bdt"), unblind=True)
    [point], scan = result.points, result.scan
    assert point.limit.method == "toys"
    assert point.discovery.observed > 3
    low, high = scan.edges[[scan.excess.first, scan.excess.end]]
    assert low < PEAK_MASS < high
    assert high - low < 0.06 * PEAK_MASS
