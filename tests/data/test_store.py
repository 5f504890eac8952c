import copy
import shutil
from dataclasses import fields, is_dataclass, replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from drivepolicy.base.errors import InputError
from drivepolicy.data.augmentation.perturb import perturb
from drivepolicy.data.dataset import Sample, open_dataset, writing_dataset
from drivepolicy.data.generate import as_scene
from drivepolicy.data.routes import find_route
from drivepolicy.data.store import read_header, read_jpegs, read_scene, write_scene
from drivepolicy.data.targets import logged_future
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import to_world
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.suite import Generated
from drivepolicy.world.planner import Needs
from drivepolicy.world.trajectory import WAYPOINT_TIMES
from drivepolicy.world.vehicle import Vehicle

from builders import ROAD, lane, logged_scene, run, straight_road

STRAIGHT = logged_scene([0, 1, 2], [[0, 0, 0], [5, 0, 0], [10, 0, 0]])


def assert_same(a, b):
    if is_dataclass(a):
        for field in fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    else:
        assert_array_equal(*((a.points, b.points) if isinstance(a, Polyline) else (a, b)))


@pytest.fixture(scope="module")
def simulation():
    return run(Generated("traffic-light", 0, "train").scenario(), Expert())


def test_a_scene_comes_back_whole(simulation, tmp_path):
    for scene in (as_scene(simulation, "naïve <b>", "train"), STRAIGHT):
        write_scene(tmp_path / "scene.h5", scene, {})
        assert_same(scene, read_scene(tmp_path / "scene.h5"))


def test_training_sees_exactly_what_the_closed_loop_saw(simulation, tmp_path):
    write_scene(tmp_path / "scene.h5", as_scene(simulation, "drive", "train"), {})
    header, needs = read_header(tmp_path / "scene.h5"), Needs(None, (48, 96), 3, frame_spacing=1.0)
    for keyframe in [1, 2, *range(0, len(header.sample_ids), 5)]:
        so_far = copy.copy(simulation)
        so_far.states = simulation.states[: 5 * keyframe + 1]
        live = so_far.observe(needs, "rendered")
        assert len(live.past) == min(keyframe // 2, 2)
        stored = Sample(header, keyframe).observe(needs, "rendered")
        assert stored.yaw_rate == pytest.approx(live.yaw_rate)  # yaw has been through a matrix
        assert_same(*(replace(seen, past=(), yaw_rate=0.0) for seen in (live, stored)))
        for ours, theirs in zip(live.past, stored.past, strict=True):
            assert_array_equal(ours.images, theirs.images)
            assert_allclose(ours.rig.projections(), theirs.rig.projections(), atol=1e-9)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_scene(tmp_path / "scene.h5", STRAIGHT, {})
    with pytest.raises(TypeError):
        write_scene(tmp_path / "scene.h5", replace(STRAIGHT, name="new"), {(0, 0): None})
    assert [path.name for path in tmp_path.iterdir()] == ["scene.h5"]
    assert read_scene(tmp_path / "scene.h5").name == "drive"


def test_newer_and_damaged_files_are_refused_by_name(generated, tmp_path):
    copy = shutil.copytree(generated, tmp_path / "copy")
    victim = copy / "fork-000002.h5"
    with h5py.File(victim, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match=r"fork-000002.h5 has scene format 99.*upgrade"):
        open_dataset(copy)
    victim.write_bytes(victim.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"fork-000002.h5 is not a readable scene"):
        open_dataset(copy)


def test_foreign_folders_are_left_alone(generated, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="is not a dataset"):
        writing_dataset(tmp_path, "generated").__enter__()
    with pytest.raises(InputError, match="holds 'generated' data"):
        writing_dataset(generated, "nuscenes v1.0-mini").__enter__()
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_steps_past_the_end_of_a_drive_are_masked():
    poses, valid = logged_future(STRAIGHT.ego, 0.5, WAYPOINT_TIMES)
    assert valid.tolist() == [True] * 3 + [False] * 5
    assert_allclose(poses[:3, 0], [2.5, 5, 7.5])


@given(st.integers(0, 1000), st.sampled_from([0.0, 5.0, 14.0]))
def test_a_perturbed_future_starts_straight_ahead_and_rejoins_the_log(seed, speed):
    times = np.linspace(0.01, 20, 250)
    future = np.outer(times, [speed, 0, 0])
    start, new_speed, bent = perturb(future, times, speed, np.random.default_rng(seed))
    assert bent[0, 0] / times[0] == pytest.approx(new_speed, rel=0.02)
    assert start[1] != 0
    assert_allclose(bent[0, 1:], 0, atol=0.01)
    assert_allclose(to_world(bent[-1], start), future[-1] if speed else start, atol=1e-3)


def test_the_route_is_the_lanes_middle_not_the_drivers_wobble_and_runs_50_m_further():
    x = np.arange(101.0)
    route = find_route(np.column_stack([x, 0.8 * np.sin(x / 9), 0 * x]), ROAD)
    assert (route.lanes.tolist(), route.is_logged) == ([0], False)
    assert_allclose(route.path.points[[0, -1]], [[0, 0], [150, 0]], atol=1e-6)
    assert_allclose(route.path.points[:, 1], 0, atol=1e-6)


def test_a_lane_change_is_no_turn():
    x = np.arange(101.0)
    route = find_route(np.column_stack([x, np.interp(x, [40, 60], [0, 4]), 0 * x]), ROAD)
    assert (route.lane_at(20), route.lane_at(80)) == (0, 1)
    assert {route.command_at(station, ROAD).name for station in x} == {"STRAIGHT"}


def test_at_a_branch_the_route_takes_the_lane_that_the_drive_took():
    lanes = (
        lane((0, 0), (50, 0), successors=(1, 2)),
        lane((50, 0), (200, 0)),
        lane((50, 0), (150, 50)),
    )
    path = Polyline([(0, 0), (50, 0), (90, 20)])
    assert find_route(path.pose_at(np.arange(90.0)), straight_road(lanes=lanes)).lanes.tolist() == [
        0,
        2,
    ]


@pytest.mark.parametrize("road", [None, ROAD])
def test_without_matching_lanes_the_route_is_the_log(road):
    route = find_route(np.array([[x, 40.0, 0] for x in range(31)]), road)
    assert route.is_logged
    assert_allclose(route.path.points[-1], [80, 40])


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=12),
    arrays(float, st.tuples(st.integers(2, 30), st.just(3)), elements=st.floats(-1e7, 1e7)),
    st.dictionaries(st.tuples(st.integers(0, 1), st.just(0)), st.binary(min_size=1, max_size=50)),
    st.booleans(),
)
def test_any_scene_comes_back_as_it_went_in(tmp_path_factory, name, poses, photos, extras):
    poses[:, 0] += 1e8 * np.arange(len(poses))  # a route needs distinct points
    scene = logged_scene(np.arange(len(poses)) / 2, poses, name)
    if extras:
        ego = replace(scene.ego, filtered_motion=poses[:, :2])
        route = replace(scene.route, commands=np.array([[0.0, 2.0]]))
        scene = replace(
            scene,
            ego=ego,
            route=route,
            vehicle=Vehicle(1, 2, 0.5, 0.25),
            start_time=1.5,
            drive_id="ab",
        )
    write_scene(path := tmp_path_factory.getbasetemp() / "any.h5", scene, photos)
    assert_same(scene, read_scene(path))
    assert read_header(path).sample_ids == scene.keyframes.sample_ids
    assert {key: read_jpegs(path, key[0], [0])[0].tobytes() for key in photos} == photos


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_no_changed_byte_of_its_data_goes_unnoticed(tmp_path_factory, place, change):
    write_scene(path := tmp_path_factory.getbasetemp() / "changed.h5", STRAIGHT, {})
    with h5py.File(path) as file:
        # Flags are left out, since any byte but zero reads as the same true.
        columns = [x for group in file.values() for x in group.values() if x.dtype.kind in "fiu"]
        offsets = [x.id.get_offset() + i for x in columns for i in range(x.nbytes)]
    content = bytearray(path.read_bytes())
    content[offsets[int(place * len(offsets))]] ^= change
    path.write_bytes(content)
    with pytest.raises(InputError, match="checksum fails"):
        read_scene(path)
