"""What a reader must know to trust a result."""

from collections.abc import Collection

from drivepolicy.world.observation import ImageKind
from drivepolicy.world.planner import AnyPlanner, PrivilegedPlanner, TrainedOn, needs_of

_SPEED_MARGIN = 1.0  # m/s


def images_seen(planner: AnyPlanner, images: ImageKind) -> str:
    return "none" if needs_of(planner).cameras == () else images


def caveats(
    planner: AnyPlanner,
    images: ImageKind,
    scenes: Collection[str],
    leaky_scenes: int,
    top_speed: float,
) -> list[str]:
    if isinstance(planner, PrivilegedPlanner):
        return ["This planner is privileged: it is given the world, not an observation."]
    notes = []
    trained_on: TrainedOn | None = getattr(planner, "trained_on", None)
    if trained_on is not None and trained_on.images != images:
        notes.append(f"Trained on images of the kind '{trained_on.images}', not '{images}'.")
    if trained_on is not None and (seen := len(set(scenes) & set(trained_on.scenes))):
        notes.append(f"Trained on {seen} of these {len(scenes)} scenes.")
    if trained_on is not None and top_speed > trained_on.top_speed + _SPEED_MARGIN:
        notes.append(
            f"Given up to {top_speed:.1f} m/s, but trained on up to {trained_on.top_speed:.1f}."
        )
    if leaky_scenes and needs_of(planner).command == "route":
        notes.append(
            f"The command leaks the future in {leaky_scenes} of {len(scenes)} scenes: no lanes "
            "match the drive, so the logged path is its route."
        )
    return notes
