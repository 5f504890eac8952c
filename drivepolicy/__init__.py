"""ACT and Diffusion Policy for driving."""

import atexit
import os
import shutil
import tempfile
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drivepolicy.planners.loading import load_planner
    from drivepolicy.world.observation import Observation
    from drivepolicy.world.planner import Needs, Planner
    from drivepolicy.world.route import Command
    from drivepolicy.world.trajectory import Trajectory

# ONNX Runtime reads this as it loads. Else it keeps a device ID, and reports to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def _can_write_in(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


# numba refuses to run without a place for its cache, as in a container that is read-only.
_CACHES = Path(__file__).parent / "__pycache__", Path(os.path.expanduser("~"), ".cache", "numba")  # noqa: PTH111
if "NUMBA_CACHE_DIR" not in os.environ and not any(map(_can_write_in, _CACHES)):
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="drivepolicy-")
    atexit.register(shutil.rmtree, os.environ["NUMBA_CACHE_DIR"], ignore_errors=True)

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
