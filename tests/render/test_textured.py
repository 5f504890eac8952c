from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import drivepolicy as dp
from drivepolicy.base.choices import Weather
from drivepolicy.data.dataset import load_scene
from drivepolicy.data.generate import as_scene, expert_drive
from drivepolicy.data.store import read_scene, write_scene
from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.cameras import mount, surround_rig
from drivepolicy.render.sources import TEXTURED, CameraFrame, asked_images
from drivepolicy.render.textured.views import look_for
from drivepolicy.sim.expert.sight import look as expert_looks
from drivepolicy.sim.suite import suite
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import Sign, Signal
from drivepolicy.world.scenery import FEATURE, Feature, scenery_of

from builders import box, one_camera, state, straight_road

Label = dp.Label
BARE = straight_road(scenery=np.empty((0, 8)))
CAMERA = one_camera()  # 2 m up, with 100 pixels to a radian, and its middle at (99.5, 49.5)


def steady(seed=0, weather="overcast", **light):
    """A look without the camera's faults."""
    look = dp.look_of(seed, weather)
    faults = dict.fromkeys(("blur", "grain", "bonnet", "hills", "vignette", "lift"), 0.0)
    optics = look.optics._replace(gains=(1.0, 1.0, 1.0), saturation=1.0, **faults)
    return look._replace(optics=optics, light=look.light._replace(**light))


def view(now, look=None, camera=CAMERA):
    image, labels, depths = (x[0] for x in dp.render_textured(now, camera, look or steady()))
    return image.transpose(1, 2, 0).astype(int), labels, depths


def test_the_ground_is_labelled_and_as_deep_as_geometry_says():
    _, labels, depths = view(state(road=BARE))
    assert (labels[:50] == Label.SKY).all()
    assert np.isinf(depths[:50]).all()
    assert depths[[59, 89], 100] == pytest.approx([200 / 9.5, 200 / 39.5], rel=1e-4)
    # In the row at 10.3 m, y = 12, 6, 0, -3.5 and -7 m lie in these columns.
    wanted = [Label.ROAD, Label.MARKING, Label.ROAD, Label.PAVEMENT, Label.GROUND]
    assert labels[69, [10, 41, 100, 134, 168]].tolist() == wanted


@settings(max_examples=25)
@given(
    st.sampled_from(
        [(0, 4.5, 1.8, 1.5), (1, 6.0, 2.1, 2.5), (1, 7.001, 2.3, 3.2), (1, 12, 2.5, 3)]
    ),
    st.floats(14, 25),
    st.floats(-4, 4),
    st.floats(-np.pi, np.pi),
)
def test_a_vehicle_fills_most_of_its_box_and_no_more(shape, x, y, yaw):
    kind, length, width, height = shape
    now = state(box(x, y, yaw, length, width, height, kind=kind), road=BARE)
    _, labels, depths = view(now, camera=one_camera(200, 400, 200.0))
    rows, columns = np.nonzero(labels == Label.VEHICLE)
    depth = depths[rows, columns]
    points = np.column_stack([depth, (199.5 - columns) / 200 * depth])
    outline = corners(now.boxes.rectangles)[0]
    assert shapely.contains_xy(shapely.Polygon(outline).buffer(0.3), *points.T).all()
    assert (2 + (99.5 - rows) / 200 * depth).max() == pytest.approx(height, abs=0.2)
    assert np.ptp(columns) > 0.85 * np.ptp(200 * outline[:, 1] / outline[:, 0]) - 2


@pytest.mark.parametrize(
    ("kind", "label"),
    [
        (Kind.CYCLIST, Label.CYCLIST),
        (Kind.PEDESTRIAN, Label.PEDESTRIAN),
        (Kind.OBJECT, Label.OBSTACLE),
    ],
)
def test_each_kind_has_its_label(kind, label):
    _, labels, _ = view(state(box(6, 0, 1.0, 1.0, 0.6, 1.7, kind=kind), road=BARE))
    assert {x for x in labels[50:80, 85:115].ravel() if x > Label.MARKING} == {label}


@pytest.mark.parametrize("weather", get_args(Weather))
def test_a_light_of_true_size_shows_its_colour_from_30_m_in_a_small_image(weather):
    road = replace(BARE, lights=np.array([[32.0, -3.0, 0.0]]))
    camera = surround_rig().select(["CAM_FRONT"]).fitted((48, 128))
    for seed in range(4):
        red, green = (
            view(state(road=road, signals=[signal]), steady(seed, weather), camera)[0]
            for signal in (Signal.RED, Signal.GREEN)
        )
        assert ((red[..., 0] - red[..., 1]) - (green[..., 0] - green[..., 1])).max() > 100


def test_lights_and_signs_are_labelled_by_what_they_say_only_from_the_front():
    poles = np.array([[7.0, -3.0, 0.0, Sign.STOP], [7.0, 3.0, np.pi, Sign.GIVE_WAY]])
    road = replace(BARE, lights=poles[:, :3] + (0, 1, 0), signs=poles)
    labels = view(state(road=road, signals=[Signal.AMBER, Signal.RED]))[1]
    assert set(labels[:50].ravel()) == {
        Label.SKY,
        Label.STRUCTURE,
        Label.AMBER_LIGHT,
        Label.STOP_SIGN,
    }


def test_a_shadow_falls_away_from_the_sun():
    look = steady(weather="sun", towards_sun=(0.0, -np.sqrt(0.5), np.sqrt(0.5)))
    lorry = box(10, 0, length=6, height=3.2, kind=Kind.LORRY)
    bare, shaded = (view(state(*x, road=BARE), look)[0][69] for x in ([], [lorry]))
    assert shaded[72].sum() < 0.8 * bare[72].sum()  # 2.8 m to its left
    assert shaded[[50, 130]].tolist() == bare[[50, 130]].tolist()


def test_at_night_the_headlamps_light_the_road_ahead_and_in_fog_far_things_fade():
    night = view(state(y=4, road=BARE), steady(weather="night"))[0][69]
    assert night[95:105].mean() > 2 * night[45:55].mean()

    def contrast(distance):
        lorry = box(distance + 3, 0, length=6, width=2.4, height=3.2, kind=Kind.LORRY)
        image = view(state(lorry, road=BARE), steady(weather="fog"))[0]
        return np.abs(image[49, 99] - image[45, 20]).sum()

    assert contrast(90) < 0.5 * contrast(15)


def test_a_camera_at_the_ground_still_sees_it_and_an_image_past_the_limit_is_refused():
    low = replace(CAMERA, ego_from_camera=mount((1.5, 0, 0.02), (0, 0, 0))[None])
    assert (
        view(replace(state(road=BARE), acceleration=-8.0), camera=low)[1][-1] == Label.ROAD
    ).all()
    with pytest.raises(dp.InputError, match="at most 8192"):
        dp.render_textured(state(), one_camera(8, 9000))


def test_braking_dips_the_nose():
    horizons = [
        np.argmax(view(replace(state(road=BARE), acceleration=x))[1][:, 100] != Label.SKY)
        for x in (0.0, -8.0)
    ]
    assert 1 <= horizons[0] - horizons[1] <= 6


def test_a_wall_hides_a_car_from_the_cameras_and_from_the_expert_alike():
    for height, is_seen in ((0.6, True), (3.0, False)):
        wall = np.array([[15.0, -6.0, np.pi / 2, 8.0, 0.3, height, Feature.WALL, 0.5]])
        now = state(box(30, -12), road=replace(BARE, scenery=wall))
        assert (view(now)[1] == Label.VEHICLE).any() == is_seen
        assert len(expert_looks(now).speeds) == is_seen


def test_scenery_keeps_off_the_road_and_away_from_everyone_at_the_start():
    features = set()
    for case in suite(18, 0, "dev") + suite(4, 0, "dev", "town"):
        scenario = case.scenario()
        pieces = scenery_of(scenario.road_map)
        features |= set(pieces[:, FEATURE])
        solid = shapely.polygons(corners(pieces[pieces[:, FEATURE] <= Feature.FENCE, :5]))
        others = shapely.points(scenario.others().boxes.rectangles[:, :2])
        assert not shapely.intersects(solid, scenario.road_map.drivable).any()
        assert not shapely.STRtree(solid).query(others, "intersects").size
    assert features == set(Feature)


def test_a_stored_drive_looks_as_it_did_while_it_was_driven(tmp_path):
    simulation = expert_drive(suite(1, 4, "dev", name="hard")[0])
    write_scene(tmp_path / "a.h5", as_scene(simulation, "a", "train"), {})
    stored, rig = read_scene(tmp_path / "a.h5").state(2), surround_rig().fitted((48, 128))
    assert len(stored.road_map.signs)
    before, after = (TEXTURED.pixels(CameraFrame(x, rig)) for x in (simulation.states[10], stored))
    assert (before != after).mean() < 0.002  # the legs of people who have just set off


def test_logged_boxes_are_never_inside_a_building(nuscenes):
    for header in dp.open_dataset(nuscenes).only(["scene-0103", "scene-0916"]).headers:
        scene = load_scene(header)
        pieces = scenery_of(scene.road_map)
        buildings = shapely.polygons(corners(pieces[pieces[:, FEATURE] <= Feature.HEDGE, :5]))
        places = shapely.points(scene.boxes.world_from_box[:, :2, 3])
        assert not shapely.STRtree(buildings).query(places, "intersects").size


def test_where_there_are_lights_no_image_is_grey():
    seeds = [seed for seed in range(40) if not dp.look_of(seed).optics.saturation]
    assert seeds
    assert all(look_for(state(signals=[Signal.RED]), seed).optics.saturation for seed in seeds)


def test_a_weather_asks_for_textured_images_and_results_name_both(cli, trained):
    arguments = "--scenario", "recovery", "--episodes=1", "--workers=1", "--weather", "fog"
    output = cli("drive", "act-tiny", *arguments)
    assert "always fog" in output
    assert "not 'textured'" not in output
    assert "not 'textured'" in cli("drive", trained / "policy.safetensors", *arguments)
    with pytest.raises(dp.InputError, match="no `weather`"):
        asked_images("rendered", "fog")


def test_a_policy_that_learnt_on_textured_images_is_given_them(generated, tmp_path):
    overrides = {"trainer.max_steps": 2, "data.images": "textured", "data.restyled": 1.0}
    overrides |= {"data.val_split": None, "data.batch_size": 4}
    planner = dp.fit("quick_act", generated, out=tmp_path, overrides=overrides)
    assert dp.drive(planner, scenario="recovery", episodes=1).to_dict()["images"] == "textured"
    assert dp.evaluate(planner, generated).to_dict()["images"] == "textured"
