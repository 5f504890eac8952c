"""A photo policy's training photos as class images. Each passes the frozen segmenter once."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from einops import rearrange

from drivepolicy.base.files import write_bytes
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import Sample
from drivepolicy.geometry.cameras import Rig
from drivepolicy.models.file import checksum
from drivepolicy.models.segmenter import Segmenter
from drivepolicy.render.sources import PHOTOS
from drivepolicy.training.sample_selection import TrainingSample
from drivepolicy.world.planner import Needs

_BATCH = 4  # keyframes


class SegmentedPhotos:
    """A folder with one PNG for each keyframe, in which its cameras lie one below the other."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._version = folder, ""
        self.source = replace(PHOTOS, of_classes=True, read=self._read)

    def add(self, samples: Sequence[TrainingSample], needs: Needs, segmenter: Segmenter) -> None:
        """Segments those of `source`, and their past frames. It keeps what an earlier run did."""
        self._version = checksum(str(needs.image_size), segmenter.state_dict())
        missing: dict[Path, tuple[Sample, Rig]] = {}
        for sample in dict.fromkeys(x.sample for x in samples if x.images is self.source):
            rig = PHOTOS.rig(needs, sample.scene.rig)
            for shown in sample.with_history(needs):
                if shown.has_photos_for(needs) and not (file := self._file(shown, rig)).exists():
                    missing[file] = shown, rig
        for files in progress(list(batched(missing, _BATCH, strict=False)), "segmenting photos"):
            photos = [torch.from_numpy(Sample.photos(*missing[file])) for file in files]
            with torch.inference_mode():
                painted = segmenter.paint(torch.cat(photos).to(segmenter.colours.device))
            sheets = painted.round().byte().cpu().split([len(x) for x in photos])
            for file, sheet in zip(files, sheets, strict=True):
                pixels = rearrange(sheet.numpy(), "camera colour v u -> (camera v) u colour")
                write_bytes(file, cv2.imencode(".png", pixels[..., ::-1])[1].tobytes())

    def _read(self, sample: Sample, rig: Rig) -> np.ndarray:
        sheet = cv2.imdecode(np.fromfile(self._file(sample, rig), np.uint8), cv2.IMREAD_COLOR_RGB)
        assert sheet is not None
        return rearrange(sheet, "(camera v) u colour -> camera colour v u", camera=len(rig.names))

    def _file(self, sample: Sample, rig: Rig) -> Path:
        about = repr((self._version, str(sample.header.path), sample.header.version, rig.names))
        scene = hashlib.sha256(about.encode()).hexdigest()[:16]
        return self.folder / scene / f"{sample.keyframe}.png"
