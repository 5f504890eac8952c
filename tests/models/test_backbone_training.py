import copy
import subprocess
import sys

import pytest
import timm
import torch
from torch.testing import assert_close

from drivepolicy.base.errors import InputError
from drivepolicy.models.backbone import Backbone

from networks import inputs


def test_strided_pointwise_convolutions_of_few_channels_leave_the_heap_whole():
    code = """
import torch
from drivepolicy.base.errors import InputError
import pytest
from drivepolicy.models.backbone import Backbone
for name in ("fastvit_t8", "repvgg_a0", "mobileone_s0"):
    backbone = Backbone(name, 4, False, False, None)
    for _ in range(3):
        backbone(torch.zeros(6, 3, 64, 128, dtype=torch.uint8)).sum().backward()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


@pytest.mark.parametrize("size", [(32, 64), (31, 63)])
def test_such_convolutions_still_give_timms_features(size):
    backbone = copy.deepcopy(Backbone("fastvit_t8", 4, False, False, None)).eval()
    original = timm.create_model("fastvit_t8", features_only=True, out_indices=[0]).eval()
    original.load_state_dict(backbone.net.state_dict())
    images = inputs(1).images[0, 0, :2, :, : size[0], : size[1]]
    assert_close(backbone(images), original((images - backbone.mean) / backbone.std)[0])


@pytest.mark.parametrize("stride", [2, 16])
def test_just_the_weights_that_reach_the_feature_map_require_gradients(stride):
    backbone = Backbone("hrnet_w18_small", stride, False, False, None)
    required = [weight.requires_grad for weight in backbone.parameters()]
    backbone.requires_grad_()(inputs(1).images[0, 0, :2]).sum().backward()
    assert required == [weight.grad is not None for weight in backbone.parameters()]
    whole = timm.create_model("hrnet_w18_small", features_only=True)
    backbone.net.load_state_dict(whole.state_dict())  # policy files hold the unused ones too


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(("name", "stage"), [("plainnet", 1), ("test_resnet", 2)])
def test_finding_those_weights_changes_neither_the_network_nor_chance(name, stage, mode):
    torch.manual_seed(0)
    with mode():
        backbone = Backbone(name, 8, False, False, None)
    chance = torch.get_rng_state()
    torch.manual_seed(0)
    untouched = timm.create_model(name, features_only=True, out_indices=[stage])
    assert chance.equal(torch.get_rng_state())
    assert_close(backbone.net.state_dict(), untouched.state_dict())
    assert all(weight.requires_grad for weight in backbone.parameters())


def test_a_size_that_a_backbone_cannot_take_is_refused_as_it_is_built():
    with pytest.raises(InputError, match=r"for images of \(48, 96\)"):
        Backbone("hrnet_w18_small", 8, False, False, (48, 96))
