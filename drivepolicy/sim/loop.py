"""The closed loop: plans in, moments out, until the episode has an outcome."""

import math
import time as clock
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from drivepolicy.control.bicycle import STEP, advance
from drivepolicy.control.execution import Execution, PlanQueue
from drivepolicy.control.reference import Reference
from drivepolicy.control.tracker import Tracker
from drivepolicy.metrics.collisions import Collision, new_collisions
from drivepolicy.metrics.progress import progress_towards
from drivepolicy.render.observe import CameraFrame, observe
from drivepolicy.sim.scenario import Scenario
from drivepolicy.world.guard import PlannerError, checked, guarded
from drivepolicy.world.observation import ImageKind, Observation
from drivepolicy.world.planner import AnyPlanner, Needs, PrivilegedPlanner, needs_of
from drivepolicy.world.roadmap import Signal
from drivepolicy.world.scene import MOTION_SPAN, WorldState, motion_between
from drivepolicy.world.trajectory import Trajectory

Outcome = Literal[
    "completed", "collision", "off-road", "off-route", "red-light", "timeout", "planner-error"
]

_OFF_ROUTE = 6.0  # m
REPLAY_PROGRESS = 0.8
_MOTION_STEPS = round(MOTION_SPAN / STEP)


class Simulation:
    def __init__(self, scenario: Scenario, execution: Execution) -> None:
        self.scenario, self.car = scenario, scenario.car
        self._others = scenario.others()
        self._queue, self._tracker = PlanQueue(execution, scenario.car), Tracker()
        road_map = scenario.road_map
        junctions = [] if road_map is None else scenario.route.junctions(road_map)
        self._stop_lines = [(start, light) for start, _, _, light in junctions if light >= 0]
        self.states: list[WorldState] = []
        self.states.append(self._state(0.0, scenario.station))
        self.references: list[Reference | None] = []  # what the car followed out of each moment
        self.views_valid: list[bool] = []  # for each reprojected observation
        self.collisions: list[Collision] = []
        self.outcome: Outcome | None = None

    @property
    def state(self) -> WorldState:
        return self.states[-1]

    def observe(self, needs: Needs, images: ImageKind) -> Observation:
        rig, photo_store = needs.rig_for(self.scenario.rig, images), self.scenario.photo_store
        steps = needs.looks_back(len(self.states) - 1, STEP)
        camera_frames = [CameraFrame(self.states[step], rig) for step in steps]
        if images == "reprojected" and rig.names:
            assert photo_store is not None
            camera_frames = [
                camera_frame._replace(photos=photo_store.view(camera_frame.state, rig))
                for camera_frame in camera_frames
            ]
            self.views_valid.append(photo_store.covers(self.state, rig.names))
        return needs.narrow(observe(camera_frames, images)).with_own_rigs()

    def follow(self, plan: Trajectory) -> Outcome | None:
        """Take a plan made at this moment, and drive until the next is due or the episode ends."""
        self._queue.submit(Reference.of(plan, self.state.time, self.car.pose))
        self.step()
        while self.outcome is None and not self._queue.wants_plan(self.state.time):
            self.step()
        return self.outcome

    def step(self) -> None:
        before = self.state
        reference = self._queue.reference(before.time)
        self.car = advance(self.car, self._tracker.control(reference, self.car, before.time))
        self._others.step(before)
        station, offset = self.scenario.route.path.project(
            self.car.pose, before.station, reach=10.0
        )
        self.references.append(reference)
        self.states.append(self._state(round(len(self.states) * STEP, 6), station))
        known = [collision.track for collision in self.collisions]
        self.collisions += new_collisions(before, self.state, known)
        self.outcome = self._failure(before, offset) or self._ending()

    def tracking_error(self) -> float | None:
        """The mean distance from where the plan under way wanted the car; None without plans."""
        errors = [
            math.dist(reference.poses_at(state.time)[:2], state.pose[:2])
            for reference, state in zip(self.references, self.states[1:], strict=True)
            if reference is not None
        ]
        return sum(errors) / len(errors) if errors else None

    def _state(self, time: float, station: float) -> WorldState:
        scenario, car, others = self.scenario, self.car, self._others
        now = before = time, car.speed, car.pose[2]
        if recent := self.states[-_MOTION_STEPS:]:
            before = recent[0].time, recent[0].speed, recent[0].pose[2]
        return WorldState(
            time,
            car.pose,
            car.speed,
            station,
            others.boxes,
            others.signals,
            scenario.road_map,
            scenario.route,
            scenario.log,
            *motion_between(before, now),
            car.vehicle,
        )

    def _failure(self, before: WorldState, offset: float) -> Outcome | None:
        now, replay = self.state, self.scenario.log is not None
        if any(collision.at_fault or not replay for collision in self.collisions):
            return "collision"
        if now.road_map is not None and not now.road_map.contains_vehicle(now.pose, now.vehicle):
            return "off-road"
        # Without a map, only the strip that the logged vehicle swept is known to be road.
        if abs(offset) > (now.vehicle.width if now.road_map is None else _OFF_ROUTE):
            return "off-route"
        for line, light in self._stop_lines:
            crossed = before.station < line - now.vehicle.axle_to_front <= now.station
            if crossed and before.signals[light] == Signal.RED:
                return "red-light"
        return None

    def _ending(self) -> Outcome | None:
        scenario, now = self.scenario, self.state
        out_of_time = now.time + STEP > scenario.time_limit + 1e-6
        if scenario.log is None:
            return (
                "completed" if now.station >= scenario.goal else "timeout" if out_of_time else None
            )
        if not out_of_time and now.station < scenario.route.path.length:
            return None
        progress = progress_towards(scenario.goal, scenario.station, now.station)
        return "completed" if progress >= REPLAY_PROGRESS else "timeout"


@dataclass
class Episode:
    simulation: Simulation
    plans: list[Trajectory] = field(default_factory=list)
    plan_seconds: list[float] = field(default_factory=list)
    error: str | None = None


def run_episode(
    scenario: Scenario,
    planner: AnyPlanner,
    seed: int,
    images: ImageKind,
    execution: Execution,
    hopeless: Callable[[Sequence[WorldState]], bool] | None = None,
) -> Episode:
    """A planner's fault fails this episode alone. A `hopeless` one times out at once."""
    episode = Episode(simulation := Simulation(scenario, execution))
    needs = needs_of(planner)
    while simulation.outcome is None:
        if isinstance(planner, PrivilegedPlanner):
            make_plan = partial(planner.plan_from_state, simulation.state.copy())
        else:
            make_plan = partial(planner.plan, simulation.observe(needs, images))
        try:
            with guarded():
                if not episode.plans:
                    planner.reset(seed)
                started = clock.perf_counter()
                plan = make_plan()
                episode.plan_seconds.append(clock.perf_counter() - started)
                episode.plans.append(checked(plan))
        except PlannerError as error:
            simulation.outcome, episode.error = "planner-error", str(error)
        else:
            simulation.follow(episode.plans[-1])
            if simulation.outcome is None and hopeless and hopeless(simulation.states):
                simulation.outcome = "timeout"
    return episode
