"""Checks the bridge against known answers, so that a low score cannot be the bridge's fault.

xvfb-run -a python -m tools.metadrive_bridge.check
"""

import math

import numpy as np
from panda3d.core import CardMaker

import drivepolicy as dp
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.geometry.poses import to_local
from drivepolicy.planners.baselines import StandStill
from drivepolicy.world.camera_choice import with_training_rig
from tools.metadrive_bridge.conversions import our_points
from tools.metadrive_bridge.drivers import BASELINES, PilotDriver
from tools.metadrive_bridge.episodes import drive
from tools.metadrive_bridge.world import World

_SEEDS = range(20)
_SIZE = (168, 336)
_MARGIN = 12  # pixels. A marker nearer to the edge may be cut off
_PIXEL_TOLERANCE = 0.5
_WARNING = 15.0  # m before a junction at which its command must stand
_MARKER_SIDE, _MARKER_DISTANCE, _MARKER_HEIGHT = 0.4, 10.0, 0.8  # m
_TURNS = {1: dp.Command.RIGHT, -1: dp.Command.LEFT}  # by `direction`, which is 1 for clockwise


def marker_errors(world: World) -> list[float]:
    """Pixels between a red marker in the planner's images, and where its rig projects it."""
    planner = StandStill()
    askew = surround_rig().remounted(np.random.default_rng(0))
    planner.needs = with_training_rig(dp.Needs(image_size=_SIZE), askew)
    driver = PilotDriver(world, planner)
    _park_in_a_bend(world)
    card = CardMaker("marker")
    card.set_frame(*np.array([-1, 1, -1, 1]) * _MARKER_SIDE / 2)
    marker = world.engine.render.attach_new_node(card.generate())
    marker.set_color(1, 0, 0)
    marker.set_light_off()
    marker.set_billboard_point_eye()

    errors = []
    for bearing in np.radians(np.arange(0, 360, 20)):
        place = world.car.position + _MARKER_DISTANCE * np.array([np.cos(bearing), np.sin(bearing)])
        marker.set_pos(world.scene_point(place, _MARKER_HEIGHT))
        driver.reset(0)
        driver.act()
        seen = driver.pilot.observation
        point = [*to_local(np.append(our_points(place), 0.0), world.pose)[:2], _MARKER_HEIGHT, 1.0]
        for image, projection in zip(seen.pixels, seen.rig.projections(), strict=True):
            *scaled, depth = projection @ point
            pixel = np.array(scaled) / depth
            if depth > 0 and min(*pixel, *(_SIZE[::-1] - pixel)) > _MARGIN:
                errors.append(float(np.linalg.norm(_middle_of_red(image) - pixel)))
    marker.remove_node()
    return errors


def _park_in_a_bend(world: World) -> None:
    """On the first straight, a mirrored y or heading would not show."""
    world.reset(0, traffic=False)
    policy = world.own_driver(0)
    while abs(world.car.heading_theta) < 0.6:
        world.step(policy.act())
    parked_at = math.ceil(world.time) + 3.0  # when the body has settled, and an image is due
    while world.time < parked_at:
        world.step([0.0, -1.0])


def _middle_of_red(image: np.ndarray) -> np.ndarray:
    """Column and row, or infinity."""
    redness = (image[0].astype(float) - image[1] - 60).clip(min=0)
    if not redness.any():
        return np.full(2, np.inf)
    rows, columns = np.indices(redness.shape)
    return np.array([np.average(x, weights=redness) for x in (columns, rows)])


def junction_commands(world: World, seed: int) -> list[tuple[dp.Command, dp.Command]]:
    """For each junction, our command before it and the turn of MetaDrive's lane through it."""
    stations, commands, junctions = [], [], {}

    def watch() -> None:
        stations.append(world.station)
        commands.append(world.command)
        navigation = world.car.navigation
        block = navigation.current_road.end_node[:2]  # its number and its kind
        if block[-1] in "XT" and block not in junctions:
            lane = navigation.current_ref_lanes[0]
            turn = _TURNS[lane.direction] if lane.radius else dp.Command.STRAIGHT
            junctions[block] = commands[np.searchsorted(stations, world.station - _WARNING)], turn

    drive(world, BASELINES["metadrive-idm"](world), seed, traffic=False, watch=watch)
    return list(junctions.values())


def arrivals(world: World, name: str) -> int:
    driver = BASELINES[name](world)
    return sum(drive(world, driver, seed, traffic=False).outcome == "arrived" for seed in _SEEDS)


def report(passed: bool, text: str) -> bool:
    print("ok    " if passed else "FAILED", text, flush=True)
    return passed


def main() -> None:
    world = World(rendering=True)

    errors = marker_errors(world)
    text = f"{len(errors)} markers lie within {max(errors):.2f} pixels of their projections"
    passed = report(max(errors) < _PIXEL_TOLERANCE, text)

    ours, theirs = arrivals(world, "lane-follower"), arrivals(world, "metadrive-idm")
    text = f"arrivals of {len(_SEEDS)}: {ours} by the lane follower, {theirs} by MetaDrive's policy"
    passed &= report(ours >= theirs - 1, text)

    pairs = [pair for seed in _SEEDS for pair in junction_commands(world, seed)]
    for turn in dp.Command:
        agreed = [command == turn for command, true_turn in pairs if true_turn == turn]
        text = f"{sum(agreed)} of {len(agreed)} junctions that go {turn.name.lower()} are told so"
        passed &= report(bool(agreed) and all(agreed), text)
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
