"""`convert` and `generate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from drivepolicy.api.keywords import (
    Count,
    CountOrZero,
    PathLikeOrText,
    PlannerSettings,
    RouteLength,
    checks_keywords,
)
from drivepolicy.base.choices import Split, Suite
from drivepolicy.base.errors import InputError, missing_extra
from drivepolicy.base.files import write_json
from drivepolicy.base.plugins import import_object, is_import_path

if TYPE_CHECKING:
    from drivepolicy.api.keywords import PlannerLike
    from drivepolicy.api.results import Written
    from drivepolicy.base.parallel import Workers
    from drivepolicy.data.drafts import Gaps, Source
    from drivepolicy.data.own_source import Reader
    from drivepolicy.sim.suite import Family
    from drivepolicy.world.vehicle import Vehicle

_FORMATS = ("nuscenes", "argoverse2", "kitti", "py123d", "rosbag", "folder")


@checks_keywords
def convert(
    format: "str | Reader",
    source: PathLikeOrText,
    dataset: PathLikeOrText,
    *,
    photo_width: Annotated[int, 16] = 704,
    workers: Count | None = None,
    scheduler: str | None = None,
    version: str | None = None,
    poses: str | None = None,
    base_frame: str | None = None,
    image_topics: Sequence[str] | None = None,
    rig: PathLikeOrText | None = None,
) -> "Written":
    """Turns real logs into a dataset. Converting again adds what is new, and loses nothing.

    Args:
        format: nuscenes, argoverse2, kitti, py123d, rosbag, folder, or a reader of your own as
            module:function. A reader takes the source's path, and gives each drive as a DriveLog.
        source: A download, a bag, or a folder of drives.
        dataset: A new folder, or a dataset from this source.
        photo_width: The most pixels across at which photos are stored.
        workers: Processes. By default, one for each core.
        scheduler: The address of a Dask cluster to run on.
        version: For nuscenes, such as v1.0-trainval, where the source holds several.
        poses: For rosbag, a topic, or a fixed frame of tf such as odom.
        base_frame: For rosbag, the vehicle's frame. By default, base_footprint or base_link.
        image_topics: For rosbag, the cameras to take. By default, all.
        rig: For rosbag, a rig.yaml. By default, the one beside the bag.
    """
    from drivepolicy.api.results import Written, conversion_summary
    from drivepolicy.base.parallel import Workers
    from drivepolicy.data import converting
    from drivepolicy.data.dataset import locked_dataset
    from drivepolicy.data.drafts import Gaps

    if not (callable(format) or format in _FORMATS or is_import_path(format)):
        raise InputError(
            f"the format {format!r} is unknown; choose from {', '.join(_FORMATS)}, or give "
            "module:function"
        )
    for_bags = {
        "poses": poses,
        "base_frame": base_frame,
        "image_topics": image_topics,
        "rig": rig and Path(rig),
    }
    for owner, options in (("nuscenes", {"version": version}), ("rosbag", for_bags)):
        if format != owner and (given := [name for name, value in options.items() if value]):
            raise InputError(f"`{given[0]}` is for {owner}")

    path, gaps, pool = Path(dataset), Gaps(list), Workers(workers, scheduler)
    with locked_dataset(path):
        opened = _open(format, Path(source), path, pool, gaps, version, for_bags)
        done = converting.convert(opened, path, photo_width, pool, gaps)
        in_order = {gap: sorted(names) for gap, names in sorted(gaps.items())}  # workers race
        write_json(record := path / "gaps.json", in_order)
    return Written(path, conversion_summary(done, in_order, record))


def _open(
    format: "str | Reader",
    source: Path,
    dataset: Path,
    workers: "Workers",
    gaps: "Gaps",
    version: str | None,
    for_bags: dict[str, Any],
) -> "Source":
    """Each converter is imported only when it is asked for, with the libraries that it needs."""
    if format == "folder":
        from drivepolicy.data.folder.convert import open_folder

        return open_folder(source, dataset, workers, gaps)
    if format == "kitti":
        from drivepolicy.data.kitti.convert import open_kitti

        return open_kitti(source, dataset, workers, gaps)
    if format == "rosbag":
        from drivepolicy.data.rosbag.convert import BagOptions, open_rosbag

        return open_rosbag(source, BagOptions(**for_bags), dataset, workers, gaps)
    if format == "argoverse2":
        with missing_extra("argoverse2"):
            from drivepolicy.data.argoverse2.convert import open_argoverse2

        return open_argoverse2(source)
    if format == "py123d":
        with missing_extra("py123d"):
            from drivepolicy.data.py123d.convert import open_py123d

        return open_py123d(source, gaps)
    if format == "nuscenes":
        from drivepolicy.data.nuscenes.convert import open_nuscenes

        return open_nuscenes(source, version, gaps)
    from drivepolicy.data.own_source import open_own_source

    reader = format if callable(format) else import_object(format)
    return open_own_source(reader, source, dataset, workers, gaps)


@checks_keywords
def generate(
    dataset: PathLikeOrText,
    *,
    driver: "PlannerLike | None" = None,
    suite: Suite | None = None,
    scenario: "str | Family | None" = None,
    data: PathLikeOrText | None = None,
    split: Split | None = None,
    scenes: Sequence[str] | None = None,
    route_length: RouteLength | None = None,
    episodes: Count = 450,
    seed: CountOrZero = 0,
    vehicle: "Vehicle | PathLikeOrText | None" = None,
    workers: Count | None = None,
    scheduler: str | None = None,
    **settings: Unpack[PlannerSettings],
) -> "Written":
    """Records the expert's drives as a dataset. Drives that are already there are kept.

    Args:
        dataset: A new folder, or a generated dataset to add to.
        driver: A planner that drives in the expert's place, while the expert labels (DAgger).
        suite: The families to drive. By default, basic.
        scenario: One family, town, tight-town, unruly-town, or your own function as
            module:function. By default, the families of the suite in turn.
        data: A dataset on whose maps to drive random routes, in place of a scenario.
        split: Which of its scenes and maps. By default, train.
        scenes: The names of its scenes or maps. By default, all of the split.
        route_length: In metres, for a town or a dataset's maps. By default, 120.
        episodes: How many to drive.
        seed: That of the first episode.
        vehicle: A YAML file with the key vehicle, or in Python a Vehicle. By default, the car of
            nuScenes.
        workers: Processes. By default, one for each core.
        scheduler: The address of a Dask cluster to run on.
        **settings: For the driver. See `PlannerSettings`.
    """
    from drivepolicy.api.planners import refuse_settings, workers_for
    from drivepolicy.api.results import Written
    from drivepolicy.base.parallel import Workers
    from drivepolicy.data import generate as recording
    from drivepolicy.data.dataset import open_dataset
    from drivepolicy.data.logs.rig_file import read_vehicle
    from drivepolicy.data.roaming import roaming_cases
    from drivepolicy.planners.sources import planner_sources
    from drivepolicy.sim.suite import Pool, check_one_kind
    from drivepolicy.sim.suite import suite as suite_cases

    path, vehicle = Path(dataset), read_vehicle(vehicle)
    seeds: Pool = "train" if driver is None else "practice"
    cases: Sequence[recording.Case]
    check_one_kind(data, scenario, suite)
    if data is None:
        if split or scenes:
            raise InputError("`split` and `scenes` choose among maps; name those with `data`")
        cases = suite_cases(episodes, seed, seeds, scenario, vehicle, route_length, suite)
    else:
        maps = open_dataset(data).only(scenes) if scenes else open_dataset(data)
        split = split or ("all" if scenes else "train")
        cases = roaming_cases(maps, split, episodes, seed, seeds, vehicle, route_length)
    if driver is None:
        refuse_settings(settings, "driver")
        added, failed = recording.generate(path, cases, Workers(workers, scheduler))
        summary = f"{added} drives added, {failed} left out because the expert failed"
        kept = episodes - added - failed
    else:
        [source] = planner_sources([driver], settings)
        pool = workers_for(source, workers, scheduler)
        added, failed = recording.generate_dagger(path, cases, source, pool)
        summary = f"{added} drives added with the expert's labels; the driver failed in {failed}"
        kept = episodes - added
    return Written(path, f"{summary}; {kept} were already there" if kept else summary)
