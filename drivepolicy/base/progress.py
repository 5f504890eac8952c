"""Progress of long work, on stderr."""

import multiprocessing
from collections.abc import Iterable, Iterator

from tqdm import tqdm


def progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Show a bar once the work has taken a second. Workers show none: they share one terminal."""
    in_worker = multiprocessing.parent_process() is not None
    yield from tqdm(
        items, description, total, leave=False, delay=1.0, mininterval=1.0, disable=in_worker
    )
