"""Planners whose dependence is known, because it is written out."""

import json

import numpy as np
import pytest

import drivepolicy as dp
from drivepolicy import Command, Needs, Trajectory
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.targets import logged_future
from drivepolicy.evaluation.audit import audit
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.render.sources import PHOTOS, RENDERED
from drivepolicy.world.trajectory import WAYPOINT_TIMES

from networks import small_policy

NEEDS = Needs(("CAM_FRONT", "CAM_BACK"), (16, 32), frames=2)


class Recognises:
    """Has learnt by heart what follows each front image, and else stands still."""

    needs = NEEDS

    def __init__(self, samples):
        self.futures = {
            s.observe(NEEDS, "rendered").images[0].tobytes(): logged_future(
                s.scene.ego, s.scene.keyframe_times[s.keyframe], WAYPOINT_TIMES
            )[0]
            for s in samples
        }

    def reset(self, seed): ...

    def plan(self, observation):
        poses = self.futures.get(observation.images[0].tobytes(), np.zeros((8, 3)))
        return Trajectory(WAYPOINT_TIMES, poses)


class Twitches:
    """Cruises, a little to one side if the past image behind is blank or if told to go left."""

    needs = NEEDS

    def reset(self, seed): ...

    def plan(self, observation):
        blank = any(np.ptp(frame.images[1]) == 0 for frame in observation.past)
        aside = 0.03 * (blank + (observation.command == Command.LEFT))
        return Trajectory(WAYPOINT_TIMES, np.outer(WAYPOINT_TIMES, [observation.speed, aside, 0]))


def verdicts(planner, dataset):
    samples = dataset.samples("val")
    found = audit(planner, "it", samples, dataset.samples("all"), RENDERED, PROTOCOLS["vad"])
    return {trial.change: trial.verdict for trial in found.trials}, found.statement


def test_a_planner_that_lives_on_one_camera(generated):
    dataset = open_dataset(generated)
    found, statement = verdicts(Recognises(dataset.samples("val")), dataset)
    needed = [change for change, verdict in found.items() if verdict != "ignores"]
    assert needed == ["images blank", "images from another scene", "CAM_FRONT blank"]
    assert statement == (
        "it: Its L2 depends on its images, what its images show and CAM_FRONT. It ignores "
        "CAM_BACK, its speed, its recent motion and the command."
    )


def test_a_planner_that_lives_on_its_speed(generated):
    found, statement = verdicts(Twitches(), open_dataset(generated))
    assert found["speed x 0.5"] == found["speed x 1.5"] == "depends on"
    assert found["CAM_BACK blank"] == found["always told left"] == "reacts to"
    assert found["CAM_FRONT blank"] == found["images from another scene"] == "ignores"
    assert statement.endswith("So this L2 is no evidence that it can see.")


def test_a_planner_that_looks_only_when_fast_is_audited_where_it_can_be(nuscenes):
    class Sometimes(Twitches):
        def plan(self, observation):
            if observation.speed > 3:
                observation.images  # noqa: B018
            return Trajectory(WAYPOINT_TIMES, np.zeros((8, 3)))

    samples = open_dataset(nuscenes).samples("val")
    found = audit(Sometimes(), "it", samples, samples, PHOTOS, PROTOCOLS["vad"])
    slow = [s for s in samples if s.keyframes_left >= 6 and (s.speed <= 2 or s.has_photos())]
    assert (found.samples, found.expected_samples) == (len(slow), 69)


def test_the_command_borrows_photos_from_another_split(cli, nuscenes, trained, tmp_path):
    file = tmp_path / "audit.json"
    output = cli("audit", trained / "policy.safetensors", "--data", nuscenes, "--json", file)
    assert "Audit under vad: 3 of 69 samples, partial" in output
    changes = [trial["change"] for trial in json.loads(file.read_text())["trials"]]
    assert changes[1:3] == ["images from another scene", "CAM_FRONT_LEFT blank"]
    assert "It has no cameras." in cli("audit", "constant-turn", "--data", nuscenes)


def test_a_planner_is_not_told_what_it_declined(generated):
    planner = Twitches()
    planner.needs = Needs(NEEDS.cameras, NEEDS.image_size, command="none")
    assert verdicts(planner, open_dataset(generated))[0]["always told left"] == "ignores"


@pytest.mark.parametrize("frames", [1, 2])
def test_an_image_passes_the_backbone_once_for_all_changes(generated, frames):
    donors = open_dataset(generated).samples("all")
    planner, images = TorchPlanner(small_policy("act", frames=frames)), []
    planner.policy.encoder.backbone.register_forward_hook(lambda _, x, y: images.append(len(y)))
    found = audit(planner, "it", donors[1:4], donors, RENDERED, PROTOCOLS["vad"])
    own, lent, blank = 6 * (2 + frames), 6 * 3 * frames, 6
    assert len(found.trials) == 14
    assert own < sum(images) <= own + lent + blank


def test_workers_give_the_audit_of_one_process(generated):
    data = open_dataset(generated)
    data = data.only([header.name for header in data.headers[:2]])
    planner = Recognises(data.samples("all"))
    alone, shared = (dp.audit(planner, data, split="all", workers=n).to_dict() for n in (1, 2))
    assert alone == shared
    assert "depends on its images" in str(shared)
