"""An adaptive importance sampler over MadGraph's matrix elements.

Events are drawn in proportion to the differential cross section times the bias of the process.
Their weights compensate for the bias.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from anymass.arrays import Floats, Ints
from anymass.vlq import pdg
from anymass.vlq.benchmark import COLLIDER_ENERGY, FB_PER_INVERSE_GEV2
from anymass.vlq.simulation.adaptation import ProposalFitter
from anymass.vlq.simulation.matrix import ALPHA_S, MatrixElement, MatrixElementLibrary
from anymass.vlq.simulation.model import LEPTON_COMBINATION_COUNT
from anymass.vlq.simulation.momenta import ENERGY
from anymass.vlq.simulation.processes import HardProcess
from anymass.vlq.simulation.proposal import MixtureProposal, compute_coordinates
from anymass.vlq.simulation.proton import PartonDensities, compute_strong_coupling
from anymass.vlq.simulation.topologies import INCOMING_LEGS

_ADAPTATION_ROUND_COUNT = 16
_TRIALS_PER_BATCH = 16_384
_SHOWER_COST = 250.0
"""The CPU time to shower one event, in units of the time for one trial."""


@dataclass(frozen=True)
class PartonEvents:
    """Weighted parton-level events. The last axis of each array indexes the event."""

    momenta: Floats
    """[leg, component, event], in GeV."""
    pdg_codes: Ints
    """[leg, event]."""
    colours: Ints
    """Colour and anticolour tags [leg, 2, event]."""
    scale: Floats
    weight: Floats
    """In fb. The mean estimates the cross section, as in MadEvent's files."""
    bias: Floats
    element_index: Ints
    proposal_density: Floats

    def __getitem__(self, indices: Ints) -> PartonEvents:
        return PartonEvents(*(array.take(indices, axis=-1) for array in vars(self).values()))

    @classmethod
    def concatenate_batches(cls, batches: Sequence[PartonEvents]) -> PartonEvents:
        arrays_by_field = zip(*(vars(batch).values() for batch in batches), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in arrays_by_field))

    @property
    def biased_weight(self) -> Floats:
        return self.weight * self.bias


@dataclass(frozen=True)
class SamplerTuning:
    """The result of the adaptation. It affects the sampler's efficiency, not its expectation."""

    proposal: MixtureProposal
    unweighting_threshold: float
    """Events with a biased weight above this are always accepted."""

    def save(self, path: Path) -> None:
        proposal = {
            "topology": self.proposal.topology_index.tolist(),
            "means": self.proposal.means.tolist(),
            "covariances": self.proposal.covariances.tolist(),
            "shares": self.proposal.mixture_weights.tolist(),
        }
        threshold = float(self.unweighting_threshold)
        path.write_bytes(to_json({"proposal": proposal, "ceiling": threshold}))

    @classmethod
    def load(cls, path: Path) -> SamplerTuning:
        stored = json.loads(path.read_bytes())
        proposal = MixtureProposal(
            topology_index=np.array(stored["proposal"]["topology"]),
            means=np.array(stored["proposal"]["means"]),
            covariances=np.array(stored["proposal"]["covariances"]),
            mixture_weights=np.array(stored["proposal"]["shares"]),
        )
        return cls(proposal, unweighting_threshold=stored["ceiling"])


class ImportanceSampler:
    """Generates partially unweighted events of `process`."""

    def __init__(
        self, process: HardProcess, library: MatrixElementLibrary, parton_densities: PartonDensities
    ) -> None:
        self._process, self._library, self._parton_densities = process, library, parton_densities
        self._topologies = process.topologies

    def adapt_proposal(
        self, rng: np.random.Generator, max_round_size: int, event_cost: float = _SHOWER_COST
    ) -> SamplerTuning:
        """Fit the proposal, in rounds that grow to `max_round_size` events within the cuts.

        `event_cost` is the CPU time that each accepted event will cost later, in units of one
        trial. The higher it is, the more completely the events are unweighted.
        """
        fitter = ProposalFitter(self._topologies, len(self._library.elements), rng)
        for size in np.geomspace(max_round_size / 20, max_round_size, _ADAPTATION_ROUND_COUNT):
            events, _ = self._collect_events(fitter.proposal, size, 0, rng)
            target = events.biased_weight * events.proposal_density
            fitter.update_proposal(
                events.momenta, events.element_index, events.biased_weight, target
            )
        events, trial_count = self._collect_events(fitter.proposal, max_round_size, 0, rng)
        threshold = _optimise_threshold(events.biased_weight, trial_count, event_cost)
        return SamplerTuning(fitter.proposal, threshold)

    def generate_events(
        self, tuning: SamplerTuning, event_count: int, rng: np.random.Generator
    ) -> PartonEvents:
        """Return exactly `event_count` events, in random order."""
        events, trial_count = self._collect_events(
            tuning.proposal, event_count, tuning.unweighting_threshold, rng
        )
        accepted_count = len(events.weight)
        events = events[rng.permutation(accepted_count)[:event_count]]
        return replace(
            events,
            momenta=_randomise_orientation(events.momenta, rng),
            pdg_codes=_randomise_lepton_flavours(events.pdg_codes, rng),
            weight=events.weight * accepted_count / trial_count,
        )

    def _collect_events(
        self,
        proposal: MixtureProposal,
        min_count: float,
        threshold: float,
        rng: np.random.Generator,
    ) -> tuple[PartonEvents, int]:
        """Return at least `min_count` events, unweighted up to `threshold`, and the trial count."""
        batches, accepted_count = [], 0
        while accepted_count < min_count:
            events = self._sample_batch(proposal, rng)
            is_accepted = events.biased_weight > threshold * rng.random(len(events.weight))
            events = events[np.flatnonzero(is_accepted)]
            weight = np.maximum(events.weight, threshold / events.bias)
            batches.append(replace(events, weight=weight))
            accepted_count += len(weight)
        return PartonEvents.concatenate_batches(batches), len(batches) * _TRIALS_PER_BATCH

    def _sample_batch(self, proposal: MixtureProposal, rng: np.random.Generator) -> PartonEvents:
        """Return the trials of one batch that pass the cuts, with their importance weights."""
        momenta, element_index = proposal.draw_momenta(self._topologies, _TRIALS_PER_BATCH, rng)
        passes_cuts = self._process.compute_cut_mask(momenta)
        batches = []
        for element in self._library.elements:
            mask = passes_cuts & (element_index == element.index)
            batches.append(self._evaluate_element(element, momenta.compress(mask, axis=-1), rng))
        events = PartonEvents.concatenate_batches(batches)
        coordinates = compute_coordinates(self._topologies, events.momenta)
        density = proposal.compute_density(coordinates, events.element_index)
        # Rounding can move a point just outside its own hypercube, where the density is zero.
        weight = np.divide(events.weight, density, out=np.zeros_like(density), where=density > 0)
        return replace(events, weight=weight, proposal_density=density)

    def _evaluate_element(
        self, element: MatrixElement, momenta: Floats, rng: np.random.Generator
    ) -> PartonEvents:
        """Draw a subprocess and a colour flow for each event, and weight it by dσ / dx₁ dx₂ dΦ."""
        squared_amplitude, flow_weights = self._library.compute_squared_amplitude(element, momenta)
        scale = self._process.compute_scale(momenta)
        x1, x2 = 2 * momenta[INCOMING_LEGS, ENERGY] / COLLIDER_ENERGY
        compute_density = self._parton_densities.compute_density
        luminosities = [
            compute_density(first_code, x1, scale) * compute_density(second_code, x2, scale)
            for first_code, second_code in element.flavours[:, INCOMING_LEGS]
        ]
        coupling_ratio = (compute_strong_coupling(scale) / ALPHA_S) ** self._process.alpha_s_order
        multiplicity = LEPTON_COMBINATION_COUNT * (2 if element.has_mirror_process else 1)
        flux = 2 * x1 * x2 * COLLIDER_ENERGY**2
        partonic_weight = (
            squared_amplitude * coupling_ratio / flux * multiplicity * FB_PER_INVERSE_GEV2
        )
        subprocess_bias = self._process.compute_bias(momenta, element.flavours)
        biased_weights = subprocess_bias * luminosities * partonic_weight
        subprocess_index = _draw_categories(biased_weights.T, rng)
        flow_index = _draw_categories(flow_weights, rng)
        event_count = len(subprocess_index)
        bias = subprocess_bias[subprocess_index, np.arange(event_count)]
        return PartonEvents(
            momenta=momenta,
            pdg_codes=element.flavours[subprocess_index].T,
            colours=element.colour_flows[flow_index].transpose(1, 2, 0),
            scale=scale,
            weight=biased_weights.sum(axis=0) / bias,
            bias=bias,
            element_index=np.full(event_count, element.index),
            proposal_density=np.ones(event_count),
        )


def _optimise_threshold(weight: Floats, trial_count: int, event_cost: float) -> float:
    """Return the unweighting threshold that gives the most effective events per CPU time."""
    thresholds = weight.sum() / trial_count * np.geomspace(0.1, 1000, 80)
    squared_sums = np.array([weight @ np.maximum(weight, value) for value in thresholds])
    acceptance = np.array([np.minimum(weight / value, 1).sum() for value in thresholds])
    acceptance /= trial_count
    return thresholds[np.argmin(squared_sums * (1 + event_cost * acceptance))]


def _draw_categories(weights: Floats, rng: np.random.Generator) -> Ints:
    """Draw a column index for each row of `weights`, with probability proportional to weight."""
    cumulative = np.cumsum(weights, axis=1)
    return (cumulative < rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)


def _randomise_orientation(momenta: Floats, rng: np.random.Generator) -> Floats:
    """Rotate each event about the beam by a random angle, and swap the beams in half of them."""
    event_count = momenta.shape[-1]
    phi, sign = 2 * np.pi * rng.random(event_count), rng.choice([-1, 1], event_count)
    energy, px, py, pz = momenta.transpose(1, 0, 2)
    px, py = px * np.cos(phi) - py * np.sin(phi), px * np.sin(phi) + py * np.cos(phi)
    return np.stack([energy, px, sign * py, sign * pz], axis=1)


def _randomise_lepton_flavours(pdg_codes: Ints, rng: np.random.Generator) -> Ints:
    """Change Z → ee to Z → μμ, and W → μν to W → eν, each with probability 1/2."""
    z_shift, w_shift = (pdg.MUON - pdg.ELECTRON) * rng.integers(2, size=(2, pdg_codes.shape[1]))
    is_from_z = abs(pdg_codes) == pdg.ELECTRON
    is_from_w = np.isin(abs(pdg_codes), (pdg.MUON, pdg.MUON_NEUTRINO))
    return pdg_codes + np.sign(pdg_codes) * (z_shift * is_from_z - w_shift * is_from_w)
