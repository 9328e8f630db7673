"""The singlet T: its UFO model, its branching ratio, and the processes in MadGraph's notation."""

import math
import re
import shutil
from importlib.resources import files
from pathlib import Path

from anymass.vlq.benchmark import FERMI, M_W, M_Z, V_TB
from anymass.vlq.pdg import UFO_T_QUARK
from anymass.vlq.simulation.tools import SimulationTools
from anymass.vlq.widths import partial_widths

UFO_NAME = "singlet_t"
RELATIVE_WIDTH = 0.01
"""Γ / M of T in the generated events."""
WIDTH_TOP, WIDTH_Z, WIDTH_W = 1.4915, 2.441404, 2.0476

# $$ excludes the s channel, which is negligible and diverges without a cut on the jet.
SIGNAL_PROCESS = "p p > tp b~ j $$ w+ w-"
BACKGROUND_PROCESS = "p p > z w+ j j"
# One combination of lepton flavours represents all four. The sampler draws the actual flavours.
SIGNAL_DECAYS = ", (tp > t z, (t > b w+, w+ > mu+ vm), z > e+ e-)"
BACKGROUND_DECAYS = ", z > e+ e-, w+ > mu+ vm"
LEPTON_COMBINATION_COUNT = 4


def read_card(name: str) -> str:
    """Return the text of an input file for MadGraph, Pythia or Delphes, from cards/."""
    return (files("anymass.vlq.simulation") / "cards" / name).read_text(encoding="utf-8")


def write_ufo_model(tools: SimulationTools, directory: Path) -> None:
    """Write MadGraph's Standard Model, extended by T, to `directory`/`UFO_NAME`."""
    source_directory, model_directory = tools.madgraph_directory / "models/sm", directory / UFO_NAME
    ignored = shutil.ignore_patterns("*.pkl", "__pycache__", "decays.py", "restrict_*")
    shutil.copytree(source_directory, model_directory, ignore=ignored)
    (model_directory / "singlet.py").write_text(read_card("singlet.py"), encoding="utf-8")
    with (model_directory / "__init__.py").open("a", encoding="utf-8") as init_file:
        init_file.write("\nimport singlet\n")
    restriction = (source_directory / "restrict_default.dat").read_text(encoding="utf-8")
    restriction = re.sub(r"(?im)^Block MASS.*", rf"\g<0>\n {UFO_T_QUARK} 1000.0", restriction)
    restriction += f"\nDECAY {UFO_T_QUARK} 10.0\nBlock SINGLET\n 1 {V_TB}\n"
    (model_directory / "restrict_default.dat").write_text(restriction, encoding="utf-8")


def replace_t_mass(param_card: str, mass: float) -> str:
    """Return `param_card` with T's mass set to `mass`, and its width to `RELATIVE_WIDTH` of it."""
    width = RELATIVE_WIDTH * mass
    param_card = re.sub(rf"(?m)^\s+{UFO_T_QUARK} \S+", f"  {UFO_T_QUARK} {mass:e}", param_card)
    return re.sub(rf"(?m)^DECAY {UFO_T_QUARK} \S+", f"DECAY {UFO_T_QUARK} {width:e}", param_card)


def branching_ratio(mass: float) -> float:
    """Return the branching ratio of T → t Z → ℓ⁺ν b ℓ⁺ℓ⁻, with ℓ = e or μ, at `mass` in GeV."""
    widths = partial_widths(mass)
    return widths["Zt"] / sum(widths.values()) * compute_leptonic_branching_ratio()


def compute_leptonic_branching_ratio() -> float:
    """Return BR(W → ℓν) × BR(Z → ℓℓ) at tree level, summed over ℓ = e and μ."""
    sin2_theta_w = 1 - (M_W / M_Z) ** 2
    w_partial_width = FERMI * M_W**3 / (6 * math.sqrt(2) * math.pi)
    z_partial_width = (
        FERMI * M_Z**3 / (24 * math.sqrt(2) * math.pi) * (1 + (1 - 4 * sin2_theta_w) ** 2)
    )
    return LEPTON_COMBINATION_COUNT * w_partial_width / WIDTH_W * z_partial_width / WIDTH_Z
