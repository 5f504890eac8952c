"""An exported policy, run by ONNX Runtime. It needs no torch."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from drivepolicy.base.errors import InputError, NewerFormatError
from drivepolicy.planners.learned import LearnedPlanner, Outputs
from drivepolicy.world.extras import check_extras_trusted
from drivepolicy.world.packing import EXTRA_PREFIX, Arrays
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn

FORMAT_VERSION = 1
METADATA_KEY = "drivepolicy"
CHECKSUM_KEY, UNSEALED = "checksum", "?" * 64
_TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}
_CAMERA_AXES = {"images": 1, "projections": 2, "past_features": 2}


class OnnxPlanner(LearnedPlanner):
    def __init__(
        self, path: Path, threads: int | None = None, allowed_modules: Collection[str] = ()
    ) -> None:
        self.path, self.threads = path.absolute(), threads
        try:
            self.session = open_session(path, threads)
            metadata = self.session.get_modelmeta().custom_metadata_map
            if (checksum := metadata.get(CHECKSUM_KEY)) and not _is_intact(path, checksum):
                raise ValueError("its checksum fails")
            about = json.loads(metadata[METADATA_KEY])
            if (version := about["format_version"]) > FORMAT_VERSION:
                raise NewerFormatError(
                    f"{path} has export format {version}, but this drivepolicy reads up to "
                    f"{FORMAT_VERSION}; upgrade drivepolicy"
                )
            inputs = {each.name: each for each in self.session.get_inputs()}
            past, needs = inputs["past_features"], Needs(**about["needs"])
            self.cameras: int = inputs["images"].shape[1]
            super().__init__(
                needs,
                about["trained_on"] and TrainedOn.from_stored(about["trained_on"], needs),
                np.array(about["times"]),
                about["uses_calibration"],
                tuple(inputs["noise"].shape[1:]),
                np.zeros(past.shape, _TYPES[past.type]),
                {name: tuple(inputs[EXTRA_PREFIX + name].shape[1:]) for name in needs.extras},
            )
        except NewerFormatError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no class in common
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            raise InputError(
                f"{path} is not a whole export ({cause}); use a file that `export` wrote"
            ) from error
        try:
            check_extras_trusted(needs.extras, allowed_modules)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def run(self, inputs: Arrays) -> Outputs:
        if (given := inputs["images"].shape[1]) > self.cameras:
            raise InputError(
                f"{self.path.name} takes up to {self.cameras} cameras, not {given}; choose some "
                "with `cameras`, or use the policy that it was exported from"
            )
        if inputs["images"].shape[-2:] == self.needs.class_size:
            raise InputError(
                f"{self.path.name} takes no class images; use the policy that it was exported from"
            )
        if given < self.cameras:  # its shapes are fixed, so the rest are black and see no point
            inputs = inputs | {
                x: _padded(inputs[x], axis, self.cameras) for x, axis in _CAMERA_AXES.items()
            }
        waypoints, plans, features = self.session.run(Outputs._fields, inputs)
        return Outputs(waypoints, plans, features[:, :given])

    def fingerprint(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "session": None}  # which cannot be pickled

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, session=open_session(state["path"], state["threads"]))


def seal(path: Path) -> None:
    """Puts the file's own checksum where it has `UNSEALED`."""
    content = path.read_bytes()
    checksum = hashlib.sha256(content).hexdigest()
    path.write_bytes(content.replace(UNSEALED.encode(), checksum.encode()))


def _is_intact(path: Path, checksum: str) -> bool:
    unsealed = path.read_bytes().replace(checksum.encode(), UNSEALED.encode())
    return hashlib.sha256(unsealed).hexdigest() == checksum


def _padded(array: np.ndarray, axis: int, length: int) -> np.ndarray:
    return np.pad(array, [(0, (length - n) * (i == axis)) for i, n in enumerate(array.shape)])


def open_session(path: Path, threads: int | None) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # for a program that had imported it before us
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # Between plans the cores have other work, such as rendering.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
