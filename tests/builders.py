"""Small worlds whose right answers can be worked out by hand."""

from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from drivepolicy.control.bicycle import CarState
from drivepolicy.control.execution import Execution
from drivepolicy.geometry.cameras import Rig, mount, surround_rig
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.render.sources import image_source
from drivepolicy.sim.rollout import roll_out
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.traffic.actors import Body
from drivepolicy.sim.traffic.flow import Traffic
from drivepolicy.world.boxes import Boxes, Kind
from drivepolicy.world.planner import BLIND
from drivepolicy.world.roadmap import Lane, Marking, Paint, RoadMap
from drivepolicy.world.route import route_along, route_through
from drivepolicy.world.scene import EgoLog, Keyframes, Scene, WorldState
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

CAR = Body(Kind.CAR, 4.0, 2.0, 1.5)


def lane(*points, successors=(), in_junction=False, light=-1):
    return Lane(Polyline(points), 4.0, successors, 10.0, in_junction, light)


def straight_road(**changes):
    """From x = -100 to 500: lanes at y = 0 and 4 run along x, and one at y = 8 against it."""
    road = RoadMap(
        lanes=(lane((-100, 0), (500, 0)), lane((-100, 4), (500, 4)), lane((500, 8), (-100, 8))),
        markings=(Marking(Polyline([(-100, 6), (500, 6)]), Paint.YELLOW_SOLID),),
        drivable=shapely.box(-100, -2, 500, 10),
        walkways=shapely.box(-100, -5, 500, -2),
        crossings=shapely.GeometryCollection(),
        lights=np.empty((0, 3)),
    )
    return replace(road, **changes)


ROAD = straight_road()
ROUTE = route_along(ROAD, [0])


def box(x, y, yaw=0.0, length=4.0, width=2.0, height=1.5, vx=0.0, vy=0.0, kind=0, braking=False):
    return [kind, x, y, yaw, length, width, height, vx, vy, braking]


def boxes(*rows):
    table = np.array(rows, float).reshape(-1, 10)
    rectangles, heights, velocities = (table[:, i].copy() for i in (slice(1, 6), 6, slice(7, 9)))
    kinds = table[:, 0].astype(int)
    return Boxes(np.arange(len(rows)), kinds, rectangles, heights, velocities, table[:, 9] > 0)


def state(*others, x=0.0, y=0.0, yaw=0.0, speed=0.0, time=0.0, road=ROAD, signals=()):
    pose, lights = np.array([x, y, yaw], float), np.array(signals, int)
    return WorldState(time, pose, speed, x + 100, boxes(*others), lights, road, ROUTE, None)


def scenario(actors=(), props=(), speed=10.0, road=ROAD, route=ROUTE, lights=None, **changes):
    """From x = 0 to x = 100, in 20 s."""
    others = partial(Traffic, road, route, actors, props, lights)
    car = CarState(np.zeros(3), speed)
    base = Scenario(road, route, surround_rig(), car, 100.0, 200.0, 20.0, others)
    return replace(base, **changes)


def run_episode(setting, planner, seed, images, execution):
    [episode] = roll_out(planner, [(setting, seed)], image_source(images), execution)
    return episode


def run(setting, planner, seed=0, **execution):
    return run_episode(setting, planner, seed, "rendered", Execution(**execution)).simulation


class Fixed:
    """Always plans the same velocity in its own frame."""

    needs = BLIND

    def __init__(self, forward, left=0.0):
        self.velocity = [forward, left, 0.0]

    def reset(self, seed): ...

    def plan(self, observation):
        return Trajectory(WAYPOINT_TIMES, np.outer(WAYPOINT_TIMES, self.velocity))


def one_camera(height=100, width=200, focal=100.0, angles=(0, 0, 0)):
    """At the rear axle, 2 m up."""
    intrinsics = [[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]]
    mounts = mount((0, 0, 2), angles)[None]
    return Rig(("front",), np.array([[height, width]]), np.array([intrinsics], float), mounts)


def logged_scene(times, poses, name="drive", split="val", **changes):
    """No map, boxes or photos. Every frame is a keyframe."""
    times, poses, rig = np.array(times, float), np.array(poses, float), one_camera()
    speeds = np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1) / np.diff(times)
    count = len(times)
    keyframes = Keyframes(
        tuple(f"{name}-{k}" for k in range(count)),
        np.arange(count),
        np.zeros((count, 1), bool),
        np.tile(rig.ego_from_camera, (count, 1, 1, 1)),
        np.empty((count, 0), int),
    )
    ego = EgoLog(times, matrix_from_pose(poses), np.append(speeds[0], speeds), True)
    scene = Scene(name, split, ego, keyframes, rig, route_through(poses[:, :2]), None, None, None)
    return replace(scene, **changes)


def mark_as_dataset(folder):
    folder.mkdir(exist_ok=True)
    (folder / "dataset.json").write_text('{"source": "test"}')
