"""What a reader must know to trust a result."""

from collections.abc import Collection

from drivepolicy.geometry.cameras import Rig, are_alike
from drivepolicy.world.observation import ImageKind
from drivepolicy.world.planner import AnyPlanner, PrivilegedPlanner, TrainedOn, needs_of

_SPEED_MARGIN = 1.0  # m/s


def images_seen(planner: AnyPlanner, images: ImageKind) -> str:
    return "none" if needs_of(planner).cameras == () else images


def unfamiliar_cameras(planner: AnyPlanner, rig: Rig, images: ImageKind) -> str:
    """The names of the cameras that it gets of `rig`, unless it was trained on such a rig."""
    trained_on: TrainedOn | None = getattr(planner, "trained_on", None)
    if trained_on is None or not trained_on.rigs or needs_of(planner).cameras == ():
        return ""
    given = needs_of(planner).rig_for(rig, images)
    known = any(are_alike(given.layout(), layout) for layout in trained_on.rigs)
    return "" if known else ", ".join(given.names)


def caveats(
    planner: AnyPlanner,
    images: ImageKind,
    scenes: Collection[str],
    leaky_scenes: int,
    top_speed: float,
    rigs: Collection[Collection[str]],
    unfamiliar: Collection[str],
) -> list[str]:
    """`rigs` are the names of each scene's cameras, and `unfamiliar` as `unfamiliar_cameras`."""
    if isinstance(planner, PrivilegedPlanner):
        return ["This planner is privileged: it is given the world, not an observation."]
    notes = []
    trained_on: TrainedOn | None = getattr(planner, "trained_on", None)
    looks = needs_of(planner).cameras != ()
    if trained_on is not None and looks and images not in trained_on.kinds:
        kinds = "' and '".join(trained_on.kinds)
        notes.append(f"Trained on images of the kind '{kinds}', not '{images}'.")
    foreign = sum(not needs_of(planner).finds_cameras_in(names) for names in rigs)
    if foreign and images == "rendered":
        notes.append(f"{foreign} scenes lack its cameras, and were rendered through its own.")
    for names in sorted({*unfamiliar} - {""}):
        notes.append(f"Given cameras that are not those of its training: {names}.")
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
