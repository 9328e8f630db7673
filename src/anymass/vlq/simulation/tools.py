"""Locating, installing and running MadGraph, Pythia and Delphes."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from anymass.errors import InputError, ToolError
from anymass.progress import Progress, ignore_progress

_CHANNEL_ARGUMENTS = ("--override-channels", "--channel", "conda-forge")
_MADGRAPH_PACKAGE = "mg5amcnlo=3.5.7=py311*"
_OTHER_PACKAGES = (
    *("python=3.11", "pythia8=8.312", "delphes=3.5.1"),
    *("fortran-compiler", "cxx-compiler", "make", "six", "numpy", "bc"),
)


@dataclass(frozen=True)
class SimulationTools:
    """The locations of the external programs and their data."""

    madgraph_directory: Path
    """The directory that contains bin/mg5_aMC."""
    delphes_executable: Path
    """The program DelphesPythia8."""
    detector_card: Path
    pythia_data_directory: Path
    """Pythia's directory share/Pythia8."""
    search_path: str
    """The value of PATH for the programs."""

    def run_program(self, command: Sequence[str | Path], working_directory: Path) -> str:
        """Run `command` in the environment that the tools need, and return its standard output."""
        variables = {
            "PATH": self.search_path,
            "PYTHIA8DATA": str(self.pythia_data_directory / "xmldoc"),
            # MadEvent uses print formats that recent Fortran libraries otherwise reject.
            "FFLAGS": "-w -fPIC -std=legacy",
        }
        return _run_subprocess(command, working_directory, os.environ | variables)

    def read_versions(self) -> dict[str, str]:
        """Return the version of each program, or "unknown" where its files do not state it."""
        delphes_directory = self.delphes_executable.parent
        delphes_path = next(
            delphes_directory.parent.glob("conda-meta/delphes-*.json"),
            delphes_directory / "VERSION",
        )
        pythia_path = self.pythia_data_directory / "xmldoc/Version.xml"
        return {
            "madgraph": _read_version(r"version = (\S+)", self.madgraph_directory / "VERSION"),
            "pythia": _read_version(r'versionNumber" default="(.+?)"', pythia_path),
            "delphes": _read_version(r'"version": "(.+?)"', delphes_path),
        }


def find_tools(
    directories: Sequence[Path] = (), progress: Progress = ignore_progress
) -> SimulationTools:
    """Locate the tools in `directories`, or else in the user cache, installing them if needed."""
    directories = [directory.resolve() for directory in directories] or [_install_tools(progress)]

    def find_path(*relative_paths: str) -> Path:
        for path in (directory / name for directory in directories for name in relative_paths):
            if path.exists():
                return path.resolve()
        raise InputError(
            f"There is no {relative_paths[0]} in {' or '.join(map(str, directories))}. Pass "
            "--tools for each directory of MadGraph, Pythia and Delphes, or omit it to "
            "install them."
        )

    bin_directories = [str(directory / "bin") for directory in directories]
    return SimulationTools(
        madgraph_directory=find_path("bin/mg5_aMC").parent.parent,
        delphes_executable=find_path("bin/DelphesPythia8", "DelphesPythia8"),
        detector_card=find_path("cards/delphes_card_HLLHC.tcl"),
        pythia_data_directory=find_path("share/Pythia8"),
        search_path=os.pathsep.join([*bin_directories, *os.get_exec_path()]),
    )


def _read_version(pattern: str, path: Path) -> str:
    match = re.search(pattern, path.read_text(encoding="utf-8")) if path.is_file() else None
    return match[1] if match else "unknown"


def _install_tools(progress: Progress) -> Path:
    """Create the conda environment in the user cache unless it exists, and return its prefix."""
    prefix = user_cache_path("anymass", ensure_exists=True) / "vlq-tools"
    completion_marker = prefix / "complete"
    with FileLock(prefix.with_suffix(".lock")):
        if completion_marker.exists():
            return prefix
        if not shutil.which("micromamba"):
            raise ToolError(
                "Installing MadGraph, Pythia and Delphes needs micromamba, which is not on the "
                "PATH. Get it from https://mamba.readthedocs.io (Installation, Micromamba), or "
                "pass the directories of your own installations with --tools."
            )
        shutil.rmtree(prefix, ignore_errors=True)
        # Installing MadGraph by URL skips its dependencies for lepton beams and higher orders,
        # which are not needed here and which the solver cannot always satisfy.
        search_command = ["micromamba", "search", "--json", *_CHANNEL_ARGUMENTS, _MADGRAPH_PACKAGE]
        packages = json.loads(_run_subprocess(search_command))["result"]["pkgs"]
        if not packages:
            raise ToolError(
                f"conda-forge has no {_MADGRAPH_PACKAGE} for this platform. Pass the directories "
                "of your own installations with --tools."
            )
        steps = [["create", *_OTHER_PACKAGES], ["install", packages[0]["url"]]]
        for step in progress(steps, "Installing", len(steps)):
            _run_subprocess(["micromamba", *step, "--yes", "--prefix", prefix, *_CHANNEL_ARGUMENTS])
        completion_marker.touch()
    return prefix


def _run_subprocess(
    command: Sequence[str | Path],
    working_directory: Path | None = None,
    environment: dict[str, str] | None = None,
) -> str:
    """Return the standard output of `command`, or raise ToolError with the end of its output."""
    result = subprocess.run(
        command,
        cwd=working_directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        tail = "\n".join([*result.stdout.splitlines()[-10:], *result.stderr.splitlines()[-10:]])
        raise ToolError(f"{Path(command[0]).name} failed with status {result.returncode}:\n{tail}")
    return result.stdout
