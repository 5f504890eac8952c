"""Runs the manual's commands and examples, in reading order, in one folder."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import drivepolicy
from drivepolicy.base.video import index_video, read_frames, write_video
from tools import api_reference

ROOT = Path(__file__).parents[1]
PAGES = (
    "data",
    "training",
    "models",
    "open-loop",
    "pdms",
    "planners",
    "python",
    "walkthrough",
    "vehicles",
    "extending",
    "closed-loop",
    "textured",
    "own-logs",
    "predict",
    "photos",
    "shipped",
    "deployment",
)
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(sh|python|yaml)\n(.*?)```", re.DOTALL)
SHORTER = {  # later options win
    "generate": "--episodes 2 --workers 1",
    "fit": "--trainer.max_steps 2 --data.batch_size 4 --trainer.limit_val_batches 1",
    "drive": "--episodes 1 --videos 0 --workers 1",
}


def shorter(command, arguments):
    is_tuning = command == "fit" and "diffusion-photo" in arguments
    return (
        SHORTER.get(command, "").split()
        + ["--dagger.episodes=1", "--model.image_size=[28,70]"] * is_tuning
    )


def shortened(code):
    code = re.sub(r'(max_steps"?[:=] ?)200', r"\g<1>2", code)
    return code.replace("episodes=18", "episodes=1, workers=1")


def write_start_of(video, path):
    """A photo policy would take a while over all of it."""
    frames = read_frames([video], index_video(video).stamps[:20].tolist())
    write_video(path, (image[..., ::-1].copy() for _, image in frames), 25, 20)


def test_the_manuals_examples_run(cli, nuscenes, real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/nuscenes").symlink_to(nuscenes)  # stands for the `convert` line, which is slow
    Path("av2").symlink_to(real_data / "argoverse2")
    tool = sys.executable, "-m", "tools.own_cameras", tmp_path / "drives", "--drives=2"
    subprocess.run(tool, cwd=ROOT, check=True)
    write_start_of(real_data / "users-files/dashcam.mp4", Path("dashcam.mp4"))
    ran = 0
    for page in PAGES:
        for name, language, text in BLOCK.findall((ROOT / f"docs/{page}.md").read_text("utf-8")):
            ran += 1
            if name:
                Path(name).write_text(text)
            elif language == "python":
                exec(shortened(text), {})
            elif language == "sh":
                for _, command, *arguments in map(shlex.split, text.splitlines()):
                    if arguments[:1] != ["nuscenes"]:
                        cli(command, *arguments, *shorter(command, arguments))
    assert ran >= 15


def test_the_readmes_commands_run(cli, real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_start_of(real_data / "users-files/dashcam.mp4", Path("dashcam.mp4"))
    lines = re.findall(r"^drivepolicy .*", (ROOT / "README.md").read_text("utf-8"), re.M)
    for _, command, *arguments in map(shlex.split, lines):
        cli(command, *arguments, *SHORTER.get(command, "").split())
    assert len(lines) >= 7
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    exec(shortened(code), {})


def test_the_example_scripts_run(tmp_path, capsys):
    def run(name, *arguments):
        runpy.run_path(ROOT / f"examples/{name}.py")["main"](*arguments)
        return capsys.readouterr().out

    assert "constant-velocity" in run("train_and_drive", tmp_path, 2, 2, 1)
    assert "'vad': " in run("own_trainer", tmp_path / "data", tmp_path / "own", 2)
    offsets = [abs(float(x)) for x in re.findall(r"(\S+) m from", run("own_loop"))]
    assert offsets[0] > 0.8 > 0.4 > offsets[-1]
    assert len(list(ROOT.glob("examples/*.py"))) == 3


def test_the_api_reference_is_that_of_the_docstrings():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.reference()
    listed = {entry.split()[0] for entries in api_reference.SECTIONS.values() for entry in entries}
    assert listed >= set(drivepolicy.__all__)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.is_file(), f"{page.name}: {file}"
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in ("", *anchors), f"{page.name}: {file}#{anchor}"
