"""The expert's drives, as a dataset."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from drivepolicy.base.parallel import Workers
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import GENERATED, claim_folder
from drivepolicy.data.store import write_scene
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.loop import Simulation, run_episode
from drivepolicy.sim.suite import Generated
from drivepolicy.world.boxes import BoxLog, Kind
from drivepolicy.world.scene import KEYFRAME_SPACING, EgoLog, Keyframes, Moment, Scene

_VAL_EVERY = 10  # drives; it shares no factor with the number of families


def generate(dataset: Path, cases: Sequence[Generated], workers: Workers) -> tuple[int, int]:
    """Returns how many drives were added and how many failed. Those already there are kept."""
    claim_folder(dataset, GENERATED)
    missing = [
        (case, "train" if i % _VAL_EVERY else "val")
        for i, case in enumerate(cases)
        if not (dataset / f"{_name(case)}.h5").exists()
    ]
    added = 0
    for scene in workers.run(_drive, missing, "generating"):
        if scene is not None:
            write_scene(dataset / f"{scene.name}.h5", scene, {})
            added += 1
    return added, len(missing) - added


def as_scene(simulation: Simulation, name: str, split: str) -> Scene:
    scenario, moments = simulation.scenario, simulation.moments
    frames = np.arange(0, len(moments), round(KEYFRAME_SPACING / STEP))
    keyframes = [moments[frame] for frame in frames]
    mounts = scenario.rig.ego_from_camera
    return Scene(
        name=name,
        split=split,
        ego=EgoLog(
            times=np.array([moment.time for moment in moments]),
            world_from_ego=matrix_from_pose(np.array([moment.pose for moment in moments])),
            speeds=np.array([moment.speed for moment in moments]),
            first_speed_is_late=False,
        ),
        keyframes=Keyframes(
            tokens=tuple(f"{name}-{k:03d}" for k in range(len(frames))),
            frames=frames,
            has_photo=np.zeros((len(frames), len(mounts)), bool),
            ego_from_photo=np.tile(mounts, (len(frames), 1, 1, 1)),
            signals=np.array([moment.signals for moment in keyframes]),
        ),
        rig=scenario.rig,
        route=scenario.route,
        road_map=scenario.road_map,
        boxes=_box_log(keyframes),
        ego_from_lidar=None,
    )


def _name(case: Generated) -> str:
    return f"{case.name}-{case.seed:06d}"


def _drive(job: tuple[Generated, str]) -> Scene | None:
    """None for a failed drive, which would teach the failure."""
    case, split = job
    simulation = run_episode(case.scenario(), Expert(), case.seed, "blank", Execution()).simulation
    if simulation.outcome != "completed":
        return None
    return as_scene(simulation, _name(case), split)


def _box_log(moments: Sequence[Moment]) -> BoxLog:
    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(moment.boxes, name) for moment in moments])

    ids, first, track = np.unique(column("tracks"), return_index=True, return_inverse=True)
    rectangles, heights, kinds = column("rectangles"), column("heights"), column("kinds")[first]
    world_from_box = matrix_from_pose(rectangles[:, :3])
    world_from_box[:, 2, 3] = heights / 2
    return BoxLog(
        times=np.array([moment.time for moment in moments]),
        track_ids=tuple(map(str, ids)),
        track_categories=tuple(Kind(kind).name.lower() for kind in kinds),
        track_kinds=kinds,
        step=np.repeat(np.arange(len(moments)), [len(moment.boxes.tracks) for moment in moments]),
        track=track,
        world_from_box=world_from_box,
        sizes=np.column_stack([rectangles[:, 3:], heights]),
        lidar_points=np.full(len(track), -1),
        radar_points=np.full(len(track), -1),
        braking=column("braking"),
    )
