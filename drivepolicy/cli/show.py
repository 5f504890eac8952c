from argparse import Namespace

import cv2

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import atomic_path
from drivepolicy.data.dataset import Dataset, Sample, open_dataset
from drivepolicy.viz.sample import draw_sample


def run(options: Namespace) -> None:
    if options.out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"--out {options.out} is no picture; end its name in .png or .jpg")
    sample = _find(open_dataset(options.dataset), options.sample)
    picture = cv2.cvtColor(draw_sample(sample), cv2.COLOR_RGB2BGR)
    with atomic_path(options.out) as partial:
        partial.write_bytes(cv2.imencode(options.out.suffix, picture)[1].tobytes())
    print(f"{options.out}: {sample.header.name}, keyframe {sample.keyframe}, token {sample.token}")


def _find(dataset: Dataset, wanted: str | None) -> Sample:
    samples = dataset.samples("all")
    if wanted is None:
        return next((sample for sample in samples if sample.has_photos()), samples[0])
    for sample in samples:
        if wanted in (sample.token, sample.header.name, f"{sample.header.name}:{sample.keyframe}"):
            return sample
    if len(found := [sample for sample in samples if sample.token.startswith(wanted)]) == 1:
        return found[0]
    scenes = {header.name: header for header in dataset.headers}
    scene = scenes.get(wanted.rpartition(":")[0], dataset.headers[0])
    raise InputError(
        f"--sample {wanted} matches {len(found)} samples of {dataset.path}; give a whole token, "
        f"or a scene and keyframe such as {scene.name}:0 to {scene.name}:{len(scene.tokens) - 1}"
    )
