"""Parton densities and the strong coupling of NNPDF2.3 LO, which is MadGraph's default set."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import RectBivariateSpline

from anymass.arrays import Floats
from anymass.vlq.benchmark import M_Z

PDF_SET = "NNPDF23_lo_as_0130_qed"
LHAPDF_ID = 247000
_ALPHA_S_AT_M_Z = 0.130


class PartonDensities:
    """Pythia's copy of the LHAPDF grid, interpolated with cubic splines in log x and log Q."""

    def __init__(self, pythia_data_directory: Path) -> None:
        path = pythia_data_directory / "pdfdata" / f"{PDF_SET}_0000.dat"
        _header, grid, *_ = path.read_text(encoding="utf-8").split("---")
        x_line, q_line, code_line, *value_lines = grid.strip().splitlines()
        x, q, codes = (np.array(line.split(), dtype=float) for line in (x_line, q_line, code_line))
        values = np.loadtxt(value_lines).reshape(len(x), len(q), len(codes))
        self._splines = {
            int(code): RectBivariateSpline(np.log(x), np.log(q), values[:, :, index])
            for index, code in enumerate(codes)
        }

    def compute_density(self, pdg_code: int, x: Floats, scale: Floats) -> Floats:
        """Return f(x, Q) of a parton, at the momentum fraction `x` and Q = `scale` in GeV."""
        return np.maximum(self._splines[pdg_code].ev(np.log(x), np.log(scale)), 0) / x


def compute_strong_coupling(scale: Floats) -> Floats:
    """Return α_s at `scale` in GeV, run at two loops with five flavours as MadEvent does."""
    return np.interp(np.log(scale / M_Z), *_tabulate_strong_coupling())


@cache
def _tabulate_strong_coupling() -> tuple[Floats, Floats]:
    """Return ascending values of ln(Q / M_Z) from −3 to 6, and α_s at each."""

    def compute_beta_function(_: float, alpha: Floats) -> Floats:
        return -2 * alpha**2 * (23 / (12 * np.pi) + 58 / (24 * np.pi**2) * alpha)

    def solve_running(log_scales: Floats) -> Floats:
        interval = 0, log_scales[-1]
        [alpha] = solve_ivp(
            compute_beta_function, interval, [_ALPHA_S_AT_M_Z], t_eval=log_scales, rtol=1e-9
        ).y
        return alpha

    above = np.linspace(0, 6, 1200)
    below = -above / 2
    return np.r_[below[:0:-1], above], np.r_[solve_running(below)[:0:-1], solve_running(above)]
