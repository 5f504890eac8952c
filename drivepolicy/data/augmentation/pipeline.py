"""A training example, and the list of augmentations that it passes through."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.augmentation.mirror import mirror_poses, mirror_rig
from drivepolicy.data.augmentation.perturb import displace, perturb
from drivepolicy.data.augmentation.photos import jitter_photos, turn_cameras
from drivepolicy.data.augmentation.rigs import CAMERA_COUNTS, drop_cameras, miscalibrate, random_rig
from drivepolicy.render.sources import TEXTURED, CameraFrame, ImageSource
from drivepolicy.render.style import random_style
from drivepolicy.world.scene import WorldState

_WITHOUT_PAST = 0.15  # share of the dropped samples that lose their past frames, and no camera
_PLAN_REACH = 30.0  # m: as far as a command looks


@dataclass(frozen=True)
class Example:
    """A training sample before its images are made. Change it with `dataclasses.replace`.

    Attributes:
        images: Where its images will come from.
        frames: Newest first, each a named tuple of a world `state`, a `rig`, a `style` to render
            in, and any `photos` as RGB uint8 [camera, 3, height, width].
        times: [waypoint]: seconds from now.
        poses: [waypoint, 3]: the target.
        valid: [waypoint]: false past the end of the drive.
        speed: That of the newest frame's state, in m/s.
        scale: That of its scene, which is 1 but for a model car.
        is_dagger_label: Whether the target is the expert's plan in another driver's place.
        mirrored: Whether its images and masks are still to be flipped.
        uncommanded: Whether its command is to be withheld.
    """

    images: ImageSource
    frames: Sequence[CameraFrame]
    times: np.ndarray
    poses: np.ndarray
    valid: np.ndarray
    speed: float
    scale: float
    is_dagger_label: bool
    mirrored: bool = False
    uncommanded: bool = False


@dataclass(frozen=True)
class Augmentation:
    """A random change to a share of the training samples.

    Args:
        name: Names its random numbers. Augmentations of one name draw from one generator in turn.
        share: The probability that a sample is changed.
        apply: Gives the changed example.
        suits: Whether it can be applied to an example at all.
        changes_target: If so, it also runs, without frames, while waypoint ranges are measured.
    """

    name: str
    share: float
    apply: Callable[[Example, np.random.Generator], Example]
    suits: Callable[[Example], bool] | None = None
    changes_target: bool = False


def augment(example: Example, augmentations: Sequence[Augmentation], *seed: int) -> Example:
    generator = cache(lambda name: derive_rng(name, *seed))
    for each in augmentations:
        if (each.suits is None or each.suits(example)) and (example.frames or each.changes_target):
            rng = generator(each.name)
            example = each.apply(example, rng) if rng.random() < each.share else example
    return example


def standard_augmentations(
    perturbed: float = 0.0,
    remounted: float = 0.0,
    restyled: float = 0.0,
    turned: float = 0.0,
    jittered: float = 0.0,
    mirrored: float = 0.0,
    textured: float = 0.0,
    rerigged: float = 0.0,
    dropped: float = 0.0,
    unlit: float = 0.0,
    miscalibrated: float = 0.0,
    uncommanded: float = 0.0,
    camera_counts: Sequence[int] = CAMERA_COUNTS,
) -> list[Augmentation]:
    """With these shares. Their names and order decide how a stored run goes on."""
    optional = [  # each has a generator of its own, which costs as much to seed as to use
        Augmentation("textured", textured, _texture, _is_rendered),
        Augmentation("rerigged", rerigged, partial(_rerig, camera_counts), _is_rendered),
        Augmentation("dropped", dropped, _drop, _has_cameras),
        Augmentation("unlit", unlit, _unlight, _is_rendered),
        Augmentation("uncommanded", uncommanded, _withhold_command, _needs_no_command),
    ]
    last = Augmentation("miscalibrated", miscalibrated, _miscalibrate, _is_rendered)
    return [
        *(each for each in optional if each.share),
        Augmentation("perturb", perturbed, _perturb, _shows_any_pose, changes_target=True),
        Augmentation("look", remounted, _remount, _is_rendered),
        Augmentation("look", restyled, _restyle, _is_rendered),
        Augmentation("photos", turned, _turn, _has_photos),
        Augmentation("photos", jittered, _jitter, _has_colour_photos),
        Augmentation("perturb", mirrored, _mirror, changes_target=True),
        *[last] * bool(last.share),  # once the rig is settled
    ]


def _shows_any_pose(example: Example) -> bool:
    return example.images.any_pose


def _is_rendered(example: Example) -> bool:
    return example.images.is_rendered and _has_cameras(example)


def _has_cameras(example: Example) -> bool:
    return any(frame.rig.names for frame in example.frames)


def _has_photos(example: Example) -> bool:
    return any(frame.photos is not None for frame in example.frames)


def _has_colour_photos(example: Example) -> bool:
    return _has_photos(example) and not example.images.of_classes


def _needs_no_command(example: Example) -> bool:
    """Whether the road alone tells the way, as in a bend."""
    if not example.frames or (state := example.frames[0].state).road_map is None:
        return False
    ahead = (x for x in state.route.junctions(state.road_map) if x.end > state.station)
    return not state.route.is_logged and all(x.start > state.station + _PLAN_REACH for x in ahead)


def _withhold_command(example: Example, _: np.random.Generator) -> Example:
    return replace(example, uncommanded=True)


def _miscalibrate(example: Example, rng: np.random.Generator) -> Example:
    return replace(example, frames=miscalibrate(example.frames, rng))


def _perturb(example: Example, rng: np.random.Generator) -> Example:
    size = np.array([example.scale, example.scale, 1.0])
    # A DAgger label is exact at the driver's own speed. A guess at another would only blur it.
    shift, speed, poses = perturb(
        example.poses / size,
        example.times,
        example.speed / example.scale,
        rng,
        vary_speed=not example.is_dagger_label,
    )
    speed *= example.scale
    frames = example.frames and displace(example.frames, shift * size, speed)
    return replace(example, frames=frames, poses=poses * size, speed=speed)


def _texture(example: Example, rng: np.random.Generator) -> Example:
    seed = int(rng.integers(2**63))
    frames = [frame._replace(look_seed=seed) for frame in example.frames]
    return replace(example, images=TEXTURED, frames=frames)


def _rerig(counts: Sequence[int], example: Example, rng: np.random.Generator) -> Example:
    rig = random_rig(rng, tuple(example.frames[0].rig.sizes[0]), counts)
    return replace(example, frames=[frame._replace(rig=rig) for frame in example.frames])


def _drop(example: Example, rng: np.random.Generator) -> Example:
    if rng.random() < _WITHOUT_PAST:
        return replace(example, frames=example.frames[:1])
    return replace(example, frames=drop_cameras(example.frames, rng))


def _unlight(example: Example, _: np.random.Generator) -> Example:
    def unlit(state: WorldState) -> WorldState:
        return replace(
            state, boxes=replace(state.boxes, braking=np.zeros_like(state.boxes.braking))
        )

    return replace(example, frames=[x._replace(state=unlit(x.state)) for x in example.frames])


def _remount(example: Example, rng: np.random.Generator) -> Example:
    rig = example.frames[0].rig.remounted(rng)
    return replace(example, frames=[frame._replace(rig=rig) for frame in example.frames])


def _restyle(example: Example, rng: np.random.Generator) -> Example:
    style, seed = random_style(rng), int(rng.integers(2**63))
    return replace(
        example, frames=[frame._replace(style=style, look_seed=seed) for frame in example.frames]
    )


def _turn(example: Example, rng: np.random.Generator) -> Example:
    return replace(example, frames=turn_cameras(example.frames, rng))


def _jitter(example: Example, rng: np.random.Generator) -> Example:
    return replace(example, frames=jitter_photos(example.frames, rng))


def _mirror(example: Example, _: np.random.Generator) -> Example:
    frames = example.frames
    if _is_rendered(example):  # mirrored twice, the rig is the one that the policy drives with
        frames = [frame._replace(rig=mirror_rig(frame.rig)) for frame in frames]
    return replace(example, frames=frames, poses=mirror_poses(example.poses), mirrored=True)
