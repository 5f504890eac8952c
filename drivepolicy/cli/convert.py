import sys
from argparse import Namespace

from drivepolicy.base.errors import InputError, missing_extra
from drivepolicy.base.files import write_json
from drivepolicy.data.converting import convert
from drivepolicy.data.drafts import Gaps, Source

_NAMES_SHOWN = 5


def run(options: Namespace) -> None:
    gaps = Gaps(list)
    done = convert(
        _open(options, gaps), options.dataset, options.photo_width, options.workers, gaps
    )
    print(
        f"{options.dataset}: {done.splits.total()} scenes, {done.keyframes} keyframes, "
        f"{done.photographed} of them with all photos"
        + f"; {done.unchanged} scenes were already there"
        * bool(done.unchanged)
    )
    print(", ".join(f"{done.splits[x]} in {x}" for x in sorted({"train", "val", *done.splits})))
    write_json(record := options.dataset / "gaps.json", gaps)
    for gap, names in gaps.items():
        more = f", and more in {record}" * (len(names) > _NAMES_SHOWN)
        print(f"- {gap} ({len(names)}: {', '.join(names[:_NAMES_SHOWN])}{more})")


def _open(options: Namespace, gaps: Gaps) -> Source:
    if options.version and options.format != "nuscenes":
        raise InputError("--version is for nuscenes")
    if options.format == "folder":
        from drivepolicy.data.folder.convert import open_folder

        return open_folder(options.source, options.dataset, gaps)
    if options.format == "argoverse2":
        with missing_extra("argoverse2"):
            from drivepolicy.data.argoverse2.convert import open_argoverse2

        return open_argoverse2(options.source, gaps)
    if sys.version_info >= (3, 13):
        raise InputError(
            "nuscenes-devkit needs numpy 1, and so Python 3.11 or 3.12; convert with one of those, "
            "and use the dataset with any"
        )
    with missing_extra("nuscenes"):
        from drivepolicy.data.nuscenes.convert import open_nuscenes

    return open_nuscenes(options.source, options.version, gaps)
