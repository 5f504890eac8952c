"""Measures training on a mix, with a stand-in for photos: python -m tools.image_mix OUT"""

import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from drivepolicy.base.parallel import Workers
from drivepolicy.data.dataset import writing_dataset
from drivepolicy.data.generate import as_scene, expert_drive, generate
from drivepolicy.data.store import write_scene
from drivepolicy.sim.suite import Generated, suite
from tools.stand_in import photograph

DRIVES, HELD_OUT, STEPS = 150, 30, 2000
_CAMERAS = ("CAM_FRONT_LEFT", "CAM_FRONT", "CAM_FRONT_RIGHT")


def record(folder: Path, case: Generated) -> None:
    drive = expert_drive(case)
    split = "train" if case.pool == "train" else "val"
    scene = as_scene(drive, f"stand-in-{split}-{case.seed}", split)
    rig, rng = scene.rig.select(_CAMERAS).fitted((108, 192)), np.random.default_rng(case.seed)
    keyframes = replace(
        scene.keyframes,
        has_photo=~scene.keyframes.has_photo[:, :3],
        ego_from_photo=scene.keyframes.ego_from_photo[:, :3],
    )
    photos = {
        (k, i): cv2.imencode(".jpg", photograph(scene.state(k), rig.select([x]), rng))[1].tobytes()
        for k in range(len(keyframes.frames))
        for i, x in enumerate(rig.names)
    }
    write_scene(folder / f"{scene.name}.h5", replace(scene, rig=rig, keyframes=keyframes), photos)


def run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "drivepolicy", *map(str, arguments)], check=True)


def train(out: Path, name: str) -> None:
    options = ["--config=quick_act", "--data.images=photos", f"--data.path={out / 'stand-in'}"]
    options += [f"--trainer.default_root_dir={out / name}", f"--trainer.max_steps={STEPS}"]
    options += ["--data.val_split=null", "--trainer.devices=1"]
    options += ["--data.jittered=0", "--data.turned=0"]  # the mix alone is to make the difference
    if name == "mix":
        options += ["--data.also_rendered=true", f"--data.generated={out / 'generated'}"]
    run("fit", *options, f"--ckpt_path={out / name / 'last.ckpt'}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out, workers, names = parser.parse_args().out, Workers(), ("photos", "mix")
    cases = suite(DRIVES, 0, "train", "curves") + suite(HELD_OUT, 0, "test", "curves")
    with writing_dataset(data := out / "stand-in", "stand-in"):
        list(workers.run(partial(record, data), cases, "photographing"))
    generate(out / "generated", suite(DRIVES, DRIVES, "train", "curves"), workers)
    list(workers.run(partial(train, out), names, "training"))
    policies = [out / name / "policy.safetensors" for name in names]
    for policy in policies:
        run("eval", policy, "--data", data, "--protocol=vad")
    run("drive", *policies, "--data", data, "--split=val", "--images=reprojected")
    run("drive", *policies, "--scenario=curves", "--images=rendered")


if __name__ == "__main__":
    main()
