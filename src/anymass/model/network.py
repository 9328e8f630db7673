"""A network and the scaling of its inputs, stored as NumPy arrays."""

from dataclasses import dataclass

import numpy as np

from anymass.arrays import Bools, Floats
from anymass.model import kernels
from anymass.model.array_checks import require_array, require_condition

MAX_KNOT_MAGNITUDE = 1e37
"""The bound on fitted knots, which keeps the difference of two from overflowing a float32."""


@dataclass(frozen=True, eq=False)
class InputScaling:
    """A piecewise linear map of each input from its `knots` to its `levels`, constant outside them.

    NaN is mapped to 0. For each `flagged` input, an indicator is appended that is 1 for NaN.
    """

    knots: Floats
    levels: Floats
    flagged: Bools

    def __post_init__(self) -> None:
        require_array("knots", self.knots, np.float32, None, None)
        require_array("levels", self.levels, np.float32, *self.knots.shape)
        require_array("flagged", self.flagged, np.bool_, len(self.knots))
        require_condition(self.knots.shape[1] >= 2, "the scaling has fewer than 2 knots per input")

    def __call__(self, inputs: Floats) -> Floats:
        """Return the scaled `inputs`. Both arrays have shape (input count, event count)."""
        scaled = np.empty((len(inputs) + self.flagged.sum(), inputs.shape[1]), np.float32)
        for index, column in enumerate(np.ascontiguousarray(inputs)):
            kernels.interpolate_linear(column, self.knots[index], self.levels[index], scaled[index])
        scaled[len(inputs) :] = np.isnan(inputs[self.flagged])
        return scaled


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron with the logit w3 · h(w2 h(w1 x + b1) + b2) + b3.

    The activation is the hard swish, h(x) = x · clip(x/6 + 1/2, 0, 1).
    """

    w1: Floats
    b1: Floats
    w2: Floats
    b2: Floats
    w3: Floats
    b3: Floats

    def __post_init__(self) -> None:
        require_array("w2", self.w2, np.float32, None, None)
        second_width, first_width = self.w2.shape
        require_condition(
            first_width % 4 == 0 and second_width % 4 == 0,
            f"the layer widths are {first_width} and {second_width}; both must be multiples of 4",
        )
        require_array("w1", self.w1, np.float32, first_width, None)
        require_array("b1", self.b1, np.float32, first_width)
        require_array("b2", self.b2, np.float32, second_width)
        require_array("w3", self.w3, np.float32, second_width)
        require_array("b3", self.b3, np.float32, 1)

    def compute_logit(self, scaled_inputs: Floats) -> Floats:
        """Return each event's logit. `scaled_inputs` has shape (input count, event count)."""
        input_count, event_count = scaled_inputs.shape
        padded_w1 = np.zeros((len(self.b1), input_count + -input_count % 4), np.float32)
        padded_w1[:, :input_count] = self.w1
        logit = np.empty(event_count, np.float32)
        scaled_inputs = np.ascontiguousarray(scaled_inputs)
        kernels.evaluate_network(
            scaled_inputs, padded_w1, self.b1, self.w2, self.b2, self.w3, logit
        )
        return logit + self.b3
