"""A shipped policy, on whichever runtime can take its input."""

from functools import cached_property

from drivepolicy.planners.learned import LearnedPlanner, Outputs
from drivepolicy.planners.on_onnx import OnnxPlanner
from drivepolicy.world.packing import Arrays


class ShippedPlanner(OnnxPlanner):
    """Its export, but the policy file beside it for a rig with more cameras than that takes."""

    def run(self, inputs: Arrays) -> Outputs:
        fits = inputs["images"].shape[1] <= self.cameras
        return super().run(inputs) if fits else self._on_torch.run(inputs)

    @cached_property
    def _on_torch(self) -> LearnedPlanner:
        from drivepolicy.models.file import load_policy
        from drivepolicy.planners.on_torch import TorchPlanner

        return TorchPlanner(
            load_policy(self.path.with_suffix(".safetensors")), threads=self.threads
        )
