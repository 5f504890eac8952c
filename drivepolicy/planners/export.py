"""Writes a policy as one ONNX file, and keeps that only if it plans as the policy does."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass, RemoveUnusedNodesPass
from onnxscript import opset20

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.files import atomic_path
from drivepolicy.base.progress import progress
from drivepolicy.control.execution import Execution
from drivepolicy.models.file import describe, modules_of
from drivepolicy.models.policy import Policy
from drivepolicy.planners.float_pixels import move_pixels_as_floats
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
from drivepolicy.world.camera_choice import training_rig
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs
from drivepolicy.world.route import Command

TOLERANCE = 0.01  # m
_PLANS = 4  # in each drive


def export(policy: Policy, path: Path) -> float:
    """Returns the largest distance between the file's waypoints and the policy's."""
    planner = TorchPlanner(policy, precision="fp32")
    with atomic_path(path) as partial:
        _write(planner, partial)
        exported = OnnxPlanner(partial, allowed_modules=modules_of(policy))
        if not (distance := distance_between(planner, exported)) <= TOLERANCE:
            raise InputError(
                f"the export plans {distance:.3f} m away from the policy, so it was not kept; an "
                "encoder or head must take all randomness from its noise, and keep no state"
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
    inputs = planner.pack_inputs(next(_drives(planner.needs))[0])
    logging.getLogger("onnxscript").setLevel(logging.ERROR)  # it warns of each node it cannot fold
    try:
        program = torch.onnx.export(
            planner.step,
            kwargs={"given": {name: torch.tensor(value) for name, value in inputs.items()}},
            input_names=list(inputs),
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
    move_pixels_as_floats(program.model.graph)
    RemoveUnusedNodesPass()(program.model)  # or ONNX Runtime warns of them at every start
    NameFixPass()(program.model)  # new values may have got names that were taken
    ClearMetadataAndDocStringPass()(program.model)  # it holds stack traces, with this user's paths
    program.model.metadata_props[METADATA_KEY] = json.dumps(_about(planner))
    program.model.metadata_props[CHECKSUM_KEY] = UNSEALED
    program.save(path, external_data=False)
    seal(path)


def _about(planner: TorchPlanner) -> dict[str, Any]:
    return {
        **json.loads(describe(planner.policy)),
        "format_version": FORMAT_VERSION,
        "times": planner.times.tolist(),
        "uses_calibration": planner.uses_calibration,
        "projections": training_rig(planner.needs).projections().tolist(),
    }


def _mish(x: Any) -> Any:
    """ONNX Runtime has no kernel for it, and warns at each one."""
    return opset20.Mul(x, opset20.Tanh(opset20.Softplus(x)))


def _drives(needs: Needs) -> Iterator[list[Observation]]:
    """One for each command, and long enough for every past frame to be there at the end."""
    execution, expert = Execution(period=needs.frame_spacing), Expert()
    for case, command in zip(suite(len(Command), 0, "dev"), Command, strict=True):
        simulation = Simulation(replace(case.scenario(), rig=training_rig(needs)), execution)
        observations: list[Observation] = []
        expert.reset(case.seed)
        while simulation.outcome is None and len(observations) < max(_PLANS, needs.frames):
            observations.append(replace(simulation.observe(needs, "rendered"), command=command))
            simulation.follow(expert.plan_from_state(simulation.state))
        yield observations


def _apart(first: np.ndarray, second: np.ndarray) -> float:
    x, y, yaw = (first - second).T
    return float(max(np.hypot(x, y).max(), np.abs(2 * np.sin(yaw / 2)).max()))
