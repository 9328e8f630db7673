"""The proposal density of the importance sampler, over matrix elements and their phase space.

The proposal is a mixture of multivariate Student's t distributions. Each component is defined in
the normal scores Φ⁻¹(u) of the hypercube coordinates u of one topology. The density at an event is
the sum over all components, so a peak that one topology undersamples is covered by another. All
matrix elements use the same components, with mixture weights of their own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from anymass.arrays import Floats, Ints
from anymass.vlq.simulation.momenta import ENERGY
from anymass.vlq.simulation.phase_space import map_to_hypercubes, map_to_momenta
from anymass.vlq.simulation.topologies import FIRST_BEAM, Topology

_DEGREES_OF_FREEDOM = 20
_MAX_NORMAL_SCORE = 5.0
"""Beyond this, rounding prevents inverting the mapping. It excludes 6e-7 of each dimension."""
_EVENTS_PER_BLOCK = 2048
"""Small enough for the pair products of a block to stay in the processor's cache."""


@dataclass(frozen=True)
class TopologyCoordinates:
    """The coordinates of events in one topology."""

    augmented_scores: Floats
    """[1 + dimension, event]: a row of ones, followed by the normal scores."""
    jacobian: Floats
    """Converts a density in the scores to one in phase space. 0 outside the topology's range."""

    @property
    def normal_scores(self) -> Floats:
        return self.augmented_scores[1:]

    def compute_pair_products(self, block: slice) -> Floats:
        """Return the products [pair, event] of rows of `augmented_scores`, in `tril` order."""
        scores = self.augmented_scores[:, block]
        products = np.empty((len(scores) * (len(scores) + 1) // 2, scores.shape[1]))
        for k, row in enumerate(scores):
            np.multiply(scores[: k + 1], row, out=products[k * (k + 1) // 2 :][: k + 1])
        return products


def compute_coordinates(
    topologies: Sequence[Topology], momenta: Floats
) -> list[TopologyCoordinates]:
    """Return the coordinates of `momenta` [leg, component, event] in each topology."""
    coordinates = []
    for uniform, volume in map_to_hypercubes(topologies, momenta):
        scores = ndtri(uniform)
        in_range = (np.abs(scores) < _MAX_NORMAL_SCORE).all(axis=0) & (volume > 0)
        scores[:, ~in_range] = 0
        volume *= np.exp(-np.einsum("ij,ij->j", scores, scores) / 2)
        jacobian = np.zeros_like(volume)
        np.divide((2 * np.pi) ** (len(scores) / 2), volume, out=jacobian, where=in_range)
        coordinates.append(TopologyCoordinates(np.r_[np.ones((1, len(volume))), scores], jacobian))
    return coordinates


def split_into_blocks(event_count: int) -> list[slice]:
    starts = range(0, event_count, _EVENTS_PER_BLOCK)
    return [slice(start, start + _EVENTS_PER_BLOCK) for start in starts]


@dataclass(frozen=True)
class MixtureProposal:
    topology_index: Ints
    """[component]: the topology in whose normal scores each component is defined."""
    means: Floats
    """[component, dimension]."""
    covariances: Floats
    """[component, dimension, dimension]: the scale matrices of the t distributions."""
    mixture_weights: Floats
    """[matrix element, component]. They sum to 1."""

    @classmethod
    def make_initial(cls, topologies: Sequence[Topology], element_count: int) -> MixtureProposal:
        """Return a proposal with one standard component per topology, and equal weights."""
        component_count, dimension_count = len(topologies), topologies[0].dimension_count
        return cls(
            np.arange(component_count),
            np.zeros((component_count, dimension_count)),
            np.tile(np.eye(dimension_count), (component_count, 1, 1)),
            np.full((element_count, component_count), 1 / (element_count * component_count)),
        )

    @property
    def dimension_count(self) -> int:
        return self.means.shape[1]

    def draw_momenta(
        self, topologies: Sequence[Topology], trial_count: int, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Return momenta [leg, component, event] and the index of each event's matrix element.

        Trials outside the physical phase space are dropped.
        """
        weights = self.mixture_weights
        counts = rng.multinomial(trial_count, weights.ravel()).reshape(weights.shape).T
        flat_index = np.repeat(np.arange(counts.size), counts.ravel())
        component_index, element_index = np.divmod(flat_index, len(weights))
        scores = rng.normal(size=(trial_count, self.dimension_count))
        chi_squared = rng.chisquare(_DEGREES_OF_FREEDOM, (trial_count, 1))
        scores *= np.sqrt(_DEGREES_OF_FREEDOM / chi_squared)
        views = np.split(scores, np.cumsum(counts.sum(axis=1))[:-1])
        for view, mean, factor in zip(views, self.means, self._cholesky_factors, strict=True):
            view[:] = mean + view @ factor.T
        in_range = (np.abs(scores) < _MAX_NORMAL_SCORE).all(axis=1)
        momentum_batches, element_batches = [], []
        for index in np.unique(self.topology_index):
            in_topology = in_range & (self.topology_index[component_index] == index)
            momenta = map_to_momenta(topologies[index], ndtr(scores[in_topology].T.copy()), rng)
            is_physical = ~np.isnan(momenta[FIRST_BEAM, ENERGY])
            momentum_batches.append(momenta.compress(is_physical, axis=-1))
            element_batches.append(element_index[in_topology][is_physical])
        return np.concatenate(momentum_batches, axis=-1), np.concatenate(element_batches)

    def compute_density(
        self, coordinates: Sequence[TopologyCoordinates], element_index: Ints
    ) -> Floats:
        """Return the density at each event, with respect to dx₁ dx₂ dΦ."""
        density = np.zeros(len(element_index))
        for index, topology_coordinates in enumerate(coordinates):
            for block in split_into_blocks(len(element_index)):
                densities = self.compute_component_densities(
                    index, topology_coordinates.compute_pair_products(block), element_index[block]
                )
                density[block] += densities.sum(axis=0) * topology_coordinates.jacobian[block]
        return density

    def compute_component_densities(
        self, topology_index: int, pair_products: Floats, element_index: Ints
    ) -> Floats:
        """Return the weighted densities [component, event] in one topology's normal scores."""
        in_topology = self.topology_index == topology_index
        coefficients, peak_densities = self._density_parameters
        densities = coefficients[in_topology] @ pair_products
        densities **= -(_DEGREES_OF_FREEDOM + self.dimension_count) / 2
        densities *= peak_densities[in_topology].take(element_index, axis=1)
        return densities

    @cached_property
    def _cholesky_factors(self) -> Floats:
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def _density_parameters(self) -> tuple[Floats, Floats]:
        """The coefficients [component, pair] and weighted peak densities [component, element].

        The coefficients give 1 + d² / ν as a linear function of the pair products, where d is the
        Mahalanobis distance from the component's mean and ν is the number of degrees of freedom.
        """
        nu, dimension_count = _DEGREES_OF_FREEDOM, self.dimension_count
        inverse = np.linalg.inv(self._cholesky_factors)
        whitening = np.concatenate([-inverse @ self.means[..., None], inverse], axis=2)
        quadratic_forms = whitening.transpose(0, 2, 1) @ whitening / nu
        quadratic_forms[:, 0, 0] += 1
        i, j = np.tril_indices(dimension_count + 1)
        log_norm = gammaln((nu + dimension_count) / 2) - gammaln(nu / 2)
        peaks = np.exp(log_norm) * np.linalg.det(inverse) / (nu * np.pi) ** (dimension_count / 2)
        return quadratic_forms[:, i, j] * np.where(i == j, 1, 2), (self.mixture_weights * peaks).T
