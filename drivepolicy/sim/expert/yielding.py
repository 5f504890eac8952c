"""Where the expert must stop for lights, signs and other ways. It cannot know where others will
turn, and counts on nobody to brake for it.
"""

import math

import numpy as np
from numba import njit

from drivepolicy.sim.expert.rivals import rivals_of
from drivepolicy.sim.expert.sight import RANGE, STANDING, Seen
from drivepolicy.world.roadmap import RoadMap, Sign, Signal
from drivepolicy.world.scene import WorldState

_LINE_GAP = 1.2  # m
# Metres. Any nearer, the red lamp is above a level camera's image, or the line is below it.
_LIGHT_GAP, _SIGN_GAP = 6.0, 3.0
_HOLDING_BACK = 3.0  # m/s² at most, to keep those gaps
_AMBER_BRAKING = 3.0  # m/s²: with more needed, it drives on
_AMBER_REACH = 3.2  # s: from further away than this, it would not be through before red
_LAST_BRAKING = 6.5  # m/s²: with more needed, stopping would only block the junction
_NOT_STOPPING = 2.8  # m/s²: one who would need more to stop at the line is not going to
_PULLING_AWAY = 1.3  # m/s²
_AT_THE_SIGN, _PULLED_AWAY = 5.0, 4.5  # m from its line; m/s
_FOLLOWING = 0.5  # m from the route
_TURNING = 0.25  # rad: until then, one who must give way to turn is taken to go straight
_MARGIN = 0.8  # s between the ego and another in the same place
_GAIN, _CREEPING_GAIN = 0.5, 0.1  # m/s² at which others may speed up, and those who should wait
_MERGING_BRAKING = 1.5  # m/s² that joining a lane may ask of the one behind


def stop_station(state: WorldState, seen: Seen, highest: np.ndarray) -> float:
    """Where the front of the car must stop; inf if nowhere. `highest` is a speed by metre."""
    if (road_map := state.road_map) is None or state.route.is_logged:
        return math.inf
    route, front = state.route, state.station + state.vehicle.axle_to_front
    stop = math.inf
    for i in range(route.index_at(state.station), route.index_at(front + RANGE) + 1):
        start, lane = float(route.lane_starts[i]), int(route.lanes[i])
        if road_map.lanes[lane].in_junction:
            light = road_map.lanes[route.lanes[i - 1]].light if i else -1
            sign = road_map.lanes[lane].sign
            wait_at = _waiting_place(state, sign, light, start)
            if start > front and _is_halted(state, sign, light, start - front):
                return min(stop, wait_at)
            yields_at = _stop_in_junction(state, road_map, seen, highest, lane, start, wait_at)
            stop = min(stop, yields_at)
        else:
            stop = min(stop, _stop_for_merging(state, road_map, seen, highest, lane, start))
    return stop


def _waiting_place(state: WorldState, sign: Sign, light: int, line: float) -> float:
    """Where cameras still see what the car waits for, since a policy must learn from them."""
    gap = _LIGHT_GAP if light >= 0 else _SIGN_GAP if sign == Sign.STOP else _LINE_GAP
    soonest = state.station + state.vehicle.axle_to_front + state.speed**2 / (2 * _HOLDING_BACK)
    return min(max(line - gap, soonest), line - _LINE_GAP)


def _is_halted(state: WorldState, sign: Sign, light: int, distance: float) -> bool:
    """By a light or a stop sign that is `distance` ahead."""
    if sign == Sign.STOP:
        pulls_away = state.acceleration > 0.05 and state.speed < _PULLED_AWAY
        return not (distance < _AT_THE_SIGN and (state.speed < STANDING / 2 or pulls_away))
    signal, needed = Signal.GREEN if light < 0 else state.signals[light], _needed(state, distance)
    too_far = distance > _AMBER_REACH * state.speed or state.acceleration < -_AMBER_BRAKING / 1.5
    can_stop = needed < (_LAST_BRAKING if too_far else _AMBER_BRAKING)
    return bool(signal == Signal.RED or (signal == Signal.AMBER and can_stop))


def _needed(state: WorldState, distance: float) -> float:
    """The braking that stops the car within `distance`."""
    return state.speed**2 / (2 * distance) if distance > 0 else math.inf


def _stop_in_junction(
    state: WorldState,
    road_map: RoadMap,
    seen: Seen,
    highest: np.ndarray,
    lane: int,
    start: float,
    wait_at: float,
) -> float:
    """At `wait_at`, or once that is too late, short of the way of someone who is not stopping."""
    distance = start - state.station - state.vehicle.axle_to_front
    can_wait = _needed(state, distance) < _LAST_BRAKING
    following = (seen.along[:, 1] < state.station) & seen.overlaps(0.0, _FOLLOWING)
    moving = ~seen.on_foot & ~seen.standing & ~following
    boxes, speeds, stop = seen.rectangles[moving], seen.speeds[moving], math.inf
    for rival in rivals_of(road_map, lane):
        if not can_wait and _needed(state, distance + rival.meets) > _LAST_BRAKING:
            continue
        # Its own green tells a driver that the crossing street has red.
        has_red = rival.light >= 0 and state.signals[rival.light] == Signal.RED
        should_wait = bool(rival.gives_way or has_red)
        arrives = _arrival(state.speed, highest, distance + rival.meets)[0]
        leaves = _arrival(state.speed, highest, distance + rival.clears + state.vehicle.length)[0]
        stations, offsets = rival.path.project_all(boxes)
        threat = len(boxes) and _is_threatened(
            (rival.begins, rival.line, rival.enters, rival.leaves),
            (arrives - _MARGIN, leaves + _MARGIN),
            boxes,
            speeds,
            stations,
            offsets,
            rival.path.heading_at(np.append(stations, rival.line)),
            should_wait or not can_wait,
            should_wait and rival.turns_off,
        )
        if threat:
            stop = min(stop, wait_at if can_wait else start + rival.meets)
    return stop


@njit(cache=True)
def _is_threatened(
    places: tuple[float, float, float, float],
    span: tuple[float, float],
    boxes: np.ndarray,
    speeds: np.ndarray,
    stations: np.ndarray,
    offsets: np.ndarray,
    headings: np.ndarray,
    may_stop: bool,
    may_go_straight: bool,
) -> bool:
    """Whether a vehicle on a rival's path will be in the ego's way within the times `span`.

    `places` are the rival's `begins`, `line`, `enters` and `leaves`. `headings` are those of its
    path at the boxes, and last at the line.
    """
    begins, line, enters, leaves = places
    for i in range(len(boxes)):
        front, rear, speed = stations[i] + boxes[i, 3] / 2, stations[i] - boxes[i, 3] / 2, speeds[i]
        if not (_is_on_path(offsets[i], boxes[i, 2] - headings[i]) and begins < rear < leaves):
            continue
        if may_stop and front < line and speed**2 < 2 * _NOT_STOPPING * (line - front):
            continue
        if may_go_straight and math.cos(boxes[i, 2] - headings[-1]) > math.cos(_TURNING):
            continue
        gain = _CREEPING_GAIN if may_stop else _GAIN
        first = (math.sqrt(speed**2 + 2 * gain * max(enters - front, 0.0)) - speed) / gain
        if first < span[1] and (leaves - rear) / speed > span[0]:
            return True
    return False


@njit(cache=True)
def _is_on_path(offset: float, angle: float) -> bool:
    return abs(offset) < 1.2 and math.cos(angle) > math.cos(0.5)


def _stop_for_merging(
    state: WorldState, road_map: RoadMap, seen: Seen, highest: np.ndarray, lane: int, start: float
) -> float:
    """Short of the other lane, unless the ego will get there well clear of all who are in it."""
    front, stop = state.station + state.vehicle.axle_to_front, math.inf
    boxes, speeds = seen.rectangles[~seen.on_foot], seen.speeds[~seen.on_foot]
    for rival in rivals_of(road_map, lane):
        distance = start + rival.meets - front
        if rival.gives_way or _needed(state, distance) > _LAST_BRAKING:
            continue
        seconds, speed = _arrival(state.speed, highest, distance)
        stations, offsets = rival.path.project_all(boxes)
        angles = boxes[:, 2] - rival.path.heading_at(stations)
        there = np.array(list(map(_is_on_path, offsets, angles)), bool)
        lead = stations + speeds * seconds - rival.enters  # of their middles over the ego's front
        closing = np.maximum(speeds - speed, 0.0)
        behind = 0.7 * speeds + closing**2 / (2 * _MERGING_BRAKING) + state.vehicle.length + 3.0
        ahead = 0.4 * speed + np.maximum(speed - speeds, 0.0) ** 2 / (4 * _MERGING_BRAKING) + 2.0
        in_the_way = (-behind - boxes[:, 3] / 2 < lead) & (lead < ahead + boxes[:, 3] / 2)
        if (there & in_the_way & (speeds > STANDING)).any():
            stop = min(stop, start + rival.meets - _LINE_GAP)
    return stop


@njit(cache=True)
def _arrival(speed: float, highest: np.ndarray, distance: float) -> tuple[float, float]:
    """The seconds until an unhindered ego has covered `distance`, and its speed by then."""
    seconds = 0.0
    for metre in range(math.ceil(distance)):
        faster = math.sqrt(speed**2 + 2 * _PULLING_AWAY)
        after = min(faster, highest[min(metre, len(highest) - 1)])
        seconds, speed = seconds + 2 / (speed + after), after
    return seconds, speed
