"""The hidden directory in which an output is prepared, and its recovery after a killed process.

A process holds a lock on the file `owner` for as long as it uses its staging directory. The kernel
releases the lock when the process dies, which is how a later process recognises an abandoned one.
"""

import json
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from anymass.errors import InputError

_PREFIX, _OWNER_FILE, _JOURNAL_FILE = ".anymass-", "owner", "journal.json"
_MAX_IDLE_SECONDS = 3 * 24 * 3600
"""The age at which a staging directory counts as abandoned if its lock cannot be trusted."""
_LOCK_TIMEOUT_SECONDS = 10


@contextmanager
def open_staging_directory(parent_directory: Path) -> Iterator[Path]:
    """Yield a new hidden directory in `parent_directory`, and discard it on exit."""
    try:
        directory = Path(mkdtemp(prefix=_PREFIX, dir=parent_directory))
    except OSError as error:
        raise InputError(
            f"Nothing can be written in {parent_directory}: {error.strerror}."
        ) from error
    with ExitStack() as stack:
        # The file is closed before the directory is removed, because NFS cannot delete open files.
        stack.callback(_remove_unless_journaled, directory)
        owner_file = stack.enter_context(open(directory / _OWNER_FILE, "wb", buffering=0))
        stack.callback(_undo_renames, directory)
        if _acquire_lock(owner_file.fileno(), _LOCK_TIMEOUT_SECONDS):
            owner_file.write(socket.gethostname().encode())
        yield directory


def rename_together(directory: Path, renames: Sequence[tuple[Path, Path]]) -> None:
    """Rename each (source, target), such that the staging `directory` undoes an incomplete run.

    No target may exist at the time of its rename.
    """
    entries = [
        (
            os.path.relpath(source, directory),
            os.path.relpath(target, directory),
            get_version(source),
        )
        for source, target in renames
    ]
    (journal_path := directory / _JOURNAL_FILE).write_text(json.dumps(entries), encoding="utf-8")
    for source, target in renames:
        os.replace(source, target)
    journal_path.unlink()


def recover_abandoned_staging(parent_directory: Path) -> None:
    """Undo the unfinished renames of killed processes, and remove their staging directories."""
    for directory in parent_directory.glob(f"{_PREFIX}*"):
        # Another process may be recovering the same directory.
        with suppress(OSError):
            if _is_own_directory(directory):
                _recover_if_abandoned(directory)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Serialise the renames of concurrent processes, where the file system supports locks."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            _acquire_lock(descriptor, _LOCK_TIMEOUT_SECONDS)
        yield


def get_version(path: Path) -> list[int] | None:
    """Return a value that changes when `path` is replaced or modified, or None if it is absent."""
    try:
        status = path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return None
    return [status.st_ino, status.st_mtime_ns]


def _is_own_directory(directory: Path) -> bool:
    """Return whether this user created `directory`, so that its journal can be trusted."""
    is_own = sys.platform == "win32" or directory.lstat().st_uid == os.getuid()
    return is_own and directory.is_dir(follow_symlinks=False)


def _recover_if_abandoned(directory: Path) -> None:
    with ExitStack() as stack:
        host = b""
        with suppress(FileNotFoundError):
            owner_file = stack.enter_context(open(directory / _OWNER_FILE, "r+b"))
            host = owner_file.read()
        # Some network file systems do not share locks between hosts.
        if host != socket.gethostname().encode() and not _is_idle(directory):
            return
        if host and not _acquire_lock(owner_file.fileno(), timeout_seconds=0):
            return
        _undo_renames(directory)
    _remove_unless_journaled(directory)


def _is_idle(directory: Path) -> bool:
    last_change = max(path.lstat().st_mtime for path in [directory, *directory.rglob("*")])
    return time.time() - last_change > _MAX_IDLE_SECONDS


def _undo_renames(directory: Path) -> None:
    """Reverse the renames in the journal of `directory`. On failure, the journal is kept."""
    journal_path = directory / _JOURNAL_FILE
    with suppress(OSError):
        try:
            entries = json.loads(journal_path.read_bytes())
        except ValueError:  # No rename starts before the journal is complete.
            entries = []
        for source_name, target_name, version in reversed(entries):
            source, target = directory / source_name, directory / target_name
            if get_version(source) is None and get_version(target) == version:
                os.rename(target, source)
        journal_path.unlink()


def _remove_unless_journaled(directory: Path) -> None:
    """Remove `directory`, unless it holds earlier outputs that are still to be restored."""
    if not (directory / _JOURNAL_FILE).exists():
        # The owner file goes last, so that an interrupted removal is still recognised.
        for subdirectory in directory.glob("*/"):
            shutil.rmtree(subdirectory, ignore_errors=True)
        shutil.rmtree(directory, ignore_errors=True)


def _acquire_lock(descriptor: int, timeout_seconds: float) -> bool:
    """Lock `descriptor` until it is closed. Return False on a timeout, or without lock support."""
    if sys.platform == "win32":
        return False
    import fcntl

    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
        except OSError:
            return False
        else:
            return True
