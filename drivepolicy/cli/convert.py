import sys
from argparse import Namespace

from drivepolicy.base.errors import InputError, missing_extra

_NAMES_SHOWN = 5


def run(options: Namespace) -> None:
    if sys.version_info >= (3, 13):
        raise InputError(
            "nuscenes-devkit needs numpy 1, and so Python 3.11 or 3.12; convert with one of those, "
            "and use the dataset with any"
        )
    with missing_extra("nuscenes"):
        from drivepolicy.data.nuscenes.convert import convert_nuscenes

    done = convert_nuscenes(options.source, options.dataset, options.version, options.photo_width)
    print(
        f"{options.dataset}: {done.scenes} scenes, {done.keyframes} keyframes, "
        f"{done.photographed} of them with all photos"
    )
    for gap, names in done.gaps.items():
        more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
        print(f"- {gap} ({', '.join(names[:_NAMES_SHOWN])}{more})")
