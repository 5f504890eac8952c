import sys
from argparse import Namespace

from drivepolicy.base.errors import InputError, missing_extra
from drivepolicy.cli.planners import planning_settings
from drivepolicy.planners.loading import load_trained


def run(options: Namespace) -> None:
    if options.file.suffix != ".onnx":
        raise InputError(f"{options.file} is to be an ONNX file; end its name in .onnx")
    with missing_extra("onnx"):
        from drivepolicy.planners.export import export
    policy = load_trained(options.planner, options.allow_module, **planning_settings(options))
    print(f"tracing {options.planner}", file=sys.stderr)
    distance = export(policy, options.file)
    print(
        f"{options.file}: {options.file.stat().st_size / 1e6:.1f} MB; its plans are within "
        f"{1000 * distance:.3f} mm of PyTorch's"
    )
