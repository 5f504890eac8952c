"""Image features from any timm model, and one more model for timm that suits a CPU."""

from typing import Any, Self

import timm
import torch
from timm.layers import ConvNormAct
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from timm.models._features import FeatureGetterNet
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.geometry.cameras import Size


class Backbone(nn.Module):
    """From uint8 [image, 3, height, width] to the last feature map of the given stride."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, stride: int, pretrained: bool, frozen: bool, image_size: Size | None
    ) -> None:
        super().__init__()
        # timm would also take an address, which a stranger's policy file must not make us fetch.
        if ":" in name or not timm.is_model(name):
            raise InputError(f"backbone '{name}' is not a timm model; see `timm.list_models()`")
        self.stride, self.frozen = stride, frozen
        try:
            options, self.multiple = _options(name, stride, image_size)
            net: Any = timm.create_model(name, pretrained, **options)
            if "img_size" in options:  # some take only squares, and say so only when they run
                with torch.no_grad():
                    net.eval()(torch.zeros(1, 3, *options["img_size"]))
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"timm cannot build the backbone '{name}' for images of {image_size} "
                f"({summary_of(error)}); try the size that it was designed for, or another backbone"
            ) from error
        if isinstance(net, EfficientNetFeatures | MobileNetV3Features):  # timm keeps all stages
            del net.blocks[net.feature_info.get("stage")[0] :]
        self.net = net.to(memory_format=torch.channels_last).requires_grad_(not frozen)
        self.channels: int = net.feature_info.channels()[0]
        self.channels_last = getattr(net, "output_fmt", None) == "NHWC"
        # Padded convolutions centre feature 0 on pixel 0, and patches on their own middle.
        first = next((layer for layer in net.modules() if isinstance(layer, nn.Conv2d)), None)
        patches = first is None or first.kernel_size == first.stride
        self.first_pixel = (stride - 1) / 2 if patches else 0.0
        self.multiple = max(self.multiple, stride if patches else 1)
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(net.pretrained_cfg[key]).view(3, 1, 1))
        self.train()

    def train(self, mode: bool = True) -> Self:
        """A frozen backbone also keeps its batch statistics, and drops nothing out."""
        return super().train(mode and not self.frozen)

    def forward(self, images: Tensor) -> Tensor:
        # Arithmetic first: with three channels last, it would not vectorise.
        pixels = images.float().sub_(self.mean).div_(self.std)
        rows, columns = (-side % self.multiple for side in images.shape[2:])
        if rows or columns:  # patches would drop the rest, which is the road nearest the car
            pixels = nn.functional.pad(pixels, (0, columns, 0, rows))
        features = self.net(pixels.contiguous(memory_format=torch.channels_last))[0]
        if isinstance(self.net, FeatureGetterNet):  # timm leaves out a transformer's last norm
            return nn.functional.layer_norm(features.movedim(1, -1), [self.channels]).movedim(-1, 1)
        return features.movedim(-1, 1) if self.channels_last else features


def _options(name: str, stride: int, image_size: Size | None) -> tuple[dict[str, Any], int]:
    """For `timm.create_model`, and what the sides of an image must be a multiple of."""
    with torch.device("meta"):
        outline: Any = timm.create_model(name, features_only=True)
    strides = [stage["reduction"] for stage in outline.feature_info.info]
    if stride not in strides:
        raise InputError(f"backbone '{name}' has the strides {sorted(set(strides))}, not {stride}")
    last = max(stage for stage, found in enumerate(strides) if found == stride)
    options: dict[str, Any] = {"features_only": True, "out_indices": [last]}
    if not outline.pretrained_cfg.get("fixed_input_size"):
        return options, 1
    if image_size is None:
        raise InputError(f"backbone '{name}' is built for one size; give its image_size")
    padded = tuple(side + -side % max(strides) for side in image_size)
    return {**options, "img_size": padded}, max(strides)


class _PlainNet(nn.Sequential):
    def __init__(self, **_: Any) -> None:
        super().__init__(
            # Straight to stride 4: on a CPU, a map at stride 2 would cost as much as all the rest.
            ConvNormAct(3, 24, 5, stride=4, padding=2),
            nn.Sequential(ConvNormAct(24, 48, 3, stride=2), ConvNormAct(48, 48, 3)),
        )
        self.feature_info = [
            {"num_chs": 24, "reduction": 4, "module": "0"},
            {"num_chs": 48, "reduction": 8, "module": "1"},
        ]


default_cfgs = generate_default_cfgs({"plainnet": {}})  # timm looks for this name


@register_model
def plainnet(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """Three plain convolutions. Rendered images need no more, and it trains quickly."""
    features = {"out_indices": (0, 1)}
    return build_model_with_cfg(_PlainNet, "plainnet", pretrained, feature_cfg=features, **kwargs)
