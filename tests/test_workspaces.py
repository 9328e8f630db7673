"""The exported datacard, ROOT templates and pyhf workspace, against NumPy histograms and pyhf."""

import json
import re
from dataclasses import replace

import numpy as np
import pyhf
import pytest
import uproot
from datacard_interpreter import Datacard
from exact_scores import BACKGROUND_OPTIONS, generate_background, generate_signal, make_mass_scan
from numpy.testing import assert_allclose, assert_array_equal

from anymass.errors import ExportError
from anymass.exporters.workspaces import write_workspace_files
from anymass.inference.hypothesis_tests import Inference
from anymass.inference.results import Workspace
from anymass.likelihood import kernels
from anymass.likelihood.background import build_background_model
from anymass.likelihood.binning import Binning
from anymass.likelihood.samples import (
    SignalModel,
    SimulatedSample,
    concatenate_scored_events,
    make_scored_events,
)

FLAT_EDGES = np.array([0, 0.5, 1])
MASS_EDGES = np.array([1000.0, 1500, 1750, 3000])
CHANNELS = ["category0", "category1"]


def generate_uniform_events(seed, event_count, mean_weight):
    """Return events that populate every cell, with unequal weights."""
    rng = np.random.default_rng(seed)
    mass, flat_score = rng.uniform(1000, 3000, event_count), rng.random(event_count)
    return make_scored_events(mass, flat_score, mean_weight * rng.uniform(0.5, 1.5, event_count))


def reweight_events(events, exponent):
    weight = events.weight * (events.mass / 1000) ** exponent
    return make_scored_events(events.mass, events.flat_score, weight)


def fill_reference(events, power=1):
    """Return the sum of weight ** power, with shape (channels, bins), using NumPy alone."""
    edges = FLAT_EDGES, MASS_EDGES
    return np.histogram2d(events.flat_score, events.mass, edges, weights=events.weight**power)[0]


SIGNAL = generate_uniform_events(1, 400, 0.05)
BACKGROUND = generate_uniform_events(2, 2000, 0.3)
BACKGROUND_DOWN = reweight_events(BACKGROUND, -0.1)
BACKGROUND_UP = reweight_events(BACKGROUND, 0.3)
DATA = replace(generate_uniform_events(3, 600, 1), weight=np.ones(600))


def make_example_workspace(mode):
    signal = SignalModel(1600, [SimulatedSample("signal", SIGNAL)])
    variations = {"two_sided": (BACKGROUND_DOWN, BACKGROUND_UP), "one_sided": (None, BACKGROUND_UP)}
    backgrounds = [SimulatedSample("background", BACKGROUND, {"xsec": 0.25}, variations)]
    binning, control = Binning(FLAT_EDGES, MASS_EDGES), DATA.select_events(DATA.flat_score <= 0.5)
    likelihood = build_background_model(binning, mode, backgrounds, control).add_signal(signal)
    return Workspace(signal.mass, binning, likelihood, binning.fill_cells(DATA).ravel(), False, 10)


@pytest.fixture(scope="module")
def simulation_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("simulation") / "out"
    write_workspace_files(make_example_workspace("simulation"), output_directory)
    return output_directory


def read_nuisance(directory, name):
    """Return a nuisance's type, and its datacard entry for each (channel, process) it affects."""
    return Datacard(directory).nuisances[name]


def read_template_values(directory, name):
    with uproot.open(directory / "templates.root") as file:
        return np.array([file[f"{channel}/{name}"].values() for channel in CHANNELS])


def test_lnn_entry_is_down_factor_then_up_factor(simulation_directory):
    nuisance_type, entries = read_nuisance(simulation_directory, "xsec")
    assert nuisance_type == "lnN"
    assert list(entries) == [(channel, "background") for channel in CHANNELS]
    for entry in entries.values():
        # Combine reads kappa_down/kappa_up, and a log-normal 25% is 1 / 1.25 and 1.25.
        assert [float(factor) for factor in entry.split("/")] == [0.8, 1.25]


def test_signal_has_nuisance_for_its_statistical_error(simulation_directory):
    kappa = 1 + np.sqrt(np.square(SIGNAL.weight).sum()) / SIGNAL.weight.sum()
    nuisance_type, entries = read_nuisance(simulation_directory, "signal_statistics")
    assert nuisance_type == "lnN"
    assert list(entries) == [(channel, "signal") for channel in CHANNELS]
    for entry in entries.values():
        factors = [float(factor) for factor in entry.split("/")]
        assert factors == pytest.approx([1 / kappa, kappa], abs=1e-7)


def test_up_and_down_templates_are_the_varied_histograms(simulation_directory):
    assert read_nuisance(simulation_directory, "two_sided") == (
        "shape",
        {(channel, "background"): "1" for channel in CHANNELS},
    )
    for suffix, events in ("Down", BACKGROUND_DOWN), ("Up", BACKGROUND_UP):
        values = read_template_values(simulation_directory, f"background_two_sided{suffix}")
        assert_allclose(values, fill_reference(events))


def test_one_sided_variation_has_mirrored_down_template(simulation_directory):
    nominal, up = fill_reference(BACKGROUND), fill_reference(BACKGROUND_UP)
    for suffix, expected in ("Down", 2 * nominal - up), ("Up", up):
        values = read_template_values(simulation_directory, f"background_one_sided{suffix}")
        assert_allclose(values, expected)


@pytest.mark.parametrize(
    ("name", "values", "variances"),
    [
        ("data_obs", fill_reference(DATA), fill_reference(DATA)),
        ("background", fill_reference(BACKGROUND), fill_reference(BACKGROUND, 2)),
        # The signal's error is in an lnN nuisance, so autoMCStats must not count it again.
        ("signal", fill_reference(SIGNAL), np.zeros((2, 3))),
    ],
)
def test_root_template_has_edges_values_and_variances(
    simulation_directory, name, values, variances
):
    with uproot.open(simulation_directory / "templates.root") as file:
        for index, channel in enumerate(CHANNELS):
            histogram = file[f"{channel}/{name}"]
            assert histogram.classname == "TH1D"
            assert_array_equal(histogram.axis().edges(), MASS_EDGES)
            assert_allclose(histogram.values(flow=True), [0, *values[index], 0])
            assert_allclose(histogram.variances(flow=True), [0, *variances[index], 0])


def test_sideband_datacard_declares_free_factors_as_rate_params(tmp_path):
    write_workspace_files(make_example_workspace("sidebands"), tmp_path / "out")
    expected = [
        (name, f"{category}_bin{index:03}", "background")
        for index in range(3)
        for name, category in [
            (f"spectrum_{index}", "category0"),
            (f"spectrum_{index}", "category1"),
            ("share_1", "category1"),
        ]
    ]
    assert sorted(Datacard(tmp_path / "out").rate_parameters) == sorted(expected)


def test_correction_that_histfactory_cannot_hold_is_rejected(tmp_path):
    workspace = make_example_workspace("simulation")
    likelihood = replace(workspace.likelihood, corrections={"steep": np.linspace(0, 20, 6)})
    with pytest.raises(ExportError, match="correction 'steep': its slope is 20,"):
        write_workspace_files(replace(workspace, likelihood=likelihood), tmp_path / "out")
    assert not (tmp_path / "out").exists()


SEARCH_OPTIONS = BACKGROUND_OPTIONS | {
    # The tightest category has too few simulated events for one γ in each bin.
    "simulation": {"mode": "simulation", "flat_edges": np.array([0, 0.5, 0.99, 0.9995, 1])},
    # Each signal-like bin in this mass range has a γ besides the corrections.
    "auto": {"mode": "auto", "local_ranges": [(1900, 2100, 0.1)]},
}


@pytest.fixture(scope="module", params=SEARCH_OPTIONS)
def exported_search(request, tmp_path_factory):
    """The result of a search for one signal, its workspace, and the export's directory.

    The data have a small signal and a harder spectrum than the simulation, which pulls the
    nuisances. The signal is wide and the categories are few, so that pyhf's fits are quick.
    """
    rng = np.random.default_rng(20250326)
    data = concatenate_scored_events(
        [generate_background(rng, 55_000, mass_scale=1.02), generate_signal(rng, 30)]
    )
    options = {"flat_edges": np.array([0, 0.5, 0.99, 1])} | SEARCH_OPTIONS[request.param]
    mass_scan = make_mass_scan(rng, data, unblind=True, resolution=250, **options)
    result, (workspace,) = mass_scan.analyze_masses()
    output_directory = tmp_path_factory.mktemp("search") / "out"
    write_workspace_files(workspace, output_directory)
    return result.points[0], workspace, output_directory


@pytest.fixture(scope="module")
def pyhf_problem(exported_search):
    """pyhf's model and data, from the exported file alone."""
    spec = json.loads((exported_search[-1] / "workspace.json").read_text())
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-10))
    model = (pyhf_workspace := pyhf.Workspace(spec)).model()
    return model, pyhf_workspace.data(model)


def name_parameters(likelihood, parameters, strength_name):
    """Return the value of each parameter under its exported name."""
    strength, *nuisances = parameters
    alpha_count = len(likelihood.constrained_names)
    names = [*likelihood.constrained_names, *likelihood.free_names]
    names = ["lumi_" if name == "lumi" else name.replace(" ", "_") for name in names]
    values = [*nuisances[:alpha_count], *np.exp(nuisances[alpha_count:])]
    named = dict(zip(names, values, strict=True))
    # A correction steeper than 1.1 is exported as n parts, whose best fit is α / √n each.
    for name, slopes in likelihood.corrections.items():
        if (count := int(np.ceil((np.abs(slopes).max() / 1.1) ** 2))) > 1:
            alpha = named.pop(prefix := name.replace(" ", "_"))
            named |= {f"{prefix}_part_{index}": alpha / count**0.5 for index in range(count)}
    return named | {strength_name: strength}


def sample_prior_parameters(likelihood, rng):
    """Return parameters that may be far from the fit, with each α drawn from its constraint."""
    widths = [1] * len(likelihood.constrained_names) + [0.3] * len(likelihood.free_names)
    return np.c_[rng.uniform(0, 3, 20), rng.normal(0, widths, (20, len(widths)))]


def sample_fitted_parameters(workspace, rng):
    """Return the fit to the data, and fits to toys, which scatter around it by its errors."""
    likelihood = workspace.likelihood
    fit = likelihood.fit(likelihood.make_experiments(workspace.counts), None)
    toys = likelihood.sample_experiments(fit.expected, 20, rng)
    return np.r_[fit.parameters, likelihood.fit(toys, None, fit.parameters).parameters]


def compute_nll_pair(workspace, pyhf_problem, parameters):
    """Return our −ln L at `parameters`, and pyhf's at the same parameters and γ."""
    likelihood, size = workspace.likelihood, len(parameters)
    means, gammas = np.empty((2, len(workspace.counts)))
    nll = kernels.evaluate_nll(
        likelihood._terms,
        workspace.counts,
        np.zeros(len(likelihood.constrained_names)),
        np.ones(len(gammas)),
        np.ascontiguousarray(parameters),
        np.zeros((kernels.WORK_ROW_COUNT, size)),
        np.zeros((size, size)),
        means,
        gammas,
        np.zeros((0, 0)),
    )
    model, data = pyhf_problem
    values = name_parameters(likelihood, parameters, "mu")
    for channel, bins in model.config.channel_slices.items():
        values[f"staterror_{channel}"] = gammas[bins]
    pyhf_parameters = np.hstack([values[name] for name in model.config.par_order])
    return nll, -model.logpdf(pyhf_parameters, data)[0]


def test_pyhf_reproduces_likelihood_at_random_parameters(exported_search, pyhf_problem, rng):
    _, workspace, _ = exported_search
    near, far = (
        np.array([compute_nll_pair(workspace, pyhf_problem, row) for row in parameters])
        for parameters in (
            sample_fitted_parameters(workspace, rng),
            sample_prior_parameters(workspace.likelihood, rng),
        )
    )
    # The constant is removed at the best fit. The two interpolate differently for |α| < 1.
    near, far = near - near[0], far - near[0]
    assert_allclose(near[:, 1], near[:, 0], atol=0.1)
    assert_allclose(far[:, 1], far[:, 0], rtol=0.001)


def test_pyhf_reproduces_asymptotic_limit(exported_search, pyhf_problem):
    _, workspace, _ = exported_search
    model, data = pyhf_problem
    inference = Inference(workspace.likelihood, workspace.counts, reduce_for_toys=True)
    limit = inference.compute_upper_limit(method="asymptotic")
    with np.errstate(all="ignore"):
        observed_cls = pyhf.infer.hypotest(limit.observed, data, model)
        _, expected_cls = pyhf.infer.hypotest(limit.expected, data, model, return_expected=True)
    # CLs changes by about 5% if the strength changes by 1%.
    assert_allclose([observed_cls, expected_cls], 0.05, rtol=0.03)


def test_datacard_has_the_counts_the_errors_and_the_parameters(exported_search):
    _, workspace, directory = exported_search
    card, likelihood = Datacard(directory), workspace.likelihood
    assert_array_equal(card.get_counts(), workspace.counts)
    errors = likelihood.bin_error * likelihood.background_yields
    assert_allclose(card.compute_background_errors(), errors, rtol=1e-6)
    nuisances = {re.sub(r"_part_\d+$", "", name) for name in card.nuisances}
    assert len(nuisances) == len(likelihood.constrained_names)
    free_names = {name for name, _, _ in card.rate_parameters} - set(card.constraints)
    assert len(free_names) == len(likelihood.free_names)


def test_datacard_is_exact_where_one_nuisance_is_at_one_sigma(exported_search):
    _, workspace, directory = exported_search
    card, likelihood = Datacard(directory), workspace.likelihood
    for unit in np.eye(1 + len(likelihood.constrained_names) + len(likelihood.free_names)):
        for sign in -1, 1:
            parameters = np.r_[2, sign * unit[1:]]
            means = card.compute_means(name_parameters(likelihood, parameters, "r"))
            assert_allclose(means, likelihood.compute_jacobian(parameters)[0], rtol=1e-6)


def test_datacard_reproduces_expected_counts_at_random_parameters(exported_search, rng):
    _, workspace, directory = exported_search
    card, likelihood = Datacard(directory), workspace.likelihood
    for parameters in sample_fitted_parameters(workspace, rng):
        means = card.compute_means(name_parameters(likelihood, parameters, "r"))
        expected = likelihood.compute_jacobian(parameters)[0]
        # Combine interpolates a bin's shape uncertainty exponentially, and HistFactory linearly.
        assert_allclose(means, expected, rtol=0.03)
        assert np.abs((means - expected) / np.sqrt(expected)).max() < 0.15


def test_templates_sum_to_the_reported_yields(exported_search):
    point, _, directory = exported_search
    card = Datacard(directory)
    nominal = dict.fromkeys(card.nuisances, 0) | {name: 1 for name, _, _ in card.rate_parameters}
    background, total = (card.compute_means(nominal | {"r": strength}) for strength in (0, 1))
    assert_allclose(background, np.hstack([c.background for c in point.categories]))
    assert_allclose(total - background, np.hstack([c.signal for c in point.categories]), atol=1e-6)
    # A counting card reads no templates, so the file then holds each category's histograms.
    for index, category in enumerate(point.categories):
        with uproot.open(directory / "templates.root") as file:
            paths = [p for p in file if re.match(rf"category{index}(_bin\d+)?/data_obs;", p)]
            counts, edges = zip(*(file[path].to_numpy() for path in paths), strict=True)
        assert_array_equal(np.hstack(counts), category.observed)
        assert_array_equal(np.unique(np.hstack(edges)), category.edges)
