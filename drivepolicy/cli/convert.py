from argparse import Namespace

from drivepolicy.base.errors import missing_extra

_NAMES_SHOWN = 5


def run(options: Namespace) -> None:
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
