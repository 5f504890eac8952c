from argparse import Namespace

import cv2
import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_bytes
from drivepolicy.base.seeds import derive_seed
from drivepolicy.cli.planners import planning_settings, refuse_settings
from drivepolicy.data.dataset import Sample, SceneDataset, open_dataset
from drivepolicy.planners.loading import load_trained
from drivepolicy.viz.masks import with_masks
from drivepolicy.viz.sample import draw_sample
from drivepolicy.world.observation import ImageKind


def run(options: Namespace) -> None:
    if options.out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"--out {options.out} is no picture; end its name in .png or .jpg")
    if not options.policy:
        refuse_settings(options, "--policy")
    sample = _find(open_dataset(options.dataset), options.sample)
    picture = _draw_with_policy(sample, options) if options.policy else draw_sample(sample)
    picture = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    write_bytes(options.out, cv2.imencode(options.out.suffix, picture)[1].tobytes())
    print(f"{options.out}: {sample.header.name}, keyframe {sample.keyframe}, token {sample.id}")


def _draw_with_policy(sample: Sample, options: Namespace) -> np.ndarray:
    """The policy is shown the kind of image that it was trained on."""
    policy = load_trained(options.policy, options.allow_module, **planning_settings(options))
    from drivepolicy.planners.on_torch import TorchPlanner  # only now, since it loads torch

    planner = TorchPlanner(policy)
    images: ImageKind = planner.trained_on.images if planner.trained_on else "rendered"
    observation = sample.observe(planner.needs, images)
    if observation.pixels is None:
        raise InputError(
            f"{options.policy} was trained on photos, and {sample.id} has none; choose another "
            "--sample"
        )
    planner.reset(derive_seed(sample.id))
    plan = planner.plan(observation)
    picture = draw_sample(sample, planner.candidates, plan)
    if (grid := policy.encoder.mask_grid) is None:
        return picture
    return with_masks(picture, sample, grid, planner.masks(observation))


def _find(dataset: SceneDataset, wanted: str | None) -> Sample:
    samples = dataset.samples("all")
    if wanted is None:
        return next((sample for sample in samples if sample.has_photos()), samples[0])
    for sample in samples:
        if wanted in (sample.id, sample.header.name, f"{sample.header.name}:{sample.keyframe}"):
            return sample
    if len(found := [sample for sample in samples if sample.id.startswith(wanted)]) == 1:
        return found[0]
    scenes = {header.name: header for header in dataset.headers}
    scene = scenes.get(wanted.rpartition(":")[0], dataset.headers[0])
    raise InputError(
        f"--sample {wanted} matches {len(found)} samples of {dataset.path}; give a whole token, "
        f"or a scene and keyframe such as {scene.name}:0 to {scene.name}:{len(scene.sample_ids) - 1}"
    )
