"""`anymass.search`: limits, significances and a bump scan on an analysis's samples."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from anymass.atomic_write import stage_output
from anymass.config.schema import Analysis, Config, resolve_config
from anymass.errors import InputError
from anymass.inference.control_checks import UNBLINDED_CHECK_NAMES
from anymass.inference.results import MassPointResult, MassScanResult, Workspace
from anymass.json_keys import json_keys
from anymass.likelihood.samples import CONTROL_MAX_SCORE
from anymass.model.model import Model, resolve_model
from anymass.progress import Progress, ignore_progress
from anymass.report.summary import Summarizable, Summary
from anymass.stats.closure import ClosureResult
from anymass.workflows.model_training import load_training_data
from anymass.workflows.notes import collect_notes
from anymass.workflows.outputs import MODEL_FILE_NAME, OutputPath
from anymass.workflows.run import list_closure_verdicts
from anymass.workflows.sample_scoring import make_mass_scan
from anymass.workflows.samples import SampleLoader


@json_keys("duplicate_data_events", "closure", "failures")
@dataclass(frozen=True, eq=False, repr=False)
class SearchResult(Summarizable, MassScanResult):
    """The `model` that was used, and an attribute for each key of `search.json`.

    The limits and significances are valid only if `failures` is empty.

    Examples
    --------
    >>> import anymass
    >>> analysis = anymass.Analysis.from_yaml("analysis.yaml", search={"masses": [1900]})
    >>> result = anymass.search(analysis, model="model.anymass")
    >>> result.failures, [point.mass for point in result.points]
    ([], [1900.0])
    """

    duplicate_data_events: int
    """The repeated data rows that were dropped; while blind, only the background-like ones."""
    closure: list[ClosureResult]
    failures: list[str]
    model: Model = field(repr=False)
    is_model_new: bool = field(repr=False)
    workspaces: list[Workspace] = field(repr=False)
    analysis: Analysis = field(repr=False)

    def make_summary(self) -> Summary:
        verdicts = list_closure_verdicts(self.closure)
        verdicts += [(check.subject, check.verdict, check.reason) for check in self.checks]
        if fit := self.goodness_of_fit:
            verdicts.append(("Goodness of fit", fit.verdict, fit.reason))
        lines = [f"Left out. {reason}" for reason in self.left_out]
        lines += [f"No limits between {g.low:.6g} and {g.high:.6g}: {g.reason}." for g in self.gaps]
        lines += [f"Note: {note}" for note in self.notes]
        if self.failures:
            failures = " and ".join(self.failures)
            lines.append(f"The search has failed {failures}, so its results are not valid.")
            return Summary(verdicts=verdicts, lines=lines, has_failed=True)
        if self.scan:
            best = max(self.points, key=lambda point: point.discovery.observed or 0)
            excess, edges = self.scan.excess, self.scan.edges
            lines += [
                f"Most significant mass: {best.mass:.6g}, {best.discovery.observed:.1f}σ locally "
                f"and {self.global_significance:.1f}σ globally.",
                f"Largest bump: {edges[excess.first]:.4g} to {edges[excess.end]:.4g}, "
                f"{excess.local_significance:.1f}σ locally "
                f"and {excess.global_significance:.1f}σ globally.",
            ]
        header = "Mass", "Signal", "Expected limit", "Observed limit", "Expected", "Local"
        return Summary(verdicts, [header, *map(_format_point, self.points)], lines)

    def save(self, output_directory: OutputPath, *, progress: Progress = ignore_progress) -> None:
        """Write search.html, search.json, plots/ and workspaces/ into `output_directory`.

        A model that the search has trained is written too. The files of an earlier search, and the
        report of a model that is replaced, are overwritten or removed. All other files stay.
        """
        from anymass.exporters.workspaces import write_workspace_files
        from anymass.report.page import write_search_report
        from anymass.workflows.outdated import list_results_of_replaced_model, list_search_outputs

        directory = Path(output_directory)
        outdated = list_search_outputs(directory)
        if self.is_model_new:
            outdated += list_results_of_replaced_model(directory, self.model)
        with stage_output(directory, outdated) as temporary_directory:
            if self.is_model_new:
                self.model.save(temporary_directory / MODEL_FILE_NAME)
            for workspace in self.workspaces:
                mass_directory = temporary_directory / "workspaces" / f"{workspace.mass:.10g}"
                write_workspace_files(workspace, mass_directory)
            write_search_report(
                self,
                list(self.analysis.uncertainties),
                self.analysis.has_simulated_background,
                temporary_directory,
                progress,
            )


def search(
    config: Config,
    *,
    model: Model | OutputPath | None = None,
    retrain: bool = False,
    unblind: bool = False,
    ignore_checks: bool = False,
    progress: Progress = ignore_progress,
) -> SearchResult:
    """Set a CLs limit on each signal and, once unblinded, scan the data for bumps.

    Parameters
    ----------
    config : path, Analysis or dict
        The samples, the uncertainties and the settings.
    model : Model or path, optional
        A model from `run` on the same config. By default, one is trained. If the samples have
        changed since its training, it is used only as far as it passes the closure test on them.
    retrain : bool
        Whether to train a new model instead, if the samples or settings of `model` have changed.
    unblind : bool
        Whether to use the data with a flat score above 0.5. Otherwise no result depends on them.
    ignore_checks : bool
        Whether to unblind although a check of the background-like data fails.
    progress : callable, optional
        As for `run`.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.search("analysis.yaml", model="model.anymass")
    >>> result.blind, result.points[0].mass, result.points[0].limit.observed
    (True, 1500.0, None)
    >>> result.save("out")
    """
    analysis = resolve_config(config)
    given_model = None if model is None else resolve_model(model)
    loader = SampleLoader(analysis, progress)
    if given_model and not retrain:
        _validate_model_inputs(given_model, loader)
        loader.fix_scales(given_model.columns.scales)
    training = load_training_data(loader, with_data=True)
    changes = training.describe_changes(given_model) if given_model else None
    model = (
        given_model if given_model and not (changes and retrain) else training.train_model(progress)
    )
    closure, notes = training.run_closure_test(model), collect_notes(training, model)
    if changes and retrain:
        notes.insert(0, f"The model was trained again, because {changes}.")
    elif changes:
        notes.insert(0, f"The model may not suit these samples: {changes}.")
        if unblind and not ignore_checks and any(test.verdict == "failed" for test in closure):
            notes.insert(0, "The search stays blind, because the model fails the closure test.")
            unblind = False

    mass_scan = make_mass_scan(training, model, unblind=unblind, progress=progress)
    for check in mass_scan.control_checks if unblind and not ignore_checks else ():
        if check.verdict == "failed":
            raise InputError(
                f"The search stays blind: the check of the {check.name} fails. {check.reason} "
                "Correct the simulation or its uncertainties, or add --ignore-checks."
            )
    settings = analysis.search
    # The masses are analyzed in threads, and the matrices are too small for BLAS threads to help.
    with threadpool_limits(1, "blas"):
        result, workspaces = mass_scan.analyze_masses(
            settings.masses, settings.confidence_level, progress
        )
    max_score = 1 if unblind else CONTROL_MAX_SCORE
    duplicate_count = sum(
        int((model.score_inputs(d.inputs, d.event_id).flat_score <= max_score).sum())
        for d in training.duplicates
    )
    if duplicate_count:
        notes.append(_describe_duplicates(duplicate_count, unblind))
    return SearchResult(
        **vars(replace(result, notes=notes + result.notes)),
        duplicate_data_events=duplicate_count,
        closure=closure,
        failures=_list_failures(result, closure),
        model=model,
        is_model_new=model is not given_model,
        workspaces=workspaces,
        analysis=analysis,
    )


def _list_failures(result: MassScanResult, closure: list[ClosureResult]) -> list[str]:
    verdicts = {
        "the closure test": [test.verdict for test in closure],
        "the goodness of fit": [result.goodness_of_fit.verdict] if result.goodness_of_fit else [],
    }
    for name in UNBLINDED_CHECK_NAMES:
        verdicts[f"the check of the {name}"] = [c.verdict for c in result.checks if c.name == name]
    failures = [name for name, values in verdicts.items() if "failed" in values]
    if masses := ", ".join(f"{p.mass:.6g}" for p in result.points if not p.converged):
        failures.append(f"to converge at the masses {masses}")
    return failures


def _validate_model_inputs(model: Model, loader: SampleLoader) -> None:
    if (
        replace(model.columns, carried=(), ranges=(), scales=())
        != replace(loader.columns, carried=())
        or model.ensemble.use_mass != loader.analysis.use_mass
    ):
        raise InputError(
            "The model was trained with other features, mass, use_mass, event id, expressions or "
            "preselection than the config has. Train it again with anymass run."
        )


def _describe_duplicates(count: int, unblind: bool) -> str:
    rows = "data rows" if unblind else "background-like data rows"
    return f"{count:,} {rows} repeat another row and were dropped, so each event counts once."


def _format_point(point: MassPointResult) -> tuple[str, ...]:
    limit, discovery = point.limit, point.discovery
    return (
        f"{point.mass:.6g}",
        "simulated" if point.simulated else "interpolated",
        f"{limit.expected:.4g}",
        "blind" if limit.observed is None else f"{limit.observed:.4g}",
        f"{discovery.expected:.1f}σ",
        "blind" if discovery.observed is None else f"{discovery.observed:.1f}σ",
    )
