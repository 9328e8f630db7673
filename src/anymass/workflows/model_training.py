"""From an analysis's samples to its training events, its model and the model's closure test."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anymass.arrays import Floats
from anymass.errors import InputError
from anymass.events.dataset import Events, SampleEvents
from anymass.events.duplicates import find_repeated_rows
from anymass.events.folds import assign_fold, hash_rows, mix_bits
from anymass.events.hypotheses import assign_signal_points
from anymass.events.inputs import Inputs
from anymass.model.model import Model
from anymass.progress import Progress
from anymass.stats.closure import EFFICIENCIES, ClosureResult, check_flat_score, closure_test
from anymass.training.pipeline import train_model
from anymass.training.rescoring import rescore_background
from anymass.training.simulation_artifacts import reject_simulation_artifacts
from anymass.training.validation import describe_small_class, get_trainable_mask, validate_events
from anymass.workflows.samples import SampleLoader


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The `samples` that a model is trained on, and their validated, trainable `events`.

    Without a background sample, the data are the background. `data` holds each data sample without
    its repeated rows, which are in `duplicates`. Both are empty if the data were not read.
    """

    loader: SampleLoader
    samples: list[SampleEvents]
    events: Events
    data: list[SampleEvents]
    duplicates: list[SampleEvents]

    @property
    def is_background_data(self) -> bool:
        return not self.loader.analysis.has_simulated_background

    @cached_property
    def record(self) -> dict[str, str]:
        """A digest of each thing that determines the model, under a description of that thing."""
        analysis = self.loader.analysis
        settings = analysis.model, analysis.use_mass, analysis.scale_with_mass, analysis.seed
        record = {
            "the list of inputs": _hash_text(repr(replace(self.loader.columns, carried=()))),
            "the training settings": _hash_text(repr((*settings, self.is_background_data))),
        }
        background_total = self.events.weight[~self.events.is_signal].sum()
        for sample in self.samples:
            # Training depends on neither the luminosity nor a signal's cross section.
            total = np.abs(sample.weight).sum() if sample.kind == "signal" else background_total
            weight = _round_weights(sample.weight / (total or 1))
            columns = [
                *sample.inputs.get_columns(),
                *np.array([weight, sample.true_mass], np.float32),
            ]
            row_hashes = mix_bits(hash_rows(np.nan_to_num(columns)) + sample.event_id)
            record[f"the sample {sample.name!r}"] = f"{sample.kind} {row_hashes.sum():016x}"
        return record

    def describe_changes(self, model: Model) -> str | None:
        """Return how these samples and settings differ from those of `model`, if they do."""
        if not model.training_record:
            return "the model does not record what it was trained on"
        changes = [
            f"{name} {'is new' if old is None else 'is gone' if new is None else 'has changed'}"
            for name in self.record | model.training_record
            if (old := model.training_record.get(name)) != (new := self.record.get(name))
        ]
        others = f", and {len(changes) - 3} more" if len(changes) > 3 else ""
        return ", ".join(changes[:3]) + others or None

    def train_model(
        self, progress: Progress, events: Events | None = None, seed: int | None = None
    ) -> Model:
        """Train with the analysis's settings. `events` and `seed` replace the analysis's own."""
        analysis = self.loader.analysis
        model = train_model(
            self.events if events is None else events,
            self.loader.columns,
            kind=analysis.model,
            use_mass=analysis.use_mass,
            scale_with_mass=analysis.scale_with_mass,
            random_state=np.random.RandomState(analysis.seed if seed is None else seed),
            is_background_data=self.is_background_data,
            progress=progress,
        )
        return replace(model, training_record=self.record)

    def run_closure_test(self, model: Model) -> list[ClosureResult]:
        """Test the flat cuts of `model` on this background.

        If the model was trained on it, F is cross-fitted. Otherwise the model's own F is tested.
        """
        if self.is_background_data:
            reason = "The background is the data, so the test would unblind the search."
            return [ClosureResult(target, "not testable", reason, None) for target in EFFICIENCIES]
        background = self.events.take_rows(~self.events.is_signal)
        logit = model.ensemble.compute_logit(background.inputs, assign_fold(background.event_id))
        arrays = background.mass, background.weight, background.event_id
        signal_mass = self.events.mass[self.events.is_signal]
        if self.describe_changes(model):
            flat_score, ranges = model.cdf(logit, background.mass), model.cdf.local_ranges
            return check_flat_score(flat_score, *arrays, signal_mass, local_ranges=ranges)
        reference = rescore_background(model.ensemble, background, logit)
        return closure_test(logit, *arrays, signal_mass, reference=reference)


def load_training_data(loader: SampleLoader, *, with_data: bool = False) -> TrainingData:
    """Read and validate the samples. Data are read `with_data`, or if they are the background.

    A signal sample without a true mass is a signal point of its own, whose index is
    `-1 - sample_index`.
    """
    analysis, samples = loader.analysis, loader.load_simulated()
    data, duplicates = _split_duplicate_data(
        loader.load_data() if with_data or not analysis.has_simulated_background else [],
        analysis.event_id is not None,
    )
    if not analysis.has_simulated_background:
        samples += [replace(sample, kind="background") for sample in data]
    inputs = Inputs.from_parts([sample.inputs for sample in samples])
    event_id = np.concatenate([sample.event_id for sample in samples])
    weight = np.concatenate([sample.weight for sample in samples])
    true_mass = np.concatenate([sample.true_mass for sample in samples])
    sample_index = np.repeat(np.arange(len(samples)), [len(sample.inputs) for sample in samples])
    is_signal = np.array([sample.kind == "signal" for sample in samples])[sample_index]

    signal_point = -1 - sample_index
    has_true_mass = get_trainable_mask(inputs.mass, weight) & ~np.isnan(true_mass)
    signal_point[has_true_mass] = assign_signal_points(true_mass[has_true_mass])
    events = validate_events(
        Events(inputs, event_id, is_signal, weight, signal_point, true_mass),
        [*samples, *data] if analysis.has_simulated_background else samples,
        loader.columns,
        analysis.trusted_features,
    )
    if message := describe_small_class(events):
        raise InputError(message)
    if not analysis.has_simulated_background:
        reject_simulation_artifacts(events, loader.columns, analysis.trusted_features)
    return TrainingData(loader, samples, events, data, duplicates)


def _split_duplicate_data(
    samples: Sequence[SampleEvents], has_event_id: bool
) -> tuple[list[SampleEvents], list[SampleEvents]]:
    """Return each sample's first occurrences of events, and each sample's repeated rows.

    Overlapping trigger streams record one collision several times, within a file or across files.
    """
    if not samples:
        return [], []
    is_repeated = find_repeated_rows(
        Inputs.from_parts([sample.inputs for sample in samples]),
        np.concatenate([sample.event_id for sample in samples]) if has_event_id else None,
    )
    masks = np.split(is_repeated, np.cumsum([len(sample.inputs) for sample in samples]))
    pairs = list(zip(samples, masks, strict=False))
    return [s.take_rows(~mask) for s, mask in pairs], [s.take_rows(mask) for s, mask in pairs]


def _round_weights(weight: Floats) -> Floats:
    """Round to about three digits, so that a rescaling's rounding errors change no digest."""
    # The irrational factor keeps round numbers away from the rounding boundaries.
    significand, exponent = np.frexp(weight * np.pi)
    return np.ldexp(np.round(significand * 1024), exponent)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
