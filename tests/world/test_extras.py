"""Further inputs: the route ahead, and one from outside the package."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import drivepolicy as dp
from drivepolicy.data.augmentation.mirror import mirror_observation
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import BLANK, CameraFrame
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
    # The 25 m chords around the corner have the slopes 0.43 and 2.33. The first is no turn.
    assert_allclose(
        route_seen(corner), [(10, 0), (20, 0), (30, 0), (33.9, 9.2), (33.9, 19.2)], atol=0.1
    )
    assert_allclose(route_seen(corner, yaw=np.pi / 2)[0], (0, -10), atol=1e-5)


@given(st.floats(0, 60), st.floats(-4, 4), st.booleans())
def test_no_swerve_or_lane_change_shows_in_the_route(start, aside, returns):
    back = 0 if returns else aside
    points = [
        (-1, 0),
        (start, 0),
        (start + 8, aside),
        (start + 20, aside),
        (start + 28, back),
        (200, back),
    ]
    assert_allclose(route_seen(points), [(x, 0) for x in range(10, 51, 10)])


def test_a_mirror_flips_the_route():
    turning = replace(
        state(), route=route_through(np.array([(0, 0), (30, 0), (30, 100.0)])), station=0.0
    )
    seen = observe([CameraFrame(turning, surround_rig().fitted((8, 8)))], BLANK, ["route"])
    assert_allclose(mirror_observation(seen).extras["route"][-1], (33.9, -19.2), atol=0.1)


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
    with monkeypatch.context() as without_the_module:
        without_the_module.setitem(sys.modules, "own_clock", None)
        pilot = dp.Pilot("p.onnx", seen.rig, allowed_modules=["own_clock"])
        pilot.step(0.0, {}, (0, 0, 0), seen.speed, seen.command, seen.speed_limit, seen.extras)
        assert pilot.observation.extras["own_clock:CLOCK"] == 4.5
    with pytest.raises(dp.InputError, match="would still tell each turn"):
        dp.drive(planner, command="none")
    notes = dp.drive(planner, episodes=1, workers=1).to_dict()["notes"]
    assert "Given the extra input route." in notes
    assert any("CLOCK, which can read anything" in note for note in notes)
    with pytest.raises(dp.InputError, match=r"own_clock:WRONG is \[0.0\]; .* shape \[2\]"):
        read_extras(["own_clock:WRONG"], state())
