"""The contract between planners and everything that runs them."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any, Literal, Protocol, get_args

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import IMAGE_SIDE
from drivepolicy.geometry.cameras import CACHED_RIGS, Rig, Size, surround_rig
from drivepolicy.world.observation import ImageKind, Observation
from drivepolicy.world.route import Command
from drivepolicy.world.scene import KEYFRAME_SPACING, WorldState
from drivepolicy.world.trajectory import Trajectory

# The settings of a trained policy that play no part in training.
PLANNING_SETTINGS = ("sampler", "sampling_steps", "temperature", "plans")

CommandSource = Literal["route", "leaky", "none"]


class Planner(Protocol):
    """May also have `needs`, a `Needs`; `trained_on`, a `TrainedOn`; `horizon`, in seconds;
    `candidates`, the trajectories that its latest plan was chosen from; and `version`, a text that
    changes whenever its plans may.
    """

    def reset(self, seed: int) -> None:
        """Forget everything. Called before each episode, and before each open-loop sample."""

    def plan(self, observation: Observation) -> Trajectory: ...


class PrivilegedPlanner:
    """Is given the world itself in place of an observation. Results say so."""

    def reset(self, seed: int) -> None:
        """Forget everything."""

    def plan_from_state(self, state: WorldState) -> Trajectory:
        raise NotImplementedError


AnyPlanner = Planner | PrivilegedPlanner


@dataclass(frozen=True)
class Needs:
    """What a planner wants. It gets nothing else, so results can say what it had to go on."""

    cameras: tuple[str, ...] | None = None  # None for all, () for none
    image_size: Size = (128, 352)
    frames: int = 1  # the present one, and those before it
    frame_spacing: float = KEYFRAME_SPACING  # s
    ego_state: bool = True  # speed, acceleration and yaw rate
    # "leaky" is the papers' command, made from the logged future. Closed loop there is none.
    command: CommandSource = "route"
    # For each camera, its intrinsics and then its mount, row by row; by default the nuScenes car's.
    # Where a scene lacks the cameras, images are rendered through these.
    own_rig: tuple[tuple[float, ...], ...] = ()
    any_rig: bool = False  # where photos lack `cameras`, take all that there are in their place

    def __post_init__(self) -> None:
        if (
            isinstance(self.cameras, str)
            or np.shape(self.image_size) != (2,)
            or min(self.image_size) < 1
        ):
            raise InputError(
                f"{self} is not valid; give a list of camera names, and a height and width"
            )
        if max(self.image_size) > IMAGE_SIDE:
            raise InputError(
                f"image_size is {self.image_size}, and the limit is {IMAGE_SIDE} a side"
            )
        if not isinstance(self.frames, int) or self.frames < 1:
            raise InputError(f"frames is {self.frames}; it counts the present, so give 1 or more")
        keyframes = self.frame_spacing / KEYFRAME_SPACING
        if not (keyframes >= 1 and keyframes.is_integer()):
            raise InputError(
                f"frame_spacing is {self.frame_spacing}, but datasets hold a frame every "
                f"{KEYFRAME_SPACING} seconds; choose a multiple of that"
            )
        if self.command not in (sources := get_args(CommandSource)):
            raise InputError(f"command is {self.command!r}; choose from {', '.join(sources)}")
        if self.cameras is not None:
            object.__setattr__(self, "cameras", tuple(self.cameras))
        object.__setattr__(self, "own_rig", tuple(map(tuple, self.own_rig)))
        object.__setattr__(self, "image_size", tuple(self.image_size))

    def rig(self, full: Rig) -> Rig:
        return _fitted_rig(self, full)

    def rig_for(self, full: Rig, images: ImageKind) -> Rig:
        """Photos need the very cameras that took them. Rendering can do with the planner's own."""
        if images not in ("photos", "reprojected") and not self.finds_cameras_in(full.names):
            own = _own_rig(self)
            full = own if self.finds_cameras_in(own.names) else full
        return self.rig(full)

    def cameras_among(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The ones that it asks of a rig with these cameras."""
        if self.cameras is None or (self.any_rig and not self.finds_cameras_in(names)):
            return names
        return self.cameras

    def only(self, cameras: tuple[str, ...]) -> "Needs":
        """With these cameras and no others."""
        own = dict(zip(self.cameras or (), self.own_rig, strict=False))
        own_rig = tuple(own[name] for name in cameras) if own.keys() >= set(cameras) else ()
        return replace(self, cameras=cameras, own_rig=own_rig, any_rig=False)

    def as_stored(self) -> dict[str, Any]:
        """Without `any_rig`, which follows from a policy's encoder."""
        return {key: value for key, value in asdict(self).items() if key != "any_rig"}

    def own(self) -> Rig:
        """The cameras that it was trained with, at its image size."""
        return self.rig(_own_rig(self))

    def finds_cameras_in(self, names: Collection[str]) -> bool:
        return all(name in names for name in self.cameras or ())

    def owning(self, full: Rig) -> "Needs":
        rig = self.rig(full)
        rows = (np.append(*pair) for pair in zip(rig.intrinsics, rig.ego_from_camera, strict=True))
        return replace(self, cameras=rig.names, own_rig=tuple(tuple(x.tolist()) for x in rows))

    def narrow(self, observation: Observation) -> Observation:
        if not self.ego_state:
            observation = replace(observation, speed=0.0, acceleration=0.0, yaw_rate=0.0)
        if self.command == "none":
            observation = replace(observation, command=Command.STRAIGHT)
        return observation

    def looks_back(self, latest: int, spacing: float) -> range:
        """Which of the frames 0 to `latest`, `spacing` seconds apart, to show. Newest first."""
        return range(latest, -1, -round(self.frame_spacing / spacing))[: self.frames]


@lru_cache(CACHED_RIGS)
def _fitted_rig(needs: Needs, full: Rig) -> Rig:
    return full.select(needs.cameras_among(full.names)).fitted(needs.image_size)


@lru_cache(CACHED_RIGS)
def _own_rig(needs: Needs) -> Rig:
    if not needs.own_rig or needs.cameras is None:
        return surround_rig()
    rows, sizes = np.array(needs.own_rig), np.tile(needs.image_size, (len(needs.own_rig), 1))
    return Rig(needs.cameras, sizes, rows[:, :9].reshape(-1, 3, 3), rows[:, 9:].reshape(-1, 4, 4))


BLIND = Needs(cameras=())


def needs_of(planner: AnyPlanner) -> Needs:
    return BLIND if isinstance(planner, PrivilegedPlanner) else getattr(planner, "needs", Needs())


def version_of(planner: AnyPlanner) -> str:
    return str(getattr(planner, "version", ""))


def horizon_of(planner: AnyPlanner) -> float:
    return getattr(planner, "horizon", math.inf)
