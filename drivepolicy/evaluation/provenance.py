"""What a reader must know to trust a result."""

from collections.abc import Collection

from drivepolicy.data.store import SceneHeader
from drivepolicy.geometry.cameras import Rig, are_alike
from drivepolicy.render.sources import ImageSource
from drivepolicy.world.camera_choice import has_cameras
from drivepolicy.world.extras import EXTRAS
from drivepolicy.world.planner import AnyPlanner, PrivilegedPlanner, needs_of
from drivepolicy.world.trained_on import TrainedOn
from drivepolicy.world.vehicle import Vehicle

_SPEED_MARGIN = 1.0  # m/s


def images_seen(planner: AnyPlanner, images: ImageSource) -> str:
    return "none" if needs_of(planner).cameras == () else images.name


def knows_its_motion(planner: AnyPlanner) -> bool:
    """Where its cameras were at past frames tells as much as speed and yaw rate do."""
    needs = needs_of(planner)
    has_past = needs.frames > 1 and needs.cameras != ()
    return needs.ego_state or (has_past and getattr(planner, "uses_calibration", True))


def unfamiliar_cameras(planner: AnyPlanner, rig: Rig, images: ImageSource) -> str:
    """The names of the cameras that it gets of `rig`, unless it was trained on such a rig."""
    trained_on: TrainedOn | None = getattr(planner, "trained_on", None)
    if trained_on is None or not trained_on.rigs or needs_of(planner).cameras == ():
        return ""
    if trained_on.random_rigs:
        return ""
    given = images.rig(needs_of(planner), rig)
    known = any(are_alike(given.layout(), layout) for layout in trained_on.rigs)
    return "" if known else ", ".join(given.names)


def caveats(
    planner: AnyPlanner,
    images: ImageSource,
    scenes: Collection[SceneHeader],
    top_speed: float,
    unfamiliar: Collection[str],
    vehicles: Collection[Vehicle],
) -> list[str]:
    """`unfamiliar` are as `unfamiliar_cameras` gives them."""
    if isinstance(planner, PrivilegedPlanner):
        return ["This planner is privileged: it is given the world, not an observation."]
    notes, needs = [], needs_of(planner)
    foreign = sum(not has_cameras(needs, scene.cameras) for scene in scenes)
    if images.weather is not None and needs.cameras != ():
        notes.append(f"The weather was always {images.weather}.")
    if images.of_classes and needs.cameras != ():
        notes.append("Class images are the true labels, which no camera gives.")
    if foreign and images.is_rendered:
        notes.append(f"{foreign} scenes lack its cameras, and were rendered through its own.")
    for names in sorted({*unfamiliar} - {""}):
        notes.append(f"Given cameras that are not those of its training: {names}.")
    if knows_its_motion(planner) and not needs.ego_state:
        notes.append("It gets no speed, but the poses of its past frames tell its motion.")
    for name in needs.extras:
        doubt = "" if name in EXTRAS else ", which can read anything in the world state"
        notes.append(f"Given the extra input {name}{doubt}.")
    trained_on: TrainedOn | None = getattr(planner, "trained_on", None)
    if trained_on is None:
        return notes
    notes += trained_on.vehicle_notes(vehicles)
    if trained_on.scale < 1 and (not scenes or any(scene.has_map for scene in scenes)):
        notes.append(f"Trained in a world of scale {trained_on.scale:.2g}, but maps are full size.")
    is_segmented = needs.class_size is not None and images.from_photos  # as it is meant to be used
    if needs.cameras != () and images.name not in trained_on.kinds and not is_segmented:
        kinds = "' and '".join(trained_on.kinds)
        notes.insert(0, f"Trained on images of the kind '{kinds}', not '{images.name}'.")
    if seen := sum(trained_on.has_seen(x.name, x.identities, x.span) for x in scenes):
        notes.append(f"Trained on {seen} of these {len(scenes)} scenes.")
    if top_speed > trained_on.top_speed + _SPEED_MARGIN * trained_on.scale:
        notes.append(
            f"Given up to {top_speed:.1f} m/s, but trained on up to {trained_on.top_speed:.1f}."
        )
    return notes
