import numpy as np
import pytest
import shapely

from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.suite import suite
from drivepolicy.sim.town.district import district

from builders import run


@pytest.mark.parametrize("seed", range(12))
def test_lanes_join_up_stay_on_the_road_and_never_lead_against_a_one_way_street(seed):
    town = district(np.random.default_rng(seed), tight=seed % 2)
    lanes, asphalt = town.road_map.lanes, town.road_map.drivable.buffer(0.05)
    against = {i for way in town.ways[1::2] if way.street.section.is_one_way for i in way.lanes}
    for i, lane in enumerate(lanes):
        assert asphalt.contains(shapely.LineString(lane.centre.points))
        assert not (i in against and lane.successors)
        for following in lane.successors:
            assert following not in against
            assert np.allclose(lane.centre.points[-1], lanes[following].centre.points[0], atol=0.01)


@pytest.mark.parametrize("name", ["town", "tight-town", "unruly-town"])
def test_the_expert_gets_through_towns_which_are_no_part_of_the_suite(name):
    outcomes = [run(case.scenario(), Expert()).outcome for case in suite(8, 0, "dev", name)]
    assert outcomes == ["completed"] * 8
    assert name not in {case.name for case in suite(20, 0, "test")}
