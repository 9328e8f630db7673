"""The fitted model, and the one code path that scores events."""

import os
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anymass.arrays import Bools, Floats, Ids
from anymass.events.folds import assign_fold
from anymass.events.inputs import Inputs
from anymass.model.archive import read_archive, write_archive
from anymass.model.array_checks import require_condition
from anymass.model.columns import InputColumns
from anymass.model.conditional_cdf import ConditionalCDF, CutSupport
from anymass.model.domain import DomainMonitor, InputDomain
from anymass.model.ensemble import Ensemble, process_chunks
from anymass.model.flat_cut import apply_flat_cut, compute_threshold
from anymass.model.near_copies import EventKey


@dataclass(frozen=True, eq=False)
class Scores:
    """For each event, the id that selected its fold, its score and its flat score."""

    event_id: Ids
    score: Floats
    flat_score: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained classifier, with the background distribution that defines its flat score.

    In every method, `X` is a data frame or another table, whose columns are matched by name, or an
    array with the columns in training order. An event with no mass scores NaN and passes no cut.

    Examples
    --------
    >>> import anymass
    >>> import pandas as pd
    >>> model = anymass.load("model.anymass")
    >>> background = pd.read_parquet("background.parquet")
    >>> print(f"{model.select(background, background_efficiency=0.1).mean():.1f}")
    0.1
    >>> model.threshold([1500, 2000], background_efficiency=0.1).shape
    (2,)
    """

    columns: InputColumns
    ensemble: Ensemble
    cdf: ConditionalCDF
    support: CutSupport
    training_record: dict[str, str] = field(default_factory=dict)
    """A digest of each sample and of the settings, if the model was trained from a config."""
    domain: InputDomain | None = None
    """The values of the inputs in training. A model of format version 2 has none."""
    event_keys: tuple[EventKey, ...] = ()
    """Hashes that identify some training events, if the model has no id column."""

    def __post_init__(self) -> None:
        require_condition(
            len(self.ensemble.scaled) == len(self.columns.features),
            "the classifier is for other features",
        )
        input_count = len(self.columns.input_names)
        require_condition(
            self.domain is None or len(self.domain.bounds) == input_count,
            "the domain is of other inputs",
        )
        require_condition(
            all(0 <= index < input_count for key in self.event_keys for index in key.columns),
            "a key reads an unknown input",
        )

    def __repr__(self) -> str:
        return f"Model(mass={self.columns.mass!r}, features={self.columns.features!r})"

    @property
    def scaled_features(self) -> tuple[str, ...]:
        """The features that the classifier divides by the mass."""
        return tuple(compress(self.columns.features, self.ensemble.scaled))

    def predict_proba(self, X: Any) -> Floats:
        """Return the columns 1 − score and score, which is P(signal) for equally common classes."""
        score = self.scores(X).score
        return np.column_stack([1 - score, score])

    def flat_score(self, X: Any) -> Floats:
        """Return P(background score < score | mass), which is uniform for background."""
        return self.scores(X).flat_score

    def scores(self, X: Any, name: str = "the table") -> Scores:
        """Return both scores and the event ids. Error messages refer to `X` as `name`.

        Raises `InputError` if a feature is missing or a sentinel although it never was in training,
        or if the masses are far outside the training range. A few such events are tolerated.
        """
        inputs, event_id = self.columns.read_inputs(X, self.ensemble.use_mass, name)
        self.validate_domain(inputs, name)
        return self.score_inputs(inputs, event_id)

    def validate_domain(self, inputs: Inputs, source_name: str, check_mass: bool = True) -> None:
        """Reject `inputs` that are unlike the training events, as `DomainMonitor` describes."""
        if self.domain:
            monitor = DomainMonitor(self.domain, self.columns.input_names, source_name)
            monitor.add_batch(inputs)
            monitor.validate_features()
            if check_mass:
                monitor.validate_masses()

    def score_inputs(self, inputs: Inputs, event_id: Ids) -> Scores:
        """Return the `scores` of events that `InputColumns.read_inputs` has read."""
        score, flat_score = np.empty(len(event_id)), np.empty(len(event_id))

        def score_chunk(chunk: slice) -> None:
            chunk_inputs = inputs.take_rows(chunk)
            logit = self.ensemble.compute_chunk_logit(chunk_inputs, assign_fold(event_id[chunk]))
            score[chunk] = _compute_sigmoid(logit)
            flat_score[chunk] = self.cdf(logit, chunk_inputs.mass)

        process_chunks(score_chunk, len(event_id))
        return Scores(event_id, score, flat_score)

    def select(self, X: Any, background_efficiency: float) -> Bools:
        """Return which events pass the cut with `background_efficiency` at every mass."""
        return apply_flat_cut(self.flat_score(X), self.support, background_efficiency)

    def threshold(self, mass: ArrayLike, background_efficiency: float) -> Floats:
        """Return the score above which `select` keeps an event of each `mass`.

        The threshold is constant beyond the mass range of the training background.
        """
        masses = self.columns.replace_sentinels(np.array(mass, np.float32))
        logit = compute_threshold(self.cdf, self.support, masses, background_efficiency)
        return _compute_sigmoid(logit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path` as versioned data, with no pickle and no code."""
        write_archive(path, **vars(self))


def load(path: str | os.PathLike[str]) -> Model:
    """Read a saved model. Raises `ModelFileError` if the file is missing, damaged or too new.

    Examples
    --------
    >>> import anymass
    >>> anymass.load("model.anymass")
    Model(mass='mass', features=('pt_1', 'pt_2', 'jet_mass', 'angle'))
    """
    return read_archive(path, Model)


def resolve_model(model: Model | str | os.PathLike[str]) -> Model:
    """Return `model` itself, or the model in the file of that path."""
    return model if isinstance(model, Model) else load(model)


def _compute_sigmoid(logit: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logit.astype(float)))
