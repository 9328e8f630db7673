"""Recognizing the coordinates of a momentum by the names of a record's fields."""

import re
from collections.abc import Iterable

MOMENTUM_PROPERTIES = {
    **{name: name for name in ("pt", "eta", "phi", "mass", "energy", "px", "py", "pz", "p", "mt")},
    "rapidity": "rapidity",
    "m": "mass",
    "e": "energy",
}
"""The property of the `vector` library that each attribute of a four-vector stands for."""

_ALIASES_BY_COORDINATE = {
    "pt": ("pt", "fpt", "met"),
    "eta": ("eta", "feta"),
    "phi": ("phi", "fphi"),
    "mass": ("mass", "m", "fm"),
    "px": ("px", "fx"),
    "py": ("py", "fy"),
    "pz": ("pz", "fz"),
    "energy": ("energy", "e", "fe", "ft"),
}
"""The lowercase names of fields, in order of priority."""
_AZIMUTHAL_COORDINATES = ("pt", "phi"), ("px", "py")
_REDUCED_VECTOR_FIELDS = "fX", "fCoordinates.fX", "PT", "MET"
"""The first field of ROOT's two- and three-vectors, and of Delphes's massless objects."""
_WRAPPER_REGEX = re.compile(r"^(fP|fCoordinates)\.")
"""TLorentzVector and ROOT::Math::LorentzVector keep their components in these members."""


def find_momentum_fields(paths: Iterable[str]) -> dict[str, str]:
    """Return the one of `paths` that holds each coordinate of a momentum, or {} if they hold none.

    The keys are the coordinate names of the `vector` library.
    """
    paths_by_alias = {_WRAPPER_REGEX.sub("", path).lower(): path for path in paths}
    fields = {
        coordinate: paths_by_alias[alias]
        for coordinate, aliases in _ALIASES_BY_COORDINATE.items()
        for alias in reversed(aliases)
        if alias in paths_by_alias
    }
    coordinates = next((pair for pair in _AZIMUTHAL_COORDINATES if set(pair) <= set(fields)), None)
    if coordinates is None:
        return {}
    optional = [
        next((name for name in names if name in fields), None)
        for names in (("eta", "pz") if "pt" in coordinates else ("pz", "eta"), ("mass", "energy"))
    ]
    # Only these classes leave out coordinates that are zero. Elsewhere one would be a guess.
    if None in optional and fields[coordinates[0]] not in _REDUCED_VECTOR_FIELDS:
        return {}
    return {name: fields[name] for name in (*coordinates, *filter(None, optional))}
