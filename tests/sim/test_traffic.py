from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import shapely

from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.sim.town.layouts import grid_town
from drivepolicy.sim.traffic.actors import Actor, Body, Cue
from drivepolicy.sim.traffic.flow import Traffic
from drivepolicy.sim.traffic.population import drivers_on
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import Signal
from drivepolicy.world.route import route_through
from drivepolicy.world.vehicle import DEFAULT_VEHICLE

from builders import CAR, ROAD, ROUTE, state

AWAY = state(y=1e4)


def flow(traffic, seconds, ego=AWAY):
    for step in range(round(seconds * 10)):
        traffic.step(replace(ego, time=step / 10))
        yield traffic.boxes


@pytest.fixture(scope="module")
def towns():
    return [grid_town(derive_rng("test town", seed), 2, 2, signalled=0.5) for seed in range(8)]


def test_towns_vary(towns):
    sections = [way.street.section for town in towns for way in town.ways]
    assert {section.lanes for section in sections} == {1, 2, 3}
    assert {section.kerb_side for section in sections} == {-1, 1}
    assert {section.median > 0 for section in sections} == {True, False}
    assert {len(town.ways) for town in towns} > {24}  # a full grid, and some with T junctions


def test_lanes_join_smoothly_and_a_car_on_them_stays_on_the_road(towns):
    for town in towns:
        lanes = town.road_map.lanes
        for lane in lanes:
            line = lane.centre
            assert town.road_map.contains_vehicle(
                line.pose_at(line.sample(1.0, line.length - 4.0)), DEFAULT_VEHICLE
            ).all()
            for successor in lane.successors:
                jump = lanes[successor].centre.pose_at(0.0) - line.pose_at(line.length)
                assert np.linalg.norm(jump[:2]) < 1e-6
                assert abs(wrap_angle(jump[2])) < 0.15


def test_traffic_neither_collides_nor_runs_lights_nor_locks_up(towns):
    for seed, town in zip(count(), towns):
        road = town.road_map
        streets = [i for i, lane in enumerate(road.lanes) if not lane.in_junction]
        actors = drivers_on(derive_rng(seed), road, streets, spacing=70.0, distance=300.0)
        traffic = Traffic(road, route_through(ROUTE.path.points), actors, lights=town.lights)
        lines = [
            (i, start - actor.body.length / 2, light)
            for i, actor in enumerate(actors)
            for start, _, _, light in actor.route.junctions(road)
            if light >= 0
        ]
        who, line, light = np.array(lines).reshape(-1, 3).T
        waiting = np.ones(len(lines), bool)
        for step, boxes in enumerate(flow(traffic, 400)):
            before, waiting = waiting, traffic.drivers["station"][who.astype(int)] < line
            assert Signal.RED not in traffic.signals[light[before & ~waiting].astype(int)]
            if not len(boxes.tracks):
                break
            if step % 3 == 0:
                shapes = shapely.polygons(corners(boxes.rectangles))
                first, second = shapely.STRtree(shapes).query(shapes, "intersects")
                assert (first == second).all()
        assert len(actors) > 30
        assert not len(boxes.tracks), "everyone should have reached the end of their route"


def test_a_follower_settles_at_idms_equilibrium_gap():
    leader, follower = Actor(CAR, ROUTE, 40.0, 5.0, 5.0), Actor(CAR, ROUTE, 0.0, 10.0, 10.0)
    *_, boxes = flow(Traffic(ROAD, ROUTE, [leader, follower]), 60)
    gap = boxes.rectangles[0, 0] - boxes.rectangles[1, 0] - 4
    assert gap == pytest.approx((2 + 1.5 * 5) / np.sqrt(1 - 0.5**4), abs=0.05)


def test_vehicles_stop_for_the_ego_with_brake_lights_on_but_pass_it_in_the_next_lane():
    actors = [Actor(CAR, ROUTE, 0.0, 10.0, 10.0, offset=offset) for offset in (0.0, 4.0)]
    *_, boxes = flow(Traffic(ROAD, ROUTE, actors), 30, ego=state())
    assert boxes.rectangles[:, 0] == pytest.approx([-0.657 - 2 - 2, 200], abs=0.2)
    assert boxes.braking.tolist() == [True, False]


def test_a_pedestrian_does_not_walk_into_a_standing_car():
    across = route_through(np.array([[1.0, -8.0], [1.0, 8.0]]))
    walker = Actor(Body(Kind.PEDESTRIAN, 0.6, 0.6, 1.7), across, 0.0, 1.5, 1.5)
    *_, boxes = flow(Traffic(ROAD, ROUTE, [walker]), 15, ego=state())
    assert -2.5 < boxes.rectangles[0, 1] < -0.925 - 0.3


def test_cues_come_in_order_and_only_when_the_ego_is_near():
    cues = (
        Cue(ego_within=(30.0, 0.0), speed=0.0, braking=5.0),
        Cue(after=4.0, speed=10.0, offset=4.0),
    )
    actor = Actor(CAR, ROUTE, 110.0, 10.0, 10.0, cues=cues)
    near = list(flow(Traffic(ROAD, ROUTE, [actor]), 15, ego=state()))
    assert near[30].rectangles[0, :2] == pytest.approx([10 + 10**2 / (2 * 5), 0])
    assert near[-1].rectangles[0, 1] == pytest.approx(4)
    *_, far = flow(Traffic(ROAD, ROUTE, [actor]), 15)
    assert far.rectangles[0, :2] == pytest.approx([160, 0])


def test_traffic_clears_bostons_junctions_that_follow_each_other_without_room_to_wait(nuscenes):
    [header] = [h for h in open_dataset(nuscenes).headers if h.name == "scene-0655"]
    road = load_scene(header).road_map
    streets = [i for i, lane in enumerate(road.lanes) if not lane.in_junction]
    for seed in range(10):
        actors = drivers_on(derive_rng(seed), road, streets, spacing=45.0, distance=200.0)
        traffic = Traffic(road, route_through(ROUTE.path.points), actors)
        assert any(len(boxes.tracks) == 0 for boxes in flow(traffic, 200))
