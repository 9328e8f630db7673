"""The flat score and the thresholds as functions of mass, in correctionlib's JSON format."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import correctionlib
import numpy as np
from scipy.special import expit

from anymass._version import __version__
from anymass.arrays import Floats
from anymass.exporters.probes import (
    FLAT_SCORE_TOLERANCE,
    SCORE_TOLERANCE,
    make_probe_points,
    require_agreement,
)
from anymass.model.conditional_cdf import ConditionalCDF
from anymass.model.model import Model

_EFFICIENCIES = [float(f"{digit}e-{power}") for power in range(1, 7) for digit in (5, 2, 1)]

JsonNode = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Corrections:
    """The corrections `flat_score` and `threshold` of one background distribution.

    The score axis of `cdf` is the score's logit if `of_logit`, and otherwise the score itself.
    Thresholds are written for the background efficiencies from `smallest_efficiency` upwards.
    """

    cdf: ConditionalCDF
    smallest_efficiency: float
    mass_name: str
    of_logit: bool

    @classmethod
    def from_model(cls, model: Model) -> Self:
        return cls(model.cdf, model.support.smallest_efficiency, model.columns.mass, of_logit=True)

    def write_json(self, path: Path) -> None:
        """Write the correction set to `path`."""
        corrections = [self._make_flat_score_correction()]
        if self._supported_efficiencies:
            corrections.append(self._make_threshold_correction())
        correction_set = {
            "schema_version": 2,
            "description": f"Written by anymass {__version__}. "
            "It holds only for the classifier that it was fitted to.",
            "corrections": corrections,
        }
        text = json.dumps(correction_set, separators=(",", ":"), allow_nan=False)
        path.write_text(text, encoding="utf-8")

    def check_json(self, path: Path) -> int:
        """Evaluate `path` in correctionlib, compare it with `cdf`, and return the probe count."""
        corrections = correctionlib.CorrectionSet.from_string(path.read_text(encoding="utf-8"))
        mass, axis_value = make_probe_points(self.cdf)
        to_score = expit if self.of_logit else np.asarray
        actual = corrections["flat_score"].evaluate(to_score(axis_value), mass)
        require_agreement("flat_score", actual, self.cdf(axis_value, mass), FLAT_SCORE_TOLERANCE)
        unique_masses = np.unique(mass)
        for efficiency in self._supported_efficiencies:
            actual = corrections["threshold"].evaluate(f"{efficiency:g}", unique_masses)
            expected = to_score(self.cdf.compute_quantile(1 - efficiency, unique_masses))
            tolerance = SCORE_TOLERANCE * max(1, *abs(expected))
            require_agreement("threshold", actual, expected, tolerance)
        return len(mass)

    @property
    def _supported_efficiencies(self) -> list[float]:
        return [value for value in _EFFICIENCIES if value >= self.smallest_efficiency]

    @property
    def _mass_variable(self) -> JsonNode:
        return {"name": "mass", "type": "real", "description": self.mass_name}

    def _make_flat_score_correction(self) -> JsonNode:
        grid = {
            "nodetype": "multibinning",
            "inputs": ["mass", "score"],
            "edges": [self.cdf.mass.tolist(), self.cdf.logit.tolist()],
            "content": _make_bilinear_cells(self.cdf),
            "flow": "clamp",
        }
        clamped_grid = _make_clamp("mass", "x", self.cdf.mass, grid)
        axis_expression = "log(x/(1-x))" if self.of_logit else "x"
        return {
            "name": "flat_score",
            "description": "P(a background event of this mass has a lower score)",
            "version": 1,
            "inputs": [{"name": "score", "type": "real"}, self._mass_variable],
            "output": {"name": "flat_score", "type": "real"},
            "generic_formulas": [
                _make_formula("[2]+[3]*(x-[0])+([4]+[5]*(x-[0]))*(y-[1])", "score", "mass")
            ],
            "data": _make_clamp("score", axis_expression, self.cdf.logit, clamped_grid),
        }

    def _make_threshold_correction(self) -> JsonNode:
        quantile = "[0]+([2]+[3]*(x-[1]))/([4]+[5]*(x-[1]))"
        curves = [
            {"key": f"{efficiency:g}", "value": _make_quantile_curve(self.cdf, 1 - efficiency)}
            for efficiency in self._supported_efficiencies
        ]
        category = {"nodetype": "category", "input": "background_efficiency", "content": curves}
        return {
            "name": "threshold",
            "description": "The score above which this fraction of the background lies",
            "version": 1,
            "inputs": [{"name": "background_efficiency", "type": "string"}, self._mass_variable],
            "output": {"name": "score", "type": "real"},
            "generic_formulas": [
                _make_formula(f"1/(1+exp(0-({quantile})))" if self.of_logit else quantile, "mass")
            ],
            "data": _make_clamp("mass", "x", self.cdf.mass, category),
        }


def write_correctionlib(model: Model, path: Path) -> None:
    """Write the flat score and the thresholds of `model` to the JSON file `path`."""
    Corrections.from_model(model).write_json(path)


def check_correctionlib(model: Model, path: Path) -> int:
    """Evaluate `path` in correctionlib, compare it with `model`, and return the probe count."""
    return Corrections.from_model(model).check_json(path)


def _make_bilinear_cells(cdf: ConditionalCDF) -> list[JsonNode | float]:
    """Return a bilinear formula for each cell of the table, or a number where it is constant.

    The parameters are the logit, mass and value at the lower corner, and the three derivatives.
    """
    mass, logit = np.meshgrid(cdf.mass, cdf.logit, indexing="ij")
    logit_slope = np.diff(cdf.table, axis=1) / np.diff(logit, axis=1)
    mass_slope, cross_slope = (
        np.diff(values, axis=0) / np.diff(cdf.mass)[:, None] for values in (cdf.table, logit_slope)
    )
    corner = logit[:-1, :-1], mass[:-1, :-1], cdf.table[:-1, :-1]
    parameters = np.stack([*corner, logit_slope[:-1], mass_slope[:, :-1], cross_slope], axis=-1)
    return [
        _make_formula_reference([low_logit, low_mass, value, *slopes]) if any(slopes) else value
        for low_logit, low_mass, value, *slopes in np.concatenate(parameters).tolist()
    ]


def _make_quantile_curve(cdf: ConditionalCDF, level: float) -> JsonNode:
    """Return the logit at which `cdf` equals `level`, as a function of the mass.

    Within one cell of the bilinear table, that logit is exactly a ratio of two linear functions of
    the mass. The bin edges are therefore the mass nodes and the masses at which the cell changes.
    """
    mass, table = cdf.mass, cdf.table
    slope = np.diff(table, axis=0) / np.diff(mass)[:, None]
    with np.errstate(all="ignore"):
        crossing = mass[:-1, None] + (level - table[:-1]) / slope
    edges = np.union1d(mass, crossing[(mass[:-1, None] < crossing) & (crossing < mass[1:, None])])
    centers = (edges[:-1] + edges[1:]) / 2
    row = np.searchsorted(mass, edges[:-1], side="right") - 1
    column = (table[row] + slope[row] * (centers - mass[row])[:, None] <= level).sum(axis=1) - 1
    logit_step = np.diff(cdf.logit)[column]
    numerator = logit_step * (level - table[row, column]), -logit_step * slope[row, column]
    denominator = np.diff(table)[row, column], np.diff(slope)[row, column]
    parameters = np.column_stack([cdf.logit[column], mass[row], *numerator, *denominator])
    return {
        "nodetype": "binning",
        "input": "mass",
        "edges": edges.tolist(),
        "content": [_make_formula_reference(values) for values in parameters.tolist()],
        "flow": "clamp",
    }


def _make_formula(expression: str, *variables: str) -> JsonNode:
    return {
        "nodetype": "formula",
        "parser": "TFormula",
        "expression": expression,
        "variables": variables,
    }


def _make_formula_reference(parameters: list[float]) -> JsonNode:
    """Return a call of the correction's only generic formula with `parameters`."""
    return {"nodetype": "formularef", "index": 0, "parameters": parameters}


def _make_clamp(name: str, expression: str, nodes: Floats, content: JsonNode) -> JsonNode:
    """Return `content` with the input `name` replaced by `expression`, clamped to `nodes`."""
    rule = _make_formula(f"min(max({expression},[0]),[1])", name)
    rule["parameters"] = [nodes[0], nodes[-1]]
    return {"nodetype": "transform", "input": name, "rule": rule, "content": content}
