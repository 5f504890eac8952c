"""Without a map, the command knows no more than a navigation system would."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivepolicy import Command
from drivepolicy.data.routes import find_route
from drivepolicy.geometry.polyline import integrate_curvature

from builders import logged_scene
from logs import START, as_text, circle, scenes, write_log

# Straight for 150 m, a quarter turn to the left with a radius of 10 m, and straight again.
STREET = integrate_curvature(np.zeros(3), np.repeat([0, 0.1, 0], [1500, 157, 1500]), 0.1)


def poses_along(stations, offsets=0.0):
    points = STREET.point_at(stations, offsets)
    steps = np.gradient(points, axis=0)
    return np.column_stack([points, np.arctan2(steps[:, 1], steps[:, 0])])


def commands_along(poses):
    scene = logged_scene(np.arange(len(poses)), poses, route=find_route(poses, None))
    return np.array([scene.state(k).command for k in range(len(poses))])


def test_a_corner_is_announced_well_before_it_and_until_it_is_taken():
    stations = np.arange(300.0)
    told = commands_along(poses_along(stations))
    assert set(told) == {Command.LEFT, Command.STRAIGHT}
    first, last = stations[told == Command.LEFT][[0, -1]]
    assert 110 < first < 125
    assert 160 < last < 175


@given(
    st.floats(20, 70), st.floats(-3.5, 3.5), st.floats(6, 20), st.booleans(), st.integers(75, 110)
)
def test_no_swerve_lane_change_or_end_of_the_log_is_a_turn(start, aside, length, returns, end):
    stations = np.arange(float(end))
    knots = start + length * np.array([0, 1, 1.5, 2.5])
    offsets = np.interp(stations, knots, [0, aside, aside, aside * (not returns)])
    assert set(commands_along(poses_along(stations, offsets))) == {Command.STRAIGHT}


def test_where_a_log_is_cut_into_scenes_changes_no_command(convert, tmp_path):
    """The last fifth is held out, and that begins 20 m before the corner."""
    times = np.arange(0, 40.1, 0.1)
    stations = np.interp(times, [0, 32, 40], [0, 130, 220])
    convert(
        write_log(tmp_path / "log", np.column_stack([START + times, poses_along(stations)]), [0.0])
    )
    before = max(scenes(tmp_path), key=lambda scene: len(scene.keyframe_times))
    assert before.split == "train"
    assert before.state(len(before.keyframe_times) - 1).command == Command.LEFT


@pytest.mark.parametrize("words", [("Straight", "right", ""), ("1", "2", "1")])
def test_a_command_column_is_taken_as_it_is(words, log, convert, tmp_path):
    header, *rows = as_text(circle(np.arange(161) / 20)).splitlines()
    lines = [f"{header},command", *(f"{row},{words[i // 60]}" for i, row in enumerate(rows))]
    (log / "poses.csv").write_text("\n".join(lines))
    convert(log)
    [scene] = scenes(tmp_path)
    told = [scene.state(k).command for k in range(16)]
    assert told == [Command.STRAIGHT] * 6 + [Command.RIGHT] * 6 + [Command.STRAIGHT] * 4
    (log / "poses.csv").write_text("\n".join([*lines, "1700000009,1,2,3,u-turn"]))
    assert "line 163: command is 'u-turn'; give left" in convert(log, status=2)


def test_results_on_a_log_without_a_map_have_no_leaky_command(log, cli, tmp_path):
    cli("convert", "folder", log, tmp_path / "d")
    result = tmp_path / "r.json"
    (tmp_path / "told.py").write_text(TOLD)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        output = cli("eval", "told:Told", "--data", tmp_path / "d", "--split=all", "--json", result)
    assert json.loads(result.read_text())["leaky_command"] is False
    assert "leaks" not in output


@pytest.mark.parametrize("ending", ["goes on", "stops", "ends"])
def test_pulling_over_is_no_turn_however_the_log_goes_on(ending, cli, tmp_path):
    """After 60 m the car moves 3.5 m to the right within 6 m. It stops, or the log ends, midway."""
    times = np.arange(161 if ending != "ends" else 128) / 10
    x = 5 * times
    if ending == "stops":
        braking = (times - 11.7).clip(0, 2)
        x = 5 * times.clip(max=11.7) + 5 * braking - 1.25 * braking**2
    phase = np.pi * ((x - 60) / 6).clip(0, 1)
    y, yaws = 1.75 * (np.cos(phase) - 1), np.arctan(-1.75 * np.pi / 6 * np.sin(phase))
    log = write_log(tmp_path / "log", np.column_stack([START + times, x, y, yaws]), [0.0])
    cli("convert", "folder", log, tmp_path / "d")
    told = {x.state(k).command for x in scenes(tmp_path) for k in range(len(x.keyframe_times))}
    assert told == {Command.STRAIGHT}


TOLD = """
from drivepolicy import Needs
from drivepolicy.planners.baselines import ConstantVelocity

class Told(ConstantVelocity):
    needs = Needs(cameras=(), command="route")
"""
