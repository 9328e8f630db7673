"""Deciding whether a dataset is signal, background or data, from its names and its contents.

Taking data for simulation would unblind a search, so nothing is simulation by default. Without
evidence, or with conflicting evidence, the kind is left to the user.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from anymass.arrays import Floats
from anymass.config.generator.columns import (
    LUMINOSITY_BLOCK_PATTERN,
    RUN_NUMBER_PATTERN,
    match_names,
    select_weight_columns,
)
from anymass.config.generator.file_names import Dataset, NamedMass, split_path
from anymass.config.schema import UNDECIDED_KIND


def _compile_words(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to match, in any case, where it neither follows nor precedes a letter."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.I)


# These phrases contain the word for a kind, but occur in the names of samples of every kind.
_NEUTRAL_REGEX = re.compile(
    r"open[-_]?data|data[-_]?(sets?|driven|frame)|(signal|sig|background|bkg)[-_]?region", re.I
)
_KIND_WORD_REGEXES = {
    "signal": _compile_words(r"sig|sgn|signals?"),
    "background": _compile_words(r"bkgd?|bg|backgrounds?"),
}
_KIND_DIRECTORY_REGEX = _compile_words(r"(mc|sim)?[-_]?(?P<word>[a-z]+)([-_](mc|sim|samples))?")
_DATA_WORD_REGEX = _compile_words(r"(real)?data([a-z]|muons?|egamma|run)?|collisions?|observed")
_DATA_PERIOD_REGEX = _compile_words(
    r"(?<!\d)(run_?|ul)?20[0-3]\d[a-h]|data\d\d_(\d+(p\d)?[tg]ev|hi)|period_?[a-z]|physics_[a-z]+"
)
_PRIMARY_DATASET_REGEX = _compile_words(
    r"jetht|jetmet|htmht|egamma|muoneg|(single|double)(mu(on)?|electron|photon|eg)(parked)?|"
    r"btag(csv|mu)|zerobias|scouting\w*|parking\w*|charmonium|muonia|displacedjet|"
    r"^(met|muon|tau)(?=\d?$|\d?[-_](run|20))"
)
_RUN_YEAR_REGEX = _compile_words(r"run_?20\d\d")
_SIMULATION_REGEX = _compile_words(
    r"mc(\d\d[a-g])?|sim(ulation|ulated)?|\w*aodsim|run(ii|3)(summer|fall|autumn|winter|spring)\w*|"
    r"tune[a-z]\w*|(pythia|madgraph|mg5|powheg|sherpa|herwig|amcatnlo|delphes)[a-z]*"
)
_NEW_PHYSICS_REGEX = re.compile(
    r"prime|grav|radion|leptoquark|squark|gluino|susy|[qbe]star|wimp|dark|hplus|toaa|2hdm|"
    r"(?<![a-z])(rsg?|[zw]p|vl[qtbl]|lq|dm|hvt|kkg?|hnl|alp|sms|n?mssm|qbh|xyh|bsm)(?![a-z])|"
    r"(?<![a-z])((x|rsg|lq|vlq)to[a-z]|x[-_]?\d{3})",
    re.I,
)
_HIGGS_REGEX = re.compile(
    r"higgs|(?<![a-z])(gluglu_?(to)?h|ggf?_?h|vbf_?h|(tt|[wzv]|wplus|wminus)h(?![a-su-z]))", re.I
)
_HIGGS_MASS = 125
# Drell-Yan, W and diphoton samples are generated in slices of mass, and so have a mass tag.
_MASS_SLICED_REGEX = re.compile(
    r"(?<![a-z])(dy|drell|[wz][-_+]?(to|jets|\dj|ee|mumu|tautau|ll|nunu|[el]nu|munu|taunu|qq|gamma)|"
    r"diphoton|ggjets)",
    re.I,
)
_STANDARD_MODEL_REGEX = re.compile(
    rf"{_MASS_SLICED_REGEX.pattern}|(?<![a-z])(qcd|multijet|ttbar|single_?top|(di|tri)_?boson|"
    r"non[-_]?res|(g|gamma|photon)[-_+]?jet|minbias|jetjet|tzq|t(bar)?w(plus|minus)|"
    r"(gluglu)?(tocontin)?(to)?(tt(tt|[wzg])?|[wz]{2,3}|[wz]{1,2}g|vv)(to|jets|(?![a-z]))|"
    r"(jz\d|st_[st]|wt(?![a-z])|tw(?![a-z])|llll|lllv|llvv|top$))",
    re.I,
)

_SIMULATION_FLAG_PATTERN = r"is_?(mc|sim(ulation|ulated)?)"
_DATA_FLAG_PATTERN = r"is_?(real)?_?data"
_GENERATOR_WEIGHT_PATTERN = (
    r"(.*\.)?((gen(erator)?|mc)_?(event)?_?weights?|weight_?mc(_nosys)?)|event\.weight"
)
_TRUTH_PATTERN = r"ngen(part|jet)|genmet_pt|pileup_ntrueint|particle_size|(.*\.)?mcchannelnumber"
_PLACEHOLDERS = 0, 1, -1, -99, -999, -9999
_MIN_LHC_RUN_NUMBER = 100_000


@dataclass(frozen=True)
class ContentEvidence:
    """The column that shows a file to be simulation, and the one that shows it to be data.

    `run_column` is weaker evidence for data: unweighted events with the run numbers of the LHC.
    """

    simulation_column: str | None = None
    data_column: str | None = None
    run_column: str | None = None


@dataclass(frozen=True)
class KindDecision:
    """A sample's `kind`, and the `reason` for it.

    `is_simulated` is true if all evidence indicates simulation. `has_data_evidence` is true if a
    run period or a column indicates data. The word "data" alone does not count: it is common in
    the names of labelled training sets.
    """

    kind: str
    reason: str
    is_simulated: bool = False
    has_data_evidence: bool = False


def select_evidence_columns(names: Sequence[str]) -> list[str]:
    """Return the columns that `inspect_content` needs. None of them is a kinematic quantity."""
    patterns = (
        *(_SIMULATION_FLAG_PATTERN, _DATA_FLAG_PATTERN, _GENERATOR_WEIGHT_PATTERN),
        *(_TRUTH_PATTERN, RUN_NUMBER_PATTERN, LUMINOSITY_BLOCK_PATTERN),
    )
    return list(dict.fromkeys([*match_names(patterns, names), *select_weight_columns(names)]))


def inspect_content(columns: Mapping[str, Floats]) -> ContentEvidence:
    """Return what the values of the columns from `select_evidence_columns` indicate.

    Ntuples often have the same branches for data and simulation, with placeholders in data. So a
    generator column indicates simulation only by its values.
    """
    simulation_columns: list[str] = []
    data_columns: list[str] = []
    for name in match_names((_SIMULATION_FLAG_PATTERN, _DATA_FLAG_PATTERN), columns):
        is_data = (columns[name] != 0) == bool(match_names(_DATA_FLAG_PATTERN, [name]))
        (data_columns if is_data.any() else simulation_columns).append(name)
    for name in match_names((_GENERATOR_WEIGHT_PATTERN, _TRUTH_PATTERN), columns):
        values = np.unique(columns[name][np.isfinite(columns[name])]).tolist()
        if len(values) > 1 or (values and values[0] not in _PLACEHOLDERS):
            simulation_columns.append(name)
        elif values == [0] and match_names(_GENERATOR_WEIGHT_PATTERN, [name]):
            data_columns.append(name)
    # Simulation may have the numbers of the runs whose conditions it emulates, but it has weights.
    weights = [columns[name] for name in select_weight_columns(list(columns))]
    is_unweighted = not match_names(_GENERATOR_WEIGHT_PATTERN, columns) and all(
        np.isin(weight, _PLACEHOLDERS).all() for weight in weights
    )
    run_columns = [
        name
        for name in match_names(RUN_NUMBER_PATTERN, columns)
        if is_unweighted and not simulation_columns and (columns[name] > _MIN_LHC_RUN_NUMBER).any()
    ]
    if match_names(LUMINOSITY_BLOCK_PATTERN, columns):
        data_columns += run_columns
    return ContentEvidence(
        *(next(iter(names), None) for names in (simulation_columns, data_columns, run_columns))
    )


def decide_kinds(
    datasets: list[Dataset], masses: list[NamedMass], contents: list[ContentEvidence]
) -> list[KindDecision]:
    """Return the kind of each of `datasets`, given the mass in its name and its content."""
    processes = list(map(_identify_process, datasets, masses, strict=True))
    # The Standard Model Higgs boson is the signal of some searches, and a background of others.
    has_other_signal = any(process and process.kind == "signal" for process in processes)
    decisions = []
    for dataset, process, content in zip(datasets, processes, contents, strict=True):
        if process and process.kind == "higgs":
            process = (
                KindDecision("signal", process.reason)
                if not has_other_signal
                else KindDecision(UNDECIDED_KIND, "the Higgs boson may be signal or background")
            )
        decisions.append(_combine_evidence(dataset, process, content))
    return decisions


def _combine_evidence(
    dataset: Dataset, process: KindDecision | None, content: ContentEvidence
) -> KindDecision:
    """Weigh the evidence for data against the evidence for simulation, such as a `process`."""
    texts = [*dataset.names, *dataset.directories]
    period_reason = _search_names([_DATA_PERIOD_REGEX], texts)
    word_reason = _search_names([_DATA_WORD_REGEX, _PRIMARY_DATASET_REGEX, _RUN_YEAR_REGEX], texts)
    data_reason = _describe_column(content.data_column) or period_reason
    has_data_evidence = bool(data_reason)
    # In ttbar_SingleMuon, the second word names a channel if the content is simulation.
    if not (process and content.simulation_column):
        data_reason = data_reason or word_reason
    simulation_reason = _describe_column(content.simulation_column) or _search_names(
        [_SIMULATION_REGEX], texts
    )
    if not simulation_reason and process and process.kind != UNDECIDED_KIND:
        simulation_reason = process.reason
        # A name such as Zmumu may be that of a selection of data.
        data_reason = data_reason or _describe_column(content.run_column)
    if data_reason and simulation_reason:
        conflict = f"{data_reason} suggests data, but {simulation_reason} suggests simulation"
        return KindDecision(UNDECIDED_KIND, conflict, has_data_evidence=has_data_evidence)
    if data_reason:
        return KindDecision("data", data_reason, has_data_evidence=has_data_evidence)
    if process:
        return KindDecision(process.kind, process.reason, bool(simulation_reason))
    if simulation_reason:
        reason = f"{simulation_reason} suggests simulation, but the process is not recognized"
        return KindDecision(UNDECIDED_KIND, reason, is_simulated=True)
    return KindDecision(UNDECIDED_KIND, "neither its name nor its columns indicate a kind")


def _identify_process(dataset: Dataset, mass: NamedMass) -> KindDecision | None:
    """Return the kind that `dataset` has if it is simulation, or the provisional kind "higgs"."""
    directories, _ = split_path(dataset.locations[0].path)
    directory_words = [
        match["word"]
        for name in [*directories[-1:], *reversed(dataset.directories)]
        if (match := _KIND_DIRECTORY_REGEX.fullmatch(name))
    ]
    for text in [*dataset.names, *directory_words]:
        reasons = {
            kind: reason
            for kind, regex in _KIND_WORD_REGEXES.items()
            if (reason := _search_names([regex], [text]))
        }
        if len(reasons) > 1:
            return KindDecision(UNDECIDED_KIND, "its name mentions both signal and background")
        if reasons:
            return KindDecision(*reasons.popitem())
    for name in dataset.names:
        if process := _identify_named_process(name, mass):
            return process
    return KindDecision("signal", "the mass in its name") if mass.is_tagged else None


def _identify_named_process(name: str, mass: NamedMass) -> KindDecision | None:
    new_physics, higgs, standard_model = (
        _search_names([regex], [name])
        for regex in (_NEW_PHYSICS_REGEX, _HIGGS_REGEX, _STANDARD_MODEL_REGEX)
    )
    has_mass = mass.value is not None or mass.is_ambiguous
    # Beside a resonance and its mass, a Standard Model name is the decay, as in RSG_WW_M500.
    if new_physics and (has_mass or not standard_model):
        return KindDecision("signal", new_physics)
    if higgs:
        is_standard_model = not has_mass or (mass.value == _HIGGS_MASS and not mass.is_varying)
        return KindDecision("higgs" if is_standard_model else "signal", higgs)
    if not standard_model:
        return None
    if new_physics or (mass.is_tagged and not _MASS_SLICED_REGEX.search(name)):
        other_reason = new_physics or "the mass in its name"
        conflict = f"{standard_model} suggests background, but {other_reason} suggests signal"
        return KindDecision(UNDECIDED_KIND, conflict)
    return KindDecision("background", standard_model)


def _search_names(regexes: list[re.Pattern[str]], names: Iterable[str]) -> str | None:
    """Return a phrase that quotes the first match of any of `regexes` in `names`, or None."""
    for name in names:
        for regex in regexes:
            if match := regex.search(_NEUTRAL_REGEX.sub("_", name)):
                return f"{match[0]!r} in its path"
    return None


def _describe_column(name: str | None) -> str | None:
    return name and f"its column {name!r}"
