"""Scale factors that bring float64 features into the range of float32."""

from collections.abc import Sequence

import numpy as np

from anymass.arrays import Floats
from anymass.errors import InputError

_MIN_EXPONENT, _MAX_EXPONENT = -125, 127
"""The binary exponents, as `np.frexp` returns them, that a float32 holds at full precision."""
_MAX_MEDIAN_EXPONENT = 100
"""A typical value needs headroom, because the model divides features by the mass."""
_MAX_LOST_FRACTION = 0.01
_MAX_SCALE_EXPONENT = 1022


def choose_feature_scales(features: Floats, names: Sequence[str]) -> tuple[float, ...]:
    """Return the power of two to multiply each row of the float64 `features` by, or () for none.

    The factor is 1 for a feature that float32 can hold. Distinct values are counted, so a sentinel
    such as the largest float64 has no effect. A range that is too wide raises InputError.
    """
    scales = tuple(map(_choose_scale, features, names, strict=True))
    return scales if any(scale != 1 for scale in scales) else ()


def _choose_scale(values: Floats, name: str) -> float:
    magnitudes = np.unique(np.abs(values[np.isfinite(values) & (values != 0)]))
    _, exponents = np.frexp(magnitudes)
    if len(exponents) == 0:
        return 1.0
    median = int(exponents[len(exponents) // 2])
    max_lost_count = max(1, _MAX_LOST_FRACTION * len(exponents))
    lost_count = np.count_nonzero((exponents < _MIN_EXPONENT) | (exponents > _MAX_EXPONENT))
    # Among one or two distinct values, a huge one stays distinct as an infinity.
    is_centred = abs(median) <= _MAX_MEDIAN_EXPONENT or (len(exponents) < 3 and median > 0)
    if lost_count <= max_lost_count and is_centred:
        return 1.0
    # The window of float32's width that holds the most values is centred on 1.
    ends = exponents.searchsorted(exponents + _MAX_EXPONENT - _MIN_EXPONENT - 2, "right")
    start = int(np.argmax(ends - np.arange(len(ends))))
    if len(exponents) - (ends[start] - start) > max_lost_count:
        raise InputError(
            f"The feature {name!r} ranges from {magnitudes[0]:.1e} to {magnitudes[-1]:.1e} in "
            "magnitude, which the classifier's float32 inputs cannot hold. Use its logarithm."
        )
    centre = int(exponents[start] + exponents[ends[start] - 1]) // 2
    return float(2.0 ** np.clip(-centre, -_MAX_SCALE_EXPONENT, _MAX_SCALE_EXPONENT))
