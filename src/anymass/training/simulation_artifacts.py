"""Detecting features that tell simulation from data, when the background is the data.

A classifier would use such a feature, and the signal's efficiency would be overstated: real signal
has the data's pile-up, and no generator truth.
"""

import re
from collections.abc import Sequence

import numpy as np

from anymass.errors import InputError
from anymass.events.dataset import Events
from anymass.expressions.definitions import ColumnDefinitions
from anymass.model.columns import InputColumns
from anymass.training.balance import compute_training_weights

_ARTIFACT_NAME = re.compile(
    r"pile_?up|truth|(^|[^a-z])(true|gen|mc|lhe|n?pu|n?pvs?(good)?|n_?vtx|n_?vertices|"
    r"(avg|average|actual)_?mu|run(_?number)?|lumi\w*|scale_?factor|sf)($|[^a-z])|"
    r"^mu$|^p?vxp_|true_?flav|interactions_?per|n_?true_?int|fixedGridRho|"
    r"(^|_)gen(jet|part|met)|(parton|hadron)_?flavou?r",
    re.IGNORECASE,
)
_MAX_UNSUPPORTED_FRACTION = 0.2


def reject_simulation_artifacts(
    events: Events, columns: InputColumns, trusted_features: Sequence[str]
) -> None:
    """Reject a feature that is named like an artifact, or whose signal values the data never have.

    The values are compared at the masses that both classes populate.
    """
    definitions, is_signal = ColumnDefinitions(columns.definitions), events.is_signal
    signal_weight = compute_training_weights(events)[is_signal]
    for name, values in zip(columns.features, events.inputs.features, strict=True):
        if name in trusted_features:
            continue
        signal, data = values[is_signal], values[~is_signal]
        is_supported = np.isnan(signal) & np.isnan(data).any()
        if len(observed := np.unique(data[~np.isnan(data)])):
            is_discrete = len(observed) < len(data) / 100
            in_range = (observed[0] <= signal) & (signal <= observed[-1])
            is_supported |= np.isin(signal, observed) if is_discrete else in_range
        fraction = float(np.average(~is_supported, weights=signal_weight))
        if any(map(_ARTIFACT_NAME.search, definitions.get_required_columns([name]))):
            cause = "is named like pile-up, generator truth or bookkeeping"
        elif fraction > _MAX_UNSUPPORTED_FRACTION or (fraction and len(observed) < 2):
            cause = f"has values that never occur in the data, in {fraction:.0%} of the signal"
        else:
            continue
        raise InputError(
            f"The feature {name!r} {cause}. With the data as the background, it would tell "
            "simulation from data and overstate the signal's efficiency. Remove it or, if real "
            "signal would differ in the same way, list it in trusted_features."
        )
