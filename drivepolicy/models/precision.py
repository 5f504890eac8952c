"""Where half precision pays."""

import torch


def has_bf16_instructions(device: torch.device) -> bool:
    """Without them, a processor is slower in bf16 than in float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
