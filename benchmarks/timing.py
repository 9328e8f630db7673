"""Measuring the wall time of a call, and the wall time and peak memory of a command."""

import subprocess
import sys
import time
from typing import NamedTuple

# A child process inherits its parent's peak memory, so a small launcher starts the command.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    peak_gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gigabytes:.2f} GB"


def measure_command(*arguments) -> ResourceUsage:
    """Run `anymass` with `arguments`, and return its wall time and peak resident memory."""
    command = [sys.executable, "-m", "anymass", *map(str, arguments)]
    stdout = subprocess.check_output([sys.executable, "-c", LAUNCHER_SCRIPT, *command], text=True)
    seconds, kibibytes = map(float, stdout.split()[-2:])
    return ResourceUsage(seconds, kibibytes * 1024 / 1e9)


def time_call(function, *arguments, **keywords):
    """Call `function`, and return its result and the wall time in seconds."""
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start
