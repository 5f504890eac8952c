"""ACT's own encoder: every camera feature is a token, and no calibration is needed."""

from einops import rearrange
from timm.layers import build_sincos2d_pos_embed
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import Size
from drivepolicy.models.backbone import Backbone
from drivepolicy.models.part import Encoder, Inputs, Tokens
from drivepolicy.models.state import StateTokens
from drivepolicy.models.transformer import learned


class CameraEncoder(Encoder):
    """Joins the cameras' feature maps along the width. It holds only for the rig it trained on.

    Positions count across the joined map. In the original they start again in each camera, so that
    nothing but a token's content tells which camera it is from.

    Args:
        backbone: A timm model, shared by all cameras.
        pretrained: Start from timm's weights for it.
        frozen: Leave the backbone as it is.
        stride: That of the backbone's feature map that becomes tokens.
        width: The size of every token.
        frames: The present frame, and those before it.
        ego_state: Add tokens for speed, speed limit and command. Without them, images alone count.
        image_size: For backbones that are built for one size. `fit` sets it.
    """

    uses_calibration = False

    def __init__(
        self,
        backbone: str = "resnet18.a1_in1k",
        pretrained: bool = False,
        frozen: bool = False,
        stride: int = 32,
        width: int = 256,
        frames: int = 1,
        ego_state: bool = True,
        image_size: Size | None = None,
    ) -> None:
        super().__init__()
        self.check_counts("width", "frames")
        if width % 4:
            raise InputError(f"the camera encoder's width ({width}) must be a multiple of 4")
        self.width, self.frames = width, frames
        self.backbone = Backbone(backbone, stride, pretrained, frozen, image_size)
        self.project = nn.Conv2d(self.backbone.channels, width, 1)
        self.ages = learned(frames, 1, width)
        self.uses_ego_state = ego_state
        self.state = StateTokens(width) if ego_state else None

    def features(self, images: Tensor) -> Tensor:
        return self.backbone.map_images(images, self.project)

    def tokens(self, features: Tensor, inputs: Inputs) -> Tokens:
        joined = rearrange(
            features, "batch frame camera width v u -> batch frame v (camera u) width"
        )
        positions = build_sincos2d_pos_embed(
            list(joined.shape[2:4]), self.width, temperature=100.0, device=joined.device
        )
        scene = rearrange(joined, "batch frame v u width -> batch frame (v u) width")
        scene = rearrange(
            scene + positions + self.ages, "batch frame token width -> batch (frame token) width"
        )
        return Tokens(scene[:, :0] if self.state is None else self.state(inputs), scene)
