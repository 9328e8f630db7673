"""Resolving a path, a glob, a URL or `file.root:tree` to the files that it names."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn
from urllib.parse import unquote

from anymass.errors import InputError, redact_url
from anymass.io.urls import expand_url, is_url, split_query

_SUFFIX_PATTERNS = {
    "ROOT": r"root(\.\d+)?",
    "Parquet": r"parquet|parq|pq",
    "CSV": r"(csv|tsv|txt|dat)(\.gz)?",
    "HDF5": r"h5|hdf5|hdf",
}
_MULTI_TABLE_FORMATS = ("ROOT", "HDF5")
_FRIEND_SEPARATOR = " + "
_LOCAL_URL_REGEX = re.compile(r"(file|local)://(localhost(?=/))?")
_ANY_SUFFIX_REGEX = re.compile(r"\.[A-Za-z]\w*$")


@dataclass(frozen=True, repr=False)
class FileLocation:
    """One file, its format, and the tree or key in it where the user named one.

    `path` may be a URL with credentials, so text for the user shows `name` instead. `friends` are
    tables that hold more columns of the same rows. An in-memory table has the format "Memory", a
    description as its `path`, and its `content`.
    """

    path: str
    format: str
    table: str | None = None
    content: Any = field(default=None, compare=False)
    friends: tuple[FileLocation, ...] = ()

    def __repr__(self) -> str:
        return f"FileLocation({self.name!r}, {self.format!r}, {self.table!r}, {self.friends!r})"

    @property
    def name(self) -> str:
        """`path` without credentials."""
        return redact_url(self.path)

    @property
    def identity(self) -> str:
        """A string that is equal for two spellings of one local file."""
        if self.content is not None:
            return f"<table {id(self.content)}>"
        return self.path if is_url(self.path) else os.path.realpath(self.path)


type Source = str | os.PathLike[str] | Any
"""A path, glob or URL with an optional `:tree`, or an in-memory table with named columns."""


def locate_files(
    sources: Source | Sequence[Source], base: str = "", owner: str = "the input"
) -> list[FileLocation]:
    """Return the files of each of `sources` in turn, sorted by name.

    Relative paths start at the directory `base`. Messages call an in-memory table one of `owner`.
    """
    locations = []
    sources = sources if isinstance(sources, list | tuple) else [sources]
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            locations += _locate_with_friends(os.fspath(source), base)
        else:
            description = f"table {number}" if len(sources) > 1 else "the table"
            locations.append(FileLocation(f"{description} of {owner}", "Memory", content=source))
    return locations


def _locate_with_friends(text: str, base: str) -> list[FileLocation]:
    """Resolve `main + friend + ...`. The files of these patterns are paired in sorted order."""
    patterns = text.split(_FRIEND_SEPARATOR)
    # Only a pattern with a known suffix is complete. Otherwise the + is part of a name.
    if not all(_find_format(pattern) or _find_table_colons(pattern) for pattern in patterns):
        patterns = [text]
    locations, *friend_groups = (_locate_pattern(pattern, base) for pattern in patterns)
    for pattern, group in zip(patterns[1:], friend_groups, strict=True):
        if len(group) != len(locations):
            raise InputError(
                f"{patterns[0]} matches {len(locations)} files, but its friend {pattern} matches "
                f"{len(group)}. Each file needs one friend."
            )
    return [
        replace(location, friends=tuple(map(_make_absolute, friends)))
        for location, *friends in zip(locations, *friend_groups, strict=True)
    ]


def _make_absolute(location: FileLocation) -> FileLocation:
    """Return `location` with a path that is valid in any working directory, as on a cluster."""
    return (
        location
        if is_url(location.path)
        else replace(location, path=os.path.abspath(location.path))
    )


def _locate_pattern(pattern: str, base: str) -> list[FileLocation]:
    if match := _LOCAL_URL_REGEX.match(pattern):
        # fsspec takes such a URL literally, but `Path.as_uri` percent-encodes it.
        pattern, base = pattern[match.end() :], ""
        if not _expand_local_pattern(_split_table(pattern, base)[0], base):
            pattern = unquote(pattern)
    if is_url(pattern):
        path, table = _split_url_table(pattern)
        files = expand_url(path)
    else:
        path, table = _split_table(os.path.expanduser(pattern), base)
        files = _expand_local_pattern(path, base)
        path = os.path.join(base, path)
    if not files:
        is_glob, name = "*" in split_query(path)[0], redact_url(path)
        raise InputError(f"No file matches {name}." if is_glob else f"There is no file {name}.")
    locations = []
    for file in files:
        if not (file_format := _find_format(file)):
            raise InputError(
                f"{redact_url(file)} has no known ending; use .root, .parquet, .csv or .h5."
            )
        locations.append(FileLocation(file, file_format, table))
    return locations


def _find_format(path: str) -> str | None:
    name, _ = split_query(path)
    for file_format, suffix_pattern in _SUFFIX_PATTERNS.items():
        if re.search(rf"\.({suffix_pattern})$", name, re.IGNORECASE):
            return file_format
    return None


def _find_table_colons(path: str) -> list[int]:
    """Return the indices of the colons in `path` that directly follow a known suffix."""
    return [
        match.start() for match in re.finditer(":", path) if _find_format(path[: match.start()])
    ]


def _split_table(path: str, base: str) -> tuple[str, str | None]:
    """Split `file:table`. Both the file's name and the table's may contain colons."""
    if os.path.lexists(os.path.join(base, path)):
        return path, None
    colons = _find_table_colons(path)
    existing = [index for index in colons if os.path.isfile(os.path.join(base, path[:index]))]
    if existing or (colons and not _find_format(path)):
        index = (existing or colons)[0]
        return path[:index], path[index + 1 :]
    return path, None


def _split_url_table(url: str) -> tuple[str, str | None]:
    """Split `url:table`, `url:table?query` or `url?query:table`."""
    address, query = split_query(url)
    if not _find_format(address) and (colons := _find_table_colons(address)):
        return address[: colons[0]] + query, address[colons[0] + 1 :]
    match = re.fullmatch(r"(.+):([A-Za-z_/][^&=:]*)", query)
    if match and _find_format(address) in _MULTI_TABLE_FORMATS:
        # A token may contain a colon too. The server rejects it if its end is removed.
        try:
            if expand_url(address + match[1]):
                return address + match[1], match[2]
        except InputError:
            pass
    return url, None


def _make_natural_sort_key(name: str) -> list[str]:
    """Return a key that sorts part-2 before part-10."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]


def _expand_local_pattern(pattern: str, base: str) -> list[str]:
    """Return the files that `pattern` matches. `base` and existing directories are not globs."""
    root, remainder = base, pattern.split("/")
    if os.path.isabs(pattern):
        root = "/"
    while remainder and os.path.lexists(os.path.join(root, remainder[0]) or "."):
        root = os.path.join(root, remainder.pop(0))
    if not remainder:
        path = os.path.join(base, pattern)
        _reject_dangling_link(path)
        return _list_dataset_files(path) if os.path.isdir(path) else [path]
    _reject_dangling_link(root)
    # Brackets are a character class only if no file has them in its name.
    for components in [part.replace("[", "[[]") for part in remainder], remainder:
        if matches := _match_glob(root, components):
            break
    for depth in range(1, len(components) + 1):
        for path in _match_glob(root, components[:depth]) if depth < len(components) else matches:
            # A link with a file's suffix cannot be a directory that hides more matches.
            if depth == len(components) or not _ANY_SUFFIX_REGEX.search(path):
                _reject_dangling_link(path)
    return [
        file
        for path in matches
        for file in (_list_dataset_files(path) if os.path.isdir(path) else [path])
    ]


def _match_glob(root: str, components: list[str]) -> list[str]:
    names = glob.glob("/".join(components), root_dir=root or None, recursive=True)
    return [os.path.join(root, name) for name in sorted(set(names))]


def _reject_dangling_link(path: str) -> None:
    if os.path.islink(path) and not os.path.exists(path):
        raise InputError(f"{path} is a link to {os.readlink(path)}, which does not exist.")


def _list_dataset_files(directory: str) -> list[str]:
    """Return the parts of the Parquet dataset in `directory`."""
    if not (files := sorted(_iterate_dataset_files(directory), key=_make_natural_sort_key)):
        raise InputError(
            f"The directory {directory} has no Parquet files. Name other files with a glob, as in "
            f"{os.path.join(directory, '*.root')!r}."
        )
    return files


def _iterate_dataset_files(directory: str) -> Iterator[str]:
    def reject_unreadable(error: OSError) -> NoReturn:
        raise InputError(f"The directory {error.filename} cannot be listed: {error.strerror}.")

    # As in Arrow's and Spark's datasets, names that start with _ or . hold no events.
    ignored_prefixes = ("_", ".")
    for parent, directories, names in os.walk(
        directory, onerror=reject_unreadable, followlinks=True
    ):
        directories[:] = [name for name in directories if not name.startswith(ignored_prefixes)]
        for name in names:
            if name.startswith(ignored_prefixes):
                continue
            path, is_part = os.path.join(parent, name), _find_format(name) == "Parquet"
            if is_part or not _ANY_SUFFIX_REGEX.search(name):
                _reject_dangling_link(path)
            if is_part:
                yield path
