"""ACT and Diffusion Policy for driving."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import lazy_loader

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

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # see __init__.pyi
