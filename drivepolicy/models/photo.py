"""The photo policies' encoder: a segmenter, and inverse perspective mapping of its classes."""

import inspect
from typing import Any, Self

import torch
from torch import Tensor

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import Size
from drivepolicy.models.foundation import PATCH
from drivepolicy.models.ipm import IpmEncoder
from drivepolicy.models.part import Encoder, Inputs, Tokens
from drivepolicy.models.segmenter import IMAGE_SIZE, STRIDE, Segmenter, load_segmenter
from drivepolicy.models.spoiling import spoil


class PhotoEncoder(IpmEncoder):
    """An `IpmEncoder` behind the frozen segmenter, so that it sees renders and photos alike.

    Images of half its size are class images, which bypass the segmenter. Training on those costs
    a fraction as much. Training also spoils the classes, as the segmenter may.

    Args:
        image_size: Multiples of 14. `fit` sets it.
        pretrained: Begin with the segmenter that ships. A policy file holds its own.
        **settings: Those of `IpmEncoder`.
    """

    class_size: Size
    forward = Encoder.forward  # so that a planner segments each image once

    def __init__(
        self, image_size: Size = IMAGE_SIZE, pretrained: bool = True, **settings: Any
    ) -> None:
        super().__init__(image_size=image_size, **settings)
        if min(image_size) < PATCH or image_size[0] % PATCH or image_size[1] % PATCH:
            raise InputError(
                f"the segmenter takes sides that are multiples of {PATCH}; set "
                f"`model.image_size={list(IMAGE_SIZE)}`"
            )
        defaults = inspect.signature(IpmEncoder.__init__).parameters.values()
        stored = {x.name: x.default for x in defaults if x.default is not x.empty}
        self.arguments = stored | self.arguments  # a later release may change the defaults
        self.class_size = image_size[0] // STRIDE, image_size[1] // STRIDE
        self.segmenter = (load_segmenter() if pretrained else Segmenter()).requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.segmenter.eval()
        return self

    def features(self, images: Tensor) -> Tensor:
        classes = images.flatten(0, 2)
        if images.shape[-2:] != self.class_size:
            classes = self.segmenter.paint(classes)
        classes = spoil(classes, self.segmenter.colours) if self.training else classes.float()
        return classes.unflatten(0, images.shape[:3])

    def tokens(self, features: Tensor, inputs: Inputs) -> Tokens:
        zoom = self.class_size[1] / inputs.images.shape[-1]
        pixels, depths = inputs.projections.split([2, 1], dim=-2)
        projections = torch.cat([zoom * pixels + (zoom - 1) / 2 * depths, depths], dim=-2)
        return super().forward(inputs._replace(images=features, projections=projections))
