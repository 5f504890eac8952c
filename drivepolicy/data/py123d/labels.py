"""The boxes and the traffic lights of one of py123d's logs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from py123d.api import SceneAPI
from scipy.spatial.transform import Rotation

from drivepolicy.data.labels import box_log
from drivepolicy.data.py123d.maps import LaneId
from drivepolicy.geometry.poses import matrix_from_parts
from drivepolicy.world.boxes import BoxLog, Kind
from drivepolicy.world.roadmap import RoadMap, Signal
from drivepolicy.world.route import Route

_KINDS = {  # by py123d's common labels. All others are objects
    "VEHICLE": Kind.CAR,
    "TRAIN": Kind.LORRY,
    "TWO_WHEELER": Kind.CYCLIST,
    "PERSON": Kind.PEDESTRIAN,
    "ANIMAL": Kind.PEDESTRIAN,
}
_LORRIES = ("truck", "bus", "trailer", "construction", "large")  # in a source's own labels
_MAY_HANG = ("SIGN", "STOP", "LIGHT", "LAMP")
_OVERHEAD = 2.5  # m above the ego's ground: up there they are in nobody's way
_SIGNALS = {"GREEN": Signal.GREEN, "YELLOW": Signal.AMBER, "RED": Signal.RED}


def read_boxes(
    log: SceneAPI, iterations: Sequence[int], times: np.ndarray, world_from_ego: np.ndarray
) -> BoxLog | None:
    """`times` and `world_from_ego` have a row for each iteration."""
    found = [log.get_box_detections_se3_at_iteration(i) for i in iterations]
    labelled = [row for row, boxes in enumerate(found) if boxes is not None]
    if not labelled:
        return None
    kinds: dict[str, Kind] = {}
    steps, track_ids, categories, rows = [], [], [], []
    for step, row in enumerate(labelled):
        for box, kind in _obstacles(found[row], world_from_ego[row]):
            label, points = box.attributes.label.name.lower(), box.attributes.num_lidar_points
            kinds[label] = kind
            steps.append(step)
            track_ids.append(str(box.attributes.track_token))
            categories.append(label)
            rows.append([*box.bounding_box_se3.array, -1 if points is None else points])
    centres, quaternions, sizes, counts = np.split(np.reshape(rows, (-1, 11)), [3, 7, 10], axis=1)
    turns = Rotation.from_quat(quaternions[:, [1, 2, 3, 0]]).as_matrix() if rows else np.eye(3)
    return box_log(
        times[labelled],
        np.array(steps, int),
        track_ids,
        categories,
        kinds.__getitem__,
        matrix_from_parts(np.broadcast_to(turns, (len(rows), 3, 3)), centres),
        # Waymo's change from frame to frame, and a box's rendered looks follow from its size.
        pd.DataFrame(sizes).groupby(np.array(track_ids)).transform("median").to_numpy(),
        counts[:, 0],
    )


def _obstacles(boxes: Any, world_from_ego: np.ndarray) -> Iterator[tuple[Any, Kind]]:
    up, ground = world_from_ego[:3, 2], world_from_ego[:3, 3]
    for box in boxes.box_detections:
        label, shape = box.attributes.label, box.bounding_box_se3
        common = label.to_default().name
        kind = _KINDS.get(common, Kind.OBJECT)
        if kind == Kind.CAR and any(word in label.name.lower() for word in _LORRIES):
            kind = Kind.LORRY
        bottom = (shape.array[:3] - ground) @ up - shape.height / 2
        hangs = bottom > _OVERHEAD and any(word in label.name for word in _MAY_HANG)
        if common != "EGO" and not hangs and np.isfinite(shape.array).all():
            yield box, kind


def read_lights(log: SceneAPI, iterations: Sequence[int]) -> list[dict[LaneId, Signal]]:
    """For each iteration, what the lights show to the lanes that they guard, where it is known."""
    found = (log.get_traffic_light_detections_at_iteration(i) for i in iterations)
    return [
        {
            light.lane_id: _SIGNALS[light.status.name]
            for light in (lights.detections if lights is not None else ())
            if light.status.name in _SIGNALS
        }
        for lights in found
    ]


def signals_of(
    lights: Sequence[Mapping[LaneId, Signal]],
    road_map: RoadMap,
    index: Mapping[LaneId, int],
    route: Route,
) -> np.ndarray:
    """[keyframe, light]. A light with arrows shows the ego's, or else the one for straight on."""
    guarded = {index[key] for known in lights for key in known if key in index}
    ways: dict[int, list[int]] = {}
    for lane in road_map.lanes:
        if lane.light >= 0:
            ways.setdefault(lane.light, []).extend(i for i in lane.successors if i in guarded)
    shown = {light: road_map.straightest(lanes) for light, lanes in ways.items()}
    shown |= {way.light: way.lane for way in route.junctions(road_map) if way.light >= 0}
    signals = np.full((len(lights), len(road_map.lights)), Signal.UNKNOWN, int)
    for row, known in zip(signals, lights, strict=True):
        by_lane = {index[key]: signal for key, signal in known.items() if key in index}
        for light, way in shown.items():
            row[light] = by_lane.get(way, Signal.UNKNOWN)
    return signals
