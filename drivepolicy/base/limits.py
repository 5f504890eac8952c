"""Sizes far beyond real use. Input past one is refused at once, before it can fill the memory."""

from pathlib import Path

from drivepolicy.base.errors import InputError

CAMERAS = 32
IMAGE_SIDE = 8192  # pixels
ROUTE_METRES = 10_000
DRIVE_HOURS = 24
TABLE_BYTES = 10**9  # poses, plans
PHOTO_BYTES = 2 * 10**8
RIG_BYTES = 10**6
WAYPOINTS, PLAN_SECONDS, PLAN_METRES = 10_000, 600.0, 10_000.0  # of one plan
PLANNING_SECONDS = 60.0  # to make it


def read_at_most(path: Path, limit: int) -> bytes:
    if (size := path.stat().st_size) > limit:
        raise InputError(
            f"{path} has {size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f}; check that it "
            "is the right file, or split it"
        )
    return path.read_bytes()
