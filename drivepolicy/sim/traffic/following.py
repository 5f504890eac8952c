"""Car following: find what is next on each driver's own path, and move by IDM."""

import math
from typing import Any

import numpy as np
from numba import njit

from drivepolicy.control.bicycle import STEP
from drivepolicy.world.boxes import Kind
from drivepolicy.world.vehicle import MAX_BRAKING

MIN_GAP = 2.0  # m
_ACCELERATION, _COMFORT_BRAKING = 1.5, 2.0  # m/s²
_PEDESTRIAN = int(Kind.PEDESTRIAN)
_SIGHT = 60.0  # m
_CELL = 40.0  # m: the nine cells around the middle of a driver's sight hold all that it sees
_FAR_FROM_PATH = 10.0  # m
_SIDE_MARGIN = 0.25  # m


@njit(cache=True)
def idm_pressure(speed: float, gap: float, other: float, min_gap: float, headway: float) -> float:
    """The share of its acceleration that a driver loses to a leader at the speed `other`."""
    closing = speed * (speed - other) / (2 * math.sqrt(_ACCELERATION * _COMFORT_BRAKING))
    return ((min_gap + max(speed * headway + closing, 0.0)) / max(gap, 0.05)) ** 2


@njit(cache=True)
def find_leaders(drivers: np.ndarray, bodies: np.ndarray, paths: np.ndarray) -> None:
    """Set each driver's `gap`, `leader` and `leader_speed`. A spatial hash keeps this linear."""
    buckets = 4 * len(bodies) + 1
    first, following = np.full(buckets, -1), np.empty(len(bodies), np.int64)
    for j in range(len(bodies)):
        if bodies[j].present:
            bucket = _bucket(bodies[j].x, bodies[j].y, buckets)
            following[j], first[bucket] = first[bucket], j
    for i in range(len(drivers)):
        driver, body = drivers[i], bodies[i]
        driver.gap, driver.leader, driver.leader_speed = math.inf, -1, 0.0
        if not body.present:
            continue
        on_foot = body.kind == _PEDESTRIAN
        sight = 6.0 if on_foot else min(20.0 + driver.speed * (1 + driver.speed / 4), _SIGHT)
        sight = min(sight, driver.end + 1 - driver.station)
        middle = paths[driver.path + int(driver.station + sight / 2)]
        for cell in range(9):
            x, y = middle[0] + (cell % 3 - 1) * _CELL, middle[1] + (cell // 3 - 1) * _CELL
            j = first[_bucket(x, y, buckets)]
            while j >= 0:
                other = bodies[j]
                reach = sight / 2 + other.length / 2 + 5.0
                near = (other.x - middle[0]) ** 2 + (other.y - middle[1]) ** 2 < reach**2
                # People on foot pass one another.
                if near and j != i and not (on_foot and other.kind == _PEDESTRIAN):
                    _consider(driver, body, other, j, j == len(bodies) - 1, sight, paths)
                j = following[j]


@njit(cache=True)
def move(drivers: np.ndarray, bodies: np.ndarray, paths: np.ndarray, span: float) -> None:
    """Advance every driver by `span` seconds. With a span of zero, only put the bodies in place."""
    for i in range(len(drivers)):
        driver, body = drivers[i], bodies[i]
        if not body.present:
            continue
        desired = min(driver.desired, paths[driver.path + int(driver.station), 3])
        if driver.speed >= desired:
            acceleration = max((desired - driver.speed) / STEP, -driver.braking)
        else:
            acceleration = _ACCELERATION * (1 - (driver.speed / desired) ** 4)
        if body.kind == _PEDESTRIAN:
            acceleration = -MAX_BRAKING if driver.gap < 1.0 else 2 * acceleration
        else:
            acceleration -= _ACCELERATION * idm_pressure(
                driver.speed, driver.gap, driver.leader_speed, MIN_GAP, driver.headway
            )
        speed = max(driver.speed + max(acceleration, -MAX_BRAKING) * span, 0.0)
        driver.station += (driver.speed + speed) / 2 * span
        driver.speed = speed
        body.braking = (acceleration < -0.5 or speed < 0.5) and not driver.unlit
        body.present = driver.station < driver.end
        if body.present:
            _place(driver, body, paths)


@njit(cache=True)
def offset_at(driver: Any, station: float) -> float:
    share = min(max((station - driver.shift_start) / driver.shift_length, 0.0), 1.0)
    eased = share * share * (3 - 2 * share)
    return float(driver.offset_from + eased * (driver.offset_to - driver.offset_from))


@njit(cache=True)
def _bucket(x: float, y: float, buckets: int) -> int:
    return (math.floor(x / _CELL) * 73856093 + math.floor(y / _CELL) * 19349663) % buckets


@njit(cache=True)
def _consider(
    driver: Any, body: Any, other: Any, index: int, is_ego: bool, sight: float, paths: np.ndarray
) -> None:
    """Make `other` the leader if it is on the driver's path, and nearer than the one so far."""
    nearest, row = _FAR_FROM_PATH**2, -1
    for k in range(int(driver.station), int(driver.station + sight) + 1, 2):
        dx, dy = other.x - paths[driver.path + k, 0], other.y - paths[driver.path + k, 1]
        squared = dx * dx + dy * dy
        if squared < nearest:
            nearest, row = squared, k
    if row < 0:
        return
    x, y, heading = paths[driver.path + row, :3]
    cos, sin = math.cos(heading), math.sin(heading)
    ahead = row + (other.x - x) * cos + (other.y - y) * sin - driver.station
    if ahead <= 0:
        return
    along, across = abs(math.cos(other.yaw - heading)), abs(math.sin(other.yaw - heading))
    gap = ahead - (body.length + other.length * along + other.width * across) / 2
    left = (other.y - y) * cos - (other.x - x) * sin
    # Drivers foresee people who are stepping out, and the ego when it starts to merge.
    foresight = 2.5 if other.kind == _PEDESTRIAN else 1.0 if is_ego and along > 0.9 else 0.0
    drift = (other.vy * cos - other.vx * sin) * foresight
    room = (body.width + other.length * across + other.width * along) / 2 + _SIDE_MARGIN
    own = offset_at(driver, driver.station + ahead)
    if gap < driver.gap and left + min(drift, 0.0) - room < own < left + max(drift, 0.0) + room:
        driver.gap, driver.leader = gap, index
        driver.leader_speed = other.vx * cos + other.vy * sin


@njit(cache=True)
def _place(driver: Any, body: Any, paths: np.ndarray) -> None:
    row, share = driver.path + int(driver.station), driver.station % 1.0
    x = paths[row, 0] + share * (paths[row + 1, 0] - paths[row, 0])
    y = paths[row, 1] + share * (paths[row + 1, 1] - paths[row, 1])
    heading = paths[row, 2] + share * (paths[row + 1, 2] - paths[row, 2])
    offset = offset_at(driver, driver.station)
    slope = offset_at(driver, driver.station + 0.5) - offset_at(driver, driver.station - 0.5)
    body.x, body.y = x - offset * math.sin(heading), y + offset * math.cos(heading)
    body.yaw = (heading + math.atan(slope) + math.pi) % math.tau - math.pi
    body.vx, body.vy = driver.speed * math.cos(body.yaw), driver.speed * math.sin(body.yaw)
