"""Writes a policy as one ONNX file, and keeps that only if it plans as the policy does."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass, RemoveUnusedNodesPass
from onnxscript import opset20

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.files import atomic_path
from drivepolicy.base.progress import progress
from drivepolicy.control.execution import Execution
from drivepolicy.models.file import describe
from drivepolicy.models.policy import Policy
from drivepolicy.planners.learned import LearnedPlanner, Outputs
from drivepolicy.planners.on_onnx import (
    CHECKSUM_KEY,
    FORMAT_VERSION,
    METADATA_KEY,
    UNSEALED,
    OnnxPlanner,
    seal,
)
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import suite
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs
from drivepolicy.world.route import Command

TOLERANCE = 0.01  # m
_PLANS = 4  # in each drive
# Operators that only move or choose values, and so give the same in any type.
_MOVES = frozenset(
    {"Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad"}
    | {"Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"}
)


def export(policy: Policy, path: Path) -> float:
    """Returns the largest distance between the file's waypoints and the policy's."""
    planner = TorchPlanner(policy)
    with atomic_path(path) as partial:
        _write(planner, partial)
        if not (distance := distance_between(planner, OnnxPlanner(partial))) <= TOLERANCE:
            raise InputError(
                f"the export plans {distance:.3f} m away from the policy, so it was not kept; an "
                "encoder or head must take all chance from its noise, and keep no state"
            )
    return distance


def distance_between(first: LearnedPlanner, second: LearnedPlanner) -> float:
    """The most, in metres, over all plans for a few rendered drives. Yaw counts at 1 m."""
    sampled, chosen = [], []
    for seed, observations in enumerate(progress(_drives(first.needs), "checking", len(Command))):
        first.reset(seed)
        second.reset(seed)
        for observation in observations:
            chosen.append(_apart(first.plan(observation).poses, second.plan(observation).poses))
            pairs = zip(first.candidates, second.candidates, strict=True)
            sampled += [_apart(one.poses, other.poses) for one, other in pairs]
    # Rounding may tip a tie between two plans, so of the choices only most must agree.
    return float(np.max([*sampled, np.median(chosen)]))


@torch.no_grad()
def _write(planner: TorchPlanner, path: Path) -> None:
    feed = planner.feed(next(_drives(planner.needs))[0])
    logging.getLogger("onnxscript").setLevel(logging.ERROR)  # it warns of each node it cannot fold
    try:
        program = torch.onnx.export(
            planner.step,
            kwargs={name: torch.from_numpy(value) for name, value in feed.items()},
            output_names=Outputs._fields,
            opset_version=opset20.version,
            custom_translation_table={torch.ops.aten.mish.default: _mish},
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = summary_of(error.__cause__ if isinstance(error.__cause__, Exception) else error)
        raise InputError(
            f"PyTorch cannot export this policy ({cause.splitlines()[0]}); an encoder or head must "
            "not branch on a tensor's values, or use an operator that ONNX lacks"
        ) from error
    assert program is not None
    _move_pixels_as_floats(program.model.graph)
    RemoveUnusedNodesPass()(program.model)  # or ONNX Runtime warns of them at every start
    NameFixPass()(program.model)  # new values may have got names that were taken
    ClearMetadataAndDocStringPass()(program.model)  # it holds stack traces, with this user's paths
    program.model.metadata_props[METADATA_KEY] = json.dumps(_about(planner))
    program.model.metadata_props[CHECKSUM_KEY] = UNSEALED
    program.save(path, external_data=False)
    seal(path)


def _move_pixels_as_floats(graph: ir.Graph) -> None:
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


def _about(planner: TorchPlanner) -> dict[str, Any]:
    return {
        **json.loads(describe(planner.policy)),
        "format_version": FORMAT_VERSION,
        "times": planner.times.tolist(),
        "uses_calibration": planner.uses_calibration,
        "projections": planner.needs.own().projections().tolist(),
    }


def _mish(x: Any) -> Any:
    """ONNX Runtime has no kernel for it, and warns at each one."""
    return opset20.Mul(x, opset20.Tanh(opset20.Softplus(x)))


def _drives(needs: Needs) -> Iterator[list[Observation]]:
    """One for each command, and long enough for every past frame to be there at the end."""
    execution, expert = Execution(period=needs.frame_spacing), Expert()
    for case, command in zip(suite(len(Command), 0, "dev"), Command, strict=True):
        simulation = Simulation(replace(case.scenario(), rig=needs.own()), execution)
        observations: list[Observation] = []
        expert.reset(case.seed)
        while simulation.outcome is None and len(observations) < max(_PLANS, needs.frames):
            observations.append(replace(simulation.observe(needs, "rendered"), command=command))
            simulation.follow(expert.plan_from_state(simulation.state))
        yield observations


def _apart(first: np.ndarray, second: np.ndarray) -> float:
    x, y, yaw = (first - second).T
    return float(max(np.hypot(x, y).max(), np.abs(2 * np.sin(yaw / 2)).max()))
