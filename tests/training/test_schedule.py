import pytest

from drivepolicy.training.schedule import Schedule


def test_the_rate_warms_up_and_then_falls_as_a_cosine():
    shares = [Schedule(1200)(step) for step in (0, 400, 600, 800, 1200)]
    assert shares == pytest.approx([1 / 61, 0.75, 0.5, 0.25, 0])
