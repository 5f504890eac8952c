"""The families of the suite `hard`. Each hazard can be seen in time, and sometimes never comes."""

from drivepolicy.sim.hard import fast_roads, junctions, streets

HARD_FAMILIES = {
    family.__name__.replace("_", "-"): family
    for family in (
        fast_roads.motorway,
        fast_roads.motorway_cut_in,
        fast_roads.merge,
        junctions.roundabout,
        junctions.stop_sign,
        junctions.unprotected_turn,
        junctions.right_of_way,
        streets.hidden_pedestrian,
        streets.overtake,
        streets.narrow_street,
        streets.unlit_queue,
    )
}
