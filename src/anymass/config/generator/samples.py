"""Inferring the samples of a config: their files, kinds, true masses and label selections."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from anymass.arrays import Floats
from anymass.config.generator.columns import (
    LABEL_PATTERN,
    TRUE_MASS_PATTERN,
    match_names,
    quote_column_name,
)
from anymass.config.generator.file_names import (
    Dataset,
    NamedMass,
    group_files,
    parse_masses,
    split_path,
)
from anymass.config.generator.kinds import ContentEvidence, KindDecision, decide_kinds
from anymass.config.generator.tables import InspectedFile
from anymass.config.schema import UNDECIDED_KIND
from anymass.expressions.definitions import ColumnDefinitions
from anymass.io.locations import FileLocation
from anymass.io.source import EventTable

KINDS = "signal", "background", "data", UNDECIDED_KIND
"""The kinds of sample, in the order of the generated config."""

_SIGNAL_LABELS = ("1", "1.0", "true", "s", "sig", "signal")
# In collision data, a column with one of these names may be a flag, such as a lepton's type.
_AMBIGUOUS_LABEL_PATTERN = r"y|type|class|signal"
# Datasets whose names differ only in a year, a campaign, a dataset id or a lepton channel are
# parts of one signal.
_SIGNAL_PART_REGEX = re.compile(
    r"(?<![a-z\d])((ul)?20[12]\d[a-z]*|ul\d\d[a-z]*|mc\d\d[a-g]|run(ii|3)\w*|\d{6}|ext\d*|"
    r"el?|mu|ee|mumu|emu|electrons?|muons?)(?![a-z\d])|[-_./]",
    re.I,
)
_COMPARED_ROW_COUNT = 5000
_MAX_SAME_SIGNAL_P_VALUE = 1e-6


@dataclass
class InferredSample:
    """One entry of the generated config's `samples`.

    `table` is the first of `locations` that has events. `true_mass` is a value or a column name.
    `true_mass_note` explains why there is none. `weight` is set only if the samples differ in it.
    """

    name: str
    decision: KindDecision
    locations: list[FileLocation]
    table: EventTable
    true_mass: float | str | None = None
    true_mass_note: str | None = None
    selection: str | None = None
    weight: str | None = None

    @property
    def kind(self) -> str:
        return self.decision.kind


def infer_samples(files: Mapping[FileLocation, InspectedFile]) -> list[InferredSample]:
    """Return a sample for each dataset in `files` that has events, ordered by kind and mass."""
    datasets = [
        dataset
        for dataset in group_files(list(files))
        if any(files[location].has_rows for location in dataset.locations)
    ]
    masses = parse_masses([dataset.full_name for dataset in datasets])
    contents = [_merge_contents(dataset, files) for dataset in datasets]
    name_counts = Counter(dataset.names for dataset in datasets)
    samples = []
    for dataset, mass, decision in zip(
        datasets, masses, decide_kinds(datasets, masses, contents), strict=True
    ):
        members = [files[location] for location in dataset.locations]
        table = next(file.table for file in members if file.has_rows)
        # A file in which no event passed a skim still contributes to the sum of weights.
        locations = [
            file.table.location
            for file in members
            if file.has_rows or file.table.columns in ([], table.columns)
        ]
        is_unique = name_counts[dataset.names] == 1
        name = "/".join(reversed(dataset.names)) if is_unique else dataset.full_name
        for sample in _split_by_label(InferredSample(name, decision, locations, table)):
            _assign_true_mass(sample, mass)
            samples.append(sample)
    _separate_signals_of_equal_mass(samples)
    return sorted(samples, key=_get_sort_key)


def split_mixed_signal(
    sample: InferredSample, files: Mapping[FileLocation, InspectedFile], mass: str
) -> list[InferredSample]:
    """Return a sample for each file of a signal whose files differ in the distribution of `mass`.

    Names such as signal_1 and signal_2 may number either the files of one signal or mass points.
    Each file is compared with the first by a two-sample Kolmogorov–Smirnov test.
    """
    tables = [files[location].table for location in sample.locations if files[location].has_rows]
    is_labelled = isinstance(sample.true_mass, str) or sample.selection
    if sample.kind != "signal" or is_labelled or len(tables) < 2:
        return [sample]
    from scipy.stats import ks_2samp

    first_masses, *other_masses = (_read_masses(table, mass) for table in tables)
    if all(
        ks_2samp(first_masses, masses, method="asymp").pvalue > _MAX_SAME_SIGNAL_P_VALUE
        for masses in other_masses
        if min(len(first_masses), len(masses)) > 1
    ):
        return [sample]
    note = "the numbered files differ in mass, so each is a mass point"
    return [
        replace(
            sample,
            name=split_path(table.location.path)[1],
            locations=[table.location],
            table=table,
            true_mass=None,
            true_mass_note=note,
        )
        for table in tables
    ]


def make_names_unique(samples: list[InferredSample]) -> None:
    """Append "+" to the name of each of `samples` until no earlier sample has that name."""
    names: set[str] = set()
    for sample in samples:
        while sample.name in names:
            sample.name += "+"
        names.add(sample.name)


def _get_sort_key(sample: InferredSample) -> tuple[int, float]:
    return KINDS.index(sample.kind), sample.true_mass if isinstance(sample.true_mass, float) else 0


def _merge_contents(
    dataset: Dataset, files: Mapping[FileLocation, InspectedFile]
) -> ContentEvidence:
    contents = [files[location].content for location in dataset.locations]
    return ContentEvidence(
        next(filter(None, (content.simulation_column for content in contents)), None),
        next(filter(None, (content.data_column for content in contents)), None),
        next(filter(None, (content.run_column for content in contents)), None),
    )


def _assign_true_mass(sample: InferredSample, mass: NamedMass) -> None:
    true_mass = next(iter(match_names(TRUE_MASS_PATTERN, sample.table.columns)), mass.value)
    if sample.kind == UNDECIDED_KIND and true_mass:
        sample.true_mass_note = f"{true_mass!r}, if this is signal"
    elif sample.kind == "signal" and mass.is_ambiguous and mass.is_varying:
        sample.true_mass_note = "several masses vary, so each sample is a mass point of its own"
    elif sample.kind == "signal":
        sample.true_mass = true_mass


def _separate_signals_of_equal_mass(samples: list[InferredSample]) -> None:
    """Remove a true mass that different signals share, since it would add them into one."""
    samples_by_mass = defaultdict(list)
    for sample in samples:
        if isinstance(sample.true_mass, float):
            samples_by_mass[sample.true_mass].append(sample)
    for mass, members in samples_by_mass.items():
        if len({_SIGNAL_PART_REGEX.sub("", sample.name) for sample in members}) > 1:
            for sample in members:
                sample.true_mass = None
                sample.true_mass_note = f"set {mass:g} to add up the signals with that mass"


def _split_by_label(sample: InferredSample) -> list[InferredSample]:
    """Split `sample` into signal and background if it has a label column with two values."""
    names = match_names(LABEL_PATTERN, sample.table.columns)
    if sample.kind != UNDECIDED_KIND:
        ambiguous_names = match_names(_AMBIGUOUS_LABEL_PATTERN, names)
        names = [name for name in names if name not in ambiguous_names]
    if sample.decision.has_data_evidence:
        names = []
    for name in names:
        labels = _read_labels(sample.table, name)
        signal_labels = [label for label in labels if str(label).lower() in _SIGNAL_LABELS]
        if len(labels) == 2 and len(signal_labels) == 1:
            return [
                replace(
                    sample,
                    name=f"{sample.name} {kind}",
                    decision=KindDecision(kind, f"its column {name!r}", is_simulated=True),
                    selection=f"{quote_column_name(name)} {operator} {signal_labels[0]!r}",
                )
                for kind, operator in (("signal", "=="), ("background", "!="))
            ]
    return [sample]


def _read_labels(table: EventTable, name: str) -> set[object]:
    """Return the distinct values of the column `name`, stopping once there are more than two."""
    labels: set[object] = set()
    for batch in table.iterate_batches([name]):
        if pa.types.is_nested(batch[name].type) or len(labels) > 2:
            break
        labels.update(batch[name].unique().to_pylist())
    return labels


def _read_masses(table: EventTable, mass: str) -> Floats:
    """Return the finite values of the column or expression `mass` in the first rows of `table`."""
    definitions = ColumnDefinitions(() if mass in table.columns else ((mass, mass),))
    batch = next(
        table.iterate_batches(definitions.get_required_columns([mass]), _COMPARED_ROW_COUNT)
    )
    values = np.asarray(definitions.evaluate_columns(batch, [mass])[mass], float)
    return values[np.isfinite(values)]
