"""The background model, the checks and the mass grid, on events with an exact flat score."""

from dataclasses import replace

import numpy as np
import pytest
from exact_scores import (
    BACKGROUND_OPTIONS,
    MAX_MASS,
    generate_background,
    generate_signal,
    make_mass_scan,
    make_signal_model,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from anymass.inference.control_checks import OUTSIDE_CHECK_NAME
from anymass.inference.mass_scan import MassScan
from anymass.json_keys import to_json_value
from anymass.likelihood.samples import (
    SimulatedSample,
    concatenate_scored_events,
    make_scored_events,
)
from anymass.stats.closure import check_flat_score


def test_simulated_background_is_the_numpy_histogram_where_bins_are_populated(rng):
    mass_scan = make_mass_scan(rng, mode="simulation")
    result, _ = mass_scan.analyze_masses()
    events = concatenate_scored_events([sample.nominal for sample in mass_scan.backgrounds])
    categories = result.points[0].categories
    assert len(categories) > 2
    for category in categories:
        mask = (events.flat_score > category.low) & (events.flat_score <= category.high)
        sumw, sumw2 = (
            np.histogram(events.mass[mask], category.edges, weights=events.weight[mask] ** power)[0]
            for power in (1, 2)
        )
        # Sparse bins share their events with their neighbours, and have no error of their own.
        is_populated = category.relative_error > 0
        assert_allclose(category.background[is_populated], sumw[is_populated])
        assert_allclose(category.background.sum(), sumw.sum())
        assert_allclose((category.relative_error * sumw)[is_populated], sumw2[is_populated] ** 0.5)
        assert category.relative_error.max() <= 10**-0.5
        assert category.background.min() > 0
    assert categories[0].relative_error.all()


@pytest.mark.parametrize("background", ["auto", "sidebands", "no simulation"])
def test_fit_recovers_signal_despite_mismodelled_spectrum(rng, background):
    def fit_strength(injected_count):
        data = concatenate_scored_events(
            [generate_background(rng, 70_000, mass_scale=1.2), generate_signal(rng, injected_count)]
        )
        mass_scan = make_mass_scan(rng, data, unblind=True, **BACKGROUND_OPTIONS[background])
        return mass_scan.make_inference(mass_scan.signals[0]).best_fit.strength[0]

    assert max(fit_strength(1) for _ in range(2)) < 0.5
    assert np.mean([fit_strength(300) for _ in range(3)]) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("background", BACKGROUND_OPTIONS)
def test_blind_result_is_independent_of_signal_region_data(rng, background):
    events, outputs, counts = generate_background(rng, 50_000), [], []
    # The second signal lies partly beyond the background's mass range.
    for signal in generate_signal(rng, 1000), generate_signal(rng, 10, mass=MAX_MASS):
        data = concatenate_scored_events([events, signal.select_events(signal.flat_score > 0.5)])
        mass_scan = make_mass_scan(np.random.default_rng(0), data, **BACKGROUND_OPTIONS[background])
        result, (workspace,) = mass_scan.analyze_masses()
        assert result.points[0].limit.observed is None
        assert result.scan is None
        assert workspace.blind
        outputs.append(to_json_value(result))
        counts.append(workspace.counts)
    assert outputs[0] == outputs[1]
    assert_array_equal(*counts)


def test_each_control_check_detects_only_its_own_mismodelling(rng):
    def get_failed_checks(data, mode="simulation"):
        checks = make_mass_scan(rng, data, mode=mode).control_checks
        return [check.name for check in checks if check.verdict != "passed"]

    def distort_scores(events, exponent):
        return replace(events, flat_score=events.flat_score**exponent)

    nominal = generate_background(rng, 50_000)
    assert get_failed_checks(nominal) == []
    assert get_failed_checks(generate_background(rng, 100_000)) == ["yield"]
    assert get_failed_checks(generate_background(rng, 50_000, mass_scale=1.15)) == ["spectrum"]
    assert get_failed_checks(distort_scores(nominal, 1.1)) == ["flat score"]
    # The default background corrects all of those, and fails only for a large distortion.
    mismodelled = generate_background(rng, 100_000, mass_scale=1.15)
    assert get_failed_checks(distort_scores(mismodelled, 1.1), "auto") == []
    assert get_failed_checks(distort_scores(mismodelled, 2), "auto") == ["flat score"]


@pytest.mark.parametrize("background", BACKGROUND_OPTIONS)
def test_bump_scan_locates_injected_peak(rng, background):
    data = concatenate_scored_events(
        [generate_background(rng, 50_000), generate_signal(rng, 250, mass=2500)]
    )
    scan = make_mass_scan(rng, data, unblind=True, **BACKGROUND_OPTIONS[background]).run_bump_scan()
    excess = scan.excess
    assert scan.edges[excess.first] < 2500 < scan.edges[excess.end]
    assert excess.local_significance > excess.global_significance > 4
    assert scan.flat_score_above >= 0.9


@pytest.mark.parametrize("mode", ["auto", "sidebands"])
def test_sculpting_in_the_simulation_fails_the_closure_test_and_widens_the_errors(rng, mode):
    def generate_sculpted_background(event_count, total_weight=None):
        events = generate_background(rng, event_count, total_weight)
        is_sculpted = (abs(events.mass - 2000) < 60) & (rng.random(event_count) < 0.02)
        flat_score = np.where(is_sculpted, 1 - rng.random(event_count) / 100, events.flat_score)
        return replace(events, flat_score=flat_score)

    data, signal = generate_sculpted_background(400_000), make_signal_model(rng)

    def compute_significances(simulated):
        """Return the local significances of the likelihood fit and of the bump scan."""
        backgrounds = [SimulatedSample("b", simulated)]
        mass_scan = MassScan([signal], backgrounds, data, mode=mode, unblind=True)
        return (
            mass_scan.make_inference(signal).compute_observed_significance(),
            mass_scan.run_bump_scan().excess.local_significance,
        )

    simulated = generate_sculpted_background(800_000, 400_000)
    event_id = np.arange(800_000, dtype=np.uint64)
    closure = check_flat_score(simulated.flat_score, simulated.mass, simulated.weight, event_id)
    assert closure[-1].verdict == "failed"
    # The same data are more significant if the simulation lacks the sculpting.
    unmodelled = compute_significances(generate_background(rng, 800_000, 400_000))
    assert np.divide(unmodelled, compute_significances(simulated)).min() > 1.5


def test_smooth_excess_fails_the_simulated_background_and_is_fitted_by_the_default(rng):
    extra = generate_background(rng, 1500)
    extra = replace(extra, flat_score=1 - extra.flat_score / 10)
    data = concatenate_scored_events([generate_background(rng, 50_000), extra])
    fixed, _ = make_mass_scan(rng, data, mode="simulation", unblind=True).analyze_masses()
    assert fixed.goodness_of_fit.verdict == "failed"
    assert fixed.global_p_value is None
    assert fixed.global_significance is None
    corrected, _ = make_mass_scan(rng, data, unblind=True).analyze_masses()
    assert corrected.goodness_of_fit.verdict == "passed"
    assert corrected.global_significance < 2.5
    assert corrected.scan.excess.global_significance < 2.5


def test_tested_signal_does_not_fail_the_goodness_of_fit(rng):
    data = concatenate_scored_events([generate_background(rng, 50_000), generate_signal(rng, 300)])
    result, _ = make_mass_scan(rng, data, mode="simulation", unblind=True).analyze_masses()
    assert result.goodness_of_fit.p_value < 1e-6
    assert result.goodness_of_fit.verdict == "passed"
    # With one hypothesis there is no look-elsewhere effect.
    assert result.global_significance == pytest.approx(result.points[0].discovery.observed)


@pytest.mark.parametrize(("top_score", "verdict"), [(0.6, "passed"), (0.9995, "failed")])
def test_data_beyond_the_simulation_are_counted_and_checked(rng, top_score, verdict):
    flat_score = np.r_[0.1, 0.2, 0.3, 0.4, np.full(3, top_score)]
    outside = make_scored_events(np.linspace(5000, 5600, 7), flat_score, np.ones(7))
    inside = generate_background(rng, 50_000)
    inside = inside.select_events((inside.mass > 1001) & (inside.mass < MAX_MASS - 50))
    data = concatenate_scored_events([inside, outside])
    result, _ = make_mass_scan(rng, data, unblind=True).analyze_masses()
    assert result.outside_data_events == 7
    assert any(note.startswith("7 data events lie outside") for note in result.notes)
    assert {check.name: check.verdict for check in result.checks}[OUTSIDE_CHECK_NAME] == verdict
    blind, _ = make_mass_scan(rng, data).analyze_masses()
    assert blind.outside_data_events == 4


def make_grid_scan(rng, yield_by_mass):
    signals = [make_signal_model(rng, *item) for item in yield_by_mass.items()]
    return MassScan(signals, [SimulatedSample("b", generate_background(rng, 100_000))], None)


def test_interpolated_signal_equals_the_one_that_was_not_simulated(rng):
    mass_scan = make_grid_scan(
        rng, {mass: 100 * (mass / 2000) ** -3 for mass in (1500, 2000, 2500)}
    )
    assert mass_scan.grid.gaps == []
    masses = mass_scan.grid.choose_masses()
    assert (masses[0], masses[-1]) == (1500, 2500)
    assert np.diff(masses).max() <= 101, "The resolution is 100."
    interpolated, true = (
        mass_scan.make_inference(signal).compute_upper_limit(method="asymptotic").expected
        for signal in (
            mass_scan.grid.get_signal(2250),
            make_signal_model(rng, 2250, 100 * (2250 / 2000) ** -3),
        )
    )
    assert interpolated == pytest.approx(true, rel=0.03)


def test_masses_too_far_apart_for_the_efficiency_curve_leave_a_gap(rng):
    # The yield is a Gaussian function of the mass, which a power law follows only over short steps.
    masses = 1500, 1600, 1700, 1800, 3000
    mass_scan = make_grid_scan(rng, {m: 100 * np.exp(-(((m - 2000) / 700) ** 2)) for m in masses})
    (gap,) = mass_scan.grid.gaps
    assert (gap.low, gap.high) == (1800, 3000)
    assert "leaving out a simulated mass" in gap.reason
    assert [mass for mass in mass_scan.grid.choose_masses() if 1800 < mass < 3000] == []
    result, _ = mass_scan.analyze_masses([1650, 2400])
    assert [(point.mass, point.simulated) for point in result.points] == [(1650, False)]
    assert result.left_out == ["Mass 2400: it is in a gap, or beyond the simulated masses."]


@pytest.mark.parametrize(("upper_mass", "gap_count"), [(2150, 0), (2500, 1)])
def test_two_masses_are_interpolated_only_if_they_overlap(rng, upper_mass, gap_count):
    assert len(make_grid_scan(rng, {2000: 100, upper_mass: 100}).grid.gaps) == gap_count


def test_data_can_undo_a_local_term_of_the_flattening(rng):
    # If only the simulation has a dip, F lowers the cuts there, which gives the data a peak.
    simulated, size = generate_background(rng, 2_000_000), 0.15
    shift = size * np.exp(-(((simulated.mass - 2000) / 100) ** 2) / 2)
    data = replace(simulated, flat_score=norm.cdf(norm.ppf(simulated.flat_score) + shift))
    backgrounds, signal = [SimulatedSample("b", simulated)], make_signal_model(rng)

    def compute_significance(declared_size):
        ranges = [(1780, 2220, declared_size)]
        mass_scan = MassScan([signal], backgrounds, data, local_ranges=ranges, unblind=True)
        return mass_scan.make_inference(signal).compute_observed_significance()

    assert compute_significance(0) > 3
    assert compute_significance(size) < 2
