import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from drivepolicy.metrics.collisions import Collision, nearly_collides, new_collisions
from drivepolicy.metrics.comfort import comfortable
from drivepolicy.metrics.intervals import mean_interval, paired_rate_interval, wilson_interval
from drivepolicy.metrics.score import Terms, score_terms
from drivepolicy.world.boxes import Kind
from drivepolicy.world.vehicle import DEFAULT_VEHICLE

from builders import ROAD, box, lane, state, straight_road

FRONT, BACK, SIDE = 3.427, -0.657, 0.925  # of the car, from its rear axle
T = np.arange(0, 6, 0.1)
EASED = np.cumsum(np.sin(np.minimum(T, 4) * np.pi / 8) ** 2) / 10  # its slope rises to 1 in 4 s


def hits(other, speed, y=0.0):
    return new_collisions(
        state(x=-speed / 10, y=y, speed=speed), state(other, y=y, speed=speed, time=0.1), []
    )


def drive(speed=10.0, y=0.0):
    return [state(x=speed * t, y=y, speed=speed, time=t) for t in T]


@pytest.mark.parametrize(
    ("other", "speed", "y", "at_fault"),
    [
        pytest.param(box(FRONT + 1.9, 0, vx=-3), 0, 0, False, id="the ego stands"),
        pytest.param(box(1, -SIDE - 0.95), 5, 0, True, id="the other stands"),
        pytest.param(box(BACK - 1.9, 0, vx=9), 5, 0, False, id="hit from behind"),
        pytest.param(box(FRONT + 1.9, 0, vx=2), 5, 0, True, id="front edge"),
        pytest.param(box(1, SIDE + 0.95, vx=5, vy=-1), 5, 0, False, id="side, in its lane"),
        pytest.param(box(1, SIDE + 2.95, vx=5, vy=-1), 5, 2, True, id="side, between lanes"),
    ],
)
def test_fault(other, speed, y, at_fault):
    assert [hit.at_fault for hit in hits(other, speed, y)] == [at_fault]


def test_something_fast_and_thin_cannot_pass_through_between_steps():
    [hit] = hits(box(1, 2, length=0.1, width=0.1, vy=40), speed=0)
    assert hit.time == pytest.approx((2 - SIDE - 0.05) / 40)


def test_a_near_miss_is_no_collision_and_each_object_counts_once():
    assert hits(box(1, SIDE + 1.01, vx=-20), speed=20) == []
    assert new_collisions(state(), state(box(2, 0), time=0.1), known=[0]) == []


@pytest.mark.parametrize(
    ("other", "y", "too_close"),
    [
        pytest.param(box(FRONT + 2 + 8.5, 0), 0, True, id="0.85 s ahead"),
        pytest.param(box(FRONT + 2 + 10, 0), 0, False, id="1 s ahead"),
        pytest.param(box(FRONT + 3, 0, vx=10), 0, False, id="close but as fast"),
        pytest.param(box(BACK - 3, 0, vx=20), 0, False, id="behind"),
        pytest.param(box(6, 6, -np.pi / 2, vy=-8), 0, False, id="crossing, from the side"),
        pytest.param(box(9, 4, -np.pi / 2, vy=-4), 0, True, id="crossing, ahead"),
        pytest.param(box(1, 2.5, -0.1, vx=10, vy=-1), 0, False, id="beside, in its lane"),
        pytest.param(box(1, 4.5, -0.1, vx=10, vy=-1), 2, True, id="beside, between lanes"),
    ],
)
def test_time_to_collision(other, y, too_close):
    assert nearly_collides([state(other, y=y, speed=10)], []) == too_close


def test_a_corner_may_be_30_cm_off_the_road():
    assert ROAD.contains_vehicle(np.array([0, -2 + SIDE - 0.29, 0]), DEFAULT_VEHICLE).all()
    assert not ROAD.contains_vehicle(np.array([0, -2 + SIDE - 0.31, 0]), DEFAULT_VEHICLE).all()


def test_the_formula():
    assert Terms(0.5, 1, 0.5, 1, 0.8, 0, 0.5, 1).score == pytest.approx(0.25 * (4 + 2 + 2) / 16)


def test_a_perfect_drive_scores_one_and_standing_still_zero():
    assert score_terms(drive(), [], goal=159).score == pytest.approx(1)
    assert score_terms(drive(speed=0), [], goal=159).score == 0


def test_progress_is_a_share_of_the_goal_with_both_floored_at_2_m():
    assert score_terms(drive(speed=5), [], goal=159).progress == pytest.approx(0.5)
    assert score_terms(drive(speed=0), [], goal=101).progress == 1


@pytest.mark.parametrize(
    ("kinds", "term"), [([Kind.OBJECT], 0.5), ([Kind.OBJECT] * 2, 0), ([Kind.PEDESTRIAN], 0)]
)
def test_only_collisions_at_fault_cost(kinds, term):
    for at_fault, expected in ((True, term), (False, 1)):
        collisions = [Collision(1.0, i, kind, at_fault) for i, kind in enumerate(kinds)]
        assert score_terms(drive(), collisions, goal=159).collisions == expected


@pytest.mark.parametrize(("speed", "term"), [(1.8, 1), (1.9, 0.5), (5, 0.5), (6.5, 0)])
def test_driving_against_the_lane(speed, term):
    assert score_terms(drive(speed, y=8), [], goal=159).direction == term


def test_on_a_single_track_that_runs_both_ways_the_car_is_in_the_lane_of_its_way():
    road = straight_road(lanes=(lane((500, 0), (-100, 0)), lane((-100, 0), (500, 0))))
    states = [state(x=10 * t, speed=10, time=t, road=road) for t in T]
    assert score_terms(states, [], goal=159).direction == 1


def test_speeding():
    assert score_terms(drive(11.115), [], goal=159).speed == pytest.approx(1 - 0.5 * 60 / 59)


@pytest.mark.parametrize(
    ("speeds", "yaws", "expected"),
    [
        (2.3 * EASED, 0 * T, True),
        (2.5 * EASED, 0 * T, False),
        (30 - 4.0 * EASED, 0 * T, True),
        (30 - 4.1 * EASED, 0 * T, False),
        (10 + 0 * T, 0.48 * EASED, True),
        (10 + 0 * T, 0.50 * EASED, False),
        (1 + 0 * T, np.angle(np.exp(0.9j * EASED + 2j)), True),
        (1 + 0 * T, 1.0 * EASED, False),
        (np.minimum(2.0 * T + 10, 27.4 - 3.8 * T), 0 * T, False),
    ],
)
def test_comfort(speeds, yaws, expected):
    assert comfortable(speeds, yaws, 0.1, axle_to_centre=1.385) == expected


@pytest.mark.parametrize("successes", [0, 7, 50])
def test_the_success_interval_is_wilsons(successes):
    expected = binomtest(successes, 50).proportion_ci(method="wilson")
    assert wilson_interval(successes, 50) == pytest.approx(tuple(expected), abs=1e-6)


def test_the_score_interval_is_students():
    differences = [0.1, -0.2, 0.3, 0.05, 0.0]
    expected = ttest_1samp(differences, 0).confidence_interval()
    assert mean_interval(differences) == pytest.approx(tuple(expected))


def test_the_paired_interval_covers_the_truth_95_times_in_100():
    draws = np.random.default_rng(0).multinomial(50, [0.15, 0.05, 0.8], 4000)
    intervals = np.array([paired_rate_interval(wins, losses, 50) for wins, losses, _ in draws])
    assert ((intervals[:, 0] < 0.1) & (intervals[:, 1] > 0.1)).mean() == pytest.approx(
        0.955, abs=0.02
    )
