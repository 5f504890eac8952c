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
    """What a road user looks like.

    Args:
        kind: Its class.
        length: In metres.
        width: In metres.
        height: In metres.
    """

    kind: Kind
    length: float
    width: float
    height: float


def random_body(rng: np.random.Generator, kind: Kind) -> Body:
    """Returns a body of a usual size for its kind."""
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
    """A change in an actor's behaviour, once all three conditions hold. Its cues come in order.

    Args:
        after: Seconds since its cue before, or since the start.
        past: A station that the actor must have passed.
        ego_within: How near the ego's front must be: metres, plus seconds at the ego's speed.
        speed: The actor's new desired speed, in m/s.
        braking: The deceleration with which it slows to that, in m/s².
        offset: Its new offset from its route, in metres to the left.
        shift_length: The metres of driving over which it moves there.
    """

    after: float = 0.0
    past: float = 0.0
    ego_within: tuple[float, float] = (math.inf, 0.0)
    speed: float | None = None
    braking: float = 2.0
    offset: float | None = None
    shift_length: float = 20.0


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
    yields: bool = True  # if not, it heeds no light, sign or junction, but only what is in its way
    has_brake_lights: bool = True
    enters_at: float = -math.inf  # the ego's station. A long route gets its traffic bit by bit
