"""The main job on real photos: trains both heads on KITTI and nuScenes together, and judges them.

python -m tools.real_photos DATA OUT, where DATA is the folder of test data. It resumes.

Held out are the last fifth of KITTI's sequence 09, all of its raw drive 0005, and the last 16
keyframes of nuScenes' scene-0916. No map is used, and no planner gets a command.
"""

import shutil
import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

from drivepolicy.base.parallel import Workers
from drivepolicy.data.dataset import load_scene, open_dataset, writing_dataset
from drivepolicy.data.store import SceneHeader, read_jpegs, write_scene
from drivepolicy.world.scene import EgoLog, Keyframes

STEPS, HELD_OUT_FROM = 500, 25  # the keyframe of scene-0916
HELD_OUT = ("kitti-09", "val"), ("kitti-0005", "all"), ("nuscenes-0916", "val")
HEADS, BASELINES = ("act", "diffusion"), ("constant-turn", "constant-velocity")


def run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "drivepolicy", *map(str, arguments)], check=True)


def write_stretch(header: SceneHeader, rows: slice, name: str, split: str, folder: Path) -> None:
    """Some of a scene's keyframes, as a scene of their own. No future reaches past its end."""
    scene, kept = load_scene(header), range(len(header.sample_ids))[rows]
    keyframes = Keyframes(**{key: value[rows] for key, value in vars(scene.keyframes).items()})
    ego, frames = scene.ego, slice(keyframes.frames[0], keyframes.frames[-1] + 1)
    times = ego.times[frames]
    stretch = replace(
        scene,
        name=name,
        split=split,
        ego=EgoLog(times - times[0], ego.world_from_ego[frames], ego.speeds[frames], False),
        keyframes=replace(keyframes, frames=keyframes.frames - frames.start),
        boxes=scene.boxes and scene.boxes.between(times[0], times[-1]),
    )
    cameras = range(len(header.cameras))
    photos = {
        (k, camera): jpeg.tobytes()
        for k, old in enumerate(kept)
        for camera, jpeg in enumerate(read_jpegs(header.path, old, cameras))
    }
    write_scene(folder / f"{name}.h5", stretch, photos)


def prepare(data: Path, out: Path) -> None:
    run("convert", "kitti", data / "kitti/odometry/sequences/09", out / "kitti-09")
    run("convert", "kitti", data / "kitti/raw", out / "kitti-0005")
    for part in ("nuscenes", "nuscenes-photos"):
        for file in filter(Path.is_file, (data / part).rglob("*")):
            if not (copy := out / "download" / file.relative_to(data / part)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
    run("convert", "nuscenes", out / "download", out / "mini")
    [header] = open_dataset(out / "mini").only(["scene-0916"]).headers
    with writing_dataset(folder := out / "nuscenes-0916", "stretches of scene-0916"):
        write_stretch(header, slice(HELD_OUT_FROM), "scene-0916-start", "train", folder)
        write_stretch(header, slice(HELD_OUT_FROM, None), "scene-0916-end", "val", folder)


def train(job: tuple[Path, str]) -> None:
    out, head = job
    options = [f"--config=nuscenes_{head}", f"--trainer.default_root_dir={out / head}"]
    options += [
        f"--data.path=[{out / 'nuscenes-0916'}, {out / 'kitti-09'}]",
        "--data.weights=[1, 5]",
    ]
    options += ["--model.use_command=false", "--model.encoder.frames=1", "--data.mirrored=0.5"]
    options += ["--data.val_split=null", "--data.batch_size=8", "--data.workers=0"]
    options += [f"--trainer.max_steps={STEPS}", "--trainer.max_epochs=-1", "--trainer.devices=1"]
    run("fit", *options, f"--ckpt_path={out / head / 'last.ckpt'}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    prepare(options.data, out := options.out)
    list(Workers().run(train, [(out, head) for head in HEADS], "training"))
    policies = [out / head / "policy.safetensors" for head in HEADS]
    for name, split in HELD_OUT:
        held_out = "--data", out / name, f"--split={split}", "--command=none"
        for head, policy in zip(HEADS, policies, strict=True):
            results = out / f"{name}-{head}"
            run(
                "eval",
                policy,
                *held_out,
                "--protocol=vad",
                "--out",
                results,
                "--json",
                f"{results}.json",
            )
        run("drive", *policies, *BASELINES, "log", *held_out, "--out", out / f"{name}-drive")


if __name__ == "__main__":
    main()
