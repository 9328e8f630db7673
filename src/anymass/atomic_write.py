"""Validating output paths, and writing outputs so that a failure leaves no partial file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anymass.errors import InputError
from anymass.output_signatures import is_replaceable
from anymass.staging import (
    get_version,
    lock_directory,
    open_staging_directory,
    recover_abandoned_staging,
    rename_together,
)


def reject_existing_output(output_path: Path, replace: bool) -> None:
    """Raise InputError if `output_path` exists, unless `replace` is set."""
    if output_path.exists() and not replace:
        raise InputError(f"{output_path} exists already; --replace overwrites it.")


def validate_suffix(output_path: Path, example_stem: str, *suffixes: str) -> None:
    """Raise InputError if `output_path` is a directory or has none of the lowercase `suffixes`."""
    if output_path.suffix.lower() not in suffixes or output_path.is_dir():
        raise InputError(
            f"The output must be a file path with the suffix {' or '.join(suffixes)}, like "
            f"{example_stem}{suffixes[0]}; got {output_path}."
        )


def reject_foreign_files(directory: Path, relative_paths: Iterable[Path]) -> None:
    """Raise InputError if writing `relative_paths` would overwrite what anymass did not write."""
    recover_abandoned_staging(directory)
    for relative_path in relative_paths:
        for parent in relative_path.parents:
            if os.path.lexists(directory / parent) and not (directory / parent).is_dir():
                raise _make_foreign_file_error(directory / parent)
        if os.path.lexists(path := directory / relative_path) and not is_replaceable(path):
            raise _make_foreign_file_error(path)


@contextmanager
def stage_output(destination: Path, outdated: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, and move it to `destination` on success.

    If the body raises or a move fails, `destination` is unchanged. A file is replaced atomically.

    A directory is merged into an existing one, in which only files that anymass wrote may be
    replaced. Its other entries are kept, except for the `outdated` files that anymass wrote, whose
    paths are relative to `destination`. A subdirectory is deleted with its last outdated file.
    """
    destination = destination.resolve()
    with _stage_near(destination, destination) as temporary_path:
        yield temporary_path
        destination.parent.mkdir(parents=True, exist_ok=True)
        if not (temporary_path.is_dir() and destination.is_dir()):
            try:
                os.replace(temporary_path, destination)
                return
            except OSError:
                # A concurrent process may have created the directory since the check above.
                if not (temporary_path.is_dir() and destination.is_dir()):
                    raise
        with lock_directory(destination):
            _merge_directory(temporary_path, destination, outdated)


@contextmanager
def stage_exclusive_output(destination: Path, replace: bool) -> Iterator[Path]:
    """Like `stage_output`, but for a file or a directory that replaces all of `destination`.

    `destination` must not exist, unless `replace` is set. If another process writes it in the
    meantime, that process's output is kept, and InputError is raised.
    """
    resolved = destination.resolve()
    with _stage_near(resolved, resolved.parent) as temporary_path:
        initial_version = get_version(resolved)
        reject_existing_output(destination, replace)
        yield temporary_path
        resolved.parent.mkdir(parents=True, exist_ok=True)
        with lock_directory(resolved.parent):
            if initial_version is None and _try_hard_link(temporary_path, resolved):
                return
            if get_version(resolved) != initial_version:
                raise InputError(
                    f"Another job wrote {destination} while this one ran, and its output was "
                    "kept. Give each job its own output."
                )
            if initial_version and (resolved.is_dir() or temporary_path.is_dir()):
                staging_directory = temporary_path.parent.parent
                renames = [(resolved, staging_directory / "old"), (temporary_path, resolved)]
                rename_together(staging_directory, renames)
            else:
                os.replace(temporary_path, resolved)


@contextmanager
def _stage_near(destination: Path, preferred_directory: Path) -> Iterator[Path]:
    """Yield the path `new/NAME` in a staging directory, where NAME is that of `destination`."""
    # The nearest existing directory is on the same file system, so a move is an atomic rename.
    parent_directory = (
        preferred_directory
        if preferred_directory.is_dir()
        else next(filter(Path.exists, destination.parents))
    )
    for directory in {parent_directory, destination.parent}:
        recover_abandoned_staging(directory)
    with open_staging_directory(parent_directory) as staging_directory:
        (staging_directory / "new").mkdir()
        yield staging_directory / "new" / (destination.name or "root")


def _merge_directory(source: Path, destination: Path, outdated: Iterable[Path]) -> None:
    new_paths = list(_iterate_moved_paths(source, destination, Path()))
    replaced_paths = [path for path in new_paths if os.path.lexists(destination / path)]
    for path in replaced_paths:
        if (source / path).is_dir() or not is_replaceable(destination / path, source / path):
            raise _make_foreign_file_error(destination / path)
    stale_paths = [
        path
        for path in dict.fromkeys(outdated)
        if not (source / path).exists() and is_replaceable(destination / path)
    ]
    # All old files leave before a new one arrives, so even a kill never mixes two results.
    staging_directory = source.parent.parent
    (backup_directory := staging_directory / "old").mkdir()
    renames = [
        (destination / path, backup_directory / str(index))
        for index, path in enumerate([*replaced_paths, *stale_paths])
    ]
    renames += [(source / path, destination / path) for path in new_paths]
    rename_together(staging_directory, renames)
    for path in stale_paths:
        for parent in path.parents[:-1]:
            with suppress(OSError):  # The directory is kept if it is not empty.
                (destination / parent).rmdir()


def _iterate_moved_paths(source: Path, destination: Path, path: Path) -> Iterator[Path]:
    """Yield the files below `source / path`, and the directories that `destination` lacks."""
    if (source / path).is_dir() and (destination / path).is_dir():
        for name in sorted(os.listdir(source / path)):
            yield from _iterate_moved_paths(source, destination, path / name)
    else:
        yield path


def _try_hard_link(source: Path, target: Path) -> bool:
    """Unlike a rename, a hard link fails if `target` exists, also between hosts without locks."""
    try:
        os.link(source, target)
    except OSError:
        return False
    return True


def _make_foreign_file_error(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and anymass did not write it. Move it, or choose another output directory."
    )
