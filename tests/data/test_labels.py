import numpy as np
from numpy.testing import assert_array_equal

from drivepolicy.data.labels import box_log, with_brake_lights
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.world.boxes import Kind
from drivepolicy.world.route import route_through

from builders import logged_scene


def test_lamps_are_on_while_a_vehicle_slows_or_waits_and_never_on_a_parked_one():
    times = np.arange(25) / 2
    speeds = np.interp(times, [3, 7], [8, 0])
    places = {
        "stops": (np.cumsum(speeds) / 2, 4),
        "cruises": (8 * times, -4),
        "parked": (20 + np.random.default_rng(0).normal(0, 0.05, 25), 7),
        "queues": (30 + 0 * times, 0),
        "walks": (np.cumsum(speeds) / 8, 9),
    }
    poses = np.array([(x[k], y, 0) for k in range(25) for x, y in places.values()])
    boxes = box_log(
        times,
        np.repeat(np.arange(25), len(places)),
        [*places] * 25,
        [*places] * 25,
        lambda name: Kind.PEDESTRIAN if name == "walks" else Kind.CAR,
        matrix_from_pose(poses),
        np.ones((len(poses), 3)),
    )
    route = route_through(np.array([[0.0, 0], [70, 0]]))
    scene = logged_scene(times, np.outer(times, [1, 0, 0]), boxes=boxes, route=route)
    lamps = dict(zip(places, with_brake_lights(scene).boxes.braking.reshape(25, -1).T, strict=True))
    assert_array_equal(lamps.pop("stops")[[0, 3, 7, 12, 24]], [False, False, True, True, True])
    assert lamps.pop("queues").all()
    assert not np.any(list(lamps.values()))
