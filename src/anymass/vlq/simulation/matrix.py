"""MadGraph's standalone matrix elements, compiled into a shared library and called on arrays."""

import ctypes
import json
import re
import shutil
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

import numpy as np

from anymass.arrays import Floats, Ints
from anymass.vlq.simulation import model
from anymass.vlq.simulation.tools import SimulationTools

ALPHA_S = 0.118
"""The strong coupling in the parameter card, at which the matrix elements are evaluated."""
DEFAULT_T_MASS = 1000.0
_COMPILER_FLAGS = (
    *("-shared", "-fPIC", "-ffixed-line-length-132", "-w", "-O3"),
    # The useful subset of -ffast-math. The full option would change the floating-point mode of
    # the Python process that loads the library.
    *("-fcx-limited-range", "-ffinite-math-only", "-fno-signed-zeros", "-fno-trapping-math"),
    *("-fassociative-math", "-freciprocal-math"),
)


@dataclass(frozen=True)
class MatrixElement:
    """One matrix element, which is shared by the subprocesses in the rows of `flavours`."""

    index: int
    has_mirror_process: bool
    """Whether swapping the incoming partons gives a distinct subprocess."""
    flavours: Ints
    """PDG codes [subprocess, leg]."""
    colour_flows: Ints
    """Colour and anticolour tags [flow, leg, 2]."""


def build_library(tools: SimulationTools, process: str, output_directory: Path) -> None:
    """Generate the matrix elements of `process`, and compile them into a new directory."""
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        model.write_ufo_model(tools, directory)
        (directory / "export.py").write_text(model.read_card("export.py"), encoding="utf-8")
        tools.run_program(
            ["python3", "export.py", tools.madgraph_directory, model.UFO_NAME, process], directory
        )
        cases, sources = [], []
        for index, element in enumerate(json.loads((directory / "elements.json").read_bytes())):
            source = directory / "me/SubProcesses" / element["name"] / "matrix.f"
            # MadGraph returns the sum over colours. Choosing a flow needs the amplitude of each.
            text = re.sub(
                r"(?m)^ +\w+_MATRIX = 0\.D0$",
                r"      CALL ADD_FLOWS(JAMP, NCOLOR)\n\g<0>",
                source.read_text(encoding="utf-8"),
            )
            source.write_text(text, encoding="utf-8")
            routine = re.findall(r"SUBROUTINE (\w+_SMATRIX)\(", text)[0]
            cases.append(f"case ({index}); call {routine}(momenta(:, :, k), squared(k))")
            sources.append(source)
        wrapper = Template(model.read_card("batch.f90")).substitute(cases="\n".join(cases))
        (directory / "batch.f90").write_text(wrapper, encoding="utf-8")
        sources += sorted(directory.glob("me/Source/DHELAS/*.f"))
        for pattern in "couplings*.f", "lha_read.f", "rw_para.f", "printout.f", "model_functions.f":
            sources += sorted(directory.glob(f"me/Source/MODEL/{pattern}"))
        output_directory.mkdir()
        library_path = output_directory / "matrix.so"
        tools.run_program(
            ["gfortran", *_COMPILER_FLAGS, "batch.f90", *sources, "-o", library_path], directory
        )
        for name in "elements.json", "me/Cards/param_card.dat", "me/Cards/ident_card.dat":
            shutil.copy(directory / name, output_directory)


class MatrixElementLibrary:
    """The output of `build_library`, loaded with T's mass set to `t_mass` in GeV.

    The model parameters are Fortran globals, so use one instance at a time per Python process.
    """

    def __init__(self, directory: Path, t_mass: float = DEFAULT_T_MASS) -> None:
        self.elements = [
            MatrixElement(
                index, item["mirrored"], np.array(item["flavours"]), np.array(item["colour_flows"])
            )
            for index, item in enumerate(json.loads((directory / "elements.json").read_bytes()))
        ]
        self._library = ctypes.CDLL(str(directory.resolve() / "matrix.so"))
        param_card = (directory / "param_card.dat").read_text(encoding="utf-8")
        param_card = model.replace_t_mass(param_card, t_mass)
        with TemporaryDirectory() as temporary_directory:
            shutil.copy(directory / "ident_card.dat", temporary_directory)
            Path(temporary_directory, "param_card.dat").write_text(param_card, encoding="utf-8")
            with chdir(temporary_directory):
                self._library.read_parameters()

    def compute_squared_amplitude(
        self, element: MatrixElement, momenta: Floats
    ) -> tuple[Floats, Floats]:
        """Return the averaged |M|² of each event, and the colour-flow weights [event, flow].

        `momenta` has the shape [leg, component, event].
        """
        momenta_by_event = np.ascontiguousarray(momenta.transpose(2, 0, 1))
        event_count, leg_count, _ = momenta_by_event.shape
        flow_count = len(element.colour_flows)
        squared_amplitude, flow_weights = np.empty(event_count), np.empty((event_count, flow_count))
        pointers = momenta_by_event.ctypes, squared_amplitude.ctypes, flow_weights.ctypes
        self._library.evaluate(element.index, event_count, leg_count, flow_count, *pointers)
        return squared_amplitude, flow_weights
