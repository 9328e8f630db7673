"""Inconsistencies between samples that would give a plausible but wrong result."""

from collections.abc import Sequence

import numpy as np

from anymass.errors import InputError
from anymass.events.dataset import SampleEvents
from anymass.events.duplicates import compute_event_keys
from anymass.events.inputs import Inputs
from anymass.events.units import compute_magnitude_ranges, find_unit_mismatch

_MAX_SAMPLED_EVENTS = 50_000


def reject_mixed_units(samples: Sequence[SampleEvents], input_names: Sequence[str]) -> None:
    """Reject a file whose inputs are in another unit than those of the largest background file."""
    reference_name, reference = max(
        (
            file
            for sample in samples
            if sample.kind == "background"
            for file in sample.split_by_file()
        ),
        key=lambda file: len(file[1]),
    )
    stride = len(reference) // _MAX_SAMPLED_EVENTS + 1
    ranges = compute_magnitude_ranges(reference.take_rows(slice(None, None, stride)))
    for name, inputs in (file for sample in samples for file in sample.split_by_file()):
        if (mismatch := find_unit_mismatch(ranges, inputs)) is None:
            continue
        index, median = mismatch
        low, high = ranges[index]
        # A heavy signal can be ten times beyond the background, but not hundreds of times its bulk.
        if not 1 / 200 < median / np.sqrt(low * high) < 200:
            raise InputError(
                f"{input_names[index]!r} is typically {median:.4g} in {name}, but {low:.4g} to "
                f"{high:.4g} in {reference_name}. Is one in MeV and the other in GeV? In a config, "
                "a sample's `define` converts it."
            )


def reject_shared_events(samples: Sequence[SampleEvents], has_event_id: bool) -> None:
    """Reject two files, or two samples of one file, that have events in common."""
    sources = [f"{file} ({sample.name!r})" for sample in samples for file in sample.files]
    starts = np.cumsum([0, *(len(sample.files) for sample in samples)])
    source_index = np.concatenate(
        [sample.file_index + start for sample, start in zip(samples, starts, strict=False)]
    )
    inputs = Inputs.from_parts([sample.inputs for sample in samples])
    has_mass = np.isfinite(inputs.mass)
    event_id = np.concatenate([sample.event_id for sample in samples])[has_mass]
    keys = compute_event_keys(inputs.take_rows(has_mass), event_id if has_event_id else None)
    order = np.argsort(keys, kind="stable")
    keys, source_index = keys[order], source_index[has_mass][order]
    is_shared = (keys[1:] == keys[:-1]) & (source_index[1:] != source_index[:-1])
    adjacent_sources = np.c_[source_index[:-1], source_index[1:]][is_shared]
    source_sizes = np.bincount(source_index)
    for pair, count in zip(*np.unique(adjacent_sources, axis=0, return_counts=True), strict=True):
        if count >= max(5, 0.001 * source_sizes[pair].min()):
            first, second = (sources[index] for index in pair)
            raise InputError(
                f"{count:,} events are in both {first} and {second}, and would count twice."
            )
