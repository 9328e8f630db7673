"""Running `anymass` as a process."""

import re
import subprocess
import sys

COMMAND = [sys.executable, "-m", "anymass"]


def run_command(directory, *arguments):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=directory, capture_output=True, text=True
    )


def run_successfully(directory, *arguments):
    process = run_command(directory, *arguments)
    assert (process.returncode, "Warning" in process.stderr) == (0, False), process.stderr
    return process.stdout


def get_error_message(directory, *arguments):
    """Return the message of a command that fails cleanly and changes no file."""
    before = {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}
    process = run_command(directory, *arguments)
    assert (process.returncode, process.stdout) == (1, "")
    assert {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")} == before
    lines = process.stderr.splitlines()
    (message,) = [line for line in lines if not re.fullmatch(r"Note: .*|.*\.\.\.", line)]
    assert len(message) < 300
    return message
