"""The compiled maximum-likelihood fit of a binned likelihood to each of many experiments.

Each bin's γ is profiled in closed form, and the other parameters are fitted with a damped Newton
method. The parameter vector holds the signal strength, the constrained parameters α, and the
logarithms of the free factors, in that order. `binned.py` defines the likelihood.
"""

from typing import NamedTuple

import numpy as np

from anymass.arrays import Bools, Floats, Ints
from anymass.jit import jit_compile

# Indices in the parameter vector.
STRENGTH_INDEX = 0
FIRST_NUISANCE_INDEX = 1

# Columns of `LikelihoodTerms.effect`.
LOG_SCALE_ODD = 0
LOG_SCALE_EVEN = 1
SHIFT_ODD = 2
SHIFT_EVEN = 3
EFFECT_COLUMN_COUNT = 4

# Rows of the scratch array `work`, which has one column for each parameter.
_GRADIENT = 0  # The gradient of −ln L.
_SMOOTH_ABS = 1  # A(α), the smoothed absolute value of the interpolation.
_SMOOTH_ABS_SLOPE = 2  # dA/dα.
_SIGNAL_GRADIENT = 3  # The gradient of the current bin's signal.
_BACKGROUND_GRADIENT = 4  # The gradient of the current bin's background.
_MODEL_CURVATURE = 5  # The Hessian's diagonal terms from second derivatives of the yields.
_BIN_CURVATURE = 6  # The approximate second derivative of the current bin's yield.
WORK_ROW_COUNT = 7

_MIN_EXPECTED_COUNT = 1e-12
_MIN_CURVATURE_RATIO = 0.02
"""The lower bound on a bin's observed information, relative to its Fisher information."""
_CONVERGENCE_TOLERANCE = 1e-7
"""The fit stops when the squared Newton decrement is below this."""
_MAX_CONVERGED_DECREMENT = 2e-3
"""A fit that stops for another reason has converged if −2 ln L can fall by less than this."""
_MAX_NUISANCE_STEP = 2
_MAX_ITERATIONS = 200


class LikelihoodTerms(NamedTuple):
    """A likelihood as sparse arrays, with one term for each process and bin.

    The terms of bin i start at `first_term[i]`, and the effects on term t at `first_effect[t]`. A
    term's yield is (`nominal` + Σ shift) · exp(Σ log scale). Each row of `effect` holds the odd
    and the even part of the log scale and of the shift, for the parameter whose index is in the
    same row of `parameter`. `gamma_variance` is the variance of each bin's constraint on γ.

    The total background of bin i is multiplied by exp(Σ slope · parameter), over the rows of
    `correction_slope` and `correction_parameter` that start at `first_correction[i]`.
    """

    first_term: Ints
    is_signal: Bools
    nominal: Floats
    first_effect: Ints
    parameter: Ints
    effect: Floats
    gamma_variance: Floats
    first_correction: Ints
    correction_parameter: Ints
    correction_slope: Floats


@jit_compile
def evaluate_nll(
    terms: LikelihoodTerms,
    counts: Floats,
    constraint_centres: Floats,
    gamma_centres: Floats,
    parameters: Floats,
    work: Floats,
    hessian: Floats,
    means: Floats,
    gammas: Floats,
    jacobian: Floats,
) -> float:
    """Return −ln(L / L_saturated) of one experiment at `parameters`, with each γ profiled.

    The outputs are the gradient in `work[_GRADIENT]`, the lower triangle of a positive
    semi-definite approximation to the Hessian in `hessian`, and each bin's expected count and γ in
    `means` and `gammas`. Unless `jacobian` is empty, it receives the gradient of each bin's
    expected count. A bin whose count is NaN is unobserved: it has a mean, and no likelihood term.

    In a bin with count n, signal S = μ s, background b, and a constraint on γ with centre g and
    variance σ², the condition ∂ ln L / ∂γ = 0 is a quadratic in the mean m = S + γ b:

        m² − (S + g b − σ² b²) m − n σ² b² = 0,    γ = g + σ² b (n / m − 1).

    This is the closed form of Barlow–Beeston-lite (Conway, arXiv:1103.0354).
    """
    parameter_count, strength, nll = len(parameters), parameters[STRENGTH_INDEX], 0.0
    gradient = work[_GRADIENT]
    smooth_abs, smooth_abs_slope = work[_SMOOTH_ABS], work[_SMOOTH_ABS_SLOPE]
    signal_gradient, background_gradient = work[_SIGNAL_GRADIENT], work[_BACKGROUND_GRADIENT]
    model_curvature, bin_curvature = work[_MODEL_CURVATURE], work[_BIN_CURVATURE]
    effect = terms.effect
    hessian[:] = 0
    for k in range(parameter_count):
        x = parameters[k]
        if abs(x) < 1:  # The polynomial joins |x| at ±1 with two continuous derivatives.
            smooth_abs[k] = x * x * (15 + x * x * (3 * x * x - 10)) / 8
            smooth_abs_slope[k] = x * (30 + x * x * (18 * x * x - 40)) / 8
        else:
            smooth_abs[k], smooth_abs_slope[k] = abs(x), np.sign(x)
        gradient[k] = model_curvature[k] = 0
    for constraint in range(len(constraint_centres)):
        k = FIRST_NUISANCE_INDEX + constraint
        pull = parameters[k] - constraint_centres[constraint]
        nll += pull**2 / 2
        gradient[k], hessian[k, k] = pull, 1

    for i in range(len(counts)):
        signal = background = 0.0
        for k in range(parameter_count):
            signal_gradient[k] = background_gradient[k] = bin_curvature[k] = 0
        for t in range(terms.first_term[i], terms.first_term[i + 1]):
            shifted, log_scale = terms.nominal[t], 0.0
            for e in range(terms.first_effect[t], terms.first_effect[t + 1]):
                k = terms.parameter[e]
                log_scale += (
                    effect[e, LOG_SCALE_ODD] * parameters[k]
                    + effect[e, LOG_SCALE_EVEN] * smooth_abs[k]
                )
                shifted += (
                    effect[e, SHIFT_ODD] * parameters[k] + effect[e, SHIFT_EVEN] * smooth_abs[k]
                )
            if shifted <= 0:
                continue
            scale, is_signal = np.exp(log_scale) if log_scale else 1.0, terms.is_signal[t]
            if is_signal:
                signal += shifted * scale
            else:
                background += shifted * scale
            for e in range(terms.first_effect[t], terms.first_effect[t + 1]):
                k = terms.parameter[e]
                slope = smooth_abs_slope[k]
                log_slope = effect[e, LOG_SCALE_ODD] + effect[e, LOG_SCALE_EVEN] * slope
                derivative = (
                    shifted * log_slope + effect[e, SHIFT_ODD] + effect[e, SHIFT_EVEN] * slope
                )
                bin_curvature[k] += shifted * scale * log_slope**2 * (strength if is_signal else 1)
                work[_SIGNAL_GRADIENT if is_signal else _BACKGROUND_GRADIENT, k] += (
                    derivative * scale
                )

        first_correction, end_correction = terms.first_correction[i], terms.first_correction[i + 1]
        log_correction = 0.0
        for c in range(first_correction, end_correction):
            log_correction += terms.correction_slope[c] * parameters[terms.correction_parameter[c]]
        correction = np.exp(log_correction) if log_correction else 1.0
        for c in range(first_correction, end_correction):
            background_gradient[terms.correction_parameter[c]] += (
                background * terms.correction_slope[c]
            )
        background *= correction

        count, variance = counts[i], terms.gamma_variance[i]
        gamma, scaled_signal, is_observed = 1.0, strength * signal, not np.isnan(count)
        if variance > 0 and is_observed:
            gamma = gamma_centres[i]
            if background > _MIN_EXPECTED_COUNT:
                # Each branch gives the quadratic's positive root without cancellation.
                yield_variance = variance * background**2
                vertex = (scaled_signal + gamma * background - yield_variance) / 2
                radius = np.sqrt(vertex * vertex + count * yield_variance)
                if vertex > 0:
                    root = vertex + radius
                else:
                    root = count * yield_variance / max(radius - vertex, 1e-300)
                gamma += variance * background * (count / root - 1 if count > 0 else -1)
            gamma = max(gamma, 0)
            nll += (gamma - gamma_centres[i]) ** 2 / (2 * variance)
        mean = max(scaled_signal + gamma * background, _MIN_EXPECTED_COUNT)
        means[i], gammas[i] = mean, gamma
        mean_gradient = signal_gradient  # This row is overwritten in place.
        mean_gradient[STRENGTH_INDEX] = signal
        for k in range(FIRST_NUISANCE_INDEX, parameter_count):
            mean_gradient[k] = (
                strength * signal_gradient[k] + gamma * correction * background_gradient[k]
            )
        if len(jacobian):
            for k in range(parameter_count):
                jacobian[i, k] = mean_gradient[k]
        if not is_observed:
            continue
        nll += mean - count + (count * np.log(count / mean) if count > 0 else 0)
        if scaled_signal < 0 and mean == _MIN_EXPECTED_COUNT:
            continue

        # The first and second derivatives of −ln L in the mean. Profiling γ reduces the second.
        nll_slope = 1 - count / mean
        nll_curvature = max(count / mean, _MIN_CURVATURE_RATIO) / mean
        if end_correction > first_correction:
            # For parameters in an exponent, the exact Hessian is the Fisher information 1 / mean.
            background_fraction = min(gamma * background / mean, 1.0)
            nll_curvature += background_fraction * (1 / mean - nll_curvature)
        nll_curvature /= 1 + nll_curvature * variance * background**2 * (gamma > 0)
        for k in range(parameter_count):
            if mean_gradient[k]:
                gradient[k] += nll_slope * mean_gradient[k]
                model_curvature[k] += nll_slope * correction * bin_curvature[k]
                row_factor = nll_curvature * mean_gradient[k]
                for j in range(np.uint32(k + 1)):
                    hessian[k, j] += row_factor * mean_gradient[j]
    # A factor is exponential in its parameter, so the quadratic approximation fails for steps much
    # larger than 1. This damping limits them.
    for k in range(FIRST_NUISANCE_INDEX, parameter_count):
        hessian[k, k] += max(model_curvature[k], abs(gradient[k]) / 2)
    return nll


@jit_compile
def _solve_newton_step(
    hessian: Floats, gradient: Floats, first_index: int, cholesky: Floats, step: Floats
) -> None:
    """Solve `hessian` · `step` = −`gradient` for the parameters from `first_index` on.

    `cholesky` is a scratch array for the Cholesky factor. A fixed strength gets a step of 0.
    """
    parameter_count = len(gradient)
    step[STRENGTH_INDEX] = 0
    for k in range(first_index, parameter_count):
        step[k] = -gradient[k]
        for j in range(first_index, k + 1):
            remainder = hessian[k, j]
            for m in range(first_index, j):
                remainder -= cholesky[k, m] * cholesky[j, m]
            if j < k:
                cholesky[k, j] = remainder / cholesky[j, j]
                step[k] -= cholesky[k, j] * step[j]
            else:  # The lower bound keeps the pivot positive in an unconstrained direction.
                cholesky[k, k] = np.sqrt(max(remainder, 1e-11 * hessian[k, k], 1e-200))
        step[k] /= cholesky[k, k]
    for k in range(parameter_count - 1, first_index - 1, -1):
        for j in range(k + 1, parameter_count):
            step[k] -= cholesky[j, k] * step[j]
        step[k] /= cholesky[k, k]


@jit_compile
def fit_experiments(
    terms: LikelihoodTerms,
    fit_strength: bool,
    is_bounded: bool,
    counts: Floats,
    constraint_centres: Floats,
    gamma_centres: Floats,
    parameters: Floats,
    nll: Floats,
    means: Floats,
    gammas: Floats,
    converged: Bools,
) -> None:
    """Minimize −ln L for each row of `counts`, with a backtracking line search.

    `parameters` holds the initial values, and is overwritten with the best fit. `nll`, `means`,
    `gammas` and `converged` are outputs. The strength is fixed unless `fit_strength` is true, and
    has the bound μ ≥ 0 if `is_bounded` is true.
    """
    parameter_count = parameters.shape[1]
    work = np.zeros((WORK_ROW_COUNT, parameter_count))
    hessian = np.zeros((parameter_count, parameter_count))
    cholesky = np.zeros((parameter_count, parameter_count))
    step, accepted, gradient = np.zeros(parameter_count), np.zeros(parameter_count), work[_GRADIENT]
    first_index = STRENGTH_INDEX if fit_strength else FIRST_NUISANCE_INDEX
    no_jacobian = np.zeros((0, 0))
    for row in range(len(counts)):
        trial, min_nll, step_size = parameters[row], np.inf, 1.0
        row_counts, row_gamma_centres = counts[row], gamma_centres[row]
        row_constraint_centres = constraint_centres[row]
        accepted[:] = trial
        step[:] = 0
        decrement = np.inf
        for _ in range(_MAX_ITERATIONS):
            for k in range(parameter_count):
                trial[k] = accepted[k] + step_size * step[k]
            trial_nll = evaluate_nll(
                terms,
                row_counts,
                row_constraint_centres,
                row_gamma_centres,
                trial,
                work,
                hessian,
                means[row],
                gammas[row],
                no_jacobian,
            )
            if not trial_nll <= min_nll + 1e-9:  # The negation also rejects NaN.
                step_size = step_size / 3 if step_size > 1e-9 else 0.0
                continue
            min_nll, strength = trial_nll, trial[STRENGTH_INDEX]
            accepted[:] = trial
            if step_size == 0:
                break
            _solve_newton_step(hessian, gradient, first_index, cholesky, step)
            if is_bounded and step[STRENGTH_INDEX] < 0 and strength == 0:
                _solve_newton_step(hessian, gradient, FIRST_NUISANCE_INDEX, cholesky, step)
            decrement, step_size, is_increasing = 0.0, 1.0, False
            for k in range(parameter_count):
                decrement -= gradient[k] * step[k]
            for k in range(FIRST_NUISANCE_INDEX, parameter_count):
                if abs(step[k]) * step_size > _MAX_NUISANCE_STEP:
                    step_size = _MAX_NUISANCE_STEP / abs(step[k])
                # A factor that increases from near 0 changes −ln L very little at first, so a
                # small decrement alone does not imply convergence.
                is_increasing |= step[k] > 0.1
            if decrement < _CONVERGENCE_TOLERANCE and not is_increasing:
                break
            if is_bounded and strength + step_size * step[STRENGTH_INDEX] < 0:
                # Shorten the step so that it ends exactly on the bound μ = 0.
                for k in range(FIRST_NUISANCE_INDEX, parameter_count):
                    step[k] *= strength / -step[STRENGTH_INDEX]
                step[STRENGTH_INDEX], step_size = -strength, 1.0
        trial[:] = accepted
        nll[row], converged[row] = min_nll, decrement < _MAX_CONVERGED_DECREMENT
