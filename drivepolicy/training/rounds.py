"""Epochs of a set length, into which new samples are mixed, as DAgger's are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from drivepolicy.training.sample_selection import TrainingSample
from drivepolicy.training.samples import PooledShuffle, Samples


@dataclass(frozen=True)
class Rounds:
    batches: int  # in each
    share: float  # of its samples that may be new
    held_scenes: int  # that these take, in each process
    # From the round's number, whether training on it has begun, and the most that it may give.
    new_samples: Callable[[int, bool, int], list[TrainingSample]]

    def samples(self, number: int, has_begun: bool, own: Samples, order: PooledShuffle) -> Samples:
        """A round's new samples, and the datasets' `own` from where the round before left off."""
        most = round(self.share * len(order))
        new = self.new_samples(number, has_begun, most)
        passes, place = divmod(number * (len(order) - most), len(own))
        rest = np.resize(np.roll(order.of_epoch(passes), -place), len(order) - len(new))
        return Samples(new + [own.samples[i] for i in rest], own.form, own.augmentations, own.seed)
