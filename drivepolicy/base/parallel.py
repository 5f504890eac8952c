"""Independent jobs over all cores, or over a Dask cluster."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack
from dataclasses import dataclass

from joblib import Parallel, cpu_count, delayed, parallel_config

from drivepolicy.base.errors import InputError, missing_extra
from drivepolicy.base.progress import progress

_CONNECT_TIMEOUT = 10  # s


@dataclass(frozen=True)
class Workers:
    count: int | None = None  # None for every core
    scheduler: str | None = None  # the address of a Dask scheduler, in place of local cores

    def run[Job, Result](
        self, work: Callable[[Job], Result], jobs: Iterable[Job], description: str, total: int = 0
    ) -> Iterator[Result]:
        """Results as they finish, in any order. `total` is for jobs that are made as they go."""
        total = len(jobs) if isinstance(jobs, Sized) else total
        with ExitStack() as stack:
            # joblib takes a worker's import of torch for a leak, restarts it, and loses nothing.
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
            count = max(min(self.count or cpu_count(), total), 1)
            if self.scheduler is not None:
                _join_cluster(self.scheduler, stack)
                count = -1
            parallel = Parallel(count, return_as="generator_unordered", batch_size=1)
            yield from progress(parallel(delayed(work)(job) for job in jobs), description, total)


def _join_cluster(address: str, stack: ExitStack) -> None:
    with missing_extra("cluster"):
        from distributed import Client
    try:
        stack.enter_context(Client(address, timeout=_CONNECT_TIMEOUT))
    except (OSError, ValueError) as error:
        raise InputError(
            f"`scheduler={address!r}` cannot be reached ({error}); start one with `dask scheduler`"
        ) from error
    stack.enter_context(parallel_config(backend="dask"))
