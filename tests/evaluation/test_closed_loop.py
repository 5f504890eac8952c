import asyncio
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.evaluation.closed_loop import drive, replay
from drivepolicy.planners.baselines import LogReplay, StandStill
from drivepolicy.planners.sources import NamedPlanner
from drivepolicy.render.sources import BLANK
from drivepolicy.sim.recorded import replayed
from drivepolicy.sim.suite import suite

from builders import run


@pytest.fixture
def drive_json(cli, tmp_path):
    def call(*arguments):
        cli("drive", *arguments, "--json", tmp_path / "result.json")
        return json.loads((tmp_path / "result.json").read_text())

    return call


@dataclass(frozen=True)
class Counting:
    """The expert, which notes each episode that it begins and is interrupted at one of them."""

    notes: Path
    stop_at: int = -1
    version: str = "one"
    label, is_self_contained = "counting", True

    def fingerprint(self):
        return self.version

    def load(self):
        expert = NamedPlanner("expert").load()
        reset = expert.reset

        def noting(seed):
            if seed == self.stop_at:
                raise KeyboardInterrupt
            with self.notes.open("a") as file:
                file.write(f"{seed}")
            reset(seed)

        expert.reset = noting
        return expert


def test_results_do_not_depend_on_the_number_of_workers(drive_json, trained):
    arguments = trained / "policy.safetensors", "--episodes", 3, "--pool", "dev"
    one, two = (drive_json(*arguments, "--workers", count) for count in (1, 2))
    assert one["episodes"] == two["episodes"]
    assert (one["images"], one["privileged"]) == ("rendered", False)


def test_an_interrupted_run_goes_on_where_it_stopped_but_only_with_the_same_settings(tmp_path):
    cases, notes = suite(4, 0, "dev", "recovery"), tmp_path / "notes"

    def attempt(source, execution=None):
        result = drive(source, cases, BLANK, execution or Execution(), Workers(1), tmp_path)
        return result.as_json()["episodes"]

    with pytest.raises(KeyboardInterrupt):
        attempt(Counting(notes, stop_at=2))
    resumed = attempt(Counting(notes))
    assert notes.read_text() == "0123"
    assert attempt(Counting(notes, version="two")) == resumed
    attempt(Counting(notes), Execution(latency=0.2))
    assert notes.read_text() == "0123" * 3


def test_an_episode_replays_from_its_plans():
    [case], execution = suite(1, 0, "dev", "cut-in"), Execution("ensemble", latency=0.2)
    [episode] = drive(NamedPlanner("expert"), [case], BLANK, execution, Workers(1)).episodes
    again = replay(case, episode, execution)
    assert (again.outcome, again.tracking_error()) == (episode.outcome, episode.tracking_error)


def test_a_cluster_that_loses_a_worker_midway_gives_the_same_results(cli, drive_json, tmp_path):
    async def die_during_the_third_job(dask_worker):
        while dask_worker.state.executed_count < 2 or not dask_worker.state.executing_count:
            await asyncio.sleep(0.01)
        os._exit(1)

    arguments = "expert", "--scenario", "fork", "--episodes", 24, "--pool", "dev"
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        victim = min(client.nthreads())
        client.run(die_during_the_third_job, workers=[victim], wait=False)
        remote = drive_json(*arguments, "--scheduler", cluster.scheduler_address)
        assert victim not in client.nthreads()
        cli("generate", tmp_path / "d", "--episodes", 2, "--scheduler", cluster.scheduler_address)
    assert remote["episodes"] == drive_json(*arguments, "--workers", 1)["episodes"]
    assert len(open_dataset(tmp_path / "d").headers) == 2


def test_planners_are_compared_on_the_same_episodes(drive_json):
    result = drive_json("expert", "stand-still", "--episodes", 3, "--pool", "dev", "--workers", 1)
    expert, still = result["planners"]
    assert [e["scenario"] for e in still["episodes"]] == ["curves", "lead-brakes", "fork"]
    assert (expert["success_rate"], still["success_rate"], expert["privileged"]) == (1, 0, True)
    [difference] = result["differences"]
    assert difference["success_rate"] == -1
    assert difference["score"] == pytest.approx(still["score"] - expert["score"])


@pytest.mark.parametrize("traffic", ["replay", "reactive"])
def test_the_log_drives_every_real_scene(drive_json, nuscenes, traffic):
    result = drive_json("log", "--data", nuscenes, "--traffic", traffic, "--workers", 1)
    assert [episode["outcome"] for episode in result["episodes"]] == ["completed"] * 10
    assert max(episode["tracking_error"] for episode in result["episodes"]) < 0.3
    counts = {name: group["episodes"] for name, group in result["groups"].items()}
    assert counts == {"logs": 7, "logs under 10 m": 2, "logs without a map": 1}


def test_reactive_vehicles_keep_to_the_log_unless_the_ego_is_in_their_way(nuscenes):
    scene = load_scene(open_dataset(nuscenes).scenes("val")[0])
    assert run(replayed(scene, reactive=False), StandStill()).collisions
    assert not run(replayed(scene, reactive=True), StandStill()).collisions
    drifts = []
    for state in run(replayed(scene, reactive=True), LogReplay()).states[::10]:
        logged = scene.boxes_at(state.time)
        assert sorted(state.boxes.tracks) == sorted(logged.tracks)
        now, then = (b.rectangles[np.argsort(b.tracks), :2] for b in (state.boxes, logged))
        drifts.extend(np.linalg.norm(now - then, axis=1))
    assert np.median([drift for drift in drifts if drift > 0]) < 1.5


def test_the_expert_drives_generated_routes_and_traffic_on_real_maps(drive_json, nuscenes):
    options = "--traffic", "generated", "--episodes", 4, "--pool", "dev", "--workers", 1
    result = drive_json("expert", "--data", nuscenes, *options)
    assert [e["scenario"][-4:] for e in result["episodes"]] == ["0103", "0553", "0655", "0757"]
    assert result["success_rate"] == 1
