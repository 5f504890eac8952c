"""Bags of the circle in logs.py, and bags that other people's robots recorded."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.rosbag.bag import open_bag, pixels_of
from drivepolicy.data.rosbag.cameras import camera_name
from drivepolicy.data.rosbag.contents import IMAGE_TYPES, read_contents, topics_of
from drivepolicy.data.targets import logged_future
from drivepolicy.geometry.cameras import mount
from drivepolicy.geometry.poses import matrix_from_parts, matrix_from_pose
from tools.writers import Messages, Record, write_bag

from logs import RIG, START, circle, scenes

TIMES = START + np.arange(161) / 20
POSES = matrix_from_pose(circle(TIMES - START)[:, 1:] - (691e3, 5335e3, 0))
PINHOLE = np.array([[50.0, 0, 32], [0, 50, 18], [0, 0, 1]])
EYE = mount((1.7, 0.2, 1.5), (10, 3, 0))
ROS1, ROS2 = Messages(ros1=True), Messages(ros1=False)


def shift(*position):
    return matrix_from_parts(np.eye(3), position)


def parts(make=ROS2, encoding="bgr8", **changes):
    """base_link is 0.3 m above base_footprint, and the antenna 1 m ahead of it."""
    links = [
        ("base_footprint", "base_link", shift(0, 0, 0.3)),
        ("base_link", "gps", shift(1, 0, 1)),
        ("base_link", "eye", shift(0, 0, -0.3) @ EYE),
    ]
    grey = [np.full((36, 64, 3), i, np.uint8) for i in range(80)]
    streams = {
        "/tf_static": [(START, make.tf(0.0, *links))],
        "/front/camera_info": [(START, make.camera_info(START, "eye", (36, 64), PINHOLE))],
        "/odom": [
            (t, make.odometry(t, x @ shift(0, 0, 0.3))) for t, x in zip(TIMES, POSES, strict=True)
        ],
        "/front/image_raw": [
            (t, make.image(t, "eye", x, encoding)) for t, x in zip(TIMES[::2], grey, strict=False)
        ],
    }
    return streams | {f"/{topic}": stream for topic, stream in changes.items()}


def write(path, streams):
    records = ([Record(t, topic, x) for t, x in stream or ()] for topic, stream in streams.items())
    return write_bag(path, ROS1 if path.suffix == ".bag" else ROS2, *records)


@pytest.fixture
def bag(convert):
    return lambda path, *options, status=0: convert(path, *options, status=status, format_="rosbag")


def assert_is_the_circle(tmp_path, tolerance=1e-3):
    [scene], samples = scenes(tmp_path), open_dataset(tmp_path / "d").samples("all")
    future = logged_future(scene.ego, 2.0, np.array([3.0]))[0][0]
    assert_allclose(future, [40 * np.sin(0.3), 40 - 40 * np.cos(0.3), 0.3], atol=tolerance)
    assert_allclose(scene.rig.ego_from_camera[0], EYE, atol=1e-6)
    assert_allclose(scene.rig.intrinsics[0], PINHOLE)
    # By their stamps, and not by when they were recorded.
    shown = [sample.whole_photos(scene.rig.names)[0].mean() for sample in samples]
    assert_allclose(shown, 10 * (scene.start_time - START + scene.keyframe_times), atol=1.1)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("a.bag", "bgr8"), ("a.bag", "jpeg"), ("sqlite", "png"), ("mcap", "rgb8")],
)
def test_a_whole_bag_needs_no_options(name, encoding, bag, tmp_path):
    output = bag(write(tmp_path / name, parts(ROS1 if name == "a.bag" else ROS2, encoding)))
    assert "16 keyframes, 16 of them with all photos" in output
    assert_is_the_circle(tmp_path)
    assert_allclose(scenes(tmp_path)[0].ego.world_from_ego[0], POSES[0], atol=1e-6)
    assert "1 scenes were already there" in bag(tmp_path / name)


def test_a_lone_mcap_file_is_a_bag(bag, tmp_path):
    bag(next(write(tmp_path / "mcap", parts()).glob("*.mcap")))
    assert_is_the_circle(tmp_path)


def test_poses_from_a_pose_topic_or_from_fixes(bag, tmp_path):
    pairs = list(zip(TIMES, POSES, strict=True))
    poses = [(t, ROS2.pose_stamped(t, x)) for t, x in pairs]
    fixes = [(t, ROS2.fix(t, x @ (1, 0, 0, 1))) for t, x in pairs[::4]]
    fixes[7] = fixes[7][0], ROS2.fix(fixes[7][0], np.array([900.0, 0.0]), status=-1)
    path = write(tmp_path / "bag", parts(odom=None, pose=poses, fix=fixes))
    output = bag(path, status=2)
    assert "choose one with --poses" in output
    assert "/fix: 41 NavSatFix" in output
    bag(path, "--poses=/fix")
    assert_is_the_circle(tmp_path, tolerance=0.03)
    bag(path, "--poses=/pose")
    assert_is_the_circle(tmp_path)


def test_poses_from_tf_through_two_moving_frames(bag, tmp_path):
    drift = [shift(0.5 * (t - START), 0, 0) for t in TIMES]
    moving = []
    for t, pose, off in zip(TIMES, POSES, drift, strict=True):
        links = ("map", "odom", off), ("/odom", "/base_footprint", np.linalg.inv(off) @ pose)
        moving.append((t, ROS1.tf(t, *links)))
    path = write(tmp_path / "a.bag", parts(ROS1, odom=None, tf=moving))
    assert "moves in odom and map; choose one with --poses" in bag(path, status=2)
    bag(path, "--poses=map")
    assert_is_the_circle(tmp_path)


def test_what_a_bag_lacks_is_named_and_comes_from_rig_yaml(bag, tmp_path):
    path = write(tmp_path / "bag", parts(tf_static=None) | {"/front/camera_info": None})
    assert "give the camera front its intrinsics" in bag(path, status=2)
    (tmp_path / "rig.yaml").write_text("\n".join(RIG.splitlines()[:3]))
    assert "tf does not fix 'eye'" in bag(path, status=2)
    rig = RIG.replace("0.0, 1.5", "0.2, 1.5").replace("[0.0, 0.0, 0.0]", "[10, 3, 0]")
    (tmp_path / "rig.yaml").write_text(rig.replace("front", "nose"))
    assert "call it front, or give its `topic`" in bag(path, status=2)
    (tmp_path / "own.yaml").write_text(
        rig.replace("front", "nose") + "    topic: /front/image_raw\n"
    )
    bag(path, "--rig", tmp_path / "own.yaml")
    assert_is_the_circle(tmp_path)


def test_depth_is_left_out_and_an_uncalibrated_camera_can_be(bag, tmp_path):
    depth = [(START, ROS2.image(START, "eye", np.zeros((36, 64), np.uint16), "16UC1"))]
    spare = [(START, ROS2.image(START, "rear", np.zeros((36, 64), np.uint8), "mono8"))]
    path = write(tmp_path / "bag", parts(depth=depth, rear=spare))
    assert "/rear has no CameraInfo" in bag(path, status=2)
    assert "is no topic with images" in bag(path, "--image-topics=/left", status=2)
    assert "depth images: left out" in bag(path, "--image-topics", "/front/image_raw", "/depth")
    assert_is_the_circle(tmp_path)


def test_a_frame_that_is_not_optical_is_taken_to_look_along_x(bag, tmp_path):
    body = EYE @ np.linalg.inv(mount((0, 0, 0), (0, 0, 0)))
    static = [(START, ROS2.tf(0.0, ("base_link", "eye", body)))]
    assert "taken to look along x" in bag(write(tmp_path / "bag", parts(tf_static=static)))
    assert_is_the_circle(tmp_path)


def test_rectified_images_are_not_undistorted_again(bag, tmp_path):
    info = ROS2.camera_info(START, "eye", (36, 64), PINHOLE)
    info.k, info.d = 2 * info.k, np.array([-0.3, 0.1, 0, 0, 0])
    streams = parts() | {"/front/camera_info": [(START, info)]}
    streams["/front/image_rect_color"] = streams.pop("/front/image_raw")
    bag(write(tmp_path / "bag", streams))
    assert_is_the_circle(tmp_path)


def test_the_parts_of_a_split_recording_are_one_drive(bag, tmp_path):
    (tmp_path / "bags").mkdir()
    for i, name in enumerate(("2023-11-14-22-13-20_0.bag", "2023-11-14-22-13-24_1.bag")):
        half = {k: [x for x in v if (x[0] >= START + 4) == i] for k, v in parts(ROS1).items()}
        write(tmp_path / "bags" / name, half)
    bag(tmp_path / "bags")
    assert_is_the_circle(tmp_path)


def test_a_bag_that_was_cut_off_is_refused_with_the_remedy(bag, tmp_path):
    path = write(tmp_path / "a.bag", parts(ROS1))
    path.write_bytes(path.read_bytes()[:50_000])
    assert "rosbag reindex" in bag(path, status=2)
    assert not (tmp_path / "d").exists()


def test_encodings_become_bgr():
    red = np.full((4, 6, 3), (0, 0, 200), np.uint8)
    mosaic = np.tile(np.array([[200, 0], [0, 0]], np.uint8), (2, 3))
    padded = ROS2.image(1.0, "", np.pad(red, ((0, 0), (0, 2), (0, 0))), "bgr8")
    padded.width = 6
    compressed_mosaic = ROS2.image(1.0, "", mosaic, "png")
    compressed_mosaic.format = "bayer_rggb8; png compressed mono8"
    for image in (
        ROS2.image(1.0, "", red[..., ::-1].copy(), "rgb8"),
        ROS2.image(1.0, "", cv2.cvtColor(red, cv2.COLOR_BGR2RGBA), "rgba8"),
        ROS2.image(1.0, "", red.astype(np.uint16) * 257 + 1, "bgr16"),
        ROS2.image(1.0, "", mosaic, "bayer_rggb8"),
        padded,
        compressed_mosaic,
    ):
        assert_array_equal(pixels_of(image), red)
    assert pixels_of(ROS2.image(1.0, "", red, "h264")) is None


@pytest.mark.parametrize(
    ("topic", "name"),
    [
        ("/image_raw", "camera"),
        ("/car/front/image_rect_color/compressed", "car_front"),
        ("/stereo/image_left", "stereo_image_left"),
    ],
)
def test_cameras_are_named_by_their_topics(topic, name):
    assert camera_name(topic) == name


@pytest.fixture
def theirs(real_data):
    return real_data / "users-files/ros"


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("compressed_images.bag", (), "it has no poses"),
        ("raw_images.bag", (), "it has no poses"),
        ("image_and_camera_info.bag", (), "/raspicam_node/camera_info: 15 CameraInfo"),
        ("odometry_and_gps.bag", (), "poses on /fix and /husky_velocity_controller/odom"),
        ("odometry_and_gps.bag", ("--poses=/fix",), "no camera images"),
        ("odometry_and_tf.mcap", ("--poses=map",), "no camera images"),
        ("tf_ros2", (), "no camera images"),
    ],
)
def test_other_peoples_bags_are_refused_for_what_they_lack(name, options, cause, theirs, bag):
    assert cause in bag(theirs / name, *options, status=2)


def test_their_raw_and_compressed_images_decode_alike(theirs):
    def images(name):
        bag = open_bag([theirs / name])
        messages = ((x.topic, bag.deserialize(raw, x.msgtype)) for x, _, raw in bag.messages())
        return {camera_name(x): pixels_of(image) for x, image in messages if "depth" not in x}

    raw, compressed = images("raw_images.bag"), images("compressed_images.bag")
    assert len(raw) == 3
    for name, pixels in raw.items():
        blurred = (
            cv2.blur(each, (5, 5)) for each in (pixels, compressed[name])
        )  # JPEG loses grain
        assert cv2.absdiff(*blurred).mean() < 2
    bag = open_bag([theirs / "image_and_camera_info.bag"])
    contents = read_contents(bag, None, topics_of(bag, IMAGE_TYPES))
    assert [topic.size for topic in contents.images.values()] == [(960, 1280)]


def test_their_tf_agrees_with_their_odometry(theirs):
    bag = open_bag([theirs / "odometry_and_tf.mcap"])
    odometry = np.reshape(read_contents(bag, "/odom", []).poses, (-1, 8))
    frames = read_contents(bag, None, []).frames
    track = frames.track("odom", "base_footprint")
    assert_allclose(
        np.interp(odometry[:-1, 0], track.times, track.positions[:, 0]), odometry[:-1, 1]
    )
    optical = frames.mount("base_footprint", "oakd_rgb_camera_optical_frame")
    assert_allclose(optical[:3, :3], mount((0, 0, 0), (0, 0, 0))[:3, :3], atol=1e-3)
    assert frames.mount("base_link", "left_wheel") is None


def test_an_antenna_that_tf_lacks_is_placed_by_rig_yaml_and_moves_no_camera(bag, tmp_path):
    fixes = [(t, ROS2.fix(t, x @ (1, 0, 0, 1))) for t, x in zip(TIMES, POSES, strict=True)]
    static = [(START, ROS2.tf(0.0, ("base_link", "eye", EYE)))]
    goal = [(START, ROS2.pose_stamped(START, POSES[-1]))]
    (tmp_path / "rig.yaml").write_text("pose_origin: &gps {position: [1, 0, 1.3]}")
    bag(write(tmp_path / "bag", parts(odom=None, fix=fixes, tf_static=static, goal_pose=goal)))
    assert_is_the_circle(tmp_path, tolerance=0.03)


def test_the_second_camera_of_a_stereo_pair_and_a_cropped_one(bag, tmp_path):
    info = ROS2.camera_info(START, "eye", (72, 128), PINHOLE + np.outer([32, 18, 0], [0, 0, 1]))
    info.p[3], info.roi = (
        -50 * 0.5,
        ROS2.make("sensor_msgs/RegionOfInterest", 32, 18, 36, 64, False),
    )
    streams = parts() | {"/right/camera_info": [(START, info)]}
    bag(write(tmp_path / "bag", streams | {"/right/image_raw": streams["/front/image_raw"]}))
    rig = scenes(tmp_path)[0].rig
    assert_allclose(rig.ego_from_camera[1], EYE @ shift(0.5, 0, 0), atol=1e-6)
    assert_allclose(rig.intrinsics[1], PINHOLE)
