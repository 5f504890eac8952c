"""What a policy was trained on, so that results can warn of what is new to it, and what is not."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from drivepolicy.geometry.cameras import Layout, distinct_layouts
from drivepolicy.world.observation import ImageKind
from drivepolicy.world.planner import Needs

Stretch = tuple[str, float, float]  # an identity of a drive, and a span of seconds on its clock

ALWAYS = -1e18, 1e18  # s


@dataclass(frozen=True)
class TrainedOn:
    images: ImageKind
    scenes: tuple[str, ...]
    top_speed: float  # m/s
    other_images: tuple[ImageKind, ...] = ()  # mixed in
    rigs: tuple[Layout, ...] = ()  # one of each kind, at the policy's image size
    stretches: tuple[Stretch, ...] = ()  # those scenes by their content, since names can change

    @staticmethod
    def of(saved: Mapping[str, Any], needs: Needs) -> "TrainedOn":
        """From JSON. Without `rigs` it knows its own rig, and without `stretches` only names."""
        others = tuple(saved.get("other_images", ()))
        rigs = tuple(tuple(map(tuple, layout)) for layout in saved.get("rigs", ()))
        rigs = rigs or ((needs.own().layout(),) if needs.own_rig else ())
        stretches = tuple(map(tuple, saved.get("stretches", ())))
        stretches = stretches or tuple((f"name {name}", *ALWAYS) for name in saved["scenes"])
        scenes = tuple(saved["scenes"])
        return TrainedOn(saved["images"], scenes, saved["top_speed"], others, rigs, stretches)

    @property
    def kinds(self) -> tuple[ImageKind, ...]:
        return self.images, *self.other_images

    def has_seen(self, name: str, identities: Iterable[str], span: tuple[float, float]) -> bool:
        """Whether any part of a scene was among its samples."""
        spans = (x for key in (f"name {name}", *identities) for x in self._spans.get(key, ()))
        return any(start < span[1] and span[0] < end for start, end in spans)

    def after(self, before: "TrainedOn") -> "TrainedOn":
        """A policy that goes on with other data has still seen the data from before."""
        return TrainedOn(
            self.images,
            tuple(sorted({*before.scenes, *self.scenes})),
            max(before.top_speed, self.top_speed),
            tuple(sorted({*before.kinds, *self.kinds} - {self.images})),
            distinct_layouts(before.rigs + self.rigs),
            tuple(sorted({*before.stretches, *self.stretches})),
        )

    @cached_property
    def _spans(self) -> dict[str, list[tuple[float, float]]]:
        spans = defaultdict(list)
        for identity, start, end in self.stretches:
            spans[identity].append((start, end))
        return spans
