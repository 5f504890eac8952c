"""DAgger within `fit`."""

import json
import signal
from collections import Counter

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

from drivepolicy import load_planner
from drivepolicy.base.threads import torch_threads
from drivepolicy.data.store import read_scene
from drivepolicy.models.file import load_policy
from drivepolicy.sim.suite import HARD, mixture
from drivepolicy.training.module import PolicyModule
from drivepolicy.training.replay import Replay, priorities
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

from networks import logged

SHORT = "--config=quick_act", "--data.val_split=null", "--data.batch_size=16"
SHORT += "--dagger.episodes=2", "--dagger.every=2", "--dagger.scenarios=[curves]"


def straight(speed, offset=0.0):
    return np.outer(WAYPOINT_TIMES, [speed, 0, 0]) + np.array([0, offset, 0])


def test_keyframes_count_by_how_far_the_plan_strays_and_more_before_a_failure():
    plans = [Trajectory(WAYPOINT_TIMES, x) for x in (straight(9), straight(9, 0.6), straight(0))]
    plans += [Trajectory(WAYPOINT_TIMES, straight(9.5))] * 5
    labels = np.array([straight(9)] * 9)  # the drive ends on a keyframe
    assert_allclose(priorities(plans, labels, False), [0.25, 2, 4, 1, 1, 1, 1, 1, 0.25])
    assert_allclose(priorities(plans, labels, True), [0.25, 2, 4, 3, 3, 3, 3, 3, 0.75])


def test_a_mixture_gives_each_name_its_share_and_each_of_a_suites_families_a_turn():
    cases = mixture(["hard", "town", "town"], range(33), "practice")
    assert Counter(case.name for case in cases) == dict.fromkeys(HARD, 1) | {"town": 22}
    assert len({case.seed for case in cases}) == 33


def test_the_replay_draws_from_the_latest_rounds_by_priority(generated, tmp_path):
    replay, files = Replay(tmp_path, kept=2), sorted(generated.glob("*.h5"))[:3]
    for number, (file, priority) in enumerate(zip(files, (100.0, 1.0, 3.0), strict=True)):
        replay.folder_of(number).mkdir()
        (replay.folder_of(number) / file.name).symlink_to(file)
        replay.complete(number, {file.name: [priority] * 10})
    rng = np.random.default_rng(0)
    for focus, share in ((0, 0.5), (1, 0.75), (2, 0.9)):
        drawn = Counter(
            x.header.path.name for _ in range(100) for x in replay.draw(2, 99, focus, rng)
        )
        assert drawn.total() == 2000  # no more at a time than it holds
        assert files[0].name not in drawn
        assert drawn[files[2].name] / 2000 == pytest.approx(share, abs=0.03)


@pytest.fixture
def train(cli, generated, tmp_path, monkeypatch):
    """Gives the samples of each of the first process's batches, and can stop after one."""
    step = PolicyModule.training_step

    def run(name, *options, stop_after=None):
        batches = []

        def watched(self, batch, index):
            batches.append(list(batch.sample_ids))
            if len(batches) == stop_after:
                signal.raise_signal(signal.SIGINT)
            return step(self, batch, index)

        monkeypatch.setattr(PolicyModule, "training_step", watched)
        folders = f"--trainer.default_root_dir={tmp_path / name}", f"--data.path={generated}"
        resume = f"--ckpt_path={tmp_path / name / 'last.ckpt'}"
        cli("fit", *SHORT, *folders, resume, *options, status=130 if stop_after else 0)
        return batches

    return run


@pytest.mark.parametrize("cores", [1, 2])
def test_a_run_that_stops_within_and_between_rounds_ends_as_if_it_had_not(cores, train, tmp_path):
    with torch_threads(cores):
        whole = train("whole", "--trainer.max_steps=5")
        parts = [train("parts", "--trainer.max_steps=5", stop_after=n) for n in (2, 1, None)]
    assert [len(part) for part in parts] == [2, 1, 2]
    assert [batch for part in parts for batch in part] == whole
    policies = (load_policy(tmp_path / x / "policy.safetensors") for x in ("whole", "parts"))
    assert_close(*(policy.state_dict() for policy in policies), atol=0, rtol=0)


def test_it_trains_on_its_own_drives_with_the_experts_labels(train, tmp_path):
    batches = train("run", "--trainer.max_steps=4", "--dagger.share=0.25", "--dagger.kept_rounds=1")
    for number, ids in enumerate((batches[0] + batches[1], batches[2] + batches[3])):
        folder = tmp_path / f"run/dagger/{number:05d}"
        scenes = [
            read_scene(folder / x) for x in json.loads((folder / "priorities.json").read_text())
        ]
        own = {sample for scene in scenes for sample in scene.keyframes.sample_ids}
        assert [scene.name for scene in scenes] == [f"curves-{2 * number + i}" for i in (0, 1)]
        assert all(scene.dagger_labels is not None for scene in scenes)
        assert sum(sample in own for sample in ids) == 8
    assert logged(tmp_path / "run", "dagger/completed") == [0, 0]


def test_one_command_needs_no_dataset(cli, tmp_path):
    options = "--config=quick_act", "--config=practice", *SHORT[1:], "--dagger.demonstrations=1"
    options += "--data.train_split=all", "--trainer.max_steps=1"
    cli("fit", *options, f"--trainer.default_root_dir={tmp_path}")
    assert len(list(tmp_path.glob("demonstrations/*.h5"))) == 1
    trained_on = load_planner(tmp_path / "policy.safetensors").trained_on
    assert trained_on.kinds == ("rendered", "textured")
    assert torch.load(tmp_path / "last.ckpt")["global_step"] == 1


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--dagger.share=0", "--dagger.share must be above 0"),
        ("--dagger.scenarios=[basic, twon]", "'twon' is unknown"),
        ("--dagger.latency=9", "a latency of 9 s"),
    ],
)
def test_bad_settings_are_named(option, message, fit):
    assert message in fit(*SHORT, option, status=2)


def test_without_dagger_it_asks_for_a_dataset(cli, tmp_path):
    output = cli("fit", f"--trainer.default_root_dir={tmp_path}", status=2)
    assert "name a dataset to train on with --data.path" in output
