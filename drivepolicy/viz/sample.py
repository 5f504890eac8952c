"""One sample as a picture: its photos, the rendered views and the bird's-eye view."""

import itertools
from collections.abc import Sequence

import numpy as np
import shapely

from drivepolicy.data.dataset import Sample
from drivepolicy.data.targets import logged_future
from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.poses import to_local, to_world, transform_points
from drivepolicy.render.sources import RENDERED, TEXTURED, CameraFrame, ImageSource
from drivepolicy.render.terrain import heights_along
from drivepolicy.viz import drawing
from drivepolicy.viz.bev import draw_bev
from drivepolicy.viz.showcase import showcase
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

_CAMERA_SIZE = (270, 480)
_COLUMNS = 3
_MAP_REACH = 50.0  # m
_CUBE_EDGES = np.array(
    [
        (a, b)
        for a, b in itertools.combinations(itertools.product((-0.5, 0.5), repeat=3), 2)
        if np.count_nonzero(np.subtract(a, b)) == 1
    ]
)


def draw_sample(
    sample: Sample,
    proposed: Sequence[Trajectory] = (),
    chosen: Trajectory | None = None,
    look: ImageSource | None = None,
) -> np.ndarray:
    """Where there are photos, their rendered twins are below them, if there is a map or boxes.

    `look` is the kind of rendered image that a planner was given. Without one, the views are a
    showcase, unless they are to be compared with photos, which its scenery would not match.
    """
    scene, state = sample.scene, sample.scene.state(sample.keyframe)
    future, valid = logged_future(scene.ego, state.time, WAYPOINT_TIMES)
    path = np.vstack([np.zeros(3), future[valid]])
    plans = [(plan.anchored()[1], drawing.PROPOSED, 1) for plan in proposed]
    plans += [(chosen.anchored()[1], drawing.PLAN, 2)] if chosen else []
    rig = drawing.fitted_to_show(scene.photo_rig(sample.keyframe), _CAMERA_SIZE)
    views = {}
    if sample.header.has_photo[sample.keyframe].any():
        views["photo"] = [_photo(sample, rig.select([name])) for name in rig.names]
    if not views or scene.road_map is not None or scene.boxes is not None:
        look = look or (RENDERED if views else None)
        pixels = showcase(state, rig) if look is None else look.draw(CameraFrame(state, rig))
        assert pixels is not None
        views[(look or TEXTURED).name] = drawing.pictures_of(pixels)

    frame = int(scene.keyframes.frames[sample.keyframe])
    road_edges, boxes = _road_edges(state), _labelled_boxes(sample)
    for kind, pictures in views.items():
        for picture, name, projection in zip(pictures, rig.names, rig.projections(), strict=True):
            if kind == "photo":
                drawing.draw_segments_3d(picture, road_edges, projection, drawing.MAP)
                drawing.draw_segments_3d(picture, boxes, projection, drawing.BOX)
            for line, colour, width in [*plans, (path, drawing.LOGGED, 2)]:
                heights = heights_along(scene.ego, frame, line) if kind == "photo" else 0.0
                segments = drawing.segments_of(line, heights)
                drawing.draw_segments_3d(picture, segments, projection, colour, width)
            missing = kind == "photo" and not sample.has_photos((name,))
            drawing.label(picture, f"{name}: {'no ' * missing}{kind}")
    columns = min(_COLUMNS, len(rig.names))
    cameras = np.vstack(
        [
            drawing.tile(pictures[first : first + columns], columns)
            for first in range(0, len(rig.names), columns)
            for pictures in views.values()
        ]
    )

    size = (len(cameras), max(len(cameras) * 2 // 3, 400))
    others = [(to_world(line, state.pose), colour, width) for line, colour, width in plans]
    top = draw_bev(state, size, to_world(path, state.pose), drawing.LOGGED, others)
    command = state.command.name.lower()
    drawing.label(top, f"{scene.name}, keyframe {sample.keyframe}")
    drawing.label(top, f"{state.speed:.1f} m/s, command: {command}", 1)
    drawing.label(top, "logged future", 2, drawing.LOGGED)
    drawing.label(top, "route", 3, drawing.ROUTE)
    if chosen:
        choice = f", chosen from {len(proposed)}" * (len(proposed) > 1)
        drawing.label(top, f"plan{choice}", 4, drawing.PLAN)
    return np.hstack([cameras, top])


def _photo(sample: Sample, camera: Rig) -> np.ndarray:
    if not sample.has_photos(camera.names):
        return np.full((*camera.sizes[0], 3), drawing.BACKGROUND, np.uint8)
    return drawing.pictures_of(sample.photos(camera))[0]


def _labelled_boxes(sample: Sample) -> np.ndarray:
    """Segments [segment, 2, 3] in the ego frame, at their labelled height and tilt."""
    scene, frame = sample.scene, sample.scene.keyframes.frames[sample.keyframe]
    if (log := scene.boxes) is None:
        return np.empty((0, 2, 3))
    rows = log.rows(log.step_at(scene.ego.times[frame]))
    ego_from_box = np.linalg.inv(scene.ego.world_from_ego[frame]) @ log.world_from_box[rows]
    ends = _CUBE_EDGES.reshape(-1, 3) * log.sizes[rows, None]
    return transform_points(ego_from_box, ends).reshape(-1, 2, 3)


def _road_edges(state: WorldState) -> np.ndarray:
    """Segments [segment, 2, 3] in the ego frame: kerbs, crossings and painted lines."""
    lines = [np.empty((0, 2))]
    if (road_map := state.road_map) is not None:
        areas = shapely.get_parts([road_map.drivable, road_map.crossings])
        outlines = [*shapely.boundary(areas)]
        outlines += [shapely.LineString(marking.line.points) for marking in road_map.markings]
        near = shapely.intersection(outlines, shapely.Point(state.pose[:2]).buffer(_MAP_REACH))
        lines += [shapely.get_coordinates(part) for part in shapely.get_parts(near)]
    return np.concatenate([drawing.segments_of(to_local(line, state.pose)) for line in lines])
