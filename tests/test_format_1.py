"""The files in format_1/, and the figures that go with them, were made by release 836ae69."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from torch.testing import assert_close

from drivepolicy.data.dataset import open_dataset
from drivepolicy.models.file import load_policy

from logs import circle, write_log

STORED = Path(__file__).parent / "format_1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("case", EXPECTED)
def test_they_score_as_they_did(case, cli, tmp_path, monkeypatch):
    planner, data = case.split(" on ")
    monkeypatch.chdir(STORED)
    output = cli("eval", planner, "--data", data, "--split=all", "--json", tmp_path / "r.json")
    result = json.loads((tmp_path / "r.json").read_text())
    assert result["protocols"]["vad"]["l2"] == pytest.approx(EXPECTED[case], abs=1e-3)
    assert ("Trained on 1 of these 1" in " ".join(output.split())) == (data == "generated")


def test_a_checkpoint_goes_on_to_the_weights_of_that_releases_unbroken_run(cli, tmp_path):
    folders = f"--data.path={STORED / 'generated'}", f"--trainer.default_root_dir={tmp_path}"
    cli("fit", "--config", STORED / "act.yaml", *folders, "--ckpt_path", STORED / "act.ckpt")
    files = tmp_path / "policy.safetensors", STORED / "act.safetensors"
    assert_close(*(load_policy(path).state_dict() for path in files), atol=1e-3, rtol=1e-3)


def test_a_stored_drive_is_not_replaced_by_another_of_its_name(cli, tmp_path):
    dataset = shutil.copytree(STORED / "own", tmp_path / "d")
    log = write_log(tmp_path / "log", circle(np.arange(600) / 10), np.arange(0, 60, 0.5))
    for path in (log / "front").iterdir():
        cv2.imwrite(str(path), np.full((36, 64), 222, np.uint8))
    (dataset / "dataset.json").write_text(json.dumps({"source": f"folder {log.resolve()}"}))
    assert "stays as it was" in cli("convert", "folder", log, dataset, "--workers=1")
    assert (dataset / "log.h5").read_bytes() == (STORED / "own/log.h5").read_bytes()


def test_a_dataset_keeps_its_photos_and_splits_when_it_is_converted_again(cli, tmp_path):
    def found():
        samples = open_dataset(dataset).samples("all")
        return [
            (x.id, x.header.split, x.whole_photos(["front"])[0].sum())
            for x in samples
            if x.has_photos()
        ]

    dataset = shutil.copytree(STORED / "own", tmp_path / "d")
    log = write_log(tmp_path / "log", circle(np.arange(211) / 10), np.arange(0, 21, 0.5))
    (dataset / "dataset.json").write_text(json.dumps({"source": f"folder {log.resolve()}"}))
    before = found()
    assert (len(before), {split for _, split, _ in before}) == (42, {"train", "val"})
    for path in sorted((log / "front").iterdir())[5:10]:
        path.unlink()
    cli("convert", "folder", log, dataset, "--workers=1")
    assert found() == before
    assert all(header.drive_id for header in open_dataset(dataset).headers)
