"""A process for each core, which `fit` starts by itself."""

import copy
import gc
import multiprocessing
import signal
import sys

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from drivepolicy import load_planner
from drivepolicy.base.errors import InputError
from drivepolicy.base.threads import torch_threads
from drivepolicy.models.file import load_policy
from drivepolicy.training.cores import Forks, count_processes
from drivepolicy.training.data import DrivingData
from drivepolicy.training.module import PolicyModule
from drivepolicy.training.muon import Muon
from drivepolicy.training.processes import from_all, process_rank

from networks import logged, small_encoder, small_head

AUTO = {"accelerator": "auto", "devices": "auto", "strategy": "auto", "num_nodes": 1}
AUTO |= {"plugins": None, "sync_batchnorm": False}

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available() or sys.platform != "linux",
    reason="only CPUs under Linux get a process for each core",
)


@pytest.mark.parametrize(
    ("cores", "batch_size", "settings", "count"),
    [
        (2, 48, {}, 2),
        (8, 48, {}, 6),
        (4, 30, {}, 3),
        (16, 32, {}, 1),  # four processes would leave most cores idle
        (2, 15, {}, 1),
        (1, 48, {}, 1),
        (2, 48, {"devices": 1}, 1),
        (2, 48, {"accelerator": "gpu"}, 1),
    ],
)
def test_processes_divide_a_batch_evenly(cores, batch_size, settings, count, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    assert count_processes(AUTO | settings, batch_size) == count


def test_two_cores_learn_what_one_does_from_the_same_batch(fit, tmp_path, monkeypatch):
    """Each of the two gets one half of a fixed batch."""
    step, sizes, batches = PolicyModule.training_step, [], []

    def on_the_first_batch(self, batch, index):
        batches.append(batch)
        sizes.append(from_all(len(batch.poses)))
        whole, start = batches[0], process_rank() * len(batch.poses)
        part = torch.utils._pytree.tree_map(
            lambda x: x[start : start + len(batch.poses)],
            whole._replace(valid=torch.ones_like(whole.valid), sample_ids=()),
        )
        return step(self, part, index)

    monkeypatch.setattr(PolicyModule, "training_step", on_the_first_batch)
    options = "--config=blind", "--model.head=RegressionHead", "--model.head.width=128"
    options += "--model.head.layers=1", "--data.batch_size=16", "--data.perturbed=0"
    options += "--data.mirrored=0", "--trainer.max_steps=2", "--trainer.val_check_interval=2"
    others = set(multiprocessing.active_children())  # earlier tests may have left workers
    for cores in (1, 2):
        with torch_threads(cores):
            fit(*options)
        (tmp_path / "run").rename(tmp_path / f"{cores}")
    assert sizes == [[16], [16], [8, 8], [8, 8]]
    one, two = (load_policy(tmp_path / f"{n}/policy.safetensors").state_dict() for n in (1, 2))
    assert_close(one, two, atol=2e-4, rtol=0)
    assert logged(tmp_path / "2", "val/l2") == pytest.approx(logged(tmp_path / "1", "val/l2"), 1e-3)
    assert set(multiprocessing.active_children()) <= others


def test_an_error_in_a_fork_reaches_the_caller():
    def work():
        if process_rank():
            raise InputError("a scene is damaged")
        from_all(None)

    with pytest.raises(InputError, match="a scene is damaged"):
        Forks(2).run(work)
    assert not torch.distributed.is_initialized()


def test_processes_share_muons_work_and_take_the_same_step():
    torch.manual_seed(0)
    alone = [
        torch.nn.Parameter(torch.randn(shape)) for shape in [(16, 32), (40, 16), (16, 4, 3, 3)]
    ]
    shared, gradients = copy.deepcopy(alone), [torch.randn_like(x) for x in alone]

    def step(weights):
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.clone()
        Muon([{"params": weights, "orthogonal": True}], 0.1).step()
        for each in from_all(weights):
            assert_close(each, alone)

    step(alone)
    Forks(2).run(lambda: step(shared))


def end_if_it_hangs():
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(60)


def test_forks_load_data_after_opencv_has_started_its_threads(generated):
    """As it has after `show` or `convert` in the same program."""

    def work():
        if process_rank():
            end_if_it_hangs()
        module = PolicyModule(small_encoder("state"), small_head("regression"))
        module.prepare(DrivingData(generated, val_split=None))
        ranks.extend(from_all(process_rank()))

    ranks = []
    cv2.setNumThreads(2)
    cv2.resize(np.zeros((1000, 1000, 3), np.uint8), (2000, 2000))
    Forks(2).run(work)
    assert ranks == [0, 1]


def test_a_fork_leaves_the_garbage_of_its_parent_alone():
    """Closing a session of ONNX Runtime would wait for threads that the fork does not have."""

    def work():
        if process_rank():
            end_if_it_hangs()
            gc.collect()
        ranks.extend(from_all(process_rank()))

    ranks, planner = [], load_planner("act-tiny", threads=2)
    planner.cycle = planner
    del planner
    Forks(2).run(work)
    assert ranks == [0, 1]
