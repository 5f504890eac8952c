"""Which cameras a planner gets from a rig, and their calibration at its image size."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np

from drivepolicy.geometry.cameras import CACHED_RIGS, Rig, dashcam_rig, surround_rig
from drivepolicy.world.planner import Needs


def has_cameras(needs: Needs, available: Collection[str]) -> bool:
    return all(name in available for name in needs.cameras or ())


def choose_cameras(needs: Needs, available: tuple[str, ...]) -> tuple[str, ...]:
    if needs.cameras is None or (needs.any_rig and not has_cameras(needs, available)):
        return available
    return needs.cameras


@lru_cache(CACHED_RIGS)
def fit_rig(needs: Needs, rig: Rig) -> Rig:
    """The chosen cameras of `rig`, with the calibration of the scaled and cropped images."""
    return rig.select(choose_cameras(needs, rig.names)).fitted(needs.image_size)


def fit_virtual_rig(needs: Needs, rig: Rig) -> Rig:
    """For images that can be made through any cameras: the planner's own, if `rig` lacks them."""
    if not has_cameras(needs, rig.names) and has_cameras(needs, _stored_rig(needs).names):
        return training_rig(needs)
    return fit_rig(needs, rig)


@lru_cache(CACHED_RIGS)
def at_class_size(needs: Needs, rig: Rig) -> Rig:
    return rig.fitted(needs.class_size or needs.image_size)


def training_rig(needs: Needs) -> Rig:
    """The cameras that a policy was trained with."""
    return fit_rig(needs, _stored_rig(needs))


def with_training_rig(needs: Needs, rig: Rig) -> Needs:
    rig = fit_rig(needs, rig)
    rows = (np.append(*pair) for pair in zip(rig.intrinsics, rig.ego_from_camera, strict=True))
    return replace(needs, cameras=rig.names, own_rig=tuple(tuple(x.tolist()) for x in rows))


@lru_cache(CACHED_RIGS)
def _stored_rig(needs: Needs) -> Rig:
    if not needs.own_rig or needs.cameras is None:
        return dashcam_rig() if needs.cameras == dashcam_rig().names else surround_rig()
    rows, sizes = np.array(needs.own_rig), np.tile(needs.image_size, (len(needs.own_rig), 1))
    return Rig(needs.cameras, sizes, rows[:, :9].reshape(-1, 3, 3), rows[:, 9:].reshape(-1, 4, 4))
