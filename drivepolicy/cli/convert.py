from argparse import Namespace
from collections import Counter

from drivepolicy.base.errors import InputError, missing_extra
from drivepolicy.base.files import write_json
from drivepolicy.base.parallel import Workers
from drivepolicy.data.converting import convert
from drivepolicy.data.dataset import locked_dataset
from drivepolicy.data.drafts import Gaps, Source

_NAMES_SHOWN = 5
_FORMAT_OF_OPTION = {
    "version": "nuscenes",
    **dict.fromkeys(("poses", "base_frame", "image_topics", "rig"), "rosbag"),
}


def run(options: Namespace) -> None:
    for name, format_ in _FORMAT_OF_OPTION.items():
        if getattr(options, name) and options.format != format_:
            raise InputError(f"--{name.replace('_', '-')} is for {format_}")
    with locked_dataset(options.dataset):
        _convert(options)


def _convert(options: Namespace) -> None:
    gaps, workers = Gaps(list), Workers(options.workers, options.scheduler)
    done = convert(
        _open(options, workers, gaps), options.dataset, options.photo_width, workers, gaps
    )
    keyframes = sum(len(header.sample_ids) for header in done.headers)
    photographed = sum(header.has_photo.all(axis=1).sum() for header in done.headers)
    print(
        f"{options.dataset}: {len(done.headers)} scenes, {keyframes} keyframes, "
        f"{photographed} of them with all photos"
        + f"; {done.unchanged} scenes were already there"
        * bool(done.unchanged)
    )
    splits = Counter(header.split for header in done.headers)
    print(", ".join(f"{splits[x]} in {x}" for x in sorted({"train", "val", *splits})))
    in_order = {gap: sorted(names) for gap, names in sorted(gaps.items())}  # workers race
    write_json(record := options.dataset / "gaps.json", in_order)
    for gap, names in in_order.items():
        more = f", and more in {record}" * (len(names) > _NAMES_SHOWN)
        print(f"- {gap} ({len(names)}: {', '.join(names[:_NAMES_SHOWN])}{more})")


def _open(options: Namespace, workers: Workers, gaps: Gaps) -> Source:
    """Each converter is imported only when it is asked for, with the libraries that it needs."""
    if options.format == "folder":
        from drivepolicy.data.folder.convert import open_folder

        return open_folder(options.source, options.dataset, workers, gaps)
    if options.format == "kitti":
        from drivepolicy.data.kitti.convert import open_kitti

        return open_kitti(options.source, options.dataset, workers, gaps)
    if options.format == "rosbag":
        from drivepolicy.data.rosbag.convert import BagOptions, open_rosbag

        chosen = BagOptions(options.poses, options.base_frame, options.image_topics, options.rig)
        return open_rosbag(options.source, chosen, options.dataset, workers, gaps)
    if options.format == "argoverse2":
        with missing_extra("argoverse2"):
            from drivepolicy.data.argoverse2.convert import open_argoverse2

        return open_argoverse2(options.source)
    from drivepolicy.data.nuscenes.convert import open_nuscenes

    return open_nuscenes(options.source, options.version, gaps)
