"""The typed description of an analysis, from YAML or from flags. See docs/config.md."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PrivateAttr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from anymass.config.yaml_file import read_yaml
from anymass.errors import InputError, format_name_suggestion, redact_url
from anymass.events.tables import get_column_names
from anymass.expressions.syntax import is_name

UNDECIDED_KIND = "undecided"
"""The kind that `init` writes for a sample that it cannot classify. No config runs with it."""


def _reject_undecided_kind(kind: Any) -> Any:
    if isinstance(kind, str) and kind == UNDECIDED_KIND:
        raise ValueError(f"replace {kind!r} with signal, background or data; init could not tell")
    return kind


def _convert_number_to_text(value: Any) -> Any:
    """YAML reads `2.5` as a number, and here it is an expression."""
    return str(value) if type(value) in (int, float, bool) else value


def _convert_keys_to_text(content: Any) -> Any:
    if not isinstance(content, dict):
        return content
    converted = {str(name): value for name, value in content.items()}
    if len(converted) < len(content):
        raise ValueError("two entries have the same name")
    return converted


def _wrap_in_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _validate_source(source: Any, validate_text: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(source, os.PathLike):
        return os.fspath(source)
    # A mapping is not accepted as a table, because in YAML it is an indentation error.
    is_table = not isinstance(source, Mapping) and get_column_names(source)
    return source if is_table else validate_text(source)


def _describe_source(source: Any) -> str:
    if isinstance(source, str):
        return redact_url(source)
    return f"<{type(source).__name__}, {len(source)} rows>"


Text = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(_convert_number_to_text, json_schema_input_type=str | float),
]
_LIST_OR_ITEM = BeforeValidator(_wrap_in_list, json_schema_input_type=list[Text] | Text)
Names = Annotated[list[Text], _LIST_OR_ITEM]
Sources = Annotated[
    list[Annotated[Text, WrapValidator(_validate_source), PlainSerializer(_describe_source)]],
    _LIST_OR_ITEM,
]
"""Paths, globs or URLs. In Python, also data frames, Arrow tables and Awkward record arrays."""
Named = BeforeValidator(_convert_keys_to_text)
Positive = Annotated[float, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        for key in content:
            if key not in cls.model_fields:
                raise ValueError(
                    f"there is no key {key!r}; {format_name_suggestion(str(key), cls.model_fields)}"
                )
        # Strict validation would reject a NumPy integer, such as a true mass from a data frame.
        return {key: x.item() if isinstance(x, np.generic) else x for key, x in content.items()}


class ColumnSum(Section):
    """The sum of a column over a sample's files."""

    column: str
    tree: str | None = Field(
        default=None, description="Where the column is, if not with the events."
    )


class Sample(Section):
    """The files or tables of one signal, background or data sample.

    The arguments are the keys of a sample in a config file. In Python, `files` may also hold data
    frames, Arrow tables or Awkward record arrays.

    Examples
    --------
    >>> import anymass
    >>> sample = anymass.Sample(kind="signal", files="T2000_*.root:Events", true_mass=2000)
    >>> sample.files, sample.true_mass
    (['T2000_*.root:Events'], 2000.0)
    """

    kind: Annotated[
        Literal["signal", "background", "data"], BeforeValidator(_reject_undecided_kind)
    ]
    files: Sources = Field(
        min_length=1, description="Paths, globs or URLs, each with optional :tree."
    )
    selection: Text | None = Field(
        default=None, description="Which rows of the files are this sample."
    )
    define: dict[str, Text] = Field(
        default={}, description="Before the analysis's own, or in their place."
    )
    true_mass: float | str | None = Field(
        default=None, description="A number, or the column that has it."
    )
    weight: Names | None = Field(
        default=None, description="Columns to multiply; [] for no weights."
    )
    cross_section: Positive | None = None
    sum_of_weights: Positive | ColumnSum | None = Field(
        default=None, description="The sum of the generator weights before any selection."
    )

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.kind != "signal" and self.true_mass is not None:
            raise ValueError("only signal has a true_mass")
        if self.kind == "data" and (self.weight or self.cross_section):
            raise ValueError("data have no weight or cross_section")
        # Summing the files' own weights unasked would be wrong for every skimmed ntuple.
        if (self.cross_section is None) != (self.sum_of_weights is None):
            raise ValueError("cross_section and sum_of_weights go together; give both or neither")
        return self


class Shift(Section):
    """How the events change under one standard deviation of an uncertainty."""

    weight: Text | None = Field(default=None, description="A factor on the weight.")
    define: dict[str, Text] = Field(default={}, description="Columns or definitions to replace.")
    tree: str | None = Field(default=None, description="Another tree in the same files.")
    files: Annotated[dict[str, Sources], Named] = Field(
        default={}, description="Other files, by sample."
    )

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not (self.weight or self.define or self.tree or self.files):
            raise ValueError("a shift needs a weight, define, tree or files")
        return self


class Uncertainty(Section):
    """One source of systematic uncertainty."""

    normalisation: float | None = Field(
        default=None, gt=0, le=1, description="Relative: 0.2 for 20%."
    )
    up: Shift | None = None
    down: Shift | None = Field(default=None, description="By default, the mirror image of up.")
    samples: Names | None = Field(default=None, description="By default, all simulated ones.")

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if (self.normalisation is None) == (self.up is None) or (self.down and not self.up):
            raise ValueError("give either a normalisation, or up and perhaps down")
        if self.up and self.down and self.up.files.keys() != self.down.files.keys():
            raise ValueError("up and down have files for different samples")
        return self

    def applies_to(self, sample: str) -> bool:
        if self.up and self.up.files and sample not in self.up.files:
            return False
        return self.samples is None or sample in self.samples


class SearchSettings(Section):
    background: Literal["auto", "simulation", "sidebands"] = "auto"
    masses: Annotated[list[float], BeforeValidator(_wrap_in_list)] | None = Field(
        default=None,
        min_length=1,
        max_length=2000,
        description="By default, the simulated ones and a grid between them.",
    )
    confidence_level: float = Field(default=0.95, gt=0.5, le=0.9999)


class Analysis(Section):
    """The samples, the features and the settings that run, compare and search take.

    The arguments are the top-level keys of a config file. An invalid one raises pydantic's
    `ValidationError`, which is a `ValueError`.

    Examples
    --------
    >>> import anymass
    >>> analysis = anymass.Analysis(
    ...     mass="mass",
    ...     features=["pt_1", "pt_2"],
    ...     samples={
    ...         "X": anymass.Sample(kind="signal", files="signal.parquet"),
    ...         "QCD": anymass.Sample(kind="background", files="background.parquet"),
    ...     },
    ... )
    >>> analysis.model, analysis.search.background
    ('auto', 'auto')
    """

    mass: Text = Field(description="The reconstructed mass: a column or an expression.")
    features: Names = Field(min_length=1)
    samples: Annotated[dict[str, Sample], Named]
    define: dict[str, Text] = Field(
        default={}, description="Names for expressions, each after its parts."
    )
    preselection: Text | None = None
    weight: Names = Field(
        default=[], description="Columns to multiply, for samples that name none."
    )
    event_id: Names | None = Field(
        default=None, min_length=1, max_length=5, description="One column or several."
    )
    missing: float | None = Field(default=None, description="A value that stands for missing.")
    luminosity: Positive | None = Field(
        default=None, description="In the cross sections' inverse unit."
    )
    model: Literal["auto", "bdt", "nn"] = "auto"
    use_mass: bool = True
    scale_with_mass: Names | None = Field(
        default=None, description="The features to divide by the mass."
    )
    seed: int = Field(default=0, ge=0, lt=2**32)
    trusted_features: Names = Field(
        default=[], description="These may separate the classes on their own."
    )
    uncertainties: Annotated[dict[str, Uncertainty], Named] = {}
    search: SearchSettings = SearchSettings()

    _base_directory: str = PrivateAttr("")

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str], **overrides: Any) -> Analysis:
        """Read a config file, with the top-level keys in `overrides` replaced.

        Examples
        --------
        >>> import anymass
        >>> anymass.Analysis.from_yaml("analysis.yaml", seed=3).seed
        3
        """
        analysis = parse_analysis(read_yaml(Path(path)) | overrides, os.fspath(path))
        analysis._base_directory = os.path.dirname(path)
        return analysis

    @property
    def base_directory(self) -> str:
        """Where relative paths start: the config file's directory, or else the working one."""
        return self._base_directory

    @property
    def has_simulated_background(self) -> bool:
        """If this is false, the data serve as the background, also in training."""
        return any(sample.kind == "background" for sample in self.samples.values())

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        kinds = {sample.kind for sample in self.samples.values()}
        if "signal" not in kinds or len(kinds) < 2:
            absent = "background or data" if "signal" in kinds else "signal"
            raise ValueError(f"there is only one class: no sample is {absent}")
        if self.search.background == "simulation" and not self.has_simulated_background:
            raise ValueError("search.background is 'simulation', but no sample is background")
        for name, count in Counter(self.features).items():
            if count > 1:
                raise ValueError(f"the feature {name!r} is listed {count} times")
        if self.mass in (self.event_id or ()):
            raise ValueError(f"{self.mass!r} cannot be both the mass and the event id")
        roles = dict.fromkeys(
            self.get_all_carried_columns(), "a weight or true mass, which gives the class away"
        )
        roles |= {self.mass: "the mass, which use_mass makes an input"}
        roles |= dict.fromkeys(self.event_id or (), "the event id")
        for name in self.features:
            if name in roles:
                raise ValueError(f"{name!r} cannot be a feature: it is {roles[name]}")
        if self.luminosity is None and any(s.cross_section for s in self.samples.values()):
            raise ValueError("a sample has a cross_section, so the analysis needs a luminosity")
        if self.luminosity and not any(s.cross_section for s in self.samples.values()):
            raise ValueError("the luminosity would scale nothing: no sample has a cross_section")
        return self

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        simulated = [name for name, sample in self.samples.items() if sample.kind != "data"]
        shifts: list[Shift] = []
        for source, uncertainty in self.uncertainties.items():
            shifts += filter(None, [uncertainty.up, uncertainty.down])
            for name in [
                *(uncertainty.samples or ()),
                *(uncertainty.up.files if uncertainty.up else ()),
            ]:
                if name not in simulated:
                    raise ValueError(
                        f"the uncertainty {source!r} names {name!r}, which the list of simulated "
                        f"samples lacks; {format_name_suggestion(name, simulated)}"
                    )
        if self.event_id is None and any(s.tree or s.files for s in shifts):
            raise ValueError(
                "shifted samples need an event_id, or a shifted event would meet a model that was "
                "trained on the original"
            )
        owners: list[Analysis | Sample | Shift] = [self, *self.samples.values(), *shifts]
        for name in (name for owner in owners for name in owner.define):
            if not is_name(name):
                raise ValueError(f"{name!r} cannot be defined: a name has letters, digits and _")
        return self

    def get_weight_columns(self, sample: Sample) -> list[str]:
        """The columns whose product is this sample's weight."""
        if sample.kind == "data":
            return []
        return self.weight if sample.weight is None else sample.weight

    def get_carried_columns(self, sample: Sample) -> list[str]:
        """This sample's columns of weights and true mass."""
        true_mass = [sample.true_mass] if isinstance(sample.true_mass, str) else []
        return [*self.get_weight_columns(sample), *true_mass]

    def get_all_carried_columns(self) -> tuple[str, ...]:
        """Every sample's columns of weights and true mass."""
        return tuple(
            dict.fromkeys(c for s in self.samples.values() for c in self.get_carried_columns(s))
        )


def parse_analysis(content: dict[str, Any], origin: str) -> Analysis:
    """Check a config. `origin` opens the message about any error."""
    try:
        return Analysis.model_validate(content)
    except ValidationError as error:
        messages = []
        for detail in error.errors()[:3]:
            # The location also names each branch of a union that was tried.
            keys = [str(key) for key in detail["loc"] if not _is_union_branch(str(key))]
            message = detail["msg"].removeprefix("Value error, ")
            messages.append(f"{'.'.join(keys)}: {message}" if keys else message)
        raise InputError(f"{origin}: {'; '.join(messages)}") from error


type Config = str | os.PathLike[str] | Analysis | dict[str, Any]
"""The path of a config file, an `Analysis`, or a dict with the keys of a config file."""


def resolve_config(config: Config) -> Analysis:
    if isinstance(config, Analysis):
        return config
    if isinstance(config, dict):
        return parse_analysis(config, "In the config")
    return Analysis.from_yaml(config)


def _is_union_branch(key: str) -> bool:
    return key in ("str", "float", "constrained-float") or key.startswith("function-")
