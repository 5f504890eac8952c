"""Further inputs: the route ahead, and one from outside the package."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import drivepolicy as dp
from drivepolicy.data.augmentation.mirror import mirror_observation
from drivepolicy.world.extras import read_extras
from drivepolicy.world.route import route_through

from builders import state

SHORT = {"trainer.max_steps": 2, "data.batch_size": 4, "data.val_split": None}
CLOCK = """
import drivepolicy as dp
CLOCK = dp.ExtraInput((1,), read=lambda state: [state.time], mirror=lambda time: time)
WRONG = dp.ExtraInput((2,), read=lambda state: [state.time], mirror=lambda time: time)
"""


def route_seen(points, **ego):
    now = replace(state(**ego), route=route_through(np.array(points, float)), station=0.0)
    return read_extras(["route"], now)["route"]


def test_the_route_is_five_points_in_the_ego_frame():
    corner = [(0, 0), (30, 0), (30, 100)]
    assert_allclose(route_seen(corner), [(10, 0), (20, 0), (30, 0), (30, 10), (30, 20)])
    assert_allclose(route_seen(corner, yaw=np.pi / 2)[-1], (20, -30), atol=1e-5)


def test_a_swerve_does_not_show_in_the_route():
    swerve = [(0, 0), (15, 0), (25, 3.5), (35, 3.5), (45, 0), (200, 0)]
    assert_allclose(route_seen(swerve)[:, 1], 0)


def test_a_mirror_flips_the_route(generated):
    seen = (
        dp.open_dataset(generated)
        .samples("val")[9]
        .observe(dp.Needs((), extras=["route"]), "blank")
    )
    assert seen.extras["route"][:, 1].any()
    assert_allclose(mirror_observation(seen).extras["route"], seen.extras["route"] * (1, -1))


def test_an_input_of_ones_own_is_trained_stored_exported_and_disclosed(
    generated, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_clock.py").write_text(CLOCK)
    planner = dp.fit(
        "blind", generated, "run", {**SHORT, "model.extras": ["route", "own_clock:CLOCK"]}
    )
    dp.export(planner, "p.onnx")
    seen = dp.open_dataset(generated).samples("val")[9].observe(planner.needs, "rendered")
    assert seen.extras["own_clock:CLOCK"] == 4.5
    for file in ("run/policy.safetensors", "p.onnx"):
        with pytest.raises(dp.InputError, match=r"allowed_modules=\['own_clock'\]"):
            dp.load_planner(file)
        loaded = dp.load_planner(file, ["own_clock"])
        assert_allclose(loaded.plan(seen).poses, planner.plan(seen).poses, atol=1e-4)
        for name, value in seen.extras.items():
            changed = replace(seen, extras=seen.extras | {name: value + 20})
            assert np.abs(loaded.plan(changed).poses - planner.plan(seen).poses).max() > 1e-3
    notes = dp.drive(planner, episodes=1, workers=1).to_dict()["notes"]
    assert "Given the extra input route." in notes
    assert any("CLOCK, which can read anything" in note for note in notes)
    with pytest.raises(dp.InputError, match=r"own_clock:WRONG is \[0.0\]; .* shape \[2\]"):
        read_extras(["own_clock:WRONG"], state())
