"""Episodes in batches, and through Gymnasium."""

import gymnasium
import numpy as np
import pytest
import torch

import drivepolicy as dp
from drivepolicy.control.execution import Execution
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.planners.restricted import Restriction
from drivepolicy.render.sources import RENDERED
from drivepolicy.sim.rollout import into_batches, roll_out
from drivepolicy.sim.suite import suite

from builders import scenario
from networks import small_policy

ENV = "drivepolicy.sim.environment:Driving-v0"


@pytest.fixture
def planner():
    policy = small_policy("diffusion", head_settings={"plans": 3, "sampling_steps": 2}, frames=2)
    policy.codec.middle[:, 0] = 4 * torch.arange(1, 9)
    return TorchPlanner(policy)


def test_episodes_in_a_batch_are_those_driven_alone(planner):
    starts = [(case.scenario(), case.seed) for case in suite(3, 0, "dev")]
    sizes = []
    planner.policy.head.memory_norm.register_forward_hook(lambda _, x, y: sizes.append(len(y)))
    together = roll_out(planner, starts, RENDERED, Execution())
    assert sizes[0] == 3
    for start, episode in zip(starts, together, strict=True):
        [alone] = roll_out(planner, [start], RENDERED, Execution())
        assert len(episode.plans) == len(alone.plans)
        assert episode.simulation.state.pose == pytest.approx(alone.simulation.state.pose, abs=0.01)


def test_a_fault_in_a_batch_fails_its_own_episode_alone(planner):
    def spoil_if_fast(_, inputs, tokens):
        return tokens.where(inputs[0].speed[:, None, None] < 20, torch.nan)

    planner.policy.encoder.state.register_forward_hook(spoil_if_fast)
    starts = [(scenario(speed=speed, time_limit=1.0), 0) for speed in (5.0, 25.0, 6.0)]
    outcomes = [x.simulation.outcome for x in roll_out(planner, starts, RENDERED, Execution())]
    assert outcomes == ["timeout", "planner-error", "timeout"]


def test_batches_are_even(planner):
    assert [len(batch) for batch in into_batches(range(18), planner)] == [9, 9]
    assert into_batches([], planner) == []


def test_a_shipped_policy_acts_in_the_environment_as_it_drives():
    planner = dp.load_planner("act-tiny")
    env = gymnasium.make(ENV, needs=planner.needs, pool="dev")
    arrays, info = env.reset(seed=4)
    planner.reset(4)
    while "outcome" not in info:
        assert arrays in env.observation_space
        arrays, *_, info = env.step(planner.plan(env.unwrapped.observation).poses)
    assert (arrays["past_images"][0] == env.unwrapped.observation.past[0].images).all()
    assert 0 < info["score"] == dp.drive(planner, episodes=1, seed=4, pool="dev", workers=1).score


def test_the_environment_drives_a_datasets_scenes(generated):
    env = gymnasium.make(ENV, data=generated, split="val", cameras=())
    _, info = env.reset(seed=0)
    assert info["scenario"] == "curves-000000"
    log, total = dp.load_planner("log"), 0.0
    while "outcome" not in info:
        plan = log.plan_from_state(env.unwrapped.simulation.state)
        _, reward, *_, info = env.step(plan.at(0.5 * np.arange(1, 9)))
        total += reward
    assert (info["outcome"], total) == ("completed", pytest.approx(1.0, abs=0.01))


def test_no_batch_goes_round_a_plan_method_of_ones_own(planner):
    class Wrapper:
        def __getattr__(self, name):
            return getattr(planner, name)

    class Subclass(TorchPlanner):
        def plan(self, observation): ...

    blind = Restriction(no_command=True).apply
    others = Wrapper(), Subclass(planner.policy), blind(Wrapper()), blind(planner)
    assert [len(into_batches(range(4), each)) for each in others] == [4, 4, 4, 1]
