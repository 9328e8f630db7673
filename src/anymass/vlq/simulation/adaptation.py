"""Fitting the proposal to its own weighted events, by expectation-maximisation (EM)."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from anymass.arrays import Floats, Ints
from anymass.events.weights import compute_effective_count
from anymass.vlq.simulation.proposal import (
    MixtureProposal,
    TopologyCoordinates,
    compute_coordinates,
    split_into_blocks,
)
from anymass.vlq.simulation.topologies import Topology

_CLIPPED_WEIGHT_COUNT = 100
"""This many of the largest weights are clipped, or a few events would dominate the fit."""
_EM_STEPS_PER_ROUND = 3
_PRIOR_EVENT_COUNT = 15
"""The strength of the prior that stabilises components and matrix elements with few events."""
_EVENTS_PER_COMPONENT = 400
_UNIFORM_ELEMENT_FRACTION = 0.03
"""The probability that is divided equally between the matrix elements, so that all are sampled."""
_MAX_COMPONENTS = 250
_RETAINED_COMPONENT_FRACTION = 0.9
_TEMPERING_EXPONENT = 0.35
"""Mixture weights are divided by this power of their event count, which oversamples the tails."""
_MIN_DENSITY = 1e-300


class ProposalFitter:
    """Improves `proposal` in rounds. Each round fits the events of all rounds so far."""

    def __init__(
        self, topologies: Sequence[Topology], element_count: int, rng: np.random.Generator
    ) -> None:
        self.proposal = MixtureProposal.make_initial(topologies, element_count)
        self._topologies, self._rng = topologies, rng
        self._rounds: list[tuple[Floats, Ints, Floats, Floats]] = []

    def update_proposal(
        self, momenta: Floats, element_index: Ints, weight: Floats, target: Floats
    ) -> None:
        """Add events that were drawn from the current proposal, and refit it.

        `target` is the unnormalised target density at each event, and `weight` is `target`
        divided by the proposal's density.
        """
        weight = _normalise_weights(weight)
        # Unweighting the low-weight events saves time and loses little information.
        kept = weight > self._rng.random(len(weight))
        self._rounds.append(
            (momenta[..., kept], element_index[kept], np.maximum(weight[kept], 1), target[kept])
        )
        momenta, element_index, weight, target = (
            np.concatenate(arrays, axis=-1) for arrays in zip(*self._rounds, strict=True)
        )
        coordinates = compute_coordinates(self._topologies, momenta)
        # The aim is to avoid large weights, so undersampled regions get extra weight in the fit.
        density = self.proposal.compute_density(coordinates, element_index) + _MIN_DENSITY
        density_ratio = target / density
        self._replace_components(coordinates, weight, _normalise_weights(weight * density_ratio))
        for _ in range(_EM_STEPS_PER_ROUND):
            fit_weight = _normalise_weights(weight * np.sqrt(density_ratio))
            density = self._run_em_step(coordinates, element_index, fit_weight)
            # The geometric mean of the old and new ratios damps oscillations.
            density_ratio = np.sqrt(density_ratio * target / density)

    def _replace_components(
        self, coordinates: list[TopologyCoordinates], weight: Floats, seed_weight: Floats
    ) -> None:
        """Drop the lowest-weight components, and add new ones at events drawn by `seed_weight`."""
        previous = self.proposal
        supported_count = int(weight.sum() / _EVENTS_PER_COMPONENT)
        component_count = min(max(supported_count, 2 * len(coordinates)), _MAX_COMPONENTS)
        retained_count = ceil(
            _RETAINED_COMPONENT_FRACTION * min(component_count - 1, len(previous.means))
        )
        retained = np.argsort(-previous.mixture_weights.sum(axis=0))[:retained_count]
        covariances = [np.cov(item.normal_scores, aweights=weight) for item in coordinates]
        seed_events = self._rng.choice(
            len(seed_weight), component_count - len(retained), p=seed_weight / seed_weight.sum()
        )
        new_topologies, new_means = [], []
        for event in seed_events:
            candidates = [index for index, item in enumerate(coordinates) if item.jacobian[event]]
            topology_index = self._rng.choice(candidates)
            new_topologies.append(topology_index)
            new_means.append(coordinates[topology_index].normal_scores[:, event])
        element_weights = previous.mixture_weights.sum(axis=1, keepdims=True)
        new_weights = np.tile(element_weights / len(retained), len(new_topologies))
        mixture_weights = np.c_[previous.mixture_weights[:, retained], new_weights]
        self.proposal = MixtureProposal(
            np.r_[previous.topology_index[retained], new_topologies],
            np.r_[previous.means[retained], new_means],
            np.r_[previous.covariances[retained], [covariances[k] for k in new_topologies]],
            mixture_weights / mixture_weights.sum(),
        )

    def _run_em_step(
        self, coordinates: list[TopologyCoordinates], element_index: Ints, weight: Floats
    ) -> Floats:
        """Update the proposal once, and return its density at each event before the update."""
        previous = self.proposal
        component_count, augmented_size = len(previous.means), previous.dimension_count + 1
        i, j = np.tril_indices(augmented_size)
        product_sums = np.zeros((component_count, len(i)))
        counts = np.zeros_like(previous.mixture_weights)
        topology_indices = np.unique(previous.topology_index)
        density = np.full(len(weight), _MIN_DENSITY)
        for block in split_into_blocks(len(weight)):
            products = {k: coordinates[k].compute_pair_products(block) for k in topology_indices}
            component_densities = {
                k: previous.compute_component_densities(k, products[k], element_index[block])
                * coordinates[k].jacobian[block]
                for k in topology_indices
            }
            density[block] += sum(array.sum(axis=0) for array in component_densities.values())
            one_hot_element = np.eye(len(counts))[element_index[block]]
            for k, responsibility in component_densities.items():
                responsibility *= weight[block] / density[block]
                product_sums[previous.topology_index == k] += responsibility @ products[k].T
                counts[:, previous.topology_index == k] += (responsibility @ one_hot_element).T
        moments = np.empty((component_count, augmented_size, augmented_size))
        moments[:, i, j] = moments[:, j, i] = product_sums
        # The first augmented score is 1, so the matrix holds the moments of order 0, 1 and 2.
        zeroth, first, second = moments[:, :1, 0], moments[:, 1:, 0], moments[:, 1:, 1:]
        total = zeroth + _PRIOR_EVENT_COUNT
        means = (first + _PRIOR_EVENT_COUNT * previous.means) / total
        prior_second = previous.covariances + _compute_outer_products(previous.means)
        second = second + _PRIOR_EVENT_COUNT * prior_second
        self.proposal = replace(
            previous,
            means=means,
            covariances=second / total[:, None] - _compute_outer_products(means),
            mixture_weights=_compute_mixture_weights(counts),
        )
        return density


def _compute_mixture_weights(counts: Floats) -> Floats:
    """Return regularised mixture weights from weighted event counts [element, component]."""
    element_fractions = counts.sum(axis=1, keepdims=True) / counts.sum()
    component_counts = counts.sum(axis=0) + 1
    conditional = counts + _PRIOR_EVENT_COUNT * component_counts / component_counts.sum()
    conditional /= component_counts**_TEMPERING_EXPONENT
    conditional /= conditional.sum(axis=1, keepdims=True)
    uniform_fraction = _UNIFORM_ELEMENT_FRACTION / len(counts)
    return conditional * ((1 - _UNIFORM_ELEMENT_FRACTION) * element_fractions + uniform_fraction)


def _compute_outer_products(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None]


def _normalise_weights(weight: Floats) -> Floats:
    """Clip the largest weights, and scale all of them to sum to their effective event count."""
    weight = np.minimum(weight, np.sort(weight)[-min(_CLIPPED_WEIGHT_COUNT, len(weight))])
    return weight / weight.sum() * compute_effective_count(weight)
