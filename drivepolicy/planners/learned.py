"""A trained policy as a planner: all that is kept from one plan to the next, whatever runs it."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import draw_noise
from drivepolicy.control.bicycle import STEP
from drivepolicy.geometry.cameras import SAME_VIEW, Rig
from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn
from drivepolicy.world.trajectory import Trajectory

_NO_IMAGES = np.empty((0, 0, 0, 0), np.uint8)

Feed = dict[str, np.ndarray]  # the arguments of `PlanningStep.forward`, for a batch of one


class Outputs(NamedTuple):
    waypoints: np.ndarray  # [batch, waypoint, 3]
    plans: np.ndarray  # [batch, plan, waypoint, 3]
    features: np.ndarray  # [batch, camera, channel, row, column]


class LearnedPlanner:
    """A subclass supplies `run`."""

    def __init__(
        self,
        needs: Needs,
        trained_on: TrainedOn | None,
        times: np.ndarray,
        uses_calibration: bool,
        noise_shape: tuple[int, ...],
        features_like: np.ndarray,
    ) -> None:
        """`features_like` has the type of the features, and one image's shape as its last three."""
        self.needs = replace(needs, any_rig=uses_calibration)
        self.trained_on, self.times = trained_on, times
        self.horizon, self.uses_calibration = float(times[-1]), uses_calibration
        self._noise_shape = noise_shape
        self._feature_shape, self._feature_type = features_like.shape[-3:], features_like.dtype
        # Recent frames and their features. Found by their pixels, they hold across resets too.
        reach = round((needs.frames - 1) * needs.frame_spacing / STEP)
        self._seen: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=reach)
        self._has_backbone = self._feature_type != np.uint8  # else they are the images themselves
        self.reset(0)

    def run(self, feed: Feed) -> Outputs:
        raise NotImplementedError

    def features(self, feed: Feed) -> np.ndarray:
        """For a past frame at which no plan was made. A runtime may have a shorter way."""
        return self.run(feed).features

    def reset(self, seed: int) -> None:
        # Held until the next reset: fresh noise for each plan would flip between left and right.
        self._noise = draw_noise(seed, self._noise_shape)
        self._last_time, self._last_waypoints = 0.0, np.zeros((len(self.times), 3), np.float32)
        self._plans = np.empty(0)

    def plan(self, observation: Observation) -> Trajectory:
        return self.commit_plan(observation, self.run(self.feed(observation)))

    @property
    def candidates(self) -> list[Trajectory]:
        """All that the latest plan was chosen from."""
        return [Trajectory(self.times, plan) for plan in self._plans]

    def feed(self, observation: Observation) -> Feed:
        if not self.needs.cameras:
            observation = replace(
                observation, rig=observation.rig.select(()), pixels=_NO_IMAGES, past=()
            )
        frames, past = self.needs.frames, observation.past[: self.needs.frames - 1]
        if self.needs.cameras:
            self._check_images(observation.rig, observation.images)
        if not self.uses_calibration:
            _check_views(observation.rig, self.needs.own())
        cameras = len(observation.images)
        projections = np.zeros((1, frames, cameras, 3, 4), np.float32)
        past_shape = 1, frames - 1, cameras, *self._feature_shape
        projections[0, 0] = observation.rig.projections()
        feed = {
            "images": np.ascontiguousarray(observation.images[None]),
            "projections": projections,
            "speed": np.array([observation.speed], np.float32),
            "speed_limit": np.array([observation.speed_limit], np.float32),
            "command": np.array([observation.command], np.int64),
            "motion": np.array([[observation.acceleration, observation.yaw_rate]], np.float32),
            "past_frames": np.array([len(past)], np.int64),
            "past_features": np.zeros(past_shape, self._feature_type),
            "past_poses": np.zeros((1, frames - 1, 3), np.float32),  # the rigs hold the motion
            "noise": self._noise[None],
            "last_waypoints": self._last_waypoints[None],
            "elapsed": np.array([observation.time - self._last_time], np.float32),
        }
        for age, frame in enumerate(past):
            self._check_images(frame.rig, frame.images)
            projections[0, 1 + age] = frame.rig.projections()
            feed["past_features"][0, age] = self._recall(frame.images, feed)
        return feed

    def commit_plan(self, observation: Observation, outputs: Outputs) -> Trajectory:
        """Commit to what `run` gave for this observation's feed."""
        plan = Trajectory(self.times, outputs.waypoints[0])
        self._last_time, self._last_waypoints = observation.time, outputs.waypoints[0]
        self._plans = outputs.plans[0]
        if self._has_backbone:
            self._seen.append((observation.images.copy(), outputs.features[0]))
        return plan

    def _recall(self, images: np.ndarray, feed: Feed) -> np.ndarray:
        if not self._has_backbone:
            return images
        for seen, features in self._seen:
            if np.array_equal(seen, images):
                return features
        return self.features({**feed, "images": np.ascontiguousarray(images[None])})[0]

    def _check_images(self, rig: Rig, images: np.ndarray) -> None:
        cameras = (self.uses_calibration and rig.names) or self.needs.cameras or ()
        shape = (len(cameras), 3, *self.needs.image_size)
        if rig.names != cameras or images.shape != shape or images.dtype != np.uint8:
            raise InputError(
                f"this policy takes uint8 {list(shape)} from {', '.join(cameras)}, not "
                f"{images.dtype} {list(images.shape)} from {', '.join(rig.names)}; see its `needs`"
            )


def _check_views(rig: Rig, trained: Rig) -> None:
    for name, view, own in zip(rig.names, rig.views(), trained.views(), strict=True):
        if np.abs(wrap_angle(view - own)).max() > SAME_VIEW:
            now, then = (np.degrees(x).round().astype(int).tolist() for x in (view, own))
            raise InputError(
                f"the yaw, pitch and field of view of {name} are {now} degrees, but this policy "
                f"uses no calibration and was trained on {then}; train it on this rig"
            )
