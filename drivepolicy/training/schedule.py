"""The learning rate over a run, as a share of its peak."""

import math
from dataclasses import dataclass, replace

_WARM_UP = 0.05  # share of the run


@dataclass(frozen=True)
class Schedule:
    """A warm-up, then a cosine down to zero at the run's last step."""

    steps: int  # of a whole run under the present settings
    shift: int = 0  # added to the step, if earlier ones were of another size
    joined_at: int = 0  # the step at which the settings changed
    jump: float = 0.0  # between the rate before and after that, which fades out like a warm-up

    def __call__(self, step: int) -> float:
        place = step + self.shift
        warm = min((place + 1) / (_WARM_UP * self.steps + 1), 1.0)
        share = warm * (1 + math.cos(math.pi * min(place / self.steps, 1.0))) / 2
        fading = _WARM_UP * max(self.steps - self.joined_at - self.shift, 0) + 1
        return max(share + self.jump * max(1 - (step - self.joined_at) / fading, 0.0), 0.0)

    def continuing(self, saved: "Schedule | None", step: int, share: float) -> "Schedule":
        """For a run that resumes at `step`, where the schedule `saved` gave it `share`."""
        if saved is not None and (saved.steps, saved.shift) == (self.steps, self.shift):
            return saved
        jump = share - self(step)
        return replace(self, joined_at=step, jump=jump) if abs(jump) > 1e-9 else self
