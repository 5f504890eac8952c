"""Class images: each pixel in the colour of its label, as a photo policy's driver sees it."""

import numpy as np

from drivepolicy.render.textured.palette import Label, rgb

# The ground is as in the flat look, so that a driver can start from a policy for that.
_CODES = {
    Label.SKY: "96b9dc",
    Label.GROUND: "688058",
    Label.PAVEMENT: "a6a096",
    Label.ROAD: "4e5056",
    Label.MARKING: "f0f0f0",
    Label.VEHICLE: "1428dc",
    Label.CYCLIST: "8c14e6",
    Label.PEDESTRIAN: "e614c8",
    Label.OBSTACLE: "f07832",
    Label.STRUCTURE: "8c6e46",
    Label.VEGETATION: "467828",
    Label.GREEN_LIGHT: "00ff78",
    Label.AMBER_LIGHT: "ffdc00",
    Label.RED_LIGHT: "ff0000",
    Label.GIVE_WAY_SIGN: "00dcff",
    Label.STOP_SIGN: "8c0028",
    Label.BONNET: "606060",
}
CLASS_COLOURS = rgb(" ".join(_CODES[label] for label in Label)).astype(np.uint8)  # [label, 3]


def paint(labels: np.ndarray) -> np.ndarray:
    """RGB uint8 [..., 3, height, width] from labels [..., height, width]."""
    return np.stack([channel.take(labels) for channel in CLASS_COLOURS.T], axis=-3)
