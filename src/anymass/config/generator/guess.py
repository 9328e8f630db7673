"""Inferring a config from event files: first the samples, and then the roles of the columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from anymass.config.generator.columns import (
    MAX_FEATURE_COUNT,
    ColumnRoles,
    find_weights,
    infer_column_roles,
    plan_columns,
    select_weight_columns,
)
from anymass.config.generator.file_names import split_path
from anymass.config.generator.samples import (
    InferredSample,
    infer_samples,
    make_names_unique,
    split_mixed_signal,
)
from anymass.config.generator.tables import convert_columns, inspect_file, sample_rows
from anymass.errors import InputError
from anymass.io.locations import locate_files
from anymass.progress import Progress

_MAX_READ_CANDIDATE_COUNT = 3 * MAX_FEATURE_COUNT // 2
"""Reading thousands of branches is slow. The margin allows for constant and text columns."""


@dataclass(frozen=True)
class ConfigGuess:
    """The inferred samples and column roles of a config.

    `weights` are the candidates for the weight of all samples, best first. `omitted_files` are the
    stems of the files with no events, and `other_tables` the tables that were not chosen.
    """

    samples: list[InferredSample]
    roles: ColumnRoles
    weights: list[str]
    omitted_files: list[str]
    other_tables: list[str]


def guess_config(patterns: Sequence[str], progress: Progress) -> ConfigGuess:
    """Infer a config from the event files that match `patterns`."""
    locations = locate_files(patterns)
    inspected_files = map(inspect_file, progress(locations, "Opening", len(locations)))
    files = {file.table.location: file for file in inspected_files}
    samples = infer_samples(files)
    if all(sample.kind == "data" for sample in samples):
        cause = "all are data" if samples else "all are empty"
        raise InputError(f"None of the files contains simulated events: {cause}.")
    roles, weights = _infer_roles_and_weights(samples)
    samples = [part for sample in samples for part in split_mixed_signal(sample, files, roles.mass)]
    make_names_unique(samples)
    used_locations = {location for sample in samples for location in sample.locations}
    return ConfigGuess(
        samples,
        roles,
        weights,
        [split_path(location.path)[1] for location in files if location not in used_locations],
        list(dict.fromkeys(name for file in files.values() for name in file.other_tables)),
    )


def _infer_roles_and_weights(samples: list[InferredSample]) -> tuple[ColumnRoles, list[str]]:
    """Return the column roles and the common weights. If there is none, set each sample's own."""
    # An undecided sample may be data, so its kinematics are read only if there is nothing else.
    simulated = [sample for sample in samples if sample.decision.is_simulated]
    simulated = simulated or [sample for sample in samples if sample.kind != "data"]
    plan = plan_columns([sample.table.columns for sample in samples], simulated[0].table.columns)
    true_masses = {sample.true_mass for sample in simulated} - {None}
    may_rank_by_correlation = len(true_masses) > 2 or any(isinstance(x, str) for x in true_masses)
    candidate_limits: list[int | None] = [None]
    if len(plan.candidates) > _MAX_READ_CANDIDATE_COUNT and (
        plan.has_named_mass or not may_rank_by_correlation
    ):
        candidate_limits.insert(0, _MAX_READ_CANDIDATE_COUNT)
    for limit in candidate_limits:
        names = [*plan.candidates[:limit], *plan.required]
        batches = [_sample_columns(sample, names) for sample in simulated]
        true_mass = pd.Series(
            np.concatenate(list(map(_get_true_masses, simulated, batches, strict=True)))
        )
        if roles := infer_column_roles(plan, convert_columns(batches), true_mass, limit):
            return roles, _assign_weights(simulated, batches)
    raise InputError(
        "The files must have at least two numeric columns in common: a mass and a feature."
    )


def _sample_columns(sample: InferredSample, names: list[str]) -> pa.Table:
    """Return sampled rows of the columns `names`, and of the weights and true mass of `sample`."""
    true_mass_names = [sample.true_mass] if isinstance(sample.true_mass, str) else []
    all_names = [*names, *select_weight_columns(sample.table.columns), *true_mass_names]
    return sample_rows(sample.table, list(dict.fromkeys(all_names)))


def _get_true_masses(sample: InferredSample, batch: pa.Table) -> np.ndarray:
    if isinstance(sample.true_mass, str):
        return np.asarray(batch[sample.true_mass], float)
    return np.full(len(batch), sample.true_mass, float)


def _assign_weights(samples: list[InferredSample], batches: list[pa.Table]) -> list[str]:
    weights_by_sample = []
    for sample, batch in zip(samples, batches, strict=True):
        names = select_weight_columns(sample.table.columns)
        columns = convert_columns([batch.select([n for n in names if n in batch.column_names])])
        weights_by_sample.append(find_weights(columns))
    common_weights = [
        weight
        for weight in weights_by_sample[0]
        if all(weight in weights for weights in weights_by_sample)
    ]
    if not common_weights:
        for sample, weights in zip(samples, weights_by_sample, strict=True):
            sample.weight = next(iter(weights), None)
    return common_weights
