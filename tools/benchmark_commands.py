"""Times each command, its Python function and `Pilot`: python -m tools.benchmark_commands DATA

DATA is the folder of test data. Each job runs on a small input and on a large one. A command's time
holds its start. A function runs in this process, where an earlier call has done the imports.
"""

import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import drivepolicy as dp
from drivepolicy.base.video import index_video, read_frames, write_video
from drivepolicy.geometry.cameras import Size, dashcam_rig
from drivepolicy.viz.tables import Table, print_table

_PILOT_STEPS = 50  # at 10 Hz, so with ten plans


class Inputs(NamedTuple):
    episodes: int
    generated: Path  # with so many drives
    plans: Path  # on all of it
    photos: Path
    video: Path
    image_size: Size


class Job(NamedTuple):
    title: str
    command: str
    arguments: list[Any]
    options: dict[str, Any]


def prepare(data: Path, folder: Path) -> tuple[Inputs, Inputs]:
    few, many = (
        Path(dp.convert("kitti", data / "kitti" / x, folder / x)) for x in ("raw", "odometry")
    )
    video, start = data / "users-files/dashcam.mp4", folder / "start.mp4"
    write_video(start, pictures_of(video, 25), 25)

    def generated(episodes: int) -> tuple[int, Path, Path]:
        dataset = Path(dp.generate(folder / f"{episodes}", episodes=episodes, seed=7000))
        dp.evaluate("constant-turn", dataset, split="all", plans_out=dataset.with_suffix(".json"))
        return episodes, dataset, dataset.with_suffix(".json")

    return (
        Inputs(*generated(9), few, start, (360, 640)),
        Inputs(*generated(90), many, video, (2160, 3840)),
    )


def pictures_of(video: Path, frames: int) -> Iterator[np.ndarray]:
    for _, image in read_frames([video], index_video(video).stamps[:frames].tolist()):
        yield cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def jobs(given: Inputs, out: Path) -> list[Job]:
    """Each writes a new file or folder, whose name begins as `out` does."""
    everything, episodes = {"data": given.generated, "split": "all"}, {"episodes": given.episodes}
    photos = {"data": given.photos, "split": "all"}
    video = {"out": f"{out}.mp4", "fov": 55, "height": 1.25, "speed": 28}
    training = {"data.path": given.generated, "trainer.max_steps": given.episodes}
    return [
        Job("generate", "generate", [out], episodes),
        Job("show", "show", [given.generated], {"out": f"{out}.png"}),
        Job("fit quick_act", "fit", [], training | {"trainer.default_root_dir": out}),
        Job("eval act-tiny", "eval", ["act-tiny"], everything),
        Job("score", "score", [given.plans], everything),
        Job("score, PDMS", "score", [given.plans], everything | {"protocol": "pdms"}),
        Job("audit act-tiny", "audit", ["act-tiny"], {"data": given.generated}),
        Job("drive act-tiny, with a report", "drive", ["act-tiny"], episodes | {"out": out}),
        Job("eval diffusion-photo", "eval", ["diffusion-photo"], photos),
        Job("audit diffusion-photo", "audit", ["diffusion-photo"], photos),
        Job("predict diffusion-photo", "predict", ["diffusion-photo", given.video], video),
    ]


def run_command(job: Job) -> None:
    options = [f"--{name}={value}" for name, value in job.options.items()]
    config = ["--config=quick_act"] if job.command == "fit" else []
    words = [sys.executable, "-m", "drivepolicy", job.command, *job.arguments, *config, *options]
    if (done := subprocess.run(words, capture_output=True, text=True, check=False)).returncode:
        sys.exit(done.stderr)


def call_function(job: Job) -> None:
    if job.command == "fit":
        settings = dict(job.options)
        data, out = settings.pop("data.path"), settings.pop("trainer.default_root_dir")
        dp.fit("quick_act", data, out, settings)
    else:
        function = dp.evaluate if job.command == "eval" else getattr(dp, job.command)
        function(*job.arguments, **job.options)


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_jobs(small: Inputs, large: Inputs, folder: Path, only: list[str] | None) -> Table:
    outs, rows = (folder / f"out-{number}" for number in count()), []
    runs = [
        (run_command, small),
        (run_command, large),
        (call_function, small),
        (call_function, large),
    ]
    for index, job in enumerate(jobs(small, next(outs))):
        if only is None or job.command in only:
            call_function(jobs(small, next(outs))[index])
            taken = [seconds_of(partial(run, jobs(x, next(outs))[index])) for run, x in runs]
            rows.append([job.title, *(f"{seconds:.1f}" for seconds in taken)])
            print(*rows[-1], file=sys.stderr)
    return Table("Seconds", ["", "command, small", "large", "function, small", "large"], rows)


def time_pilot(planner: str | Path, video: Path, size: Size) -> str:
    """The mean milliseconds of a step, and the longest. Each image is new, as a camera's is."""
    pilot, taken = dp.Pilot(planner, dashcam_rig().fitted(size)), []
    for step, picture in enumerate(pictures_of(video, _PILOT_STEPS)):
        images = {"dashcam": cv2.resize(picture, size[::-1])}
        taken.append(1000 * seconds_of(partial(pilot.step, step / 10, images, (step, 0, 0), 10)))
    return f"{np.mean(taken):.0f}, {max(taken):.0f}"


def time_deployment(small: Inputs, large: Inputs, folder: Path) -> Table:
    export = folder / "diffusion-photo.onnx"
    seconds = seconds_of(partial(dp.export, "diffusion-photo", export))
    rows = [
        [
            Path(planner).name,
            *(time_pilot(planner, large.video, x.image_size) for x in (small, large)),
        ]
        for planner in ("act-tiny", "diffusion-photo", export)
    ]
    notes = [f"Exporting diffusion-photo took {seconds:.0f} s."]
    return Table("A step of Pilot in ms: mean, longest", ["", "small", "large"], rows, notes=notes)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", metavar="COMMAND", help="export stands for Pilot too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small, large = prepare(options.data, folder := Path(scratch))
        print_table(time_jobs(small, large, folder, options.only), "markdown")
        if options.only is None or "export" in options.only:
            print_table(time_deployment(small, large, folder), "markdown")


if __name__ == "__main__":
    main()
