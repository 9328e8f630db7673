"""Paths, globs and URLs: the right files are read, and no credential is shown."""

import gzip
import re
import sys
import threading
import traceback
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import uproot
from reading import read_columns

from anymass import Analysis, InputError
from anymass.errors import ToolError
from anymass.io.locations import locate_files
from anymass.io.source import EventTable

TOKEN = "zteos64:SECRET"
VALUES = list(range(30))


def write_events(path, values=VALUES):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = pd.DataFrame({"x": values, "y": 0.5})
    if path.suffix == ".root":
        with uproot.recreate(path) as file:
            file.mktree("events", {"x": np.array(values)})
    elif path.suffix == ".h5":
        frame.to_hdf(path, key="events")
    else:
        frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path, index=False)


@pytest.mark.parametrize("suffix", ["parquet", "root", "csv", "h5"])
def test_glob_characters_in_existing_names_are_literal(tmp_path, monkeypatch, suffix):
    for name, value in {"try[1]/a[2]": 1, "try[1]/a2": 2, "try1/a2": 3, "try1/b": 4}.items():
        write_events(tmp_path / f"{name}.{suffix}", [value])
    monkeypatch.chdir(tmp_path)
    for base, pattern, expected in [
        ("try[1]", "a*", [2, 1]),
        ("try[1]", "a[23]", [2]),
        ("", "try[1]/a*", [2, 1]),
        ("", "*/a[2]", [1]),
        ("", "try[12]/b", [4]),
        ("", (tmp_path / "try[1]/a2").as_uri(), [2]),
    ]:
        assert read_columns(f"{pattern}.{suffix}", ["x"], base=base) == {"x": expected}
    with pytest.raises(InputError, match=r"There is no file try\[1\]/b"):
        locate_files(f"b.{suffix}", "try[1]")


@pytest.mark.parametrize(
    ("link", "pattern"),
    [("a=1/part-1.parquet", ""), ("a=2", ""), ("a=2", "*/*.parquet"), ("a=2", "**/*.parquet")],
)
def test_dangling_link_among_the_parts_is_rejected(tmp_path, link, pattern):
    write_events(tmp_path / "a=1/part-0.parquet")
    (tmp_path / link).symlink_to("unmounted")
    with pytest.raises(InputError, match=f"{link} is a link to unmounted"):
        read_columns(tmp_path / pattern)


def test_changed_file_url_gives_its_current_content(tmp_path):
    for row_count in 3, 5:
        write_events(path := tmp_path / "a.csv", VALUES[:row_count])
        assert read_columns(path.as_uri())["x"] == VALUES[:row_count]


class FileHandler(BaseHTTPRequestHandler):
    """Serves `server.directory`. The first component of a path selects the server's behaviour."""

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        path, _, query = self.path.partition("?")
        _, mode, name = path.split("/", 2)
        file = self.server.directory / name
        is_authorized = query == f"authz={TOKEN}" or "Authorization" in self.headers
        if mode == "forbidden" or (mode == "private" and not is_authorized):
            return self.send_error(HTTPStatus.FORBIDDEN)
        if not file.exists():
            return self.send_error(HTTPStatus.NOT_FOUND)
        if file.is_dir():
            content = "".join(f'<a href="{entry.name}">' for entry in file.iterdir()).encode()
        else:
            content = file.read_bytes()
        status, size = HTTPStatus.OK, len(content)
        headers = {"Content-Type": "text/html"} if file.is_dir() else {}
        if file.suffix == ".gz":
            headers["Content-Encoding"] = "gzip"
        match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if match and mode != "rangeless":
            start, stop = int(match[1]), min(int(match[2]) + 1, size)
            status, content = HTTPStatus.PARTIAL_CONTENT, content[start:stop]
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            line_end = content.find(b"\n", len(content) // 2) + 1
            self.wfile.write(content[:line_end] if self.server.is_interrupted else content)
        return None

    do_HEAD = do_GET


@pytest.fixture
def file_server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.directory, server.is_interrupted = tmp_path, False
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["a.root", "a.parquet", "a.csv", "a.csv.gz", "a.h5"])
def test_each_format_is_read_over_http(tmp_path, file_server, name):
    write_events(tmp_path / name)
    host, table = file_server.host, ":events" if name.endswith(("root", "h5")) else ""
    for url in [
        f"http://{host}/rangeless/{name}{table}",
        f"http://{host}/private/{name}?authz={TOKEN}",
        f"http://{host}/private/{name}?authz={TOKEN}{table}",
        f"http://{host}/private/{name}{table}?authz={TOKEN}",
        f"http://{host}/private/*{name[1:]}?authz={TOKEN}",
        f"http://user:SECRET@{host}/private/*{name[1:]}{table}",
    ]:
        assert read_columns(url, ["x"]) == {"x": VALUES}, url
        (location,) = locate_files(url)
        assert "SECRET" not in repr(location) + EventTable(location, []).name


def test_download_is_neither_partial_nor_stale(tmp_path, file_server):
    url = f"http://{file_server.host}/public/a.csv"
    write_events(tmp_path / "a.csv")
    file_server.is_interrupted = True
    with pytest.raises(InputError, match="cannot be read"):
        read_columns(url)
    file_server.is_interrupted = False
    for row_count in 30, 20:
        write_events(tmp_path / "a.csv", VALUES[:row_count])
        assert read_columns(url)["x"] == VALUES[:row_count]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("forbidden/a.csv", "403 Forbidden"),
        ("forbidden/*.csv", "403 Forbidden"),
        ("private/b.csv", "There is no file"),
        ("private/b*.csv", "No file matches"),
        ("private/a.csv", "has no column 'z'"),
        ("private/damaged.root", "cannot be read as ROOT"),
        ("private/damaged.parquet", "cannot be read as Parquet"),
        ("private/damaged.zip", "has no known ending"),
    ],
)
def test_http_errors_name_the_cause_but_no_credential(tmp_path, file_server, path, message):
    write_events(tmp_path / "a.csv")
    for suffix in "root", "parquet", "zip":
        (tmp_path / f"damaged.{suffix}").write_bytes(gzip.compress(bytes(range(256))) * 9)
    host = file_server.host
    for url in f"http://{host}/{path}?authz={TOKEN}", f"http://user:{TOKEN}@{host}/{path}":
        with pytest.raises(InputError, match=message) as error:
            read_columns(url, ["z"])
        assert "SECRET" not in "".join(traceback.format_exception(error.value))


def test_http_without_its_library_names_the_extra(monkeypatch, file_server):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(ToolError, match="'http' extra"):
        locate_files(f"http://{file_server.host}/public/a.csv")


def test_serialized_config_has_no_credentials():
    files = ["https://user:SECRET@host/a.root", "root://host//a?.root?authz=Bearer SECRET"]
    samples = {kind: {"kind": kind, "files": files} for kind in ("signal", "background")}
    config = Analysis(mass="m", features=["x"], samples=samples).model_dump()
    expected = ["https://***@host/a.root", "root://host//a?.root?***"]
    assert config["samples"]["signal"]["files"] == expected
