"""Road users as a scenario describes them."""

import math
from dataclasses import dataclass

import numpy as np

from drivepolicy.world.boxes import Kind
from drivepolicy.world.route import Route

_SIZES = {  # smallest and largest length, width and height
    Kind.CAR: ((3.9, 1.7, 1.4), (5.0, 2.0, 1.9)),
    Kind.LORRY: ((5.8, 2.1, 2.4), (7.5, 2.4, 3.4)),
    Kind.CYCLIST: ((1.6, 0.55, 1.55), (1.9, 0.7, 1.85)),
    Kind.PEDESTRIAN: ((0.5, 0.5, 1.5), (0.8, 0.75, 1.95)),
    Kind.OBJECT: ((0.5, 1.6, 0.9), (2.5, 2.3, 1.4)),
}


@dataclass(frozen=True)
class Body:
    kind: Kind
    length: float
    width: float
    height: float


def random_body(rng: np.random.Generator, kind: Kind) -> Body:
    return Body(kind, *rng.uniform(*_SIZES[kind]).tolist())


def random_vehicle(rng: np.random.Generator, lorries: float = 0.15) -> Body:
    return random_body(rng, Kind.LORRY if rng.random() < lorries else Kind.CAR)


@dataclass(frozen=True, eq=False)
class Prop:
    """Something that never moves."""

    body: Body
    pose: np.ndarray  # of its centre


@dataclass(frozen=True)
class Cue:
    """A change of mind, once all three conditions hold. An actor's cues come in order."""

    after: float = 0.0  # s since the cue before, or the start
    past: float = 0.0  # the actor's own station
    ego_within: tuple[float, float] = (math.inf, 0.0)  # m, plus s at the ego's speed, of its front

    speed: float | None = None  # the new desired speed
    braking: float = 2.0  # m/s² with which to slow to it
    offset: float | None = None  # the new offset from the path
    shift_length: float = 20.0  # m over which to move there


@dataclass(frozen=True, eq=False)
class Actor:
    """Follows its route with IDM, obeys lights, gives way in junctions, and leaves at the end."""

    body: Body
    route: Route
    station: float  # of its centre
    speed: float
    desired_speed: float
    offset: float = 0.0
    headway: float = 1.5  # s
    cues: tuple[Cue, ...] = ()
