"""`anymass.upper_limit`: validating the user's yields, and setting a limit from them."""

from collections.abc import Mapping
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from anymass.arrays import Bools, Floats
from anymass.errors import InputError
from anymass.inference.hypothesis_tests import Inference, Limit, Method
from anymass.likelihood.binned import DownUpPair, Likelihood, ProcessTemplate, decompose_variation

Variations = Mapping[str, tuple[ArrayLike, ArrayLike]]

_MAX_YIELD = 1e12
_MAX_LISTED_BINS = 10


def upper_limit(
    signal: ArrayLike,
    background: ArrayLike,
    observed: ArrayLike | None = None,
    *,
    background_uncertainty: float = 0.0,
    signal_uncertainty: float = 0.0,
    background_error: ArrayLike | None = None,
    background_variations: Variations | None = None,
    signal_variations: Variations | None = None,
    confidence_level: float = 0.95,
    method: Method | Literal["auto"] = "auto",
) -> Limit:
    """Compute CLs upper limits on the signal strength μ, for counts of μ · signal + background.

    Parameters
    ----------
    signal, background : array_like
        The expected events in each bin. Both have the same shape, and no negative values.
    observed : array_like, optional
        The observed integer count in each bin. If it is given, the expected limits use the
        background as fitted to these counts.
    background_uncertainty, signal_uncertainty : float, default 0
        A relative uncertainty on the normalisation, fully correlated between the bins. It is
        log-normal: 0.2 multiplies every bin by 1.2 at +1σ, and divides it by 1.2 at −1σ.
    background_error : array_like, optional
        The absolute uncertainty of the background in each bin, in events. It is Gaussian and
        independent between the bins. For a simulated background it is √(Σw²).
    background_variations, signal_variations : mapping of str to (array_like, array_like), optional
        The yields at (−1σ, +1σ) for each systematic uncertainty. A name that occurs in both
        mappings is one nuisance parameter.
    confidence_level : float, default 0.95
        Above 0.5, and at most 0.9999.
    method : {"auto", "exact", "toys", "asymptotic"}, default "auto"
        How the distributions of the test statistic are computed. "auto" is exact for a few bins
        with no uncertainties, asymptotic where that is accurate, and uses toys otherwise.

    Returns
    -------
    Limit
        The `observed` limit, the median `expected` limit, its `band`, and the `method` used.

    Raises
    ------
    InputError
        If an argument is invalid, or if no signal strength is excluded.

    Notes
    -----
    `background_error` is absolute and separate for each bin, whereas `background_uncertainty` is
    relative and common to all bins. For a background of [100, 400], `background_error=[10, 40]`
    lets each bin move by 10% independently, and `background_uncertainty=0.1` moves both bins by
    10% together. In HistFactory they are a `staterror` (Barlow–Beeston-lite) and a `normsys`.

    The limit is the μ at which

        CLs(μ) = P(q̃_μ ≥ q̃_μ,obs | μ) / P(q̃_μ ≥ q̃_μ,obs | 0) = 1 − `confidence_level`,

    as in [1]_. The test statistic [2]_ is q̃_μ = −2 ln(L(μ, θ̂(μ)) / L(μ̂, θ̂)) with 0 ≤ μ̂ ≤ μ,
    where θ are the nuisance parameters.

    References
    ----------
    .. [1] A. L. Read, "Presentation of search results: the CLs technique", J. Phys. G 28 (2002)
       2693.
    .. [2] G. Cowan, K. Cranmer, E. Gross and O. Vitells, "Asymptotic formulae for
       likelihood-based tests of new physics", arXiv:1007.1727.

    Examples
    --------
    With no observed event, the limit is −ln 0.05 = 3.0 signal events:

    >>> from anymass import upper_limit
    >>> limit = upper_limit(signal=[1.0], background=[0.01], observed=[0])
    >>> round(limit.observed, 2), limit.method
    (3.0, 'exact')

    The background-only second bin constrains a correlated uncertainty, but not independent ones:

    >>> signal, background = [100, 0], [10_000, 40_000]
    >>> round(upper_limit(signal, background, background_uncertainty=0.1).expected, 1)
    2.2
    >>> round(upper_limit(signal, background, background_error=[1000, 4000]).expected, 1)
    19.7
    """
    if not 0.5 < confidence_level <= 0.9999:
        raise InputError(
            f"confidence_level is {confidence_level}; it must be a fraction above 0.5 and at most "
            "0.9999, such as 0.95."
        )
    if method not in ("auto", *get_args(Method)):
        raise InputError(f"method is {method!r}; it must be 'auto', {str(get_args(Method))[1:-1]}.")
    shape = np.shape(_convert_to_floats(signal, "signal"))
    signal_yields = _validate_yields(signal, "signal", shape)
    background_yields = _validate_yields(background, "background", shape)
    if signal_yields.sum() < 1e-100:
        raise InputError("The signal is zero in every bin, so there is no limit on its strength.")
    is_populated = (signal_yields > 0) | (background_yields > 0)
    counts = None
    if observed is not None:
        counts = _validate_yields(observed, "observed", shape)
        _reject_bins(counts != np.round(counts), "observed is not an integer")
        _reject_bins(
            ~is_populated & (counts > 0),
            "Events are observed, but none are expected,",
            " Merge such bins with their neighbours.",
        )
        counts = counts[is_populated]
    absolute_error: Floats = np.zeros(len(background_yields))
    if background_error is not None:
        absolute_error = _validate_yields(background_error, "background_error", shape)
    _reject_bins(
        (absolute_error > 0) & (background_yields == 0),
        "background_error needs a background above zero",
    )

    processes = [
        _build_template(name, yields, uncertainty, variations or {}, shape, is_populated)
        for name, yields, uncertainty, variations in (
            ("signal", signal_yields, signal_uncertainty, signal_variations),
            ("background", background_yields, background_uncertainty, background_variations),
        )
    ]
    relative_error = absolute_error / np.where(background_yields > 0, background_yields, 1)
    inference = Inference(Likelihood(processes, relative_error[is_populated]), counts)
    return inference.compute_upper_limit(confidence_level, None if method == "auto" else method)


def _build_template(
    name: str,
    yields: Floats,
    uncertainty: float,
    variations: Variations,
    shape: tuple[int, ...],
    is_populated: Bools,
) -> ProcessTemplate:
    """Build the template of the process `name`, "signal" or "background", in the populated bins."""
    if np.ndim(uncertainty) or not 0 <= uncertainty <= 1:
        raise InputError(
            f"{name}_uncertainty is {uncertainty}; it must be a fraction from 0 to 1, such as 0.2."
        )
    yields = yields[is_populated]
    factor = np.full(len(yields), 1.0 + uncertainty)
    scales: dict[str, DownUpPair] = {name: (1 / factor, factor)} if uncertainty else {}
    shifts = {}
    for source, sides in variations.items():
        label = f"{name}_variations[{source!r}]"
        if len(sides) != 2:
            raise InputError(
                f"{label} has length {len(sides)}; it must be a pair of yields: down and up."
            )
        down, up = (_validate_yields(side, label, shape)[is_populated] for side in sides)
        key = f"variation {source}"
        scales[key], shifts[key] = decompose_variation(yields, down, up, np.zeros(len(yields), int))
    return ProcessTemplate(name, name == "signal", yields, scales, shifts)


def _convert_to_floats(values: ArrayLike, name: str) -> Floats:
    try:
        return np.array(values, float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error


def _validate_yields(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    """Return `values` flattened, if they have the signal's `shape` and are valid event counts."""
    array = _convert_to_floats(values, name)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but signal has {shape}.")
    array = array.ravel()
    _reject_bins(~np.isfinite(array), f"{name} is not a finite number")
    _reject_bins(array < 0, f"{name} is negative", " Merge such bins with their neighbours.")
    _reject_bins(array > _MAX_YIELD, f"{name} is above the limit of {_MAX_YIELD:g} events")
    return array


def _reject_bins(is_invalid: Bools, problem: str, remedy: str = "") -> None:
    """Raise an `InputError` that lists the bins in which `is_invalid` is true, if there are any."""
    if len(indices := np.flatnonzero(is_invalid)):
        index_list = ", ".join(map(str, indices[:_MAX_LISTED_BINS]))
        if len(indices) > _MAX_LISTED_BINS:
            index_list += ", ..."
        noun = "bins" if len(indices) > 1 else "bin"
        raise InputError(f"{problem} in {noun} {index_list} (counted from 0).{remedy}")
