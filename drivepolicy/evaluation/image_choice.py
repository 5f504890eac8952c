"""Which images a planner drives with."""

from collections.abc import Sequence

from drivepolicy.base.errors import InputError
from drivepolicy.evaluation.cases import Case, Recorded
from drivepolicy.render.sources import RENDERED, REPROJECTED, ImageSource, known_sources
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn


def choose_images(
    planner: str,
    needs: Needs,
    trained_on: TrainedOn | None,
    cases: Sequence[Case],
    asked: ImageSource | None,
) -> ImageSource:
    """The source that was `asked` for, if these cases can have it, or else one that it knows."""
    without_photos = [
        x.name for x in cases if not (isinstance(x, Recorded) and x.has_photos(needs))
    ]
    if asked is not None:
        if not asked.any_pose:
            raise InputError(
                f"there are no {asked.name} off the logged path; choose other `images`"
            )
        if asked.from_photos and needs.cameras != () and without_photos:
            raise InputError(
                f"`images={asked.name!r}`: {without_photos[0]} has no photos from the cameras of "
                f"{planner}; replay scenes that do, with `data` and `scenes`"
            )
        return asked
    if not without_photos and not all(x.header.has_map for x in cases if isinstance(x, Recorded)):
        return REPROJECTED  # there is no road to render
    if trained_on is None or needs.cameras == ():
        return RENDERED
    known = known_sources(trained_on)
    usable = [source for source in known if source.is_rendered]
    if not without_photos:
        usable += [REPROJECTED for source in known if source.from_photos]
    if usable := usable + [source for source in known if source.any_pose]:
        return usable[0]
    raise InputError(
        f"{planner} was trained on photos alone, and not all of these episodes have any from its "
        "cameras. Replay scenes that do with `data` and `scenes`; or train it on rendered images "
        "too, as the config nuscenes_mix does; or insist with `images='rendered'`"
    )
