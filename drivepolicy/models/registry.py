"""The package's own classes, by the names under which policy files store them.

A name never changes. If its class is renamed or moved, only its row here does.
"""

from drivepolicy.models.act import ActHead
from drivepolicy.models.bev import BevEncoder
from drivepolicy.models.cameras import CameraEncoder
from drivepolicy.models.codec import Codec, ResidualCodec
from drivepolicy.models.diffusion import DiffusionHead
from drivepolicy.models.flow import FlowHead
from drivepolicy.models.ipm import IpmEncoder
from drivepolicy.models.photo import PhotoEncoder
from drivepolicy.models.regression import RegressionHead
from drivepolicy.models.state import StateEncoder

CLASSES: dict[str, type] = {
    "BevEncoder": BevEncoder,
    "CameraEncoder": CameraEncoder,
    "IpmEncoder": IpmEncoder,
    "PhotoEncoder": PhotoEncoder,
    "StateEncoder": StateEncoder,
    "ActHead": ActHead,
    "DiffusionHead": DiffusionHead,
    "FlowHead": FlowHead,
    "RegressionHead": RegressionHead,
    "Codec": Codec,
    "ResidualCodec": ResidualCodec,
}
