"""Our readers of nuScenes' files give what the devkit gives."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from nuscenes import NuScenes
from nuscenes.map_expansion.arcline_path_utils import discretize_lane
from nuscenes.map_expansion.map_api import NuScenesMap
from nuscenes.utils.splits import create_splits_scenes

from drivepolicy.data.nuscenes.arclines import centre_points
from drivepolicy.data.nuscenes.expansion import Expansion
from drivepolicy.data.nuscenes.metadata import Metadata
from drivepolicy.data.nuscenes.splits import official_splits


@pytest.mark.parametrize("version", ["v1.0-mini", "v1.0-trainval", "v1.0-test"])
def test_splits_are_the_devkits(version):
    names = {"train": "train", "val": "val", "test": "test"}
    if version == "v1.0-mini":
        names = {"train": "mini_train", "val": "mini_val"}
    scenes = create_splits_scenes()
    expected = {scene: split for split, name in names.items() for scene in scenes[name]}
    assert official_splits(version) == expected


@pytest.mark.parametrize("shape", ["LSL", "LSR", "RSL", "RSR", "LRL", "RLR"])
def test_curved_lane_centres_are_the_devkits(shape):
    random = np.random.default_rng(0)

    def path():
        # Pieces may be absent, shorter than a step, or a whole number of steps long.
        lengths = [random.choice([0, 0.01, 0.4, 3, random.uniform(1, 40)]) for _ in shape]
        return {
            "start_pose": [*random.uniform(0, 3000, 2), random.uniform(-np.pi, 2 * np.pi)],
            "shape": shape,
            "radius": random.choice([random.uniform(3, 60), 999.999]),
            "segment_length": lengths,
        }

    for _ in range(200):
        lane = [path() for _ in range(random.integers(1, 4))]
        expected = np.array(discretize_lane(lane, 1.0))[:, :2]
        assert_allclose(centre_points(lane), expected, rtol=0, atol=1e-9)


def test_a_lane_without_paths_has_no_points():
    assert centre_points([]).shape == (0, 2)


def test_polygons_and_their_holes_are_the_devkits(real_data):
    devkit = NuScenesMap(str(real_data / "nuscenes"), "boston-seaport")
    layers = json.loads((real_data / "nuscenes/maps/expansion/boston-seaport.json").read_text())
    assert any(record["holes"] for record in layers["polygon"])
    layers["polygon"][0]["holes"].append({"node_tokens": []})
    ours = Expansion(layers)
    for token in (record["token"] for record in devkit.polygon):
        assert ours.polygon(token).wkb == devkit.extract_polygon(token).wkb


def test_records_and_their_added_fields_are_the_devkits(real_data):
    devkit = NuScenes("v1.0-mini", str(real_data / "nuscenes"), verbose=False)
    ours = Metadata(real_data / "nuscenes", "v1.0-mini")
    assert ours.scenes == devkit.scene
    for table in ("sample", "sample_annotation"):
        for record in getattr(devkit, table):
            assert ours.get(table, record["token"]) == record
    for record in devkit.sample_data:
        assert ours.get("sample_data", record["token"])["channel"] == record["channel"]
