"""Rejecting lists of input files that hold the same events twice, or that include the output."""

import os
import posixpath
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from anymass.errors import InputError
from anymass.io.locations import FileLocation
from anymass.io.source import EventTable

SCORE_COLUMNS = "score", "flat_score"


@dataclass(frozen=True)
class TableIdentity:
    """A table's `name`, a `key` that all its spellings share, and whether `apply` wrote it."""

    name: str
    key: Hashable
    is_scored: bool


def identify_table(table: EventTable) -> TableIdentity:
    key = _identify_file(table.location), table.table
    return TableIdentity(table.name, key, all(name in table.columns for name in SCORE_COLUMNS))


def reject_repeated_events(tables: Sequence[TableIdentity]) -> None:
    """Reject a table that is listed twice, and an output of `apply` among unscored tables."""
    names_by_key: dict[Hashable, str] = {}
    for table in tables:
        if (name := names_by_key.get(table.key)) is not None:
            spelling = f", also as {name}" * (name != table.name)
            raise InputError(
                f"{table.name} is listed twice{spelling}, so its events would count twice."
            )
        names_by_key[table.key] = table.name
    scored_names = [table.name for table in tables if table.is_scored]
    if 0 < len(scored_names) < len(tables):
        raise InputError(
            f"{scored_names[0]} has the columns score and flat_score, unlike other inputs. It is "
            "an earlier output of apply, which would repeat their events. Move it, or list the "
            "inputs without it."
        )


def reject_output_among_inputs(locations: Iterable[FileLocation], output_path: Path) -> None:
    """Raise InputError if writing the file or directory `output_path` would replace an input."""
    if not output_path.exists():
        return
    for location in locations:
        for file in (location, *location.friends):
            path = _get_local_path(file)
            if path and any(p.exists() and p.samefile(output_path) for p in (path, *path.parents)):
                raise InputError(f"{output_path} is one of the inputs. Write to another file.")


def _get_local_path(location: FileLocation) -> Path | None:
    """Return the real path of a local file, also behind a chain such as simplecache::file://."""
    if location.content is not None:
        return None
    path = location.path
    if "://" in path or ("::" in path and not os.path.exists(path)):
        path = path.rpartition("::")[2].removeprefix("file://").removeprefix("local://")
    return None if "://" in path else Path(os.path.realpath(path))


def _identify_file(location: FileLocation) -> Hashable:
    if location.content is not None:
        return location.identity
    *layers, url = location.path.split("::")
    # A cache is the same file, but a layer such as zip://a.root selects one file of several.
    members = tuple(layer for layer in layers if layer.partition("://")[2])
    if (path := _get_local_path(location)) and path.exists():
        # Hard links and bind mounts share an inode. Some FUSE file systems number none.
        status = path.stat()
        is_numbered = status.st_ino > 0
        inode = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        return members, inode if is_numbered else path
    parts = urlsplit(url)
    normalized_path = posixpath.normpath(unquote(parts.path)).lstrip("/")
    return members, parts.netloc.rpartition("@")[2].lower(), normalized_path, parts.query
