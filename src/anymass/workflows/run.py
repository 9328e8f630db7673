"""`anymass.run`: from an analysis's samples to a model, its closure test and its report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anymass.atomic_write import stage_output
from anymass.config.schema import Config, resolve_config
from anymass.model.model import Model
from anymass.progress import Progress, ignore_progress
from anymass.report.results import RunMetrics
from anymass.report.summary import Summarizable, Summary
from anymass.stats.closure import ClosureResult
from anymass.verdict import Verdict
from anymass.workflows.metrics import compute_run_metrics
from anymass.workflows.model_training import load_training_data
from anymass.workflows.outputs import MODEL_FILE_NAME, OutputPath
from anymass.workflows.samples import SampleLoader


@dataclass(frozen=True, eq=False, repr=False)
class RunResult(Summarizable, RunMetrics):
    """The trained `model`, and an attribute for each key of `results.json`.

    The key `model` of that file is the attribute `model_summary`.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.run(anymass.Analysis.from_yaml("analysis.yaml", features=["pt_1"]))
    >>> result.model
    Model(mass='mass', features=('pt_1',))
    >>> [sample.name for sample in result.samples]
    ['X', 'QCD']
    """

    model: Model = field(repr=False)

    def make_summary(self) -> Summary:
        return Summary(
            verdicts=list_closure_verdicts(self.closure),
            has_failed=any(test.verdict == "failed" for test in self.closure),
            lines=[
                *(f"Note: {note}" for note in self.notes),
                f"Held-out AUC: {self.separation.held_out_auc.value:.4f}",
            ],
        )

    def save(self, output_directory: OutputPath, *, progress: Progress = ignore_progress) -> None:
        """Write model.anymass, results.json, report.html and plots/ into `output_directory`.

        If that replaces another model, the search results there are removed.
        """
        from anymass.report.page import write_run_report
        from anymass.workflows.outdated import list_results_of_replaced_model

        outdated = list_results_of_replaced_model(Path(output_directory), self.model)
        with stage_output(Path(output_directory), outdated) as temporary_directory:
            write_run_report(self, temporary_directory, progress)
            self.model.save(temporary_directory / MODEL_FILE_NAME)


def run(config: Config, *, progress: Progress = ignore_progress) -> RunResult:
    """Train the classifier, fit its flat cut and run the closure test.

    Data are read only if there is no background sample, and are then the background.

    Parameters
    ----------
    config : path, Analysis or dict
        The samples, the features and the settings.
    progress : callable, optional
        Wraps each long loop, as `progress(iterable, title, total)`.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.run("analysis.yaml")
    >>> result.closure[0].background_efficiency, result.closure[0].verdict
    (0.1, 'passed')
    >>> result.save("out")
    """
    training = load_training_data(SampleLoader(resolve_config(config), progress))
    model = training.train_model(progress)
    return RunResult(**vars(compute_run_metrics(training, model, progress)), model=model)


def list_closure_verdicts(tests: Sequence[ClosureResult]) -> list[tuple[str, Verdict, str]]:
    """Return the `Summary.verdicts` of closure tests."""
    return [
        (f"Closure, keeping {test.background_efficiency:.0%}", test.verdict, test.reason)
        for test in tests
    ]
