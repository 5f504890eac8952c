import numpy as np

from drivepolicy.viz.bev import draw_bev

from builders import state


def test_ahead_is_up_and_left_is_left():
    magenta = (255, 0, 255)
    picture = draw_bev(state(), (140, 140), np.array([[20.0, 10.0]]), magenta)  # 2 px a metre
    place = np.argwhere((picture == magenta).all(axis=-1)).mean(axis=0)
    assert np.abs(place - (0.72 * 140 - 40, 70 - 20)).max() < 1
