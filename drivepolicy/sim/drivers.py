"""Planners that travel to worker processes by name."""

import threading
import uuid
from dataclasses import dataclass, field
from typing import Protocol

from drivepolicy.world.planner import AnyPlanner

_loaded = threading.local()


class PlannerSource(Protocol):
    @property
    def label(self) -> str: ...

    def load(self) -> AnyPlanner: ...

    def fingerprint(self) -> str: ...


@dataclass(frozen=True)
class Driver:
    """A source, for the length of one run."""

    source: PlannerSource
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    def planner(self) -> AnyPlanner:
        """Loaded once for each run and thread: planners have state, and workers outlive runs."""
        if getattr(_loaded, "run", None) != self.run:
            _loaded.planner, _loaded.run = self.source.load(), self.run
        planner: AnyPlanner = _loaded.planner
        return planner
