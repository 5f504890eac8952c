"""PDMS and EPDMS, against NAVSIM's own values and against cases worked out by hand.

`navsim/` holds generated drives, plans on them, and what `pdm_score` of NAVSIM v1.1 and v2.2 made
of those. It got our vehicle, boxes, lane outlines, route and reference plan as its metric cache.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from drivepolicy.data.dataset import open_dataset
from drivepolicy.geometry.areas import areas_of, held_by
from drivepolicy.metrics.pdm.rollout import roll_out
from drivepolicy.metrics.pdm.score import Earlier, epdms_terms, pdms_terms, score_of
from drivepolicy.metrics.pdm.surroundings import Others, surroundings_of
from drivepolicy.world.boxes import BoxLog
from drivepolicy.world.trajectory import WAYPOINT_TIMES

from builders import ROAD, ROUTE, logged_scene

FOLDER = Path(__file__).with_name("navsim")
CASES = [json.loads(line) for line in (FOLDER / "values.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["sample"])
def test_each_term_is_navsims(case):
    sample = open_dataset(FOLDER).find(case["sample"])
    around, then = surroundings_of(sample.scene, sample.keyframe), sample.keyframe - 1
    plans, reference, before = (np.array(case[key]) for key in ("plans", "reference", "before"))
    earlier = Earlier(roll_out(before, sample.scene.state(then)), 0.5)
    found = {
        "pdms": pdms_terms(plans, reference, around),
        "epdms": epdms_terms(plans, reference, around, earlier),
    }
    for protocol, terms in found.items():
        terms["score"] = score_of(terms)
        assert terms.keys() == case[protocol].keys()
        for name, values in case[protocol].items():
            assert_allclose(np.nan_to_num(terms[name], nan=1), values, atol=1e-4, err_msg=name)


def test_navsims_values_fail_each_term_somewhere():
    for protocol in ("pdms", "epdms"):
        for name in CASES[0][protocol]:
            values = [value for case in CASES for value in case[protocol][name]]
            assert min(values) < 0.5 < max(values), name


def straight(speed, y=0.0):
    return np.column_stack([speed * WAYPOINT_TIMES, np.full(8, y), np.zeros(8)])


def around(x=None, speed=0.0, is_object=False, y=0.0):
    """The ego is at x = 0 and does 10 m/s. Someone may start at `x`, at `speed`."""
    times = np.arange(-4, 13) / 2
    none = np.empty(0, int)
    empty = BoxLog(
        times + 2, (), (), none, none, none, np.empty((0, 4, 4)), np.empty((0, 3)), *[none] * 3
    )
    poses = np.outer(times, [10.0, 0.0, 0.0])
    scene = logged_scene(times + 2, poses, road_map=ROAD, route=ROUTE, boxes=empty)
    found = surroundings_of(scene, 4)
    if x is None:
        return found
    rectangles = np.array([[(x + speed * step / 10, y, 0.0, 4.0, 2.0) for step in range(50)]])
    return replace(found, others=Others(rectangles, np.array([is_object]), np.array([speed == 0])))


@pytest.mark.parametrize(
    ("other", "collisions", "time_to_collision", "score"),
    [
        ({}, 1, 1, 1),
        ({"x": 30}, 0, 0, 0),
        ({"x": 30, "is_object": True}, 0.5, 0, 0.5 * 7 / 12),
        ({"x": 50}, 1, 0, 7 / 12),  # 4.6 m short of it at the end
        ({"x": 56}, 1, 1, 1),
        # It is hit from behind. NAVSIM sets that car 0.9 s on against the ego now, so it is ahead.
        ({"x": -20, "speed": 20}, 1, 0, 7 / 12),
        ({"x": 30, "y": 4}, 1, 1, 1),
    ],
)
def test_who_is_hit_and_how(other, collisions, time_to_collision, score):
    terms = pdms_terms(straight(10)[None], straight(10), around(**other))
    assert terms["no_at_fault_collisions"] == collisions
    assert terms["time_to_collision_within_bound"] == time_to_collision
    assert score_of(terms) == pytest.approx(score)


def test_what_the_logged_driver_fails_is_forgiven_and_what_is_unknown_is_left_out():
    terms = epdms_terms(np.array([straight(10), straight(10, y=1.0)]), straight(10), around(x=30))
    assert terms["no_at_fault_collisions"].tolist() == [1, 1]
    assert terms["lane_keeping"].tolist() == [1, 0]
    assert np.isnan([terms["traffic_light_compliance"], terms["two_frame_extended_comfort"]]).all()
    assert score_of(terms)[0] == 1
    assert score_of(terms)[1] == pytest.approx((10 + 2 * terms["history_comfort"][1]) / 14)


@given(st.lists(st.tuples(st.floats(-5, 2000), st.floats(-9, 9)), min_size=1, max_size=5))
def test_a_plans_score_is_its_own_whatever_is_scored_beside_it(drives):
    plans, scene = np.array([straight(*drive) for drive in drives]), around(x=45, speed=1)
    for terms_of in (pdms_terms, epdms_terms):
        together = score_of(terms_of(plans, straight(8), scene))
        assert ((together >= 0) & (together <= 1)).all()
        assert_allclose(score_of(terms_of(plans[:1], straight(8), scene)), together[0], atol=1e-9)


@given(st.integers(0, 10_000))
def test_areas_hold_the_points_that_shapely_says(seed):
    rng = np.random.default_rng(seed)
    discs = shapely.buffer(
        shapely.points(rng.uniform(-9, 9, (5, 2))), rng.uniform(0.3, 6, 5), quad_segs=2
    )
    ring = shapely.box(-8, -8, 8, 8) - discs[0]
    polygons = np.array([ring, discs[1] | discs[2], shapely.Polygon(), *discs[3:]])
    points = rng.uniform(-20, 20, (60, 8, 2))
    inside = shapely.contains_xy(polygons[:, None], *np.moveaxis(points[:, None], -1, 0))
    expected = np.packbits(inside, axis=-1, bitorder="little")[..., 0]
    assert (held_by(areas_of(polygons), points) == expected).all()
