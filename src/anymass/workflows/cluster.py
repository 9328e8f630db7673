"""`apply` on a Dask cluster. Each task reads one file and writes one part of the output."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from anymass._version import __version__
from anymass.atomic_write import stage_exclusive_output
from anymass.errors import AnymassError, InputError, ToolError, require_extra
from anymass.io.locations import FileLocation
from anymass.io.source import translate_read_errors
from anymass.io.urls import open_filesystem
from anymass.model.model import Model
from anymass.progress import Progress
from anymass.workflows.file_scoring import FileSchema, FileScorer

_PART_NAME = re.compile(r"(\d+-)?[0-9a-f]{32}\.parquet|\.anymass-.*")


def apply_on_cluster(
    scorer: FileScorer,
    locations: Sequence[FileLocation],
    output_path: Path,
    scheduler_address: str,
    progress: Progress,
) -> tuple[list[FileSchema], int]:
    """Write the directory `output_path`, with one Parquet file for each of `locations`.

    Parts stay in `output_path`.parts until all exist. A part's name is a hash of everything that
    determines its content, so a later run reuses it only if it is still valid. Returns the schema
    of each file, and the total row count.
    """
    require_extra("dask", "distributed")
    if output_path.suffix != ".parquet":
        raise InputError(
            "On a cluster the output is a directory of Parquet files; name it like scored.parquet, "
            f"not {output_path}."
        )
    if any(location.content is not None for location in locations):
        raise InputError("With a scheduler, the inputs must be files that the workers can read.")
    output_path = output_path.resolve()
    parts_directory = output_path.with_name(f"{output_path.name}.parts")
    for directory in filter(Path.is_dir, (output_path, parts_directory)):
        if not all(_PART_NAME.fullmatch(entry.name) for entry in directory.iterdir()):
            raise InputError(
                f"{directory} holds files that apply did not write. Name another output."
            )
    with stage_exclusive_output(output_path, scorer.replace) as temporary_path:
        files, parts = _write_parts(scorer, locations, parts_directory, scheduler_address, progress)
        row_count = sum(pq.read_metadata(part).num_rows for part in parts)
        temporary_path.mkdir()
        for index, part in enumerate(parts):
            _link_or_copy(part, temporary_path / f"{index:06}-{part.name}")
    shutil.rmtree(parts_directory, ignore_errors=True)
    return files, row_count


def _write_parts(
    scorer: FileScorer,
    locations: Sequence[FileLocation],
    parts_directory: Path,
    scheduler_address: str,
    progress: Progress,
) -> tuple[list[FileSchema], list[Path]]:
    """Write each missing part on the cluster, and return the schema and the part of each file."""
    from distributed import Client

    # The workers have their own working directories.
    locations = [
        location
        if "://" in location.path
        else replace(location, path=os.path.abspath(location.path))
        for location in locations
    ]
    try:
        client = Client(scheduler_address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(f"No Dask scheduler answers at {scheduler_address}: {error}") from error

    with client:
        # As the result of a task, the model is sent once, and again if its worker dies.
        remote_scorer = client.submit(_return_argument, scorer, pure=False)
        jobs: list[Any] = [(location, remote_scorer) for location in locations]
        inspections = _run_tasks(client, "Opening", _inspect_file, jobs, progress)
        files = [file for file, _ in inspections]
        schema = scorer.unify_output_schemas(files)
        settings = _hash_model(scorer.model), scorer.keep, schema.to_string(), __version__
        parts, pending = [], {}
        for location, (_, fingerprint) in zip(locations, inspections, strict=True):
            # The representation of a location omits the query of its URL.
            paths = [file.path for file in (location, *location.friends)]
            digest = _hash_bytes(repr((settings, location, paths, fingerprint)).encode())
            parts.append(part := parts_directory / f"{digest}.parquet")
            if not (fingerprint and part.exists()):
                pending[part] = location, remote_scorer, fingerprint, schema, part
        parts_directory.mkdir(parents=True, exist_ok=True)
        _run_tasks(client, "Scoring files", _write_part, list(pending.values()), progress)

    if not all(part.exists() for part in parts):
        raise ToolError(
            f"The workers wrote to a {parts_directory} that this machine does not see. "
            "Use a shared file system."
        )
    return files, parts


def _run_tasks(
    client: Any,
    title: str,
    task: Callable[..., Any],
    jobs: Sequence[tuple[Any, ...]],
    progress: Progress,
) -> list[Any]:
    """Return `task(*job)` for each job, whose first item is a `FileLocation`.

    Every job finishes before any failure is raised, so that finished parts are kept.
    """
    from distributed import as_completed

    futures = {client.submit(task, *job, pure=False): index for index, job in enumerate(jobs)}
    results, messages = {}, {}
    for future in progress(as_completed(futures, loop=client.loop), title, len(futures)):
        index = futures[future]
        try:
            results[index] = future.result()
        except AnymassError as error:
            messages[index] = str(error)
        # A worker can fail, or die, in any way.
        except Exception as error:
            messages[index] = f"{jobs[index][0].name} failed: {error!r:.300}."
    if messages:
        others = f" {len(messages) - 1} more files failed." * (len(messages) > 1)
        raise InputError(
            f"{messages[min(messages)]}{others} Finished parts are kept for the next run."
        )
    return [results[index] for index in range(len(jobs))]


def _return_argument(scorer: FileScorer) -> FileScorer:
    return scorer


def _inspect_file(location: FileLocation, scorer: FileScorer) -> tuple[FileSchema, str]:
    return scorer.inspect_file(location), _get_file_fingerprint(location)


def _write_part(
    location: FileLocation, scorer: FileScorer, fingerprint: str, schema: pa.Schema, part: Path
) -> None:
    scorer.write_scored_files([location], schema, part)
    if _get_file_fingerprint(location) != fingerprint:
        part.unlink()
        raise InputError(f"{location.name} changed while it was scored.")


def _get_file_fingerprint(location: FileLocation) -> str:
    """Return the file's size, and its modification time or checksum.

    The fingerprint is empty if the file system reports neither, and the part is never reused.
    """
    with translate_read_errors(location):
        filesystem, path = open_filesystem(location.path)
        info = filesystem.info(path)
    version_fields = {
        key: value
        for key, value in info.items()
        if re.search("mtime|modif|etag|md5|checksum|digest", key, re.I)
    }
    friend_fingerprints = list(map(_get_file_fingerprint, location.friends))
    if not (version_fields and all(friend_fingerprints)):
        return ""
    return repr((info["size"], sorted(version_fields.items()), *friend_fingerprints))


def _hash_model(model: Model) -> str:
    with TemporaryDirectory() as temporary_directory:
        model.save(path := Path(temporary_directory, "model"))
        return _hash_bytes(path.read_bytes())


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:  # AFS and EOS have no hard links between directories.
        shutil.copyfile(source, destination)
