"""On a CPU, a process for each core trains on its part of every batch.

Threads divide only the large operators, and wait for each other thousands of times in a step.
Processes also divide the loading and the small operators, and meet once.
"""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from threadpoolctl import threadpool_limits
from torch import Tensor, distributed

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.threads import torch_threads
from drivepolicy.training.processes import summed, take_from_first

_SMALLEST_PART = 8  # samples, for a batch norm's statistics
# These are set by programs that start the processes themselves.
_LAUNCHERS = "LOCAL_RANK", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE"


def count_processes(trainer: Any, batch_size: int) -> int:
    """How many are to share a batch under these trainer settings. With one, it uses threads."""
    is_left_to_us = (
        trainer["accelerator"] in ("auto", "cpu")
        and (trainer["devices"], trainer["strategy"], trainer["num_nodes"]) == ("auto", "auto", 1)
        and not (trainer["plugins"] or trainer["sync_batchnorm"])
        and not any(name in os.environ for name in _LAUNCHERS)
        and not distributed.is_initialized()
    )
    can_fork = (
        sys.platform == "linux"
        and not torch.cuda.is_available()  # autograd's threads for a GPU do not survive a fork
        and not multiprocessing.current_process().daemon
    )
    cores = torch.get_num_threads()
    most = max(min(cores, batch_size // _SMALLEST_PART), 1)
    count = next(n for n in range(most, 0, -1) if batch_size % n == 0)
    return count if is_left_to_us and can_fork and 2 * count >= cores else 1


class _AveragedGradients(DDPStrategy):
    """Without torch's wrapper, which fails or warns where a user's part leaves weights unused."""

    def configure_ddp(self) -> None:
        """The forks already have the same weights."""

    def post_backward(self, closure_loss: Tensor) -> None:
        assert self.model is not None
        weights = [x for x in self.model.parameters() if x.requires_grad]
        gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in weights]
        for weight, gradient, total in zip(weights, gradients, summed(gradients), strict=True):
            weight.grad = torch.div(total, self.world_size, out=gradient)

    def on_validation_start(self) -> None:
        assert self.model is not None
        take_from_first(self.model.state_dict().values())  # its batch statistics are those saved


class Forks(LightningEnvironment):
    """Lightning's own launchers would run the user's script again, or move the run out of it."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.global_rank()

    def trainer_settings(self) -> dict[str, Any]:
        strategy = _AveragedGradients(cluster_environment=self)
        return {"accelerator": "cpu", "devices": self.count, "strategy": strategy}

    def run(self, work: Callable[[], None]) -> None:
        """Does `work` in this process and in its forks, and raises what any of them raises."""
        cv2.setNumThreads(1)  # ends OpenCV's threads, for which a fork would wait for ever
        context = multiprocessing.get_context("fork")
        errors: SimpleQueue[str] = context.SimpleQueue()
        with (
            tempfile.TemporaryDirectory() as folder,
            torch_threads(1),
            threadpool_limits(1, "blas"),
        ):
            store = Path(folder, "store")
            forks = [
                context.Process(target=self._work_in_fork, args=(work, rank, store, errors))
                for rank in range(1, self.count)
            ]
            for fork in forks:
                fork.start()
            try:
                self._join_group(0, store)
                work()
            except RuntimeError as error:  # a fork that ends closes its connection
                if not errors.empty():
                    raise InputError(errors.get()) from error
                raise
            finally:
                for fork in forks:
                    fork.kill()
                    fork.join()
                if distributed.is_initialized():
                    distributed.destroy_process_group()

    def _work_in_fork(
        self, work: Callable[[], None], rank: int, store: Path, errors: SimpleQueue[str]
    ) -> None:
        try:
            self._join_group(rank, store)
            work()
        except Exception as error:
            errors.put(summary_of(error))
        except (KeyboardInterrupt, SystemExit):
            pass  # the first process gets the same, and reports it

    def _join_group(self, rank: int, store: Path) -> None:
        self.set_global_rank(rank)
        with patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"):  # no other machine can connect
            distributed.init_process_group("gloo", store.as_uri(), rank=rank, world_size=self.count)
