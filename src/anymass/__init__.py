"""One classifier for every mass, and a cut that keeps the background's shape.

Each command is a function here: `init`, `run`, `search`, `compare`, `apply`, `flatten` and
`export`. `MassUnspecificClassifier` is the same classifier as a scikit-learn estimator. To score
with a saved model, call `load`, which imports no training library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anymass._version import __version__ as __version__
from anymass.errors import AnymassError, AnymassWarning, InputError, ModelFileError

if TYPE_CHECKING:
    from anymass.config.schema import Analysis, Sample
    from anymass.estimators.flat_score import FlatScore, fit_flat_score
    from anymass.estimators.mass_unspecific import MassUnspecificClassifier
    from anymass.estimators.parameterized import ParameterizedClassifier
    from anymass.inference.counting import upper_limit
    from anymass.inference.hypothesis_tests import Limit
    from anymass.model.model import Model, load
    from anymass.workflows.apply import ApplyResult, apply
    from anymass.workflows.compare import CompareResult, compare
    from anymass.workflows.export import ExportResult, export
    from anymass.workflows.flatten import FlattenResult, flatten
    from anymass.workflows.init import InitResult, init
    from anymass.workflows.run import RunResult, run
    from anymass.workflows.search import SearchResult, search

__all__ = [
    "Analysis",
    "AnymassError",
    "AnymassWarning",
    "ApplyResult",
    "CompareResult",
    "ExportResult",
    "FlatScore",
    "FlattenResult",
    "InitResult",
    "InputError",
    "Limit",
    "MassUnspecificClassifier",
    "Model",
    "ModelFileError",
    "ParameterizedClassifier",
    "RunResult",
    "Sample",
    "SearchResult",
    "apply",
    "compare",
    "export",
    "fit_flat_score",
    "flatten",
    "init",
    "load",
    "run",
    "search",
    "upper_limit",
]

# Imported on first use, so that the command line starts quickly.
_NAMES_BY_MODULE = {
    "config.schema": ["Analysis", "Sample"],
    "estimators.flat_score": ["FlatScore", "fit_flat_score"],
    "estimators.mass_unspecific": ["MassUnspecificClassifier"],
    "estimators.parameterized": ["ParameterizedClassifier"],
    "inference.counting": ["upper_limit"],
    "inference.hypothesis_tests": ["Limit"],
    "model.model": ["Model", "load"],
    "workflows.apply": ["ApplyResult", "apply"],
    "workflows.compare": ["CompareResult", "compare"],
    "workflows.export": ["ExportResult", "export"],
    "workflows.flatten": ["FlattenResult", "flatten"],
    "workflows.init": ["InitResult", "init"],
    "workflows.run": ["RunResult", "run"],
    "workflows.search": ["SearchResult", "search"],
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"anymass.{module}"), name)
    raise AttributeError(f"module 'anymass' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
