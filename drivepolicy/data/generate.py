"""Generated drives as a dataset: the expert's own, or another driver's with DAgger labels."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.base.seeds import derive_seed
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.data.cropping import with_map_cropped
from drivepolicy.data.dataset import GENERATED, writing_dataset
from drivepolicy.data.roaming import Roaming
from drivepolicy.data.store import write_scene
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.render.sources import BLANK, known_look
from drivepolicy.sim.drivers import Driver, PlannerSource
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.expert.relabelling import is_stuck, relabel
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.roaming import ROUTE_LENGTH
from drivepolicy.sim.rollout import into_batches, roll_out
from drivepolicy.sim.suite import Generated
from drivepolicy.world.boxes import BoxLog, Kind
from drivepolicy.world.planner import version_of
from drivepolicy.world.scene import KEYFRAME_SPACING, EgoLog, Keyframes, Scene, WorldState
from drivepolicy.world.scenery import with_own_scenery
from drivepolicy.world.vehicle import DEFAULT_VEHICLE

_VAL_EVERY = 10  # seeds; it shares no factor with the number of families in either suite
_KEYFRAME_STEPS = round(KEYFRAME_SPACING / STEP)

Case = Generated | Roaming
_Job = tuple[Path, Case]  # a scene file, and its episode


def generate(dataset: Path, cases: Sequence[Case], workers: Workers) -> tuple[int, int]:
    """Returns how many drives were added and how many failed. Those already there are kept."""
    with writing_dataset(dataset, GENERATED):
        jobs = _missing(dataset, cases, "")
        completed = list(workers.run(_demonstrate, jobs, "generating"))
    return completed.count(True), completed.count(False)


def generate_dagger(
    dataset: Path, cases: Sequence[Case], source: PlannerSource, workers: Workers
) -> tuple[int, int]:
    """A round of DAgger: `source` drives, and the expert labels each keyframe with its own plan.

    Returns how many drives were added, and how many of them failed. Those teach the most.
    """
    driver = Driver.of(source)
    tag = _tag(f"{source.label} {driver.fingerprint}{version_of(driver.planner())}")
    with writing_dataset(dataset, GENERATED):
        batches = into_batches(_missing(dataset, cases, tag), driver.planner())
        done = workers.run(partial(_drive_and_relabel, driver), batches, "generating")
        completed = [each for batch in done for each in batch]
    return len(completed), completed.count(False)


def expert_drive(case: Case) -> Simulation:
    [episode] = roll_out(Expert(), [(case.scenario(), case.seed)], BLANK, Execution())
    return episode.simulation


def _missing(dataset: Path, cases: Sequence[Case], tag: str) -> list[_Job]:
    jobs = [(dataset.absolute() / f"{_name(case)}{tag}.h5", case) for case in cases]
    return [(path, case) for path, case in jobs if not path.exists()]


def _demonstrate(job: _Job) -> bool:
    """Returns whether the expert completed the drive. A failed one would teach the failure."""
    path, case = job
    # Maps take turns by the seed too, and each must have drives in both splits.
    number = case.seed if isinstance(case, Generated) else derive_seed(case.name, case.seed)
    simulation, split = expert_drive(case), "train" if number % _VAL_EVERY else "val"
    if completed := simulation.outcome == "completed":
        write_scene(path, _stored(case, as_scene(simulation, path.stem, split)), {})
    return completed


def _drive_and_relabel(driver: Driver, jobs: Sequence[_Job]) -> list[bool]:
    """Returns whether the driver completed each drive."""
    starts = [(case.scenario(), case.seed) for _, case in jobs]
    with driver.running() as planner:
        images = known_look(getattr(planner, "trained_on", None))
        episodes = roll_out(planner, starts, images, Execution(), give_up=is_stuck)
    for (path, case), episode in zip(jobs, episodes, strict=True):
        if episode.error is not None:
            raise InputError(f"{driver.source.label} fails in {_name(case)}: {episode.error}")
        write_scene(path, _stored(case, relabelled(episode.simulation, path.stem)), {})
    return [episode.simulation.outcome == "completed" for episode in episodes]


def relabelled(simulation: Simulation, name: str) -> Scene:
    """Another driver's drive, with the expert's plan for each keyframe."""
    labels = relabel(simulation.states[::_KEYFRAME_STEPS])
    return replace(as_scene(simulation, name, "train"), dagger_labels=labels)


def _stored(case: Case, scene: Scene) -> Scene:
    """A drive on a held-out map is held out too."""
    if isinstance(case, Generated):
        return scene
    split = scene.split if case.place.split == "train" else case.place.split
    return replace(with_map_cropped(scene), split=split)


def as_scene(simulation: Simulation, name: str, split: str) -> Scene:
    scenario, states = simulation.scenario, simulation.states
    frames = np.arange(0, len(states), _KEYFRAME_STEPS)
    keyframes = [states[frame] for frame in frames]
    mounts, road_map = scenario.rig.ego_from_camera, scenario.road_map
    return Scene(
        name=name,
        split=split,
        ego=EgoLog(
            times=np.array([state.time for state in states]),
            world_from_ego=matrix_from_pose(np.array([state.pose for state in states])),
            speeds=np.array([state.speed for state in states]),
            first_speed_is_late=False,
        ),
        keyframes=Keyframes(
            sample_ids=tuple(f"{name}-{k:03d}" for k in range(len(frames))),
            frames=frames,
            has_photo=np.zeros((len(frames), len(mounts)), bool),
            ego_from_photo=np.tile(mounts, (len(frames), 1, 1, 1)),
            signals=np.array([state.signals for state in keyframes]),
        ),
        rig=scenario.rig,
        route=scenario.route,
        road_map=road_map and with_own_scenery(road_map),
        boxes=_box_log(keyframes),
        ego_from_lidar=None,
        vehicle=scenario.car.vehicle,
    )


def _name(case: Case) -> str:
    name = f"{re.sub(r'[^0-9A-Za-z_-]+', '-', case.name)[:100]}-{case.seed:06d}"
    name += _tag(case.name) if "(" in case.name else ""  # arguments may differ in a mere sign
    name += (
        _tag(case.place.content) if isinstance(case, Roaming) else ""
    )  # and maps in all but name
    name += "" if case.route_length == ROUTE_LENGTH else f"-{case.route_length:g}m"
    return name if case.vehicle in (None, DEFAULT_VEHICLE) else name + _tag(repr(case.vehicle))


def _tag(text: str) -> str:
    return f"-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _box_log(states: Sequence[WorldState]) -> BoxLog:
    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(state.boxes, name) for state in states])

    ids, first, track = np.unique(column("tracks"), return_index=True, return_inverse=True)
    rectangles, heights, kinds = column("rectangles"), column("heights"), column("kinds")[first]
    world_from_box = matrix_from_pose(rectangles[:, :3])
    world_from_box[:, 2, 3] = heights / 2
    return BoxLog(
        times=np.array([state.time for state in states]),
        track_ids=tuple(map(str, ids)),
        track_categories=tuple(Kind(kind).name.lower() for kind in kinds),
        track_kinds=kinds,
        step=np.repeat(np.arange(len(states)), [len(state.boxes.tracks) for state in states]),
        track=track,
        world_from_box=world_from_box,
        sizes=np.column_stack([rectangles[:, 3:], heights]),
        lidar_points=np.full(len(track), -1),
        radar_points=np.full(len(track), -1),
        braking=column("braking"),
    )
