"""How a camera turned and which way it travelled, from its video alone. Scale is not known."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import median_filter

from drivepolicy.base.progress import progress
from drivepolicy.base.video import VideoIndex, read_frames
from drivepolicy.data.logs.cameras import Optics

_SPACING = 0.2  # s between the frames that are compared
_WIDTH = 480  # pixels at most, in which all lengths below are given
_CORNERS, _FEWEST = 1000, 20
_FAINTEST = 0.0005  # share of the strongest corner, which is often a lamp: the road's are faint
_WINDOW, _LEVELS = (11, 11), 4  # perspective stretches a larger patch of road, which skews its flow
_LEAST_FLOW = 1.0  # what moves less is fixed to the car, like a bonnet or a time stamp, or is far
_TOLERANCE = 0.5
_FASTEST_TURN = 1.0  # rad/s: more is a wrong match
_STEADY = 5  # pairs, over which a turn hardly changes
_UNKNOWN = np.full(3, np.nan)


@dataclass(frozen=True)
class Odometry:
    times: np.ndarray  # [frame]: seconds in the video
    turns: np.ndarray  # [frame]: radians to the left since the frame before
    headings: np.ndarray  # [frame, 3]: the direction of travel in the camera's axes; NaN if unknown


def visual_odometry(video: Path, index: VideoIndex, optics: Optics) -> Odometry:
    """From the essential matrix of each pair of frames. A pair that shows no motion has no turn."""
    shrink = min(_WIDTH / index.size[1], 1.0)
    tolerance = _TOLERANCE / shrink / optics.intrinsics[0, 0]
    times, turns, headings = [0.0], [0.0], [_UNKNOWN]
    for (then, before), (now, after) in pairwise(_grey_frames(video, index, shrink)):
        times.append(now)
        turns.append(0.0)
        headings.append(_UNKNOWN)
        if len((matches := _matches(before, after))[0]) < _FEWEST:
            continue
        start, end = (optics.rays((pixels + 0.5) / shrink - 0.5) for pixels in matches)
        if (step := _step(start, end, tolerance)) and abs(step[0]) < _FASTEST_TURN * (now - then):
            turns[-1], headings[-1] = step
    # A vehicle ahead that turns along can outvote the scenery in a single pair.
    return Odometry(np.array(times), median_filter(turns, _STEADY), np.array(headings))


def _grey_frames(
    video: Path, index: VideoIndex, shrink: float
) -> Iterator[tuple[float, np.ndarray]]:
    chosen = index.every(_SPACING)
    frames = read_frames([video], index.stamps[chosen].tolist())
    for stamp, image in progress(frames, "following the camera", len(chosen)):
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        small = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        yield float(index.times[index.stamps.searchsorted(stamp)]), small


def _matches(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels [point, 2] in both images, of corners that move and can be tracked there and back."""
    corners = cv2.goodFeaturesToTrack(before, _CORNERS, _FAINTEST, minDistance=6)
    if corners is None:
        return np.empty((0, 2)), np.empty((0, 2))
    track = partial(cv2.calcOpticalFlowPyrLK, winSize=_WINDOW, maxLevel=_LEVELS)
    there, found, _ = track(before, after, corners, corners.copy())
    back, found_again, _ = track(after, before, there, there.copy())
    start, end, back = (x[:, 0].astype(float) for x in (corners, there, back))
    kept = np.logical_and(found, found_again)[:, 0]
    kept &= (np.hypot(*(back - start).T) < _TOLERANCE) & (np.hypot(*(end - start).T) > _LEAST_FLOW)
    return start[kept], end[kept]


def _step(
    before: np.ndarray, after: np.ndarray, tolerance: float
) -> tuple[float, np.ndarray] | None:
    """The turn to the left and the direction of travel, from rays [point, 2] at unit depth."""
    essential, inliers = cv2.findEssentialMat(
        before, after, np.eye(3), cv2.USAC_ACCURATE, 0.999, tolerance
    )
    if essential is None or inliers.sum() < _FEWEST:
        return None
    *rotations, shift = cv2.decomposeEssentialMat(essential)
    turn = cv2.Rodrigues(max(rotations, key=np.trace))[0][:, 0]  # the other is half a turn
    # A car travels along the chord of its arc, which is its heading halfway through the turn.
    heading = cv2.Rodrigues(-turn / 2)[0] @ shift[:, 0]
    return float(turn[1]), heading * np.sign(heading[2])
