"""The expert's path: keep to a lane, and go round what is parked in it."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numba import njit

from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.sim.expert.sight import Seen
from drivepolicy.world.boxes import Kind
from drivepolicy.world.scene import WorldState

_TOO_CLOSE = 0.4  # m beside a parked thing
_CLEARANCES = (1.0, 0.85, 0.7, 0.55, _TOO_CLOSE)  # m: the widest that fits is taken
_MAX_NUDGE = 1.45  # m: the car's middle stays in its lane
_NEXT_LANE = 4.6  # m at most from the route
_JUNCTION_NOTICE = 80.0  # m before a junction, the route's own lane matters
_ROOM_TO_PULL_OUT = 9.0  # m
_CENTRED = 0.6  # m from a lane's middle
_QUEUE_GAP, _QUEUE_LENGTH = 15.0, 25.0  # m to the vehicle or the junction ahead
_PASSING_GAIN = 1.2  # m/s²
_MAX_CURVATURE = 0.2  # 1/m
_SIDEWAYS = 2.5  # m/s², or twice that to stop a drift away from the path


@dataclass(frozen=True)
class Line:
    """The offset from the route to aim for: `detour` from station `start` to `end`, else `base`."""

    base: float
    detour: float = 0.0
    start: float = math.inf
    end: float = math.inf
    wait_at: float = math.inf  # where the front must stop, as the way round is not free


def settling_length(speed: float) -> float:
    return max(3.0, 0.7 * speed)


def choose_line(
    state: WorldState, seen: Seen, offset: float, angle: float, limit: float, favourite_side: int
) -> Line:
    heading_for = offset + math.sin(angle) * settling_length(state.speed)
    base = 0.0
    if abs(offset) > 1.0 and not _junction_ahead(state):
        # Nothing in the cameras says which lane the car began in, so it stays in the one it is in.
        base = min([0.0, *_other_lanes(state, state.station)], key=lambda d: abs(d - offset))

    parked = _parked(state, seen, base) & (seen.along[:, 1] > state.station - 1.0)
    in_the_way = parked & seen.overlaps(base, state.vehicle.width / 2 + _TOO_CLOSE)
    if not in_the_way.any():
        return Line(base)
    near = seen.along[in_the_way, 0].min()
    far = seen.along[in_the_way & (seen.along[:, 0] < near + 20.0), 1].max()
    beside = parked & (seen.along[:, 1] > near - 5.0) & (seen.along[:, 0] < far + 5.0)
    waiting = Line(base, wait_at=near - _ROOM_TO_PULL_OUT)
    detours = _detours(state, seen, beside, base, (near + far) / 2)
    # One that stands in the middle of its lane may drive on, and is no reason to face traffic.
    if not detours and not (in_the_way & _is_centred(seen, base)).any():
        detours = _swerves(state, seen, beside, base, (near + far) / 2, _NEXT_LANE)
    side = np.sign(heading_for - base) if abs(heading_for - base) > 0.5 else favourite_side
    for detour in sorted(detours, key=lambda d: np.sign(d - base) != side):
        under_way = (heading_for - base) * np.sign(detour - base) > 0.9
        if under_way or _is_free(state, seen, offset, detour, far):
            lengths = 2.2 if abs(detour - base) <= _MAX_NUDGE else 3.5
            start = near - state.vehicle.axle_to_front - lengths * settling_length(limit) - 4.0
            return Line(base, detour, start, far + 1.0)
    return waiting


@njit(cache=True)
def trace(
    stations: np.ndarray,
    targets: np.ndarray,
    offset: float,
    angle: float,
    speed: float,
    length: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and angles to the route, at stations 1 m apart, of a car that steers for `targets`.

    As a feedback law it works from any state, and each plan continues the one before.
    """
    offsets, angles = np.empty(len(stations)), np.empty(len(stations))
    for i in range(len(stations)):
        offsets[i], angles[i] = offset, angle
        for _ in range(2):
            error = targets[i] - offset
            wanted = (min(max(error / (1.8 * length), -0.5), 0.5) - angle) * 1.8 / length
            sideways = _SIDEWAYS * (2 if error * angle < 0 else 1)
            most = min(sideways / max(speed, 1.0) ** 2, _MAX_CURVATURE)
            turn = min(max(wanted, -most), most) / 2
            offset += math.tan(angle + turn / 2) / 2
            angle += turn
    return offsets, angles


def _parked(state: WorldState, seen: Seen, base: float) -> np.ndarray:
    """Those that stand and do not wait. Brake lights may be broken, so it also goes by place: a
    vehicle in the middle of the lane waits if another is just ahead of it, or a junction.
    """
    centred = _is_centred(seen, base)
    waiting = seen.braking & seen.standing
    if (centred & seen.standing).any():
        lines = [x.start for x in state.route.junctions(state.road_map)] if state.road_map else []
        ahead = np.append(seen.along[centred, 0], lines) - seen.along[:, 1:]
        reach = np.append(np.full(centred.sum(), _QUEUE_GAP), np.full(len(lines), _QUEUE_LENGTH))
        queues = centred & ((ahead > -3.0) & (ahead < reach)).any(axis=1)
        # The head of a queue, once the one behind it is in sight.
        waiting |= queues | (centred & _is_followed(seen, queues))
    return np.asarray(seen.standing & ~waiting)


def _is_followed(seen: Seen, queues: np.ndarray) -> np.ndarray:
    gaps = seen.along[:, :1] - seen.along[queues, 1]
    return np.asarray(((gaps > -3.0) & (gaps < _QUEUE_GAP)).any(axis=1))


def _is_centred(seen: Seen, base: float) -> np.ndarray:
    """Whether each is a vehicle in the middle of the lane at the offset `base`."""
    middles = (seen.across[:, 0] + seen.across[:, 1]) / 2
    return np.asarray((np.abs(middles - base) < _CENTRED) & (seen.kinds <= Kind.CYCLIST.value))


def _junction_ahead(state: WorldState) -> bool:
    return state.road_map is None or any(
        start - _JUNCTION_NOTICE < state.station < end
        for start, end, _, _ in state.route.junctions(state.road_map)
    )


def _other_lanes(state: WorldState, station: float) -> list[float]:
    """Offsets of the neighbouring lanes that run the route's way."""
    if (road_map := state.road_map) is None:
        return []
    pose, offsets = state.route.path.pose_at(station), []
    for lane in road_map.lane_areas.query(shapely.Point(pose[:2]), "dwithin", _NEXT_LANE):
        centre = road_map.lanes[lane].centre
        along, left = centre.project(pose)
        parallel = abs(wrap_angle(centre.heading_at(along) - pose[2])) < 0.2
        if parallel and 0 <= along <= centre.length and 2.0 < abs(left) < _NEXT_LANE:
            offsets.append(-left)
    return offsets


def _detours(
    state: WorldState, seen: Seen, beside: np.ndarray, base: float, station: float
) -> list[float]:
    """The least swerve within the lane that clears everything, else the free lanes beside it."""
    if nudges := _swerves(state, seen, beside, base, station, _MAX_NUDGE):
        return nudges
    lanes = [d for d in (0.0, *_other_lanes(state, station)) if 2.0 < abs(d - base) < _NEXT_LANE]
    return [x for x in lanes if _clears(state, seen, beside, station, x, _TOO_CLOSE)]


def _swerves(
    state: WorldState, seen: Seen, beside: np.ndarray, base: float, station: float, most: float
) -> list[float]:
    """The least one of up to `most` metres, if any, with the widest clearance that fits."""
    for margin in _CLEARANCES:
        edges = seen.across[beside] + (state.vehicle.width / 2 + margin) * np.array([-1, 1])
        for offset in sorted(edges.ravel().tolist(), key=lambda d: abs(d - base)):
            if abs(offset - base) <= most and _clears(state, seen, beside, station, offset, margin):
                return [offset]
    return []


def _clears(
    state: WorldState, seen: Seen, beside: np.ndarray, station: float, offset: float, margin: float
) -> bool:
    if (beside & seen.overlaps(offset, state.vehicle.width / 2 + margin - 1e-6)).any():
        return False
    road_map, pose = state.road_map, state.route.path.pose_at(station, offset)
    return road_map is None or bool(road_map.contains_vehicle(pose, state.vehicle))


def _is_free(state: WorldState, seen: Seen, offset: float, detour: float, end: float) -> bool:
    """Whether the traffic there leaves a safe gap, in front and behind, up to the station `end`."""
    half = state.vehicle.width / 2
    there = seen.overlaps(detour, half + 0.3) & ~seen.overlaps(offset, half) & ~seen.on_foot
    there &= ~seen.standing | seen.braking
    speed, others = state.speed, seen.rates[there, 0]
    gap_ahead = seen.along[there, 0] - state.station - state.vehicle.axle_to_front
    gap_behind = state.station - 1.0 - seen.along[there, 1]
    needed = 2.0 + 0.3 * speed + 3.0 * np.maximum(speed - others, 0.0)
    # Oncoming traffic must still be beyond the place where the ego is back in its lane.
    passing = end + _ROOM_TO_PULL_OUT + 4.0 - state.station
    seconds = min(math.sqrt(2 * max(passing, 0.0) / _PASSING_GAIN), passing / max(0.7 * speed, 0.1))
    needed = np.where(others < -1.0, passing - others * (seconds + 1.0), needed)
    clear_behind = gap_behind > 3.0 + 0.8 * others + 3.5 * np.maximum(others - speed, 0.0)
    return bool(((gap_ahead > needed) | (clear_behind & (gap_behind > 0))).all())
