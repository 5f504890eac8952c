"""`convert folder`, on videos, tracks and calibration as other software saves them."""

import json
import shutil
from dataclasses import replace

import av
import cv2
import numpy as np
import pymap3d
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.transform import Rotation

from drivepolicy import Needs
from drivepolicy.base.errors import InputError
from drivepolicy.base.video import index_video, read_frames
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.folder.poses import read_gpx, read_tum
from drivepolicy.data.logs.image_streams import stream_of_timed_files
from drivepolicy.data.logs.rig_file import read_rig
from drivepolicy.data.targets import logged_future
from drivepolicy.planners.baselines import LogReplay
from drivepolicy.sim.recorded import replayed
from drivepolicy.world.vehicle import Vehicle
from tools import writers

from builders import run
from logs import RIG, START, as_text, circle, scenes, write_log

TIMES = np.arange(161) / 20
TRUE = circle(TIMES)
LOCAL = TRUE[:, 1:3] - TRUE[0, 1:3]
IN_3_SECONDS = 40 * np.array([np.sin(0.3), 1 - np.cos(0.3)])


def brightness(tmp_path):
    samples = open_dataset(tmp_path / "d").samples("all")
    return np.array([x.observe(Needs(image_size=(9, 16)), "photos").images.mean() for x in samples])


def write_poses(log, form):
    (log / "poses.csv").unlink()
    latitudes, longitudes, _ = pymap3d.enu2geodetic(*LOCAL.T, 0 * TIMES, *writers.ORIGIN)
    if form == "gpx":
        writers.write_gpx(log / "poses.gpx", TRUE[::20, 0], LOCAL[::20])
    elif form == "tum":
        turns = Rotation.from_euler("z", TRUE[:, 3:]).as_quat()
        np.savetxt(log / "poses.tum", np.c_[TRUE[:, :3], 0 * TIMES, turns], header="a comment")
    elif form == "no yaw":
        (log / "poses.csv").write_text(as_text(TRUE[:, :3], "time,x,y"))
    else:
        rows = np.c_[TRUE[:, 0], latitudes, longitudes, TRUE[:, 3]]
        np.savetxt(log / "poses.csv", rows, "%.9f", ",", header="Time,Latitude,Longitude,Yaw")


@pytest.mark.parametrize("form", ["gpx", "tum", "no yaw", "degrees"])
def test_every_form_of_poses_gives_the_same_future(form, log, convert, cli, tmp_path):
    write_poses(log, form)
    convert(log)
    [scene] = scenes(tmp_path)
    assert_allclose(
        logged_future(scene.ego, 2.0, np.array([3.0]))[0][0, :2], IN_3_SECONDS, atol=0.03
    )
    output = cli("eval", "constant-turn", "--data", tmp_path / "d", "--split=all")
    assert ("Poses are smoothed" in output) == (form in ("gpx", "no yaw"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("poses.gpx", "<gpx><trk>", "not valid GPX"),
        (
            "poses.gpx",
            '<gpx><trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk></gpx>',
            "no track",
        ),
        ("poses.tum", "1 0 0 0 0 0 0 1\n2 1 0 0 0 0 5 1\n", "line 2 does not end in a unit"),
        ("poses.tum", "1 0 0 0 0 1 0 0 0 0 1 0\n", "line 1 has more than 8"),
        ("poses.tum", "", "has no row"),
        ("poses.csv", "time,latitude,longitude\n1,4807.038,1131.0\n", "in place of minutes"),
    ],
)
def test_poses_of_another_format_are_refused(log, convert, name, text, message):
    (log / "poses.csv").unlink()
    (log / name).write_text(text)
    assert message in convert(log, status=2)


def test_the_trajectory_of_a_camera_is_refused(log, convert):
    (log / "poses.csv").unlink()
    np.savetxt(log / "poses.tum", [[START + t, 0, 0, 4 * t, 0, 0, 0, 1] for t in TIMES])
    assert "z does not point up" in convert(log, status=2)


@pytest.fixture
def has_video(log):
    """A phone's video, from 1 to 7 s: its rate falls from 30 to 12, and brightness tells time."""
    shutil.rmtree(log / "front")
    times = np.append(np.arange(0, 2, 1 / 30), np.arange(2, 6.01, 1 / 12))
    frames = ((t, np.full((36, 64, 3), round(30 + 30 * t), np.uint8)) for t in times)
    writers.write_timed_video(log / "front.mp4", frames, crf="5", g="12")
    (log / "rig.yaml").write_text(f"{RIG}    start: {START + 1}\n")
    return log


@pytest.mark.parametrize("start", [START + 1, "2023-11-14T23:13:21+01:00"])
def test_each_frame_of_a_video_has_its_own_time(start, has_video, convert, tmp_path):
    (has_video / "rig.yaml").write_text(f"{RIG}    start: {start}\n")
    assert "13 keyframes, 13 of them with all photos" in convert(has_video)
    assert scenes(tmp_path)[0].start_time == START + 1
    shown = brightness(tmp_path)
    assert_allclose(shown - shown[0], 15 * np.arange(13), atol=1.1)


def test_any_frames_of_a_video_are_found_by_seeking(has_video):
    stamps = index_video(has_video / "front.mp4").stamps
    with av.open(has_video / "front.mp4") as video:
        in_turn = np.array([x.to_ndarray(format="bgr24").mean() for x in video.decode(video=0)])
    for rows in ([70, 71, 108], [13], [0, 35]):
        found = dict(read_frames([has_video / "front.mp4"], stamps[rows].tolist()))
        assert_allclose([found[x].mean() for x in stamps[rows]], in_turn[rows], atol=0)


@pytest.mark.parametrize(
    ("start", "message"),
    [("", "'start' is missing"), ("2023-11-14 22:13:21", "time zone"), ("5", "on the clock of")],
)
def test_a_video_needs_its_start(start, message, has_video, convert):
    (has_video / "rig.yaml").write_text(f"{RIG}    start: {start}\n")
    assert message in convert(has_video, status=2)


def test_a_video_that_was_never_closed_is_refused(has_video, convert):
    (video := has_video / "front.mp4").write_bytes(video.read_bytes()[:1500])
    assert "front.mp4 is not a video" in convert(has_video, status=2)


def test_a_video_is_turned_as_a_player_shows_it(tmp_path):
    stored = np.zeros((32, 64, 3), np.uint8)
    stored[:16, :16] = 255
    writers.write_timed_video(path := tmp_path / "a.mp4", iter([(0.0, stored)]))
    # The track's matrix, as a phone that is held upright writes it: a quarter turn clockwise.
    plain, turned = (
        np.array([a, b, 0, -b, a, 0, 0, 0, 1 << 30], ">i4").tobytes()
        for a, b in ((1 << 16, 0), (0, 1 << 16))
    )
    before, _, after = path.read_bytes().rpartition(plain)
    path.write_bytes(before + turned + after)
    with av.open(path) as video:
        assert next(video.decode(video=0)).rotation == -90
    index = index_video(path)
    [(_, shown)] = read_frames([path], index.stamps.tolist())
    assert index.size == shown.shape[:2] == (64, 32)
    assert shown[:14, -14:].min() > 200


def test_photos_are_turned_as_their_tag_says_and_must_then_fit_the_calibration(
    log, convert, tmp_path
):
    upright = np.zeros((36, 64, 3), np.uint8)
    upright[:18] = 200
    tags = Image.Exif()
    tags[0x0112] = 6  # to be shown a quarter turn clockwise
    for path in list((log / "front").iterdir()):
        Image.fromarray(np.rot90(upright)).save(path.with_suffix(".jpg"), exif=tags)
        path.unlink()
    convert(log)
    [photo] = open_dataset(tmp_path / "d").samples("all")[0].whole_photos(["front"])
    assert_allclose(photo[:, 5:-5].mean(axis=(1, 2))[[5, 30]], [200, 0], atol=5)
    (log / "rig.yaml").write_text(RIG.replace("cx: 32.0, cy: 18.0", "cx: 20.0, cy: 31.0"))
    assert "64 x 36, once turned as a viewer shows them" in convert(log, status=2)


def _fisheye(angle, k):
    return angle * (1 + sum(c * angle ** (2 * i + 2) for i, c in enumerate(k)))


def _rational(angle, k):
    r, (k1, k2, _, _, k3, k4, k5, k6) = np.tan(angle), [*k, 0, 0, 0, 0][:8]
    return r * (1 + k1 * r**2 + k2 * r**4 + k3 * r**6) / (1 + k4 * r**2 + k5 * r**4 + k6 * r**6)


@pytest.mark.parametrize(
    ("model", "k", "radius"),
    [
        ("equidistant", [-0.03, 0.02, -0.03, 0.017], _fisheye),
        ("equidistant", [0, 0, 0, 0], _fisheye),
        ("plumb_bob", [-0.2, 0.05, 0, 0], _rational),
        (None, [-0.2, 0.05, 0, 0, 0.01], _rational),
        ("rational_polynomial", [0.5, 0.1, 0, 0, 0.01, 0.8, 0.2, 0.02], _rational),
    ],
)
def test_a_dot_at_35_degrees_is_stored_at_35_degrees(model, k, radius, convert, tmp_path):
    log, (rows, columns) = write_log(tmp_path / "log", fired=[]), np.mgrid[:600, :800]
    column = 400 + 500 * radius(np.radians(35), k)
    dot = 255 * np.exp(-((columns - column) ** 2 + (rows - 300) ** 2) / 32)
    cv2.imwrite(str(log / f"front/{START:.1f}.png"), dot.astype(np.uint8))
    rig = RIG.replace("50.0", "500.0").replace("32.0", "400.0").replace("18.0", "300.0")
    (log / "rig.yaml").write_text(
        f"{rig}    distortion: {k}\n    distortion_model: {model or ''}\n"
    )
    convert(log)
    sample = open_dataset(tmp_path / "d").samples("all")[0]
    weights = sample.whole_photos(["front"])[0].sum(axis=(0, 2)).astype(float) ** 2
    (fx, _, cx), found = sample.scene.rig.intrinsics[0, 0], np.average(range(704), weights=weights)
    assert np.degrees(np.arctan((found - cx) / fx)) == pytest.approx(35, abs=0.1)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("    distortion: [-0.03, 0.02, -0.03, 0.017]", "a pinhole's or a fisheye's"),
        ("    distortion: [1, 2, 3, 4, 5]\n    distortion_model: equidistant", "give 4 coeff"),
        ("    distortion_model: kannala", "give one of plumb_bob"),
        ("    camera_info: front.yaml", "both intrinsics and camera_info"),
        ("vehicel: {}", "'vehicel' is unknown"),
        ("vehicle: {length: 12, width: 2.5, wheelbase: 6}", "'rear_overhang' is missing"),
        ("vehicle: {length: 4, width: 2, wheelbase: 6, rear_overhang: 1}", "give metres"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)),
            "aliases",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_rig_with_two_readings_or_none_is_refused(more, message, log, convert):
    (log / "rig.yaml").write_text(f"{RIG}{more}\n")
    assert message in convert(log, status=2)


def test_merge_keys_and_nulls_are_read_and_names_stay_text(tmp_path):
    (path := tmp_path / "rig.yaml").write_text(
        "lens: &lens\n  intrinsics: {fx: 50, fy: 50, cx: 32, cy: 18}\n  position: [1, 0, 1]\n"
        "  yaw_pitch_roll_deg: [0, 0, 0]\n  distortion: null\n"
        "cameras:\n  01: *lens\n  on:\n    position: [1, 2, 3]\n    <<: *lens\n"
    )
    cameras = read_rig(path).cameras
    assert {name: x.ego_from_camera[:3, 3].tolist() for name, x in cameras.items()} == {
        "01": [1, 0, 1],
        "on": [1, 2, 3],
    }
    assert cameras["on"].calibration.intrinsics[0, 2] == 32


def test_a_bus_is_driven_as_a_bus(log, convert, tmp_path):
    bus = "vehicle: {length: 12.0, width: 2.55, wheelbase: 6.0, rear_overhang: 3.3}\n"
    (log / "rig.yaml").write_text(RIG + bus)
    convert(log)
    [scene] = scenes(tmp_path)
    assert scene.vehicle == Vehicle(12.0, 2.55, 6.0, 3.3)
    simulation = run(replace(replayed(scene, reactive=False), time_limit=4.0), LogReplay())
    assert simulation.car.steering_angle == pytest.approx(np.arctan(6.0 / 40), abs=0.02)
    assert simulation.state.footprint[3:].tolist() == [12.0, 2.55]


def test_without_a_map_the_corridor_is_as_wide_as_the_vehicle(convert, cli, tmp_path):
    """A model car on a circle of 4 m. Straight on, it is 2 m off the track after 4.5 m."""
    log = write_log(tmp_path / "log", np.c_[TRUE[:, 0], LOCAL / 10, TRUE[:, 3]])
    model = "vehicle: {length: 0.5, width: 0.25, wheelbase: 0.3, rear_overhang: 0.1}\n"
    (log / "rig.yaml").write_text(RIG + model)
    convert(log)
    result = tmp_path / "r.json"
    cli("drive", "log", "constant-velocity", "--data", tmp_path / "d", "--json", result)
    outcomes = [x["episodes"][0]["outcome"] for x in json.loads(result.read_text())["planners"]]
    assert outcomes == ["completed", "off-route"]


@pytest.mark.parametrize(
    ("name", "step"),
    [
        (lambda s, ns: f"{s}.{ns}", 500_000_000),
        (lambda s, ns: f"{s}.{ns}", 33_333_000),
        (lambda s, ns: f"{s}.{ns // 1000}", 100_000_000),
        (lambda s, ns: f"{s}.{ns:09d}", 100_000_000),
        (lambda s, ns: f"{s + ns / 1e9}", 250_000_000),
        (lambda s, ns: f"{s + (ns - 45_788_000) / 1e9}", 250_000_000),
    ],
)
def test_names_with_or_without_leading_zeros_give_the_right_times(name, step, tmp_path):
    for stamp in 45_788_000 + step * np.arange(60):
        seconds, nanoseconds = divmod(int(stamp), 10**9)
        (tmp_path / f"{name(int(START) + seconds, nanoseconds)}.png").touch()
    assert_allclose(
        np.diff(stream_of_timed_files(tmp_path, Gaps(list)).times), step / 1e9, atol=1e-5
    )


@pytest.fixture
def theirs(real_data):
    return real_data / "users-files"


def test_a_ros_calibration_is_read_and_scaled_to_the_images(theirs, log, convert, tmp_path):
    shutil.copyfile(theirs / "calibration/camera_info.yaml", log / "front.yaml")
    (log / "rig.yaml").write_text(RIG.replace(RIG.splitlines()[2], "    camera_info: front.yaml"))
    assert "calibrated at 1920 x 1280, but its images are 64 x 36" in convert(log, status=2)
    for path in (log / "front").iterdir():
        cv2.imwrite(str(path), np.zeros((64, 96), np.uint8))
    assert "taken as scaled" in convert(log)
    assert_allclose(scenes(tmp_path)[0].rig.intrinsics[0, 0], [58.94, 0, 48.233], atol=1e-3)


def test_a_fisheye_under_the_wrong_label_needs_the_users_word(theirs, tmp_path):
    file = theirs / "calibration/fisheye_labelled_plumb_bob.yaml"
    (path := tmp_path / "rig.yaml").write_text(
        f"cameras:\n  a: {{camera_info: {file}}}\n"
        f"  b: {{camera_info: {file}, distortion_model: equidistant}}\n"
    )
    a, b = read_rig(path).cameras.values()
    with pytest.raises(InputError, match="a pinhole's or a fisheye's"):
        a.optics(a.calibration)
    assert b.optics(b.calibration).lens.coefficients[0] == -0.030464


@pytest.mark.parametrize(
    ("file", "reader", "fixes"), [("car.gpx", read_gpx, 104), ("utm.tum", read_tum, 1000)]
)
def test_other_peoples_tracks_convert_with_a_dashcam(
    file, reader, fixes, theirs, convert, tmp_path
):
    track, log = reader(source := theirs / "tracks" / file, Gaps(list)).track, tmp_path / "log"
    assert len(track.times) == fixes
    log.mkdir()
    shutil.copyfile(source, log / f"poses{source.suffix}")
    shutil.copyfile(theirs / "dashcam.mp4", log / "front.mp4")
    brisk = np.hypot(*(track.positions[6:] - track.positions[:-6])[:, :2].T) / (
        track.times[6:] - track.times[:-6]
    )
    first = np.argmax(brisk * (track.times[6:] - track.times[:-6] < 9))
    rig = RIG.replace("50.0", "800.0").replace("32.0", "480.0").replace("18.0", "270.0")
    (log / "rig.yaml").write_text(f"{rig}    start: {track.times[first]}\n")
    convert(log)
    scene = scenes(tmp_path)[0]
    assert scene.keyframes.has_photo.all()
    assert len(scene.keyframe_times) >= 10
    times = scene.start_time + scene.keyframe_times[[0, -1]]
    ends = [np.interp(times, track.times, axis) for axis in track.positions.T[:2]]
    assert_allclose(np.diff(scene.ego.poses[[0, -1], :2].T), np.diff(ends), atol=1.5)


def test_chosen_frames_equal_those_of_a_full_decode(tmp_path):
    texture = np.random.default_rng(0).integers(256, size=(64, 160, 3), dtype=np.uint8)
    frames = ((i / 30, texture[:, i : i + 96].copy()) for i in range(60))
    options = {"x264-params": "bframes=3:b-adapt=0"}  # so that nothing builds on half the frames
    writers.write_timed_video(path := tmp_path / "v.mp4", frames, **options)
    with av.open(path) as video:
        every = {frame.pts: frame.to_ndarray(format="bgr24") for frame in video.decode(video=0)}
    stamps = sorted(every)[3::7]
    chosen = dict(read_frames([path], stamps))
    assert list(chosen) == stamps
    assert all(np.array_equal(chosen[stamp], every[stamp]) for stamp in stamps)
