"""What a GPU computes, against what the CPU does. It is collected only where there is one."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import drivepolicy as dp
from drivepolicy.models.file import load_policy
from drivepolicy.planners.export import distance_between


@pytest.mark.parametrize("name", ["act-tiny", "diffusion-tiny"])
@pytest.mark.parametrize(("precision", "metres"), [("fp32", 0.01), ("bf16", 1.5)])
def test_a_policy_plans_as_on_the_cpu(name, precision, metres):
    on_gpu = dp.load_planner(name, device="cuda", precision=precision)
    assert distance_between(dp.load_planner(name), on_gpu) < metres


def test_episodes_are_driven_in_workers():
    results = dp.drive("act-tiny", scenario="lead-brakes", episodes=2, device="cuda", workers=2)
    assert results.to_frame().success.all()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_a_run_with_dagger_resumes_on_the_cpu(generated, tmp_path, precision, workers):
    settings = {"dagger.episodes": 2, "dagger.every": 2, "trainer.precision": precision}
    settings |= {"data.workers": workers, "dagger.workers": workers, "closed_loop.episodes": 1}
    dp.fit("act-tiny", generated, tmp_path, settings | {"trainer.max_steps": 4})
    saved = torch.load(tmp_path / "last.ckpt")
    assert all(weight.is_cuda for weight in saved["state_dict"].values())
    on_cpu = {"trainer.max_steps": 5, "trainer.accelerator": "cpu", "trainer.devices": 1}
    dp.fit("act-tiny", generated, tmp_path, on_cpu, resume=True)
    assert torch.load(tmp_path / "last.ckpt")["global_step"] == 5
    assert all(x.isfinite().all() for x in load_policy(tmp_path / "last.ckpt").parameters())


def test_the_segmenter_finds_the_same_classes(generated):
    scene = dp.open_dataset(generated).samples("all")[0].scene
    images, _, _ = dp.render_textured(scene.state(3), scene.rig.fitted((140, 336)))
    found = [dp.load_segmenter(x).segment(images[1].transpose(1, 2, 0)) for x in ("cpu", "cuda")]
    assert_allclose(np.equal(*found).mean(), 1, atol=0.01)
