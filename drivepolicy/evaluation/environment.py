"""The closed loop as a Gymnasium environment."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from drivepolicy.base.choices import DrivenImages, Mode, Split, Suite, TrafficMode, Weather
from drivepolicy.base.errors import InputError
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import SceneDataset, open_dataset
from drivepolicy.data.logs.rig_file import read_vehicle
from drivepolicy.evaluation.cases import Case, dataset_cases, scene_of
from drivepolicy.evaluation.closed_loop import score_episode
from drivepolicy.evaluation.image_choice import choose_images
from drivepolicy.geometry.cameras import Rig, Size, surround_rig
from drivepolicy.render.sources import asked_images
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.rollout import Episode
from drivepolicy.sim.suite import Family, Pool, check_one_kind
from drivepolicy.sim.suite import suite as suite_cases
from drivepolicy.world.extras import find_extra
from drivepolicy.world.packing import EXTRA_PREFIX, pack
from drivepolicy.world.planner import Needs
from drivepolicy.world.route import Command
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory
from drivepolicy.world.vehicle import Vehicle

_TOP_SPEED = 150.0  # m/s: more than full throttle reaches on any route
_PLAN_REACH = 150.0  # m
_SHORTEST_ROUTE = 2.0  # m: a log may stand still throughout


class DrivingEnv(gymnasium.Env[dict[str, Any], np.ndarray]):
    """An action is a plan of eight poses, 0.5 s apart. A step lasts until the next plan is due.

    The reward is the share of the route that the step covered, less one if the episode failed in
    any way but by running out of time. The attribute `observation` is the latest `Observation`,
    which a planner can act on.

    Args:
        scenario: One family, as `drive` takes it. By default, those of the suite in turn.
        pool: The pool of seeds.
        cameras: Their names. By default, all.
        image_size: Height and width.
        execution: How plans are followed, as in `drive`.
        replan: Seconds between plans.
        latency: Seconds until a plan can be followed.
        render_mode: "rgb_array" makes `render` return the cameras side by side.
        needs: A policy's, in place of `cameras` and `image_size`. Observations then also hold
            `projections`, `motion`, any extra inputs, and `past_images` if it takes past frames.
        data: A dataset whose scenes to drive in place of generated ones.
        split: Which of its scenes.
        traffic: What the others do in them, as in `drive`.
        images: By default they are rendered, or reprojected for logs with photos and no map.
        vehicle: A `Vehicle` or a YAML file with one. By default, the scene's own.
        suite: The families that it goes through. By default, basic.
        weather: For textured images. By default, each episode has its own.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 2}  # type: ignore[misc]

    def __init__(
        self,
        scenario: str | Family | None = None,
        pool: Pool = "train",
        cameras: tuple[str, ...] | None = None,
        image_size: Size = (48, 96),
        execution: Mode = "receding",
        replan: float = Execution.period,
        latency: float = 0.0,
        render_mode: str | None = None,
        needs: Needs | None = None,
        data: SceneDataset | str | Path | None = None,
        split: Split = "train",
        traffic: TrafficMode | None = None,
        images: DrivenImages | None = None,
        vehicle: Vehicle | str | Path | None = None,
        suite: Suite | None = None,
        weather: Weather | None = None,
    ) -> None:
        check_one_kind(data, scenario, suite)
        self._family, self._pool, self.render_mode = scenario, pool, render_mode
        self._suite = suite
        self._execution, self._vehicle = (
            Execution(execution, replan, latency),
            read_vehicle(vehicle),
        )
        self._needs = needs or Needs(cameras, image_size)
        self._scenes: Sequence[Case] = ()
        if data is not None:
            dataset = open_dataset(data)
            self._scenes = dataset_cases(dataset, split, traffic, None, 0, pool, self._vehicle)
        cases: list[Case] = [*self._scenes] or [self._case(0)]
        self._images = choose_images(
            "this agent", self._needs, None, cases, asked_images(images, weather)
        )

        one_of_each = {(x := scene_of(case)) and x.cameras: case for case in self._scenes}.values()
        rigs = [case.scenario().rig for case in one_of_each] or [surround_rig()]
        self.rig, *others = (self._images.rig(self._needs, rig).copy() for rig in rigs)
        if any(len(rig.names) != len(self.rig.names) for rig in others):
            raise InputError("these scenes differ in their number of cameras; name the `cameras`")
        self.observation_space = _observation_space(self._needs, self.rig, needs is not None)
        reach = np.array([[_PLAN_REACH, _PLAN_REACH, np.pi]] * len(WAYPOINT_TIMES), np.float32)
        self.action_space = spaces.Box(-reach, reach)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """With a seed, this is the episode that `drive` runs under that seed in the same pool.

        In a dataset, the seed counts through the scenes.
        """
        super().reset(seed=seed)
        self.case = self._case(int(self.np_random.integers(2**31)) if seed is None else seed)
        self.simulation = Simulation(self.case.scenario(), self._execution)
        return self._observe(), {"scenario": self.case.name, "seed": self.case.seed}

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        simulation, scenario = self.simulation, self.simulation.scenario
        if simulation.outcome is not None:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        before = min(simulation.state.station, scenario.goal)
        outcome = simulation.follow(Trajectory(WAYPOINT_TIMES, action))
        covered = min(simulation.state.station, scenario.goal) - before
        failed = outcome not in (None, "completed", "timeout")
        info = {}
        if outcome is not None:
            result = score_episode(self.case, Episode(simulation))
            info = {"outcome": outcome, "score": result.score, "nuplan_score": result.nuplan_score}
        reward = covered / max(scenario.goal - scenario.station, _SHORTEST_ROUTE) - failed
        return self._observe(), reward, failed or outcome == "completed", outcome == "timeout", info

    def render(self) -> Any:
        images = self.observation.images
        return np.hstack(list(images.transpose(0, 2, 3, 1))) if self.render_mode else None

    def _case(self, seed: int) -> Case:
        if self._scenes:
            return replace(self._scenes[seed % len(self._scenes)], seed=seed)
        return suite_cases(1, seed, self._pool, self._family, self._vehicle, name=self._suite)[0]

    def _observe(self) -> dict[str, Any]:
        self.observation = self.simulation.observe(self._needs, self._images)
        arrays = pack(self.observation, self._needs.frames)
        arrays["images"], arrays["past_images"] = arrays["images"][0], arrays["images"][1:]
        assert isinstance(self.observation_space, spaces.Dict)
        return {
            name: arrays[name].reshape(space.shape or ())[()]
            for name, space in self.observation_space.items()
        }


def _observation_space(needs: Needs, rig: Rig, with_all_inputs: bool) -> spaces.Dict:
    def unbounded(*shape: int) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, shape)

    cameras = len(rig.names)
    frame = cameras, 3, *(rig.sizes[0].tolist() if cameras else needs.image_size)
    parts: dict[str, spaces.Space] = {
        "images": spaces.Box(0, 255, frame, np.uint8),
        "speed": spaces.Box(0.0, _TOP_SPEED, (1,)),
        "speed_limit": spaces.Box(0.0, _TOP_SPEED, (1,)),
        "command": spaces.Discrete(len(Command)),
    }
    if with_all_inputs:
        parts |= {"projections": unbounded(needs.frames, cameras, 3, 4), "motion": unbounded(2)}
        parts |= {EXTRA_PREFIX + name: unbounded(*find_extra(name).shape) for name in needs.extras}
    if needs.frames > 1:
        parts["past_images"] = spaces.Box(0, 255, (needs.frames - 1, *frame), np.uint8)
    return spaces.Dict(**parts)  # type: ignore[arg-type]
