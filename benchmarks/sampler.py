"""Compare the background sampler with MadEvent in two slices of m_ZWj, with equal cuts and scale.

    python benchmarks/sampler.py

To compare speed, MadEvent generates its default of 10,000 events, and the sampler then runs for the
same CPU time. Both times include compilation and adaptation. MadEvent's task is the easier one,
because its Z and W bosons do not decay.

MadEvent underestimates the cross section at low pT(Z) by more than its error. Above the
preselection's cut on pT(Z), the sampler is therefore compared with a second MadEvent run, which
uses `hard_survey`. Below that cut it is compared with a non-adaptive integration.
"""

import math
import re
import resource
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from checks import Checks
from joblib import Parallel, delayed
from plain_integral import (
    MASS_SLICES,
    Z_PT_CUT,
    CrossSectionEstimate,
    build_integrand,
    integrate_cross_section,
)
from scipy.stats import chi2

from anymass.events.weights import compute_effective_count
from anymass.vlq import pdg
from anymass.vlq.benchmark import FB_PER_PB
from anymass.vlq.simulation import madevent, model
from anymass.vlq.simulation.momenta import compute_pt, compute_rapidity
from anymass.vlq.simulation.processes import BackgroundLegs
from anymass.vlq.simulation.ranges import BREIT_WIGNER_CUTOFF
from anymass.vlq.simulation.sampler import ImportanceSampler
from anymass.vlq.simulation.tools import find_tools

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from background_slice import PARTONIC_ENERGY_SCALE, BackgroundSliceProcess

ROUND_SIZE_PER_SECOND = 600
"""Scales the adaptation with the time budget, of which it then takes about a quarter."""
DECAY_FRACTION = (
    model.compute_leptonic_branching_ratio()
    * (2 / math.pi * math.atan(2 * BREIT_WIGNER_CUTOFF)) ** 2
)
"""The probability that both bosons decay to leptons, with masses inside the sampled range."""
SHAPE_BIN_COUNT = 10
# The columns of an LHE event's header line and particle lines. Momenta are read as E, px, py, pz.
LHE_WEIGHT_COLUMN, LHE_PDG_CODE_COLUMN, LHE_MOMENTUM_COLUMNS = 2, 0, [9, 6, 7, 8]


@dataclass
class GeneratorOutput:
    """The events of one generator. Their mean weight is the cross section in fb."""

    observables: dict
    weight: np.ndarray
    relative_error: float
    """The generator's integration error, which adds to the statistical error of the events."""
    cpu_seconds: float

    @property
    def effective_events_per_second(self):
        return compute_effective_count(self.weight) / self.cpu_seconds

    def compute_cross_section(self, min_z_pt=0, max_z_pt=np.inf):
        z_pt = self.observables["pT(Z)"]
        weight = self.weight * ((z_pt >= min_z_pt) & (z_pt < max_z_pt))
        statistical_error = weight.std() / math.sqrt(len(weight))
        error = math.hypot(statistical_error, self.relative_error * weight.mean())
        return CrossSectionEstimate(weight.mean(), error)

    def select_above_z_pt_cut(self, name):
        """Return the values of the observable `name` and the weights, for pT(Z) ≥ Z_PT_CUT."""
        mask = self.observables["pT(Z)"] >= Z_PT_CUT
        return self.observables[name][mask], self.weight[mask]


def compute_observables(z, first_jet, second_jet):
    is_first_leading = compute_pt(first_jet) > compute_pt(second_jet)
    leading_jet = np.where(is_first_leading, first_jet, second_jet)
    subleading_jet = np.where(is_first_leading, second_jet, first_jet)
    return {
        "pT(Z)": compute_pt(z),
        "leading pT": compute_pt(leading_jet),
        "leading |y|": abs(compute_rapidity(leading_jet)),
        "second |y|": abs(compute_rapidity(subleading_jet)),
    }


def get_cpu_seconds():
    """Return the CPU time of this process and its finished children."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def run_madevent(mass_slice, **overrides):
    settings = {**madevent.JET_CUTS, **PARTONIC_ENERGY_SCALE, "nevents": 10_000, **overrides}
    start = get_cpu_seconds()
    [run] = madevent.generate_events(
        find_tools(), model.BACKGROUND_PROCESS, [settings], mass_slice=mass_slice
    )
    cpu_seconds = get_cpu_seconds() - start
    events = re.findall(r"(?s)<event>\n(.*?)\n[<#]", run.lhe_text)
    weight = np.array([float(event.split()[LHE_WEIGHT_COLUMN]) for event in events]) * FB_PER_PB
    # The last four lines of an event are the two bosons, followed by the two jets.
    particles = np.array(
        [[line.split() for line in event.split("\n")[-4:]] for event in events], float
    )
    z = particles[particles[..., LHE_PDG_CODE_COLUMN] == pdg.Z_BOSON][:, LHE_MOMENTUM_COLUMNS].T
    _, _, *jets = particles[..., LHE_MOMENTUM_COLUMNS].transpose(1, 2, 0)
    relative_error = run.cross_section_error / run.cross_section
    return GeneratorOutput(compute_observables(z, *jets), weight, relative_error, cpu_seconds)


def run_sampler(mass_slice, cpu_budget):
    rng, start = np.random.default_rng(mass_slice), get_cpu_seconds()
    integrand = build_integrand(model.BACKGROUND_PROCESS + model.BACKGROUND_DECAYS)
    sampler = ImportanceSampler(BackgroundSliceProcess(*mass_slice), *integrand)
    tuning = sampler.adapt_proposal(rng, int(ROUND_SIZE_PER_SECOND * cpu_budget), event_cost=10)
    batches, weights = [], []
    while not batches or get_cpu_seconds() - start < cpu_budget:
        events = sampler.generate_events(tuning, 100_000, rng)
        p = events.momenta
        z = p[BackgroundLegs.Z_ANTILEPTON] + p[BackgroundLegs.Z_LEPTON]
        batches.append(compute_observables(z, *p[BackgroundLegs.JETS]))
        weights.append(events.weight / DECAY_FRACTION)
    observables = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return GeneratorOutput(observables, np.concatenate(weights), 0, get_cpu_seconds() - start)


def compute_shape_p_value(values, weight, reference_values, reference_weight):
    """Return the p-value of a χ² test that two weighted samples have the same distribution.

    χ² = Σ (a − b)² / (σ_a² + σ_b²) over the normalised histograms, binned in quantiles of `values`.
    """
    edges = np.quantile(values, np.linspace(0, 1, SHAPE_BIN_COUNT + 1))[1:-1]

    def fill_histogram(values, weight):
        bin_index, weight = np.digitize(values, edges), weight / weight.sum()
        return [np.bincount(bin_index, weight**power, SHAPE_BIN_COUNT) for power in (1, 2)]

    content, variance = fill_histogram(values, weight)
    reference_content, reference_variance = fill_histogram(reference_values, reference_weight)
    statistic = ((content - reference_content) ** 2 / (variance + reference_variance)).sum()
    return chi2.sf(statistic, SHAPE_BIN_COUNT - 1)


def run_speed_comparison(mass_slice):
    """Return the outputs of the sampler and of MadEvent, for equal CPU time."""
    madevent_output = run_madevent(mass_slice, iseed=101)
    return run_sampler(mass_slice, madevent_output.cpu_seconds), madevent_output


def compute_references(mass_slice):
    """Return MadEvent's output with `hard_survey`, and the integral below the cut on pT(Z)."""
    integrand = build_integrand(model.BACKGROUND_PROCESS)
    integral = integrate_cross_section(*integrand, mass_slice, Z_PT_CUT)
    return run_madevent(mass_slice, iseed=102, hard_survey=1), integral


def are_compatible(first, second):
    return abs(first.value - second.value) < 3 * math.hypot(first.error, second.error)


def report_slice(checks, mass_slice, sampler, default_madevent, hard_survey, integral):
    """Print the figures of one slice, and record its requirements in `checks`."""
    print(f"\nm_ZWj in {mass_slice} GeV: σ in fb in total, above and below pT(Z) = {Z_PT_CUT} GeV")
    outputs = {"sampler": sampler, "MadEvent": default_madevent, "hard survey": hard_survey}
    for name, output in outputs.items():
        print(
            f"  {name:12}",
            output.compute_cross_section(),
            output.compute_cross_section(min_z_pt=Z_PT_CUT),
            output.compute_cross_section(max_z_pt=Z_PT_CUT),
            f"{compute_effective_count(output.weight):9,.0f} effective events",
            f"in {output.cpu_seconds:.0f} s",
        )
    print(f"  {'plain':56}", integral)
    above_cut = [output.compute_cross_section(Z_PT_CUT) for output in (sampler, hard_survey)]
    checks.require_condition(are_compatible(*above_cut), f"σ in {mass_slice}")
    below_cut = sampler.compute_cross_section(max_z_pt=Z_PT_CUT)
    checks.require_condition(are_compatible(below_cut, integral), f"σ at low pT(Z) in {mass_slice}")
    for name in sampler.observables:
        p_value = compute_shape_p_value(
            *sampler.select_above_z_pt_cut(name), *hard_survey.select_above_z_pt_cut(name)
        )
        print(f"  {name}: p = {p_value:.3f}")
        checks.require_condition(p_value > 0.0027, f"{name} in {mass_slice}")
    rate, madevent_rate = (
        output.effective_events_per_second for output in (sampler, default_madevent)
    )
    print(f"  {rate:.0f} against {madevent_rate:.0f} per second: {rate / madevent_rate:.0f} times")
    checks.require_condition(rate >= 100 * madevent_rate, f"speed in {mass_slice}")


def main():
    functions = compute_references, run_speed_comparison
    jobs = [(function, mass_slice) for mass_slice in MASS_SLICES for function in functions]
    outputs = Parallel(2)(delayed(function)(mass_slice) for function, mass_slice in jobs)
    results = dict(zip(jobs, outputs, strict=True))
    with Checks() as checks:
        for mass_slice in MASS_SLICES:
            comparison = results[run_speed_comparison, mass_slice]
            report_slice(checks, mass_slice, *comparison, *results[compute_references, mass_slice])


if __name__ == "__main__":
    main()
