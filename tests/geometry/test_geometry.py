import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.boxes import contact_time, corners
from drivepolicy.geometry.cameras import fit_image, surround_rig
from drivepolicy.geometry.grid import Grid
from drivepolicy.geometry.polyline import Polyline, integrate_curvature
from drivepolicy.geometry.poses import (
    interpolate_poses,
    matrix_from_pose,
    pose_from_matrix,
    to_local,
    to_world,
    wrap_angle,
)

from builders import one_camera

metres, angles, sides = st.floats(-8, 8), st.floats(-3.1, 3.1), st.floats(0.1, 6)
poses = st.tuples(metres, metres, angles).map(np.array)
rectangles = st.tuples(metres, metres, angles, sides, sides).map(np.array)


def test_left_of_a_car_that_faces_north_is_west():
    assert_allclose(to_world(np.array([2.0, 1.0]), np.array([10, 20, np.pi / 2])), [9, 22])


@given(poses, poses)
def test_frames_round_trip_to_a_micrometre_at_map_coordinates_in_the_millions(pose, frame):
    frame = frame + np.array([4.5e6, 5.5e5, 0])
    assert_allclose(to_local(to_world(pose, frame), frame), pose, atol=1e-6)


@given(poses, poses)
def test_matrices_compose_as_poses_do(pose, frame):
    product = pose_from_matrix(matrix_from_pose(frame) @ matrix_from_pose(pose))
    assert_allclose(to_local(product, to_world(pose, frame)), 0, atol=1e-9)


def test_yaw_is_interpolated_the_short_way_across_180_degrees():
    ends = np.array([[0, 0, np.radians(170)], [2, 0, np.radians(-170)]])
    x, _, yaw = interpolate_poses(np.array([0.0, 1.0]), ends, 0.75)
    assert (x, np.degrees(yaw)) == pytest.approx((1.5, -175))


def test_constant_curvature_gives_a_circle():
    arc = integrate_curvature(np.zeros(3), np.full(100, 0.1), np.pi / 20)
    assert_allclose(arc.points[-1], [10, 10], atol=1e-3)


@given(st.floats(-10, 50), st.floats(-3, 3))
def test_lane_coordinates_round_trip_also_beyond_the_ends(station, offset):
    arc = integrate_curvature(np.array([5.0, 5.0, 3.0]), np.full(160, 0.03), 0.25)
    assert arc.project(arc.point_at(station, offset)) == pytest.approx((station, offset), abs=0.02)


def test_progress_does_not_jump_where_a_route_crosses_itself():
    loop = Polyline([(0, 0), (60, 0), (60, 30), (30, 30), (30, -30)])
    stations = np.arange(0.0, loop.length, 2.0)
    assert_allclose(loop.follow(loop.point_at(stations) + 0.01), stations, atol=0.05)


@given(rectangles, rectangles, metres, metres)
def test_swept_contact_agrees_with_the_distance_between_polygons(a, b, vx, vy):
    start = corners(b)
    swept = shapely.MultiPoint(np.vstack([start, start + np.array([vx, vy])])).convex_hull
    time, fixed = contact_time(a, b, vx, vy, 1.0), shapely.Polygon(corners(a))
    if np.isfinite(time):
        assert fixed.distance(shapely.Polygon(start + time * np.array([vx, vy]))) < 1e-6
        earlier = shapely.Polygon(start + 0.99 * time * np.array([vx, vy]))
        assert time == 0 or fixed.intersection(earlier).area < 1e-9
    else:
        assert fixed.intersection(swept).area < 1e-9


def test_a_camera_sees_left_on_the_left_and_ground_below_the_horizon():
    u, v, depth = one_camera().projections()[0] @ [10, 5, 0, 1]
    assert (u / depth, v / depth, depth) == pytest.approx((99.5 - 50, 49.5 + 20, 10))


def test_the_surround_rig_sees_all_the_way_round():
    bearings = np.radians(np.arange(360))
    points = np.stack(
        [20 * np.cos(bearings), 20 * np.sin(bearings), 0 * bearings, 1 + 0 * bearings]
    )
    u, _, depth = (surround_rig().projections() @ points).transpose(1, 0, 2)
    assert ((depth > 0) & (u > 0) & (u < 1600 * depth)).any(axis=0).all()


@given(st.integers(30, 150), st.integers(60, 250))
def test_a_point_stays_on_its_object_through_scaling_and_cropping(height, width):
    rig, point = one_camera(450, 800, focal=400), [20, 0.6, 1.7, 1]
    u, v, depth = rig.projections()[0] @ point
    rows, columns = np.mgrid[:450, :800]
    blob = np.exp(-((rows - v / depth) ** 2 + (columns - u / depth) ** 2) / 200)
    fitted = fit_image(blob, (height, width))
    rows, columns = np.mgrid[:height, :width]
    found = np.average(columns, weights=fitted), np.average(rows, weights=fitted)
    u, v, depth = rig.fitted((height, width)).projections()[0] @ point
    if 8 < v / depth < height - 8:  # else the crop has cut the blob
        assert found == pytest.approx((u / depth, v / depth), abs=0.05)


def test_cameras_are_chosen_by_name_and_never_by_order():
    rig = surround_rig().select(["CAM_BACK", "CAM_FRONT"])
    assert_allclose(rig.ego_from_camera[:, 0, 2], [-1, 1], atol=1e-9)
    with pytest.raises(InputError, match=r"needs the cameras left, but the rig has CAM_BACK"):
        rig.select(["left"])


@given(st.floats(-100, 100))
def test_wrapping_keeps_the_direction(angle):
    wrapped = wrap_angle(angle)
    assert -np.pi <= wrapped <= np.pi
    assert np.exp(1j * wrapped) == pytest.approx(np.exp(1j * angle))


def test_a_grids_centres_are_in_the_middle_of_its_cells():
    grid = Grid(behind=2.0, aside=3.0, cell=2.0, shape=(2, 3))
    x, y = grid.centres()
    assert (x.tolist(), y.tolist()) == ([-1, 1], [-2, 0, 2])
    assert_allclose(grid.cells_from_ego() @ [x[1], y[2], 1], [2.5, 1.5, 1])


def test_a_cameras_view_is_its_yaw_pitch_and_field():
    assert_allclose(np.degrees(one_camera(angles=(30, 10, 0)).views()), [[30, 10, 90]])
