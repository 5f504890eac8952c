"""The JSON tables of one nuScenes version, less the records that no scene is made from."""

import json
from collections.abc import Callable
from pathlib import Path

from drivepolicy.base.errors import InputError

LIDAR = "LIDAR_TOP"


class Metadata:
    """Records by their table and token, with some fields that spare look-ups.

    - sample: `data`, the token of each channel's recording, and `anns`, those of its annotations
    - sample_data: `channel`
    - sample_annotation: `category_name`
    """

    def __init__(self, root: Path, version: str) -> None:
        self.root, self._folder = root, root / version
        self._tables: dict[str, dict[str, dict]] = {}
        try:
            for table in ("category", "instance", "sensor", "calibrated_sensor", "log", "scene"):
                self._read(table)
            for sample in self._read("sample"):
                sample.update(data={}, anns=[])
            self._read_recordings()
            self._read_annotations()
        except (LookupError, TypeError) as error:
            raise InputError(
                f"the tables in {self._folder} do not fit together ({error!r}); unpack the "
                "metadata archive again"
            ) from error

    @property
    def scenes(self) -> list[dict]:
        return list(self._tables["scene"].values())

    @property
    def has_boxes(self) -> bool:
        return bool(self._tables["sample_annotation"])

    def get(self, table: str, token: str) -> dict:
        return self._tables[table][token]

    def _read_recordings(self) -> None:
        """Radar, and photos between keyframes, are most of the recordings and of their poses."""

        def sensor_of(recording: dict) -> dict:
            calibration = self.get("calibrated_sensor", recording["calibrated_sensor_token"])
            return self.get("sensor", calibration["sensor_token"])

        def is_used(recording: dict) -> bool:
            sensor = sensor_of(recording)
            is_photo = sensor["modality"] == "camera"
            return recording["is_key_frame"] if is_photo else sensor["channel"] == LIDAR

        used_poses = set()
        for recording in self._read("sample_data", is_used):
            recording["channel"] = channel = sensor_of(recording)["channel"]
            used_poses.add(recording["ego_pose_token"])
            if recording["is_key_frame"]:
                self.get("sample", recording["sample_token"])["data"][channel] = recording["token"]
        self._read("ego_pose", lambda pose: pose["token"] in used_poses)

    def _read_annotations(self) -> None:
        for annotation in self._read("sample_annotation"):
            instance = self.get("instance", annotation["instance_token"])
            annotation["category_name"] = self.get("category", instance["category_token"])["name"]
            self.get("sample", annotation["sample_token"])["anns"].append(annotation["token"])

    def _read(self, table: str, keep: Callable[[dict], bool] | None = None) -> list[dict]:
        path = self._folder / f"{table}.json"
        # Dropped while parsing, unused records are never all in memory. No record holds another.
        sieve = None if keep is None else lambda record: record if keep(record) else None
        try:
            parsed = json.loads(path.read_text("utf-8"), object_hook=sieve)
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read ({error}); unpack it again") from error
        records = [record for record in parsed if record is not None]
        self._tables[table] = {record["token"]: record for record in records}
        return records
