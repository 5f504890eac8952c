"""`show`."""

from typing import TYPE_CHECKING, Unpack

from drivepolicy.api.keywords import (
    PathLikeOrText,
    SamplingSettings,
    checks_keywords,
    output_file,
)
from drivepolicy.base.errors import InputError
from drivepolicy.base.files import write_bytes

if TYPE_CHECKING:
    import numpy as np

    from drivepolicy.api.keywords import PlannerLike
    from drivepolicy.api.results import Written
    from drivepolicy.data.dataset import Sample


@checks_keywords
def show(
    dataset: PathLikeOrText,
    out: PathLikeOrText,
    *,
    sample: str | None = None,
    policy: "PlannerLike | None" = None,
    **settings: Unpack[SamplingSettings],
) -> "Written":
    """Draws one sample: its cameras, the bird's-eye view, the boxes and the logged future.

    Args:
        dataset: The dataset.
        out: The .png or .jpg file to write.
        sample: A token or its start, SCENE, or SCENE:KEYFRAME. By default, the first with photos.
        policy: A trained policy whose plans to draw, with its BEV masks if it has any.
        **settings: See `SamplingSettings`.
    """
    import cv2

    from drivepolicy.api.planners import refuse_settings
    from drivepolicy.api.results import Written
    from drivepolicy.data.dataset import open_dataset
    from drivepolicy.viz.sample import draw_sample

    path = output_file("out", out)
    if path is None or path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"`out={out}` is no picture; end its name in .png or .jpg")
    if policy is None:
        refuse_settings(settings, "policy")
    found = open_dataset(dataset).find(sample)
    picture = draw_sample(found) if policy is None else _draw_with_policy(found, policy, settings)
    write_bytes(
        path, cv2.imencode(path.suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()
    )
    return Written(path, f"{found.header.name}, keyframe {found.keyframe}, token {found.id}")


def _draw_with_policy(
    sample: "Sample", policy: "PlannerLike", settings: SamplingSettings
) -> "np.ndarray":
    """The policy is shown the kind of image that it was trained on."""
    from drivepolicy.base.seeds import derive_seed
    from drivepolicy.planners.sources import pytorch_planner
    from drivepolicy.render.sources import known_look
    from drivepolicy.viz.masks import with_masks
    from drivepolicy.viz.sample import draw_sample

    planner = pytorch_planner(policy, settings)
    images = planner.trained_on.images if planner.trained_on else "rendered"
    if planner.needs.class_size is not None:  # it takes either
        images = "photos" if sample.has_photos_for(planner.needs) else "textured"
    observation = sample.observe(planner.needs, images)
    if observation.pixels is None:
        raise InputError(
            f"{planner.name} was trained on photos, and {sample.id} has none; choose another "
            "`sample`"
        )
    planner.reset(derive_seed(sample.id))
    plan = planner.plan(observation)
    picture = draw_sample(sample, planner.candidates, plan, known_look(planner.trained_on))
    if (grid := planner.policy.encoder.mask_grid) is None:
        return picture
    return with_masks(picture, sample, grid, planner.masks(observation))
