"""From a photo to what each pixel shows. It has learned on textured renders alone."""

import math
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import ConvNormAct
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.foundation import CHANNELS, PATCH, patch_features
from drivepolicy.models.precision import has_bf16_instructions
from drivepolicy.render.classes import CLASS_COLOURS
from drivepolicy.render.textured.palette import Label

WEIGHTS = Path(__file__).with_name("segmenter.safetensors")
IMAGE_SIZE = 140, 336  # at which it was trained
STRIDE = 2  # pixels along the side of a cell that gets one class

_WIDTH, _FINE_WIDTH = 128, 16
_SHARPNESS = 2.0  # times the logits: class images then have edges like those that drivers learn on


class Segmenter(nn.Module):
    """A small decoder on a frozen DINOv2, which is downloaded on first use.

    Attributes:
        classes: The name of each class, by its index. They are those of `Label`, in lower case.
    """

    classes = tuple(label.name.lower() for label in Label)
    mean: Tensor
    std: Tensor
    colours: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.exact = False  # whether the backbone runs in float32 even where bf16 is faster
        self.narrow = nn.Sequential(nn.Dropout2d(0.15), ConvNormAct(CHANNELS, _WIDTH, 1))
        self.context = nn.Sequential(ConvNormAct(_WIDTH, _WIDTH, 3), ConvNormAct(_WIDTH, _WIDTH, 3))
        cells = PATCH // STRIDE
        self.widen = nn.Sequential(
            nn.Conv2d(_WIDTH, _FINE_WIDTH * cells**2, 1), nn.PixelShuffle(cells)
        )
        # The pixels themselves place edges within a patch, and tell the colour of a distant lamp.
        self.detail = nn.Sequential(
            ConvNormAct(3, _FINE_WIDTH, 2 * STRIDE, stride=STRIDE, padding=1), nn.Dropout2d(0.1)
        )
        self.out = nn.Sequential(
            ConvNormAct(2 * _FINE_WIDTH, 2 * _FINE_WIDTH, 3),
            nn.Conv2d(2 * _FINE_WIDTH, len(Label), 1),
        )
        for name, values in {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}.items():
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)
        self.register_buffer("colours", torch.tensor(CLASS_COLOURS).float(), persistent=False)

    def segment(self, image: np.ndarray) -> np.ndarray:
        """Returns uint8 [height, width]: each pixel's index into `classes`.

        Args:
            image: RGB uint8 [height, width, 3] or grey [height, width], of any size. It is scaled
                to about 140 x 336 pixels, in its own proportions.
        """
        image = np.asarray(image)
        if (
            image.dtype != np.uint8
            or image.shape[2:] not in ((), (3,))
            or image.ndim < 2
            or not image.size
        ):
            raise InputError(
                f"the image is {image.dtype} {list(image.shape)}; give RGB uint8 "
                "[height, width, 3], or grey [height, width]"
            )
        height, width = image.shape[:2]
        zoom = math.sqrt(math.prod(IMAGE_SIZE) / (height * width))
        size = [PATCH * max(round(zoom * side / PATCH), 1) for side in (width, height)]
        small = np.atleast_3d(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
        pixels = torch.from_numpy(small).permute(2, 0, 1).expand(1, 3, -1, -1)
        with torch.inference_mode():
            logits = self(pixels.to(self.mean.device))[0].float().cpu().numpy()
        return _likeliest(logits, height, width)

    def forward(self, images: Tensor) -> Tensor:
        """Logits [image, class, row, column] of RGB uint8 [image, 3, height, width]."""
        return self.decode(images, self.features(images))

    def features(self, images: Tensor) -> Tensor:
        """The frozen part, which is nearly all of the work."""
        halved = not self.exact and has_bf16_instructions(images.device)
        return patch_features(self._normalised(images), torch.bfloat16 if halved else torch.float)

    def decode(self, images: Tensor, features: Tensor) -> Tensor:
        patches = self.narrow(features.float())
        coarse = self.widen(patches + self.context(patches))
        return self.out(torch.cat([coarse, self.detail(self._normalised(images))], dim=1))

    def paint(self, images: Tensor) -> Tensor:
        """Class images [image, 3, row, column]. Where it is unsure, colours mix."""
        shares = (_SHARPNESS * self(images).float()).movedim(1, -1).softmax(-1)
        return (shares @ self.colours).movedim(-1, 1)

    def _normalised(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


def _likeliest(logits: np.ndarray, height: int, width: int) -> np.ndarray:
    """Class by class, so that a large image takes little memory."""
    labels, best = np.zeros((height, width), np.uint8), np.full((height, width), -np.inf, "f4")
    for label in np.unique(logits.argmax(0)):
        own = cv2.resize(logits[label], (width, height))
        labels[own > best] = label
        np.maximum(best, own, out=best)
    return labels


def load_segmenter(device: str = "cpu") -> Segmenter:
    """Loads the segmenter of `act-photo` and `diffusion-photo`.

    Args:
        device: Such as cuda.
    """
    segmenter = Segmenter()
    segmenter.load_state_dict(safetensors.torch.load_file(WEIGHTS))
    return segmenter.to(device).eval()
