"""Notices plans that would fit the log far better if they were read another way."""

from itertools import product

import numpy as np

from drivepolicy.metrics.paths import lengths

_FEWEST = 20  # samples; with fewer, a poor planner would fit another reading by chance
_NOISE = 0.1  # m
_FAR_BETTER = 0.6  # of the misfit as given
_AS_GOOD = 1.05  # a simpler reading within this of the best one wins


def frame_warning(paths: np.ndarray, logged: np.ndarray) -> str | None:
    """For [sample, 6, 2] in the lidar's axes. The plans are still scored as they were given."""
    if len(paths) < _FEWEST:
        return None
    readings = []
    for summed, swapped, signs in product((0, 1), (0, 1), product((1, -1), repeat=2)):
        read = (paths.cumsum(axis=1) if summed else paths)[..., :: -1 if swapped else 1] * signs
        faults = {
            "steps from point to point, not positions": summed,
            "their x and y are swapped, as with the wrong 'frame'": swapped,
            "left and right are swapped": not swapped and signs[0] < 0,
            "they run backwards": not swapped and signs[1] < 0,
        }
        errors = np.abs(read - logged).mean(axis=(0, 1)) + _NOISE
        # As a product, since sideways errors are much the smaller and would else hardly count.
        readings.append((errors.prod(), [fault for fault, has in faults.items() if has], read))
    best = min(misfit for misfit, *_ in readings)
    if not best < _FAR_BETTER * readings[0][0]:
        if not paths[:, 0].any() and paths.any():
            return "These plans look wrong: all begin at (0, 0). Leave out the present position."
        return None
    _, found, read = min(
        (reading for reading in readings if reading[0] <= _AS_GOOD * best),
        key=lambda reading: (len(reading[1]), reading[0]),
    )
    then, now = (lengths(each - logged).mean() for each in (read, paths))
    return (
        f"These plans look wrong: {'; and '.join(found)}. Read that way, their mean error would "
        f"be {then:.2f} m, not {now:.2f} m. They are scored as given."
    )
