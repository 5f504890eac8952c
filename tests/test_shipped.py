import json

import pytest

from drivepolicy import load_planner
from drivepolicy.planners.loading import SHIPPED
from drivepolicy.sim.suite import SCENARIOS
from tools import train_shipped
from tools.train_shipped import SUITE, Stage


@pytest.mark.parametrize("name", SHIPPED)
def test_it_is_small_and_has_seen_only_generated_drives(name):
    assert SHIPPED[name].stat().st_size <= 6e6
    planner = load_planner(name)
    assert (planner.trained_on.kinds, planner.needs.command) == (("rendered",), "route")
    assert all(scene.startswith(tuple(SCENARIOS)) for scene in planner.trained_on.scenes)


@pytest.mark.parametrize("name", SHIPPED)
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


def test_the_recipe_goes_on_from_the_step_that_failed(tmp_path, monkeypatch):
    stages = (
        Stage("one", "act-tiny", 5, {SUITE: 2}),
        Stage("two", "act-tiny", 5, {"town": 2}, "one"),
    )
    ran, codes = [], iter([0, 0, 0, 1, 0])

    def run(command, **_):
        ran.append(command[3:])
        return train_shipped.subprocess.CompletedProcess(command, next(codes))

    monkeypatch.setattr(train_shipped.subprocess, "run", run)
    with pytest.raises(SystemExit, match="'two: training' failed"):
        train_shipped.train(tmp_path, stages)
    (tmp_path / "two").mkdir()
    (tmp_path / "two/last.ckpt").touch()
    assert len(train_shipped.train(tmp_path, stages)) == 4
    assert [command[0] for command in ran] == ["generate", "fit", "generate", "fit", "fit"]
    assert f"--driver={tmp_path}/one/best.safetensors" in ran[2]
    assert ran[4] == [*ran[3], f"--ckpt_path={tmp_path}/two/last.ckpt"]
