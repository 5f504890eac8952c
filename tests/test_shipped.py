import json
from pathlib import Path

import numpy as np
import pytest

from drivepolicy import load_planner, load_segmenter
from drivepolicy.control.execution import Execution
from drivepolicy.planners.loading import PHOTO, SHIPPED, TINY
from drivepolicy.sim.suite import SCENARIOS
from drivepolicy.sim.traffic.actors import Prop
from tools import train_shipped

from builders import CAR, run_episode, scenario


@pytest.mark.parametrize("name", TINY)
def test_it_is_small_and_has_seen_only_generated_drives(name):
    assert SHIPPED[name].stat().st_size <= 10e6
    planner = load_planner(name)
    assert planner.trained_on.kinds == ("rendered", "textured")
    assert planner.needs.command == "route"
    assert all(scene.startswith(tuple(SCENARIOS)) for scene in planner.trained_on.scenes)


@pytest.mark.parametrize("name", TINY)
def test_it_drives_by_what_it_sees(name, cli, tmp_path):
    rates = []
    # At 95%, 40 of 45 are reached 97 times in 100; after a fall to 70%, three times in 1,000.
    for images, episodes in (("rendered", 45), ("blank", 9)):
        options = (
            "--pool=dev",
            f"--episodes={episodes}",
            "--workers=1",
            "--json",
            tmp_path / "r.json",
        )
        cli("drive", name, f"--images={images}", *options)
        rates.append(json.loads((tmp_path / "r.json").read_text())["success_rate"])
    assert rates[0] >= 40 / 45
    assert rates[1] < 0.3


def test_the_recipe_goes_on_with_the_policy_that_is_not_finished(tmp_path, monkeypatch):
    ran, codes = [], iter([0, 0, 0, 1, 0, 0, 0])

    def run(command, **_):
        ran.append(command[3:])
        return train_shipped.subprocess.CompletedProcess(command, next(codes))

    monkeypatch.setattr(train_shipped.subprocess, "run", run)
    for name in train_shipped.stages(tmp_path):
        (tmp_path / name).mkdir()
        (tmp_path / name / "policy.safetensors").touch()
    with pytest.raises(SystemExit, match=r"diffusion-tiny failed.*run this again"):
        train_shipped.train(tmp_path)
    train_shipped.train(tmp_path)
    fits = [command for command in ran if command[0] == "fit"]
    assert len(fits) == 4
    assert fits[2] == fits[3]
    assert f"--ckpt_path={tmp_path}/diffusion-tiny/last.ckpt" in fits[3]
    assert f"--model.start_from={tmp_path}/act-tiny.safetensors" in fits[3]
    exported = {Path(command[-1]).name for command in ran if command[0] == "export"}
    assert exported == {"act-tiny.onnx", "diffusion-tiny.onnx"}


@pytest.mark.parametrize("name", PHOTO)
def test_a_photo_policy_has_seen_only_generated_drives_and_has_the_segmenter(name):
    planner = load_planner(name)
    assert {*planner.trained_on.kinds} == {"classes", "textured"}
    assert all(scene.startswith(tuple(SCENARIOS)) for scene in planner.trained_on.scenes)
    own = planner.policy.encoder.segmenter.state_dict()
    assert all(own[key].equal(value) for key, value in load_segmenter().state_dict().items())


@pytest.mark.parametrize("name", PHOTO)
def test_a_photo_policy_avoids_a_car_that_its_segmenter_sees(name):
    setting = scenario(props=[Prop(CAR, np.array([45.0, 0.0, 0.0]))], time_limit=6.0)
    drive = run_episode(setting, load_planner(name), 0, "textured", Execution()).simulation
    assert drive.outcome == "timeout"  # rolling on would have hit it after 4 s
    assert drive.state.pose[0] > 25
