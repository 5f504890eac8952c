"""The moment of one plan, for the report: what the planner saw, and what it made of that."""

import io
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from drivepolicy.control.bicycle import STEP
from drivepolicy.evaluation.trace import point_times, points_of
from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.grid import Grid
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.viz import drawing
from drivepolicy.viz.bev import bev_extent, draw_bev
from drivepolicy.viz.hits import hit_edges
from drivepolicy.viz.masks import paint_masks
from drivepolicy.viz.report import data_url
from drivepolicy.world.guard import PlannerError, guarded
from drivepolicy.world.observation import Observation
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

Json = dict[str, Any]

_BEV_SIZE = (448, 320)
# WebP's settings. Its defaults take two to four times as long, and save next to nothing.
_LOSSLESS: Json = {"lossless": True, "method": 1, "quality": 0}
_LOSSY: Json = {"method": 2, "quality": 80}
_DRIVEN_STEPS = round(WAYPOINT_TIMES[-1] / STEP)


class MaskNetwork(NamedTuple):
    grid: Grid
    predict: Callable[[Observation], np.ndarray]  # probabilities [mask, row, column]


@dataclass(frozen=True, eq=False)
class Moment:
    states: Sequence[WorldState]  # of the whole episode
    step: int
    observation: Observation | None  # None for a privileged planner
    plan: Trajectory | None  # None where the planner failed
    candidates: np.ndarray  # [candidate, point, 2]


def moment_as_json(
    moment: Moment, seed: int, hit: Collection[int], network: MaskNetwork | None, room: float
) -> Json:
    """Points are in the ego frame. `hit` are tracks, and `room` is bytes for lossless images."""
    state, seen = moment.states[moment.step], moment.observation
    driven = np.array([each.pose[:2] for each in moment.states[moment.step :][: _DRIVEN_STEPS + 1]])
    outlines = corners(state.boxes.rectangles[np.isin(state.boxes.tracks, list(hit))])
    return {
        "step": moment.step,
        "bev": {
            "image": _webp(draw_bev(state, _BEV_SIZE, None), _LOSSY),
            "extent": bev_extent(state, _BEV_SIZE),
        },
        "chosen": _plan(moment.plan),
        "candidates": moment.candidates.tolist(),
        "expert": _plan(_expert_plan(state, seed)),
        "driven": state.to_ego(driven[::2]).round(3).tolist(),
        "ego": state.to_ego(corners(state.footprint)).round(3).tolist(),
        "hit": state.to_ego(outlines).round(3).tolist(),
        "given": seen and _given(seen),
        "masks": seen and network and _masks(seen, network),
        **_cameras(seen, hit_edges(state, hit), room),
    }


def _plan(plan: Trajectory | None) -> Json | None:
    if plan is None:
        return None
    times = point_times(plan)
    return {"times": times.round(3).tolist(), "points": points_of(plan, times).tolist()}


def _expert_plan(state: WorldState, seed: int) -> Trajectory | None:
    with suppress(PlannerError), guarded():  # no state that a planner reaches may cost the report
        (expert := Expert()).reset(seed)
        return expert.plan_from_state(state.copy())
    return None


def _given(seen: Observation) -> str:
    words = [f"speed {seen.speed:.2f} m/s", f"limit {seen.speed_limit:.1f} m/s"]
    words += [f"command {seen.command.name.lower()}", *seen.extras]
    if seen.past and seen.rig.names:
        words.append(f"{len(seen.past)} earlier frame{'s' * (len(seen.past) > 1)}")
    return ", ".join(words)


def _masks(seen: Observation, network: MaskNetwork) -> Json | None:
    grid = network.grid
    length, width = (count * grid.cell for count in grid.shape)
    with suppress(PlannerError), guarded():  # it may fail here as it did in the episode
        return {
            "image": _webp(paint_masks(network.predict(seen)), _LOSSLESS),
            "extent": [width - grid.aside, length - grid.behind, width, length],
        }
    return None


def _cameras(seen: Observation | None, edges: np.ndarray, room: float) -> Json:
    """The marks stay apart from the images, whose pixels must be the planner's."""
    if seen is None or not seen.rig.names:
        return {"cameras": []}
    pictures = drawing.pictures_of(seen.images)
    images = [_webp(picture, _LOSSLESS) for picture in pictures]
    if lossy := sum(map(len, images)) > room:
        images = [_webp(picture, _LOSSY) for picture in pictures]
    size = pictures[0].shape[:2]
    cameras = [
        {"name": name, "image": image, "marks": _marks(edges, projection, size)}
        for name, image, projection in zip(
            seen.rig.names, images, seen.rig.projections(), strict=True
        )
    ]
    return {"cameras": cameras, "size": size, "lossy": lossy}


def _marks(edges: np.ndarray, projection: np.ndarray, size: tuple[int, ...]) -> list[list[float]]:
    """For each box in view: left, top, width and height, as shares of the image."""
    marks = []
    for box in edges:
        if len(pixels := drawing.project_segments(box, projection).reshape(-1, 2)):
            shares = ((pixels + 0.5) / size[::-1]).clip(0, 1)
            if (extent := np.ptp(shares, axis=0)).all():
                marks.append(np.append(shares.min(axis=0), extent).round(3).tolist())
    return marks


def _webp(picture: np.ndarray, settings: Json) -> str:
    Image.fromarray(picture).save(file := io.BytesIO(), "webp", **settings)
    return data_url("image/webp", file.getvalue())
