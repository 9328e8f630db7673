"""The parameterised network, as a scikit-learn estimator for comparisons."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.utils import check_random_state

from anymass.arrays import Floats
from anymass.baselines.parameterized import FORMS, Form, describe_unsupported, fit_parameterized
from anymass.errors import InputError
from anymass.estimators.conventions import (
    BaseClassifier,
    assign_column_roles,
    make_labelled_events,
    read_training_inputs,
    to_event_array,
)
from anymass.events.folds import assign_fold
from anymass.events.tables import get_column_names

_CONSTANT_MASS = "<constant mass>"


class ParameterizedClassifier(BaseClassifier):
    """A classifier that takes the mass hypothesis as an input: a parameterised network, or pNN.

    It is the usual alternative to `MassUnspecificClassifier`, and is trained in the same five
    folds. Its score depends on the hypothesis, so it has no flat score and no `select`.

    Parameters
    ----------
    form : {"auto", "paper", "balanced", "strongest"}, default "auto"
        "paper" is the pNN of arXiv:2503.20926, trained on the inclusive background. "balanced" is
        the same network, trained on a background that is reweighted to be flat in `mass`.
        "strongest" has the learners and the reweighting of `MassUnspecificClassifier`, and takes
        the reconstructed mass as an input too. "auto" is "strongest" if `mass` is given, and
        "paper" otherwise.
    mass : str or int, optional
        The name or index of the column of X that holds the reconstructed mass. The forms "balanced"
        and "strongest" require it. Only "strongest" uses it as an input.
    event_id : str or int, optional
        The name or index of the integer column that determines each event's fold. By default, a
        hash of the inputs does. All other columns of X are features.
    missing : float, optional
        A sentinel, such as -999, that is treated as NaN in the features and the mass.
    trusted_features : list of str or int, optional
        The features to exempt from the check for label leakage.
    random_state : int, RandomState or None, default 0
        The seed of the learners. The folds depend only on the event ids.

    Attributes
    ----------
    form_ : {"paper", "balanced", "strongest"}
        The form that was trained.
    scorer_ : callable
        The fitted models of all folds.
    classes_ : ndarray of shape (2,)
        The sorted class labels. The second is the signal.
    n_features_in_ : int
        The number of columns of X, including the mass and the event id.
    feature_names_in_ : ndarray of str
        The names of those columns. It is set only if X has column names.

    References
    ----------
    Baldi, Cranmer, Faucett, Sadowski and Whiteson, Eur. Phys. J. C 76 (2016) 235.

    Examples
    --------
    >>> import pandas as pd
    >>> from anymass import ParameterizedClassifier, synthetic
    >>> signal, background = synthetic.search(500)
    >>> events = pd.concat([signal.assign(y=1), background.assign(y=0)])
    >>> X = events[[*synthetic.FEATURES, "mass"]]
    >>> pnn = ParameterizedClassifier(mass="mass")
    >>> pnn = pnn.fit(X, events["y"], events["weight"], events["true_mass"])
    >>> pnn.form_
    'strongest'
    >>> score = pnn.predict_proba(signal, hypothesis=signal["true_mass"])[:, 1]
    >>> bool(score.mean() > 0.7)
    True
    """

    def __init__(
        self,
        form: Form | Literal["auto"] = "auto",
        *,
        mass: str | int | None = None,
        event_id: str | int | None = None,
        missing: float | None = None,
        trusted_features: Sequence[str | int] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.form = form
        self.mass = mass
        self.event_id = event_id
        self.missing = missing
        self.trusted_features = trusted_features
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        true_mass: ArrayLike | None = None,
    ) -> Self:
        """Train a parameterised classifier for each fold.

        Parameters
        ----------
        X, y, sample_weight
            As for `MassUnspecificClassifier.fit`.
        true_mass : array-like of shape (event count,)
            The generated mass of each signal event; it is ignored for background. It is required,
            and must have at least two distinct values.

        Returns
        -------
        self : ParameterizedClassifier

        Raises
        ------
        InputError
            If `form` or `true_mass` is invalid, or the events fail the validation of `anymass.run`.
        """
        form: Form = "paper" if self.mass is None else "strongest"
        form = form if self.form == "auto" else self.form
        if form not in FORMS:
            raise InputError(f"form is {form!r}; it must be 'auto', {str(FORMS)[1:-1]}.")
        if form != "paper" and self.mass is None:
            raise InputError(
                f"The {form} form needs the column of the reconstructed mass, but mass is None."
            )
        columns, table = assign_column_roles(X, self.mass, self.event_id, self.missing)
        self._names, self._has_mass = columns.names, self.mass is not None
        if not self._has_mass:  # All columns are features, so the mass is a constant.
            columns = replace(
                columns,
                names=(*columns.names, _CONSTANT_MASS),
                mass=_CONSTANT_MASS,
                definitions=((_CONSTANT_MASS, "1"),),
            )
        self._columns, inputs, event_id = read_training_inputs(
            columns, self._name_columns(table), self._has_mass
        )
        classes, events = make_labelled_events(
            inputs,
            event_id,
            y,
            sample_weight,
            true_mass,
            columns,
            self.trusted_features or (),
        )
        if reason := describe_unsupported(events):
            raise InputError(f"A parameterised classifier cannot be trained: {reason}.")
        seed = check_random_state(self.random_state).randint(2**31)
        self.scorer_, self.form_ = fit_parameterized(events, form, seed), form
        self._set_fitted_attributes(X, classes, self._names)
        return self

    def predict_proba(self, X: Any, hypothesis: ArrayLike) -> Floats:
        """Return the class probabilities under the mass `hypothesis`.

        Parameters
        ----------
        X : table or array-like
            A table with the training columns by name, or an array with them in training order.
        hypothesis : float or array-like of shape (event count,)
            The true mass to test: one for all events, or one for each.

        Returns
        -------
        ndarray of shape (event count, 2)
            The columns 1 − score and score. Both are NaN for an event with no mass.
        """
        table = self._name_columns(self._validate_table(X))
        inputs, event_id = self._columns.read_inputs(table, self._has_mass)
        if np.ndim(hypothesis) == 0:
            hypothesis = np.full(len(inputs), hypothesis)
        hypotheses = to_event_array(hypothesis, "hypothesis", len(inputs), np.nan)
        if (is_invalid := ~np.isfinite(hypotheses)).any():
            raise InputError(
                f"hypothesis contains {hypotheses[is_invalid][0]}; it must be a finite mass."
            )
        score = expit(self.scorer_(inputs, assign_fold(event_id), hypotheses).astype(float))
        score[~np.isfinite(inputs.mass)] = np.nan
        return np.column_stack([1 - score, score])

    def predict(self, X: Any, hypothesis: ArrayLike) -> NDArray[Any]:
        """Return the more probable class of each event under the mass `hypothesis`.

        Parameters
        ----------
        X, hypothesis
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (event count,)
            The signal's label where the score exceeds 0.5, and the background's elsewhere.
        """
        is_signal = self.predict_proba(X, hypothesis)[:, 1] > 0.5
        return self.classes_[is_signal.astype(int)]

    def _name_columns(self, table: Any) -> Any:
        """Give an array the column names of the training, because only tables have definitions."""
        if get_column_names(table):
            return table
        return pd.DataFrame(table).set_axis(self._names, axis="columns")
