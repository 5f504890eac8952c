"""Every command's options. Nothing heavy is imported here, so `--help` answers at once."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

_PLANNER = (
    "act-tiny, diffusion-tiny, log, expert, constant-turn, constant-velocity, stand-still, a "
    ".safetensors, .ckpt or .onnx file, or module:callable"
)
_SPLITS = ("train", "val", "test", "all")
_PROTOCOLS = ("vad", "uniad", "sparsedrive", "bevplanner")
_IMAGES = ("photos", "rendered", "reprojected", "blank")


def parse(arguments: Sequence[str]) -> Namespace:
    parser = ArgumentParser("drivepolicy", description="ACT and Diffusion Policy for driving.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, summary in (
        ("demo", _demo, "generate, fit, evaluate, drive the shipped policies, and write a report"),
        ("convert", _convert, "turn real logs into a dataset"),
        ("generate", _generate, "record the expert's drives as a dataset"),
        ("show", _show, "draw one sample: cameras, top view, boxes and logged future"),
        ("fit", None, "train a policy, through Lightning's command line"),
        ("eval", _eval, "score a planner open loop"),
        ("score", _score, "score a file of plans open loop, from any program"),
        ("audit", _audit, "find out which of its inputs a planner depends on"),
        ("drive", _drive, "score planners closed loop"),
        ("export", _export, "write a policy as one ONNX file"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        if add_options is not None:
            add_options(command)
    if list(arguments[:1]) == ["fit"]:
        return Namespace(command="fit", arguments=list(arguments[1:]))
    return parser.parse_args(arguments)


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=_folder, default=Path("demo"), metavar="DIR", help="default: demo"
    )
    parser.add_argument(
        "--drives",
        type=_at_least(2),
        default=90,
        metavar="N",
        help="to train on; default: %(default)s",
    )
    parser.add_argument(
        "--steps",
        type=_at_least(1),
        default=600,
        metavar="N",
        help="of training; default: %(default)s",
    )
    parser.add_argument(
        "--episodes",
        type=_at_least(1),
        default=27,
        metavar="N",
        help="to drive; default: %(default)s",
    )


def _convert(parser: ArgumentParser) -> None:
    parser.add_argument("format", choices=["nuscenes", "argoverse2", "kitti", "rosbag", "folder"])
    parser.add_argument("source", type=Path, help="a download, a bag, or a folder of drives")
    parser.add_argument("dataset", type=Path, help="a new folder, or one from this source")
    parser.add_argument("--version", help="such as v1.0-trainval, where the source holds several")
    parser.add_argument(
        "--photo-width",
        type=_at_least(16),
        default=704,
        metavar="PIXELS",
        help="at most, as stored; default: 704",
    )
    _workers(parser)
    bags = parser.add_argument_group("rosbag", "For what a bag leaves open.")
    bags.add_argument("--poses", metavar="NAME", help="a topic, or a fixed frame of tf like odom")
    bags.add_argument("--base-frame", metavar="FRAME", help="default: base_footprint or base_link")
    bags.add_argument("--image-topics", nargs="+", metavar="TOPIC", help="default: all cameras")
    bags.add_argument("--rig", type=Path, metavar="FILE", help="default: a rig.yaml beside the bag")


def _generate(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, help="a new folder, or a generated dataset to add to")
    parser.add_argument(
        "--driver",
        metavar="PLANNER",
        help="let it drive, and record what the expert would do in its place (DAgger)",
    )
    _episodes(parser, "default: %(default)s")
    parser.set_defaults(episodes=450)
    _policy(parser)


def _show(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path)
    parser.add_argument(
        "--sample",
        metavar="ID",
        help="a token or its start, SCENE, or SCENE:KEYFRAME; default: the first with photos",
    )
    parser.add_argument("--out", type=_file, required=True, metavar="FILE.png")
    parser.add_argument(
        "--policy",
        metavar="POLICY",
        help="also draw its plans, and its BEV masks if it has any",
    )
    _sampling(parser)


def _eval(parser: ArgumentParser) -> None:
    _planner_on_data(parser)
    parser.add_argument("--protocol", choices=_PROTOCOLS, help="default: all of them")
    parser.add_argument("--plans-out", type=_file, metavar="FILE", help="write the plans as JSON")
    parser.add_argument("--out", type=_folder, metavar="DIR", help="for the report")
    _results(parser)
    _policy(parser)


def _score(parser: ArgumentParser) -> None:
    parser.add_argument("plans", type=Path, help="a JSON file, as from `eval --plans-out`")
    truth = parser.add_mutually_exclusive_group(required=True)
    truth.add_argument("--data", type=Path, metavar="DATASET")
    truth.add_argument(
        "--truth", type=Path, metavar="PLANS", help="logged plans; they give no collision rates"
    )
    parser.add_argument("--split", choices=_SPLITS, help="of --data; default: val")
    parser.add_argument("--protocol", choices=_PROTOCOLS, help="default: all of them")
    parser.add_argument("--out", type=_folder, metavar="DIR", help="for the report")
    _results(parser)


def _audit(parser: ArgumentParser) -> None:
    _planner_on_data(parser)
    parser.add_argument("--protocol", choices=_PROTOCOLS, default="vad", help="default: vad")
    _results(parser)
    _policy(parser)


def _planner_on_data(parser: ArgumentParser) -> None:
    parser.add_argument("planner", help=_PLANNER)
    parser.add_argument("--data", type=Path, required=True, metavar="DATASET")
    parser.add_argument("--split", choices=_SPLITS, default="val", help="default: val")
    parser.add_argument(
        "--images",
        choices=_IMAGES,
        metavar="{photos,rendered,blank}",
        help="default: photos for recorded drives, else rendered",
    )
    _inputs(parser)


def _inputs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cameras",
        nargs="+",
        metavar="NAME",
        help="give the planner only these; default: its own, else all that a log has",
    )
    parser.add_argument(
        "--command",
        dest="given_command",
        choices=("route", "none"),
        help="none always says straight; default: the one that the planner asks for",
    )


def _drive(parser: ArgumentParser) -> None:
    parser.add_argument(
        "planners", nargs="+", metavar="planner", help=f"{_PLANNER}; several are compared"
    )
    _episodes(parser, "in all; default: 50 for each family, or each scene once")
    parser.add_argument(
        "--pool", choices=("test", "dev"), default="test", help="tune on dev, report test"
    )
    parser.add_argument("--data", type=Path, metavar="DATASET", help="drive its scenes instead")
    parser.add_argument("--split", choices=_SPLITS, help="of --data; default: all")
    parser.add_argument("--scenes", nargs="+", metavar="NAME", help="of --data; default: all")
    parser.add_argument(
        "--traffic",
        choices=("replay", "reactive", "generated"),
        help="with --data; default: replay",
    )
    parser.add_argument(
        "--images",
        choices=_IMAGES,
        metavar="{rendered,reprojected,blank}",
        help="default: the kind that each planner was trained on",
    )
    _inputs(parser)
    parser.add_argument(
        "--execution",
        choices=("receding", "chunk", "ensemble"),
        default="receding",
        help="default: receding",
    )
    parser.add_argument("--replan", type=float, default=0.5, metavar="SECONDS", help="default: 0.5")
    parser.add_argument("--latency", type=float, default=0.0, metavar="SECONDS", help="default: 0")
    parser.add_argument(
        "--out",
        type=_folder,
        metavar="DIR",
        help="for the report and videos; an interrupted run resumes",
    )
    parser.add_argument(
        "--videos",
        type=_at_least(0),
        default=4,
        metavar="N",
        help="of each planner's worst; default: 4",
    )
    _results(parser)
    _policy(parser)


def _export(parser: ArgumentParser) -> None:
    parser.add_argument("planner", help="act-tiny, diffusion-tiny, or a .safetensors or .ckpt file")
    parser.add_argument("file", type=_file, metavar="FILE.onnx")
    _sampling(parser)


def _episodes(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--scenario",
        metavar="NAME",
        help="one family, town or tight-town; default: the suite's in turn",
    )
    parser.add_argument("--episodes", type=_at_least(1), metavar="N", help=default)
    parser.add_argument(
        "--seed", type=_at_least(0), default=0, metavar="S", help="of the first episode"
    )
    _workers(parser)


def _workers(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=_at_least(1), metavar="N", help="default: one for each core"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to run on")


def _results(parser: ArgumentParser) -> None:
    parser.add_argument("--json", type=_file, metavar="FILE", help="write the results as JSON")
    parser.add_argument(
        "--format",
        choices=("text", "markdown", "latex"),
        default="text",
        help="of the printed tables; default: text",
    )


def _policy(parser: ArgumentParser) -> None:
    _sampling(parser)
    group = parser.add_argument_group("running a trained policy")
    group.add_argument("--device", help="such as cuda; default: cpu")
    group.add_argument("--precision", choices=("fp32", "bf16"), help="default: fp32")
    group.add_argument(
        "--compile",
        action="store_true",
        default=None,
        help="with torch.compile, which takes a minute to start",
    )


def _sampling(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("trained policies", "Sampling is as in training by default.")
    group.add_argument("--sampler", choices=("ddpm", "ddim", "dpm-solver"), help="for diffusion")
    group.add_argument("--sampling-steps", type=_at_least(1), metavar="N", help="for diffusion")
    group.add_argument(
        "--temperature", type=float, metavar="T", help="scales diffusion's noise, or ACT's z"
    )
    group.add_argument("--plans", type=_at_least(1), metavar="N", help="to sample, and choose from")
    group.add_argument(
        "--allow-module",
        action="append",
        default=[],
        metavar="NAME",
        help="let a policy file import classes from this module",
    )


def _at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < lowest:
            raise ArgumentTypeError(f"must be at least {lowest}")
        return int(text)

    return whole_number


def _folder(text: str) -> Path:
    """Checked now, so that a long run does not fail at its very end."""
    existing = next(path for path in (Path(text), *Path(text).absolute().parents) if path.exists())
    if not existing.is_dir():
        raise ArgumentTypeError(f"{existing} is a file; name a folder")
    return Path(text)


def _file(text: str) -> Path:
    if Path(text).is_dir():
        raise ArgumentTypeError(f"{text} is a folder; name a file")
    _folder(str(Path(text).parent))
    return Path(text)
