"""Work that the processes of one training run divide among themselves."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, distributed


def process_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def process_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def own_share[T](items: Sequence[T]) -> Sequence[T]:
    """A run of neighbours. The shares differ in length by one at most."""
    rank, count = process_rank(), process_count()
    return items[rank * len(items) // count : (rank + 1) * len(items) // count]


def own_turns[T](items: Sequence[T]) -> Sequence[T]:
    """Every so many, which evens out the work where neighbours cost alike."""
    return items[process_rank() :: process_count()]


if sys.platform == "linux":
    # A fork that collected its parent's garbage, such as a session of ONNX Runtime, would wait for
    # ever for threads that it does not have.
    os.register_at_fork(after_in_child=gc.freeze)


def worker_context(workers: int) -> str | None:
    """Forks inherit the scenes in memory. Other workers would read them all again, each round."""
    return "fork" if workers and sys.platform == "linux" else None


def leave_stopping_to(parent: int) -> None:
    """For a loader's worker, which must outlive a signal to the whole job while the run saves."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not hasattr(signal, "sigwaitinfo"):  # as on macOS and Windows
        return

    def end_when_told() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=end_when_told, daemon=True).start()


def take_from_first(tensors: Iterable[Tensor]) -> None:
    """Overwrites each with the first process's. Every process has to call this."""
    for tensor in tensors if distributed.is_initialized() else ():
        distributed.broadcast(tensor, 0)


def summed(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Over all processes, in one exchange. Every process has to call this."""
    if not distributed.is_initialized():
        return tensors
    joined = torch.cat([tensor.flatten() for tensor in tensors])
    distributed.all_reduce(joined)
    parts = joined.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def from_all[T](value: T) -> list[T]:
    """Every process has to call this."""
    if not distributed.is_initialized():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values
