"""On partial downloads of KITTI. Right answers follow the formulas of its development kit."""

import itertools
import shutil
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from drivepolicy.cli import main
from drivepolicy.data.dataset import Sample, load_scene, open_dataset
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.kitti.files import read_calibration
from drivepolicy.data.kitti.raw import EGO_FROM_IMU
from drivepolicy.data.logs.rig_file import RigFile
from drivepolicy.data.rosbag.convert import BagOptions, read_bag
from drivepolicy.geometry.poses import matrix_from_parts
from tools import kitti_copies

RAW = "2011_09_26_drive_0005_sync"
CUBE = np.array([(*corner, 1) for corner in itertools.product((-0.5, 0.5), repeat=3)])


@pytest.fixture(scope="module")
def day(real_data):
    return real_data / "kitti/raw/2011_09_26"


@pytest.fixture(scope="module")
def headers(real_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("kitti")
    assert main(["convert", "kitti", str(real_data / "kitti"), str(path), "--workers=1"]) == 0
    return {header.name: header for header in open_dataset(path).headers}


def frames_of(scene, day):
    lines = (day / RAW / "image_02/timestamps.txt").read_text().splitlines()
    times = np.array(lines, "datetime64[ns]").astype(float) / 1e9 - scene.start_time
    return np.abs(times - scene.keyframe_times[:, None]).argmin(axis=1)


def test_both_layouts_convert_as_far_as_they_have_images(headers):
    found = {name: (x.cameras, x.has_photo.all(), len(x.sample_ids)) for name, x in headers.items()}
    assert found == {
        RAW: (("left_colour",), True, 31),
        "odometry-06": (("left_grey",), True, 3),
        "odometry-09": (("left_grey",), True, 141),
    }
    assert {x.split for x in headers.values()} == {"train", "val"}


def test_poses_are_the_kits_with_their_pitch_and_roll(headers, day):
    scene = load_scene(headers[RAW])
    files = (day / RAW / f"oxts/data/{frame:010d}.txt" for frame in frames_of(scene, day))
    latitude, longitude, height, *angles = np.array([np.loadtxt(x)[:6] for x in files]).T
    radius = 6378137 * np.cos(np.radians(latitude[0]))
    mercator = np.radians(longitude), np.log(np.tan(np.radians(90 + latitude) / 2))
    turns = Rotation.from_euler("xyz", np.transpose(angles)).as_matrix()
    kits = matrix_from_parts(turns, np.c_[radius * np.transpose(mercator), height])
    ours = scene.ego.world_from_ego[scene.keyframes.frames] @ EGO_FROM_IMU
    assert_allclose(ours[:, :3, :3], turns, atol=0.004)  # the images are up to 11 ms earlier
    kits, ours = (np.linalg.inv(x[:-6]) @ x[6:] for x in (kits, ours))
    assert_allclose(ours[:, :3, 3], kits[:, :3, 3], atol=0.06)


def test_tracklets_land_on_the_pixels_where_the_kit_puts_them(headers, day):
    scene, cameras = load_scene(headers[RAW]), read_calibration(day / "calib_cam_to_cam.txt")
    lidar = read_calibration(day / "calib_velo_to_cam.txt")
    projection = cameras["P_rect_02"].reshape(3, 4)
    projection = projection @ matrix_from_parts(cameras["R_rect_00"].reshape(3, 3), (0, 0, 0))
    projection = projection @ matrix_from_parts(lidar["R"].reshape(3, 3), lidar["T"])
    van = ElementTree.parse(day / RAW / "tracklet_labels.xml").find("tracklets/item")
    size, log = [*(float(van.findtext(key)) for key in "lwh"), 1], scene.boxes
    for keyframe, frame in enumerate(frames_of(scene, day)):
        label = van.findall("poses/item")[frame]
        *place, yaw = (float(label.findtext(key)) for key in ("tx", "ty", "tz", "rz"))
        lidar_from_box = matrix_from_parts(Rotation.from_euler("z", yaw).as_matrix(), place)
        kits = projection @ lidar_from_box @ ((CUBE + np.array([0, 0, 0.5, 0])) * size).T

        rows = log.rows(log.step_at(scene.keyframe_times[keyframe]))
        [row] = [x for x in rows if log.track_ids[log.track[x]] == "0"]
        ego_from_world = np.linalg.inv(scene.ego.world_from_ego[scene.keyframes.frames[keyframe]])
        ours = scene.photo_rig(keyframe).projections()[0] @ ego_from_world @ log.world_from_box[row]
        ours = ours @ (CUBE * (*log.sizes[row], 1)).T
        ours = cameras["P_rect_02"].reshape(3, 4)[:, :3] @ np.linalg.solve(
            scene.rig.intrinsics[0], ours
        )
        assert_allclose(ours[:2] / ours[2], kits[:2] / kits[2], atol=0.05)


def test_the_ego_is_on_the_ground_and_does_not_slide(headers):
    raw, hilly = load_scene(headers[RAW]), load_scene(headers["odometry-09"])
    assert_allclose(raw.rig.ego_from_camera[0, :3, 3], [1.03, 0.06, 1.65], atol=0.04)
    poses = hilly.ego.world_from_ego
    steps = (np.linalg.inv(poses[:-5]) @ poses[5:])[:, :3, 3]
    assert np.abs(np.mean(steps[:, 1:] / steps[:, :1], axis=0)).max() < 0.01
    assert np.degrees(np.arcsin(poses[:, 2, 0].max())) > 5


def test_a_sequence_has_the_photo_of_each_frame(headers, real_data):
    sample = Sample(headers["odometry-09"], 100)
    frame = round(sample.scene.keyframe_times[100] / 0.1037)
    errors = []
    for other in (frame - 1, frame, frame + 1):
        original = cv2.imread(
            str(real_data / f"kitti/odometry/sequences/09/image_0/{other:06d}.jpg")
        )
        [stored] = sample.whole_photos(["left_grey"])
        errors.append(cv2.absdiff(cv2.resize(original, stored.shape[1::-1]), stored).mean())
    assert errors[1] < min(errors[::2]) / 2


def test_what_a_download_lacks_is_named(real_data, convert, tmp_path):
    root = tmp_path / "kitti"
    shutil.copytree(
        real_data / "kitti",
        root,
        copy_function=shutil.copyfile,
        ignore=shutil.ignore_patterns("09"),
    )
    for folder in (root, *root.rglob("*/")):
        folder.chmod(0o755)
    drive = root / "raw/2011_09_26" / RAW
    (root / "odometry/poses/06.txt").unlink()
    (drive / "tracklet_labels.xml").unlink()
    for frame in range(70, 90):
        (drive / f"oxts/data/{frame:010d}.txt").unlink()
    output = convert(root, format_="kitti")
    for words in ("2 scenes", "without a file in poses/", "no boxes", "gaps or jumps"):
        assert words in output
    (drive.parent / "calib_velo_to_cam.txt").unlink()
    assert "calib_velo_to_cam.txt" in convert(root, format_="kitti", status=2)
    assert "has no KITTI drives" in convert(root / "odometry/poses", format_="kitti", status=2)


def test_a_drive_as_a_bag_gives_the_same_futures(day, tmp_path):
    log = kitti_copies.read_kitti(day / RAW)
    bag = kitti_copies.write_as_bag(log, tmp_path / "drive.bag")
    copies = kitti_copies.scenes_of(read_bag((bag,), BagOptions(), RigFile(), Gaps(list)))
    errors = kitti_copies.errors_at_3_seconds(log, copies)
    assert len(errors) == 25
    assert errors.max() < 0.05


def test_a_sequence_as_a_video_with_drifting_gps_gives_nearly_the_same(real_data, tmp_path):
    log = kitti_copies.read_kitti(real_data / "kitti/odometry/sequences/09")
    kitti_copies.write_as_video(log, folder := tmp_path / "video")
    errors = np.concatenate([kitti_copies.gps_errors(log, folder, seed) for seed in range(5)])
    assert len(errors) > 5 * 130
    assert errors.mean() < 0.5
