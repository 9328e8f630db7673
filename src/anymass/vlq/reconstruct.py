"""Converting Delphes files to one table of reconstructed events, with weights and a cut flow."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import uproot

from anymass.arrays import Floats
from anymass.atomic_write import stage_output
from anymass.errors import InputError
from anymass.io.locations import FileLocation, locate_files
from anymass.io.source import translate_read_errors
from anymass.progress import Progress, ignore_progress
from anymass.vlq.benchmark import FB_PER_PB
from anymass.vlq.features import compute_features
from anymass.vlq.objects import read_objects
from anymass.vlq.record import METADATA_KEY, PartRecord
from anymass.vlq.selection import CUT_FLOW_STEPS, apply_preselection

_BEFORE_CUTS = CUT_FLOW_STEPS.index("all")


@dataclass
class _SampleAccumulator:
    """The selected events and the cut flow of all files that share one normalisation."""

    records: list[PartRecord] = field(default_factory=list)
    """Empty for external files, which `anymass vlq simulate` did not write."""
    batches: list[dict[str, Any]] = field(default_factory=list)
    counts: Floats = field(default_factory=lambda: np.zeros(len(CUT_FLOW_STEPS)))
    yields: Floats = field(default_factory=lambda: np.zeros(len(CUT_FLOW_STEPS)))


def reconstruct_events(
    patterns: Sequence[str],
    output_path: Path,
    *,
    fat_jet_collection: str = "FatJet",
    true_mass: float | None = None,
    cross_section: float | None = None,
    progress: Progress = ignore_progress,
) -> dict[str, Any]:
    """Write the events that pass the preselection to `output_path`, and return the provenance.

    Background weights are in fb, and the weights of a signal sum to its efficiency. Files from
    `anymass vlq simulate` record which sample they belong to. External files are treated as one
    sample, with `cross_section` in fb (default 1), and as signal if `true_mass` is given.
    """
    locations = locate_files(patterns)
    samples: dict[str, _SampleAccumulator] = {}
    for location in progress(locations, "Reconstructing", len(locations)):
        _accumulate_file(location, samples, fat_jet_collection)
    _validate_samples(samples, has_overrides=true_mass is not None or cross_section is not None)

    tables, summaries = [], {}
    for name, sample in samples.items():
        weight_factor, constants = _compute_normalisation(sample, true_mass, cross_section)
        for batch in sample.batches:
            row_count = len(batch["event"])
            columns = batch | {"weight": batch["weight"] * weight_factor}
            columns |= {key: np.full(row_count, value) for key, value in constants.items()}
            tables.append(pa.table(columns))
        summaries[name] = _summarise_sample(sample, weight_factor)
    records = [record for sample in samples.values() for record in sample.records]
    provenance = {
        "steps": CUT_FLOW_STEPS,
        "samples": summaries,
        "versions": records[0].versions if records else {},
        "cards": {name: text for record in records for name, text in record.cards.items()},
    }
    table = pa.concat_tables(tables, promote_options="default")
    table = table.replace_schema_metadata({METADATA_KEY: json.dumps(provenance)})
    with stage_output(output_path) as temporary_path:
        pq.write_table(table, temporary_path)
    return provenance


def _accumulate_file(
    location: FileLocation, samples: dict[str, _SampleAccumulator], fat_jet_collection: str
) -> None:
    """Preselect the events of one file, and add them to their sample in `samples`."""
    with (
        translate_read_errors(location),
        uproot.open({location.path: None}, array_cache=None) as file,
    ):
        tree_name = location.table or "Delphes"
        if tree_name not in file:
            raise InputError(f"{location.name} has no tree {tree_name!r}; is it a Delphes file?")
        record = None
        if METADATA_KEY in file:
            record = PartRecord.model_validate_json(str(file[METADATA_KEY]))
        sample_name = record.sample.name if record else "events"
        sample = samples.setdefault(sample_name, _SampleAccumulator())
        first_event_id = record.first_event_id if record else int(sample.counts[_BEFORE_CUTS])
        if record:
            if any(other.first_event_id == first_event_id for other in sample.records):
                raise InputError(
                    f"{location.name} holds the same events as an earlier file (part "
                    f"{record.part} of {sample_name}, seed {record.seed}). List each part once."
                )
            sample.records.append(record)
        for objects in read_objects(
            file[tree_name],
            location.name,
            fat_jet_collection=fat_jet_collection,
            use_btag_bit=record is None,
        ):
            selected = apply_preselection(objects)
            sample.batches.append(
                {"event": first_event_id + selected.row_indices, "weight": selected.weight}
                | compute_features(selected)
            )
            sample.counts += selected.counts
            sample.yields += selected.yields
            first_event_id += len(objects.weight)


def _validate_samples(samples: dict[str, _SampleAccumulator], has_overrides: bool) -> None:
    """Reject combinations of files and options that have no consistent normalisation."""
    generated = [sample.records[0].sample for sample in samples.values() if sample.records]
    if generated and (has_overrides or len(generated) < len(samples)):
        raise InputError(
            "Files from `anymass vlq simulate` record their own mass and cross section. "
            "Reconstruct them apart from other files, and without --true-mass or --cross-section."
        )
    if len(forms := {sample.form for sample in generated if not sample.true_mass}) > 1:
        raise InputError(
            f"The files hold the background as {' and as '.join(sorted(forms))}, which would count "
            "it twice. Reconstruct one form at a time."
        )


def _compute_normalisation(
    sample: _SampleAccumulator, true_mass: float | None, cross_section: float | None
) -> tuple[float, dict[str, float]]:
    """Return the factor for the sample's weights, and the values of its constant columns."""
    if sample.yields[_BEFORE_CUTS] <= 0:
        raise InputError(
            f"The files have {sample.counts[_BEFORE_CUTS]:,.0f} events, whose weights sum to "
            f"{sample.yields[_BEFORE_CUTS]:g}. The sum must be positive; check Event.Weight."
        )
    weight_to_fb = (cross_section or 1) / sample.yields[_BEFORE_CUTS]
    if sample.records:
        weight_to_fb = FB_PER_PB / sample.counts[_BEFORE_CUTS]
        true_mass = sample.records[0].sample.true_mass
        cross_sections = [record.uncut_cross_section or 0 for record in sample.records]
        cross_section = float(np.mean(cross_sections))
    if not true_mass:
        return weight_to_fb, {}
    constants = {"m_true": float(true_mass)}
    if cross_section:
        constants["cross_section"] = cross_section
    return weight_to_fb / (cross_section or 1), constants


def _summarise_sample(sample: _SampleAccumulator, weight_factor: float) -> dict[str, Any]:
    """Return the sample's entry in the provenance: its cut flow and the seeds of its parts."""
    return {
        "events": sample.counts.astype(int).tolist(),
        "yields": (sample.yields * weight_factor).tolist(),
        "parts": [
            {"seed": record.seed, "part": record.part, "tool_seed": record.tool_seed}
            for record in sample.records
        ],
    }
