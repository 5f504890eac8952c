"""Rewrites an ONNX graph so that it moves pixels as floats."""

from typing import Any

import numpy as np
import onnx_ir as ir

# Operators that only move or choose values, and so give the same in any type.
_MOVES = frozenset(
    {"Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad"}
    | {"Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"}
)


def move_pixels_as_floats(graph: ir.Graph) -> None:
    """TensorRT takes uint8 only into a Cast at an input, and out of a Cast at an output.

    This is done to the graph, so that PyTorch can go on moving a quarter of the bytes. Arithmetic
    that someone's own encoder does in uint8 stays as it is, because it may wrap or round.
    """
    twins = _FloatTwins(graph)
    for node in [node for node in graph if node.op_type == "Cast"]:
        if (pixels := node.inputs[0]) is not None and pixels.dtype == ir.DataType.UINT8:
            node.replace_input_with(0, twins.of(pixels))
    for index, output in enumerate(graph.outputs):
        if output.dtype == ir.DataType.UINT8:
            graph.outputs[index] = cast = twins.add("Cast", twins.of(output), to=output.dtype.value)
            cast.type, cast.shape = output.type, output.shape
            cast.name, output.name = output.name, f"{output.name}_before_cast"
    graph.sort()


class _FloatTwins:
    """Adds the nodes that give a uint8 value in float32, with as few copies as it can."""

    def __init__(self, graph: ir.Graph) -> None:
        self.graph = graph
        self.known: dict[ir.Value, ir.Value] = {}

    def of(self, value: ir.Value) -> ir.Value:
        if value not in self.known:
            self.known[value] = self._build(value)
        return self.known[value]

    def add(self, operator: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        self.graph.append(node := ir.node(operator, inputs, attributes))
        return node.outputs[0]

    def _build(self, value: ir.Value) -> ir.Value:
        if (constant := _constant(value)) is not None:
            return self.add("Constant", value=ir.tensor(constant.astype(np.float32)))
        node: Any = value.producer()
        if node is None or node.op_type not in _MOVES:
            return self.add("Cast", value, to=ir.DataType.FLOAT.value)
        if node.op_type == "Gather" and (index := _constant(node.inputs[1])) is not None:
            if index.ndim == 0:
                return self._select(node.inputs[0], node.attributes.get_int("axis", 0), int(index))
        elif node.op_type == "Where":
            condition, chosen, other = node.inputs
            black = _constant(other)
            if black is not None and not black.any() and chosen.shape == value.shape:
                # ONNX Runtime's Where goes over the pixels three times.
                factor = self.add("Cast", condition, to=ir.DataType.FLOAT.value)
                return self.add("Mul", self.of(chosen), factor)
        inputs = [x if x is None or x.dtype != value.dtype else self.of(x) for x in node.inputs]
        twin = ir.node(node.op_type, inputs, node.attributes, num_outputs=len(node.outputs))
        self.graph.append(twin)
        self.known.update(zip(node.outputs, twin.outputs, strict=True))
        return self.known[value]

    def _select(self, stack: Any, axis: int, index: int) -> ir.Value:
        """One frame of several, taken from before they were joined."""
        node, index = stack.producer(), index % stack.shape[axis]
        if (
            node is not None
            and node.op_type == "Concat"
            and node.attributes.get_int("axis") == axis
        ):
            for piece in node.inputs:
                if index < piece.shape[axis]:
                    return self._select(piece, axis, index)
                index -= piece.shape[axis]
        if stack.shape[axis] == 1:
            return self.add("Squeeze", self.of(stack), self.add("Constant", value_ints=[axis]))
        return self.add("Gather", self.of(stack), self.add("Constant", value_int=index), axis=axis)


def _constant(value: ir.Value) -> np.ndarray | None:
    tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()
