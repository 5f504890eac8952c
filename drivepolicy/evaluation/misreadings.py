"""Notices plans that would fit the log far better if they were read another way."""

from itertools import product

import numpy as np

from drivepolicy.metrics.paths import lengths

_FAR_BETTER = 0.7  # of the error as given
_AS_GOOD = 1.05  # a simpler reading within this of the best one wins


def misreading(paths: np.ndarray, logged: np.ndarray) -> str | None:
    """For [sample, 6, 2] in the lidar's axes. The plans are still scored as they were given."""
    readings = []
    for summed, swapped, signs in product((0, 1), (0, 1), product((1, -1), repeat=2)):
        read = (paths.cumsum(axis=1) if summed else paths)[..., :: -1 if swapped else 1] * signs
        signs_of = {
            "steps from point to point, not positions": summed,
            "their x and y are swapped, as with the wrong 'frame'": swapped,
            "left and right are swapped": not swapped and signs[0] < 0,
            "they run backwards": not swapped and signs[1] < 0,
        }
        readings.append((lengths(read - logged).mean(), [k for k, x in signs_of.items() if x]))
    as_given, best = readings[0][0], min(error for error, _ in readings)
    if not best < _FAR_BETTER * as_given:
        return None
    error, faults = min(
        (reading for reading in readings if reading[0] <= _AS_GOOD * best),
        key=lambda reading: (len(reading[1]), reading[0]),
    )
    return (
        f"These plans look wrong: {'; and '.join(faults)}. Read that way, their mean error would "
        f"be {error:.2f} m, not {as_given:.2f} m. They are scored as given."
    )
