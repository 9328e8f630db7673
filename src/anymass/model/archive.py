"""The model file: a ZIP archive of `model.json` and NumPy arrays. See docs/model-file.md.

Every key and member name of the format is spelled out here, so that renaming a field of the
model's classes cannot change the format.
"""

import io
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from anymass._version import __version__
from anymass.atomic_write import stage_output
from anymass.errors import ModelFileError
from anymass.events.folds import FOLD_COUNT
from anymass.model.array_checks import require_condition
from anymass.model.columns import InputColumns
from anymass.model.conditional_cdf import ConditionalCDF, CutSupport
from anymass.model.domain import InputDomain
from anymass.model.ensemble import Ensemble
from anymass.model.forest import Forest
from anymass.model.near_copies import MAX_KEY_COUNT, EventKey
from anymass.model.network import InputScaling, Network

FORMAT_VERSION: Literal[3] = 3
MAX_UNPACKED_BYTES = 256 * 2**20
_MAX_HEADER_BYTES = 4 * 2**20

_ARRAY_FIELDS: dict[type, dict[str, str]] = {
    Ensemble: {"scaled": "scaled"},
    InputScaling: {"knots": "knots", "levels": "levels", "flagged": "flagged"},
    ConditionalCDF: {
        "mass": "mass",
        "logit": "logit",
        "table": "table",
        "local_ranges": "local_ranges",
    },
    CutSupport: {"efficiency": "efficiency", "kept": "kept", "tied": "tied"},
    InputDomain: {"bounds": "bounds", "sentinels": "sentinels", "counts": "counts"},
    EventKey: {"columns": "columns", "hashes": "hashes", "event_ids": "event_ids"},
    Forest: {
        "feature": "feature",
        "threshold": "threshold",
        "missing_right": "missing_right",
        "leaf": "leaf",
    },
    Network: {"w1": "w1", "b1": "b1", "w2": "w2", "b2": "b2", "w3": "w3", "b3": "b3"},
}
"""For each class, the name of each archive member, and the field that holds its array."""


class _ColumnsHeader(BaseModel):
    """The value of `columns` in `model.json`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    names: tuple[str, ...]
    mass: str
    event_id: str | None
    missing: tuple[float, ...]
    selection_missing: tuple[float, ...]
    carried: tuple[str, ...]
    definitions: tuple[tuple[str, str], ...]
    preselection: str | None
    ranges: tuple[tuple[float, float], ...] = Field(min_length=1)
    scales: tuple[float, ...]


class _KeyHeader(BaseModel):
    """An item of `keys` in `model.json`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    rounded_bits: int
    collisions: int = Field(ge=0, lt=2**63)


class _Header(BaseModel):
    """The content of `model.json`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    format: Literal["anymass-model"]
    version: Literal[3]
    written_by: str
    columns: _ColumnsHeader
    use_mass: bool
    tree_share: float
    smallest_efficiency: float
    effective_background_events: float
    training: dict[str, str]
    training_events: int | None = Field(lt=2**63)
    keys: tuple[_KeyHeader, ...] = Field(max_length=MAX_KEY_COUNT)


def write_archive(
    path: str | os.PathLike[str],
    columns: InputColumns,
    ensemble: Ensemble,
    cdf: ConditionalCDF,
    support: CutSupport,
    training_record: dict[str, str],
    domain: InputDomain | None,
    event_keys: tuple[EventKey, ...],
) -> None:
    """Write the components of a model to `path`, atomically."""
    header = _Header(
        format="anymass-model",
        version=FORMAT_VERSION,
        written_by=f"anymass {__version__}",
        columns=_ColumnsHeader(
            names=columns.names,
            mass=columns.mass,
            event_id=columns.event_id,
            missing=columns.missing,
            selection_missing=columns.selection_missing,
            carried=columns.carried,
            definitions=columns.definitions,
            preselection=columns.preselection,
            ranges=columns.ranges,
            scales=columns.scales,
        ),
        use_mass=ensemble.use_mass,
        tree_share=ensemble.tree_share,
        smallest_efficiency=support.smallest_efficiency,
        effective_background_events=support.effective_events,
        training=training_record,
        training_events=domain.event_count if domain else None,
        keys=tuple(
            _KeyHeader(rounded_bits=key.rounded_bits, collisions=key.collision_count)
            for key in event_keys
        ),
    )
    components = {
        "ensemble": ensemble,
        **({"scaling": ensemble.scaling} if ensemble.scaling else {}),
        "flattening": cdf,
        "support": support,
        **({"domain": domain} if domain else {}),
        **{f"key{index}": key for index, key in enumerate(event_keys)},
        **{f"forest{fold}": forest for fold, forest in enumerate(ensemble.forests)},
        **{f"network{fold}": network for fold, network in enumerate(ensemble.networks)},
    }
    members = {"model.json": header.model_dump_json(indent=2).encode()}
    for directory, component in components.items():
        for name, field in _ARRAY_FIELDS[type(component)].items():
            np.save(buffer := io.BytesIO(), getattr(component, field), allow_pickle=False)
            members[f"{directory}/{name}.npy"] = buffer.getvalue()
    with (
        stage_output(Path(path)) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so one model always gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_archive[Result](
    path: str | os.PathLike[str],
    build: Callable[..., Result],
) -> Result:
    """Pass the components stored at `path` to `build`. Any error becomes a `ModelFileError`."""
    if not Path(path).is_file():
        raise ModelFileError(f"There is no model file {os.fspath(path)!r}.")
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return build(**_read_components(archive, os.fspath(path)))
        except ModelFileError:
            raise
        except ValidationError as error:
            cause = "model.json: {loc}: {msg}".format(**error.errors()[0])
        # zipfile and NumPy raise errors of every kind on a damaged file.
        except Exception as error:
            cause = str(error).strip('"')
    raise ModelFileError(f"{os.fspath(path)} is damaged, or is not an anymass model ({cause}).")


def _read_components(archive: zipfile.ZipFile, path: str) -> dict[str, Any]:
    """Return the arguments of `write_archive` that `archive` was written with."""
    size = sum(member.file_size for member in archive.infolist())
    require_condition(
        size <= MAX_UNPACKED_BYTES, f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB"
    )
    require_condition(
        archive.getinfo("model.json").file_size <= _MAX_HEADER_BYTES, "its header is too large"
    )
    header, stored_version = _parse_header(archive.read("model.json"), path)

    def read_array(name: str) -> NDArray[Any]:
        if stored_version == 2 and name == "flattening/local_ranges":
            # In version 2, F is a spline that follows the sample's noise at every mass.
            mass = read_array("flattening/mass")
            return np.column_stack([mass[:-1], mass[1:], np.zeros(len(mass) - 1)])
        # Reading a member whole checks its CRC before NumPy parses it.
        content = io.BytesIO(archive.read(f"{name}.npy"))
        return np.ascontiguousarray(np.lib.format.read_array(content, allow_pickle=False))

    def read_component[Component](cls: type[Component], directory: str, **other: Any) -> Component:
        fields = _ARRAY_FIELDS[cls].items()
        return cls(**other, **{field: read_array(f"{directory}/{name}") for name, field in fields})

    columns = InputColumns(
        names=header.columns.names,
        mass=header.columns.mass,
        event_id=header.columns.event_id,
        missing=header.columns.missing,
        selection_missing=header.columns.selection_missing,
        carried=header.columns.carried,
        definitions=header.columns.definitions,
        preselection=header.columns.preselection,
        ranges=header.columns.ranges,
        scales=header.columns.scales,
    )
    has_trees, has_networks = header.tree_share > 0, header.tree_share < 1
    ensemble = read_component(
        Ensemble,
        "ensemble",
        use_mass=header.use_mass,
        tree_share=header.tree_share,
        forests=tuple(read_component(Forest, f"forest{k}") for k in range(FOLD_COUNT * has_trees)),
        scaling=read_component(InputScaling, "scaling") if has_networks else None,
        networks=tuple(
            read_component(Network, f"network{k}") for k in range(FOLD_COUNT * has_networks)
        ),
    )
    support = read_component(
        CutSupport,
        "support",
        smallest_efficiency=header.smallest_efficiency,
        effective_events=header.effective_background_events,
    )
    domain = None
    if header.training_events is not None:
        domain = read_component(InputDomain, "domain", event_count=header.training_events)
    event_keys = tuple(
        read_component(
            EventKey, f"key{index}", rounded_bits=key.rounded_bits, collision_count=key.collisions
        )
        for index, key in enumerate(header.keys)
    )
    return {
        "columns": columns,
        "ensemble": ensemble,
        "cdf": read_component(ConditionalCDF, "flattening"),
        "support": support,
        "training_record": header.training,
        "domain": domain,
        "event_keys": event_keys,
    }


def _parse_header(text: bytes, path: str) -> tuple[_Header, int]:
    """Return the header in the current format, and the version that it was stored in."""
    match json.loads(text):
        case {"format": "anymass-model", "version": int(version)} if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format version {version}, and anymass {__version__} reads up to "
                f"version {FORMAT_VERSION}. Upgrade anymass."
            )
        case {"version": 2, "columns": dict(columns), **content}:
            # In version 2, the sentinel values are missing in the preselection too.
            columns |= {"selection_missing": columns.get("missing"), "scales": []}
            added: dict[str, Any] = {"training": {}, "training_events": None, "keys": []}
            migrated = content | added | {"version": FORMAT_VERSION, "columns": columns}
            return _Header.model_validate_json(json.dumps(migrated)), 2
    return _Header.model_validate_json(text), FORMAT_VERSION
