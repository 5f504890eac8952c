"""Where a planner's images come from. Other code asks a source what it can do, not its name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from drivepolicy.base.choices import ImageKind, Weather, check_choice
from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import Rig
from drivepolicy.render.classes import paint
from drivepolicy.render.style import DAYLIGHT, Style
from drivepolicy.render.textured.views import look_for, render_labels, render_textured
from drivepolicy.render.views import render_cameras
from drivepolicy.world.camera_choice import at_class_size, fit_rig, fit_virtual_rig
from drivepolicy.world.observation import GREY
from drivepolicy.world.planner import Needs
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trained_on import TrainedOn


class CameraFrame(NamedTuple):
    """One firing of the cameras, before it has become pixels."""

    state: WorldState
    rig: Rig  # the planner's cameras, at its image size
    photos: np.ndarray | None = None  # for a source that shows photos
    style: Style = DAYLIGHT  # for the flat look
    look_seed: int | None = None  # for the textured one, in place of the drive's own
    true_rig: Rig | None = None  # that a render looks through, if `rig` is miscalibrated


@dataclass(frozen=True)
class ImageSource:
    name: ImageKind  # in options, results and policy files
    draw: Callable[[CameraFrame], np.ndarray | None]
    from_photos: bool = False  # it needs a log's photos, and the very cameras that took them
    is_rendered: bool = False  # it draws the map and the boxes, in any style
    any_pose: bool = True  # it can show a pose that the log never had
    weather: Weather | None = None  # of textured images; with None, each drive has its own
    of_classes: bool = False  # it shows each pixel's class, at the planner's `class_size`
    read: Callable[[Any, Rig], np.ndarray] | None = None  # in place of a sample's own photos

    def rig(self, needs: Needs, rig: Rig) -> Rig:
        """The cameras that a planner gets on a vehicle with `rig`."""
        rig = fit_rig(needs, rig) if self.from_photos else fit_virtual_rig(needs, rig)
        return at_class_size(needs, rig) if self.of_classes else rig

    def pixels(self, frame: CameraFrame) -> np.ndarray | None:
        """RGB uint8 [camera, 3, height, width], or None where photos are missing."""
        return self.draw(frame) if frame.rig.names else np.empty((0, 3, 0, 0), np.uint8)


def _photos(frame: CameraFrame) -> np.ndarray | None:
    return frame.photos


def _render(frame: CameraFrame) -> np.ndarray:
    return render_cameras(frame.state, frame.true_rig or frame.rig, frame.style)


def _render_textured(weather: Weather | None, frame: CameraFrame) -> np.ndarray:
    look = look_for(frame.state, frame.look_seed, weather)
    return render_textured(frame.state, frame.true_rig or frame.rig, look).images


def _render_classes(frame: CameraFrame) -> np.ndarray:
    look = look_for(frame.state, frame.look_seed)
    return paint(render_labels(frame.state, frame.true_rig or frame.rig, look))


def _grey(frame: CameraFrame) -> np.ndarray:
    return np.full((len(frame.rig.names), 3, *frame.rig.sizes[0]), GREY, np.uint8)


PHOTOS = ImageSource("photos", _photos, from_photos=True, any_pose=False)
REPROJECTED = ImageSource("reprojected", _photos, from_photos=True)
RENDERED = ImageSource("rendered", _render, is_rendered=True)
TEXTURED = ImageSource("textured", partial(_render_textured, None), is_rendered=True)
CLASSES = ImageSource("classes", _render_classes, is_rendered=True, of_classes=True)
BLANK = ImageSource("blank", _grey)
_SOURCES = {x.name: x for x in (PHOTOS, REPROJECTED, RENDERED, TEXTURED, CLASSES, BLANK)}


def image_source(images: ImageKind | ImageSource) -> ImageSource:
    if isinstance(images, ImageSource):
        return images
    check_choice("images", images, ImageKind)
    return _SOURCES[images]


def asked_images(images: ImageKind | None, weather: Weather | None) -> ImageSource | None:
    """From a user's two keywords. A weather alone asks for textured images."""
    if weather is None:
        return images and image_source(images)
    check_choice("weather", weather, Weather)
    if images not in (None, TEXTURED.name):
        raise InputError(f"{images} images have no `weather`; give `images='textured'`")
    return replace(TEXTURED, draw=partial(_render_textured, weather), weather=weather)


def known_sources(trained_on: TrainedOn) -> list[ImageSource]:
    """Those of a policy's training. Class images come last, since they spare it the seeing."""
    return sorted(map(image_source, trained_on.kinds), key=lambda source: source.of_classes)


def known_look(trained_on: TrainedOn | None) -> ImageSource:
    """The first kind of rendered image that a policy was trained on, or else the flat one."""
    known = [] if trained_on is None else known_sources(trained_on)
    return next((source for source in known if source.is_rendered), RENDERED)
