import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from drivepolicy.data.augmentation.photos import jitter_photos, turn_cameras
from drivepolicy.render.sources import CameraFrame

from builders import one_camera, state

RIG = one_camera()


def pixel_of(rig, point):
    u, v, depth = rig.projections()[0] @ [*point, 1]
    return np.array([u, v]) / depth


@given(st.integers(0, 10**6), st.floats(8, 50), st.floats(-4, 4))
def test_a_point_is_where_the_turned_calibration_says(seed, ahead, left):
    (u, v), (rows, columns) = pixel_of(RIG, (ahead, left, 0)), np.mgrid[:100, :200]
    dot = (255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 8)).astype(np.uint8)
    camera_frames = [CameraFrame(state(), RIG, np.tile(dot, (1, 3, 1, 1)))] * 2
    now, before = turn_cameras(camera_frames, np.random.default_rng(seed))
    mass = cv2.moments(now.photos[0, 0].astype(np.float32))
    centre = np.array([mass["m10"], mass["m01"]]) / mass["m00"]
    assert_allclose(centre, pixel_of(now.rig, (ahead, left, 0)), atol=0.1)
    assert_allclose(now.rig.ego_from_camera, before.rig.ego_from_camera)
    assert not np.allclose(now.rig.ego_from_camera, RIG.ego_from_camera, atol=1e-4)


def test_jitter_spans_colour_grey_blur_and_noise():
    photo = np.zeros((1, 3, 20, 40), np.uint8)
    photo[..., :20], photo[..., 20:] = np.reshape((150, 80, 80), (3, 1, 1)), 200
    camera_frames = [CameraFrame(state(), RIG, photo), CameraFrame(state(), RIG, None)]
    results = [jitter_photos(camera_frames, np.random.default_rng(seed)) for seed in range(300)]
    assert all(before.photos is None for _, before in results)
    found = np.array([now.photos[0] for now, _ in results], float)
    red, green = found[:, :2, :, :15].mean(axis=(2, 3)).T
    noisy = found[:, 0, :, :15].std(axis=(1, 2)) > 0
    blurred = (found[:, 1, 0, 19] != found[:, 1, 0, 10])[~noisy]
    assert 0.08 < (red == green).mean() < 0.22
    assert (red >= green).all()
    assert 0.2 < noisy.mean() < 0.4
    assert 0.15 < blurred.mean() < 0.4
    assert np.ptp(red) > 60
