"""Reading an analysis's samples into arrays."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from anymass.arrays import Floats, Ids
from anymass.config.schema import Analysis, ColumnSum, Sample, Shift
from anymass.errors import InputError, format_name_suggestion
from anymass.events.conversion import is_sentinel, to_numbers
from anymass.events.dataset import SampleEvents
from anymass.events.float_range import choose_feature_scales
from anymass.events.inputs import Inputs
from anymass.expressions.definitions import ColumnDefinitions
from anymass.io.locations import FileLocation, locate_files
from anymass.io.selection import find_expressions, iterate_selected_batches
from anymass.io.source import EventTable
from anymass.model.columns import InputColumns
from anymass.progress import Progress, ignore_progress
from anymass.workflows.input_checks import TableIdentity, identify_table, reject_repeated_events
from anymass.workflows.shifts import (
    EventCounts,
    count_events,
    insert_shifted_definitions,
    reject_vanished_events,
)

_SAMPLED_EVENTS_PER_BATCH = 500


class SampleLoader:
    """Reads the samples of `analysis`. Data files are opened only by `load_data`.

    `columns` describes the inputs of a model that is trained on these samples. `load_simulated`
    chooses its scales, unless `fix_scales` has set them.
    """

    def __init__(self, analysis: Analysis, progress: Progress = ignore_progress) -> None:
        self.analysis, self._progress = analysis, progress
        self._get_locations = cache(lambda name: self._locate_files(analysis.samples[name], name))
        self._get_normalisation = cache(self._compute_normalisation)
        self._sample_by_table: dict[tuple[Hashable, str | None], str] = {}
        self._event_counts: dict[str, EventCounts] = {}
        self._simulated_names = [name for name, s in analysis.samples.items() if s.kind != "data"]

        id_columns = analysis.event_id or []
        event_id = "event_id" if len(id_columns) > 1 else next(iter(id_columns), None)
        self._definitions = dict(analysis.define)
        if len(id_columns) > 1:
            arguments = ", ".join(f"`{name}`" for name in id_columns)
            self._definitions["event_id"] = f"event_id({arguments})"
        names = (*analysis.features, analysis.mass, *filter(None, [event_id]))
        missing = () if analysis.missing is None else (analysis.missing,)
        self._evaluated_columns = InputColumns(names, analysis.mass, event_id, missing)
        self._are_scales_fixed = False
        model_texts = [*names, *filter(None, [analysis.preselection])]
        self._definitions |= self._find_expressions(model_texts, self._simulated_names[0])
        self.columns = self._make_model_columns(model_texts)

    def load_simulated(self) -> list[SampleEvents]:
        samples, features = self._load_samples(self._simulated_names)
        if not self._are_scales_fixed:
            self.fix_scales(choose_feature_scales(features, self.columns.features))
            if self.columns.scales:
                self._sample_by_table.clear()
                samples, _ = self._load_samples(self._simulated_names)
        return samples

    def load_data(self) -> list[SampleEvents]:
        names = [name for name in self.analysis.samples if name not in self._simulated_names]
        return self._load_samples(names)[0] if names else []

    def load_shifted(self, name: str, shift: Shift) -> SampleEvents:
        """Return the sample `name` under `shift`.

        It keeps the nominal normalisation, because it represents the same generated events.
        """
        locations = self._locate_files(shift, name) if shift.files else self._get_locations(name)
        reader = self._make_reader(name, shift)
        tables = [
            reader.open_table(replace(location, table=shift.tree or location.table))
            for location in locations
        ]
        if shift.define:
            self._validate_shift_keys(name, shift, reader, tables[0])
        reject_repeated_events(list(map(identify_table, tables)))
        events = self._concatenate_batches(name, tables, [reader.read_batches(t) for t in tables])
        if shift.files or shift.tree:
            if name not in self._event_counts:
                self._load_samples([name])
            reject_vanished_events(self._event_counts[name], events)
        return events

    def fix_scales(self, scales: tuple[float, ...]) -> None:
        """Read all samples with these `InputColumns.scales` from now on."""
        self._evaluated_columns = replace(self._evaluated_columns, scales=scales)
        self.columns, self._are_scales_fixed = replace(self.columns, scales=scales), True

    def _validate_shift_keys(
        self, name: str, shift: Shift, reader: _SampleReader, table: EventTable
    ) -> None:
        """Reject a misspelt key of `shift.define`, and a shift that cannot affect the sample."""
        unused_keys = [key for key in shift.define if key not in reader.definitions]
        valid_names = [*table.columns, *self._definitions, *self.analysis.samples[name].define]
        for key in unused_keys:
            if key not in valid_names and not any(
                key in self._make_reader(other, shift).definitions
                for other in self._simulated_names
            ):
                raise InputError(
                    f"A shift defines {key!r}, which no sample uses, and which is not a column of "
                    f"{table.name}; {format_name_suggestion(key, valid_names)}"
                )
        if len(unused_keys) == len(shift.define):
            raise InputError(
                f"A shift defines {unused_keys[0]!r}, which the sample {name!r} does not use. List "
                "the samples that the uncertainty is for."
            )

    def _locate_files(self, owner: Sample | Shift, name: str) -> list[FileLocation]:
        sources = owner.files[name] if isinstance(owner, Shift) else owner.files
        return locate_files(sources, self.analysis.base_directory, f"the sample {name!r}")

    def _make_model_columns(self, model_texts: list[str]) -> InputColumns:
        analysis, definitions = self.analysis, ColumnDefinitions(tuple(self._definitions.items()))
        carried: dict[str, None] = {}
        for name in self._simulated_names:
            texts = analysis.get_carried_columns(analysis.samples[name])
            carried |= dict.fromkeys(
                self._make_reader(name).definitions.get_required_columns(texts)
            )
        for feature in analysis.features:
            for column in definitions.get_required_columns([feature]):
                if column in analysis.get_all_carried_columns():
                    raise InputError(
                        f"The feature {feature!r} uses {column!r}, a weight or true mass, which "
                        "gives the class away."
                    )
        used_definitions, _ = definitions.select_used(model_texts)
        return replace(
            self._evaluated_columns,
            carried=tuple(carried),
            definitions=used_definitions.definitions,
            preselection=analysis.preselection,
        )

    def _find_expressions(self, texts: Iterable[str], sample_name: str) -> dict[str, str]:
        undefined = [text for text in texts if text not in self._definitions]
        return find_expressions(undefined, self._get_locations(sample_name)[0])

    def _make_reader(self, name: str, shift: Shift | None = None) -> _SampleReader:
        analysis, sample = self.analysis, self.analysis.samples[name]
        weights = [
            *analysis.get_weight_columns(sample),
            *filter(None, [shift.weight if shift else None]),
        ]
        selections = list(filter(None, [sample.selection, analysis.preselection]))
        carried = analysis.get_carried_columns(sample)
        shared = self._definitions | self._find_expressions([*weights, *selections, *carried], name)
        # A sample's own definitions come first, or replace those of the same name.
        nominal = (
            *((key, text) for key, text in sample.define.items() if key not in self._definitions),
            *((key, sample.define.get(key, text)) for key, text in shared.items()),
        )
        names = list(dict.fromkeys([*self._evaluated_columns.names, *weights, *carried]))
        used_names = [*names, *selections]
        definitions = insert_shifted_definitions(nominal, shift.define if shift else {}, used_names)
        used_definitions, _ = ColumnDefinitions(definitions).select_used(used_names)
        return _SampleReader(
            columns=self._evaluated_columns,
            use_mass=analysis.use_mass,
            true_mass=sample.true_mass,
            definitions=used_definitions,
            names=names,
            weights=weights,
            selections=selections,
        )

    def _load_samples(self, names: list[str]) -> tuple[list[SampleEvents], Floats]:
        """Return the samples, and the float64 features of a subsample of their events."""
        readers = {name: self._make_reader(name) for name in names}
        files = [(name, location) for name in names for location in self._get_locations(name)]
        # All files are opened first, so that a missing column in the last one is reported quickly.
        tables = [
            (name, readers[name].open_table(location))
            for name, location in self._progress(files, "Opening", len(files))
        ]
        for name in names:
            identities = [identify_table(table) for owner, table in tables if owner == name]
            for identity in identities:
                self._reject_repeated_table(name, identity)
            reject_repeated_events(identities)
        batches: dict[str, list[list[_Batch]]] = {name: [] for name in names}
        for name, table in self._progress(tables, "Reading", len(tables)):
            batches[name].append(readers[name].read_batches(table))
        features = [b.sampled_features for files in batches.values() for f in files for b in f]
        samples = [
            self._concatenate_batches(name, [t for n, t in tables if n == name], batches.pop(name))
            for name in names
        ]
        self._event_counts |= {sample.name: count_events(sample) for sample in samples}
        return samples, np.concatenate(features, axis=1)

    def _reject_repeated_table(self, name: str, table: TableIdentity) -> None:
        key = table.key, self.analysis.samples[name].selection
        if key in self._sample_by_table:
            owners = " and ".join(map(repr, dict.fromkeys([self._sample_by_table[key], name])))
            raise InputError(f"{table.name} is listed twice, in {owners}.")
        self._sample_by_table[key] = name

    def _concatenate_batches(
        self, name: str, tables: Sequence[EventTable], batches_by_file: list[list[_Batch]]
    ) -> SampleEvents:
        batches = [batch for file_batches in batches_by_file for batch in file_batches]
        row_counts = [sum(len(batch.inputs) for batch in file) for file in batches_by_file]
        return SampleEvents(
            name=name,
            kind=self.analysis.samples[name].kind,
            files=[table.name for table in tables],
            inputs=Inputs.from_parts([batch.inputs for batch in batches]),
            event_id=np.concatenate([batch.event_id for batch in batches]),
            weight=np.concatenate([b.weight for b in batches]) * self._get_normalisation(name),
            true_mass=np.concatenate([batch.true_mass for batch in batches]),
            file_index=np.repeat(np.arange(len(tables), dtype=np.int32), row_counts),
        )

    def _compute_normalisation(self, name: str) -> float:
        """Return cross section × luminosity / sum of weights, or 1 without a cross section."""
        sample, luminosity = self.analysis.samples[name], self.analysis.luminosity
        total = sample.sum_of_weights
        if sample.cross_section is None or luminosity is None or total is None:
            return 1.0
        if isinstance(total, ColumnSum):
            total = self._sum_column(name, total.column, total.tree)
        return sample.cross_section * luminosity / total

    def _sum_column(self, name: str, column: str, tree: str | None) -> float:
        if self.analysis.samples[name].selection and not tree:
            raise InputError(
                f"The sample {name!r} has a selection, so a sum over its files' events is "
                "ambiguous. Give sum_of_weights as a number."
            )
        locations = dict.fromkeys(
            replace(location, table=tree or location.table)
            for location in self._get_locations(name)
        )
        total = sum(
            float(_read_weight(batch, column, table, self.columns.missing).sum())
            for table in (EventTable(location, [column]) for location in locations)
            for batch in iterate_selected_batches(table, ColumnDefinitions(), [column], [])
        )
        if total <= 0:
            raise InputError(
                f"The sum of {column!r} in sample {name!r} is {total:g}, not positive."
            )
        return total


@dataclass(frozen=True, eq=False)
class _Batch:
    inputs: Inputs
    event_id: Ids
    weight: Floats
    true_mass: Floats
    sampled_features: Floats


@dataclass(frozen=True)
class _SampleReader:
    """Evaluates `names` in each file of one sample, for the rows that pass the `selections`."""

    columns: InputColumns
    use_mass: bool
    true_mass: float | str | None
    definitions: ColumnDefinitions
    names: list[str]
    weights: list[str]
    selections: list[str]

    def open_table(self, location: FileLocation) -> EventTable:
        names = [*self.names, *self.selections]
        return EventTable(location, self.definitions.get_required_columns(names))

    def read_batches(self, table: EventTable) -> list[_Batch]:
        """Return at least one batch, which is empty if the table is."""
        selected = iterate_selected_batches(
            table, self.definitions, self.names, self.selections, self.columns.missing
        )
        return [self._make_batch(values, table) for values in selected] or [
            self._make_batch(dict.fromkeys(self.names, np.empty(0)), table)
        ]

    def _make_batch(self, values: dict[str, Any], table: EventTable) -> _Batch:
        inputs, event_id = self.columns.read_inputs(values, self.use_mass, table.name)
        weight = np.ones(len(inputs))
        for name in self.weights:
            weight *= _read_weight(values, name, table, self.columns.missing)
        if isinstance(self.true_mass, str):
            true_mass = _read_finite_column(values, self.true_mass, table, self.columns.missing)
        else:
            true_mass = np.full(len(inputs), self.true_mass, float)
        features = self.columns.sample_features(values, _SAMPLED_EVENTS_PER_BATCH)
        return _Batch(inputs, event_id, weight, true_mass, features)


def _read_weight(
    values: dict[str, Any], name: str, table: EventTable, missing: Sequence[float]
) -> Floats:
    # A weight of 0 excludes an event, and a column of only ±1 holds the signs of NLO events.
    is_sign = -1 in missing and (np.abs(to_numbers(values[name], name)) == 1).all()
    sentinels = [value for value in missing if value != 0 and not (value == -1 and is_sign)]
    return _read_finite_column(values, name, table, sentinels)


def _read_finite_column(
    values: dict[str, Any], name: str, table: EventTable, missing: Sequence[float]
) -> Floats:
    numbers = to_numbers(values[name], name)
    if not np.isfinite(numbers).all():
        raise InputError(f"Column {name!r} of {table.name} has missing or infinite values.")
    for sentinel in missing:
        if is_sentinel(numbers, sentinel).any():
            raise InputError(
                f"Column {name!r} of {table.name} has missing values: it holds {sentinel:g}, which "
                "`missing` names. Exclude those events with a selection."
            )
    return numbers
