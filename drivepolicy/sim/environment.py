"""The closed loop as a Gymnasium environment."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from drivepolicy.control.execution import Execution, Mode
from drivepolicy.geometry.cameras import Size, surround_rig
from drivepolicy.metrics.score import score_terms
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import Pool, suite
from drivepolicy.world.planner import Needs
from drivepolicy.world.route import Command
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

_TOP_SPEED = 150.0  # m/s: more than full throttle reaches on any route
_PLAN_REACH = 150.0  # m


class DrivingEnv(gymnasium.Env[dict[str, Any], np.ndarray]):
    """An action is a plan: eight poses, 0.5 s apart. A step lasts until the next plan is due.

    The reward is the share of the route that the step covered, less one if the episode failed in
    any way but by running out of time.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 2}  # type: ignore[misc]

    def __init__(
        self,
        scenario: str | None = None,
        pool: Pool = "train",
        cameras: tuple[str, ...] | None = None,
        image_size: Size = (48, 96),
        execution: Mode = "receding",
        replan: float = Execution.period,
        latency: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        suite(0, 0, pool, scenario)  # refuses an unknown family now, not at the first reset
        self._family, self._pool, self.render_mode = scenario, pool, render_mode
        self._execution = Execution(execution, replan, latency)
        self._needs = Needs(cameras, image_size)
        self.rig = self._needs.rig(surround_rig()).copy()
        self.observation_space = spaces.Dict(
            images=spaces.Box(0, 255, (len(self.rig.names), 3, *image_size), np.uint8),
            speed=spaces.Box(0.0, _TOP_SPEED, (1,)),
            speed_limit=spaces.Box(0.0, _TOP_SPEED, (1,)),
            command=spaces.Discrete(len(Command)),
        )
        reach = np.tile(
            np.array([_PLAN_REACH, _PLAN_REACH, np.pi], np.float32), (len(WAYPOINT_TIMES), 1)
        )
        self.action_space = spaces.Box(-reach, reach)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """With a seed, this is the episode that `drive` runs under that seed in the same pool."""
        super().reset(seed=seed)
        number = int(self.np_random.integers(2**31)) if seed is None else seed
        [case] = suite(1, number, self._pool, self._family)
        self.simulation = Simulation(case.scenario(), self._execution)
        return self._observe(), {"scenario": case.name, "seed": case.seed}

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        simulation, scenario = self.simulation, self.simulation.scenario
        if simulation.outcome is not None:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        before = simulation.state.station
        outcome = simulation.follow(Trajectory(WAYPOINT_TIMES, action))
        covered = min(simulation.state.station, scenario.goal) - before
        failed = outcome not in (None, "completed", "timeout")
        info = {}
        if outcome is not None:
            terms = score_terms(simulation.states, simulation.collisions, scenario.goal)
            info = {"outcome": outcome, "score": terms.score * (outcome == "completed")}
            info["nuplan_score"] = terms.score
        reward = covered / (scenario.goal - scenario.station) - failed
        return self._observe(), reward, failed or outcome == "completed", outcome == "timeout", info

    def render(self) -> Any:
        """The cameras, side by side."""
        return (
            np.hstack(self._observe()["images"].transpose(0, 2, 3, 1)) if self.render_mode else None
        )

    def _observe(self) -> dict[str, Any]:
        observation = self.simulation.observe(self._needs, "rendered")
        return {
            "images": observation.images.reshape(len(self.rig.names), 3, *self._needs.image_size),
            "speed": np.array([observation.speed], np.float32),
            "speed_limit": np.array([observation.speed_limit], np.float32),
            "command": np.int64(observation.command),
        }


gymnasium.register("Driving-v0", f"{__name__}:DrivingEnv")
