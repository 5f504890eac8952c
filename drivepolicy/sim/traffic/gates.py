"""Giving way. A driver enters a junction lane only with a claim on it, and rival claims exclude it.

A claim is asked for anew at every step until the driver can no longer stop in comfort. The ego asks
nobody: it holds a lane from the moment that it crosses the line.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from drivepolicy.control.bicycle import STEP
from drivepolicy.sim.traffic.following import MIN_GAP
from drivepolicy.world.roadmap import Sign, Signal

YIELD_BRAKING = 2.5  # m/s²: a driver who would need more goes on
_GREEN, _STOP = int(Signal.GREEN), int(Sign.STOP)
_RIGHT_OF_WAY = 4.0  # s before its line, from which those behind a sign wait for a driver
_LINE_GAP = 1.0  # m
_PATIENCE = 4.0  # s by which a rival must have waited longer to stop a stream of traffic


@njit(cache=True)
def give_way(
    drivers: np.ndarray,
    bodies: np.ndarray,
    gates: np.ndarray,
    lanes: np.ndarray,
    conflicts: tuple[np.ndarray, np.ndarray, np.ndarray],
    signals: np.ndarray,
    ego_nearing: int,
    time: float,
) -> None:
    """Update the claims, and shorten the `gap` of each driver who must stop at a line."""
    for i in range(len(drivers)):
        driver, body = drivers[i], bodies[i]
        if driver.released == driver.last_gate:
            continue
        # A driver's own claims must not stand in its way, so they are lifted while it decides.
        _count_claims(driver, gates, lanes, -1)
        front, rear = driver.station + body.length / 2, driver.station - body.length / 2
        if driver.claimed > driver.released:
            first = driver.claimed - 1
            while first > driver.released and gates[first].joined:
                first -= 1
            can_stop = gates[first].start - front > driver.speed**2 / (2 * YIELD_BRAKING)
            if can_stop and not gates[first].joined:
                driver.claimed = first
            else:
                driver.waiting_since = math.inf
        if body.present and driver.claimed < driver.last_gate:
            gate, after = gates[driver.claimed], driver.claimed + 1
            while after < driver.last_gate and gates[after].joined:
                after += 1
            distance, room = gate.start - front, gates[after - 1].end - front + body.length
            near = distance < 10.0 + driver.speed**2 / 4
            halted = gate.light >= 0 and signals[gate.light] != _GREEN
            if not halted and gate.sign == 0 and distance < _RIGHT_OF_WAY * driver.speed:
                lanes[gate.lane].neared_at = time
            if distance < 2 * MIN_GAP and driver.speed < 0.3:
                driver.stopped_at = driver.claimed
            halted = halted or (gate.sign == _STOP and driver.stopped_at != driver.claimed)
            halted = halted or (near and _is_blocked(driver, drivers, gates, distance, room))
            if near and not halted:
                for k in range(driver.claimed, after):
                    if not _is_granted(driver, gates[k], lanes, conflicts, ego_nearing, time):
                        halted = True
            # One that began inside, or could not stop, had best clear the junction.
            if distance < 0 or (near and not halted):
                driver.claimed = after
            elif halted and distance + MIN_GAP - _LINE_GAP < driver.gap:
                driver.gap, driver.leader_speed = distance + MIN_GAP - _LINE_GAP, 0.0
        while driver.released < driver.claimed and (
            gates[driver.released].end < rear or not body.present
        ):
            driver.released += 1
        _count_claims(driver, gates, lanes, 1)


@njit(cache=True)
def _count_claims(driver: Any, gates: np.ndarray, lanes: np.ndarray, change: int) -> None:
    for gate in range(driver.released, driver.claimed):
        lanes[gates[gate].lane].claims += change


@njit(cache=True)
def _is_blocked(
    driver: Any, drivers: np.ndarray, gates: np.ndarray, distance: float, room: float
) -> bool:
    """A claim that its holder cannot use would lock the junction."""
    if driver.gap > room + MIN_GAP:
        return False
    if driver.leader >= len(drivers):
        return bool(driver.gap < distance or driver.leader_speed < 0.5)
    leader = drivers[driver.leader]
    # The leader may yet have to stop at a line that lies on this driver's way through.
    may_stop = leader.claimed < leader.last_gate and (
        gates[leader.claimed].start - leader.station + driver.gap < room + 2 * MIN_GAP
    )
    return bool(may_stop or (driver.gap > distance and driver.leader_speed < 0.5))


@njit(cache=True)
def _is_granted(
    driver: Any,
    gate: Any,
    lanes: np.ndarray,
    conflicts: tuple[np.ndarray, np.ndarray, np.ndarray],
    ego_nearing: int,
    time: float,
) -> bool:
    (starts, others, gives_way), lane = conflicts, gate.lane
    driver.waiting_since = min(driver.waiting_since, time)
    granted = True
    for row in range(starts[lane], starts[lane + 1]):
        rival = lanes[others[row]]
        is_neared = gate.sign > 0 and time - rival.neared_at < 1.5 * STEP
        if gives_way[row] and (others[row] == ego_nearing or is_neared):
            return False  # without joining the queue, or all others would wait for that one too
        waits = time - rival.asked_at < 1.5 * STEP
        if rival.claims > 0 or (waits and rival.waiting_since < driver.waiting_since - _PATIENCE):
            granted = False
    if not granted:
        lanes[lane].waiting_since, lanes[lane].asked_at = driver.waiting_since, time
    return granted
