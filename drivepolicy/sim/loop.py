"""The closed loop: plans in, world states out, until the episode has an outcome."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from drivepolicy.base.choices import ImageKind
from drivepolicy.control.bicycle import STEP, advance
from drivepolicy.control.controller import Controller
from drivepolicy.control.execution import Execution
from drivepolicy.control.reference import Reference
from drivepolicy.geometry.cameras import Rig
from drivepolicy.metrics.collisions import Collision, new_collisions
from drivepolicy.metrics.progress import progress_towards
from drivepolicy.render.observe import frame_indices, observe
from drivepolicy.render.sources import CameraFrame, ImageSource, image_source
from drivepolicy.sim.scenario import Scenario
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs, withhold_unasked
from drivepolicy.world.roadmap import Sign, Signal
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import Trajectory

Outcome = Literal[
    "completed",
    "collision",
    "off-road",
    "off-route",
    "red-light",
    "stop-sign",
    "timeout",
    "planner-error",
]

REPLAY_PROGRESS = 0.8
_STUCK_STEPS = round(120.0 / STEP)  # without a metre of progress, a long route ends early
_STOPPED, _STOP_ZONE = 0.5, 6.0  # m/s, within these metres before a stop sign's line


class Simulation:
    def __init__(self, scenario: Scenario, execution: Execution) -> None:
        self.scenario, self.car = scenario, scenario.car
        self._others = scenario.others()
        self._controller = Controller(execution, scenario.car)
        road_map = scenario.road_map
        junctions = [] if road_map is None else scenario.route.junctions(road_map)
        self._stop_lines = [(start, light) for start, _, _, light in junctions if light >= 0]
        self._stop_signs = [
            x.start for x in junctions if road_map and road_map.lanes[x.lane].sign == Sign.STOP
        ]
        self.states = [self._state(scenario.station)]
        self.steering_angles = [self.car.steering_angle]  # rad, in each state
        self.references: list[Reference | None] = []  # what the car followed out of each state
        self.views_valid: list[bool] = []  # for each reprojected observation
        self.collisions: list[Collision] = []
        self.outcome: Outcome | None = None
        self._drawn: dict[tuple[float, ImageSource, Rig], np.ndarray] = {}

    @property
    def state(self) -> WorldState:
        return self.states[-1]

    def observe(self, needs: Needs, images: ImageKind | ImageSource) -> Observation:
        source = image_source(images)
        rig = source.rig(needs, self.scenario.rig)
        steps = frame_indices(needs, len(self.states) - 1, STEP)
        frames = [CameraFrame(self.states[step], rig) for step in steps]
        oldest = frames[-1].state.time
        self._drawn = {key: x for key, x in self._drawn.items() if key[0] >= oldest}
        if source.from_photos and rig.names:
            assert self.scenario.photo_store is not None
            self.views_valid.append(self.scenario.photo_store.covers(self.state, rig.names))
        once = replace(source, draw=partial(self._draw_once, source))
        return withhold_unasked(observe(frames, once, needs.extras), needs).with_own_rigs()

    def _draw_once(self, source: ImageSource, frame: CameraFrame) -> np.ndarray:
        """A frame comes again as a past one. The planner gets a copy."""
        if (key := (frame.state.time, source, frame.rig)) not in self._drawn:
            if source.from_photos and (store := self.scenario.photo_store):
                frame = frame._replace(photos=store.view(frame.state, frame.rig))
            pixels = source.draw(frame)
            assert pixels is not None
            self._drawn[key] = pixels
        return self._drawn[key].copy()

    def follow(self, plan: Trajectory) -> Outcome | None:
        """Take a plan made at this moment, and drive until the next is due or the episode ends."""
        self._controller.submit(plan)
        self.step()
        while self.outcome is None and not self._controller.wants_plan:
            self.step()
        return self.outcome

    def step(self) -> None:
        before = self.state
        self.car = advance(self.car, self._controller.control())
        self._controller.update(round(len(self.states) * STEP, 6), self.car)
        self._others.step(before)
        station, offset = self.scenario.route.path.project(
            self.car.pose, before.station, reach=10.0 * before.scale
        )
        self.references.append(self._controller.reference)
        self.states.append(self._state(station))
        self.steering_angles.append(self.car.steering_angle)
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

    def _state(self, station: float) -> WorldState:
        scenario, car, others = self.scenario, self.car, self._others
        return WorldState(
            self._controller.time,
            car.pose,
            car.speed,
            station,
            others.boxes,
            others.signals,
            scenario.road_map,
            scenario.route,
            scenario.log,
            *self._controller.motion,
            car.vehicle,
        )

    def _failure(self, before: WorldState, offset: float) -> Outcome | None:
        now, replay = self.state, self.scenario.log is not None
        if any(collision.at_fault or not replay for collision in self.collisions):
            return "collision"
        if now.road_map is not None and not now.road_map.contains_vehicle(now.pose, now.vehicle):
            return "off-road"
        if abs(offset) > self.scenario.corridor:
            return "off-route"
        for line, light in self._stop_lines:
            crossed = before.station < line - now.vehicle.axle_to_front <= now.station
            if crossed and before.signals[light] == Signal.RED:
                return "red-light"
        for line in self._stop_signs:
            axle = line - now.vehicle.axle_to_front
            if before.station < axle <= now.station and self.scenario.station < axle - _STOP_ZONE:
                in_zone = (x.speed for x in self.states if x.station > axle - _STOP_ZONE)
                if min(in_zone) > _STOPPED:
                    return "stop-sign"
        return None

    def _ending(self) -> Outcome | None:
        scenario, now = self.scenario, self.state
        out_of_time = now.time + STEP > scenario.time_limit + 1e-6
        if scenario.log is None:
            if now.station >= scenario.goal:
                return "completed"
            earlier = self.states[-_STUCK_STEPS] if len(self.states) > _STUCK_STEPS else None
            is_stuck = earlier is not None and now.station < earlier.station + 1.0
            return "timeout" if out_of_time or is_stuck else None
        if not out_of_time and now.station < scenario.route.path.length:
            return None
        progress = progress_towards(scenario.goal, scenario.station, now.station, now.scale)
        return "completed" if progress >= REPLAY_PROGRESS else "timeout"
