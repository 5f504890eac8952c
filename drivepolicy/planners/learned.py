"""A trained policy as a planner: all that is kept from one plan to the next, whatever runs it."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import draw_noise
from drivepolicy.control.bicycle import STEP
from drivepolicy.geometry.cameras import SAME_VIEW, Rig, Size
from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.planners.recent_features import RecentFeatures
from drivepolicy.world.camera_choice import training_rig
from drivepolicy.world.extras import checked_extras
from drivepolicy.world.observation import Observation
from drivepolicy.world.packing import Arrays, pack
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn
from drivepolicy.world.trajectory import Trajectory

_NO_IMAGES = np.empty((0, 0, 0, 0), np.uint8)
_SPARE_FRAMES = 2  # for uneven timing, and for the other images that an audit shows


class Outputs(NamedTuple):
    waypoints: np.ndarray  # [batch, waypoint, 3]
    plans: np.ndarray  # [batch, plan, waypoint, 3]
    features: np.ndarray  # [batch, camera, channel, row, column]


class LearnedPlanner:
    """A subclass supplies `fingerprint`, and `run`, which takes the inputs of `PlanningStep`."""

    name = "policy"  # in results
    takes_features = False  # whether `run` can be given the present frame's `features`

    def __init__(
        self,
        needs: Needs,
        trained_on: TrainedOn | None,
        times: np.ndarray,
        uses_calibration: bool,
        noise_shape: tuple[int, ...],
        features_like: np.ndarray,
        extra_shapes: Mapping[str, tuple[int, ...]],
    ) -> None:
        """`features_like` has the type of the features, and one image's shape as its last three."""
        self.needs = replace(needs, any_rig=uses_calibration)
        self.trained_on, self.times = trained_on, times
        self.horizon, self.uses_calibration = float(times[-1]), uses_calibration
        self._noise_shape, self.extra_shapes = noise_shape, extra_shapes
        self._feature_shape, self._feature_type = features_like.shape[-3:], features_like.dtype
        # A plan at every step sees each frame again as the oldest, so all since then are kept.
        reach = round((needs.frames - 1) * needs.frame_spacing / STEP)
        self._recent, self._kept_frames = RecentFeatures(), reach + needs.frames + _SPARE_FRAMES
        # Without a backbone, the features are the images themselves.
        self._has_backbone = self._feature_type != np.uint8 and needs.cameras != ()
        self.reset(0)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def run(self, inputs: Arrays) -> Outputs:
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Changes with the weights."""
        raise NotImplementedError

    def features(self, inputs: Arrays) -> np.ndarray:
        """For a past frame at which no plan was made. A runtime may have a shorter way."""
        return self.run(inputs).features

    def fork(self) -> Self:
        """A planner for another episode, which shares this one's network."""
        twin = copy.copy(self)
        twin._recent = self._recent.copy()
        return twin

    def reset(self, seed: int) -> None:
        # Held until the next reset: fresh noise for each plan would flip between left and right.
        self._noise = draw_noise(seed, self._noise_shape)
        self._last_time, self._last_waypoints = 0.0, np.zeros((len(self.times), 3), np.float32)
        self._plans: np.ndarray = np.empty(0)
        self._latest_features: np.ndarray | None = None

    def plan(self, observation: Observation) -> Trajectory:
        return self.plan_batch([self], [observation])[0]

    def plan_batch(
        self, forks: Sequence[Self], observations: Sequence[Observation]
    ) -> list[Trajectory]:
        """Each fork's plan for its observation. If one fails, none of them commits to anything."""
        inputs = [
            fork._with_known_features(fork.pack_inputs(seen))
            for fork, seen in zip(forks, observations, strict=True)
        ]
        by_shape = defaultdict(list)  # rigs may differ in their number of cameras
        for i, own in enumerate(inputs):
            by_shape[own["images"].shape, "features" in own].append(i)
        outputs: dict[int, Outputs] = {}
        for rows in by_shape.values():
            batch = self.run(_joined([inputs[i] for i in rows]))
            outputs |= dict(zip(rows, map(Outputs, *batch), strict=True))
        plans = [Trajectory(self.times, outputs[i].waypoints) for i in range(len(forks))]
        for i, fork in enumerate(forks):
            fork.commit_plan(observations[i], outputs[i])
        return plans

    @property
    def candidates(self) -> list[Trajectory]:
        """All that the latest plan was chosen from."""
        return [Trajectory(self.times, plan) for plan in self._plans]

    @property
    def class_images(self) -> np.ndarray | None:
        """What its segmenter made of the latest images, as RGB uint8 [camera, 3, row, column]."""
        if self.needs.class_size is None or self._latest_features is None:
            return None
        return np.asarray(self._latest_features.round(), np.uint8)

    def pack_inputs(self, observation: Observation) -> Arrays:
        """The packed observation and this planner's memory, as a batch of one."""
        observation, frames = self._checked(observation), self.needs.frames
        arrays = pack(observation, frames)
        images, past = arrays["images"], observation.past[: frames - 1]
        arrays |= {
            "images": images[0],
            "past_frames": np.array(len(past), np.int64),
            "past_features": images[1:],
            "past_poses": np.zeros((frames - 1, 3), np.float32),  # the projections hold the motion
            "noise": self._noise,
            "last_waypoints": self._last_waypoints,
            "elapsed": np.array(observation.time - self._last_time, np.float32),
        }
        inputs = {name: array[None] for name, array in arrays.items()}
        if self._has_backbone:
            shape = 1, frames - 1, images.shape[1], *self._feature_shape
            inputs["past_features"] = np.zeros(shape, self._feature_type)
            for age in range(len(past)):
                inputs["past_features"][0, age] = self._features_of(images[1 + age], inputs)
        return inputs

    def commit_plan(self, observation: Observation, outputs: Outputs) -> None:
        """`outputs` are this observation's, without the batch axis."""
        self._last_time, self._last_waypoints = observation.time, outputs.waypoints
        self._plans, self._latest_features = outputs.plans, outputs.features
        if self._has_backbone:
            self._recent.add(observation.images, outputs.features, self._kept_frames)

    def _with_known_features(self, inputs: Arrays) -> Arrays:
        """If none are known, `run` finds them, for a whole batch at once."""
        images = inputs["images"][0]
        if not (self.takes_features and self._has_backbone and self._recent.find(images)):
            return inputs
        return inputs | {"features": self._features_of(images, inputs)[None]}

    def _features_of(self, images: np.ndarray, inputs: Arrays) -> np.ndarray:
        found, cameras = self._recent.find(images), range(len(images))
        if missing := [i for i in cameras if i not in found]:
            [new] = self.features({**inputs, "images": images[None, missing]})
            found |= dict(zip(missing, new, strict=True))
        features = np.stack([found[i] for i in cameras])
        self._recent.add(images, features, self._kept_frames)
        return features

    def _checked(self, observation: Observation) -> Observation:
        """With just what the policy takes."""
        extras = checked_extras(observation.extras, self.extra_shapes)
        if not self.needs.cameras:
            rig = observation.rig.select(())
            return replace(observation, rig=rig, pixels=_NO_IMAGES, past=(), extras=extras)
        # The network tells class images by their size, so a photo of that size must not reach it.
        size = (observation.of_classes and self.needs.class_size) or self.needs.image_size
        self._check_images(observation.rig, observation.images, size)
        for frame in observation.past[: self.needs.frames - 1]:
            self._check_images(frame.rig, frame.images, size)
        if not self.uses_calibration:
            _check_views(observation.rig, training_rig(self.needs))
        return replace(observation, extras=extras)

    def _check_images(self, rig: Rig, images: np.ndarray, size: Size) -> None:
        cameras = (self.uses_calibration and rig.names) or self.needs.cameras or ()
        shape = (len(cameras), 3, *size)
        if rig.names != cameras or images.shape != shape or images.dtype != np.uint8:
            raise InputError(
                f"this policy takes uint8 {list(shape)} from {', '.join(cameras)}, not "
                f"{images.dtype} {list(images.shape)} from {', '.join(rig.names)}; see its `needs`"
            )


def _joined(batches: Sequence[Arrays]) -> Arrays:
    if len(batches) == 1:
        return batches[0]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _check_views(rig: Rig, trained: Rig) -> None:
    for name, view, own in zip(rig.names, rig.views(), trained.views(), strict=True):
        if np.abs(wrap_angle(view - own)).max() > SAME_VIEW:
            now, then = (np.degrees(x).round().astype(int).tolist() for x in (view, own))
            raise InputError(
                f"the yaw, pitch and field of view of {name} are {now} degrees, but this policy "
                f"uses no calibration and was trained on {then}; train it on this rig"
            )
