"""Which kind of image each training sample gets."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from pytorch_lightning import Trainer

from drivepolicy.base.errors import InputError
from drivepolicy.data.dataset import SceneDataset
from drivepolicy.models.segmenter import Segmenter
from drivepolicy.render.sources import CLASSES, RENDERED, TEXTURED, ImageSource
from drivepolicy.training.processes import from_all, process_rank
from drivepolicy.training.sample_selection import TrainingSample
from drivepolicy.training.segmenter.adapting import adapted
from drivepolicy.training.segmenter.stored import SegmentedPhotos
from drivepolicy.world.planner import Needs


@dataclass
class TrainingImages:
    """What the user asked for, but a photo policy gets class images where it can."""

    asked: ImageSource | None  # with None, each dataset's own
    textured: float  # share of the rendered samples
    adapting_photos: int
    segmented: SegmentedPhotos | None = None  # for a photo policy

    def suit(self, needs: Needs, trainer: Trainer | None) -> None:
        """Call this first. Segmented photos go into the folder of the trainer's run."""
        if self.textured and (needs.class_size or self.asked is CLASSES):
            raise InputError(
                "class images cannot be mixed with textured ones; set `data.textured=0`, and to "
                "train on those alone `data.images='textured'`"
            )
        if needs.class_size is None or self.segmented is not None:
            return
        if trainer is None:
            weakref.finalize(self, shutil.rmtree, run := tempfile.mkdtemp(), ignore_errors=True)
        else:
            run = trainer.default_root_dir
        self.segmented = SegmentedPhotos(Path(run, "classes"))

    def of(self, dataset: SceneDataset) -> ImageSource:
        images = self.asked or dataset.own_images
        if self.segmented is None:
            return images
        return self.segmented.source if images.from_photos else self.drawn

    @property
    def drawn(self) -> ImageSource:
        """For drives that are mixed in. A batch has class images alone, or none."""
        if self.asked in (TEXTURED, CLASSES):
            return self.asked
        return RENDERED if self.segmented is None else CLASSES

    def adapted_weights(
        self, segmenter: Segmenter, samples: Sequence[TrainingSample], needs: Needs
    ) -> dict[str, torch.Tensor]:
        """For the photos among `samples`. The first process adapts for all, on its own share."""
        weights = {}
        if process_rank() == 0:
            photos = [x.sample for x in samples if x.images.from_photos]
            weights = adapted(segmenter, photos, needs, self.adapting_photos).cpu().state_dict()
        return from_all(weights)[0]
