import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from drivepolicy import load_planner
from drivepolicy.base.errors import InputError
from drivepolicy.models.file import describe, load_policy, save_policy
from drivepolicy.world.trained_on import TrainedOn

from networks import HEADS, inputs, noise_for, small_policy


def tampered(path, change):
    policy = small_policy("act")
    settings = json.loads(describe(policy))
    weights = {name: value.contiguous() for name, value in policy.state_dict().items()}
    change(settings, weights)
    safetensors.torch.save_file(weights, path, {"drivepolicy": json.dumps(settings)})
    return path


@pytest.mark.parametrize("head", HEADS)
def test_one_file_holds_the_whole_policy(head, tmp_path):
    policy = small_policy(head, heights=(0.3,), mask_weight=0.1)
    noise = noise_for(policy.head, 2)
    policy.codec.fit(9 * torch.randn(9, 8, 3), torch.ones(9, 8, dtype=torch.bool))
    policy.trained_on = TrainedOn("photos", ("a", "b"), 12.5, stretches=(("3f", 0.0, 20.0),))
    save_policy(policy, tmp_path / "p.safetensors")
    loaded = load_policy(tmp_path / "p.safetensors")
    assert (loaded.needs, loaded.trained_on) == (policy.needs, policy.trained_on)
    assert_close(loaded(inputs(2), noise), policy(inputs(2), noise))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s, w: w.pop("codec.middle"), "codec.middle"),
        (lambda s, w: s.update(format_version=7), "policy format 7"),
        (lambda s, w: s["head"].update(module="subprocess"), r"allowed_modules=\['subprocess'\]"),
        (
            lambda s, w: s["head"].update({"module": "drivepolicy.models.file", "class": "Path"}),
            "no Head",
        ),
        (lambda s, w: s["codec"].update(module="subprocess"), r"allowed_modules=\['subprocess'\]"),
        (lambda s, w: s["encoder"]["arguments"].update(backbone="local-dir:x"), "not a timm model"),
    ],
)
def test_incomplete_newer_and_foreign_files_are_refused(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_policy(tampered(tmp_path / "p.safetensors", change))


def test_only_settings_that_training_ignores_can_change_on_loading(tmp_path):
    save_policy(small_policy("diffusion"), path := tmp_path / "p.safetensors")
    head = load_policy(path, sampler="ddpm", sampling_steps=4, plans=3).head
    assert head.sampler.steps.flatten().tolist() == [99, 74, 49, 24]
    assert head.noise_shape == (3, 4 * 32)
    with pytest.raises(InputError, match="no setting `prediction`"):
        load_policy(path, prediction="noise")
    save_policy(small_policy("act"), path)
    with pytest.raises(InputError, match=r"no setting `sampler`.*it has: temperature, plans"):
        load_policy(path, sampler="ddpm")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"state_dict": Payload()}, tmp_path / "p.ckpt")
    with pytest.raises(InputError, match="more than weights"):
        load_policy(tmp_path / "p.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["p.ckpt", "p.safetensors"])
@pytest.mark.parametrize("content", [b"", b"junk" * 9, b"PK\x03\x04cut short"])
def test_junk_is_named(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_policy(tmp_path / name)


def test_a_users_own_class_loads_only_when_allowed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_heads.py").write_text(
        "from drivepolicy.models.act import ActHead\nopen('imported', 'w').close()\n"
    )
    path = tampered(tmp_path / "p.safetensors", lambda s, w: s["head"].update(module="my_heads"))
    with pytest.raises(InputError, match=r"allowed_modules=\['my_heads'\]"):
        load_planner(path)
    assert not Path("imported").exists()
    assert load_planner(path, ["my_heads"]).needs.image_size == (32, 64)
