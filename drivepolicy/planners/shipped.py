"""A shipped policy, on whichever runtime can take its input."""

from functools import cached_property

from drivepolicy.planners.learned import Feed, LearnedPlanner, Outputs
from drivepolicy.planners.on_onnx import OnnxPlanner


class ShippedPlanner(OnnxPlanner):
    """Its export, but the policy file beside it for a rig with more cameras than that takes."""

    def run(self, feed: Feed) -> Outputs:
        fits = feed["images"].shape[1] <= self.cameras
        return super().run(feed) if fits else self._on_torch.run(feed)

    @cached_property
    def _on_torch(self) -> LearnedPlanner:
        import torch

        from drivepolicy.models.file import load_policy
        from drivepolicy.planners.on_torch import TorchPlanner

        torch.set_num_threads(self.threads or 1)
        return TorchPlanner(load_policy(self.path.with_suffix(".safetensors")))
