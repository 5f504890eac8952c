from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.geometry.grid import Grid
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.render.ground import Layer
from drivepolicy.render.masks import render_masks
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import BLANK, RENDERED, CameraFrame
from drivepolicy.render.style import DAYLIGHT, random_style
from drivepolicy.render.views import render_cameras, render_ground
from drivepolicy.world.roadmap import Marking, Paint, Signal

from builders import box, boxes, one_camera, state, straight_road

BARE, (WALKWAY, KERB, ASPHALT, WHITE, YELLOW) = DAYLIGHT.ground[0], DAYLIGHT.ground[1:]


def picture(world, rig=None):
    return render_cameras(world, rig or one_camera())[0].transpose(1, 2, 0).astype(int)


def colour_at(image, rig, *point):
    u, v, depth = rig.projections()[0] @ [*point, 1]
    return image[round(v / depth), round(u / depth)]


@example(0, 0, -32)  # the camera's x axis hits the ground inside an outline
@example(0, 0, 32)
@given(st.floats(-25, 25), st.floats(0, 25), st.floats(-100, 100))
def test_each_surface_is_where_the_calibration_says_through_any_mount(yaw, pitch, roll):
    rig = one_camera(600, 600, focal=150, angles=(yaw, pitch, roll))
    road = straight_road(drivable=shapely.box(-100, -2, 500, 3), markings=())
    image = picture(state(road=road), rig)
    for y, colour in ((0, ASPHALT), (-3, WALKWAY), (-2.125, KERB), (4, BARE)):
        assert_allclose(colour_at(image, rig, 6, y, 0), colour, atol=3)


@given(st.floats(0, 3.14), st.floats(0.3, 5))
def test_coverage_is_the_exact_area_even_of_lines_thinner_than_a_pixel(angle, scale):
    line = Polyline(
        [[-4 * np.cos(angle), -4 * np.sin(angle)], [4 * np.cos(angle), 4 * np.sin(angle)]]
    )
    road = straight_road(
        drivable=shapely.box(-99, -99, 99, 99), markings=(Marking(line, Paint.WHITE_SOLID),)
    )
    image = render_ground(road, np.array([[scale, 0, 25], [0, scale, 25], [0, 0, 1.0]]), (50, 50))
    share = (image[..., 0] - ASPHALT[0]) / (WHITE[0] - ASPHALT[0])
    rounding = 0.5 / (WHITE[0] - ASPHALT[0]) * (np.count_nonzero(share) + 4)
    assert share.sum() == pytest.approx(8 * 0.15 * scale**2, abs=rounding)


def test_islands_and_crossings_show():
    road = straight_road(
        drivable=shapely.box(0, 0, 50, 20).difference(shapely.box(30, 5, 40, 15)),
        crossings=shapely.GeometryCollection([shapely.box(10, 0, 13, 20)]),
    )
    image = render_ground(road, np.diag([10.0, 10.0, 1.0]), (200, 500))
    assert_array_equal(image[100, 350], BARE)
    assert (image[:, 115, 0] > 200).mean() == pytest.approx(0.5, abs=0.11)
    assert len(Layer) == len(DAYLIGHT.ground) - 1


def test_a_box_covers_the_pixels_that_perspective_gives_it():
    wall = box(10.5, 1.0, length=1, width=2, height=3)
    changed = (picture(state(wall)) != picture(state())).any(axis=-1)
    rows, columns = np.nonzero(changed)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (40, 69, 80, 99)


def test_the_nearer_box_hides_the_further_in_any_order():
    near, far = box(10, 0, length=4.001, height=3), box(20, 0, length=4.004, width=9, height=6)
    both = picture(state(near, far))
    assert_array_equal(both, picture(state(far, near)))
    assert_array_equal(both[50, 100], picture(state(near))[50, 100])
    assert_array_equal(both[50, 120], picture(state(far))[50, 120])
    assert (both[50, 100] != both[50, 120]).any()


def test_a_long_box_that_reaches_behind_the_camera_is_drawn_and_one_wholly_behind_is_not():
    empty = picture(state())
    assert (picture(state(box(0, 3, length=16, height=4)))[50, :70] != empty[50, :70]).any(-1).all()
    assert_array_equal(picture(state(box(-10, 0, height=4))), empty)


def test_faces_are_shaded_differently():
    rig = one_camera()
    image = picture(state(box(8, 3, height=1)))
    faces = [colour_at(image, rig, *point)[0] for point in ((6, 3, 0.5), (8, 2, 0.5), (8, 3, 1))]
    assert len(set(faces)) == 3


def test_pictures_are_the_same_at_map_coordinates_in_the_millions():
    def seen(x, y):
        area = shapely.box(x - 50, y - 2, x + 50, y + 5)
        road = straight_road(drivable=area, walkways=shapely.Polygon(), markings=())
        return picture(state(box(x + 12, y), x=x, y=y, road=road))

    assert np.abs(seen(4.5e6, 5.4e6) - seen(0, 0)).max() <= 1


def test_brake_lights_show_from_behind_only():
    def red_pixels(yaw, braking):
        image = picture(state(box(12, 0, yaw, braking=braking)))
        return ((image[..., 0] > 240) & (image[..., 1] < 60)).sum()

    assert red_pixels(0, True) > 40
    assert red_pixels(0, False) == red_pixels(np.pi, True) == 0


@pytest.mark.parametrize("distance", [8, 25, 50])
def test_a_small_camera_tells_the_three_lights_apart(distance):
    road = straight_road(lights=np.array([[distance, -3.0, 0.0]]))
    rig = surround_rig().select(["CAM_FRONT"]).fitted((48, 96))
    dark, green, amber, red = (picture(state(road=road, signals=[s]), rig) for s in Signal)
    green, amber, red = ((image - dark).sum(axis=(0, 1)) for image in (green, amber, red))
    assert green[1] > max(100, 4 * green[0])
    assert red[0] > max(100, 4 * red[1])
    assert amber[:2].min() > max(100, 0.6 * amber.max())


def test_a_light_is_dark_from_behind():
    road = straight_road(lights=np.array([[15.0, 0.0, np.pi]]))
    red, green = (picture(state(road=road, signals=[s])) for s in (Signal.RED, Signal.GREEN))
    assert_array_equal(red, green)


def test_blank_images_say_nothing_and_the_limit_defaults_to_50():
    rig = one_camera()
    assert len(np.unique(observe([CameraFrame(state(box(9, 0)), rig)], BLANK).images)) == 1
    assert observe([CameraFrame(state(), rig)], BLANK).speed_limit == 10
    assert (
        observe([CameraFrame(replace(state(), road_map=None), rig)], RENDERED).speed_limit
        == 50 / 3.6
    )


def test_masks_hold_the_covered_share_of_each_cell():
    grid = Grid(behind=4.0, aside=12.0, cell=2.0, shape=(12, 12))
    here = state(box(51, 4.5), box(52, 4.5), box(400, 0), x=40, y=1)
    road, objects, *_ = render_masks(here, grid, has_boxes=True)
    # The road lies from 3 m to the car's right to 9 m to its left.
    assert_allclose(road, [[0, 0, 0, 0, 0.5, 1, 1, 1, 1, 1, 0.5, 0]] * 12, atol=1e-4)
    alone = render_masks(replace(here, boxes=boxes(box(51, 4.5))), grid, has_boxes=True)[1]
    assert_allclose(alone[6:9, 7:9], np.outer([0.5, 1, 0.5], [0.75, 0.25]), atol=1e-4)
    assert alone.sum() == pytest.approx(2, abs=1e-3)
    assert objects.max() == 1
    assert np.isnan(render_masks(replace(here, road_map=None), grid, has_boxes=False)).all()


@pytest.mark.parametrize(("mirrored", "columns"), [(False, slice(4, 6)), (True, slice(10, 12))])
def test_the_fourth_mask_holds_30_m_of_the_route(mirrored, columns):
    expected = np.zeros((40, 16))
    expected[4:34, columns] = 1  # it runs 3 m to the car's right
    found = render_masks(state(x=7, y=3), Grid(4.0, 8.0, 1.0, (40, 16)), True, mirrored)[3]
    assert_allclose(found, expected, atol=1e-4)


def test_the_third_mask_holds_objects_where_they_will_be_in_a_second():
    grid = Grid(0.0, 8.0, 1.0, (30, 16))
    moving, arrived = state(box(10, 2, vx=6, vy=-3)), state(box(16, -1))
    assert render_masks(moving, grid, True)[2].sum() == pytest.approx(8)
    assert_allclose(render_masks(moving, grid, True)[2], render_masks(arrived, grid, True)[1])


@given(st.integers(0, 1000))
def test_in_any_style_the_road_has_that_styles_colour_and_brake_lights_stay_red(seed):
    style = random_style(np.random.default_rng(seed))
    image = render_cameras(state(box(12, 0, braking=True)), one_camera(), style)[0].astype(int)
    assert_allclose(image[:, 95, 100], style.ground[3] * style.exposure, atol=1)
    red, green, blue = image[:, 60, 100]
    assert red > 180 > 40 > max(green, blue)
