"""Grouping files into datasets by their paths, and parsing the signal masses in those paths."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import PurePosixPath
from urllib.parse import unquote

from anymass.io.locations import FileLocation

_SUFFIX_REGEX = re.compile(r"(\.pool)?\.[a-z]\w*(\.gz|\.\d+)?$", re.I)
_COUNTER_WORDS = r"part|chunk|job|file|batch|split|shard|seed|out(?:put)?|tree|nano|skim"
# A generic name says nothing about the dataset. Grid jobs and Spark write the longer forms.
_GENERIC_NAME_REGEX = re.compile(
    rf"(({_COUNTER_WORDS}|events|n?tuples?|(mini)?trees?|nanoaod|merged)[-_.]?)*[-_.\d]*"
    r"|(part[-_\d]*)?[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}.*"
    r"|(D?AOD\w*|NTUP\w*|(user|group)\.\w+)\.\d+\._\d+.*",
    re.I,
)
_CMS_PATH_REGEX = re.compile(r"/store/(?P<area>data|mc)/(?P<era>[^/]+)/(?P<dataset>[^/]+)/[^/]+/")
_TAGGED_COUNTER_REGEX = re.compile(rf"[-_.]+(?:{_COUNTER_WORDS})[-_]?\d+(?:[-_]?of[-_]?\d+)?", re.I)
_TRAILING_NUMBER_REGEX = re.compile(
    r"(?P<prefix>.*?[^-_.\d].*?)(?P<separator>[-_.]*)(?P<digits>\d+)"
    r"(?P<suffix>[-_.](skim\w*|tree|nano|ntuple))?",
    re.I,
)
_KIND_WORD_REGEX = re.compile(r"(sig|signal|bkgd?|bg|background|data|qcd|ttbar)$", re.I)
_SLICE_TAG_REGEX = re.compile(r"(?<![a-z])(ht|pt|jz|w|width|ctau)[-_]?$", re.I)
_MASS_TAG_REGEX = re.compile(
    r"(?:(?<![A-Za-z])m|(?<![A-Z])M)"
    r"(?:(?i:ass|[a-z]\d?|zp(?:rime)?|wp|res|chi|phi|med|dm|lq|stop|lsp|glu(?:ino)?))?[-_=]?$"
)
_NUMBER_REGEX = re.compile(r"(?P<value>\d+(?:[.p]\d+)?)(?:[-_]?(?P<unit>[TGM]eV))?", re.I)
_GEV_PER_UNIT = {"tev": 1e3, "gev": 1.0, "mev": 1e-3}
_COLLISION_ENERGIES_GEV = {7000, 8000, 13_000, 13_600, 14_000, 100_000}
_MIN_UNTAGGED_MASS, _MAX_UNTAGGED_MASS = 10, 30_000
_YEARS = range(2010, 2030)
_MAX_NAMING_DIRECTORY_COUNT = 3


@dataclass(frozen=True)
class Dataset:
    """Files whose paths differ only in a sequence number.

    `names` describe the files, innermost first: the stem, or directories where the stem is generic
    or not unique. `directories` are those that some of the other datasets are not in.
    """

    names: tuple[str, ...]
    directories: tuple[str, ...]
    locations: list[FileLocation]

    @property
    def full_name(self) -> str:
        """A name that distinguishes this dataset from the others."""
        extra_directories = [name for name in self.directories if name not in self.names]
        return "/".join([*extra_directories, *reversed(self.names)])


@dataclass(frozen=True)
class NamedMass:
    """What a dataset's name says about its signal mass.

    `value` is in GeV if the name gives a unit. It is None if the name has no mass, or has
    several, in which case `is_ambiguous` is true. `is_tagged` is true for `M500` and `500GeV`,
    and `is_varying` if other datasets have the same name with another mass.
    """

    value: float | None = None
    is_tagged: bool = False
    is_varying: bool = False
    is_ambiguous: bool = False


def split_path(path: str) -> tuple[tuple[str, ...], str]:
    """Return the directories and the stem of `path`, without a URL's credentials, host or query."""
    if "://" in path:
        path = unquote(re.sub(r"^.*://(.*@)?[^/]*", "", path.partition("?")[0]))
    else:
        path = os.path.abspath(path).replace(os.sep, "/")
    *directories, file_name = PurePosixPath(path.lstrip("/")).parts or [""]
    return tuple(directories), _SUFFIX_REGEX.sub("", file_name)


def group_files(locations: Sequence[FileLocation]) -> list[Dataset]:
    """Group `locations` into datasets. Files stay apart unless they clearly belong together."""
    paths = [_get_descriptive_path(location.path) for location in locations]
    levels = zip(*(directories for directories, _ in paths), strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    table_counts = Counter(location.path for location in locations)
    stems_by_directory = defaultdict(set)
    for directories, stem in paths:
        stems_by_directory[directories].add(stem)
    stems_without_counters = {
        directories: _remove_counters(stems) for directories, stems in stems_by_directory.items()
    }
    directory_counts = Counter(
        stem for stems in stems_without_counters.values() for stem in set(stems.values())
    )

    groups = defaultdict(list)
    for location, (directories, stem) in zip(locations, paths, strict=True):
        stem = stems_without_counters[directories][stem]
        own_directories = tuple(filter(_is_descriptive, directories[common_depth:]))
        names = [stem] if stem else []
        if not stem or directory_counts[stem] > 1:
            names += own_directories[::-1][:_MAX_NAMING_DIRECTORY_COUNT]
        if location.table and table_counts[location.path] > 1:
            names.insert(0, location.table)
        names = names or [next(filter(_is_descriptive, reversed(directories)), "sample")]
        groups[tuple(names), own_directories].append(location)
    return [
        Dataset(names, directories, members) for (names, directories), members in groups.items()
    ]


def parse_masses(names: Sequence[str]) -> list[NamedMass]:
    """Return the mass in each of `names`, by comparing the names that differ only in numbers."""
    families = defaultdict(list)
    for name in names:
        families[_NUMBER_REGEX.sub("#", name)].append(name)
    masses: dict[str, NamedMass] = {}
    for family in families.values():
        masses |= zip(family, _parse_family_masses(family), strict=True)
    return [masses[name] for name in names]


def _get_descriptive_path(path: str) -> tuple[tuple[str, ...], str]:
    """Return `split_path`, with the dataset as the stem for a logical file name of CMS."""
    directories, stem = split_path(path)
    if match := _CMS_PATH_REGEX.search(f"/{'/'.join(directories)}/"):
        return (), f"{match['dataset']}_{match['era']}_{match['area']}"
    return directories, stem


def _is_descriptive(directory: str) -> bool:
    # A directory such as 1500 may be a mass, but 0000 and 210101_123456 are from grid jobs.
    is_possible_mass = re.fullmatch(r"[1-9]\d{1,4}", directory)
    return bool(is_possible_mass or not _GENERIC_NAME_REGEX.fullmatch(directory))


def _remove_counters(stems: set[str]) -> dict[str, str]:
    """Map each of one directory's `stems` to itself without a sequence number, or "" if generic."""
    bare_stems = {
        stem: "" if _GENERIC_NAME_REGEX.fullmatch(stem) else _TAGGED_COUNTER_REGEX.sub("", stem)
        for stem in stems
    }
    series: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for stem, bare_stem in bare_stems.items():
        if stem.isdigit():
            series["", "", ""][stem] = stem
        elif match := _TRAILING_NUMBER_REGEX.fullmatch(bare_stem):
            template = match["prefix"], match["separator"], match["suffix"] or ""
            series[template][stem] = match["digits"]
    for (prefix, separator, suffix), digits_by_stem in series.items():
        if _is_counter(prefix, separator, list(digits_by_stem.values())):
            bare_stems |= dict.fromkeys(digits_by_stem, prefix + suffix)
        elif not prefix:
            bare_stems |= digits_by_stem
    return bare_stems


def _is_counter(prefix: str, separator: str, digit_strings: list[str]) -> bool:
    """Return whether the numbers that follow `prefix` and `separator` merely count files.

    A counter starts near 0 or is zero-padded, and may have gaps where jobs failed. A mass, a
    generator slice or a dataset id is tagged as such, or is large.
    """
    is_decimal = re.search(r"(?<![\d.])\d{1,2}[.p]$", prefix + separator)
    if is_decimal or any(
        regex.search(prefix + separator) for regex in (_MASS_TAG_REGEX, _SLICE_TAG_REGEX)
    ):
        return False
    numbers = sorted(set(map(int, digit_strings)))
    is_padded = any(digits.startswith("0") for digits in digit_strings)
    if prefix and not (separator or is_padded or _KIND_WORD_REGEX.search(prefix)):
        return False
    has_neighbors = any(second - first == 1 for first, second in pairwise(numbers))
    if has_neighbors and (is_padded or numbers[0] < _MIN_UNTAGGED_MASS):
        return True
    return numbers[-1] < _MIN_UNTAGGED_MASS


def _parse_family_masses(family: list[str]) -> list[NamedMass]:
    """Return the masses of names that differ only in numbers. A number that varies has priority."""
    candidates: list[tuple[bool, bool, tuple[float, ...]]] = []
    for matches in zip(*(_NUMBER_REGEX.finditer(name) for name in family), strict=True):
        values = tuple(map(_parse_number, matches))
        is_varying = len(set(values)) > 1
        is_tagged = all(map(_is_tagged_mass, matches))
        has_prefix = _MASS_TAG_REGEX.search(family[0][: matches[0].start()])
        if matches[0]["unit"] and not has_prefix and set(values) <= _COLLISION_ENERGIES_GEV:
            continue
        if is_tagged or all(map(_is_untagged_mass, matches)):
            candidates.append((is_varying, is_tagged, values))
    if not candidates:
        return [NamedMass()] * len(family)
    is_varying, is_tagged, values = max(candidates)
    if any(other[:2] == (is_varying, is_tagged) and other[2] != values for other in candidates):
        return [NamedMass(None, is_tagged, is_varying, is_ambiguous=True)] * len(family)
    return [NamedMass(value, is_tagged, is_varying) for value in values]


def _parse_number(match: re.Match[str]) -> float:
    number = float(match["value"].lower().replace("p", "."))
    return round(number * _GEV_PER_UNIT[(match["unit"] or "GeV").lower()], 6)


def _is_tagged_mass(match: re.Match[str]) -> bool:
    before, after = match.string[: match.start()], match.string[match.end() :]
    # A range, as in M-120To200, is a generator slice, and mc16 is a campaign.
    if re.match(r"[-_]?to[-_]?(\d|inf)", after, re.I) or re.search(r"\dto$|mc[-_]?$", before, re.I):
        return False
    return bool(_MASS_TAG_REGEX.search(before) or match["unit"])


def _is_untagged_mass(match: re.Match[str]) -> bool:
    """Return whether a number has the size of a mass, and follows a separator or a signal word."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    value = _parse_number(match)
    follows_word = re.search(
        r"(^|[-_/=.]|prime|signal|sig|zp|wp|rsg?|lq|star|plus|[ahx])$", before, re.I
    )
    return bool(
        follows_word
        and _MIN_UNTAGGED_MASS <= value <= _MAX_UNTAGGED_MASS
        and value not in _YEARS
        and not _SLICE_TAG_REGEX.search(before)
        and not after[:1].isalpha()
    )
