"""Measurements of the search's bias, sensitivity and calibration on the Gaussian toy."""

from dataclasses import replace

import gaussian_toy as toy
import numpy as np

from anymass.inference.mass_scan import MassScan
from anymass.likelihood.samples import (
    SimulatedSample,
    concatenate_scored_events,
    make_scored_events,
)
from anymass.progress import ignore_progress
from anymass.workflows.model_training import load_training_data
from anymass.workflows.sample_scoring import make_mass_scan
from anymass.workflows.samples import SampleLoader

TESTED_MASSES = range(1500, 3001, 250)
INJECTED_OVER_LIMIT = 2
"""The injected strength, in units of the expected limit."""


def score_events(model, events, weight=1.0):
    mass = events.m.to_numpy("f4")
    return make_scored_events(mass, model.flat_score(events), np.broadcast_to(weight, len(mass)))


class TrainedSimulation:
    """A simulation of the toy, and the model that is trained on it with the analysis `settings`."""

    def __init__(self, seed, is_mass_dependent, simulated_count=200_000, **settings):
        self.toy = toy.GaussianToy(is_mass_dependent)
        self.rng = np.random.default_rng([2027, seed, is_mass_dependent])
        samples = self.toy.make_samples(self.rng, simulated_count, 1)
        training = load_training_data(SampleLoader(toy.make_analysis(samples, **settings)))
        self.model = training.train_model(ignore_progress)
        self.closes = all(t.verdict == "passed" for t in training.run_closure_test(self.model))
        self._scan = make_mass_scan(training, self.model, unblind=False)

    def make_scan(self, data_count, data=None):
        nominal = self._scan.backgrounds[0].nominal
        nominal = replace(nominal, weight=nominal.weight * data_count)
        return MassScan(
            self._scan.signals,
            [SimulatedSample("background", nominal)],
            data,
            local_ranges=self.model.cdf.local_ranges,
            unblind=data is not None,
        )

    def measure_asimov(self, data_counts, masses=TESTED_MASSES, log2_count=22):
        """Yield the bias, the recovered fraction of a signal, and the expected limit."""
        binning, events = self._scan.binning, self.toy.make_quadrature(log2_count, self.rng)
        mass, z, flat_score = events.m.to_numpy(), events.z, self.model.flat_score(events)
        shapes = {
            name: np.histogram2d(
                flat_score,
                mass,
                [binning.flat_edges, binning.mass_edges],
                weights=events.w * toy.compute_density_ratio(name, mass, z),
            )[0].ravel()
            for name in toy.MISMODELLINGS
        }
        for data_count in data_counts:
            scan = self.make_scan(data_count)
            for true_mass in masses:
                signal = self.toy.generate_signal(50_000, true_mass, self.rng)
                signal = score_events(self.model, signal, toy.SIGNAL_YIELD / len(signal))
                inference = scan.make_inference(scan.grid.get_signal(true_mass))
                likelihood, limit = inference.likelihood, inference.compute_upper_limit().expected
                error = inference.compute_strength_error()
                strength = INJECTED_OVER_LIMIT * limit
                injected = strength * binning.fill_cells(signal).ravel()
                for name, shape in shapes.items():
                    data = likelihood.make_experiments(data_count * shape)
                    start = likelihood.fit(data, 0.0).parameters
                    spurious = likelihood.fit(data, None, start, is_bounded=False).strength[0]
                    data = likelihood.make_experiments(data_count * shape + injected)
                    yield {
                        "data_count": data_count,
                        "mass": true_mass,
                        "mismodelling": name,
                        "limit": limit,
                        "limit_ratio": limit / toy.compute_ideal_limit(true_mass, data_count),
                        "bias": spurious / error,
                        "recovered": likelihood.fit(data, None, start).strength[0] / strength,
                    }

    def run_experiment(self, data_count, mismodelling):
        """Return the result of a search without signal, and of two limits with one injected."""
        events = self.toy.generate_background(data_count, self.rng, mismodelling)
        data = score_events(self.model, events)
        result, _ = self.make_scan(data_count, data).analyze_masses()
        verdicts = [check.verdict for check in (*result.checks, result.goodness_of_fit)]
        is_converged = all(point.converged for point in result.points)
        covered = []
        for true_mass in self.rng.choice(TESTED_MASSES, 2, replace=False).tolist():
            strength = INJECTED_OVER_LIMIT * toy.compute_ideal_limit(true_mass, data_count)
            count = self.rng.poisson(strength * toy.SIGNAL_YIELD)
            signal = self.toy.generate_signal(max(count, 1), true_mass, self.rng)
            injected = concatenate_scored_events([data, score_events(self.model, signal)])
            scan = self.make_scan(data_count, injected)
            limit = scan.make_inference(scan.grid.get_signal(true_mass)).compute_upper_limit()
            covered.append(bool(limit.observed >= strength))
        return {
            "data_count": data_count,
            "mismodelling": mismodelling,
            "passed": self.closes and is_converged and "failed" not in verdicts,
            "fit_p_value": result.goodness_of_fit.p_value,
            "global_p_value": result.global_p_value,
            "scan_p_value": result.scan.excess.global_p_value,
            "covered": np.mean(covered),
        }
