"""Planners that travel to worker processes, and are loaded there once."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from drivepolicy.base.errors import InputError
from drivepolicy.base.threads import torch_threads
from drivepolicy.world.planner import AnyPlanner

_loaded = threading.local()


class PlannerSource(Protocol):
    @property
    def label(self) -> str: ...

    def load(self) -> AnyPlanner: ...

    def fingerprint(self) -> str: ...

    @property
    def is_self_contained(self) -> bool:
        """Whether the fingerprint covers all that its plans depend on."""


@dataclass(frozen=True)
class Driver:
    """A source, for the length of one run."""

    source: PlannerSource
    run: str
    fingerprint: str

    @staticmethod
    def of(source: PlannerSource) -> "Driver":
        _loaded.planner, _loaded.run = source.load(), uuid.uuid4().hex
        return Driver(source, _loaded.run, source.fingerprint())

    @contextmanager
    def running(self) -> Iterator[AnyPlanner]:
        """On one thread: sums round otherwise over more, and workers must not change results."""
        planner = self.planner()
        with torch_threads(1):
            yield planner

    def planner(self) -> AnyPlanner:
        """Loaded once for each run and thread: planners have state, and workers outlive runs."""
        if getattr(_loaded, "run", None) != self.run:
            _loaded.planner = self.source.load()
            if self.source.fingerprint() != self.fingerprint:
                raise InputError(
                    f"{self.source.label} has changed since this run began, or is another file on "
                    "a worker; use a copy that nothing writes to"
                )
            _loaded.run = self.run
        planner: AnyPlanner = _loaded.planner
        return planner
