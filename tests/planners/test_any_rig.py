"""A calibrated policy runs on whatever cameras it is given."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from drivepolicy import Command, Needs, load_planner
from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import are_alike, surround_rig
from drivepolicy.planners.loading import SHIPPED
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.planners.restricted import Restriction
from drivepolicy.world.camera_choice import choose_cameras
from drivepolicy.world.observation import PastFrame

from networks import observations, small_policy


def through(seen, rows):
    """The observation of a rig that has these of the cameras, under other names."""

    def rig_of(rig):
        chosen = rig.select([rig.names[row] for row in rows])
        return replace(chosen, names=tuple(f"camera {i}" for i in range(len(rows))))

    past = tuple(PastFrame(rig_of(x.rig), x.images[rows]) for x in seen.past)
    return replace(seen, rig=rig_of(seen.rig), pixels=seen.images[rows], past=past)


def plans(planner, seen, rows):
    planner.reset(0)
    return np.array([planner.plan(through(each, rows)).poses for each in seen])


@pytest.mark.parametrize("encoder", ["bev", "pixels"])
def test_names_order_and_a_camera_twice_change_nothing(encoder):
    planner = TorchPlanner(small_policy("regression", encoder, frames=2))
    seen = observations(planner.needs, 3)
    wanted = plans(planner, seen, [0, 1, 2, 3, 4, 5])
    assert_allclose(plans(planner, seen, [5, 1, 0, 3, 2, 4, 1]), wanted, atol=1e-4)
    assert np.abs(plans(planner, seen, [4]) - wanted).max() > 1e-4


@pytest.mark.parametrize("rows", [[1], [2, 1, 0], [0, 1, 2, 3, 4, 5, 1]])
def test_a_shipped_policy_plans_as_its_file_does_on_any_number_of_cameras(rows):
    shipped, file = load_planner("act-tiny"), load_planner(SHIPPED["act-tiny"])
    seen = observations(shipped.needs, 3)
    assert_allclose(plans(shipped, seen, rows), plans(file, seen, rows), atol=2e-3)


def test_an_export_says_how_many_cameras_it_takes():
    planner = load_planner(SHIPPED["act-tiny"].with_suffix(".onnx"))
    with pytest.raises(InputError, match="up to 6 cameras, not 7"):
        plans(planner, observations(planner.needs, 1), [0] * 7)


def test_an_encoder_without_calibration_keeps_to_its_own_cameras():
    planner = TorchPlanner(small_policy("regression", "cameras"))
    with pytest.raises(InputError, match="takes uint8"):
        plans(planner, observations(planner.needs, 1), [1])
    with pytest.raises(InputError, match="leave out `cameras`"):
        Restriction(("CAM_FRONT",)).apply(planner)


def test_own_cameras_come_first_and_else_all_that_there_are():
    needs = Needs(("a", "b"), any_rig=True)
    assert choose_cameras(needs, ("c", "b", "a")) == ("a", "b")
    assert choose_cameras(needs, ("c", "b")) == ("c", "b")
    assert choose_cameras(
        Restriction(("b",)).apply(SimpleNamespace(needs=needs)).needs, ("c",)
    ) == ("b",)


def test_rigs_are_alike_by_what_they_see():
    rig = surround_rig()
    assert are_alike(
        rig.layout(), rig.select(rig.names[::-1]).remounted(np.random.default_rng(0)).layout()
    )
    assert not are_alike(
        rig.select(["CAM_FRONT"]).layout(), rig.select(["CAM_FRONT_LEFT"]).layout()
    )
    assert not are_alike(rig.layout(), rig.select(rig.names[:5]).layout())


SPY = """
import numpy as np
from drivepolicy import Trajectory

class Spy:
    seen = set()
    def reset(self, seed): ...
    def plan(self, observation):
        self.seen.add((observation.rig.names, observation.command))
        return Trajectory([4.0], [[4 * observation.speed, 0, 0]])
"""


@pytest.mark.parametrize("command", ["eval", "drive"])
def test_a_planner_gets_only_the_cameras_and_the_command_that_are_asked_for(
    command, cli, generated, tmp_path, monkeypatch
):
    (tmp_path / f"spy_{command}.py").write_text(SPY)
    monkeypatch.syspath_prepend(tmp_path)
    options = "--data", generated, "--split=all", "--cameras", "CAM_BACK", "CAM_FRONT"
    options += ("--workers=1",) * (command == "drive")
    cli(command, f"spy_{command}:Spy", *options, "--command=none")
    seen = __import__(f"spy_{command}").Spy.seen
    assert seen == {(("CAM_BACK", "CAM_FRONT"), Command.STRAIGHT)}
    cli(command, f"spy_{command}:Spy", *options)
    assert len(seen) > 1
    assert "needs the cameras roof" in cli(
        command, "act-tiny", *options, "--cameras=roof", status=2
    )


def test_results_say_when_the_cameras_are_not_those_of_training(cli, tmp_path):
    def notes(*options):
        cli(
            "drive",
            "act-tiny",
            "--episodes=1",
            "--pool=dev",
            "--json",
            tmp_path / "r.json",
            *options,
        )
        return json.loads((tmp_path / "r.json").read_text())["notes"]

    assert notes() == []
    assert notes("--cameras=CAM_FRONT") == [
        "Given cameras that are not those of its training: CAM_FRONT."
    ]
