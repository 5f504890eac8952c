"""The frozen backbone under the segmenter: DINOv2 ViT-S/14 (Oquab et al., 2023; Apache 2.0).

Its weights are no part of any policy. A process holds them once, for all of its policies.
"""

from functools import cache, lru_cache
from typing import Any

import safetensors.torch
import timm
import torch
from einops import rearrange
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from timm.layers import resample_abs_pos_embed
from torch import Tensor

from drivepolicy.base.errors import InputError

_MODEL = "vit_small_patch14_dinov2.lvd142m"
_REPOSITORY, _FILE = f"timm/{_MODEL}", "model.safetensors"
_BLOCKS = (2, 5, 8, 11)  # early ones know edges, and late ones know what things are
_CHUNK = 6  # images at a time on a CPU, where larger arrays are mapped afresh at each allocation

PATCH = 14  # pixels
CHANNELS = 384 * len(_BLOCKS)


@torch.no_grad()
def patch_features(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    """[image, CHANNELS, row, column] of normalised images, whose sides are multiples of a patch."""
    chunks = pixels.split(_CHUNK) if pixels.is_cpu else [pixels]
    return torch.cat([_features(chunk, dtype) for chunk in chunks])


def _features(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    net, (rows, columns) = _network(pixels.device, dtype), (x // PATCH for x in pixels.shape[2:])
    with torch.autocast(pixels.device.type, enabled=False):
        patches = net.patch_embed.proj(pixels.to(dtype)).flatten(2).mT
        tokens = torch.cat([net.cls_token.expand(len(pixels), -1, -1), patches], dim=1)
        tokens, found = tokens + _positions(net, rows, columns), []
        for index, block in enumerate(net.blocks):
            tokens = block(tokens)
            if index in _BLOCKS:
                found.append(net.norm(tokens[:, 1:]))
    pattern = "image (row column) channel -> image channel row column"
    return rearrange(torch.cat(found, dim=-1), pattern, row=rows)


@cache
@torch.inference_mode(False)  # training may use it later
def _network(device: torch.device, dtype: torch.dtype) -> Any:
    with torch.device("meta"):
        net = timm.create_model(_MODEL)
    net.load_state_dict(safetensors.torch.load_file(_weights_file()), assign=True)
    return net.requires_grad_(False).eval().to(device, dtype)


@lru_cache(16)
@torch.inference_mode(False)
def _positions(net: Any, rows: int, columns: int) -> Tensor:
    """timm would resample them for each image, with an operator that ONNX lacks."""
    return resample_abs_pos_embed(net.pos_embed, [rows, columns])


def _weights_file() -> str:
    """Once it has been downloaded, the hub is not asked again."""
    if isinstance(cached := try_to_load_from_cache(_REPOSITORY, _FILE), str):
        return cached
    try:
        return hf_hub_download(_REPOSITORY, _FILE)
    except OSError as error:
        raise InputError(
            f"the segmenter's backbone, {_REPOSITORY} (88 MB), cannot be downloaded from Hugging "
            f"Face ({type(error).__name__}). Connect once, or copy the folder ~/.cache/huggingface "
            "from a machine that has it"
        ) from error
