"""A policy file, run by PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from drivepolicy.base.choices import Precision, check_choice
from drivepolicy.base.errors import InputError, summary_of
from drivepolicy.base.threads import torch_threads
from drivepolicy.models.file import checksum, describe
from drivepolicy.models.part import Inputs
from drivepolicy.models.photo import PhotoEncoder
from drivepolicy.models.policy import Policy
from drivepolicy.models.step import PlanningStep
from drivepolicy.planners.learned import LearnedPlanner, Outputs
from drivepolicy.world.camera_choice import training_rig
from drivepolicy.world.extras import extra_shapes
from drivepolicy.world.observation import Observation
from drivepolicy.world.packing import Arrays, pack
from drivepolicy.world.route import Command

_EPISODES_PER_BATCH = 16


class TorchPlanner(LearnedPlanner):
    def __init__(
        self,
        policy: Policy,
        device: str = "cpu",
        precision: Precision | None = None,
        compile: bool = False,
        threads: int | None = None,
    ) -> None:
        """By default all runs in float32, but a segmenter's backbone in bf16 where that pays."""
        check_choice("precision", precision or "fp32", Precision)
        if isinstance(policy.encoder, PhotoEncoder):
            policy.encoder.segmenter.exact = precision == "fp32"
        try:
            self.policy, self.device = policy.to(device), torch.device(device)
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"`device={device!r}` cannot be used ({error}); try cpu") from error
        self.step, self.halved = PlanningStep(policy), precision == "bf16"
        super().__init__(
            policy.needs,
            policy.trained_on,
            policy.times,
            policy.encoder.uses_calibration,
            policy.head.noise_shape,
            self.step.black.cpu().numpy(),
            extra_shapes(policy.needs.extras),
        )
        self.threads, self._is_compiled = threads, compile
        self.takes_features = not compile  # another input would make it compile again
        if compile:
            self._compile()

    @property
    def episodes_per_batch(self) -> int:
        """A batch would go round a replaced `plan`, and make a compiled step compile again."""
        is_plain = getattr(self.plan, "__func__", None) is LearnedPlanner.plan
        return _EPISODES_PER_BATCH if is_plain and not self._is_compiled else 1

    def run(self, inputs: Arrays) -> Outputs:
        with self._inference():
            return Outputs(*(x.cpu().numpy() for x in self.step(self._tensors(inputs))))

    def fingerprint(self) -> str:
        return checksum(describe(self.policy), self.policy.state_dict())

    def features(self, inputs: Arrays) -> np.ndarray:
        with self._inference():
            images = torch.from_numpy(inputs["images"]).to(self.device)
            return self.step.features(images).cpu().numpy()

    def masks(self, observation: Observation) -> np.ndarray:
        """Probabilities [mask, row, column] on the encoder's `mask_grid`."""
        batch = {name: x[None] for name, x in pack(observation, self.needs.frames).items()}
        with self._inference():
            tokens = self.policy.encode(Inputs.from_packed(self._tensors(batch)))
            return self.policy.encoder.masks(tokens)[0].float().sigmoid().cpu().numpy()

    def _tensors(self, arrays: Arrays) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}

    @contextmanager
    def _inference(self) -> Iterator[None]:
        autocast = torch.autocast(self.device.type, torch.bfloat16, self.halved)
        with torch.inference_mode(), autocast, torch_threads(self.threads):
            yield

    def _compile(self) -> None:
        """At once, or a missing compiler would be scored as bad driving."""
        rig = training_rig(self.needs)
        black = np.zeros((len(rig.names), 3, *self.needs.image_size), np.uint8)
        extras = {name: np.zeros(shape) for name, shape in self.extra_shapes.items()}
        self.step.compile()
        try:
            self.run(
                self.pack_inputs(Observation(0.0, 0.0, Command.STRAIGHT, rig, black, extras=extras))
            )
        except RuntimeError as error:
            cause = summary_of(error).splitlines()[0]
            raise InputError(f"torch.compile fails ({cause}); leave out `compile`") from error
