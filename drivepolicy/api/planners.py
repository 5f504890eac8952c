"""From a function's keywords to its planners and its workers."""

from collections.abc import Mapping, Sequence
from typing import Any

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.evaluation.open_loop import Pool
from drivepolicy.planners.restricted import Restriction
from drivepolicy.planners.sources import NamedPlanner, PlannerObject
from drivepolicy.sim.drivers import Driver

_MANY_PLANS = 2000  # fewer are made sooner than workers start
_WORKERS_ON_A_GPU = 4  # each takes a copy of the policy, and a context, out of its memory


def restriction_of(cameras: Sequence[str] | None, command: str | None) -> Restriction:
    return Restriction(tuple(cameras or ()), command == "none")


def workers_for(
    source: NamedPlanner | PlannerObject, count: int | None, scheduler: str | None
) -> Workers:
    """An object of the user's own stays in this process by default, where they can watch it."""
    if count is None and isinstance(source, PlannerObject) and not source.is_learned:
        count = 1
    elif count is None and source.device != "cpu":
        count = _WORKERS_ON_A_GPU
    if isinstance(source, PlannerObject) and (count != 1 or scheduler):
        source.prepare_to_travel()
    return Workers(count, scheduler)


def open_loop_pool(
    source: NamedPlanner | PlannerObject, count: int | None, plans: int
) -> Pool | None:
    """None to plan in this process, with all of its threads."""
    if count == 1 or (count is None and not (source.is_learned and plans >= _MANY_PLANS)):
        return None
    return Pool(Driver.of(source), workers_for(source, count, None))


def refuse_settings(settings: Mapping[str, Any], needed: str) -> None:
    given = [
        name for name, value in settings.items() if value is not None and name != "allowed_modules"
    ]
    if given:
        raise InputError(f"`{given[0]}` is for a trained policy; name one with `{needed}`")
