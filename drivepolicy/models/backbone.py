"""Image features from any timm model, and one more model for timm that suits a CPU."""

from functools import partial
from typing import Any, Self

import timm
import torch
from einops import rearrange
from timm.layers import ConvNormAct
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from timm.models._features import FeatureGetterNet
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.geometry.cameras import Size

_CHANNEL_BLOCK = 16  # floats in an AVX-512 register


class Backbone(nn.Module):
    """From uint8 [image, 3, height, width] to the last feature map of the given stride."""

    mean: Tensor
    std: Tensor

    @torch.inference_mode(False)  # `_weights_in_use` needs autograd, whatever the caller's mode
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
            if isinstance(net, EfficientNetFeatures | MobileNetV3Features):  # timm keeps all stages
                del net.blocks[net.feature_info.get("stage")[0] :]
            # This is also the trial: some take only certain sizes, and say so only when they run.
            size = image_size or net.pretrained_cfg["input_size"][1:]
            padded = size[0] + -size[0] % stride, size[1] + -size[1] % stride
            used = _weights_in_use(net, options.get("img_size", padded))
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"timm cannot build the backbone '{name}' for images of {image_size} "
                f"({summary_of(error)}); try the size that it was designed for, or another backbone"
            ) from error
        for weight in net.parameters():  # DDP waits for every gradient that is required
            weight.requires_grad_(weight in used and not frozen)
        self.net = net.to(memory_format=torch.channels_last)
        self.channels: int = net.feature_info.channels()[0]
        self.channels_last = getattr(net, "output_fmt", None) == "NHWC"
        # Padded convolutions centre feature 0 on pixel 0, and patches on their own middle.
        first = next((layer for layer in net.modules() if isinstance(layer, nn.Conv2d)), None)
        patches = first is None or first.kernel_size == first.stride
        self.first_pixel = (stride - 1) / 2 if patches else 0.0
        self.multiple = max(self.multiple, stride if patches else 1)
        for layer in net.modules():
            if isinstance(layer, nn.Conv2d) and _overruns_its_buffer(layer):
                layer.register_forward_pre_hook(partial(_subsample, layer.stride))
                layer.stride = (1, 1)
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(net.pretrained_cfg[key]).view(3, 1, 1))
        self.train()

    def train(self, mode: bool = True) -> Self:
        """A frozen backbone also keeps its batch statistics, and drops nothing out."""
        return super().train(mode and not self.frozen)

    def map_images(self, images: Tensor, projection: nn.Module) -> Tensor:
        """The features of `Inputs.images`, each through `projection`, with the same first axes."""
        batch, frames = images.shape[:2]
        features = projection(self(rearrange(images, "b f camera ... -> (b f camera) ...")))
        return rearrange(features, "(b f camera) ... -> b f camera ...", b=batch, f=frames)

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


def _weights_in_use(net: nn.Module, size: Size) -> set[Tensor]:
    """Those that reach the feature map in training. It leaves the net and chance as they were."""
    net.train().requires_grad_()
    statistics = {name: value.clone() for name, value in net.named_buffers()}
    images = torch.zeros(2, 3, *size)  # a batch norm needs two, where it follows pooling
    # Only the graph is wanted, so no activation is kept.
    forgetting = torch.autograd.graph.saved_tensors_hooks(lambda _: None, torch.as_tensor)
    with torch.random.fork_rng(devices=[]), torch.enable_grad(), forgetting:
        waiting = [torch.func.functional_call(net, statistics, images)[0].grad_fn]
    reached = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in reached:
            reached.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in reached if hasattr(node, "variable")}


def _overruns_its_buffer(layer: nn.Conv2d) -> bool:
    """oneDNN corrupts the heap in the backward pass of these, with channels last.

    Its buffer for the pixels that a strided 1x1 kernel reads is too small for a block of channels.
    """
    strided = layer.kernel_size == (1, 1) and layer.stride != (1, 1) and layer.padding == (0, 0)
    return strided and layer.in_channels // layer.groups < _CHANNEL_BLOCK


def _subsample(stride: tuple[int, ...], _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][..., :: stride[0], :: stride[1]]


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
