"""A binned likelihood in the form of HistFactory, defined by plain arrays.

The model follows Cranmer, Lewis, Moneta, Shibata and Verkerke, "HistFactory: A tool for creating
statistical models for use with RooFit and RooStats", CERN-OPEN-2012-016.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.likelihood import kernels
from anymass.likelihood.kernels import FIRST_NUISANCE_INDEX, STRENGTH_INDEX

DownUpPair = tuple[Floats, Floats]
"""Values in each bin at −1 and at +1 standard deviation."""

_MIN_INITIAL_LOG_FACTOR = -3
_MIN_SCALE = 0.01


@dataclass(frozen=True, eq=False)
class ProcessTemplate:
    """The expected events of one process in each bin, and their dependence on the nuisances.

    The yield of a bin is

        (yields + Σₖ I(αₖ; shiftsₖ)) · exp(Σₖ I(αₖ; ln scalesₖ)) · Πⱼ fⱼ,

    where αₖ is a constrained nuisance parameter in standard deviations, and the product is over
    the `free_factors` fⱼ whose mask is 1 in that bin. Processes share parameters of equal name.
    I interpolates between 0 and the values d at α = −1 and u at α = +1:

        I(α; d, u) = α (u − d) / 2 + A(α) (u + d) / 2,
        A(α) = α² (15 − 10 α² + 3 α⁴) / 8 for |α| < 1, and |α| otherwise.

    For `shifts` this is the default of pyhf's `histosys` (interpolation code 4p). For `scales` it
    equals the default of pyhf's `normsys` (code 4) at α = 0 and for |α| ≥ 1. Between those, code 4
    is a polynomial in the factor, and this one is a polynomial in its logarithm.
    """

    name: str
    is_signal: bool
    yields: Floats
    scales: Mapping[str, DownUpPair] = field(default_factory=dict)
    shifts: Mapping[str, DownUpPair] = field(default_factory=dict)
    free_factors: Mapping[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Experiments:
    """The counts and the auxiliary measurements of several experiments, one in each row."""

    counts: Floats
    """Shape (experiments, bins)."""
    constraint_centres: Floats
    """The centre of the constraint on each α, with shape (experiments, constrained parameters)."""
    gamma_centres: Floats
    """The centre of the constraint on each γ, with shape (experiments, bins)."""


@dataclass(frozen=True, eq=False)
class FitResult:
    """The maximum-likelihood fit to each of several experiments."""

    nll: Floats
    """The minimum of −ln(L / L_saturated), with shape (experiments,)."""
    parameters: Floats
    """For each experiment: the signal strength, each α, and the logarithm of each free factor."""
    expected: Experiments
    """The Asimov data set (the expected counts and auxiliary measurements) of each best fit."""
    converged: Bools

    @property
    def strength(self) -> Floats:
        """The signal strength μ of each experiment."""
        return self.parameters[:, STRENGTH_INDEX]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Poisson counts of signal and background, with Gaussian constraints on the nuisances.

        L = Πᵢ Poisson(nᵢ | μ sᵢ + γᵢ bᵢ) Normal(gᵢ | γᵢ, σᵢ) · Πₖ Normal(aₖ | αₖ, 1)

    sᵢ and bᵢ are the sums of the signal and the background `processes` in bin i. σᵢ is
    `bin_error`, the relative uncertainty of the bin's total background. gᵢ and aₖ are auxiliary
    measurements, nominally 1 and 0. Each of `corrections` is an α that multiplies bᵢ by
    exp(α · slopeᵢ), and holds the slope of each bin.

    One γ for the total background of each bin is the "lite" form (Conway, arXiv:1103.0354) of the
    method of Barlow and Beeston, Comput. Phys. Commun. 77 (1993) 219.
    """

    processes: Sequence[ProcessTemplate]
    bin_error: Floats
    corrections: Mapping[str, Floats] = field(default_factory=dict)

    @cached_property
    def constrained_names(self) -> list[str]:
        """The names of the constrained parameters α, in the order of the parameter vector."""
        names = (name for process in self.processes for name in (*process.scales, *process.shifts))
        return [*dict.fromkeys(names), *self.corrections]

    @cached_property
    def free_names(self) -> list[str]:
        """The names of the free factors, in the order of the parameter vector."""
        names = (name for process in self.processes for name in process.free_factors)
        return list(dict.fromkeys(names))

    @property
    def has_nuisances(self) -> bool:
        """Whether the likelihood has any parameter other than the signal strength."""
        return bool(self.constrained_names or self.free_names or self.bin_error.any())

    @property
    def signal_yields(self) -> Floats:
        """The nominal signal in each bin, for a strength of 1."""
        return self._sum_yields(is_signal=True)

    @property
    def background_yields(self) -> Floats:
        """The nominal background in each bin."""
        return self._sum_yields(is_signal=False)

    def make_experiments(self, counts: Floats | Ints) -> Experiments:
        """Combine `counts`, of shape (bins,) or (experiments, bins), with nominal constraints."""
        rows = np.array(counts, float, ndmin=2, order="C")
        constraint_centres = np.zeros((len(rows), len(self.constrained_names)))
        return Experiments(rows, constraint_centres, np.ones_like(rows))

    def fit(
        self,
        data: Experiments,
        strength: float | None,
        start: Floats | None = None,
        *,
        is_bounded: bool = True,
    ) -> FitResult:
        """Maximize the likelihood of each experiment in `data`.

        μ is fixed at `strength`, or fitted if `strength` is None: with the bound μ ≥ 0 if
        `is_bounded`. `start` holds initial values, and is broadcast to the shape of
        `FitResult.parameters`. Bins whose count is NaN are predicted, but not fitted.
        """
        first_free = FIRST_NUISANCE_INDEX + len(self.constrained_names)
        parameters = np.empty((len(data.counts), first_free + len(self.free_names)))
        parameters[:] = 0 if start is None else start
        # The gradient in a log factor vanishes as the factor goes to 0, which would stall the fit.
        parameters[:, first_free:] = parameters[:, first_free:].clip(_MIN_INITIAL_LOG_FACTOR)
        if strength is not None:
            parameters[:, STRENGTH_INDEX] = strength
        elif start is None:
            parameters[:, STRENGTH_INDEX] = 1 / self.signal_yields.sum()
        nll, converged = np.empty(len(parameters)), np.empty(len(parameters), bool)
        means, gammas = np.empty((2, *data.counts.shape))
        kernels.fit_experiments(
            self._terms,
            strength is None,
            is_bounded,
            data.counts,
            data.constraint_centres,
            data.gamma_centres,
            parameters,
            nll,
            means,
            gammas,
            converged,
        )
        alphas = np.ascontiguousarray(parameters[:, FIRST_NUISANCE_INDEX:first_free])
        return FitResult(nll, parameters, Experiments(means, alphas, gammas), converged)

    def compute_jacobian(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return each bin's expected count at `parameters` with γ = 1, and its gradient."""
        unobserved = self.make_experiments(np.full(len(self.bin_error), np.nan))
        means, gammas = np.empty((2, len(self.bin_error)))
        jacobian = np.empty((len(means), len(parameters)))
        kernels.evaluate_nll(
            self._terms,
            unobserved.counts[0],
            unobserved.constraint_centres[0],
            unobserved.gamma_centres[0],
            np.ascontiguousarray(parameters),
            np.zeros((kernels.WORK_ROW_COUNT, len(parameters))),
            np.zeros((len(parameters), len(parameters))),
            means,
            gammas,
            jacobian,
        )
        return means, jacobian

    def sample_experiments(
        self, mean: Experiments, toy_count: int, rng: np.random.Generator
    ) -> Experiments:
        """Sample counts and auxiliary measurements around the single experiment `mean`."""
        bin_count, constraint_count = len(self.bin_error), len(self.constrained_names)
        return Experiments(
            rng.poisson(mean.counts, (toy_count, bin_count)).astype(float),
            rng.normal(mean.constraint_centres, 1, (toy_count, constraint_count)),
            rng.normal(mean.gamma_centres, self.bin_error, (toy_count, bin_count)),
        )

    def compute_log_density(self, data: Experiments, mean: Experiments) -> Floats:
        """Return ln L of each experiment in `data`, given the single expected experiment `mean`.

        Terms that do not depend on `mean`, such as −ln n!, are omitted.
        """
        has_error = self.bin_error > 0
        gamma_residuals = (data.gamma_centres - mean.gamma_centres)[:, has_error]
        gamma_pulls = gamma_residuals / self.bin_error[has_error]
        alpha_pulls = data.constraint_centres - mean.constraint_centres
        chi2 = np.square(alpha_pulls).sum(axis=1) + np.square(gamma_pulls).sum(axis=1)
        return data.counts @ np.log(mean.counts[0]) - mean.counts.sum() - chi2 / 2

    def _sum_yields(self, *, is_signal: bool) -> Floats:
        yields = (process.yields for process in self.processes if process.is_signal == is_signal)
        return sum(yields, np.zeros(len(self.bin_error)))

    @cached_property
    def _terms(self) -> kernels.LikelihoodTerms:
        """The sparse form that the kernels read, with one term for each process and bin."""
        names = [*self.constrained_names, *self.free_names]
        parameter_index = {name: index for index, name in enumerate(names, FIRST_NUISANCE_INDEX)}
        yields = np.array([process.yields for process in self.processes], float).T
        effect_lists = [_compute_effects(process) for process in self.processes]
        # The last two axes of `effects` are each process's own parameters, and their effects.
        shape = *yields.shape, max(map(len, effect_lists))
        effects, parameters = np.zeros((*shape, kernels.EFFECT_COLUMN_COUNT)), np.zeros(shape, int)
        for process_index, process_effects in enumerate(effect_lists):
            for slot, (name, effect) in enumerate(process_effects.items()):
                effects[:, process_index, slot] = effect.T
                parameters[:, process_index, slot] = parameter_index[name]
        has_shift = effects[..., [kernels.SHIFT_ODD, kernels.SHIFT_EVEN]].any(axis=(2, 3))
        is_term = (yields != 0) | has_shift
        is_effect = effects[is_term].any(axis=2)
        is_signal = np.array([process.is_signal for process in self.processes])
        slopes = np.reshape(list(self.corrections.values()), (-1, len(yields))).T
        correction_index = np.array([parameter_index[name] for name in self.corrections], int)
        return kernels.LikelihoodTerms(
            first_term=_compute_offsets(is_term),
            is_signal=np.broadcast_to(is_signal, yields.shape)[is_term],
            nominal=yields[is_term],
            first_effect=_compute_offsets(is_effect),
            parameter=parameters[is_term][is_effect],
            effect=effects[is_term][is_effect],
            gamma_variance=np.square(self.bin_error, dtype=float),
            first_correction=_compute_offsets(slopes != 0),
            correction_parameter=correction_index[np.nonzero(slopes)[1]],
            correction_slope=slopes[slopes != 0],
        )


def concatenate_experiments(batches: Sequence[Experiments]) -> Experiments:
    """Stack the rows of `batches`, in order."""
    return Experiments(
        np.concatenate([batch.counts for batch in batches]),
        np.concatenate([batch.constraint_centres for batch in batches]),
        np.concatenate([batch.gamma_centres for batch in batches]),
    )


def decompose_variation(
    nominal: Floats, down: Floats, up: Floats, group: Ints
) -> tuple[DownUpPair, DownUpPair]:
    """Split the varied yields `down` and `up` into the (scales, shifts) of a `ProcessTemplate`.

    Bins with equal `group` share the scale Σ varied / Σ nominal. The shift is
    varied / scale − nominal, so it changes a group's shape and not its total.
    """
    group = np.unique(group, return_inverse=True)[1]
    total = np.bincount(group, nominal)[group]
    scales, shifts = [], []
    for varied in down, up:
        varied_total = np.bincount(group, varied)[group]
        ratio = np.divide(varied_total, total, np.ones(len(varied)), where=total > 0)
        # The logarithm of the scale must be finite. The shift accounts for any larger decrease.
        scales.append(np.maximum(ratio, _MIN_SCALE))
        shifts.append(varied / scales[-1] - nominal)
    return (scales[0], scales[1]), (shifts[0], shifts[1])


def _compute_offsets(mask: Bools) -> Ints:
    """Return where each row's true entries start among those of all rows, and their total."""
    return np.append(0, mask.sum(axis=1).cumsum())


def _compute_effects(process: ProcessTemplate) -> dict[str, Floats]:
    """Return the columns of `LikelihoodTerms.effect` in each bin, by parameter name."""
    names = (*process.scales, *process.shifts, *process.free_factors)
    shape = kernels.EFFECT_COLUMN_COUNT, len(process.yields)
    effects: dict[str, Floats] = {name: np.zeros(shape) for name in names}
    for name, (down, up) in process.scales.items():
        odd, even = _split_odd_even(np.log(down), np.log(up))
        effects[name][kernels.LOG_SCALE_ODD], effects[name][kernels.LOG_SCALE_EVEN] = odd, even
    for name, (down, up) in process.shifts.items():
        odd, even = _split_odd_even(down, up)
        effects[name][kernels.SHIFT_ODD], effects[name][kernels.SHIFT_EVEN] = odd, even
    for name, mask in process.free_factors.items():
        effects[name][kernels.LOG_SCALE_ODD] = mask
    return effects


def _split_odd_even(down: Floats, up: Floats) -> tuple[Floats, Floats]:
    """Return the odd and the even part of a function with values `down` at −1 and `up` at +1."""
    return (up - down) / 2, (up + down) / 2
