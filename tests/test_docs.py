"""Runs the manual's commands and examples, in reading order, in one folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = (
    "data",
    "training",
    "models",
    "open-loop",
    "planners",
    "closed-loop",
    "own-logs",
    "shipped",
    "deployment",
)
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(sh|python)\n(.*?)```", re.DOTALL)
SHORTER = {  # later options win
    "generate": "--episodes 2 --workers 1",
    "fit": "--trainer.max_steps 2 --data.batch_size 4",
    "drive": "--episodes 1 --videos 0 --workers 1",
}


def test_the_manuals_examples_run(cli, nuscenes, real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/nuscenes").symlink_to(nuscenes)  # stands for the `convert` line, which is slow
    Path("av2").symlink_to(real_data / "argoverse2")
    tool = sys.executable, "-m", "tools.own_cameras", tmp_path / "drives", "--drives=2"
    subprocess.run(tool, cwd=ROOT, check=True)
    ran = 0
    for page in PAGES:
        for name, language, text in BLOCK.findall((ROOT / f"docs/{page}.md").read_text("utf-8")):
            ran += 1
            if name:
                Path(name).write_text(text)
            elif language == "python":
                exec(text, {})
            else:
                for _, command, *arguments in map(shlex.split, text.splitlines()):
                    if arguments[:1] != ["nuscenes"]:
                        cli(command, *arguments, *SHORTER.get(command, "").split())
    assert ran >= 15


def test_the_readmes_commands_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = re.findall(r"^drivepolicy .*", (ROOT / "README.md").read_text("utf-8"), re.M)
    for _, command, *arguments in map(shlex.split, lines):
        cli(command, *arguments, *SHORTER.get(command, "").split())
    assert len(lines) >= 7


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.is_file(), f"{page.name}: {file}"
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in ("", *anchors), f"{page.name}: {file}#{anchor}"
