"""Seeded road networks, in the same `RoadMap` that real maps become."""
