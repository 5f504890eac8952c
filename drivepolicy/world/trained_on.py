"""What a policy was trained on, so that results can warn of what is new to it, and what is not."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from drivepolicy.base.choices import ImageKind
from drivepolicy.geometry.cameras import Layout, distinct_layouts
from drivepolicy.world.camera_choice import training_rig
from drivepolicy.world.planner import Needs
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

Stretch = tuple[str, float, float]  # an identity of a drive, and a span of seconds on its clock

ALWAYS = -1e18, 1e18  # s


def name_identity(name: str) -> str:
    """Stands in for a drive's content where only its name was stored."""
    return f"name {name}"


class StretchIndex:
    """Parts of drives, to look scenes up in."""

    def __init__(self, stretches: Iterable[Stretch]) -> None:
        self._spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for identity, start, end in stretches:
            self._spans[identity].append((start, end))

    def overlaps(self, identities: Iterable[str], span: tuple[float, float]) -> bool:
        spans = (each for key in identities for each in self._spans.get(key, ()))
        return any(start < span[1] and span[0] < end for start, end in spans)


@dataclass(frozen=True)
class TrainedOn:
    images: ImageKind
    scenes: tuple[str, ...]
    top_speed: float  # m/s
    other_images: tuple[ImageKind, ...] = ()  # mixed in
    rigs: tuple[Layout, ...] = ()  # one of each kind, at the policy's image size
    stretches: tuple[Stretch, ...] = ()  # those scenes by their content, since names can change
    vehicles: tuple[Vehicle, ...] = (DEFAULT_VEHICLE,)  # the first is the one that it is for
    scale: float = 1.0  # of its scenes
    random_rigs: bool = False  # whether it also saw through those

    @staticmethod
    def from_stored(saved: Mapping[str, Any], needs: Needs) -> "TrainedOn":
        """Without `rigs` it knows its own rig, and without `stretches` only the scenes' names."""
        rigs = tuple(tuple(map(tuple, layout)) for layout in saved.get("rigs", ()))
        stretches = tuple(map(tuple, saved.get("stretches", ())))
        return TrainedOn(
            saved["images"],
            tuple(saved["scenes"]),
            saved["top_speed"],
            tuple(saved.get("other_images", ())),
            rigs or ((training_rig(needs).layout(),) if needs.own_rig else ()),
            stretches or tuple((name_identity(name), *ALWAYS) for name in saved["scenes"]),
            tuple(Vehicle(**sizes) for sizes in saved.get("vehicles", ())) or (DEFAULT_VEHICLE,),
            saved.get("scale", 1.0),
            saved.get("random_rigs", False),
        )

    @property
    def kinds(self) -> tuple[ImageKind, ...]:
        return self.images, *self.other_images

    def has_seen(self, name: str, identities: Iterable[str], span: tuple[float, float]) -> bool:
        """Whether any part of a scene was among its samples."""
        return self._index.overlaps((name_identity(name), *identities), span)

    def vehicle_notes(self, vehicles: Iterable[Vehicle]) -> list[str]:
        """A sentence for each of these that it was not trained for."""
        unknown = {f"{x}" for x in vehicles if not any(x.is_like(own) for own in self.vehicles)}
        return [
            f"Trained for a vehicle of {self.vehicles[0]}, but given one of {vehicle}."
            for vehicle in sorted(unknown)
        ]

    def after(self, before: "TrainedOn") -> "TrainedOn":
        """A policy that goes on with other data has still seen the data from before."""
        return TrainedOn(
            self.images,
            tuple(sorted({*before.scenes, *self.scenes})),
            max(before.top_speed, self.top_speed),
            tuple(sorted({*before.kinds, *self.kinds} - {self.images})),
            distinct_layouts(before.rigs + self.rigs),
            tuple(sorted({*before.stretches, *self.stretches})),
            tuple(dict.fromkeys(self.vehicles + before.vehicles)),
            self.scale,
            self.random_rigs or before.random_rigs,
        )

    @cached_property
    def _index(self) -> StretchIndex:
        return StretchIndex(self.stretches)
