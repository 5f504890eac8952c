"""What a run takes over from an earlier policy."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.act import ActHead
from drivepolicy.models.diffusion import DiffusionHead
from drivepolicy.models.file import modules_of
from drivepolicy.models.ipm import IpmEncoder
from drivepolicy.models.part import Head, Part
from drivepolicy.models.photo import PhotoEncoder
from drivepolicy.models.policy import Policy
from drivepolicy.planners.loading import load_trained
from drivepolicy.world.planner import PLANNING_SETTINGS
from drivepolicy.world.trained_on import TrainedOn

# These change neither the weights nor what they mean.
_FREE = {
    *PLANNING_SETTINGS,
    "image_size",
    "pretrained",
    "frozen",
    "dropout",
    "beta",
    "draws",
    "error",
}


def warm_start(policy: Policy, name: str) -> None:
    """Take the encoder's weights, and with a head of the same class its weights and ranges."""
    parent = load_trained(name, modules_of(policy))
    gains_segmenter = (type(policy.encoder), type(parent.encoder)) == (PhotoEncoder, IpmEncoder)
    parts: list[tuple[Part, Part]] = [(policy.encoder, parent.encoder)]
    if type(policy.head) is type(parent.head) and type(policy.codec) is type(parent.codec):
        parts.append((policy.head, parent.head))
        if policy.spacing != parent.spacing:
            raise InputError(f"{name} has another spacing; set `model.spacing={parent.spacing}`")
    for new, old in parts:
        mine, theirs = ({"class": type(x).__name__, **x.arguments} for x in (new, old))
        for settings in (mine, theirs):  # only whether there are masks shapes the network
            settings["mask_weight"] = "above 0" if settings.get("mask_weight") else 0
        if gains_segmenter and new is policy.encoder:
            theirs["class"] = mine["class"]
        for key in mine:
            if key not in _FREE and _plain(mine[key]) != _plain(theirs.get(key)):
                raise InputError(
                    f"`model.start_from={name}` has {key} {theirs.get(key)} in its "
                    f"{theirs['class']}, not {mine[key]}; use the config that it was trained with"
                )
        new.load_state_dict(new.state_dict() | old.state_dict())
    embeddings = dict(zip(parent.needs.extras, parent.extras, strict=True))
    for extra, embedding in zip(policy.needs.extras, policy.extras, strict=True):
        if extra in embeddings:
            embedding.load_state_dict(embeddings[extra].state_dict())
    if policy.scorer is not None and parent.scorer is not None:
        policy.scorer.load_state_dict(parent.scorer.state_dict())
    plans_alike = type(policy.codec) is type(parent.codec) and policy.spacing == parent.spacing
    if len(parts) > 1 or (plans_alike and take_decoder(policy.head, parent.head)):
        take_ranges(policy, parent.codec.state_dict())
    if (before := parent.trained_on) is not None and (now := policy.trained_on) is not None:
        # What the parent saw, this policy has not seen through its segmenter.
        remember(
            policy,
            replace(before, images=now.images, other_images=()) if gains_segmenter else before,
        )


def take_decoder(new: Head, old: Head) -> bool:
    """ACT's decoder already plans from these tokens, and a denoiser of its size has its layers.

    The denoiser then begins by ignoring the noisy plan. Returns whether the heads were such a pair.
    """
    if not (isinstance(old, ActHead) and isinstance(new, DiffusionHead)):
        return False
    sizes = {key: old.arguments[key] for key in ("waypoints", "heads", "feed_forward")}
    twin = sizes | {"layers": old.arguments["decoder_layers"], "denoiser": "transformer"}
    if old.encoder.layers or new.predicts_noise or not twin.items() <= new.arguments.items():
        return False
    new.memory_norm.load_state_dict(old.encoder.norm.state_dict())
    new.denoiser.load_state_dict(old.decoder.state_dict())
    new.out.load_state_dict(old.out.state_dict())
    new.positions.data.copy_(old.queries)
    for weight in (*new.plan_in.parameters(), *new.step_in[-1].parameters()):
        nn.init.zeros_(weight)
    return True


def take_ranges(policy: Policy, saved: Mapping[str, Tensor]) -> None:
    """Those that its head has learned, but wider if it could not else plan what the data shows."""
    fitted = policy.codec.middle.clone(), policy.codec.half_range.clone()
    policy.codec.load_state_dict(saved)
    if policy.head.clips_plans:
        policy.codec.widen(*fitted)


def remember(policy: Policy, before: TrainedOn) -> None:
    policy.trained_on = policy.trained_on and policy.trained_on.after(before)


def _plain(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value
