"""Test inputs that expose errors in an export. They derive from the model, not from user events."""

import numpy as np
from numpy.typing import ArrayLike

from anymass.arrays import Floats, Ids
from anymass.errors import ExportError
from anymass.events.folds import assign_fold
from anymass.events.inputs import Inputs
from anymass.model.conditional_cdf import ConditionalCDF
from anymass.model.forest import Forest
from anymass.model.model import Model

SCORE_TOLERANCE, FLAT_SCORE_TOLERANCE = 1e-5, 1e-4
_RANDOM_EVENT_COUNT = 20_000
_EXTREME_IDS = 0, 2**63 - 1, 2**63, 2**64 - 1
_SPECIAL_VALUES_PER_EVENT = 0.3


def require_agreement(name: str, actual: ArrayLike, expected: Floats, tolerance: float) -> None:
    """Raise `ExportError` if the output `name` differs by more than the absolute `tolerance`."""
    differs = ~np.isclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True)
    if differs.any():
        raise ExportError(
            f"The export failed its self-check, so no file was written: its {name} is "
            f"{np.asarray(actual)[differs][0]:.7g} where the model's is "
            f"{expected[differs][0]:.7g}, and the tolerance is {tolerance:g}."
        )


def make_probe_events(model: Model) -> tuple[Floats, Ids]:
    """Return a float32 matrix as from `Inputs.to_matrix`, and ids from the full 64-bit range.

    The first events are random, with missing and infinite values and out-of-range masses. Each of
    the others reaches one split of one tree of its fold, with a value that equals the threshold,
    is one float32 step to either side of it, or is missing.
    """
    rng, probe_values = np.random.default_rng(0), _collect_probe_values(model)
    random_ids = rng.integers(2**64, size=_RANDOM_EVENT_COUNT, dtype=np.uint64)
    random_ids[: len(_EXTREME_IDS)] = _EXTREME_IDS
    matrices, event_ids = [_make_random_events(model, probe_values, rng)], [random_ids]
    for fold_index, forest in enumerate(model.ensemble.forests):
        matrix = _undo_mass_scaling(model, _make_threshold_inputs(forest, probe_values, rng))
        split_cells = forest.feature.ravel(), np.arange(forest.feature.size)
        threshold = matrix[split_cells]
        with np.errstate(over="ignore"):
            below, above = np.nextafter(threshold, -np.inf), np.nextafter(threshold, np.inf)
        fold_ids = random_ids[assign_fold(random_ids) == fold_index]
        for value in below, threshold, above, np.nan:
            matrix[split_cells] = value
            matrices.append(matrix.copy())
            event_ids.append(rng.choice(fold_ids, forest.feature.size))
    return np.concatenate(matrices, axis=1), np.concatenate(event_ids)


def make_probe_points(cdf: ConditionalCDF) -> tuple[Floats, Floats]:
    """Return masses and logits on each node of the table, in each cell, and beyond each edge."""
    mass, logit = np.meshgrid(_make_axis_points(cdf.mass), _make_axis_points(cdf.logit))
    return mass.ravel(), logit.ravel()


def _make_axis_points(nodes: Floats) -> Floats:
    # Off centre, so that an interpolation with its two weights swapped gives another value.
    interior = nodes[:-1] + 0.3 * np.diff(nodes)
    return np.r_[nodes[0] - abs(nodes[0]) - 1, nodes, interior, nodes[-1] + abs(nodes[-1]) + 1]


def _collect_probe_values(model: Model) -> list[Floats]:
    """Return sorted, typical values of each feature after mass scaling, and then of the mass."""
    ensemble = model.ensemble
    probe_values = []
    for index in range(len(ensemble.scaled)):
        thresholds = [forest.threshold[forest.feature == index] for forest in ensemble.forests]
        knots = ensemble.scaling.knots[index] if ensemble.scaling else [1]
        values = np.concatenate([*thresholds, knots])
        probe_values.append(np.unique(values[np.isfinite(values)]))
    return [*probe_values, model.cdf.mass]


def _sample_inputs(
    probe_values: list[Floats], event_count: int, rng: np.random.Generator
) -> Floats:
    """Return an (input count, event count) matrix of values between each input's `probe_values`."""
    rows = [
        np.interp(rng.uniform(0, len(values) - 1, event_count), range(len(values)), values)
        for values in probe_values
    ]
    return np.array(rows, np.float32)


def _make_random_events(
    model: Model, probe_values: list[Floats], rng: np.random.Generator
) -> Floats:
    matrix = _undo_mass_scaling(model, _sample_inputs(probe_values, _RANDOM_EVENT_COUNT, rng))
    mass_factor = rng.choice([1, 1e-3, 1e3], _RANDOM_EVENT_COUNT, p=[0.9, 0.05, 0.05])
    Inputs.from_matrix(matrix).mass[:] *= mass_factor
    is_special = rng.random(matrix.shape) < _SPECIAL_VALUES_PER_EVENT / len(matrix)
    special_values = [np.nan, np.inf, -np.inf, 0, *model.columns.missing]
    matrix[is_special] = rng.choice(special_values, is_special.sum())
    return matrix


def _make_threshold_inputs(
    forest: Forest, probe_values: list[Floats], rng: np.random.Generator
) -> Floats:
    """Return, for each split of `forest`, inputs that reach it and equal its threshold."""
    input_count, (tree_count, split_count) = len(probe_values), forest.feature.shape
    low: Floats = np.full((input_count, tree_count, split_count), -np.inf, np.float32)
    high, tree_index = -low, np.arange(tree_count)
    for child in range(1, split_count):
        parent, is_left_child = (child - 1) // 2, child % 2
        low[..., child], high[..., child] = low[..., parent], high[..., parent]
        index = forest.feature[:, parent], tree_index, child
        bound, tighten_bound = (high, np.minimum) if is_left_child else (low, np.maximum)
        bound[index] = tighten_bound(bound[index], forest.threshold[:, parent])
    low, high = (bound.reshape(input_count, -1) for bound in (low, high))
    inputs = _sample_inputs(probe_values, forest.feature.size, rng)
    with np.errstate(all="ignore"):
        # The margin absorbs the rounding error of multiplying by the mass. For a lower bound of
        # +inf the sum is NaN, which is the only value that goes right at such a threshold.
        above_low = low + np.minimum(1e-4 * abs(low), (high - low) / 2)
        below_high = high - np.minimum(1e-4 * abs(high) + 1e-30, (high - low) / 2)
    inputs = np.where(inputs <= low, above_low, np.where(inputs >= high, below_high, inputs))
    inputs[forest.feature.ravel(), np.arange(forest.feature.size)] = forest.threshold.ravel()
    return inputs


def _undo_mass_scaling(model: Model, inputs: Floats) -> Floats:
    """Multiply by the mass those rows of `inputs` that the model divides by it."""
    is_scaled = np.r_[model.ensemble.scaled, False][:, None]
    with np.errstate(all="ignore"):
        return inputs * np.where(is_scaled, Inputs.from_matrix(inputs).mass, 1)
