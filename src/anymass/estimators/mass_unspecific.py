"""The mass-unspecific classifier of arXiv:2503.20926, as a scikit-learn estimator."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from anymass.arrays import Bools, Floats
from anymass.estimators.conventions import (
    BaseClassifier,
    assign_column_roles,
    make_labelled_events,
    read_training_inputs,
    resolve_column_name,
)
from anymass.training.ensemble import LearnerKind
from anymass.training.pipeline import train_model


class MassUnspecificClassifier(BaseClassifier):
    """One classifier for all signal masses, with a cut that preserves the background's mass shape.

    Signal and background are reweighted to the same smooth density in mass, so the mass alone does
    not separate them. Training uses five folds, and each event is scored by the model that did not
    train on it, so the training events can be used in the analysis like any others.

    Parameters
    ----------
    mass : str or int
        The name or index of the column of X that holds the reconstructed mass, in any unit.
    event_id : str or int, optional
        The name or index of the integer column that determines each event's fold. By default, a
        hash of the inputs does, so a systematic variation of an event may be in another fold. All
        other columns of X are features.
    model : {"auto", "bdt", "nn"}, default "auto"
        Boosted trees ("bdt"), a network ("nn"), or the blend of both with the lowest out-of-fold
        loss ("auto").
    use_mass : bool, default True
        Whether the mass is an input. The reweighting and the flat score use it in either case.
    scale_with_mass : list of str or int, optional
        The features to divide by the mass. By default, those that grow with the mass.
    missing : float, optional
        A sentinel, such as -999, that is treated as NaN in the features and the mass.
    trusted_features : list of str or int, optional
        The features to exempt from the check for label leakage. `fit` rejects any other feature
        that alone separates the classes, or is a monotonic function of the weight or the true mass.
    random_state : int, RandomState or None, default 0
        The seed of the learners. The folds depend only on the event ids.

    Attributes
    ----------
    model_ : Model
        The fitted model, as `anymass.load` returns it.
    classes_ : ndarray of shape (2,)
        The sorted class labels. The second is the signal.
    n_features_in_ : int
        The number of columns of X, including the mass and the event id.
    feature_names_in_ : ndarray of str
        The names of those columns. It is set only if X has column names.
    n_without_mass_ : int
        The number of events that training ignored because their mass is NaN or infinite.
    scaled_features_ : tuple of str
        The features that are divided by the mass.
    smallest_efficiency_ : float
        The lowest background efficiency that `select` and `threshold` accept.

    See Also
    --------
    ParameterizedClassifier : A classifier that takes the mass hypothesis as an input.
    fit_flat_score : The same flat cut for the score of any other classifier.

    References
    ----------
    The method is that of arXiv:2503.20926.

    Examples
    --------
    >>> import pandas as pd
    >>> from anymass import MassUnspecificClassifier, synthetic
    >>> signal, background = synthetic.search(1000)
    >>> events = pd.concat([signal.assign(y=1), background.assign(y=0)])
    >>> X = events[[*synthetic.FEATURES, "mass", "event"]]
    >>> classifier = MassUnspecificClassifier(mass="mass", event_id="event", model="bdt")
    >>> classifier = classifier.fit(X, events["y"], events["weight"], events["true_mass"])
    >>> classifier.scaled_features_
    ('pt_1', 'pt_2')
    >>> print(f"{classifier.select(background, background_efficiency=0.1).mean():.1f}")
    0.1
    >>> bool(classifier.select(signal, background_efficiency=0.1).mean() > 0.6)
    True
    """

    def __init__(
        self,
        mass: str | int,
        *,
        event_id: str | int | None = None,
        model: LearnerKind = "auto",
        use_mass: bool = True,
        scale_with_mass: Sequence[str | int] | None = None,
        missing: float | None = None,
        trusted_features: Sequence[str | int] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.mass = mass
        self.event_id = event_id
        self.model = model
        self.use_mass = use_mass
        self.scale_with_mass = scale_with_mass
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
        """Train the classifier, and fit the background's score distribution at each mass.

        Parameters
        ----------
        X : table or array-like of shape (event count, column count)
            The features, the mass and the optional event id. A table is a data frame, an Awkward or
            structured array, an Arrow table or a dict of columns. Features may be NaN or infinite.
        y : array-like of shape (event count,)
            Two class labels, of which the greater is the signal: for example, 0 and 1.
        sample_weight : array-like of shape (event count,), optional
            The event weights, on any scale. They may be negative. The default is 1.
        true_mass : array-like of shape (event count,), optional
            The generated mass of each signal event; it is ignored for background. Each true mass
            gets the same total weight.

        Returns
        -------
        self : MassUnspecificClassifier

        Raises
        ------
        InputError
            If the events fail the validation of `anymass.run`: for example, if a feature leaks the
            label, or the classes differ in unit or share events.
        """
        columns, table = assign_column_roles(X, self.mass, self.event_id, self.missing)
        columns, inputs, event_id = read_training_inputs(columns, table, self.use_mass)
        classes, events = make_labelled_events(
            inputs, event_id, y, sample_weight, true_mass, columns, self.trusted_features or ()
        )

        scaled_names = None
        if self.scale_with_mass is not None:
            scaled_names = [
                resolve_column_name(column, columns.names) for column in self.scale_with_mass
            ]
        self.model_ = train_model(
            events,
            columns,
            kind=self.model,
            use_mass=bool(self.use_mass),
            scale_with_mass=scaled_names,
            random_state=check_random_state(self.random_state),
        )
        self._set_fitted_attributes(X, classes, columns.names)
        self.n_without_mass_ = int((~np.isfinite(inputs.mass)).sum())
        self.scaled_features_ = self.model_.scaled_features
        self.smallest_efficiency_ = self.model_.support.smallest_efficiency
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the class probabilities, for classes that are equally common at each mass.

        Parameters
        ----------
        X : table or array-like
            A table with the training columns by name, or an array with them in training order.

        Returns
        -------
        ndarray of shape (event count, 2)
            The columns 1 − score and score. Both are NaN for an event with no mass.
        """
        table = self._validate_table(X)
        return self.model_.predict_proba(table)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the more probable class of each event.

        This fixed cut sculpts the background's mass distribution, so a search should use `select`.

        Parameters
        ----------
        X : table or array-like
            A table with the training columns by name, or an array with them in training order.

        Returns
        -------
        ndarray of shape (event count,)
            The signal's label where the score exceeds 0.5, and the background's elsewhere.
        """
        is_signal = self.predict_proba(X)[:, 1] > 0.5
        return self.classes_[is_signal.astype(int)]

    def flat_score(self, X: Any) -> Floats:
        """Return P(background score < score | mass) for each event.

        Parameters
        ----------
        X : table or array-like
            A table with the training columns by name, or an array with them in training order.

        Returns
        -------
        ndarray of shape (event count,)
            Uniform from 0 to 1 for background at every mass, and NaN for an event with no mass.
        """
        table = self._validate_table(X)
        return self.model_.flat_score(table)

    def select(self, X: Any, background_efficiency: float) -> Bools:
        """Return which events pass the cut with a constant background efficiency in mass.

        Parameters
        ----------
        X : table or array-like
            A table with the training columns by name, or an array with them in training order.
        background_efficiency : float
            The fraction of the background that passes at every mass, such as 0.01 for 1%.

        Returns
        -------
        ndarray of bool, of shape (event count,)
            True where the flat score exceeds 1 − `background_efficiency`.

        Raises
        ------
        InputError
            If `background_efficiency` is below `smallest_efficiency_`, or is not below 1.
        """
        table = self._validate_table(X)
        return self.model_.select(table, background_efficiency)

    def threshold(self, mass: ArrayLike, background_efficiency: float) -> Floats:
        """Return the score above which an event of each `mass` passes `select`.

        Parameters
        ----------
        mass : float or array-like
            The reconstructed mass, in the unit of the training.
        background_efficiency : float
            The fraction of the background that passes at every mass, such as 0.01 for 1%.

        Returns
        -------
        float or ndarray
            The threshold, with the shape of `mass`. It is constant outside the fitted mass range.

        Raises
        ------
        InputError
            If `background_efficiency` is below `smallest_efficiency_`, or is not below 1.
        """
        check_is_fitted(self)
        return self.model_.threshold(mass, background_efficiency)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file that `anymass.load` and `anymass apply` read.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        check_is_fitted(self)
        self.model_.save(path)
