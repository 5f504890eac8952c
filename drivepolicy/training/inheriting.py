"""What a run takes over from an earlier policy."""

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import distinct_layouts
from drivepolicy.models.part import Part
from drivepolicy.models.policy import Policy
from drivepolicy.planners.loading import load_trained
from drivepolicy.world.planner import PLANNING_SETTINGS, TrainedOn

# These change neither the weights nor what they mean.
_FREE = {*PLANNING_SETTINGS, "image_size", "pretrained", "frozen", "dropout", "beta", "draws"}


def inherit(policy: Policy, name: str) -> None:
    """Take the encoder's weights, and with a head of the same class its weights and ranges."""
    modules = [type(part).__module__ for part in (policy.encoder, policy.head, policy.codec)]
    parent = load_trained(name, modules)
    parts: list[tuple[Part, Part]] = [(policy.encoder, parent.encoder)]
    if type(policy.head) is type(parent.head) and type(policy.codec) is type(parent.codec):
        parts.append((policy.head, parent.head))
        if policy.spacing != parent.spacing:
            raise InputError(f"{name} has another spacing; set --model.spacing {parent.spacing}")
    for new, old in parts:
        mine, theirs = ({"class": type(x).__name__, **x.arguments} for x in (new, old))
        for settings in (mine, theirs):  # only whether there are masks shapes the network
            settings["mask_weight"] = "above 0" if settings.get("mask_weight") else 0
        for key in mine:
            if key not in _FREE and _plain(mine[key]) != _plain(theirs.get(key)):
                raise InputError(
                    f"--model.start_from {name} has {key} {theirs.get(key)} in its "
                    f"{theirs['class']}, not {mine[key]}; use the config that it was trained with"
                )
        new.load_state_dict(old.state_dict())
    if len(parts) > 1:
        policy.codec.load_state_dict(parent.codec.state_dict())
    if parent.trained_on is not None:
        remember(policy, parent.trained_on)


def remember(policy: Policy, before: TrainedOn) -> None:
    """A policy that goes on with other data has still seen the data from before."""
    if (now := policy.trained_on) is not None:
        scenes = tuple(sorted({*before.scenes, *now.scenes}))
        top_speed = max(before.top_speed, now.top_speed)
        others = tuple(sorted({*before.kinds, *now.kinds} - {now.images}))
        rigs = distinct_layouts(before.rigs + now.rigs)
        policy.trained_on = TrainedOn(now.images, scenes, top_speed, others, rigs)


def _plain(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value
