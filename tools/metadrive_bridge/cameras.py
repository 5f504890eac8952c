"""The cameras of a `Rig`, mounted on MetaDrive's car.

MetaDrive's own camera has one fixed lens and mount, and its 16-fold multisampling takes seconds a
frame without a GPU. These draw the same scene side by side into one plain buffer.
"""

from typing import Any

import numpy as np
from panda3d import core as panda

import drivepolicy as dp
from tools.metadrive_bridge.conversions import chassis_from_camera, film_offset

_NEAR, _FAR = 0.5, 100_000.0  # m. The sky is a box tens of kilometres wide


class Cameras:
    """All cameras of the rig must have one size, as they do after `Rig.fitted`."""

    def __init__(self, engine: Any, rig: dp.Rig, mask: panda.BitMask32) -> None:
        self._engine, self._names = engine, rig.names
        count, (height, width) = len(rig.names), rig.sizes[0].tolist()
        properties = panda.FrameBufferProperties()
        properties.set_rgba_bits(16, 16, 16, 16)  # 8 bits of linear light would band in the dark
        properties.set_float_color(True)
        properties.set_depth_bits(24)
        self._texture = panda.Texture()
        self._buffer = engine.win.make_texture_buffer(
            "rig", count * width, height, self._texture, to_ram=True, fbp=properties
        )
        self._buffer.set_active(False)
        self._chassis = engine.render.attach_new_node("rig")
        for i, name in enumerate(rig.names):
            camera = panda.Camera(name, _lens(rig.intrinsics[i], (height, width)))
            camera.set_camera_mask(mask)
            node = self._chassis.attach_new_node(camera)
            # Panda3D's matrices multiply row vectors.
            node.set_mat(panda.LMatrix4f(*chassis_from_camera(rig.ego_from_camera[i]).T.flat))
            self._buffer.make_display_region(i / count, (i + 1) / count, 0, 1).set_camera(node)

    def capture(self, car: Any) -> dict[str, np.ndarray]:
        """RGB uint8 [height, width, 3] by name. The cameras pitch and roll with the car's body."""
        self._chassis.set_mat(car.origin.get_mat(self._engine.render))
        self._buffer.set_active(True)  # only now, or MetaDrive would draw it in each step
        self._engine.graphicsEngine.render_frame()
        self._buffer.set_active(False)
        upside_down = np.frombuffer(self._texture.get_ram_image_as("RGB"), np.float32)
        strip = _tone_mapped(upside_down.reshape(self._texture.get_y_size(), -1, 3)[::-1])
        return dict(zip(self._names, np.hsplit(strip, len(self._names)), strict=True))


def _lens(intrinsics: np.ndarray, size: tuple[int, int]) -> panda.PerspectiveLens:
    """Its film is measured in pixel widths."""
    height, width = size
    pixel_height = intrinsics[0, 0] / intrinsics[1, 1]
    right, up = film_offset(intrinsics, size)
    lens = panda.PerspectiveLens()
    lens.set_film_size(width, height * pixel_height)
    lens.set_focal_length(intrinsics[0, 0])
    lens.set_film_offset(right, up * pixel_height)
    lens.set_near_far(_NEAR, _FAR)
    return lens


def _tone_mapped(light: np.ndarray) -> np.ndarray:
    """The filmic curve of Hejl and Burgess-Dawson, which MetaDrive's camera applies in a shader."""
    x = np.fmax(light - 0.004, 0.0).clip(max=1e3)  # its shaders leave a few pixels not finite
    return np.rint(255 * x * (6.2 * x + 0.5) / (x * (6.2 * x + 1.7) + 0.06)).astype(np.uint8)
