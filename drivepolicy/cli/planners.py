"""The planners that a command's options name."""

from argparse import Namespace

from drivepolicy.planners.loading import NamedPlanner, is_policy
from drivepolicy.world.planner import PLANNING_SETTINGS


def named_planners(names: list[str], options: Namespace) -> list[NamedPlanner]:
    """Baselines beside a policy pass over its settings. Alone, they refuse them."""
    planning = {key: v for key in PLANNING_SETTINGS if (v := getattr(options, key)) is not None}
    takers = [name for name in names if is_policy(name)] or names
    allowed = tuple(options.allow_module)
    return [
        NamedPlanner(name, allowed, options.device, planning if name in takers else {})
        for name in names
    ]
