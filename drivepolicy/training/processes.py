"""Work that the processes of one training run divide among themselves."""

from collections.abc import Sequence
from typing import Any, TypeVar

from torch import distributed

T = TypeVar("T")


def own_share(items: Sequence[T]) -> Sequence[T]:
    """A run of neighbours. The shares differ in length by one at most."""
    if not distributed.is_initialized():
        return items
    rank, count = distributed.get_rank(), distributed.get_world_size()
    return items[rank * len(items) // count : (rank + 1) * len(items) // count]


def from_all(value: T) -> list[T]:
    """Every process has to call this."""
    if not distributed.is_initialized():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values
