"""The contract between planners and everything that runs them."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, get_args

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import IMAGE_SIDE
from drivepolicy.geometry.cameras import Size
from drivepolicy.world.observation import Observation
from drivepolicy.world.route import Command
from drivepolicy.world.scene import KEYFRAME_SPACING, WorldState
from drivepolicy.world.trajectory import Trajectory

# The settings of a trained policy that play no part in training.
PLANNING_SETTINGS = ("sampler", "sampling_steps", "temperature", "plans")

CommandSource = Literal["route", "leaky", "none"]


class Planner(Protocol):
    """Any object with these two methods is a planner. It may also have these attributes.

    Attributes:
        needs: A `Needs`. Without one it gets every camera at 128 x 352.
        candidates: The trajectories that its latest plan was chosen from.
        horizon: The seconds that its plans last.
        version: A text that changes whenever its plans may, so that interrupted runs can resume.
    """

    def reset(self, seed: int) -> None:
        """Forgets everything and seeds all randomness, before each episode or open-loop sample."""

    def plan(self, observation: Observation) -> Trajectory:
        """Returns where the vehicle should go."""


class PrivilegedPlanner:
    """A planner that gets the world state in place of an observation. Results say so."""

    def reset(self, seed: int) -> None:
        """Forgets everything and seeds all randomness."""

    def plan_from_state(self, state: WorldState) -> Trajectory:
        """Returns where the vehicle should go."""
        raise NotImplementedError


AnyPlanner = Planner | PrivilegedPlanner


@dataclass(frozen=True)
class Needs:
    """The inputs that a planner asks for. It gets no others, so results can say what it knew.

    Args:
        cameras: Their names. None asks for all, and `()` for none.
        image_size: Height and width. Images are scaled to cover it, and then cropped.
        frames: How many frames to get, the present one included.
        frame_spacing: Seconds between those frames, as a multiple of 0.5.
        ego_state: Whether to get speed, acceleration and yaw rate. If not, they are zero.
        command: "route" is the navigation command, and "none" always says straight. "leaky" is
            the papers' command, which is made from the logged future and exists only open loop.
        own_rig: Set by training. For each camera, its intrinsics and then its mount, row by row.
            Where a scene lacks the cameras, images are rendered through these.
        any_rig: Where photos lack `cameras`, take all that there are in their place.
        extras: Names of further inputs: "route", or an `ExtraInput` as `module:attribute`.
        class_size: The height and width of class images, if they differ from `image_size`.
    """

    cameras: tuple[str, ...] | None = None
    image_size: Size = (128, 352)
    frames: int = 1
    frame_spacing: float = KEYFRAME_SPACING
    ego_state: bool = True
    command: CommandSource = "route"
    own_rig: tuple[tuple[float, ...], ...] = ()
    any_rig: bool = False
    extras: tuple[str, ...] = ()
    class_size: Size | None = None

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
        object.__setattr__(self, "class_size", self.class_size and tuple(self.class_size))
        if isinstance(self.extras, str):
            raise InputError(f"extras is {self.extras!r}; give a list of names")
        object.__setattr__(self, "extras", tuple(self.extras))


def withhold_unasked(observation: Observation, needs: Needs) -> Observation:
    """Blanks the ego state and the command, unless the planner asks for them."""
    if not needs.ego_state:
        observation = replace(observation, speed=0.0, acceleration=0.0, yaw_rate=0.0)
    if needs.command == "none":
        observation = replace(observation, command=Command.STRAIGHT)
    return observation


BLIND = Needs(cameras=())


def needs_of(planner: AnyPlanner) -> Needs:
    return BLIND if isinstance(planner, PrivilegedPlanner) else getattr(planner, "needs", Needs())


def version_of(planner: AnyPlanner) -> str:
    return str(getattr(planner, "version", ""))


def horizon_of(planner: AnyPlanner) -> float:
    return getattr(planner, "horizon", math.inf)


def episodes_per_batch(planner: Any) -> int:
    """Over 1, it has `fork` and `plan_batch`. A wrapper that forwards attributes must not inherit
    that, since a batch would go round its own `plan`.
    """
    return planner.episodes_per_batch if hasattr(type(planner), "episodes_per_batch") else 1
