"""Image features from any timm model, and one more model for timm that suits a CPU."""

from typing import Any

import timm
import torch
from timm.layers import ConvNormAct
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor, nn

from drivepolicy.base.errors import InputError


class Backbone(nn.Module):
    """From uint8 [image, 3, height, width] to the first feature map of the given stride."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, stride: int, pretrained: bool) -> None:
        super().__init__()
        # timm would also take an address, which a stranger's policy file must not make us fetch.
        if ":" in name or not timm.is_model(name):
            raise InputError(f"backbone '{name}' is not a timm model; see `timm.list_models()`")
        with torch.device("meta"):
            outline: Any = timm.create_model(name, features_only=True)
        strides = outline.feature_info.reduction()
        if stride not in strides:
            raise InputError(f"backbone '{name}' has the strides {strides}, not {stride}")
        stage = strides.index(stride)
        net: Any = timm.create_model(name, pretrained, features_only=True, out_indices=[stage])
        self.net = net.to(memory_format=torch.channels_last)
        self.channels: int = net.feature_info.channels()[0]
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(net.pretrained_cfg[key]).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        # Arithmetic first: with three channels last, it would not vectorise.
        pixels = images.float().sub_(self.mean).div_(self.std)
        return self.net(pixels.contiguous(memory_format=torch.channels_last))[0]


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
