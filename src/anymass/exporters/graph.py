"""A builder that turns nested calls into the nodes and constants of an ONNX graph."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

Tensor = str
"""The name of a tensor in the graph."""


class Graph:
    """The `nodes` and `constants` of an ONNX graph under construction."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> Tensor:
        """Add a node and return its output, as in `graph("Add", x, 1)`.

        Each of `inputs` is a tensor's name, or an array or number that becomes a constant.
        """
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_constant(self, value: Any) -> Tensor:
        """Add `value` as a constant with NumPy's data type for it."""
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add_clip(self, x: Tensor, low: Any, high: Any) -> Tensor:
        """Add min(max(x, low), high). Unlike in the Clip operator, the bounds may be arrays."""
        return self("Min", self("Max", x, low), high)

    def add_interpolation(self, start: Tensor, end: Tensor, fraction: Tensor) -> Tensor:
        """Add start + fraction × (end − start)."""
        return self("Add", start, self("Mul", fraction, self("Sub", end, start)))
