"""From a sensor's track to the stretches of forward driving in it, as sound poses."""

from collections.abc import Iterator

import numpy as np

from drivepolicy.data.drafts import Gaps
from drivepolicy.data.logs import checks, fixes, manoeuvres
from drivepolicy.data.logs.motion import Motion, motion_of, runs
from drivepolicy.data.logs.poses import Poses
from drivepolicy.data.logs.track import Track, at_rear_axle, from_first_fix


def forward_stretches(
    name: str, place: str, track: Track, ego_from_tracked: np.ndarray, gaps: Gaps
) -> list[Poses]:
    """Their times count from the first fix. `gaps` is told of all that is left out."""
    if (
        len(track.times) < 3
        or len((track := fixes.without_held_fixes(from_first_fix(track))).times) < 3
    ):
        gaps["fewer than three poses: left out"].append(place)
        return []
    if track.angles is not None:
        track = at_rear_axle(track, ego_from_tracked)
    noise = fixes.position_noise(track)
    count, track = len(track.times), fixes.without_strays(track, noise)
    if strays := count - len(track.times):
        gaps["stray fixes: left out"].append(f"{strays} in {name}")
    if len((marks := checks.milestones(track, noise)).times) < 3:
        gaps["the vehicle never moves a metre, or x and y are not in metres: left out"].append(
            place
        )
        return []
    checks.check_times(place, track)
    checks.check_motion(place, marks)

    breaks = fixes.breaks_in(track, noise)
    stretches: list[Poses] = []
    for time in track.times[breaks - 1]:
        gaps["gaps or jumps in the poses: the drive is cut there"].append(f"{name} at {time:.1f} s")
    briskness = checks.briskness(marks)
    for rows in np.split(np.arange(len(track.times)), breaks):
        if motion := motion_of(track[rows], noise, briskness):
            stretches += _forward_parts(name, motion, ego_from_tracked[:3, 3], gaps)
    if not stretches:
        gaps["no unbroken forward driving: left out"].append(name)
    return stretches


def _forward_parts(name: str, motion: Motion, antenna: np.ndarray, gaps: Gaps) -> Iterator[Poses]:
    motion, times = manoeuvres.with_steady_yaw(motion), motion.track.times
    unusable = manoeuvres.unusable_rows(motion)
    for cause, chosen in unusable.items():
        for run in runs(chosen):
            span = f"{name} from {times[run][0]:.1f} to {times[run][-1]:.1f} s"
            gaps[f"{cause}: left out"].append(span)
    return manoeuvres.forward_poses(motion, ~np.any(list(unusable.values()), axis=0), antenna)
