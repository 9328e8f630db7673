"""`anymass.compare`: anymass against pNNs, BDTs and cuts, on an analysis's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from anymass.atomic_write import stage_output
from anymass.baselines.comparison import Comparison, compare_methods, select_testable_windows
from anymass.baselines.methods import EnsembleScorer, Method, make_baseline_methods
from anymass.config.schema import Config, resolve_config
from anymass.errors import InputError, format_name_suggestion
from anymass.events.dataset import Events
from anymass.events.hypotheses import find_hypotheses
from anymass.events.weights import MIN_EFFECTIVE_EVENTS
from anymass.progress import Progress, ignore_progress
from anymass.report.summary import Summarizable, Summary
from anymass.workflows.model_training import load_training_data
from anymass.workflows.outputs import OutputPath
from anymass.workflows.samples import SampleLoader


@dataclass(frozen=True, repr=False)
class CompareResult(Summarizable, Comparison):
    """The comparison, with an attribute for each key of `compare.json`.

    Examples
    --------
    >>> import anymass
    >>> analysis = anymass.Analysis.from_yaml("analysis.yaml", features=["pt_1"])
    >>> result = anymass.compare(analysis, methods=["cuts"])
    >>> [bool(method.figures["auc"].mean.value > 0.7) for method in result.methods]
    [True, True]
    """

    def make_summary(self) -> Summary:
        rows = [
            (method.name, str(auc.mean), str(auc.difference), f"{method.train_seconds:.1f} s")
            for method in self.methods
            for auc in [method.figures["auc"]]
        ]
        return Summary(
            table=[("Method", "Mean AUC", "Minus anymass", "Training"), *rows],
            lines=[
                *(f"Left out. {name}: {reason}." for name, reason in self.left_out.items()),
                *self.verdicts,
            ],
        )

    def save(self, output_directory: OutputPath, *, progress: Progress = ignore_progress) -> None:
        """Write compare.html, compare.json and plots/ into `output_directory`."""
        from anymass.report.page import write_compare_report

        with stage_output(Path(output_directory)) as temporary_directory:
            write_compare_report(self, temporary_directory, progress)


def compare(
    config: Config,
    *,
    methods: Sequence[str] = (),
    repeats: int = 1,
    half_width: float | None = None,
    progress: Progress = ignore_progress,
) -> CompareResult:
    """Train anymass and other methods in the same five folds, and compare them in mass windows.

    Parameters
    ----------
    config : path, Analysis or dict
        The samples, the features and the settings of anymass.
    methods : list of str, optional
        Any of "mubdt", "munn", "pnn", "balanced-pnn", "strongest-pnn", "dedicated" and "cuts". By
        default, all of them.
    repeats : int
        The number of cross-validations, each with other folds, from 1 to 100.
    half_width : float, optional
        The half-width of each window, in the unit of the mass. By default, a window is the central
        68% interval of the signal's reconstructed mass.
    progress : callable, optional
        As for `run`.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.compare("analysis.yaml", methods=["cuts"])
    >>> [method.key for method in result.methods]
    ['anymass', 'cuts']
    """
    if not 1 <= repeats <= 100:
        raise InputError(f"repeats is {repeats}; it must be from 1 to 100.")
    if half_width is not None and not half_width > 0:
        raise InputError(f"half_width is {half_width}; it must be positive.")
    analysis = resolve_config(config)
    if not analysis.has_simulated_background:
        raise InputError("compare needs a background sample: on the data, it would unblind them.")
    training = load_training_data(SampleLoader(analysis, progress))
    events = training.events
    hypotheses = find_hypotheses(events, half_width)
    windows = select_testable_windows(events, hypotheses)
    baselines = {method.key: method for method in make_baseline_methods(events, windows)}
    keys = [methods] if isinstance(methods, str) else methods
    for key in keys:
        if key not in baselines:
            suggestion = format_name_suggestion(key, baselines)
            raise InputError(f"The list of methods has no {key!r}; {suggestion}")

    def train_anymass(events: Events, seed: int) -> EnsembleScorer:
        return EnsembleScorer(training.train_model(ignore_progress, events, seed % 2**32).ensemble)

    selected = [
        Method("anymass", "anymass", True, train_anymass),
        *(method for key, method in baselines.items() if key in keys or not keys),
    ]
    comparison = compare_methods(
        events, windows, selected, repeats=repeats, seed=analysis.seed, progress=progress
    )
    if skipped := ", ".join(f"{h.mass:.4g}" for h in hypotheses if h not in windows):
        comparison.left_out[f"The windows of {skipped}"] = (
            f"each needs {MIN_EFFECTIVE_EVENTS} effective events of both classes"
        )
    return CompareResult(**vars(comparison))
