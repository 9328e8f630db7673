"""The search: a limit and a significance at each mass, checks of the data, and a bump scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri_exp

from anymass.arrays import Floats
from anymass.errors import InputError
from anymass.inference.bump_hunter import Excess, scan_for_bumps
from anymass.inference.control_checks import ControlCheck, check_control_region, check_outside_range
from anymass.inference.goodness_of_fit import check_goodness_of_fit
from anymass.inference.hypothesis_tests import Inference
from anymass.inference.look_elsewhere import compute_global_log_p
from anymass.inference.results import (
    BumpScanResult,
    Category,
    MassPointResult,
    MassScanResult,
    Workspace,
)
from anymass.inference.signal_grid import SignalGrid
from anymass.inference.spurious_signal import MIN_EXCESS_SIGNIFICANCE, check_spurious_signal
from anymass.likelihood.background import BackgroundMode, build_background_model
from anymass.likelihood.binned import Likelihood
from anymass.likelihood.binning import Binning, choose_binning
from anymass.likelihood.linear import LinearModel, linearize_likelihood
from anymass.likelihood.samples import (
    CONTROL_MAX_SCORE,
    ScoredEvents,
    SignalModel,
    SimulatedSample,
    concatenate_scored_events,
)
from anymass.progress import Progress, ignore_progress
from anymass.threads import map_in_threads

_SCAN_EFFICIENCIES = (0.5, 0.1, 0.01, 1e-3)
_CORRECTABLE_DEVIATION = 0.1
"""With corrections, the flat score of the control region may deviate by this fraction per cell."""
_MAX_NORMALISATION_RATIO = 1.5


@dataclass(frozen=True, eq=False)
class _AnalyzedSignal:
    point: MassPointResult
    workspace: Workspace
    inference: Inference


class MassScan:
    """A search for `signals`, and for the masses between them, in `data`.

    `backgrounds` are the simulated ones, and may be empty. `mode` and `local_ranges` are those
    of `build_background_model`. Unless `unblind` is true, only the control region of `data` is
    used. `flat_edges` replaces the automatic choice of categories.
    """

    def __init__(
        self,
        signals: Sequence[SignalModel],
        backgrounds: Sequence[SimulatedSample],
        data: ScoredEvents | None,
        *,
        mode: BackgroundMode = "auto",
        local_ranges: ArrayLike = (),
        unblind: bool = False,
        flat_edges: Floats | None = None,
    ) -> None:
        if data is None and (unblind or mode == "sidebands"):
            purpose = "Unblinding" if unblind else "A background from sidebands"
            raise InputError(f"{purpose} needs a sample of kind data.")
        self.signals, self.backgrounds, self.mode = signals, backgrounds, mode
        self.control = data.select_events(data.flat_score <= CONTROL_MAX_SCORE) if data else None
        # A blind search keeps no reference to the other data, so no result can depend on them.
        self.data = data if unblind else None
        nominals = [sample.nominal for sample in backgrounds]
        self._simulated = concatenate_scored_events(nominals) if nominals else None
        is_spectrum_free = mode == "sidebands" or not backgrounds
        self.binning = choose_binning(
            signals, self._simulated, self.control if is_spectrum_free else None
        )
        if flat_edges is not None:
            self.binning = Binning(flat_edges, self.binning.mass_edges)
        self.background = build_background_model(
            self.binning, mode, backgrounds, self.control, local_ranges
        )
        self.grid = SignalGrid(signals, self.background)

    @cached_property
    def control_checks(self) -> list[ControlCheck]:
        """The comparisons of the control region with the simulation, where both exist."""
        if self.control is None or not self.backgrounds:
            return []
        if self.mode == "simulation":
            return check_control_region(self.control, self.backgrounds)
        # The fit corrects the spectrum, the yield and small deviations of the score. A large one
        # means mismodelled features, which make the signal's efficiency unreliable too.
        return check_control_region(self.control, self.backgrounds, _CORRECTABLE_DEVIATION)[:1]

    @cached_property
    def counts(self) -> Floats:
        """The count of each bin. While blind, it is predicted from the control region."""
        if self.data:
            return self.binning.fill_cells(self.data).ravel()
        likelihood = self.background.likelihood
        if self.control is None or self.mode == "simulation":
            return likelihood.background_yields
        cells = self.binning.fill_cells(self.control)
        cells[1:] = np.nan
        return likelihood.fit(likelihood.make_experiments(cells.ravel()), 0.0).expected.counts[0]

    @cached_property
    def null_model(self) -> LinearModel:
        """The background-only fit to `counts`."""
        likelihood = self.background.likelihood
        data = likelihood.make_experiments(self.counts)
        return linearize_likelihood(likelihood, data, likelihood.fit(data, 0.0))

    def make_inference(self, signal: SignalModel) -> Inference:
        """Return the hypothesis tests of `signal`."""
        likelihood = self.background.add_signal(signal)
        return Inference(likelihood, self.counts, blind=self.data is None, reduce_for_toys=True)

    def analyze_masses(
        self,
        masses: Sequence[float] | None = None,
        confidence_level: float = 0.95,
        progress: Progress = ignore_progress,
    ) -> tuple[MassScanResult, list[Workspace]]:
        """Test each of `masses` in parallel. By default, they are those of `SignalGrid`.

        Returns the workspace of each simulated or requested mass too.
        """

        def try_mass(mass: float) -> _AnalyzedSignal | str:
            try:
                return self._analyze_signal(self.grid.get_signal(mass), confidence_level)
            except InputError as error:
                return f"Mass {mass:.6g}: {str(error).rstrip('.')}."

        tested = self.grid.choose_masses() if masses is None else sorted(set(masses))
        _ = self.counts  # Computed once, before the threads need it.
        outcomes = list(progress(map_in_threads(try_mass, tested), "Setting limits", len(tested)))
        analyzed = [outcome for outcome in outcomes if not isinstance(outcome, str)]
        left_out = [outcome for outcome in outcomes if isinstance(outcome, str)]
        if not analyzed:
            raise InputError(f"No signal can be searched for. {left_out[0]}")

        checks, outside = list(self.control_checks), self._select_outside_data()
        goodness_of_fit = global_log_p = scan = None
        if self.data:
            scan = self.run_bump_scan()
            best = max(analyzed, key=lambda signal: signal.point.discovery.observed or 0)
            inference = best.inference
            best_model = linearize_likelihood(
                inference.likelihood, inference.data, inference.best_fit
            )
            goodness_of_fit = check_goodness_of_fit(
                self.null_model, best_model, self.binning.shape[0]
            )
            if goodness_of_fit.verdict != "failed":
                yields = [
                    s.point.limit.expected * s.workspace.likelihood.signal_yields for s in analyzed
                ]
                significance = best.point.discovery.observed or 0
                global_log_p = compute_global_log_p(self.null_model, np.array(yields), significance)
                global_log_p = global_log_p if significance else 0.0
            if outside:
                checks.append(check_outside_range(outside))
            checks += self._check_excesses(best, scan.excess)
        result = MassScanResult(
            blind=self.data is None,
            background=self.mode,
            checks=checks,
            points=[signal.point for signal in analyzed],
            left_out=left_out,
            scan=scan,
            gaps=self.grid.gaps,
            goodness_of_fit=goodness_of_fit,
            global_p_value=None if global_log_p is None else float(np.exp(global_log_p)),
            global_significance=None
            if global_log_p is None
            else max(-float(ndtri_exp(global_log_p)), 0.0),
            outside_data_events=len(outside.mass) if outside else 0,
            notes=self._collect_notes(outside),
        )
        return result, [s.workspace for s in analyzed if s.point.simulated or masses is not None]

    def run_bump_scan(self) -> BumpScanResult:
        """Scan the data for an excess at any mass, under several cuts on the flat score."""
        cuts = self.binning.flat_edges[:-1]
        is_scanned = np.isclose(1 - cuts[:, None], _SCAN_EFFICIENCIES).any(axis=1)
        # Only a spectrum that is fixed to the simulation can be tested without a cut.
        is_scanned[0], is_scanned[-1] = self.mode == "simulation", True
        excess = scan_for_bumps(self.null_model, len(cuts), np.flatnonzero(is_scanned).tolist())
        observed, background = (
            values.reshape(self.binning.shape)[excess.category :].sum(axis=0)
            for values in (self.counts, self.null_model.mean)
        )
        return BumpScanResult(
            excess, self.binning.mass_edges, cuts[excess.category], observed, background
        )

    def _check_excesses(self, best: _AnalyzedSignal, excess: Excess) -> list[ControlCheck]:
        """Look in the simulation for the `best` signal and the scan's `excess`, if significant."""
        if self._simulated is None or self.mode == "simulation":
            return []
        window = np.zeros(self.binning.shape)
        window[excess.category :, excess.first : excess.end] = 1
        checks = [
            check_spurious_signal(self.null_model, shape, self.binning, self._simulated)
            for significance, shape in (
                (best.point.discovery.observed or 0, best.inference.likelihood.signal_yields),
                (excess.local_significance, window.ravel() * self.null_model.mean),
            )
            if significance >= MIN_EXCESS_SIGNIFICANCE
        ]
        return sorted(checks, key=lambda check: check.verdict != "failed")[:1]

    def _analyze_signal(self, signal: SignalModel, confidence_level: float) -> _AnalyzedSignal:
        inference = self.make_inference(signal)
        limit = inference.compute_upper_limit(confidence_level)
        discovery = inference.compute_discovery()
        point = MassPointResult(
            mass=signal.mass,
            cross_section=signal.cross_section,
            limit=limit,
            discovery=discovery,
            categories=self._split_into_categories(inference.likelihood),
            name=signal.name,
            simulated=signal.is_simulated,
            converged=inference.converged,
        )
        max_strength = 3 * max(limit.observed or 0, *limit.band)
        workspace = Workspace(
            signal.mass,
            self.binning,
            inference.likelihood,
            self.counts,
            inference.blind,
            max_strength,
        )
        return _AnalyzedSignal(point, workspace, inference)

    def _split_into_categories(self, likelihood: Likelihood) -> list[Category]:
        signal, background, relative_error, counts = np.reshape(
            [
                likelihood.signal_yields,
                likelihood.background_yields,
                likelihood.bin_error,
                self.counts,
            ],
            (-1, *self.binning.shape),
        )
        return [
            Category(
                low=low,
                high=high,
                edges=self.binning.mass_edges,
                signal=signal[index],
                background=background[index],
                relative_error=relative_error[index],
                observed=counts[index] if self.data else None,
            )
            for index, (low, high) in enumerate(pairwise(self.binning.flat_edges))
        ]

    def _select_outside_data(self) -> ScoredEvents | None:
        """Return the unblinded data that lie beyond the binning, or None if there are none."""
        data = self.data or self.control
        if data is None or (is_inside := self.binning.contains_mass(data.mass)).all():
            return None
        return data.select_events(~is_inside)

    def _collect_notes(self, outside: ScoredEvents | None) -> list[str]:
        notes, (low, high) = [], self.binning.mass_edges[[0, -1]]
        if outside:
            kind = "data events" if self.data else "background-like data events"
            note = (
                f"{len(outside.mass):,} {kind} lie outside the background's mass range of "
                f"{low:.4g} to {high:.4g}, and are not in the fit."
            )
            if self.data:
                highest = outside.flat_score.argmax()
                note += (
                    f" The most signal-like has the mass {outside.mass[highest]:.4g} and the flat "
                    f"score {outside.flat_score[highest]:.4f}."
                )
            notes.append(note)
        if self.control and self._simulated and self.mode != "simulation":
            observed, simulated = (
                self.binning.fill_cells(events)[0].sum()
                for events in (self.control, self._simulated)
            )
            is_significant = abs(observed - simulated) > 3 * np.sqrt(max(observed, simulated))
            ratio = max(observed, 1) / simulated
            if is_significant and max(ratio, 1 / ratio) > _MAX_NORMALISATION_RATIO:
                notes.append(
                    f"The background-like data are {ratio:.3g} times the simulation. The fit "
                    "corrects the background, but a wrong luminosity would also scale the signal, "
                    "and so every limit."
                )
        return notes
