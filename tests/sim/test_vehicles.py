"""Other vehicles, from a model car on its own log to a bus."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import drivepolicy as dp
from drivepolicy.data.routes import find_route
from drivepolicy.data.store import write_scene
from drivepolicy.metrics.plan_quality import undrivable
from drivepolicy.models.file import load_policy, save_policy
from drivepolicy.planners.loading import load_trained
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.sim.suite import Generated
from drivepolicy.sim.traffic.actors import Actor, Prop
from drivepolicy.world.observation import PastFrame
from drivepolicy.world.vehicle import DEFAULT_VEHICLE

from builders import CAR, ROUTE, Fixed, logged_scene, mark_as_dataset, run, scenario
from networks import observations

CART, VAN, BUS = (
    dp.Vehicle(2.4, 1.2, 1.65, 0.35),
    dp.Vehicle(6.0, 2.05, 3.7, 1.3),
    dp.Vehicle(12, 2.55, 6, 3.3),
)
MODEL = DEFAULT_VEHICLE.scaled(0.1)


def driving(vehicle, **settings):
    setting = scenario(**settings)
    return replace(setting, car=replace(setting.car, vehicle=vehicle))


@pytest.mark.parametrize(
    "sizes", [(4, 2, 4, 1), (4, 0, 2, 1), (400, 180, 260, 60), (4, 2, np.nan, 1)]
)
def test_sizes_that_make_no_vehicle_are_refused(sizes):
    with pytest.raises(dp.InputError, match="give metres"):
        dp.Vehicle(*sizes)


@pytest.mark.parametrize(("vehicle", "outcome"), [(CART, "completed"), (VAN, "collision")])
def test_a_gap_that_a_cart_fits_through_stops_a_van(vehicle, outcome):
    props = [Prop(CAR, np.array([50.0, y, 0.0])) for y in (-1.8, 1.8)]
    assert run(driving(vehicle, props=props), Fixed(10)).outcome == outcome


@pytest.mark.parametrize("vehicle", [CART, BUS])
def test_traffic_and_the_expert_keep_their_gaps_to_the_bumpers(vehicle):
    behind, ahead = Actor(CAR, ROUTE, 70.0, 5.0, 10.0), Actor(CAR, ROUTE, 140.0, 0.0, 0.0)
    end = run(driving(vehicle, actors=[behind, ahead], speed=5.0), dp.load_planner("expert")).state
    gaps = np.abs(end.boxes.rectangles[:, 0] - end.footprint[0]) - (CAR.length + vehicle.length) / 2
    assert_allclose(gaps, (2.0, 3.0), atol=0.4)


def test_every_vehicle_starts_with_its_front_at_the_same_place():
    starts = [Generated("cut-in", 0, "dev", x).scenario() for x in (DEFAULT_VEHICLE, CART, BUS)]
    assert np.ptp([x.station + x.car.vehicle.axle_to_front for x in starts]) < 1e-9


@pytest.mark.parametrize("vehicle", [CART, VAN])
def test_the_expert_drives_it(vehicle):
    assert (
        dp.drive("expert", vehicle=vehicle, episodes=18, pool="dev", workers=1).success_rate > 0.85
    )


@pytest.mark.parametrize(
    ("vehicle", "tightest"), [(MODEL, 0.3), (DEFAULT_VEHICLE, 3.0), (BUS, 7.0)]
)
def test_what_can_be_driven_depends_on_the_wheelbase(vehicle, tightest):
    times = 0.5 * np.arange(1, 7)
    for radius in (0.8 * tightest, 1.2 * tightest):
        path = radius * np.column_stack([np.cos(0.6 * times) - 1, np.sin(0.6 * times)])
        found = undrivable(path, times, np.array(0.6 * radius), np.array(vehicle.wheelbase))
        assert found == (radius < tightest)


def test_scenes_record_it_and_a_policy_knows_it(cli, tmp_path):
    (van := tmp_path / "van.yaml").write_text(
        "vehicle: {length: 6, width: 2.05, wheelbase: 3.7, rear_overhang: 1.3}"
    )
    cli("generate", data := tmp_path / "d", "--episodes=2", "--workers=1", "--vehicle", van)
    assert dp.open_dataset(data).samples("all")[0].scene.vehicle == VAN
    planner = dp.fit(
        "blind", data, tmp_path / "run", {"trainer.max_steps": 1, "data.val_split": None}
    )
    note = "Trained for a vehicle of 6 x 2.05 m with a wheelbase of 3.7 m, but given one of 4.08 x"
    assert note in repr(dp.drive(planner, episodes=1, workers=1))
    assert "Trained for a" not in repr(dp.drive(planner, episodes=1, workers=1, vehicle=van))
    assert "but given one of 6 x" in repr(dp.evaluate("act-tiny", data))
    assert "2 drives added" in cli("generate", data, "--episodes=2", "--workers=1")


def laps(folder, vehicle):
    """Twice round an oval, of 120 m for a car."""
    times = np.arange(81) / 2
    x, y = vehicle.scale * 24 * np.sin(0.3 * times), -vehicle.scale * 14 * np.cos(0.3 * times)
    poses = np.column_stack([x, y, np.arctan2(14 * np.sin(0.3 * times), 24 * np.cos(0.3 * times))])
    mark_as_dataset(folder)
    route = find_route(poses, None, vehicle)
    write_scene(folder / "a.h5", logged_scene(times, poses, vehicle=vehicle, route=route), {})
    return folder


def test_a_model_car_is_judged_as_the_same_drive_at_full_size(tmp_path):
    full, model = laps(tmp_path / "full", DEFAULT_VEHICLE), laps(tmp_path / "model", MODEL)
    planners = "log", "expert", "constant-velocity", "stand-still"
    large, small = (dp.drive(*planners, data=x, workers=1).to_frame() for x in (full, model))
    assert small["outcome"].tolist() == ["completed", "completed", "off-route", "timeout"]
    assert small["steps"].tolist() == large["steps"].tolist()
    assert_allclose(10 * small["tracking_error"][:2], large["tracking_error"][:2], rtol=0.1)

    large, small = (dp.evaluate("constant-velocity", x).to_frame() for x in (full, model))
    assert small["manoeuvre"].tolist() == large["manoeuvre"].tolist()
    for figure, factor in (("sideways_error", 10), ("path_error", 10), ("heading_error", 1)):
        assert_allclose(factor * small[figure], large[figure], atol=0.05)


def test_a_policy_for_a_model_car_sees_its_world_at_full_size(tmp_path):
    def shrunk(rig):
        mounts = rig.ego_from_camera.copy()
        mounts[:, :3, 3] /= 10
        return replace(rig, ego_from_camera=mounts)

    large, policy = TorchPlanner(load_trained("diffusion-tiny")), load_trained("diffusion-tiny")
    policy.trained_on = replace(policy.trained_on, scale=0.1)
    save_policy(policy, tmp_path / "p.safetensors")
    small = TorchPlanner(load_policy(tmp_path / "p.safetensors"))
    for seen in observations(large.needs, 3):
        past = tuple(PastFrame(shrunk(frame.rig), frame.images) for frame in seen.past)
        little = replace(seen, speed=seen.speed / 10, rig=shrunk(seen.rig), past=past)
        little = replace(little, acceleration=seen.acceleration / 10)
        assert_allclose(small.plan(little).poses * (10, 10, 1), large.plan(seen).poses, atol=0.01)


def test_a_model_cars_log_trains_a_policy_at_its_scale(tmp_path):
    settings = {
        "trainer.max_steps": 5,
        "data.train_split": "all",
        "data.val_split": None,
        "data.batch_size": 8,
    }
    large, small = (
        dp.fit("blind", laps(tmp_path / name, vehicle), tmp_path / f"{name}-run", settings).policy
        for name, vehicle in (("full", DEFAULT_VEHICLE), ("model", MODEL))
    )
    assert (large.scale, small.scale) == (1, pytest.approx(0.1))
    torch.testing.assert_close(small.codec.state_dict(), large.codec.state_dict())


def test_a_model_cars_world_is_not_mixed_up_with_a_full_size_one(generated, tmp_path):
    model, settings = laps(tmp_path / "model", MODEL), {"data.train_split": "all"}
    with pytest.raises(dp.InputError, match=r"scales from 0\.1 to 1"):
        dp.fit("blind", [model, generated], tmp_path / "a", settings)
    with pytest.raises(dp.InputError, match="is for a model car"):
        dp.fit("blind", model, tmp_path / "b", settings | {"closed_loop.episodes": 1})
    with pytest.raises(dp.InputError, match="of about that scale"):
        dp.drive("log", data=model, vehicle=VAN, workers=1)
