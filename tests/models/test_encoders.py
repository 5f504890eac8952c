from dataclasses import replace

import pytest
import timm
import torch
from torch.testing import assert_close
from torch.utils.data import default_collate

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.models.backbone import Backbone
from drivepolicy.models.bev import view_transform
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import inputs_of
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import RENDERED, CameraFrame

from builders import box, one_camera, state
from networks import ENCODERS, inputs, small_encoder


def test_lifting_reads_the_pixel_at_which_each_point_appears():
    rows, columns = torch.meshgrid(torch.arange(25.0), torch.arange(50.0), indexing="ij")
    pixels = 4 * torch.stack([columns, rows])[None, None]
    points = torch.tensor([[10.0, 5, 0, 1], [20, -3, 1, 1], [-10, 0, 0, 1], [5, 30, 0, 1]]).T
    projections = torch.tensor(one_camera().projections()).float()[None]
    expected = torch.tensor([[[49.5, 69.5], [114.5, 54.5], [0, 0], [0, 0]]])
    assert_close(
        view_transform(pixels, projections, points, (100, 200), 4, first_pixel=0), expected
    )


def test_lifting_follows_each_samples_own_calibration():
    projections = torch.tensor(surround_rig().fitted((48, 96)).projections()).float()
    camera_numbers = torch.arange(6.0).view(1, 6, 1, 1, 1).expand(2, 6, 1, 6, 12)
    ahead_and_behind = torch.tensor([[20.0, 0, 0, 1], [-20, 0, 0, 1]]).T
    both = torch.stack([projections, projections.flip(0)])
    lifted = view_transform(camera_numbers, both, ahead_and_behind, (48, 96), 8, first_pixel=0)
    assert_close(lifted[..., 0], torch.tensor([[1.0, 4.0], [4.0, 1.0]]))


def test_lifting_finds_the_middle_of_a_patch():
    columns = torch.arange(200.0).expand(1, 1, 100, 200)
    patches = torch.nn.functional.avg_pool2d(columns, 10)[None]
    projections = torch.tensor(one_camera().projections()).float()[None]
    point = torch.tensor([[20.0, -3, 1, 1]]).T
    assert view_transform(patches, projections, point, (100, 200), 10, 4.5).item() == pytest.approx(
        114.5
    )
    assert Backbone("test_vit", 16, False, False, (32, 64)).first_pixel == 7.5
    assert Backbone("test_resnet", 16, False, False, None).first_pixel == 0


def test_past_frames_line_up_with_the_present_except_where_something_moved():
    rig = surround_rig().fitted((192, 384))
    now = state(box(20, 4, height=0.1), x=6, y=0.5, yaw=0.1)
    then = state(box(16, 4, height=0.1), x=1, y=-0.3, yaw=-0.05)
    seen = inputs_of(observe([CameraFrame(now, rig), CameraFrame(then, rig)], RENDERED), 2)
    # In the world: either side of the kerb, where the box is, and where it was.
    world = torch.tensor([[14.0, -1.7], [14.0, -2.6], [20.5, 4.0], [15.5, 4.0]]) - torch.tensor(
        [6, 0.5]
    )
    turn = torch.tensor([[0.995, 0.0998], [-0.0998, 0.995]])
    points = torch.cat([turn @ world.T, torch.zeros(1, 4), torch.ones(1, 4)])
    present, past = view_transform(seen.images.float(), seen.projections, points, (192, 384), 1, 0)
    assert past[1, 0] > past[0, 0] + 50
    assert ((present - past).abs().amax(-1) > 50).tolist() == [False, False, True, True]


def test_a_frame_from_before_the_drive_reaches_no_cell():
    observation = observe([CameraFrame(state(), surround_rig().fitted((32, 64)))], RENDERED)
    encoder, batch = (
        small_encoder(frames=2).eval(),
        default_collate([inputs_of(observation, 2)]),
    )
    other = batch._replace(images=batch.images.index_fill(1, torch.tensor(1), 200))
    assert_close(encoder(batch), encoder(other))


def test_the_top_view_takes_any_number_of_cameras_in_any_order():
    encoder, batch = small_encoder().eval(), inputs(1)

    def scene(cameras):
        chosen = batch.images[:, :, cameras], batch.projections[:, :, cameras]
        return encoder(Inputs(*chosen, *batch[2:])).scene

    assert_close(scene([5, 2, 0, 1, 4, 3]), encoder(batch).scene, atol=1e-4, rtol=0)
    assert scene([1]).isfinite().all()


def test_camera_tokens_need_no_calibration_and_know_their_camera_and_frame():
    encoder, batch = small_encoder("cameras", frames=2).eval(), inputs(1, frames=2)
    same_image = batch.images[:, :1, :1].expand_as(batch.images)
    scene = encoder(batch._replace(images=same_image, projections=None)).scene[0]
    assert scene.shape == (2 * 4 * 6 * 8, 16)
    assert torch.pdist(scene).min() > 0.1


@pytest.mark.parametrize("encoder", ENCODERS)
def test_without_ego_state_only_the_images_count(encoder):
    encoder, batch = small_encoder(encoder, ego_state=False).eval(), inputs(1)
    other = batch._replace(speed=batch.speed + 5, command=batch.command + 1)
    assert_close(encoder(batch), encoder(other))


@pytest.mark.parametrize(
    ("name", "stride", "shape"),
    [
        ("test_resnet", 8, (4, 8)),
        ("test_efficientnet", 8, (4, 8)),
        ("mobilenetv3_small_050", 16, (2, 4)),
        ("test_convnext", 16, (2, 4)),
        ("vit_small_patch14_dinov2", 14, (3, 5)),
        ("vit_xsmall_patch16_clip_224", 16, (2, 4)),
        ("swin_tiny_patch4_window7_224", 8, (4, 8)),
    ],
)
def test_backbones_of_every_kind_give_a_map_of_the_whole_image(name, stride, shape):
    backbone, images = Backbone(name, stride, False, False, (32, 64)), inputs(1).images[0, 0, :2]
    features = backbone(images)
    assert features.shape == (2, backbone.channels, *shape)
    (features * torch.randn_like(features)).sum().backward()
    assert [name for name, p in backbone.named_parameters() if p.grad is None] == []
    images[..., -1, -1] += 128
    assert not backbone(images).equal(features)


def test_a_transformer_gives_timms_own_last_features_of_pixels_normalised_its_way():
    name, images = "vit_xsmall_patch16_clip_224.tinyclip_yfcc15m", inputs(1).images[0, 0]
    backbone = Backbone(name, 16, False, True, (32, 64))
    whole = timm.create_model(name, img_size=(32, 64)).eval()
    whole.load_state_dict(backbone.net.model.state_dict(), strict=False)
    mean = torch.tensor([0.48145466, 0.4578275, 0.40821073])[:, None, None]  # CLIP's
    std = torch.tensor([0.26862954, 0.26130258, 0.27577711])[:, None, None]
    expected = whole.forward_features((images / 255 - mean) / std)[:, 1:]
    assert_close(backbone(images).flatten(2).mT, expected, atol=1e-3, rtol=0)


def test_a_frozen_backbone_keeps_its_weights_and_statistics():
    encoder = small_encoder(frozen=True).train()
    before = {name: value.clone() for name, value in encoder.backbone.state_dict().items()}
    encoder(inputs(2)).scene.sum().backward()
    assert_close(encoder.backbone.state_dict(), before)
    assert all(p.grad is None for p in encoder.backbone.parameters())
    assert encoder.reduce.weight.grad is not None


def test_the_mask_loss_leaves_out_what_the_dataset_lacks():
    encoder = small_encoder(mask_weight=0.5, ahead=44.0)
    torch.nn.init.zeros_(encoder.mask_decoder[2].weight)
    torch.nn.init.zeros_(encoder.mask_decoder[2].bias)
    tokens, masks = encoder(inputs(2)), torch.ones(2, 2, 30, 24)
    assert replace(encoder.grid, cell=2.0, shape=(30, 24)) == encoder.mask_grid
    assert encoder.mask_loss(tokens, masks).item() == pytest.approx(0.5 * 11 * 0.6931, abs=1e-3)
    masks[:, 1] = torch.nan
    assert encoder.mask_loss(tokens, masks).item() == pytest.approx(0.5 * 0.6931, abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "test_vit", "stride": 16}, "image_size"),
        ({"backbone": "test_vit", "stride": 8}, r"strides \[16\]"),
        ({"backbone": "nest_tiny", "stride": 4, "image_size": (32, 64)}, "cannot build"),
        ({"frames": 0}, "frames is 0"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        small_encoder(**settings)
