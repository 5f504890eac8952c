"""ACT and Diffusion Policy for driving."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drivepolicy.planners.loading import load_planner
    from drivepolicy.world.observation import Observation
    from drivepolicy.world.planner import Needs, Planner
    from drivepolicy.world.route import Command
    from drivepolicy.world.trajectory import Trajectory

# ONNX Runtime reads this as it loads. Else it keeps a device ID, and reports to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Command", "Needs", "Observation", "Planner", "Trajectory", "load_planner"]

# Imported on first use, so that `drivepolicy --help` loads no numerical library.
_HOMES = {
    "Command": "world.route",
    "Needs": "world.planner",
    "Observation": "world.observation",
    "Planner": "world.planner",
    "Trajectory": "world.trajectory",
    "load_planner": "planners.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'drivepolicy' has no attribute '{name}'")
    return getattr(import_module(f"drivepolicy.{_HOMES[name]}"), name)
