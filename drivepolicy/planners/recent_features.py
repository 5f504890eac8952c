"""What the backbone made of the latest images, so that none passes it twice."""

from collections import deque
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class _Entry:
    pixels: bytes  # comparing these ends at the first difference, where a hash would read all
    features: np.ndarray


class RecentFeatures:
    """They are found by their pixels, so they hold across resets, and from sample to sample."""

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque()  # the one that was last used is last

    def copy(self) -> "RecentFeatures":
        twin = RecentFeatures()
        twin._entries = self._entries.copy()
        return twin

    def find(self, images: np.ndarray) -> dict[int, np.ndarray]:
        """The features of those that it has, by their index into `images`."""
        entries = map(self._use, (image.tobytes() for image in images))
        return {i: entry.features for i, entry in enumerate(entries) if entry is not None}

    def add(self, images: np.ndarray, features: np.ndarray, frames: int) -> None:
        """Adds one frame's images, and forgets all but so many frames' worth."""
        for image, own in zip(images, features, strict=True):
            if self._use(pixels := image.tobytes()) is None:
                self._entries.append(_Entry(pixels, own))
        while len(self._entries) > frames * len(images):
            self._entries.popleft()

    def _use(self, pixels: bytes) -> _Entry | None:
        entry = next((each for each in self._entries if each.pixels == pixels), None)
        if entry is not None:
            self._entries.remove(entry)
            self._entries.append(entry)
        return entry
