"""Inferring the role of each column from its name and a sample of its values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anymass.events.units import SENTINEL_VALUES
from anymass.expressions.syntax import is_name
from anymass.expressions.values import ExpressionValue

# Each pattern must match an entire column name. In a tuple, earlier patterns have priority.
LABEL_PATTERN = r"label|y|is_?sig(nal)?|signal|class|target|type"
TRUE_MASS_PATTERN = (
    r"(m|mass)_?(true|truth|gen|point|hyp\w*)|(true|truth|gen|signal|sig|res)_?m(ass)?(_?point)?"
)
MAX_FEATURE_COUNT = 60
# In Delphes and PHYSLITE files, the nominal weight is the first item of a list.
_LIST_WEIGHT_PATTERN = r"event\.weight|(.*\.)?mc_?event_?weights"
_WEIGHT_PATTERNS = (
    r"(total|tot|full|final)_?weight",
    r"weight",
    r"(evt|event)_?(weight|wgt)",
    r"(gen|mc)_?weight|weight_?mc(_nosys)?",
    r"generator_weight",
    _LIST_WEIGHT_PATTERN,
    r"w|wgt",
)
_EVENT_NUMBER_PATTERNS = (r"event(_?(id|number|num|no|nr))?", r"evt(_?(id|number|num))?")
RUN_NUMBER_PATTERN, LUMINOSITY_BLOCK_PATTERN = r"run(_?number)?", r"lumi(nosity)?_?block"
_RESONANCE_MASS_PATTERNS = (
    r"m_?rec\w*|m(ass)?_?inv\w*|inv_?mass|mass|m",
    r"m(ass)?_?(jj|ll|gg|yy|4l|llll|vv|hh|tt|bb|ee|mumu)|di(jet|lepton|muon|photon)_?m(ass)?",
)
_MASS_PATTERNS = (*_RESONANCE_MASS_PATTERNS, r".*mass.*", r"m_\w+|mt")
# The keys are the reasons that the generated config gives for not using a column as a feature.
_EXCLUSION_PATTERNS = {
    "a weight": r".*(weight|wgt).*|w|(.*_)?sf(_.*)?|.*scale_?factor.*|cross_?section|xsec",
    "a label": LABEL_PATTERN + r"|kaggle.*|sample.*|process.*|dsid|.*channel_?number|"
    r"is_?(mc|(real)?_?data|sim\w*)",
    "generator truth": r"(gen|lhe|htxs|mc|particle[._]|pileup_|.*truth|.*genjet|true|born|"
    r"hardscatter).*|.*[_.](true\w*|gen\w*|mc\w*|(parton|hadron)_?flavou?r|flavor\w*)|"
    + TRUE_MASS_PATTERN,
    "bookkeeping": r"run|.*run_?number|lumi.*|lb_?number|(hlt|l1|flag)_.*|unnamed.*|column0+|"
    r"_*index.*|.*\.f(bits|uniqueid)|event_size|event\..*|eventinfo.*|.*aux\.|"
    r".*\.m_pers(key|index)|.*auxdyn\..*links?|" + "|".join(_EVENT_NUMBER_PATTERNS),
}
# A table with too many columns keeps these first: the main objects, and then other kinematics.
_KINEMATIC_PATTERNS = (
    r"(analysis)?(large_?r|fat)?(jet|muon|electron|lep(ton)?|photon|tau(jet)?)s?(auxdyn)?"
    r"[_.](pt|eta|m|mass)|n(jet|fatjet|muon|electron|photon|tau)|met_(pt|et)|missinget\.met",
    r"(.*[_.])?(pt|eta|mass)(_?\d)?",
)
_JET_COLUMN_SETS = (
    ("Jet_pt", "Jet_eta", "Jet_phi", "Jet_mass"),  # NanoAOD
    ("Jet.PT", "Jet.Eta", "Jet.Phi", "Jet.Mass"),  # Delphes
    ("Jet.pt", "Jet.eta", "Jet.phi", "Jet.mass"),  # Awkward records
    ("jet_pt", "jet_eta", "jet_phi", "jet_m"),  # ATLAS ntuples
    tuple(f"AnalysisJetsAuxDyn.{name}" for name in ("pt", "eta", "phi", "m")),  # PHYSLITE
)
_MIN_KINEMATIC_COUNT = 10
"""With this many kinematic columns, a table with too many columns keeps no others."""
_MAX_ALTERNATIVE_MASS_COUNT = 4
_MAX_SENTINEL_VALUE = -99
"""Values above this, such as -1, can be physical, so they are not assumed to be sentinels."""


@dataclass(frozen=True)
class ColumnPlan:
    """What the names of the columns indicate, before any value is read.

    `candidates` may be the mass or a feature, and are in order of priority. `required` are the
    columns for the event id and the dijet mass. `names` has all columns in the file's order.
    """

    names: list[str]
    candidates: list[str]
    required: list[str]
    jet_columns: tuple[str, ...]
    has_named_mass: bool
    excluded_by_reason: dict[str, list[str]]


@dataclass(frozen=True)
class ColumnRoles:
    """The inferred values of the config keys of the same names.

    `alternative_masses` are the next best candidates for `mass`. `excluded_by_reason` maps each
    reason for not using a column as a feature to the names of those columns. `is_mass_arbitrary`
    is true if neither a name nor a correlation indicates the mass.
    """

    mass: str
    is_mass_arbitrary: bool
    alternative_masses: list[str]
    features: list[str]
    event_id: list[str]
    missing: float | None
    excluded_by_reason: dict[str, list[str]]


def match_names(patterns: str | Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the `names` that fully match any of `patterns`, ignoring case, in pattern order."""
    patterns, names = [patterns] if isinstance(patterns, str) else patterns, list(names)
    regexes = [re.compile(pattern, re.I) for pattern in patterns]
    matches = (name for regex in regexes for name in filter(regex.fullmatch, names))
    return list(dict.fromkeys(matches))


def quote_column_name(name: str) -> str:
    """Return `name` as it must be written in an expression: in backticks unless an identifier."""
    return name if is_name(name) else f"`{name}`"


def plan_columns(names_by_sample: Sequence[Sequence[str]], names: list[str]) -> ColumnPlan:
    """Classify one simulated sample's column `names`. A feature must exist in every sample."""
    common_names = set(names).intersection(*names_by_sample)
    excluded_by_reason = {
        reason: match_names(pattern, names) for reason, pattern in _EXCLUSION_PATTERNS.items()
    } | {
        "a collection": _find_collections(names),
        "absent from some samples": [name for name in names if name not in common_names],
    }
    excluded_names: set[str] = set()
    for reason, matches in excluded_by_reason.items():
        excluded_by_reason[reason] = [name for name in matches if name not in excluded_names]
        excluded_names.update(matches)
    candidates = [name for name in names if name not in excluded_names]
    jet_columns = next(filter(common_names.issuperset, _JET_COLUMN_SETS), ())
    has_named_mass = bool(jet_columns or match_names(_RESONANCE_MASS_PATTERNS, candidates))
    preferred_names = match_names(
        (*_RESONANCE_MASS_PATTERNS, *_KINEMATIC_PATTERNS, *_MASS_PATTERNS), candidates
    )
    other_names = [name for name in candidates if name not in preferred_names]
    has_kinematics = len(match_names(_KINEMATIC_PATTERNS, candidates)) >= _MIN_KINEMATIC_COUNT
    if len(candidates) > MAX_FEATURE_COUNT and has_named_mass and has_kinematics:
        excluded_by_reason["too many"], other_names = other_names, []
    id_patterns = (*_EVENT_NUMBER_PATTERNS, RUN_NUMBER_PATTERN, LUMINOSITY_BLOCK_PATTERN)
    id_names = match_names(id_patterns, sorted(common_names.difference(_find_collections(names))))
    return ColumnPlan(
        names=names,
        candidates=[*preferred_names, *other_names],
        required=[*id_names, *jet_columns],
        jet_columns=jet_columns,
        has_named_mass=has_named_mass,
        excluded_by_reason=excluded_by_reason,
    )


def select_weight_columns(names: Sequence[str]) -> list[str]:
    """Return the columns that are named like an event weight, most likely first."""
    collections = _find_collections(names)
    return [name for name in match_names(_WEIGHT_PATTERNS, names) if name not in collections]


def find_weights(columns: Mapping[str, ExpressionValue]) -> list[str]:
    """Return the weight that each usable one of `columns` from `select_weight_columns` gives."""
    return [
        name if column.counts is None else f"{quote_column_name(name)}[0]"
        for name, column in columns.items()
        if column.items.dtype != object
        and (np.abs(column.items) > 0).any()
        and (column.counts is None or match_names(_LIST_WEIGHT_PATTERN, [name]))
    ]


def infer_column_roles(
    plan: ColumnPlan,
    columns: Mapping[str, ExpressionValue],
    true_mass: pd.Series,
    candidate_limit: int | None,
) -> ColumnRoles | None:
    """Infer the roles of `columns`, or return None if they provide no mass or no feature.

    `columns` hold a sample of the simulated events, for the first `candidate_limit` candidates of
    `plan`. `true_mass` has one value for each of these events, which is NaN for background and for
    signal of unknown mass.
    """
    excluded_by_reason = {reason: list(names) for reason, names in plan.excluded_by_reason.items()}
    candidates = []
    for name in plan.candidates[:candidate_limit]:
        if reason := _find_exclusion_reason(columns.get(name)):
            excluded_by_reason.setdefault(reason, []).append(name)
        else:
            candidates.append(name)
    scalars = {
        name: columns[name].items
        for name in plan.names
        if name in columns and columns[name].counts is None
    }
    scalar_candidates = {name: values for name, values in scalars.items() if name in candidates}

    masses = _rank_mass_candidates(scalar_candidates, true_mass)
    if plan.jet_columns and all(
        name in columns and name not in scalars for name in plan.jet_columns
    ):
        # Indexing gives a missing mass for fewer than two jets; the sum of a slice would not.
        jets = f"p4({', '.join(plan.jet_columns)})"
        index = int(bool(match_names(_RESONANCE_MASS_PATTERNS, masses[:1])))
        masses.insert(index, f"({jets}[0] + {jets}[1]).mass")
    mass, *alternative_masses = masses or list(scalar_candidates)[:1] or [""]
    selected = [name for name in candidates if name != mass][:MAX_FEATURE_COUNT]
    if not mass or not selected:
        return None
    classified = {mass, *selected}.union(*excluded_by_reason.values())
    surplus_names = [name for name in plan.candidates if name not in classified]
    excluded_by_reason["too many"] = surplus_names + excluded_by_reason.pop("too many", [])
    return ColumnRoles(
        mass=mass,
        is_mass_arbitrary=not masses,
        alternative_masses=alternative_masses[:_MAX_ALTERNATIVE_MASS_COUNT],
        features=[
            name if name in scalars else f"{quote_column_name(name)}[0]"
            for name in plan.names
            if name in selected
        ],
        event_id=_find_event_id_columns(scalars),
        missing=_find_sentinel(scalars[name] for name in [mass, *selected] if name in scalars),
        excluded_by_reason=excluded_by_reason,
    )


def _find_collections(names: Sequence[str]) -> list[str]:
    """Return the branches that only contain others. In Delphes, such a branch reads as a count."""
    parents = {
        match[1]
        for name in names
        if (match := re.match(r"(.+?)(Aux(Dyn)?\.|\.fUniqueID$|_size$)", name))
    }
    return [name for name in names if name in parents]


def _find_exclusion_reason(column: ExpressionValue | None) -> str | None:
    """Return the reason why the values of `column` cannot be a feature, or None if they can."""
    if column is None:
        return "neither numbers nor lists of numbers"
    if column.items.dtype == object:
        return "text"
    return "constant" if len(pd.unique(column.items)) < 2 else None


def _find_sentinel(columns: Iterable[np.ndarray]) -> float | None:
    """Return the sentinel value that is the minimum of the most `columns`, if there is one."""
    minima = [np.fmin.reduce(column, initial=0) for column in columns]
    sentinels = [
        float(value)
        for value in minima
        if value in SENTINEL_VALUES and value <= _MAX_SENTINEL_VALUE
    ]
    return max(sentinels, key=sentinels.count, default=None)


def _rank_mass_candidates(columns: Mapping[str, np.ndarray], true_mass: pd.Series) -> list[str]:
    """Return the names of the `columns` that may be the mass, most likely first.

    They are ranked by name. With three or more true masses, the column with the highest Spearman
    correlation to `true_mass` comes first if that is over twice the best name's correlation.
    """
    candidates = match_names(_MASS_PATTERNS, columns)
    if true_mass.nunique() > 2 and columns:
        correlations = pd.DataFrame(columns).rank().corrwith(true_mass.rank()).fillna(0)
        if not candidates or correlations[candidates[0]] < correlations.max() / 2:
            candidates = list(dict.fromkeys([correlations.idxmax(), *candidates]))
    return candidates


def _find_event_id_columns(columns: Mapping[str, np.ndarray]) -> list[str]:
    """Return the run, luminosity block and event number columns, or [] without an event number."""
    integer_names = [name for name, values in columns.items() if values.dtype.kind in "iu"]
    event_name = next(iter(match_names(_EVENT_NUMBER_PATTERNS, integer_names)), None)
    if event_name is None:
        return []
    # Each sample may number its events from 1, so only a heavily repeated number is rejected.
    event_numbers = columns[event_name]
    if len(np.unique(event_numbers)) < min(len(event_numbers) / 4, 1000):
        return []
    return [
        *match_names(RUN_NUMBER_PATTERN, integer_names)[:1],
        *match_names(LUMINOSITY_BLOCK_PATTERN, integer_names)[:1],
        event_name,
    ]
