"""Access to files at URLs, through fsspec."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from tempfile import NamedTemporaryFile
from typing import IO, Any

import fsspec

from anymass.errors import AnymassError, InputError, redact_url, require_extra

_HTTP_PREFIXES = ("http://", "https://")
_SOCKET_TIMEOUT_SECONDS = 300
_COPY_BUFFER_BYTES = 2**22
_MAX_CAUSE_LENGTH = 300


def is_url(path: str) -> bool:
    return "://" in path


def split_query(path: str) -> tuple[str, str]:
    """Return `path` without its URL query, and the query with its leading `?`, if there is one.

    Outside HTTP, `?` is also a glob character, so a query must start with `key=` there.
    """
    pattern = r"\?" if path.startswith(_HTTP_PREFIXES) else r"\?[\w.-]+="
    match = re.search(pattern, path) if is_url(path) else None
    return (path[: match.start()], path[match.start() :]) if match else (path, "")


def open_filesystem(url: str, **options: Any) -> tuple[Any, str]:
    """Return the fsspec file system of `url`, with no cached listings, and the path within it."""
    if url.startswith(_HTTP_PREFIXES):
        require_extra("http", "aiohttp", "requests")
        import aiohttp

        # Some servers label a .gz file as gzip-encoded. It must arrive as it is stored.
        options["headers"] = {"Accept-Encoding": "identity"}
        # aiohttp's default timeout is for the whole request, which a large file would exceed.
        timeout = aiohttp.ClientTimeout(
            sock_connect=_SOCKET_TIMEOUT_SECONDS, sock_read=_SOCKET_TIMEOUT_SECONDS
        )
        options["client_kwargs"] = {"auto_decompress": False, "timeout": timeout}
    filesystem, path = fsspec.url_to_fs(url, **options)
    filesystem.invalidate_cache()
    return filesystem, path


def expand_url(url: str) -> list[str]:
    """Return the URLs that match `url`, which is a glob if it has a `*`. Each keeps the query."""
    pattern, query = split_query(url)
    try:
        if "*" not in pattern:
            filesystem, path = open_filesystem(url)
            # Unlike `exists`, `info` raises an error that has the cause.
            filesystem.info(path)
            return [url]
        # An HTTP server needs the query for its directory listings too.
        options = {"params": query[1:]} if query and url.startswith(_HTTP_PREFIXES) else {}
        filesystem, path = open_filesystem(pattern, **options)
        # `glob` treats a directory that cannot be listed as empty.
        literal_prefix = re.split(r"[*?[]", path)[0]
        filesystem.ls(literal_prefix[: literal_prefix.rfind("/") + 1])
        matches = sorted(filesystem.glob(path))
    except MemoryError, AnymassError:
        raise
    except Exception as error:  # Each protocol's library has its own exception types.
        cause = _get_root_cause(error)
        if (
            isinstance(cause, FileNotFoundError)
            or getattr(cause, "status", None) == HTTPStatus.NOT_FOUND
        ):
            return []
        reason = describe_failure(error, url)
        raise InputError(f"{redact_url(url)} cannot be opened: {reason}") from None
    # The file system returns paths that may lack the scheme and the host.
    scheme = pattern.partition("://")[0]
    prefix = pattern.removesuffix(path) if pattern.endswith(path) else f"{scheme}://"
    return [prefix + match + query for match in matches]


def describe_failure(error: BaseException, path: str) -> str:
    """Return one line that says why reading `path` raised `error`, without its credentials."""
    cause = _get_root_cause(error)
    if (
        isinstance(status := getattr(cause, "status", None), int)
        and status >= HTTPStatus.BAD_REQUEST
    ):
        return f"the server answered with HTTP status {status} {getattr(cause, 'message', '')}"
    # fsspec reports every failed request as a FileNotFoundError.
    text = str(cause if is_url(path) and isinstance(error, FileNotFoundError) else error)
    if is_url(path):
        user_match = re.search(r"://([^/]*)@", path)
        password = user_match[1].rpartition(":")[2] if user_match else ""
        for secret in filter(None, (split_query(path)[1][1:], password)):
            text = text.replace(secret, "***")
    line = " ".join(" ".join(text.splitlines()[:3]).split())
    return line[:_MAX_CAUSE_LENGTH] or type(error).__name__


def _get_root_cause(error: BaseException) -> BaseException:
    """Follow the chain of causes of `error` for as long as they are FileNotFoundErrors."""
    while isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    return error


class InputFile:
    """A local path or a URL, for reading. A URL that has to be downloaded is downloaded once.

    The download belongs to this object and is deleted with it. It is shared with no other, so a
    long-lived process never reads the earlier content of a URL.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._download: IO[bytes] | None = None
        self._supports_ranges: bool | None = None

    def get_local_path(self) -> str:
        """Return the path of the local file, or of a complete download of the URL."""
        if not is_url(self.path):
            return self.path
        if self._download is None:
            self._download = _download_file(self.path)
        return self._download.name

    @contextmanager
    def open_seekable(self) -> Iterator[Any]:
        """Yield a binary stream that fetches only the parts that are read, if the server can."""
        if self.supports_range_requests():
            filesystem, path = open_filesystem(self.path)
            with filesystem.open(path) as stream:
                yield stream
        else:
            with open(self.get_local_path(), "rb") as stream:
                yield stream

    def supports_range_requests(self) -> bool:
        """Return whether this is a URL of which a part can be read without the rest."""
        if self._supports_ranges is None:
            is_http = self.path.startswith(_HTTP_PREFIXES)
            self._supports_ranges = (
                _probe_range_request(self.path) if is_http else is_url(self.path)
            )
        return self._supports_ranges


def _probe_range_request(url: str) -> bool:
    """Return whether the HTTP server of `url` gives the file's size, and answers with ranges."""
    filesystem, path = open_filesystem(url)
    with filesystem.open(path, cache_type="none") as stream:
        try:
            stream.seek(1)
            stream.read(1)
        except ValueError:
            return False
    return True


def _download_file(url: str) -> IO[bytes]:
    """Copy `url` to a new temporary file. Raise OSError if the transfer is incomplete."""
    filesystem, path = open_filesystem(url)
    expected_size = filesystem.info(path).get("size")
    # With a block size of 0, fsspec streams an HTTP response instead of requesting ranges.
    options = {"block_size": 0} if url.startswith(_HTTP_PREFIXES) else {}
    download = NamedTemporaryFile(prefix="anymass-", delete_on_close=False)  # noqa: SIM115
    with filesystem.open(path, **options) as stream:
        shutil.copyfileobj(stream, download, _COPY_BUFFER_BYTES)
    size = download.tell()
    # A job may hold thousands of downloads. The file is deleted when the object is collected.
    download.close()
    if expected_size not in (None, size):
        raise OSError(f"the download has {size:,} bytes, but the file has {expected_size:,}")
    return download
