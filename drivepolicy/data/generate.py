"""Generated drives as a dataset: the expert's own, or another driver's with the expert's advice."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import GENERATED, writing_dataset
from drivepolicy.data.store import write_scene
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.sim.drivers import Driver, PlannerSource
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.expert.relabelling import is_stuck, relabel
from drivepolicy.sim.loop import Simulation, run_episode
from drivepolicy.sim.suite import Generated
from drivepolicy.world.boxes import BoxLog, Kind
from drivepolicy.world.planner import version_of
from drivepolicy.world.scene import KEYFRAME_SPACING, EgoLog, Keyframes, Scene, WorldState

_VAL_EVERY = 10  # seeds; it shares no factor with the number of families in the suite
_KEYFRAME_STEPS = round(KEYFRAME_SPACING / STEP)


def generate(dataset: Path, cases: Sequence[Generated], workers: Workers) -> tuple[int, int]:
    """Returns how many drives were added and how many failed. Those already there are kept."""
    jobs = {_name(case): (case, "train" if case.seed % _VAL_EVERY else "val") for case in cases}
    return _record(dataset, jobs, _demonstrate, workers)


def generate_dagger(
    dataset: Path, cases: Sequence[Generated], source: PlannerSource, workers: Workers
) -> tuple[int, int]:
    """A round of DAgger: `source` drives, and the expert says what it would do at each keyframe.

    Returns how many drives were added, and how many of them failed. Those teach the most.
    """
    driver = Driver.of(source)
    tag = hashlib.sha256(
        f"{source.label} {driver.fingerprint}{version_of(driver.planner())}".encode()
    ).hexdigest()[:6]
    jobs = {f"{_name(case)}-{tag}": (case, "train") for case in cases}
    return _record(dataset, jobs, partial(_practise, driver), workers)


def expert_drive(case: Generated) -> Simulation:
    return run_episode(case.scenario(), Expert(), case.seed, "blank", Execution()).simulation


def _record(
    dataset: Path,
    jobs: Mapping[str, tuple[Generated, str]],
    drive: Callable[[Path, Generated, str], tuple[bool, bool]],
    workers: Workers,
) -> tuple[int, int]:
    files = {dataset.absolute() / f"{name}.h5": job for name, job in jobs.items()}
    with writing_dataset(dataset, GENERATED):
        missing = [(path, *job) for path, job in files.items() if not path.exists()]
        results = list(workers.run(lambda job: drive(*job), missing, "generating"))
    return sum(added for added, _ in results), sum(failed for _, failed in results)


def _demonstrate(path: Path, case: Generated, split: str) -> tuple[bool, bool]:
    """Whether the drive was added, and whether it failed."""
    simulation = expert_drive(case)
    if completed := simulation.outcome == "completed":  # a failed drive would teach the failure
        write_scene(path, as_scene(simulation, path.stem, split), {})
    return completed, not completed


def _practise(driver: Driver, path: Path, case: Generated, split: str) -> tuple[bool, bool]:
    episode = run_episode(
        case.scenario(), driver.planner(), case.seed, "rendered", Execution(), is_stuck
    )
    if episode.error is not None:
        raise InputError(f"{driver.source.label} fails in {_name(case)}: {episode.error}")
    simulation = episode.simulation
    dagger_labels = relabel(simulation.states[::_KEYFRAME_STEPS])
    write_scene(
        path, replace(as_scene(simulation, path.stem, split), dagger_labels=dagger_labels), {}
    )
    return True, simulation.outcome != "completed"


def as_scene(simulation: Simulation, name: str, split: str) -> Scene:
    scenario, states = simulation.scenario, simulation.states
    frames = np.arange(0, len(states), _KEYFRAME_STEPS)
    keyframes = [states[frame] for frame in frames]
    mounts = scenario.rig.ego_from_camera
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
        road_map=scenario.road_map,
        boxes=_box_log(keyframes),
        ego_from_lidar=None,
    )


def _name(case: Generated) -> str:
    return f"{case.name}-{case.seed:06d}"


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
