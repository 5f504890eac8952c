import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose

from drivepolicy import load_planner
from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.planners.export import distance_between, export
from drivepolicy.planners.loading import SHIPPED, TINY, load_trained
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.world.camera_choice import with_training_rig

from networks import ALL_ENCODERS, SAMPLING, observations, small_policy

SHALLOW = {
    "act": {"encoder_layers": 1, "decoder_layers": 1},
    "diffusion": {"layers": 1, "sampling_steps": 3},
    "unet": {"levels": 2, "sampling_steps": 2, "prediction": "noise"},
    "regression": {"layers": 1},
}


def assert_uint8_is_only_cast_at_the_ends(path):
    """As TensorRT demands."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    inputs, between, outputs = (
        {x.name for x in values if x.type.tensor_type.elem_type == onnx.TensorProto.UINT8}
        for values in (graph.input, graph.value_info, graph.output)
    )
    assert "images" in inputs
    assert ("past_features" in inputs) == ("features" in outputs)
    assert between <= inputs | outputs
    assert onnx.TensorProto.UINT8 not in {x.data_type for x in graph.initializer}
    for node in graph.node:
        assert outputs.isdisjoint(node.input)
        assert node.op_type == "Cast" or (inputs | outputs).isdisjoint([*node.input, *node.output])


def assert_exports(policy, path, tolerance=2e-4):
    """Untrained networks heed their cameras so little that 1 cm would let wrong wiring pass."""
    policy.codec.half_range[:, :2] = 30.0
    export(policy, path)
    ours, theirs = TorchPlanner(policy), load_planner(path)
    assert theirs.needs == policy.needs
    assert_uint8_is_only_cast_at_the_ends(path)
    for seen in observations(policy.needs, 3):
        assert_allclose(theirs.plan(seen).poses, ours.plan(seen).poses, atol=tolerance)


@pytest.mark.parametrize(
    ("head", "encoder"),
    [*product(("act", "regression"), ALL_ENCODERS), ("diffusion", "cameras"), ("unet", "bev")],
)
def test_every_encoder_and_head(head, encoder, tmp_path):
    """Each encoder has one frame and two. A sampler is slow to export, and sees only tokens."""
    settings = {**SAMPLING[head], **SHALLOW[head]}
    policy = small_policy(head, encoder, settings, frames=1 if head == "act" else 2)
    # Noise prediction multiplies rounding by 2,000 in its first step.
    assert_exports(policy, tmp_path / "p.onnx", 0.01 if head == "unet" else 2e-4)


@pytest.mark.parametrize("frames", [1, 2, 3])
def test_pixels_pass_through_unchanged_and_are_never_joined(frames, tmp_path):
    policy, path = small_policy("regression", "pixels", frames=frames), tmp_path / "p.onnx"
    assert_exports(policy, path)
    planner = load_planner(path)
    given = planner.pack_inputs(observations(policy.needs, 1)[0])
    given["images"] = np.random.default_rng(0).integers(256, size=(1, 6, 3, 32, 64), dtype=np.uint8)
    np.testing.assert_array_equal(planner.run(given).features, given["images"], strict=True)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    shapes = {x.name: [d.dim_value for d in x.type.tensor_type.shape.dim] for x in graph.value_info}
    joined = [shapes.get(node.output[0], []) for node in graph.node if node.op_type == "Concat"]
    assert [32, 64] not in [shape[-2:] for shape in joined]  # in floats, that is slow


def test_uint8_arithmetic_in_an_own_encoder_keeps_its_meaning(tmp_path):
    policy = small_policy("regression", "pixels", frames=2)
    top_view = policy.encoder.bev
    policy.encoder.bev = lambda images, projections: top_view(images + images, projections)
    assert export(policy, tmp_path / "p.onnx") < 2e-5


def test_the_sampler_is_one_loop_of_any_length_and_loads_without_warnings(tmp_path, capfd):
    policy = load_trained("diffusion-tiny", sampler="ddpm", sampling_steps=100, plans=1)
    path = tmp_path / "p.onnx"
    assert export(policy, path) < 2e-4
    operators = [node.op_type for node in onnx.load(path).graph.node]
    assert operators.count("Scan") == 1
    assert len(operators) < 1000
    assert "onnxruntime" not in capfd.readouterr().err


def test_a_policy_without_calibration_exports_for_its_own_rig(tmp_path):
    policy, rig = small_policy("regression", "cameras", {"layers": 1}), surround_rig()
    policy.needs = with_training_rig(
        policy.needs, replace(rig, intrinsics=rig.intrinsics * [0.5, 0.5, 1])
    )
    export(policy, tmp_path / "p.onnx")
    with pytest.raises(InputError, match="uses no calibration"):
        load_planner(tmp_path / "p.onnx").plan(observations(policy.needs, 1)[0])


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_backbones_of_both_kinds(backbone, tmp_path):
    settings = {"backbone": backbone, "stride": 16, "image_size": (32, 64), "frames": 2}
    assert_exports(
        small_policy("regression", "bev", {"layers": 1}, **settings), tmp_path / "p.onnx"
    )


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda tokens, noise: torch.randn(1, 1, 8, 4) + tokens.scene.mean(), "was not kept"),
        (
            lambda tokens, noise: torch.ones(1, 1, 8, 4) * (2 if tokens.scene.sum() > 0 else 1),
            "cannot export",
        ),
    ],
    ids=["draws its own noise", "branches on values"],
)
def test_a_faulty_export_leaves_the_file_from_before(plan, message, tmp_path):
    policy, path = small_policy("regression", "state"), tmp_path / "p.onnx"
    policy.head.plan = plan
    path.write_text("before")
    with pytest.raises(InputError, match=message):
        export(policy, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"]


def test_the_file_scores_and_drives_as_its_policy_does(cli, trained, generated, tmp_path):
    file, policy, result = tmp_path / "p.onnx", trained / "policy.safetensors", tmp_path / "r.json"
    sampling = "--sampling-steps=2", "--plans=3"
    assert "mm of PyTorch's" in cli("export", policy, file, *sampling)
    assert b"site-packages" not in file.read_bytes()
    found = []
    for planner in ([file], [policy, *sampling]):
        assert "Trained on 8 of" in cli(
            "eval", *planner, "--data", generated, "--split=all", "--json", result
        )
        l2 = json.loads(result.read_text())["protocols"]["vad"]["l2"]
        cli("drive", *planner, "--episodes=1", "--pool=dev", "--json", result)
        [episode] = json.loads(result.read_text())["episodes"]
        found.append([*l2, episode["steps"], episode["score"]])
    assert_allclose(*found, atol=1e-3)
    assert "has no setting --plans" in cli("drive", file, "--plans=2", status=2)


@pytest.mark.parametrize("name", TINY)
def test_a_shipped_export_is_that_of_its_policy(name):
    exported, policy = load_planner(name), load_planner(SHIPPED[name])
    assert type(exported) is not type(policy)
    assert distance_between(exported, policy) < 2e-4
    assert (exported.needs, exported.trained_on) == (policy.needs, policy.trained_on)


def test_shipped_policies_drive_without_torch_and_without_telemetry(tmp_path):
    code = (
        "import sys; from drivepolicy.cli import main; "
        "assert main(['drive', 'diffusion-tiny', '--episodes=1', '--pool=dev']) == 0; "
        "assert 'torch' not in sys.modules"
    )
    bare = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=bare, check=True, capture_output=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))  # where it would keep its device ID


@pytest.mark.parametrize(
    ("about", "message"),
    [('{"format_version": 2}', "has export format 2"), (None, "is not a whole export")],
)
def test_other_onnx_files_are_refused_by_name(about, message, tmp_path):
    model = onnx.load(SHIPPED["act-tiny"].with_suffix(".onnx"))
    onnx.helper.set_model_props(model, {"drivepolicy": about} if about else {})
    onnx.save(model, path := tmp_path / "p.onnx")
    with pytest.raises(InputError, match=message):
        load_planner(path)
    path.write_bytes(np.arange(99).tobytes())
    with pytest.raises(InputError, match=r"p\.onnx is not a whole export"):
        load_planner(path)
