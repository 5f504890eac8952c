from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from drivepolicy.sim.expert.planner import Expert
from drivepolicy.world.trajectory import Trajectory
from tools.lane_follower import LaneFollower
from tools.study import codecs, measures, runs, trials
from tools.study.__main__ import main
from tools.study.fork import forks
from tools.study.questions import QUESTIONS

from builders import state


@pytest.mark.parametrize("rival", [codecs.Velocities, codecs.Metres, codecs.RawYaw])
def test_rival_codecs_are_invertible(rival):
    poses, codec = torch.rand(5, 8, 3) * torch.tensor([40, 9, 3]), rival(8)
    codec.fit(poses, torch.ones(5, 8, dtype=torch.bool))
    assert_close(codec.decode(codec.encode(poses)), poses, atol=1e-4, rtol=0)


def test_at_a_fork_the_expert_takes_either_side_and_all_else_fails():
    expert = Expert()
    for fork in islice(forks("dev"), 3):
        here, plans = fork.simulation.state, []
        for seed in range(2):
            expert.reset(seed)
            plans.append(expert.plan_from_state(here))
        assert sorted(map(fork.way, plans)) == ["left", "right"]
        straight_on, times = LaneFollower().plan_from_state(here), plans[0].times
        assert fork.way(straight_on) == "obstacle"
        assert fork.way(Trajectory(times[:2], straight_on.poses[:2])) == "obstacle"
        mean = (plans[0].poses + plans[1].poses) / 2
        assert fork.way(Trajectory(times, mean)) == "obstacle"
        too_wide = [mean + 3 * (plan.poses - mean) for plan in plans]
        assert "off-road" in [fork.way(Trajectory(times, poses)) for poses in too_wide]


def test_jerk_is_the_third_derivative():
    states = [state(x=0.5 * time**3) for time in np.arange(30) / 10]
    assert measures.jerk(SimpleNamespace(states=states)) == pytest.approx(3)


def test_the_study_runs_in_miniature_and_repeats_nothing(tmp_path, monkeypatch):
    for name, course in runs.COURSES.items():
        monkeypatch.setitem(
            runs.COURSES, name, runs.Course(dict.fromkeys(course.drives, 2), (16, 32), 10, 1)
        )
    for name in ("FORKS", "SAMPLES", "ROUNDS"):
        monkeypatch.setattr(trials, name, 1)
    monkeypatch.setattr(trials, "EPISODES", {"fork": 1, "roads": 1})
    main([str(tmp_path), "--workers=1"])
    tables = (tmp_path / "report/tables.md").read_text()
    assert tables.count("\n| ") == sum(len(question.rows) + 2 for question in QUESTIONS)
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/**/*.*")}
    main([str(tmp_path), "--workers=1"])
    assert stamps == {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/**/*.*")}
    assert (tmp_path / "report/tables.md").read_text() == tables
    monkeypatch.setitem(runs.VARIANTS, "roads/act", {})
    with pytest.raises(SystemExit, match="other settings"):
        main([str(tmp_path)])
