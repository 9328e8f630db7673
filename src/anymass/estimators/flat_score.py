"""The flat score for a classifier that was trained elsewhere."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from anymass.arrays import Bools, Floats
from anymass.atomic_write import stage_output
from anymass.decorrelation.fit import fit_conditional_cdf
from anymass.decorrelation.support import measure_cut_support
from anymass.errors import InputError, require_extra
from anymass.events.conversion import to_numbers
from anymass.events.folds import hash_rows
from anymass.events.units import reject_sentinel_mass
from anymass.events.weights import compute_relative_weights
from anymass.model.conditional_cdf import ConditionalCDF, CutSupport
from anymass.model.flat_cut import apply_flat_cut, compute_threshold
from anymass.stats.closure import EFFICIENCIES, ClosureResult, check_fixed_cut_closure, closure_test
from anymass.training.validation import MIN_EVENTS_PER_CLASS, get_trainable_mask


@dataclass(frozen=True, eq=False)
class FlatScore:
    """The background's score distribution at each mass, F(score | mass), from `fit_flat_score`.

    Attributes
    ----------
    cdf : ConditionalCDF
        F as a table, which is bilinear between its nodes and constant outside them.
    support : CutSupport
        The efficiencies that the sample supports. `support.smallest_efficiency` is the lowest that
        `select` and `threshold` accept.
    closure : list of ClosureResult
        The closure tests of the cuts with background efficiencies of 10% and 1%.
    fixed_cut_closure : list of ClosureResult
        The same tests of a mass-independent threshold on the score, for comparison.

    Examples
    --------
    This score is normally distributed around ln(mass), so its median at a mass of 200 is 5.3.

    >>> import numpy as np
    >>> import anymass
    >>> rng = np.random.default_rng(0)
    >>> mass = rng.uniform(100, 500, 5000)
    >>> fitted = anymass.fit_flat_score(rng.normal(np.log(mass)), mass)
    >>> print(f"{fitted.threshold(200, background_efficiency=0.5):.1f}")
    5.3
    >>> fitted.flat_score([5.3], [200]).round(1)
    array([0.5])
    >>> fitted.select([7.0, 7.0], [150, 450], background_efficiency=0.1)
    array([ True, False])
    """

    cdf: ConditionalCDF
    support: CutSupport
    closure: list[ClosureResult]
    fixed_cut_closure: list[ClosureResult]

    def flat_score(self, score: ArrayLike, mass: ArrayLike) -> Floats:
        """Return P(background score < `score` | `mass`) for each event.

        Parameters
        ----------
        score, mass : array-like of shape (event count,)
            The score and the reconstructed mass of each event.

        Returns
        -------
        ndarray of shape (event count,)
            Uniform from 0 to 1 for background at every mass, and NaN without a score or a mass.
        """
        scores, masses = _to_event_arrays(score=score, mass=mass)
        return self.cdf(scores, np.where(np.isfinite(masses), masses, np.nan))

    def select(self, score: ArrayLike, mass: ArrayLike, background_efficiency: float) -> Bools:
        """Return which events pass the cut with a constant background efficiency in mass.

        Parameters
        ----------
        score, mass : array-like of shape (event count,)
            The score and the reconstructed mass of each event.
        background_efficiency : float
            The fraction of the background that passes at every mass, such as 0.01 for 1%.

        Returns
        -------
        ndarray of bool, of shape (event count,)
            True where the flat score exceeds 1 − `background_efficiency`.

        Raises
        ------
        InputError
            If `background_efficiency` is below `support.smallest_efficiency`, or is not below 1.
        """
        return apply_flat_cut(self.flat_score(score, mass), self.support, background_efficiency)

    def threshold(self, mass: ArrayLike, background_efficiency: float) -> Floats:
        """Return the score above which an event of each `mass` passes `select`.

        Parameters
        ----------
        mass : float or array-like
            The reconstructed mass, in the unit of the fit.
        background_efficiency : float
            The fraction of the background that passes at every mass, such as 0.01 for 1%.

        Returns
        -------
        float or ndarray
            The threshold, with the shape of `mass`. It is constant outside the fitted mass range.

        Raises
        ------
        InputError
            If `background_efficiency` is below `support.smallest_efficiency`, or is not below 1.
        """
        masses = np.asarray(mass, float)
        return compute_threshold(self.cdf, self.support, masses, background_efficiency)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the flat score and the thresholds as correctionlib JSON.

        The file is evaluated with correctionlib and compared with F. This needs the `export` extra.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        require_extra("export", "correctionlib")
        from anymass.exporters.correctionlib import Corrections

        corrections = Corrections(
            self.cdf, self.support.smallest_efficiency, "mass", of_logit=False
        )
        with stage_output(Path(path)) as temporary_path:
            corrections.write_json(temporary_path)
            corrections.check_json(temporary_path)


def fit_flat_score(
    score: ArrayLike,
    mass: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    signal_mass: ArrayLike | None = None,
) -> FlatScore:
    """Fit F(score | mass) to background events, to decorrelate any classifier's cut from the mass.

    Events with a NaN score, no finite mass or zero weight are ignored.

    Parameters
    ----------
    score : array-like of shape (event count,)
        The classifier's score for background events that it was not trained on. It must be higher
        for signal, and may be on any scale.
    mass : array-like of shape (event count,)
        The reconstructed mass of the same events, in any unit.
    sample_weight : array-like of shape (event count,), optional
        The event weights, on any scale. They may be negative. The default is 1.
    signal_mass : array-like, optional
        The reconstructed masses of signal events. With them, F and its closure test resolve
        structure as narrow as the signal's peaks.

    Returns
    -------
    FlatScore
        The fitted distribution and its closure tests.

    Raises
    ------
    InputError
        If the arrays differ in length, a score is infinite, a weight is not finite, or there are
        fewer than 100 usable events.

    Examples
    --------
    A fixed cut on this score sculpts the mass distribution, and the flat cut does not.

    >>> import numpy as np
    >>> import anymass
    >>> rng = np.random.default_rng(0)
    >>> mass = rng.uniform(100, 500, 5000)
    >>> score = rng.normal(np.log(mass))
    >>> fitted = anymass.fit_flat_score(score, mass)
    >>> print(fitted.fixed_cut_closure[0].verdict, fitted.closure[0].verdict)
    failed passed
    >>> passed = fitted.select(score, mass, background_efficiency=0.1)
    >>> print(f"{passed[mass < 200].mean():.1f} {passed[mass > 400].mean():.1f}")
    0.1 0.1
    """
    if sample_weight is None:
        sample_weight = np.ones(np.shape(score)[:1])
    scores, masses, weight = _to_event_arrays(score=score, mass=mass, sample_weight=sample_weight)
    if count := np.isinf(scores).sum():
        raise InputError(f"score has {count:,} infinite values. Clip them to a finite range.")
    if count := (~np.isfinite(weight)).sum():
        raise InputError(f"sample_weight has {count:,} NaN or infinite values; it must be finite.")
    is_usable = np.isfinite(scores) & get_trainable_mask(masses, weight)
    scores, masses, weight = scores[is_usable], masses[is_usable], weight[is_usable]
    if len(scores) < MIN_EVENTS_PER_CLASS or weight.sum() <= 0:
        raise InputError(
            f"The fit needs {MIN_EVENTS_PER_CLASS} background events with a score and a mass, and "
            f"a positive total weight. There are {len(scores)}, of total weight {weight.sum():.3g}."
        )
    reject_sentinel_mass(masses, "the background")
    signal_masses = _get_finite_signal_masses(signal_mass)

    cdf = fit_conditional_cdf(scores, masses, weight, signal_masses)
    relative_weight = compute_relative_weights(masses, weight)
    support = measure_cut_support(cdf(scores, masses), scores, None, relative_weight)
    # Duplicate events get the same id, so the closure test never fits one and tests the other.
    event_id = hash_rows(np.array([scores, masses], np.float32))
    closure = closure_test(scores, masses, weight, event_id, signal_masses)
    fixed_cuts = [
        check_fixed_cut_closure(scores, masses, relative_weight, efficiency, signal_masses)
        for efficiency in EFFICIENCIES
    ]
    return FlatScore(cdf, support, closure, [result for _, result in fixed_cuts])


def _get_finite_signal_masses(signal_mass: ArrayLike | None) -> Floats | None:
    if signal_mass is None:
        return None
    masses = to_numbers(signal_mass, "signal_mass")
    is_finite = np.isfinite(masses)
    return masses[is_finite] if is_finite.any() else None


def _to_event_arrays(**arguments: ArrayLike) -> list[Floats]:
    """Convert the `arguments` to float arrays, which must have equal lengths."""
    arrays = {name: to_numbers(values, name) for name, values in arguments.items()}
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
        raise InputError(f"The arrays differ in length: {lengths}.")
    return list(arrays.values())
