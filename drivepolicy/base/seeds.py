"""Seeds derived from names, so that no result depends on the order or place of the work."""

import hashlib

import numpy as np


def derive_seed(*parts: str | int) -> int:
    """A 32-bit seed that is the same on every machine for the same parts."""
    return int(derive_rng(*parts).integers(2**32))


def derive_rng(*parts: str | int) -> np.random.Generator:
    digest = hashlib.sha256("\0".join(map(str, parts)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def draw_noise(seed: int, shape: tuple[int, ...]) -> np.ndarray:
    """For each sample, so that no plan depends on its batch, device or runtime."""
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
