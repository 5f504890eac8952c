"""The planners that a command's options name."""

from argparse import Namespace
from typing import Any

from drivepolicy.base.errors import InputError
from drivepolicy.base.parallel import Workers
from drivepolicy.planners.loading import NamedPlanner, is_policy
from drivepolicy.world.planner import PLANNING_SETTINGS

_WORKERS_ON_A_GPU = 4  # each takes a copy of the policy, and a context, out of its memory


def named_planners(names: list[str], options: Namespace) -> list[NamedPlanner]:
    """Baselines beside a policy pass over its settings. Alone, they refuse them."""
    settings = planning_settings(options)
    takers = [name for name in names if is_policy(name)] or names
    allowed = tuple(options.allow_module)
    cameras = tuple(getattr(options, "cameras", None) or ())
    no_command = getattr(options, "given_command", None) == "none"
    return [
        NamedPlanner(name, allowed, settings if name in takers else {}, cameras, no_command)
        for name in names
    ]


def planning_settings(options: Namespace) -> dict[str, Any]:
    """Those that were given."""
    names = (*PLANNING_SETTINGS, "device", "precision", "compile")
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def refuse_settings(options: Namespace, needed: str) -> None:
    if settings := planning_settings(options):
        option = next(iter(settings)).replace("_", "-")
        raise InputError(f"--{option} is for a trained policy; name one with {needed}")


def workers_of(options: Namespace) -> Workers:
    default = None if options.device in (None, "cpu") else _WORKERS_ON_A_GPU
    return Workers(options.workers or default, options.scheduler)
