"""The BDT of arXiv:2503.20926 in plain XGBoost, which the benchmarks use as a reference."""

import numpy as np
import xgboost

from anymass.threads import get_thread_count
from anymass.training.trees import PAPER_CONFIG


def make_validation_mask(event_count):
    """Mark 7 of every 17 rows for validation: the paper's 3,500 of every 8,500 events."""
    return np.arange(event_count) % 17 < 7


def train_paper_booster(rows, is_signal, weight, is_validation):
    """Return the trees up to the iteration with the lowest validation loss.

    `rows` has the shape (event count, input count). The booster's `inplace_predict` scores arrays
    with the same columns.
    """
    rows, is_signal = np.asarray(rows), np.asarray(is_signal)
    # XGBoost's regularisation is in units of weight, and the paper's events have unit weight.
    weight = np.asarray(weight) / np.mean(weight)
    training, validation = (
        xgboost.DMatrix(rows[mask], is_signal[mask], weight=weight[mask])
        for mask in (~is_validation, is_validation)
    )
    early_stopping = xgboost.callback.EarlyStopping(
        rounds=PAPER_CONFIG.early_stopping_rounds, save_best=True
    )
    return xgboost.train(
        PAPER_CONFIG.parameters | {"objective": "binary:logistic", "nthread": get_thread_count()},
        training,
        PAPER_CONFIG.max_trees,
        evals=[(validation, "validation")],
        callbacks=[early_stopping],
        verbose_eval=False,
    )
