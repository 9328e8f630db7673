"""Fields and momentum components of Awkward arrays of records, such as TLorentzVectors."""

from typing import Any

import awkward as ak
import numpy as np
import vector

from anymass.events.momentum_fields import MOMENTUM_PROPERTIES, find_momentum_fields


def split_fields(records: Any, prefix: str = "") -> dict[str, Any]:
    """Return the leaves of `records` by their dotted paths, as fP.fX for a TLorentzVector.

    In a split ROOT branch, a field's name repeats those of its parents, which are removed here.
    """
    leaves: dict[str, Any] = {}
    for name in records.fields:
        path = prefix + name.rpartition(".")[2]
        leaves |= split_fields(records[name], f"{path}.") or {path: records[name]}
    return leaves


def get_field(records: Any, path: str) -> Any | None:
    """Return the field at the dotted `path` of `records`, or None if there is none."""
    for name in records.fields:
        for spelling in name, name.rpartition(".")[2]:
            if path == spelling:
                return records[name]
            if path.startswith(f"{spelling}."):
                return get_field(records[name], path.removeprefix(f"{spelling}."))
    return None


def make_momenta(leaves: dict[str, Any]) -> Any | None:
    """Return the four-vectors that `leaves` describe, or None if they describe none.

    A vector with two components has pz = 0, and one with two or three has no mass.
    """
    if not (fields := find_momentum_fields(leaves)):
        return None
    components = {name: ak.values_astype(leaves[path], float) for name, path in fields.items()}
    zeros = ak.zeros_like(next(iter(components.values())))
    for names in ("pz", "eta"), ("mass", "energy"):
        if not any(name in components for name in names):
            components[names[0]] = zeros
    return vector.zip(components)


def compute_momentum_property(leaves: dict[str, Any], name: str) -> Any | None:
    """Return the property `name` of the four-vectors in `leaves`, or None if there is none."""
    if name not in MOMENTUM_PROPERTIES or (momenta := make_momenta(leaves)) is None:
        return None
    with np.errstate(all="ignore"):
        return getattr(momenta, MOMENTUM_PROPERTIES[name])
