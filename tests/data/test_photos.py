import cv2
import numpy as np
import pytest

from drivepolicy.data.photos import photo_file, read_photos

NOISE = np.random.default_rng(0).integers(256, size=(90, 160, 3), dtype=np.uint8)
JPEG = cv2.imencode(".jpg", NOISE)[1].tobytes()
HALF = len(JPEG) // 2


@pytest.mark.parametrize(
    ("content", "whole"),
    [
        (JPEG, True),
        (JPEG + b"a camera's own trailer" + bytes(99), True),
        (JPEG[:HALF], False),
        (JPEG[:HALF] + bytes(HALF), False),
    ],
    ids=["plain", "with a trailer", "cut short", "with zeros for a tail"],
)
def test_only_a_whole_jpeg_is_taken(content, whole, tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(content)
    found = read_photos({0: photo_file(path)})
    assert len(list(found)) == whole
